"""Turn ``random_state`` parameters into seeds."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state


def draw_seed(random_state: Any) -> int:
    """Return a seed below 2³¹."""
    return int(check_random_state(random_state).randint(2**31))


def generator(random_state: Any) -> np.random.Generator:
    """Return a generator."""
    return np.random.default_rng(draw_seed(random_state))


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """Clone an estimator, seeding every ``random_state`` in it that the user left unset."""
    estimator = clone(estimator)
    unset = [
        name
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    estimator.set_params(**{name: int(rng.integers(2**31)) for name in unset})
    return estimator  # a FrozenEstimator's set_params returns None
