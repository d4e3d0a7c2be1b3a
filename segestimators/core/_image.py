"""Intensities on a grid."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._formats import Stored
from ._base_map import BaseMap, naming
from ._describe import describe, file_version, grid_of, is_path, pinned, reread
from ._label_map import as_label_map
from ._label_values import NO_LABEL


class Image(BaseMap):
    """An immutable 2-D or 3-D image with one or more channels.

    ``np.asarray(image)`` gives the voxels, channels last; ``shape`` is the spatial shape.

    Parameters
    ----------
    data : array, path, or segestimators, nibabel, SimpleITK, ANTs or Pillow image
        The voxels, which are copied. All but an array bring their own geometry and channels.
    spacing : float or sequence of float, optional
        Voxel size in array-axis order.
    affine : array of shape (ndim + 1, ndim + 1) or (4, 4), optional
        Maps voxel indices to world coordinates, and so fixes the spacing.
    channel_axis : int, optional
        The axis of ``data`` that holds channels. For an array, None means that there is none.
    seeds : labels, optional
        Labels to keep fixed, and -1 elsewhere; see ``sparse_labels``.
    mask : booleans, optional
        Outside it nothing trains and predictions are 0. Steps see the mean of the inside there,
        so voxels outside may hold anything, also NaN.

    Examples
    --------
    >>> Image(np.zeros((2, 30, 40)), spacing=(0.5, 0.25), channel_axis=0)
    Image(shape=(30, 40), spacing=(0.5, 0.25))
    """

    advice = "Move the step earlier in the pipeline."

    _channels: tuple[int, ...]

    def __init__(
        self,
        data: Any,
        *,
        spacing: ArrayLike | None = None,
        affine: ArrayLike | None = None,
        channel_axis: int | None = None,
        seeds: Any = None,
        mask: Any = None,
    ) -> None:
        stored = describe(data, labels=False)
        if channel_axis is None and stored.has_channels:
            channel_axis = stored.channel_axis
        self._refer_to(data, stored, channel_axis, spacing, affine)
        vars(self).update(vars(self._open()))
        if isinstance(data, BaseMap) and data.shape == self.shape:
            self._seeds, self._mask, self._name = data.seeds, data.mask, data.name
        if seeds is not None:
            self._seeds = self._aligned(seeds, "seeds")
            if self._seeds.min() != NO_LABEL:
                raise ValueError(
                    "seeds has no -1, so it would fix every voxel. If 0 means unmarked, "
                    "convert it with sparse_labels(painted, unlabeled=0)."
                )
        if mask is not None:
            self._mask = self._aligned(mask, "mask") > 0

    def _refer_to(
        self, data: Any, stored: Stored, channel_axis: int | None, spacing: Any, affine: Any
    ) -> None:
        shape = stored.shape
        if channel_axis is not None and not -len(shape) <= channel_axis < len(shape):
            raise ValueError(f"channel_axis={channel_axis} is no axis of shape {stored.shape}.")
        self._channels = () if channel_axis is None else (shape[channel_axis],)
        self._grid = grid_of(stored, channel_axis, spacing, affine)
        self._recipe = partial(_decode, pinned(data), stored.shape, channel_axis)
        if is_path(data):
            self._name, self._file_version = f"'{Path(data)}'", file_version(data)

    def _aligned(self, labels: Any, role: str) -> np.ndarray:
        with naming(role):
            label_map = as_label_map(labels)
        name = f"{role} {label_map.name}" if is_path(labels) else role
        return label_map._replace(name=name).on(self)

    @classmethod
    def lazy(
        cls, recipe: Callable[[], BaseMap], *, like: BaseMap, n_channels: int | None = None
    ) -> Self:
        """Make an image from a ``recipe``, by default with the channels of ``like``'s source."""
        made = super().lazy(recipe, like=like)
        inherited = like.source._channels if like.source else ()
        made._channels = inherited if n_channels is None else (n_channels,)
        made._source = None
        return made

    def with_values(self, values: ArrayLike) -> "Image":
        """Return an image with other voxels, and the same grid, channels, seeds and mask."""
        values = np.asarray(values)
        if values.shape != self.shape + self._channels:
            raise ValueError(
                f"Expected voxels of shape {self.shape + self._channels}, got {values.shape}."
            )
        return self._replace(recipe=None, content=_native_copy(values))

    def with_channels(self, channels: np.ndarray) -> "Image":
        """Like ``with_values``, for values in the layout that ``channels`` gives."""
        return self.with_values(np.moveaxis(channels, 0, -1) if self._channels else channels[0])

    def channels(self) -> np.ndarray:
        """Return a view of shape ``(n_channels, *shape)``, also for a single channel."""
        return np.moveaxis(np.asarray(self).reshape(*self.shape, -1), -1, 0)

    @property
    def n_channels(self) -> int:
        """The number of values at each voxel."""
        return self._channels[0] if self._channels else 1

    @property
    def source(self) -> "Image":
        """The image itself."""
        return self

    def _channel_shape(self) -> tuple[int, ...]:
        return self._channels


def _native_copy(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Intensities must be real numbers, got dtype {values.dtype}.")
    # Compiled kernels take neither booleans, half floats nor foreign byte orders.
    dtype = {"b1": "u1", "f2": "f4", "f16": "f8"}.get(values.dtype.str[1:], values.dtype.str[1:])
    if values.ndim != 3 or not values.flags.f_contiguous:
        return np.array(values, dtype=dtype, order="C")
    # Medical files store x fastest. Turning one plane at a time stays in the cache.
    copied = np.empty(values.shape, dtype)
    for y in range(values.shape[1]):
        copied[:, y] = values[:, y].copy(order="K")
    return copied


def _decode(data: Any, shape: tuple[int, ...], channel_axis: int | None) -> Image:
    made = Image.__new__(Image)
    made._content = _native_copy(reread(data, shape, channel_axis, labels=False))
    return made


def as_image(sample: Any, *, channel_axis: int | Literal["auto"] | None = "auto") -> Image:
    """Wrap a path, an array or another library's image as a lazy ``Image``."""
    if isinstance(sample, Image):
        return sample
    stored = describe(sample, labels=False)
    made = Image.__new__(Image)
    with naming(f"'{Path(sample)}'" if is_path(sample) else ""):
        axis = _infer_channel_axis(stored) if channel_axis == "auto" else channel_axis
        made._refer_to(sample, stored, axis, None, None)
    return made


def _infer_channel_axis(stored: Stored) -> int | None:
    shape = stored.shape
    if stored.has_channels is not None:
        return stored.channel_axis if stored.has_channels else None
    if len(shape) == 4 and stored.x_last and shape[-1] > max(4, min(shape[:2])):
        raise ValueError(
            f"The stack of shape {shape} does not say which axis holds channels. Say which: "
            f"Image(data, channel_axis={int(np.argmin(shape[:2]))})."
        )
    if len(shape) == 4 or (len(shape) == 3 and shape[-1] in (3, 4)):
        return -1
    if len(shape) == 3 and min(shape[0], shape[-1]) <= 4:
        raise ValueError(
            f"Shape {shape} could be a thin volume or a 2-D image with channels. Say which: "
            f"Image(data, channel_axis={0 if shape[0] <= 4 else -1}), "
            "or Image(data, channel_axis=None) for no channels."
        )
    return None
