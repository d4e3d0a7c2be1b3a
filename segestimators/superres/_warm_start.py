"""Start a scan's nets from those of an earlier fit."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from ._lines import along, centred, interpolation

Weights = dict[str, np.ndarray]
_ARCHITECTURE = ("depth", "width", "n_stages", "n_channels_")


def earlier_weights(estimator: Any) -> list[Weights]:
    """Return each stage's weights from the last scan that ``init_from`` learnt, if it is set."""
    earlier = estimator.init_from
    earlier = earlier.estimator if isinstance(earlier, FrozenEstimator) else earlier
    if earlier is None:
        return []
    name = type(estimator).__name__
    if not getattr(earlier, "scans_", None):
        raise ValueError(
            f"init_from must be a {name} fitted on a scan with thick slices, got {earlier!r}. "
            "Searches and wrappers clone their parameters, which unfits them: there, pass "
            "FrozenEstimator(fitted)."
        )
    for key in _ARCHITECTURE:
        old, new = (getattr(each, key, 1) for each in (earlier, estimator))
        if old != new:
            raise ValueError(
                f"init_from has {key.rstrip('_')}={old}, but this {name} has {new}. "
                "A warm start needs the same nets."
            )
    return earlier.scans_[-1]["weights"]


def adapted(earlier: Weights, fresh: Weights, n_channels: int) -> Weights:
    """Fit earlier weights to another ratio, by interpolating between the rows that they write."""
    weights = {name: value.copy() for name, value in earlier.items()}
    for name in ("tail.weight", "tail.bias"):
        by_row = earlier[name].reshape(n_channels, -1, earlier[name][0].size)
        old, new = by_row.shape[1], len(fresh[name]) // len(by_row)
        if old != new:
            matrix = interpolation(centred(new, old / new, old), old)
            weights[name] = along(matrix, by_row, 1).reshape(fresh[name].shape)
    return weights
