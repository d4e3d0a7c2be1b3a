"""Checks of the parameters that all nets share."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._runtime.parameters import check_choice

_POSITIVE = {"min_val": 0, "include_boundaries": "neither"}
# name: type, bounds, and whether None is allowed
_SCALARS: dict[str, tuple[type, dict[str, Any], bool]] = {
    "max_time": (Real, _POSITIVE, True),
    "max_epochs": (Integral, _POSITIVE, True),
    "steps_per_epoch": (Integral, _POSITIVE, False),
    "learning_rate": (Real, _POSITIVE, False),
    "batch_size": (Integral, _POSITIVE, True),
    "depth": (Integral, _POSITIVE, True),
    "width": (Integral, _POSITIVE, True),
    "patience": (Integral, _POSITIVE, True),
    "freeze": (Integral, {"min_val": 0}, False),
    "augmentation": (Real, {"min_val": 0, "max_val": 3}, False),
    "validation_fraction": (Real, {"min_val": 0, "max_val": 1}, False),
    "overlap": (Real, {"min_val": 0, "max_val": 0.9}, False),
}


def check_parameters(net: Any) -> None:
    """Raise for any value that could be refused without looking at the data."""
    for name, (kind, bounds, is_optional) in _SCALARS.items():
        value = getattr(net, name)
        if value is not None or not is_optional:
            check_scalar(value, name, kind, **bounds)
            if not np.isfinite(value):
                raise ValueError(f"{name} must be finite, got {value}.")
    check_choice(net.mixed_precision, "mixed_precision", ("auto", True, False))
    check_choice(net.normalize, "normalize", ("auto", "image", "dataset", None))
    if net.patience and not net.validation_fraction:
        raise ValueError("patience needs validation images. Set validation_fraction, say to 0.2.")


def per_axis(value: Any, name: str, ndim: int, kinds: str) -> np.ndarray:
    """Return one positive number for each axis, of one of numpy's dtype ``kinds``."""
    values = np.asarray(value)
    is_shaped = values.dtype.kind in kinds and values.shape in ((), (ndim,))
    if not is_shaped or not np.all((values > 0) & (values < np.inf)):
        noun = "numbers" if "f" in kinds else "integers"
        raise ValueError(f"{name} must be 1 or {ndim} positive {noun}, got {value!r}.")
    return np.broadcast_to(values, ndim)


def per_level(values: Any, name: str, ndim: int, depth: int | None) -> tuple[tuple[int, ...], ...]:
    """Return positive integers by level and axis."""
    n_levels = len(values) if isinstance(values, list | tuple | np.ndarray) else 0
    if not n_levels or depth not in (None, n_levels):
        raise ValueError(f"{name} needs one entry for each of the net's levels, got {values!r}.")
    return tuple(tuple(per_axis(level, name, ndim, "iu").tolist()) for level in values)


def mirror_axes(mirror: Any, ndim: int) -> tuple[int, ...]:
    """Turn an explicit ``mirror`` parameter into axes."""
    if isinstance(mirror, bool | np.bool_):
        return tuple(range(ndim if mirror else 0))
    axes = np.unique(mirror)
    if not set(axes.tolist()) <= set(range(ndim)):
        raise ValueError(f"mirror must be 'auto', a bool or axes below {ndim}, got {mirror!r}.")
    return tuple(axes.astype(int).tolist())
