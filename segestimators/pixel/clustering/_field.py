"""Mean-field inference in a hidden Potts field, where each voxel has its own candidate classes."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..._runtime.jit import kernel
from ..._runtime.threads import map_threads, split_range
from ...core import BaseMap, Grid, ProbabilityMap

BLOCK_VOXELS = 2**16
NEGLIGIBLE = -30.0  # a log-probability, relative to the likeliest class


class Lattice:
    """The voxels inside a mask: the black squares of a chessboard, then the white.

    Voxels of one colour are never neighbours, so they can be updated at once, in any threads.
    The board is laid in world order, whatever order a file chose.

    Attributes
    ----------
    voxels : array
        Each one's flat index in the image.
    """

    def __init__(self, grid: Grid, mask: np.ndarray | None) -> None:
        inside = np.pad(grid.canonical(np.ones(grid.shape, bool) if mask is None else mask), 1)
        is_white = np.zeros((), bool)
        for length in inside.shape:
            is_white = np.not_equal.outer(is_white, np.arange(length) % 2 == 1)
        black, white = np.flatnonzero(inside & ~is_white), np.flatnonzero(inside & is_white)
        self.sites = np.concatenate([black, white])
        self.colours = [
            [
                slice(start + part.start, start + part.stop)
                for part in split_range(size, BLOCK_VOXELS)
            ]
            for start, size in ((0, len(black)), (len(black), len(white)))
        ]
        dtype = np.int32 if inside.size < 2**31 else np.int64
        flat = grid.canonical(np.arange(grid.size, dtype=dtype).reshape(grid.shape))
        self.voxels = np.pad(flat, 1).ravel()[self.sites]
        # The outside points at an extra voxel, which has no candidates.
        self.numbers = np.full(inside.size, len(self.sites), dtype)
        self.numbers[self.sites] = np.arange(len(self.sites), dtype=dtype)
        steps = np.cumprod([1, *inside.shape[:0:-1]])[::-1]
        spacing = grid.canonical_spacing
        self.steps = np.concatenate([steps, -steps])
        self.face_areas = np.tile(spacing.min() / spacing, 2)


class MeanField:
    """Beliefs about the classes of a lattice's voxels.

    Parameters
    ----------
    lattice : Lattice
    beliefs : CSC array of shape (n_voxels, n_classes)
        The first guess. A voxel can only take the classes stored for it, and needs at least one.
    """

    def __init__(self, lattice: Lattice, beliefs: sparse.csc_array) -> None:
        self.lattice, self.beliefs = lattice, beliefs
        self.columns = [slice(*ends) for ends in itertools.pairwise(beliefs.indptr)]
        # Gaussians need the entries class by class, and sweeps need them voxel by voxel.
        entries = np.arange(beliefs.nnz, dtype=beliefs.indptr.dtype)
        by_voxel = sparse.csc_array(
            (entries, beliefs.indices, beliefs.indptr), beliefs.shape
        ).tocsr()
        starts = np.append(by_voxel.indptr, by_voxel.indptr[-1])
        self._table = (starts, by_voxel.indices, by_voxel.data, beliefs.data[by_voxel.data])

    def sweep(self, evidence: Sequence[np.ndarray], smoothness: float) -> float:
        """Update every voxel from each class's log-evidence. Return the mean change of belief."""
        lattice, logs = self.lattice, np.concatenate(evidence, dtype=np.float32)
        couplings = (smoothness * lattice.face_areas).astype(np.float32)
        around = (lattice.sites, lattice.numbers, lattice.steps, couplings)

        def update(block: slice) -> float:
            scratch = np.zeros(len(self.columns), np.float32)
            return _update(
                block.start, block.stop, around, self._table, logs, scratch, self.beliefs.data
            )

        change = sum(sum(map_threads(update, blocks)) for blocks in lattice.colours)
        return change / (2 * len(lattice.sites))


def with_every_entry(columns: np.ndarray) -> sparse.csc_array:
    """Store an array of shape (n_classes, n_voxels) so that no class is ruled out."""
    n_classes, n_voxels = columns.shape
    dtype = np.int32 if columns.size < 2**31 else np.int64
    rows = np.tile(np.arange(n_voxels, dtype=dtype), n_classes)
    starts = n_voxels * np.arange(n_classes + 1, dtype=dtype)
    return sparse.csc_array((columns.ravel(), rows, starts), (n_voxels, n_classes))


def as_map(
    field: MeanField, classes: np.ndarray, labels: np.ndarray, like: BaseMap
) -> ProbabilityMap:
    """Put the beliefs on the grid, adding up the columns that have the same label."""
    beliefs, size = field.beliefs, like.grid.size
    voxels, codes = field.lattice.voxels[beliefs.indices], np.searchsorted(classes, labels)
    if isinstance(like, ProbabilityMap) and like.is_sparse:
        table = sparse.csc_array((beliefs.data, voxels, beliefs.indptr), (size, len(classes)))
        return ProbabilityMap(table, classes, like=like)
    dense = np.zeros((len(classes), size), np.float32)
    for code, own in zip(codes, field.columns, strict=False):
        dense[code][voxels[own]] += beliefs.data[own]
    return ProbabilityMap(np.moveaxis(dense.reshape(-1, *like.shape), 0, -1), classes, like=like)


@kernel
def _update(
    start: int,
    stop: int,
    around: tuple,
    table: tuple,
    logs: np.ndarray,
    support: np.ndarray,
    by_class: np.ndarray,
) -> float:
    """Indices are unsigned, which spares numba's checks for negative ones."""
    sites, numbers, steps, couplings = around
    starts, classes, entries, beliefs = table
    change = 0.0
    for voxel in range(np.uintp(start), np.uintp(stop)):
        own = range(np.uintp(starts[voxel]), np.uintp(starts[voxel + np.uintp(1)]))
        if len(own) < 2:
            continue
        for at in own:
            support[np.uintp(classes[at])] = logs[np.uintp(entries[at])]
        for side in range(len(steps)):
            other = np.uintp(numbers[np.uintp(sites[voxel] + steps[side])])
            for at in range(np.uintp(starts[other]), np.uintp(starts[other + np.uintp(1)])):
                support[np.uintp(classes[at])] += couplings[side] * beliefs[at]
        highest, total = np.float32(-np.inf), np.float32(0)
        for at in own:
            highest = max(highest, support[np.uintp(classes[at])])
        for at in own:
            code = np.uintp(classes[at])
            support[code] = np.exp(max(support[code] - highest, np.float32(NEGLIGIBLE)))
            total += support[code]
        for at in own:
            belief = support[np.uintp(classes[at])] / total
            change += abs(belief - beliefs[at])
            beliefs[at] = by_class[np.uintp(entries[at])] = belief
    return change
