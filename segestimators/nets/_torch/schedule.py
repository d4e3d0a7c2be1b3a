"""How long to train, and at what rate."""

import time
from dataclasses import dataclass
from typing import Any

WARM_UP_STEPS, WARM_UP_SHARE = 20, 0.1  # whichever is over first
DECAY_SHARE = 0.7
LEAST_TRAINING_SHARE = 0.5  # of max_time, however long imports and earlier steps took
AVERAGED_SHARE, MOST_AVERAGED_STEPS = 0.04, 50


@dataclass
class Schedule:
    """A budget of epochs, seconds or both.

    The rate is a function of how much is spent, so a resumed fit needs no scheduler's state.
    """

    steps_per_epoch: int
    max_epochs: int | None
    max_time: float | None
    patience: int | None
    started: float  # on the clock of time.monotonic
    reserve: float = 0  # seconds that the last epoch will need after its steps

    def begin(self) -> None:
        """Restart the clock at the first step, with what preparing has left of the budget."""
        if self.max_time:
            left = self.max_time - self.elapsed()
            self.max_time = max(left, LEAST_TRAINING_SHARE * self.max_time)
        self.started = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def _steps_spent(self, step: float) -> float:
        return step / (self.max_epochs * self.steps_per_epoch) if self.max_epochs else 0

    def spent(self, step: int) -> float:
        """Return the share of the budget that is gone before ``step``."""
        by_time = (self.elapsed() + self.reserve) / self.max_time if self.max_time else 0
        return max(self._steps_spent(step), by_time)

    def rate(self, step: int) -> float:
        """Return the factor on the learning rate: a short rise, a plateau, then a fall to zero.

        The clock has no say until the fall, so a generous ``max_time`` leaves a fit repeatable.
        """
        rise = max((step + 1) / WARM_UP_STEPS, self._steps_spent(step + 1) / WARM_UP_SHARE)
        return max(min(rise, 1, (1 - self.spent(step)) / DECAY_SHARE), 0)

    def is_over(self, step: int) -> bool:
        """Tell whether to stop before ``step``. Any budget allows one."""
        return step > 0 and self.spent(step) >= 1

    def ran_out_in_warm_up(self, step: int) -> bool:
        """Tell whether time ended a fit before its rate could reach the peak."""
        return step < WARM_UP_STEPS and self.is_over(step) and self._steps_spent(step) < 1

    def has_stalled(self, history: Any) -> bool:
        """Tell whether ``patience`` epochs have passed since the best one."""
        if not self.patience or not history:
            return False
        return epochs_since_best(history) >= self.patience


def norm_momentum(step: int) -> float:
    """Average batch statistics over the latest few percent of the steps.

    A fixed momentum leaves them stale after a short fit, and noisy after a long one.
    """
    return 1 / min(1 + AVERAGED_SHARE * step, MOST_AVERAGED_STEPS)


def epochs_since_best(history: Any) -> int:
    losses = [row["valid_loss"] for row in history]
    return len(losses) - 1 - losses.index(min(losses))
