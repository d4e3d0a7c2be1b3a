"""Split ``max_time`` between training and the application to the volume."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ._planes import Net, count_pixels, typical_batch
from ._stack import Stack
from ._tasks import Task

SAFETY = 1.25
FINISHING, BURST = 12, 8  # as multiples of one interpolation of the volume; a burst, per image
MOST_APPLYING_SHARE = 0.5
LEAST_TRAINING_SHARE = 0.25


def plan_budget(
    estimator: Any,
    stack: Stack,
    tasks: Sequence[Task],
    nets: Sequence[Net],
    started: float,
    preparation: float,
) -> tuple[int, float | None]:
    """Return the orientations that there is time for, and when training must end.

    ``preparation`` is the seconds that reading the scan took, and will take again.
    """
    n_orientations, max_time = estimator.n_orientations, estimator.max_time
    if max_time is None:
        return n_orientations, None
    batch = typical_batch(stack)
    n_batches = count_pixels(stack) / batch[:, 0].size
    interpolation = _seconds(stack.interpolated)
    each = 0.0
    for task, net in zip(tasks, nets, strict=True):
        each += n_batches * min(_seconds(partial(net, batch)) for _ in range(3))
        each += interpolation * (1 + BURST * bool(estimator.burst_power))
        n_batches *= task.factor
    each *= SAFETY
    if estimator.max_epochs is None:  # or else the clock would change a repeatable result
        n_orientations = int(np.clip(MOST_APPLYING_SHARE * max_time // each, 1, n_orientations))
    reserve = preparation + FINISHING * interpolation + n_orientations * each
    earliest = time.monotonic() + LEAST_TRAINING_SHARE * max_time
    return n_orientations, max(started + max_time - reserve, earliest)


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
