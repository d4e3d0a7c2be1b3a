"""Check a parameter that names one of a few choices."""

from collections.abc import Collection
from typing import Any


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise an error that lists the ``options`` unless ``value`` is one of them."""
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")
