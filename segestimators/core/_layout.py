"""What later images must have in common with the training images."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._base_map import BaseMap
from ._grid import Grid


class Layout(NamedTuple):
    """The axes, channels and stated geometry of a set of images."""

    ndim: int
    n_channels: int  # 0 for maps without a source image
    has_spacing: bool
    has_position: bool
    is_scaled: bool  # whether reading a bare array as unit voxels would be a mistake
    is_turned: bool  # likewise, for reading its axes as the world's

    @classmethod
    def of(cls, samples: Sequence[BaseMap]) -> "Layout":
        """Describe training samples, which must agree with each other."""
        grids = [sample.grid for sample in samples]
        layout = cls(
            samples[0].ndim,
            _n_channels(samples[0]),
            any(grid.has_spacing for grid in grids),
            any(grid.has_position for grid in grids),
            any(map(_is_scaled, grids)),
            any(map(_is_turned, grids)),
        )
        for sample in samples:
            layout.check(sample, "other training images")
        return layout

    def check(self, sample: BaseMap, others: str) -> None:
        """Refuse a sample that a model of ``others`` would misread."""
        n_channels, grid = _n_channels(sample), sample.grid
        channels_differ = n_channels and self.n_channels and n_channels != self.n_channels
        if sample.ndim != self.ndim or channels_differ:
            raise ValueError(
                f"{sample.name} is {sample.ndim}-D with {n_channels} channel(s), but {others} are "
                f"{self.ndim}-D with {self.n_channels} channel(s). Convert the images to one "
                "layout, or name the channel axis with Image(data, channel_axis=...)."
            )
        if self.is_turned and not grid.has_position:
            raise ValueError(
                f"{sample.name} has no orientation, but {others} have one that matters. "
                "Pass its file, or Image(data, affine=...)."
            )
        if self.is_scaled and not grid.has_spacing:
            raise ValueError(
                f"{sample.name} has no voxel size, but {others} have one that matters. "
                "Pass a calibrated file, or Image(data, spacing=...)."
            )
        if not self.has_spacing and _is_scaled(grid):
            warnings.warn(
                f"{sample.name} has spacing {grid.spacing}, but {others} had none and were taken "
                "to have spacing 1. If they did not, fit on Image(data, spacing=...).",
                stacklevel=2,
            )
        if not self.has_position and _is_turned(grid):
            warnings.warn(
                f"{sample.name} is stored turned or mirrored, but {others} had no orientation and "
                "were taken to run along the world's axes. If they were stored as it is, fit on "
                "their files or on Image(data, affine=...).",
                stacklevel=2,
            )


def finest_spacing(grid: Grid) -> float:
    """Return the smallest step between voxels; an axis of length 1 has none."""
    steps = [size for size, length in zip(grid.spacing, grid.shape, strict=True) if length > 1]
    return min(steps or grid.spacing)


def _n_channels(sample: BaseMap) -> int:
    return sample.source.n_channels if sample.source else 0


def _is_scaled(grid: Grid) -> bool:
    return not np.allclose(grid.spacing, 1, rtol=0.1)


def _is_turned(grid: Grid) -> bool:
    return bool(np.any(np.diag(grid.index_to_world)[:-1] < 0.7 * np.array(grid.spacing)))
