"""What pairs of labels cost, and which moves can minimise that."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._runtime.parameters import check_choice
from ._edges import GridEdges

METHODS = ("expansion", "swap")
ROUNDING = 1e-6  # relative; a metric stored as float32 must still pass
MAX_CAPACITY = 1e30  # sums of these stay finite in float32


def check_method(method: str) -> None:
    """Refuse an unknown kind of move."""
    check_choice(method, "method", METHODS)


def check_label_costs(matrix: ArrayLike, n_labels: int, method: str, *, name: str) -> NDArray:
    """Return the matrix as float64, if every move of the method is a minimum cut under it."""
    costs = np.asarray(matrix, np.float64)
    if costs.shape != (n_labels, n_labels):
        raise ValueError(
            f"{name} has shape {costs.shape}, but there are {n_labels} labels. "
            f"Give one row and one column per label, such as 1 - np.eye({n_labels})."
        )
    if not np.isfinite(costs).all():
        raise ValueError(f"{name} holds NaN or infinite values. Use a large finite cost instead.")

    slack = ROUNDING * np.abs(costs)
    upper, lower = costs + slack, costs - slack
    same = np.diag(lower)
    if (broken := same[:, None] + same > upper + upper.T).any():
        a, b = np.argwhere(broken)[0]
        raise ValueError(
            f"{name} rewards disagreement: [{a}, {a}] + [{b}, {b}] is more than [{a}, {b}] + "
            f"[{b}, {a}], which no graph cut can minimise. Make equal labels the cheapest pairs."
        )
    if method == "expansion":
        for via in range(n_labels):
            if (broken := lower + same[via] > upper[:, via, None] + upper[via]).any():
                a, b = np.argwhere(broken)[0]
                raise ValueError(
                    f"{name} is not a metric, as expansion requires: going from {a} to {b} costs "
                    f"more than going through {via}. Use method='swap'."
                )
    return costs


def check_capacity(edges: GridEdges, pairwise: NDArray) -> None:
    """Refuse edges that could carry infinite flow, since the search for it would never end."""
    largest = float(edges.weights.max()) * float(np.abs(pairwise).max())
    if not largest <= MAX_CAPACITY:
        raise ValueError(
            f"Edge weights times label costs reach {largest:g}, but must be finite and at most "
            f"{MAX_CAPACITY:g}. Scale the energy down."
        )


def largest_saving(pairwise: NDArray, old: NDArray | int, new: NDArray | int) -> NDArray:
    """Bound what an edge of weight 1 can save when one of its ends changes label."""
    as_first, as_second = pairwise[old] - pairwise[new], pairwise.T[old] - pairwise.T[new]
    return np.maximum(as_first, as_second).max(axis=-1)
