"""The step that turns images and probability maps into feature maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core import (
    BaseImageTransformer,
    FeatureMap,
    Grid,
    Image,
    ProbabilityMap,
    read_sample,
    source_of,
)
from ..preprocessing import fit_moments, standardize
from ..registry import catalogue
from ._filters import gaussian, intensity
from ._scale_space import Feature, ScaleSpace

DEFAULT_SIGMAS = (1, 2, 4, 8, 16)  # in voxels
DEFAULT_FEATURES = ("intensity", "gaussian", "gradient", "gradient_magnitude", "hessian")
PLANAR_FEATURES = ("structure_tensor",)  # in 3-D it would cost more than the rest together
MAX_SMOOTHED_CLASSES = 16  # beyond this, smoothing every class would swamp the other channels


class FeatureExtractor(BaseImageTransformer):
    """Describe each voxel by filter responses at several scales.

    Every filter runs on every channel. After a step that gives probabilities, the features are
    those of its source image, plus each class's probability, raw and (for up to 16 classes)
    smoothed at each scale.

    Parameters
    ----------
    sigmas : float or sequence of float, optional
        Gaussian scales in physical units. By default 1, 2, 4, 8 and 16 times ``voxel_size_``.
    features : sequence of names or functions, optional
        From "intensity", "gaussian", "gradient", "gradient_magnitude", "laplacian",
        "difference_of_gaussians", "hessian" and "structure_tensor" (these two give eigenvalues)
        and "patch" (5 x 5 or 3 x 3 x 3 values, sigma apart), or from plugins. By default all of
        these but "laplacian", "difference_of_gaussians" and "patch", and "structure_tensor" only
        in 2-D. Only "gradient" and "patch" change when the image is rotated in the world.
    position : bool, default=False
        Add each voxel's place along the world axes, from 0 to 1 across the field of view. Useful
        when all images show the same anatomy.
    normalize : "image", "dataset" or None, default="image"
        See ``IntensityNormalizer``.

    Attributes
    ----------
    sigmas_ : tuple of float
        The scales in use.

    Examples
    --------
    >>> extractor = FeatureExtractor(sigmas=[1.5], features=["gaussian", "hessian"])
    >>> extractor.fit_transform([np.eye(8)])[0].channel_names
    ('gaussian(1.5)', 'hessian(1.5)[0]', 'hessian(1.5)[1]')
    """

    input_kinds = (Image, ProbabilityMap)
    output_kind = FeatureMap

    def __init__(
        self,
        sigmas: ArrayLike | None = None,
        features: Sequence[str | Feature] | None = None,
        *,
        position: bool = False,
        normalize: Literal["image", "dataset"] | None = "image",
    ) -> None:
        self.sigmas = sigmas
        self.features = features
        self.position = position
        self.normalize = normalize

    def _fit(self, images: Any, labels: Any) -> None:
        default = np.multiply(DEFAULT_SIGMAS, self.voxel_size_)
        sigmas = np.atleast_1d(default if self.sigmas is None else self.sigmas)
        is_valid = sigmas.dtype.kind in "iuf" and sigmas.ndim == 1 and sigmas.size > 0
        if not is_valid or not np.all((sigmas > 0) & (sigmas < np.inf)):
            raise ValueError(f"sigmas must be positive numbers, got {self.sigmas!r}.")
        self.sigmas_ = tuple(sigmas.astype(float).tolist())
        if not self._functions() and not self.position:
            raise ValueError("features is empty. Name at least one, or set position=True.")
        sources = (read_sample(source_of(sample)) for sample in images.items)
        self.moments_ = fit_moments(sources, self.normalize)

    def _functions(self) -> list[tuple[str, Feature]]:
        default = DEFAULT_FEATURES + (PLANAR_FEATURES if self.ndim_ == 2 else ())
        chosen: Any = default if self.features is None else self.features
        chosen = [chosen] if isinstance(chosen, str) or callable(chosen) else chosen
        available = catalogue("features")
        return [
            (getattr(feature, "__name__", str(feature)), available.resolve(feature))
            for feature in chosen
        ]

    def _transform(self, sample: Image | ProbabilityMap) -> FeatureMap:
        _check_scale(self.sigmas_, sample)
        channels = standardize(source_of(sample), self.moments_)
        channels.flags.writeable = False
        suffixes = [f"_c{index}" for index in range(len(channels))] if len(channels) > 1 else [""]
        functions = self._functions()
        planes = [
            _Plane(channel, suffix, functions)
            for channel, suffix in zip(channels, suffixes, strict=True)
        ]
        many_classes = None
        if isinstance(sample, ProbabilityMap):
            if len(sample.classes) > MAX_SMOOTHED_CLASSES:
                many_classes = sample
            else:
                context = [("probability", intensity), ("context", gaussian)]
                planes += [
                    _Plane(np.ascontiguousarray(sample.probability(label)), f"_{label}", context)
                    for label in sample.classes
                ]
        reader = _Reader(planes, self.sigmas_, sample.grid, self.position, many_classes)
        return FeatureMap(reader, reader.names, like=sample)


def _check_scale(sigmas: Sequence[float], sample: Image | ProbabilityMap) -> None:
    """Refuse a mix-up of units, which would otherwise give featureless channels."""
    extent = max(np.multiply(sample.shape, sample.spacing))
    if min(sigmas) > 10 * extent or max(sigmas) < min(sample.spacing) / 10:
        raise ValueError(
            f"{sample.name} has spacing {sample.spacing}, at which sigmas {sigmas} resolve "
            "nothing. Give all images their spacing in one unit, with Image(data, spacing=...), "
            "and give sigmas in that unit."
        )


@dataclass(frozen=True)
class _Plane:
    """One scalar input, and the named features to take from it."""

    values: np.ndarray
    suffix: str
    features: Sequence[tuple[str, Feature]]


class _Reader:
    """Computes all the channels of a block of rows."""

    def __init__(
        self,
        planes: list[_Plane],
        sigmas: Sequence[float],
        grid: Grid,
        position: bool,
        probabilities: ProbabilityMap | None,
    ) -> None:
        self.planes, self.sigmas, self.grid = planes, sigmas, grid
        self.position, self.probabilities = position, probabilities
        # How many channels a feature gives is found by trying it on a corner of the image.
        corner = (slice(0, 8),) * grid.ndim
        self.names = [name for name, _ in self._filtered(slice(0, min(8, grid.shape[0])), corner)]
        if probabilities is not None:
            self.names += [f"probability_{label}" for label in probabilities.classes]
        if position:
            self.names += [f"position_{axis}" for axis in "xyz"[: grid.ndim]]

    def __call__(self, rows: slice) -> np.ndarray:
        out = np.empty((len(self.names), rows.stop - rows.start, *self.grid.shape[1:]), np.float32)
        values: list[Any] = [(channel for _, channel in self._filtered(rows, ...))]
        if self.probabilities is not None:
            values.append(np.moveaxis(self.probabilities.read(rows), -1, 0))
        if self.position:
            values.append(_positions(self.grid, rows))
        for target, channel in zip(out, chain(*values), strict=True):
            target[...] = channel
        return np.moveaxis(out, 0, -1)

    def _filtered(self, rows: slice, part: Any) -> Iterator[tuple[str, np.ndarray]]:
        for plane in self.planes:
            block = ScaleSpace(plane.values[part], self.grid, rows)
            for index, sigma in enumerate(self.sigmas):
                for name, feature in plane.features:
                    uses_sigma = getattr(feature, "uses_sigma", True)
                    if index > 0 and not uses_sigma:
                        continue
                    name += plane.suffix + (f"({sigma:.4g})" if uses_sigma else "")
                    outputs = feature(block, sigma)
                    if any(np.shape(output) != block.shape for output in outputs):
                        raise ValueError(
                            f"Feature {name} must return a list of block-shaped arrays."
                        )
                    for number, output in enumerate(outputs):
                        yield name + (f"[{number}]" if len(outputs) > 1 else ""), output


def _positions(grid: Grid, rows: slice) -> Iterator[np.ndarray]:
    """Yield each world coordinate, scaled to the box around the field of view."""
    offsets = [np.arange(length) - (length - 1) / 2 for length in grid.shape]
    centred = np.ix_(offsets[0][rows], *offsets[1:])
    for steps in grid.index_to_world[:-1, :-1]:
        steps = steps / (np.abs(steps) @ grid.shape)
        yield sum((step * axis for step, axis in zip(steps, centred, strict=True)), np.array(0.5))
