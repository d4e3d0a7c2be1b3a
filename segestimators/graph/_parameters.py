"""Checks of parameters, which unlike scikit-learn's also refuse NaN."""

from numbers import Real
from typing import Any


def check_number(value: Any, name: str, *, positive: bool = False, highest: float = 1e20) -> None:
    """Refuse all but a number from 0, or with ``positive`` from above 0, up to ``highest``."""
    if not (isinstance(value, Real) and 0 <= float(value) <= highest and (value or not positive)):
        raise ValueError(
            f"{name} must be a number {'>' if positive else '>='} 0 and <= {highest:g}, "
            f"not {value!r}."
        )


def check_choice(value: Any, name: str, choices: list[str]) -> None:
    """Refuse all but one of some names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")
