"""How far the way through an object exceeds the straight line between its ends."""

import math

import numpy as np

from .._runtime.jit import kernel
from ..core import Grid
from ._contacts import neighbour_offsets
from ._objects import Objects, canonical_affine

N_SWEEPS = 3


def tortuosities(objects: Objects, grid: Grid) -> np.ndarray:
    """Return the length of each object's longest geodesic over that of its chord."""
    missing = 3 - grid.ndim
    # Ties between ends are broken in scan order, which must not be the file's.
    axes = canonical_affine(grid)[:-1, :-1]
    padded = np.pad(grid.canonical(objects.codes), 1, constant_values=-1)
    codes = np.ascontiguousarray(padded)[(None,) * missing]
    moves, steps = neighbour_offsets(padded.shape)
    ratios = np.ones(len(objects))
    _measure(
        codes,
        steps,
        np.linalg.norm(moves @ axes.T, axis=1),
        np.pad(axes.T @ axes, (missing, 0)),
        np.zeros((2, objects.counts.max(initial=0) + 1), np.int64),
        ratios,
    )
    return ratios


@kernel
def _measure(
    codes: np.ndarray,
    steps: np.ndarray,
    step_lengths: np.ndarray,
    metric: np.ndarray,
    lists: np.ndarray,
    ratios: np.ndarray,
) -> None:
    flat = codes.reshape(codes.size)
    distances, longest = np.zeros(len(flat)), np.zeros(len(ratios))
    queued = np.zeros(len(flat), np.bool_)
    for first in range(len(flat)):
        code = flat[first]
        if code < 0 or distances[first]:
            continue
        # Going to the farthest voxel, and again from there, settles on the two ends.
        start = end = first
        count = 0
        for _ in range(N_SWEEPS):
            for index in range(count):
                distances[lists[0, index]] = 0
            start = end
            end, count = _spread(flat, start, steps, step_lengths, distances, queued, lists)
        if end != start and distances[end] > longest[code]:
            longest[code] = distances[end]
            path, count = lists[0], 1
            path[0] = end
            while path[count - 1] != start:
                here, least = path[count - 1], np.inf
                for move in range(len(steps)):
                    there = here + steps[move]
                    if flat[there] == code and distances[there] + step_lengths[move] < least:
                        path[count], least = there, distances[there] + step_lengths[move]
                count += 1
            ratios[code] = _taut_ratio(codes, code, path[:count], metric)


@kernel
def _spread(
    flat: np.ndarray,
    source: int,
    steps: np.ndarray,
    step_lengths: np.ndarray,
    distances: np.ndarray,
    queued: np.ndarray,
    lists: np.ndarray,
) -> tuple[int, int]:
    """Fill in distances within one connected piece; return its farthest voxel and voxel count.

    Distances start at one step, so that 0 means unreached. On a grid, a first-in first-out queue
    seldom visits a voxel twice, which makes it cheaper than a heap.
    """
    members, queue = lists[0], lists[1]
    members[0] = queue[0] = source
    distances[source] = step_lengths[0]
    count, head, tail = 1, 0, 1
    while head != tail:
        here, head = queue[head], (head + 1) % len(queue)
        queued[here] = False
        for move in range(len(steps)):
            there, distance = here + steps[move], distances[here] + step_lengths[move]
            if flat[there] != flat[source] or 0 < distances[there] < distance * (1 + 1e-12):
                continue
            if distances[there] == 0:
                members[count], count = there, count + 1
            distances[there] = distance
            if not queued[there]:
                queued[there], queue[tail], tail = True, there, (tail + 1) % len(queue)
    farthest = source
    for index in range(count):
        if distances[members[index]] > distances[farthest] * (1 + 1e-9):
            farthest = members[index]
    return farthest, count


@kernel
def _taut_ratio(codes: np.ndarray, code: int, path: np.ndarray, metric: np.ndarray) -> float:
    """Replace a path's staircase by straight stretches; return their length over the chord."""
    points = np.zeros((len(path), 3), np.int64)
    for index in range(len(path)):
        row, points[index, 2] = divmod(path[index], codes.shape[2])
        points[index, 0], points[index, 1] = divmod(row, codes.shape[1])
    last = len(path) - 1
    if _is_clear(codes, code, points[0], points[last]):
        return 1.0
    length, anchor = 0.0, 0
    for index in range(1, last + 1):
        if index == last or not _is_clear(codes, code, points[anchor], points[index + 1]):
            length += _distance(points[anchor], points[index], metric)
            anchor = index
    return length / _distance(points[0], points[last], metric)


@kernel
def _is_clear(codes: np.ndarray, code: int, start: np.ndarray, end: np.ndarray) -> bool:
    """Tell whether a line stays less than a voxel from the object, as in any convex one."""
    dz, dy, dx = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    count = max(abs(dz), abs(dy), abs(dx))
    for step in range(1, count):
        is_near = False
        for corner in range(8):  # round each coordinate down or up
            z = start[0] + (dz * step + (corner >> 2) * (count - 1)) // count
            y = start[1] + (dy * step + (corner >> 1 & 1) * (count - 1)) // count
            x = start[2] + (dx * step + (corner & 1) * (count - 1)) // count
            if codes[z, y, x] == code:
                is_near = True
                break
        if not is_near:
            return False
    return True


@kernel
def _distance(start: np.ndarray, end: np.ndarray, metric: np.ndarray) -> float:
    squared = 0.0
    for i in range(3):
        for j in range(3):
            squared += (end[i] - start[i]) * metric[i, j] * (end[j] - start[j])
    return math.sqrt(squared)
