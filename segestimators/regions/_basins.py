"""Divide labels among the summits of a landscape."""

import numpy as np

from .._runtime.jit import kernel
from ._contacts import neighbour_offsets

RIPPLE = 0.4  # voxels
SLICE_RIPPLE = 0.2  # of a slice's thickness; more would join objects that lie in different slices


def find_basins(
    heights: np.ndarray, regions: np.ndarray, steps: np.ndarray, depth: float
) -> np.ndarray:
    """Number the hills of a positive landscape from 1, highest first, within each nonzero region.

    Each voxel belongs to the summit that it reaches by steepest ascent. A summit counts only if
    every path to a higher one descends by more than the share ``depth`` of its height, and by more
    than the ripples that the grid leaves in a distance map. Those are deeper between summits in
    different thick slices.
    """
    padded = np.pad(np.ascontiguousarray(regions, np.int32), 1)
    flat = np.pad(np.ascontiguousarray(heights, np.float32), 1).ravel()
    inside = np.flatnonzero(padded)
    # Positive floats sort like their bits, and one plain sort is much faster than a stable argsort.
    keys = -flat.view(np.int32)[inside].astype(np.int64) << 32 | np.arange(len(inside))
    order = inside[np.sort(keys) & 0xFFFFFFFF]
    moves, offsets = neighbour_offsets(padded.shape)
    basins = np.zeros(padded.shape, np.int32)
    _descend(
        flat,
        padded.ravel(),
        order,
        offsets,
        np.linalg.norm(moves * steps, axis=1),
        1.0 - depth,
        np.array(padded.shape),
        np.maximum(RIPPLE, SLICE_RIPPLE * steps),
        basins.ravel(),
    )
    return basins[(slice(1, -1),) * regions.ndim]


@kernel
def _root(parents: np.ndarray, basin: int) -> int:
    while parents[basin] != basin:
        parents[basin] = parents[parents[basin]]
        basin = parents[basin]
    return basin


@kernel
def _ripple(first: int, second: int, shape: np.ndarray, ripples: np.ndarray) -> float:
    """Return the largest ripple of the axes along which two flat indices differ."""
    ripple = 0.0
    for axis in range(len(shape) - 1, -1, -1):
        if first % shape[axis] != second % shape[axis]:
            ripple = max(ripple, ripples[axis])
        first, second = first // shape[axis], second // shape[axis]
    return ripple


@kernel
def _descend(
    heights: np.ndarray,
    regions: np.ndarray,
    order: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    least_saddle: float,
    shape: np.ndarray,
    ripples: np.ndarray,
    basins: np.ndarray,
) -> None:
    """Visit voxels from the top down. Basins are numbered as they appear, so by height."""
    parents, summits = np.empty(len(order) + 1, np.int32), np.empty(len(order) + 1, np.int64)
    count = 0
    for voxel in order:
        height, steepest, own = heights[voxel], -1.0, 0
        for move in range(len(offsets)):
            other = voxel + offsets[move]
            if basins[other] and regions[other] == regions[voxel]:
                slope = (heights[other] - height) / lengths[move]
                if slope > steepest:
                    steepest, own = slope, basins[other]
        if own == 0:
            count += 1
            parents[count], summits[count], own = count, voxel, count
        basins[voxel] = own
        for offset in offsets:
            other = basins[voxel + offset]
            if other and other != own and regions[voxel + offset] == regions[voxel]:
                first, second = _root(parents, own), _root(parents, other)
                if first == second:
                    continue
                summit = heights[summits[max(first, second)]]
                ripple = _ripple(summits[first], summits[second], shape, ripples)
                if height >= min(least_saddle * summit, summit - ripple):
                    parents[max(first, second)] = min(first, second)
    n_kept = 0
    for basin in range(1, count + 1):
        n_kept += parents[basin] == basin
        parents[basin] = n_kept if parents[basin] == basin else parents[parents[basin]]
    for voxel in order:
        basins[voxel] = parents[basins[voxel]]
