"""Compare each voxel with the mean and deviation of a window around it."""

from collections.abc import Sequence

import numpy as np

from ..._runtime.arrays import read_only
from ..._runtime.jit import kernel
from ..._runtime.threads import map_threads, split_range

WHITE = 255 * 128  # so that 8-bit values fall on whole levels
SKIPPED = -1
BLOCK_VOXELS = 2**20


def to_levels(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map ``black`` to 0 and ``white`` to ``WHITE``, clipped, as int16. Either may be greater.

    Sums of whole levels are exact, so results depend neither on blocks nor on the axes' order.
    """
    if values.dtype not in (np.uint8, np.float32):  # subtracting first keeps a large offset exact
        values, black, white = (values - np.float64(black)).astype(np.float32), 0, white - black
    levels = np.empty(values.shape, np.int16)
    scale = np.float32(WHITE / (white - black))
    _scale(read_only(values.ravel()), np.float32(black), scale, levels.ravel())
    return levels


@kernel
def _scale(values: np.ndarray, black: float, scale: float, out: np.ndarray) -> None:
    for at in range(len(values)):
        level = (np.float32(values[at]) - black) * scale + np.float32(0.5)
        out[at] = np.int32(min(max(level, np.float32(0)), np.float32(WHITE)))


def darker_than_window(
    levels: np.ndarray,
    radii: Sequence[int],
    *,
    counted: np.ndarray | None = None,
    sauvola: float = 0,
    least_margin: float = 0,
    niblack: float = 0,
) -> np.ndarray:
    """Tell where ``level < m - max(sauvola m, least_margin) (1 - 2 s / WHITE) - niblack s``.

    ``m`` and ``s`` are the mean and deviation of ``counted``, by default ``levels``, in a window
    that is cut off at the border. ``SKIPPED`` voxels are left out; an empty window gives True.
    """
    shape = levels.shape
    volume = (shape[0], -1, shape[-1])
    reach = np.minimum(radii, shape).astype(np.int64)
    reach = np.insert(reach, 1, 0) if len(shape) == 2 else reach
    counted = read_only((levels if counted is None else counted).reshape(volume))
    levels = read_only(levels.reshape(volume))
    weights = np.array([sauvola, least_margin, niblack], np.float32)
    out = np.empty(levels.shape, bool)
    rows = max(BLOCK_VOXELS // levels[0].size, 8 * int(reach[0]))
    map_threads(
        lambda block: _compare(levels, counted, reach, weights, block.start, block.stop, out),
        split_range(len(levels), rows),
    )
    return out.reshape(shape)


@kernel
def _compare(
    levels: np.ndarray,
    counted: np.ndarray,
    reach: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Keep running counts, sums and sums of squares along each axis in turn."""
    depth, height, width = levels.shape
    slab = np.zeros((height, 3, width))
    line = np.zeros((3, width))
    scratch = np.empty((3, width), np.float32)
    nothing = np.full(width, SKIPPED, np.int16)
    totals = np.zeros((3, width + 2 * reach[2] + 1))
    for z in range(start - 2 * reach[0], stop):
        entering, leaving = z + reach[0], z - reach[0] - 1
        for y in range(height):
            _exchange(
                counted[entering, y] if 0 <= entering < depth else nothing,
                counted[leaving, y] if z > start and leaving >= 0 else nothing,
                slab[y],
            )
        if z < start:
            continue
        if height > 1:
            line.fill(0)
        for y in range(-reach[1], height):
            if height > 1 and y + reach[1] < height:
                _add(slab[y + reach[1]], np.float64(1), line)
            if y - reach[1] > 0:
                _add(slab[y - reach[1] - 1], np.float64(-1), line)
            if y >= 0:
                _accumulate(line if height > 1 else slab[0], reach[2], totals)
                _decide(levels[z, y], totals, weights, scratch, out[z, y])


@kernel
def _exchange(entering: np.ndarray, leaving: np.ndarray, sums: np.ndarray) -> None:
    counts, firsts, seconds = sums[0], sums[1], sums[2]
    for x in range(len(entering)):
        new, old = np.float64(entering[x]), np.float64(leaving[x])
        counts[x] += (1.0 if new >= 0 else 0.0) - (1.0 if old >= 0 else 0.0)
        plus, minus = new if new > 0 else 0.0, old if old > 0 else 0.0
        firsts[x] += plus - minus
        seconds[x] += (plus - minus) * (plus + minus)


@kernel
def _add(source: np.ndarray, sign: float, sums: np.ndarray) -> None:
    for moment in range(3):
        for x in range(sums.shape[1]):
            sums[moment, x] += sign * source[moment, x]


@kernel
def _accumulate(sums: np.ndarray, radius: int, totals: np.ndarray) -> None:
    """Write running totals, after ``radius + 1`` zeros and before ``radius`` repeats."""
    counts, firsts, seconds = (
        totals[0, radius + 1 :],
        totals[1, radius + 1 :],
        totals[2, radius + 1 :],
    )
    count = first = second = 0.0
    for x in range(len(counts)):
        if x < sums.shape[1]:
            count, first, second = count + sums[0, x], first + sums[1, x], second + sums[2, x]
        counts[x], firsts[x], seconds[x] = count, first, second


@kernel
def _decide(
    levels: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Subtract exactly in float64; a second loop, in float32, then gets wider vectors."""
    span = totals.shape[1] - len(levels)
    counts, firsts, seconds = totals[0, span:], totals[1, span:], totals[2, span:]
    sizes, excesses, scatters = scratch[0], scratch[1], scratch[2]
    for x in range(len(levels)):
        count, first = counts[x] - totals[0, x], firsts[x] - totals[1, x]
        sizes[x], excesses[x] = count, first - count * np.float64(levels[x])
        scatters[x] = count * (seconds[x] - totals[2, x]) - first * first
    sauvola, least_margin, niblack = weights[0], weights[1], weights[2]
    for x in range(len(levels)):
        excess = excesses[x] / sizes[x]  # exactly zero in a flat window, and NaN in an empty one
        mean, deviation = np.float32(levels[x]) + excess, np.sqrt(abs(scatters[x])) / sizes[x]
        flatness = np.float32(1) - deviation * np.float32(2 / WHITE)
        out[x] = not excess <= max(sauvola * mean, least_margin) * flatness + niblack * deviation
