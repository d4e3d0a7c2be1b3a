"""Intensity histograms that hot pixels cannot stretch, and their best division into classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import read_only
from .._runtime.jit import kernel

N_BINS = 1024
TAIL = 1e-3  # the share of voxels at each end that may be outliers
SMALLEST_OBJECT = 6  # pairs of touching voxels; a 2 x 2 blemish has four


class Histogram(NamedTuple):
    """Occupied bins in increasing order, each with its voxels' number, mean and extremes."""

    counts: np.ndarray
    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, mask: np.ndarray | None = None) -> "Histogram":
        """Count an image's values inside the mask, with stray extremes clipped."""
        inside = values.ravel() if mask is None else values[mask]
        if inside.dtype.kind == "u" and inside.itemsize <= 2:
            counts = (_count_bytes if inside.itemsize == 1 else np.bincount)(read_only(inside))
            levels = np.flatnonzero(counts)
            counts = counts[levels]
        else:
            levels, counts = np.unique(inside, return_counts=True)
        levels = levels.astype(float)
        if len(levels):
            levels = np.clip(levels, *_usual_range(values, levels, counts))
        return cls.of_levels(levels, counts)

    @classmethod
    def of_levels(cls, levels: np.ndarray, counts: np.ndarray) -> "Histogram":
        """Bin sorted values, each with a positive weight."""
        return cls(counts, levels, levels, levels)._binned()

    @classmethod
    def pooled(cls, histograms: Iterable["Histogram"]) -> "Histogram":
        """Add up the histograms of several images."""
        joined = cls(*map(np.concatenate, zip(*histograms, strict=True)))
        order = np.argsort(joined.means, kind="stable")
        return cls(*(column[order] for column in joined))._binned()

    def _binned(self) -> "Histogram":
        if not len(self.means):
            return self
        # The odd offset keeps whole-numbered levels off the edges, where rounding would decide.
        steps = (np.arange(1, N_BINS) + 0.318) / N_BINS
        edges = self.means[0] + steps * (self.means[-1] - self.means[0])
        starts = np.unique(np.r_[0, np.searchsorted(self.means, edges)])
        starts = starts[starts < len(self.means)]
        counts = np.add.reduceat(self.counts, starts)
        return Histogram(
            counts,
            np.add.reduceat(self.counts * self.means, starts) / counts,
            np.minimum.reduceat(self.lows, starts),
            np.maximum.reduceat(self.highs, starts),
        )

    def thresholds(self, n_classes: int) -> np.ndarray:
        """Return the cuts with the least variance within classes: Otsu's, and exact k-means.

        Each lies midway between two occupied bins. With too few of those there are fewer cuts.
        """
        n_classes = min(n_classes, len(self.counts))
        if n_classes < 2:
            return np.empty(0)
        centred = self.means - np.average(self.means, weights=self.counts)
        sizes = np.r_[0.0, np.cumsum(self.counts)]
        sums = np.r_[0.0, np.cumsum(self.counts * centred / np.abs(centred).max())]

        def merit(start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
            size = sizes[stop] - sizes[start]
            return np.where(size > 0, (sums[stop] - sums[start]) ** 2 / size.clip(1e-30), -np.inf)

        # Dynamic programming: best[i] is the merit of the classes so far, over the first i bins.
        ends = np.arange(len(sizes))
        best, choices = merit(0, ends), []
        spans = merit(ends, ends[:, None]) if n_classes > 2 else None
        for _ in range(n_classes - 2):
            totals = best + spans
            choices.append(_first_best(totals))
            best = totals[ends, choices[-1]]
        cuts = [_first_best(best + merit(ends, -1))]
        for choice in reversed(choices):
            cuts.insert(0, choice[cuts[0]])
        return (self.highs[np.subtract(cuts, 1)] + self.lows[cuts]) / 2


@kernel
def _count_bytes(values: np.ndarray) -> np.ndarray:
    """Count into four tables in turn, so that equal neighbours need not wait for each other."""
    tables = np.zeros((4, 256), np.int64)
    whole = len(values) // 4
    for group in range(whole):
        for table in range(4):
            tables[table, values[4 * group + table]] += 1
    for at in range(4 * whole, len(values)):
        tables[0, values[at]] += 1
    for table in range(1, 4):
        for level in range(256):
            tables[0, level] += tables[table, level]
    return tables[0]


def _first_best(merits: np.ndarray) -> np.ndarray:
    """Like ``argmax`` over the last axis, but rounding errors do not break ties."""
    return np.argmax(merits >= (1 - 1e-12) * merits.max(axis=-1, keepdims=True), axis=-1)


def _usual_range(values: np.ndarray, levels: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return limits that only a few scattered voxels, far from all the others, lie beyond."""
    size = counts.sum()
    n_extreme = min(max(TAIL * size, 4), size // 50)
    low, high = levels[np.searchsorted(np.cumsum(counts), [n_extreme + 1, size - n_extreme])]
    if levels[-1] > 2 * high - low:
        high = max(high, brightest_object(values))
    if levels[0] < 2 * low - high:
        low = min(low, -brightest_object(-values.astype(float)))
    return (2 * low - high, 2 * high - low) if high > low else (levels[0], levels[-1])


def brightest_object(values: np.ndarray) -> float:
    """Return the highest level that several pairs of touching voxels reach."""
    tops = []
    for axis in range(values.ndim):
        lines = np.moveaxis(values, axis, 0)
        pairs = np.minimum(lines[1:], lines[:-1]).ravel(order="K")
        if len(pairs) > SMALLEST_OBJECT:
            pairs = np.partition(pairs, -SMALLEST_OBJECT)[-SMALLEST_OBJECT:].copy()
        tops.append(pairs)
    highest = np.sort(np.concatenate(tops))[-SMALLEST_OBJECT:]
    return float(highest[0]) if len(highest) else -np.inf
