"""Exact Euclidean distances between labels, all labels in one pass per axis."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from .._runtime.jit import kernel
from .._runtime.threads import map_threads, split_range
from ._labeling import as_voxels

Side = Literal["inside", "outside", "both"]
_BLOCK_VOXELS = 2**18


def relative_steps(spacing: Sequence[float] | np.ndarray) -> tuple[np.ndarray, float]:
    """Return the spacing in units of its smallest entry, and that unit.

    Squared distances on a cubic grid are then whole numbers, whose ties are exact.
    """
    unit = min(spacing)
    return np.round(np.divide(spacing, unit), 6), unit


def squared_distances(
    labels: np.ndarray,
    steps: np.ndarray,
    side: Side = "inside",
    *,
    limit: float = np.inf,
    nearest: np.ndarray | None = None,
) -> np.ndarray:
    """Return each voxel's squared distance to the nearest voxel of another label, as float32.

    Parameters
    ----------
    labels : 2-D or 3-D array of non-negative integers or booleans
    steps : the voxel size along each axis. Distances never cross an axis whose step is infinite.
    side : whether to measure in the nonzero labels, in the background, or both. The rest is 0.
    limit : squared distances above it may come back as any larger number, which saves time.
    nearest : C-ordered array of ``as_voxels(labels)``'s dtype, optional
        Receives that other label; the smallest one at a tie.
    """
    voxels = as_voxels(labels)
    squares = np.empty(voxels.shape, np.float32)
    nearest = np.empty(0, voxels.dtype) if nearest is None else nearest
    sides = side != "outside", side != "inside"
    axes = [axis for axis, step in enumerate(steps) if step < np.inf]
    if axes[0] > 0:  # the sweep needs long rows across its axis
        squares[...] = np.where(np.where(voxels > 0, *sides), np.float32(np.inf), np.float32(0))
    for axis in axes:
        shape = (
            math.prod(labels.shape[:axis]),
            labels.shape[axis],
            math.prod(labels.shape[axis + 1 :]),
        )
        owners = nearest.reshape(shape if nearest.size else (0, 0, 0))
        arguments = (
            voxels.reshape(shape),
            squares.reshape(shape),
            owners,
            float(steps[axis]),
            *sides,
        )
        _run_pass(arguments, is_first=axis == 0, limit=float(limit))
    return squares.reshape(labels.shape)


def _run_pass(arguments: tuple, *, is_first: bool, limit: float) -> None:
    outer, length, inner = arguments[0].shape
    if is_first:
        map_threads(
            lambda part: _sweep(*arguments, part.start, part.stop), split_range(inner, 4096)
        )
    else:
        blocks = split_range(outer, _BLOCK_VOXELS // (length * inner))
        map_threads(lambda part: _envelopes(*arguments, limit, part.start, part.stop), blocks)


@kernel
def _sweep(
    labels: np.ndarray,
    squares: np.ndarray,
    nearest: np.ndarray,
    step: float,
    inside: bool,
    outside: bool,
    start: int,
    stop: int,
) -> None:
    """Measure along the first axis, down and then up, for many columns side by side."""
    length, far, one = labels.shape[1], np.float32(np.inf), np.float32(1)
    counts, owners = np.empty(stop - start, np.float32), np.zeros(stop - start, labels.dtype)
    for upward in (False, True):
        for column in range(len(counts)):
            counts[column] = far
        for index in range(length):
            row = length - 1 - index if upward else index
            own, out = labels[0, row, start:stop], squares[0, row, start:stop]
            last = labels[0, row if index == 0 else row + 1 if upward else row - 1, start:stop]
            for column in range(len(counts)):
                counts[column] = counts[column] + one if own[column] == last[column] else one
            if nearest.size:
                found = nearest[0, row, start:stop]
                for column in range(len(counts)):
                    owner = owners[column] if own[column] == last[column] else last[column]
                    owners[column] = owner
                    is_tied = (counts[column] == out[column]) & (owner < found[column])
                    is_better = (not upward) | (counts[column] < out[column]) | is_tied
                    found[column] = owner if is_better else found[column]
            if upward:
                for column in range(len(counts)):
                    distance = min(counts[column], out[column]) * np.float32(step)
                    is_wanted = inside if own[column] > 0 else outside
                    out[column] = distance * distance if is_wanted else np.float32(0)
            else:
                for column in range(len(counts)):
                    out[column] = counts[column]


@kernel
def _envelopes(
    labels: np.ndarray,
    squares: np.ndarray,
    nearest: np.ndarray,
    step: float,
    inside: bool,
    outside: bool,
    limit: float,
    start: int,
    stop: int,
) -> None:
    """Extend the distances along the middle axis, by each run's lower envelope of parabolas.

    Felzenszwalb and Huttenlocher (2012). The voxels at a run's two ends have height 0.
    """
    length, weight, has_owners = labels.shape[1], step * step, nearest.size > 0
    limit = min(limit, 1e37)
    # Parabola k is lifted[k] - 2 weight places[k] x, leaving out the weight x^2 that all share.
    places, lifted = np.empty(length + 2), np.empty(length + 2)
    owners = np.zeros(length + 2, labels.dtype)
    for outer in range(start, stop):
        for inner in range(labels.shape[2]):
            line, heights = labels[outer, :, inner], squares[outer, :, inner]
            last = 0
            while last < length:
                first, label = last, line[last]
                while last < length and line[np.uint64(last)] == label:
                    last += 1
                if not (inside if label > 0 else outside):
                    continue
                count = 0
                for index in range(max(first - 1, 0), min(last + 1, length)):
                    is_end = index < first or index == last
                    height = 0.0 if is_end else heights[np.uint64(index)]
                    if height > limit:
                        continue
                    place = float(index)
                    lift = height + weight * place * place
                    while count > 1:
                        top, below = np.uint64(count - 1), np.uint64(count - 2)
                        before = (lifted[top] - lifted[below]) * (place - places[top])
                        if before <= (lift - lifted[top]) * (places[top] - places[below]):
                            break
                        count -= 1
                    places[np.uint64(count)], lifted[np.uint64(count)] = place, lift
                    if has_owners:
                        owners[count] = line[index] if is_end else nearest[outer, index, inner]
                    count += 1
                current = 0
                for index in range(first, last if count else first):
                    slope, at = 2 * weight * index, np.uint64(current)
                    lowest, owner = lifted[at] - slope * places[at], owners[at]
                    while current + 1 < count:
                        at = np.uint64(current + 1)
                        value = lifted[at] - slope * places[at]
                        if value > lowest + 1e-6:
                            break
                        if has_owners and (value < lowest - 1e-6 or owners[at] < owner):
                            owner = owners[at]
                        lowest, current = value, current + 1
                    heights[np.uint64(index)] = lowest + weight * index * index
                    if has_owners:
                        nearest[outer, index, inner] = owner


def distances(
    labels: np.ndarray, spacing: Sequence[float] | np.ndarray, side: Side = "inside"
) -> np.ndarray:
    """Return physical distances to another label, or the image's diagonal if there is none."""
    steps, unit = relative_steps(spacing)
    lengths = squared_distances(labels, steps, side)
    np.sqrt(lengths, out=lengths)
    if lengths.flat[0] == np.inf:
        lengths[...] = np.linalg.norm(steps * labels.shape)
    if unit != 1:
        lengths *= unit
    return lengths
