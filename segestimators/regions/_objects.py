"""Counts, moments and boxes of all the objects in a label array at once."""

from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ..core import Grid, encode_labels
from ._labeling import Runs


class Objects:
    """The positive labels of an array, summed over runs along its last axis.

    Everything is in voxel indices, with one row per entry of ``ids``.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels
        bounds = Runs.of(labels, 1).bounds
        starts = bounds[:-1]
        values = labels.ravel()[starts]
        kept = np.flatnonzero(values > 0)
        ids, codes = encode_labels(values[kept])
        self.ids = ids.astype(np.int64)
        self._codes = codes.astype(np.intp)
        self._lengths = np.diff(bounds)[kept]
        self._firsts = np.unravel_index(starts[kept], labels.shape)
        self.counts = self._sum(self._lengths).astype(np.int64)

    def __len__(self) -> int:
        return len(self.ids)

    def _sum(self, per_run: np.ndarray) -> np.ndarray:
        return np.bincount(self._codes, per_run, len(self))

    def _mean(self, per_run: np.ndarray) -> np.ndarray:
        return self._sum(per_run * self._lengths) / self.counts

    def _extreme(self, choose: np.ufunc, per_run: np.ndarray) -> np.ndarray:
        result = np.empty(len(self), per_run.dtype)
        result[self._codes] = per_run
        choose.at(result, self._codes, per_run)
        return result

    @property
    def _middles(self) -> list[np.ndarray]:
        return [*self._firsts[:-1], self._firsts[-1] + (self._lengths - 1) / 2]

    @cached_property
    def centroids(self) -> np.ndarray:
        """The mean index along each axis."""
        return np.stack([self._mean(middle) for middle in self._middles], axis=1)

    @cached_property
    def covariances(self) -> np.ndarray:
        """Second central moments, taking each voxel as a filled box rather than a point."""
        ndim = self.labels.ndim
        offsets = [m - c[self._codes] for m, c in zip(self._middles, self.centroids.T, strict=True)]
        moments = np.empty((len(self), ndim, ndim))
        for i, j in combinations_with_replacement(range(ndim), 2):
            moments[:, i, j] = moments[:, j, i] = self._mean(offsets[i] * offsets[j])
        moments[:, -1, -1] += self._mean(self._lengths**2 - 1.0) / 12
        return moments + np.eye(ndim) / 12

    @cached_property
    def starts(self) -> np.ndarray:
        """The first index of the bounding box along each axis."""
        return np.stack([self._extreme(np.minimum, first) for first in self._firsts], axis=1)

    @cached_property
    def stops(self) -> np.ndarray:
        """One more than its last index."""
        lasts = [*self._firsts[:-1], self._firsts[-1] + self._lengths - 1]
        return np.stack([self._extreme(np.maximum, last) for last in lasts], axis=1) + 1

    @cached_property
    def codes(self) -> np.ndarray:
        """Each voxel's row, or -1, as int32."""
        return np.ascontiguousarray(encode_labels(self.labels, self.ids)[1], np.int32)

    def count_runs(self, axis: int) -> np.ndarray:
        """Return how often lines of voxels along an axis enter each object."""
        codes = np.moveaxis(self.codes, axis, 0)
        entries = np.concatenate([codes[0].ravel(), codes[1:][codes[1:] != codes[:-1]]])
        return np.bincount(entries + 1, minlength=len(self) + 1)[1:]

    @cached_property
    def _inside(self) -> np.ndarray:
        return self.labels > 0

    @cached_property
    def _run_offsets(self) -> np.ndarray:
        return np.cumsum(self._lengths) - self._lengths

    def moments(self, channel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of ``channel`` in each object."""
        values = channel[self._inside].astype(float, copy=False)
        means = self._sum(np.add.reduceat(values, self._run_offsets)) / self.counts
        values -= np.repeat(means[self._codes], self._lengths)
        values *= values
        return means, self._sum(np.add.reduceat(values, self._run_offsets)) / self.counts

    def extremes(self, channel: np.ndarray) -> list[np.ndarray]:
        """Return the least and the greatest value of ``channel`` in each object."""
        values = channel[self._inside]
        return [
            self._extreme(choose, choose.reduceat(values, self._run_offsets)).astype(float)
            for choose in (np.minimum, np.maximum)
        ]


def canonical_affine(grid: Grid) -> np.ndarray:
    """Return the index-to-world matrix of the arrays that ``grid.canonical`` gives."""
    order = list(grid.canonical_order)
    affine = grid.index_to_world[:, [*order, -1]]
    for axis, length in enumerate(np.take(grid.shape, order)):
        if affine[axis, axis] < 0:
            affine[:, -1] += (length - 1) * affine[:, axis]
            affine[:, axis] *= -1
    return affine


def box_slices(start: np.ndarray, stop: np.ndarray) -> tuple[slice, ...]:
    """Return the index that crops an array to a box."""
    return tuple(map(slice, start.tolist(), stop.tolist()))
