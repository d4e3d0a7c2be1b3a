"""Run nets over the planes that cut through a stack's slices, and merge what they give."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._runtime.threads import split_range
from ._bursts import accumulate
from ._lines import along, interpolation
from ._slice_model import make_consistent
from ._stack import Stack
from ._tasks import Task

Net = Callable[[np.ndarray], np.ndarray]
Box = tuple[slice, slice, slice]

BATCH_PIXELS = 2**15  # more would leave the cache
MARGIN = 4  # around a batch's detail, in rows and columns
# Whether planes run along the stack's last axis, and whether their rows and columns are reversed.
# The order lets any first few differ as much as they can.
ORIENTATIONS = (
    (False, False, False),
    (True, True, False),
    (False, True, True),
    (True, False, True),
    (False, True, False),
    (True, False, False),
    (False, False, True),
    (True, True, True),
)


def upsample(
    stack: Stack, tasks: Sequence[Task], nets: Sequence[Net], n_orientations: int, power: float
) -> np.ndarray:
    """Run the stages in turn, and return thin slices that agree with the thick ones."""
    volume, detailed, factor = stack.slices, stack.detailed, 1
    for task, net in zip(tasks, nets, strict=True):
        smooth = along(task.upsampling(volume.shape[1]), volume, 1)
        # A later stage begins with the planes that the first one took second.
        orientations = [ORIENTATIONS[index ^ (factor > 1)] for index in range(n_orientations)]
        burst = [smooth + _misses(net, task.factor, volume, detailed, way) for way in orientations]
        volume = accumulate(burst, power)
        detailed, factor = detailed.repeat(task.factor, axis=0), factor * task.factor
    positions = (stack.thin_positions + 0.5) * factor - 0.5
    thin = along(interpolation(positions, volume.shape[1]), volume, 1)
    make_consistent(thin, stack, tasks[0].model)
    return thin


def _as_planes(array: np.ndarray, orientation: tuple[bool, bool, bool]) -> np.ndarray:
    """View (channels, slices, rows, columns) as (planes, channels, slices, columns)."""
    is_turned, *are_reversed = orientation
    planes = np.moveaxis(array, 2 if is_turned and array.shape[3] > 1 else 3, 0)
    return np.flip(planes, 2 + np.flatnonzero(are_reversed))


def _misses(
    net: Net,
    factor: int,
    volume: np.ndarray,
    detailed: np.ndarray,
    orientation: tuple[bool, bool, bool],
) -> np.ndarray:
    """Return what a net adds to the interpolation of ``volume``."""
    result = np.zeros((len(volume), factor * volume.shape[1], *volume.shape[2:]), np.float32)
    planes, out = _as_planes(volume, orientation), _as_planes(result, orientation)
    for batch, rows, columns in _boxes(_as_planes(detailed[None], orientation)[:, 0]):
        thin_rows = slice(factor * rows.start, factor * rows.stop)
        out[batch, :, thin_rows, columns] = net(planes[batch, :, rows, columns].copy())
    return result


def _boxes(detailed: np.ndarray) -> Iterator[Box]:
    """Cut planes into batches, each cropped to where there is something to sharpen."""
    for batch in split_range(len(detailed), BATCH_PIXELS // detailed[0].size):
        seen = detailed[batch].max(axis=0)
        if seen.any():
            yield batch, _span(seen.any(axis=1)), _span(seen.any(axis=0))


def _span(seen: np.ndarray) -> slice:
    """Cover the true entries and a margin, in few lengths: torch prepares code for each shape."""
    first, last = np.flatnonzero(seen)[[0, -1]].tolist()
    length = min(-(-(last + 1 - first + 2 * MARGIN) // 8) * 8, len(seen))
    start = min(max((first + last + 1 - length) // 2, 0), len(seen) - length)
    return slice(start, start + length)


def count_pixels(stack: Stack) -> float:
    """Count the pixels that a net reads in one orientation, on average."""
    views = [_as_planes(stack.detailed[None], each)[:, 0] for each in ORIENTATIONS[:2]]
    return sum(view[box].size for view in views for box in _boxes(view)) / len(views)


def typical_batch(stack: Stack) -> np.ndarray:
    """Return planes on which to time a net."""
    planes = _as_planes(stack.slices, ORIENTATIONS[0])
    return planes[: max(BATCH_PIXELS // planes[0, 0].size, 1)].copy()
