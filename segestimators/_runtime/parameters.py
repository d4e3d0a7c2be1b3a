"""Checks of parameters that every family shares."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

LARGEST = 1e20  # its square still fits a float


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Raise an error that lists the ``choices`` unless ``value`` is one of them."""
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_number(
    value: Any, name: str, *, least: float = 0, most: float = LARGEST, inclusive: bool = True
) -> None:
    """Require a number in a range; scikit-learn's ``check_scalar`` would let NaN through."""
    is_within = isinstance(value, Real) and least <= float(value) <= most
    if not is_within or (value == least and not inclusive):
        lower = f" {'>=' if inclusive else '>'} {least:g}" if least > -LARGEST else ""
        upper = f" and <= {most:g}" if most < LARGEST else ""
        kind = "finite " if most < np.inf else ""
        raise ValueError(f"{name} must be a {kind}number{lower}{upper}, got {value!r}.")
