"""Integer labels on a grid."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._formats import Stored
from ._base_map import BaseMap, naming
from ._describe import describe, file_version, grid_of, is_path, pinned, reread
from ._label_values import NO_LABEL, as_labels, labels_from_colours


class LabelMap(BaseMap):
    """Integer labels: 0 is background and -1 is "no label".

    Parameters
    ----------
    data : array of 2 or 3 axes
        Whole numbers. They are copied to int32, or int64 for ids that need it.
    like : map, optional
        Gives the geometry, seeds, mask and source. Labels outside its mask become 0.
    spacing, affine : optional
        The geometry when there is no ``like``; see ``Image``.

    Examples
    --------
    >>> np.asarray(LabelMap([[0.0, 0.9882], [2035, -1]])).tolist()
    [[0, 1], [2035, -1]]
    """

    advice = "Put a segmenter before it in the pipeline."
    _holds_labels = True

    def __init__(
        self,
        data: ArrayLike,
        *,
        like: BaseMap | None = None,
        spacing: ArrayLike | None = None,
        affine: ArrayLike | None = None,
    ) -> None:
        if like is not None and (spacing is not None or affine is not None):
            raise ValueError("Give like=, or spacing= or affine=, but not both.")
        read = as_label_map(data, spacing=spacing, affine=affine).compute()
        vars(self).update(vars(read))
        if like is not None:
            self._content = read.on(like)
            self._inherit(like, like.shape)
            if self._mask is not None:
                self._content = self._content * self._mask

    def on(self, other: BaseMap) -> np.ndarray:
        """Return the labels in ``other``'s axis order. Any other mismatch of grids is an error."""
        aligned = other.grid.align(np.asarray(self), self.grid, name=self.name, owner=other.name)
        return np.ascontiguousarray(aligned)

    def _export(self) -> Stored:
        labels = np.asarray(self)
        low, high = int(labels.min()), int(labels.max())
        dtypes = (np.uint8, np.uint16, np.int16, np.int32, np.int64)
        dtype = next(d for d in dtypes if np.iinfo(d).min <= low and high <= np.iinfo(d).max)
        return replace(self._describe(), read=lambda: labels.astype(dtype))


def as_label_map(
    sample: Any,
    *,
    mapping: Mapping[Any, int] | None = None,
    spacing: ArrayLike | None = None,
    affine: ArrayLike | None = None,
) -> LabelMap:
    """Wrap a path, an array or another library's image as a lazy ``LabelMap``."""
    if isinstance(sample, LabelMap) and mapping is None and spacing is None and affine is None:
        return sample
    if isinstance(sample, BaseMap) and hasattr(sample, "argmax"):
        likeliest = LabelMap.lazy(sample.argmax, like=sample)
        return as_label_map(likeliest, mapping=mapping, spacing=spacing, affine=affine)
    stored = describe(sample, labels=True)
    maps_colours = any(isinstance(key, tuple) for key in mapping or ())
    has_colours = maps_colours if stored.has_channels is None else stored.has_channels
    colour_axis = stored.channel_axis if has_colours else None
    made = LabelMap.__new__(LabelMap)
    made._name = f"'{Path(sample)}'" if is_path(sample) else "the label map"
    made._file_version = file_version(sample)
    with naming(made._name):
        if not all(isinstance(key, tuple | Real) for key in mapping or ()):
            raise TypeError(f"The keys of mapping must be integers or colours, got {mapping}.")
        if maps_colours and not has_colours:
            raise ValueError("It holds palette indices or greys. Key mapping by those integers.")
        made._grid = grid_of(stored, colour_axis, spacing, affine)
    made._recipe = partial(_decode, pinned(sample), stored.shape, colour_axis, mapping)
    return made


def _decode(
    sample: Any, shape: tuple[int, ...], colour_axis: int | None, mapping: Mapping[Any, int] | None
) -> LabelMap:
    made = LabelMap.__new__(LabelMap)
    convert = as_labels if colour_axis is None else labels_from_colours
    made._content = convert(reread(sample, shape, colour_axis, labels=True), mapping)
    return made


def sparse_labels(
    painted: Any, unlabeled: Any = 0, mapping: Mapping[Any, int] | None = None
) -> Any:
    """Convert scribbles from a painting tool, so that unpainted voxels hold -1.

    Parameters
    ----------
    painted : array, path or image
        The painted values, palette indices or colours.
    unlabeled : int or tuple, default=0
        The value or colour of unpainted voxels.
    mapping : dict, optional
        Painted value or colour to label. Values not listed are kept; every colour must be listed.

    Returns
    -------
    ndarray for an array, and otherwise a LabelMap, which keeps the geometry.

    Examples
    --------
    >>> sparse_labels([[0, 1], [2, 0]], mapping={2: 0}).tolist()
    [[-1, 1], [0, -1]]
    """
    labels = as_label_map(painted, mapping={unlabeled: NO_LABEL, **(mapping or {})}).compute()
    return np.array(labels) if isinstance(painted, np.ndarray | list | tuple) else labels
