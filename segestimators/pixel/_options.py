"""Parameter checks."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise an error that lists the ``options`` unless ``value`` is one of them."""
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")


def check_number(value: Any, name: str, least: float, *, inclusive: bool = True) -> None:
    """Require a finite number of at least ``least``; ``check_scalar`` alone lets NaN through."""
    check_scalar(
        value, name, Real, min_val=least, include_boundaries="left" if inclusive else "neither"
    )
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")
