"""Structuring elements, each of which can erode many labels at once and dilate a mask."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from ._distances import relative_steps, squared_distances
from ._labeling import as_voxels

SLACK = 1 + 1e-5  # a voxel exactly one radius away belongs, despite rounded spacings


class Element(Protocol):
    """Beyond the image's edge lies nothing that erodes or dilates."""

    reach: np.ndarray  # voxels from the centre along each axis

    def erode(self, labels: np.ndarray) -> np.ndarray:
        """Mark the voxels around which the element lies within one nonzero label."""

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        """Mark the voxels that the element covers around any voxel of ``mask``."""


class Ball:
    """The voxels within a physical radius, along all axes or just one."""

    def __init__(self, radius: float, spacing: Sequence[float], axis: int | None = None) -> None:
        self.steps, unit = relative_steps(spacing)
        if axis is not None:
            self.steps[np.arange(len(spacing)) != axis] = np.inf
        self.limit = (SLACK * radius / unit) ** 2
        self.reach = (self.limit**0.5 / self.steps).astype(int)

    def erode(self, labels: np.ndarray) -> np.ndarray:
        return squared_distances(labels, self.steps, limit=self.limit) > self.limit

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        return squared_distances(mask, self.steps, "outside", limit=self.limit) <= self.limit

    def expand(self, labels: np.ndarray) -> np.ndarray:
        """Give background voxels the nearest label in reach; the smallest one at a tie."""
        nearest = np.zeros(labels.shape, as_voxels(labels).dtype)
        squares = squared_distances(
            labels, self.steps, "outside", limit=self.limit, nearest=nearest
        )
        return np.where((labels == 0) & (squares <= self.limit), nearest, labels)


class Cross:
    """The union of one line along each axis."""

    def __init__(self, radius: float, spacing: Sequence[float]) -> None:
        self.lines = [Ball(radius, spacing, axis) for axis in range(len(spacing))]
        self.reach = Ball(radius, spacing).reach

    def erode(self, labels: np.ndarray) -> np.ndarray:
        return np.logical_and.reduce([line.erode(labels) for line in self.lines])

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        return np.logical_or.reduce([line.dilate(mask) for line in self.lines])


class Box(Cross):
    """The same lines, each swept along the others."""

    def erode(self, labels: np.ndarray) -> np.ndarray:
        for line in self.lines:
            labels = labels * line.erode(labels)
        return labels > 0

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        for line in self.lines:
            mask = line.dilate(mask)
        return mask


class Footprint:
    """Any voxels around the centre of an array whose lengths are odd."""

    def __init__(self, footprint: np.ndarray) -> None:
        self.reach = np.array(footprint.shape) // 2
        self.offsets = np.argwhere(footprint) - self.reach

    def _overlaps(self, shape: tuple[int, ...]) -> Iterator[list[tuple[slice, ...]]]:
        """Yield the centres that each offset keeps in the image, and where it takes them."""
        for offset in self.offsets[np.all(np.abs(self.offsets) < shape, axis=1)]:
            yield [
                tuple(map(slice, np.maximum(shift, 0), shape + np.minimum(shift, 0)))
                for shift in (-offset, offset)
            ]

    def erode(self, labels: np.ndarray) -> np.ndarray:
        fits = labels > 0
        for centres, moved in self._overlaps(labels.shape):
            fits[centres] &= labels[centres] == labels[moved]
        return fits

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        covered = mask.copy()
        for centres, moved in self._overlaps(mask.shape):
            covered[moved] |= mask[centres]
        return covered
