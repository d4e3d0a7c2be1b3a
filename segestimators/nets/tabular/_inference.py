"""From visible units to hidden ones. Training on tensors and prediction on arrays share this."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def sigmoid_in_place(values: np.ndarray) -> np.ndarray:
    """Overwrite values with their logistic function. Unlike SciPy's ``expit``, this vectorises."""
    with np.errstate(over="ignore", under="ignore"):
        np.exp(np.negative(values, out=values), out=values)
        values += 1
        return np.reciprocal(values, out=values)


def hidden_means(
    visible: Any,
    weights: Sequence[Any],
    biases: Sequence[Any],
    n_sweeps: int = 0,
    sigmoid: Callable[[Any], Any] = sigmoid_in_place,
) -> list[Any]:
    """Return each hidden layer's mean activities, lowest first.

    Without sweeps, a layer hears only the one below. With them it also hears the one above, which
    starts at one half: that is mean-field inference. The count is fixed, so that a row's result
    does not depend on the other rows.
    """
    from_data = visible @ weights[0]
    from_data += biases[0]
    top = len(weights) - 1
    means: list[Any] = [None] * len(weights)
    for sweep in range(max(n_sweeps, 1) if top else 1):
        for level in range(top + 1):
            field = means[level - 1] @ weights[level] + biases[level] if level else from_data
            if n_sweeps and level < top:
                above = weights[level + 1]
                field = field + (means[level + 1] @ above.T if sweep else above.sum(1) / 2)
            means[level] = sigmoid(field)
    return means
