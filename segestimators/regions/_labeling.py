"""Connected components of many labels at once, found on runs of equal voxels."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._runtime.arrays import read_only
from .._runtime.jit import kernel
from ..core import Grid
from ._bits import WORD, count_bits, equal_bits, helper, low_bits, lowest_bit, positive_bits

_STROKE = 16
_CONNECTIVITIES = {2: {1: 1, 2: 2, 4: 1, 8: 2}, 3: {1: 1, 2: 2, 3: 3, 6: 1, 18: 2, 26: 3}}


def check_connectivity(connectivity: Any, ndim: int) -> int:
    """Return along how many axes at once neighbours may differ. None means all of them."""
    if connectivity is None:
        return ndim
    choices = _CONNECTIVITIES[ndim]
    if not isinstance(connectivity, Integral) or connectivity not in choices:
        raise ValueError(
            f"connectivity must be None or one of {list(choices)} for {ndim}-D images, "
            f"got {connectivity!r}."
        )
    return choices[int(connectivity)]


def as_voxels(labels: np.ndarray) -> np.ndarray:
    """Return labels in the one form that kernels compile for: read-only, 3-D, C-ordered int32.

    Ids too large for that stay int64.
    """
    fits = np.can_cast(labels.dtype, np.int32) or labels.max() < 2**31
    voxels = np.ascontiguousarray(labels, np.int32 if fits else np.int64)
    return read_only(voxels.reshape(-1, *labels.shape[-2:]))


class Runs(NamedTuple):
    """A label array as stretches of one value along its last axis, and their components."""

    shape: tuple[int, ...]
    bounds: np.ndarray  # the flat index at which each run starts, and then the array's size
    ids: np.ndarray  # each run's component, or 0 in the background
    n_components: int

    @classmethod
    def of(cls, labels: np.ndarray, connectivity: int, grid: Grid | None = None) -> "Runs":
        """Take the arguments of ``label_components``."""
        voxels = as_voxels(labels)
        depth, height, width = voxels.shape
        words = np.empty((depth * height, -(-width // WORD), 2), np.int64)
        # Room for the worst case; the pages that stay unused cost nothing.
        bounds, ids = np.empty(voxels.size + 1, np.int64), np.empty(voxels.size, np.int32)
        n_runs, count = _join(voxels.ravel(), height, width, connectivity, words, bounds, ids)
        bounds, ids = bounds[: n_runs + 1], ids[:n_runs]
        if grid is not None and not grid.canonical(voxels.reshape(grid.shape)).flags.c_contiguous:
            firsts = _first_voxels(bounds, ids, count, height, width, _scan_steps(grid))
            renumbered = np.zeros(count + 1, np.int32)
            renumbered[1 + np.argsort(firsts[1:], kind="stable")] = np.arange(1, count + 1)
            ids = renumbered.take(ids)
        return cls(labels.shape, bounds, ids, count)

    def sizes(self) -> np.ndarray:
        """Count the voxels of the background, and then of each component."""
        return np.bincount(self.ids, np.diff(self.bounds), self.n_components + 1)

    def values(self, array: np.ndarray) -> np.ndarray:
        """Return 0 for the background, and then each component's value in the labelled array."""
        values = np.zeros(self.n_components + 1, array.dtype)
        values[self.ids] = array.ravel()[self.bounds[:-1]]
        values[0] = 0
        return values

    def paint(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return an array of each voxel's component, or of its entry in ``values``."""
        per_run = self.ids if values is None else values.take(self.ids)
        painted = np.empty(self.bounds[-1] + _STROKE, per_run.dtype)
        _paint(self.bounds, per_run, painted)
        return painted[:-_STROKE].reshape(self.shape)


def label_components(
    labels: np.ndarray, connectivity: int, *, grid: Grid | None = None
) -> tuple[np.ndarray, int]:
    """Number the connected pieces of each label.

    Parameters
    ----------
    labels : 2-D or 3-D array of integers or booleans
        0 and -1 are background. Different labels stay apart where they touch.
    connectivity : int
        From 1 (neighbours share a face) to ``labels.ndim`` (a corner suffices).
    grid : Grid, optional
        Numbers the pieces in a scan along its world axes instead of the array's.

    Returns
    -------
    components : int32 array
        0 for background, and otherwise from 1 in the order of each piece's first voxel.
    count : int

    Examples
    --------
    >>> components, count = label_components(np.array([[5, 0, 5, 9]]), 1)
    >>> components.tolist(), count
    ([[1, 0, 2, 3]], 3)
    """
    runs = Runs.of(labels, connectivity, grid)
    return runs.paint(), runs.n_components


def _scan_steps(grid: Grid) -> np.ndarray:
    """Return how far a step along each of three array axes moves a scan along the world's."""
    steps, stride = np.zeros(3, np.int64), 1
    for world_axis, axis in reversed(list(enumerate(grid.canonical_order))):
        steps[axis - grid.ndim] = -stride if grid.index_to_world[world_axis, axis] < 0 else stride
        stride *= grid.shape[axis]
    return steps


@helper
def _run_at(words: np.ndarray, row: int, x: int) -> int:
    """Return the run that holds a voxel, from its word's run starts and the runs before those."""
    word = words[np.uint64(row), np.uint64(x // WORD)]
    return word[1] + count_bits(word[0] << (~x & WORD - 1)) - 1


@kernel(_nrt=False)
def _unite(
    parents: np.ndarray, words: np.ndarray, bits: int, row: int, left: int, other: int, dx: int
) -> None:
    """Join the voxels in ``bits`` to their neighbours in the ``other`` row, by Rem's splicing.

    A parent always precedes its children.
    """
    while bits:
        x = left + lowest_bit(bits)
        bits &= bits - 1
        first, second = np.uint32(_run_at(words, row, x)), np.uint32(_run_at(words, other, x + dx))
        while parents[first] != parents[second]:
            if parents[first] < parents[second]:
                first, second = second, first
            above = np.uint32(parents[first])
            parents[first] = parents[second]
            if above == first:
                break
            first = above


@kernel(_nrt=False)
def _join(
    flat: np.ndarray,
    height: int,
    width: int,
    connectivity: int,
    words: np.ndarray,
    bounds: np.ndarray,
    parents: np.ndarray,
) -> tuple[int, int]:
    """Fill ``bounds``, and ``parents`` with each run's component. Count runs and components.

    A word of voxels is compared with its neighbours at once. Most links are then skipped, as
    their two ends are also joined through a third voxel. Background runs have the parent -1.
    """
    n_runs, plane = 0, height * width
    for row in range(len(words)):
        y = row % height
        for word in range(words.shape[1]):
            at = row * width + word * WORD
            starts = (~equal_bits(flat, at, at - 1) | (word == 0)) & low_bits(width - word * WORD)
            words[row, word, 0], words[row, word, 1] = starts, n_runs
            left, pending = word * WORD, starts
            inside = positive_bits(flat, at) & low_bits(width - left)
            while pending:
                lane, run = lowest_bit(pending), np.uint64(n_runs)
                bounds[run], parents[run] = at + lane, n_runs | (inside >> lane & 1) - 1
                n_runs += 1
                pending &= pending - 1
            if inside == 0:
                continue
            above = equal_bits(flat, at, at - width) if y > 0 else 0
            behind = equal_bits(flat, at, at - plane) if row >= height else 0
            for dz, dy in ((0, -1), (-1, 0), (-1, -1), (-1, 1)):
                other, n_axes = row + dz * height + dy, abs(dz) + abs(dy)
                if n_axes > connectivity or other < 0 or not 0 <= y + dy < height:
                    continue
                there, open_ = other * width + left, inside
                if n_axes == 1:
                    equal = behind if dz else above
                    if dz and y > 0:
                        open_ &= ~(above & equal_bits(flat, at, there - width))
                else:
                    open_ &= ~behind & ~(above if dy < 0 else equal_bits(flat, at, at + width))
                    equal = equal_bits(flat, at, there)
                links = open_ & equal & (starts | ~(equal << 1))
                if links:
                    _unite(parents, words, links, row, left, other, 0)
                if n_axes < connectivity:
                    # Runs touch only diagonally where both rows start a run at the same place.
                    open_, shared = open_ & ~equal, starts & words[other, word, 0]
                    firsts = open_ & shared & ~np.int64(word == 0)
                    lasts = open_ & (shared >> 1 | 1 << WORD - 1) & low_bits(width - left - 1)
                    if firsts | lasts:
                        firsts &= equal_bits(flat, at, there - 1)
                        lasts &= equal_bits(flat, at, there + 1)
                        if firsts | lasts:
                            _unite(parents, words, firsts, row, left, other, -1)
                            _unite(parents, words, lasts, row, left, other, 1)
    bounds[n_runs] = len(flat)
    count = 0
    for index in range(n_runs):  # without branches, which would be unpredictable
        parent = parents[index]
        count += parent == index
        parents[index] = count
        parents[index] = parents[np.uint64(max(parent, 0))] * (parent >= 0)
    return n_runs, count


@kernel(_nrt=False)
def _paint(bounds: np.ndarray, values: np.ndarray, painted: np.ndarray) -> None:
    """Paint in whole strokes, which is faster than stopping exactly; the next run covers up."""
    for run in range(len(values)):
        value, start, stop = values[run], bounds[run], bounds[run + 1]
        while start < stop:
            for lane in range(_STROKE):
                painted[np.uint64(start) + np.uint64(lane)] = value
            start += _STROKE


@kernel
def _first_voxels(
    bounds: np.ndarray, ids: np.ndarray, count: int, height: int, width: int, steps: np.ndarray
) -> np.ndarray:
    firsts = np.full(count + 1, np.iinfo(np.int64).max)
    run = 0
    for row in range(bounds[-1] // width):
        origin = row // height * steps[0] + row % height * steps[1]
        while bounds[run] < (row + 1) * width:
            x = (bounds[run] if steps[2] > 0 else bounds[run + 1] - 1) - row * width
            firsts[ids[run]] = min(firsts[ids[run]], origin + x * steps[2])
            run += 1
    return firsts
