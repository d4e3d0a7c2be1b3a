"""Best paths from many sources at once, by Dijkstra's and Prim's algorithms on a flat grid."""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64
from numpy.typing import NDArray as Array

from .._runtime.jit import kernel
from ._edges import GridEdges

UNSEEN, DONE = 2**32 - 1, 2**32 - 2


def shortest_distances(lengths: GridEdges, sources: Array) -> Array:
    """Give each voxel's least sum of weights from a source, flat. Weight zero means no edge."""
    start = np.where(sources.ravel(), float32(0), float32(np.inf))
    owners = np.zeros(start.size, np.int32)
    _grow(lengths.weights, lengths.offsets, np.empty(0, float32), start, owners)
    return start


def lowest_barriers(
    heights: GridEdges, step_lengths: Array, start: Array, owners: Array
) -> tuple[Array, Array]:
    """Give each voxel's least possible highest weight on a path from a source, and whose it is.

    Weight zero means no edge. ``start`` is the height at which each voxel is a source for its
    entry of ``owners``, or infinity. Paths form a minimum spanning forest, in which equal edges
    go to the nearer source, and then to the smaller owner.
    """
    start, owners = start.astype(float32).ravel(), owners.astype(np.int32).ravel()
    _grow(heights.weights, heights.offsets, step_lengths.astype(float32), start, owners)
    return start, owners


@kernel
def _pack(height: float32, distance: float32) -> uint64:
    """Make one sortable key. The bits of non-negative floats sort as the floats do."""
    upper, lower = float32(height).view(uint32), float32(distance).view(uint32)
    return uint64(upper) << uint64(32) | uint64(lower)


@kernel(inline="always")
def _lift(voxel: uint32, key: uint64, at: int, keys: Array, heap: Array, place: Array) -> None:
    """Put a voxel into the heap at a vacant place, or as far above it as its key belongs."""
    while at > 0 and keys[uint32((at - 1) >> 1)] > key:
        above = uint32((at - 1) >> 1)
        keys[uint32(at)], heap[uint32(at)], place[heap[above]] = keys[above], heap[above], at
        at = (at - 1) >> 1
    keys[uint32(at)], heap[uint32(at)], place[voxel] = key, voxel, at


@kernel
def _grow(weights: Array, offsets: Array, step_lengths: Array, best: Array, owners: Array) -> None:
    """Overwrite ``best`` with barriers, or with distances if ``step_lengths`` is empty."""
    size, summing = best.size, step_lengths.size == 0
    keys, heap, place = np.empty(size + 1, uint64), np.empty(size, uint32), np.empty(size, uint32)
    count = 0
    for source in range(size):
        place[source] = UNSEEN
        if best[source] < np.inf:
            _lift(uint32(source), _pack(best[source], float32(0)), count, keys, heap, place)
            count += 1

    highest = float32(0)
    while count:
        p, first = heap[0], keys[0]
        count -= 1
        # Sinking the gap to the bottom takes no unpredictable branch; the last entry fills it.
        gap = 0
        while 2 * gap + 1 < count:
            child = 2 * gap + 1
            child += keys[uint32(child + 1)] < keys[uint32(child)]
            moved = heap[uint32(child)]
            keys[uint32(gap)], heap[uint32(gap)], place[moved] = keys[uint32(child)], moved, gap
            gap = child
        if gap < count:
            _lift(heap[uint32(count)], keys[uint32(count)], gap, keys, heap, place)
        place[p] = DONE

        highest = max(highest, uint32(first >> uint64(32)).view(float32))
        distance = uint32(first).view(float32)
        best[p] = distance if summing else highest
        for arc in range(offsets.size):
            q, step = uint32(p + offsets[arc]), uint32(arc >> 1)
            if q >= size or place[q] == DONE:
                continue
            weight = weights[step, q if arc & 1 else p]
            if weight == 0:
                continue
            if summing:
                key = _pack(float32(0), distance + weight)
            else:
                key = _pack(weight, distance + step_lengths[step])
            at: Any = np.int64(place[q])
            if at == UNSEEN:
                at, count = count, count + 1
            elif key > keys[uint32(at)] or (key == keys[uint32(at)] and owners[p] >= owners[q]):
                continue
            owners[q] = owners[p]
            _lift(q, key, at, keys, heap, place)
