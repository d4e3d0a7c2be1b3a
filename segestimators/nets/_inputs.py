"""Turn samples into the arrays that a net reads: standardised, resampled, in world-axis order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import FeatureMap, Grid, Image, ProbabilityMap, source_of
from ..preprocessing import Moments, grid_with_spacing, move_channels, standardize

SPACING_TOLERANCE = 0.03  # a smaller difference is not worth the blur of interpolating
LARGEST_ZOOM = 20
_INTENSITY = "image channel "


class Case(NamedTuple):
    """One training image on its working grid."""

    channels: np.ndarray  # float32, (n_channels, *shape)
    codes: np.ndarray  # indices into the classes, and -1 where nothing trains


def channel_names(sample: Any) -> tuple[str, ...]:
    """Name the channels that ``net_input`` gives."""
    if isinstance(sample, FeatureMap):
        return sample.channel_names
    names = [f"{_INTENSITY}{index}" for index in range(signal(sample).n_channels)]
    if isinstance(sample, ProbabilityMap):
        names += [f"probability_{label}" for label in sample.classes]
    return tuple(names)


def count_intensities(names: Sequence[str]) -> int:
    """Count the leading channels that hold intensities, not features or probabilities."""
    return sum(name.startswith(_INTENSITY) for name in names)


def signal(sample: Any) -> Image:
    """Return the channels that need standardising: the features, or else the intensities."""
    if isinstance(sample, FeatureMap):
        values = np.asarray(sample)
        if not np.isfinite(values).all():
            raise ValueError(f"{sample.name} has NaN or infinite features. Correct that step.")
        return Image(values, channel_axis=-1, mask=sample.mask)
    return source_of(sample)


def working_grid(sample: Any, spacing: Sequence[float]) -> Grid:
    """Return the sample's grid at a spacing in world-axis order; its own, if that is near."""
    grid = sample.grid
    wanted = np.take(spacing, np.argsort(grid.canonical_order))
    wanted = np.where(np.equal(grid.shape, 1), grid.spacing, wanted)  # a lone slice stays one
    if not 1 / LARGEST_ZOOM < min(grid.spacing) / min(wanted) < LARGEST_ZOOM:
        raise ValueError(
            f"{sample.name} has spacing {grid.spacing}, far from the net's {tuple(spacing)}. "
            "Give all images their spacing in one unit, with Image(data, spacing=...)."
        )
    is_near = np.isclose(grid.spacing, wanted, rtol=SPACING_TOLERANCE, atol=0)
    if is_near.all():
        return grid
    return grid_with_spacing(grid, np.where(is_near, grid.spacing, wanted))


def net_input(sample: Any, moments: Moments | None, grid: Grid) -> np.ndarray:
    """Return float32 channels on ``grid``, channels first and the other axes in world order."""
    channels = standardize(signal(sample), moments)
    if isinstance(sample, ProbabilityMap):
        channels = np.concatenate([channels, np.moveaxis(np.asarray(sample), -1, 0)])
    if grid is not sample.grid:
        channels = move_channels(channels, sample.grid, grid)
    return np.ascontiguousarray(np.moveaxis(grid.canonical(np.moveaxis(channels, 0, -1)), -1, 0))
