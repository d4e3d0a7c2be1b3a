"""What the columns and labels of a table become before a network sees them."""

from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets

from ...core import NO_LABEL

# Added to each eigenvalue of the correlations, so that whitening does not blow up noise.
WHITENING_FLOOR = 1.0


def choose_visible(table: np.ndarray, visible: str) -> str:
    """Resolve the ``visible`` parameter."""
    if visible == "auto":
        return "bernoulli" if np.all((table == 0) | (table == 1)) else "gaussian"
    check_range(table, visible)
    return visible


def check_range(table: np.ndarray, visible: str) -> None:
    """Refuse values that the visible units cannot take."""
    if visible == "bernoulli" and (table.min() < 0 or table.max() > 1):
        raise ValueError(
            f"A Bernoulli layer needs values from 0 to 1, but X runs from {table.min():.4g} to "
            f"{table.max():.4g}. Fit with visible='gaussian', which takes any scale."
        )


def fit_scaling(table: np.ndarray, visible: str, whiten: bool) -> tuple[Any, Any, Any]:
    """Return the means, scales and whitening matrix (or None) that give the visible units."""
    if visible == "bernoulli":
        return np.zeros(table.shape[1]), np.ones(table.shape[1]), None
    table = table.astype(float, copy=False)
    scaler = StandardScaler().fit(table)
    if not whiten:
        return scaler.mean_, scaler.scale_, None
    standard = (table - scaler.mean_) / scaler.scale_
    variances, axes = np.linalg.eigh(standard.T @ standard / len(table))
    factors = 1 / np.sqrt(variances + WHITENING_FLOOR)
    factors /= np.sqrt(np.mean(variances * factors**2)) or 1  # the mean variance stays 1
    # Turning back to the columns (ZCA) leaves no sign or order of eigenvectors to chance.
    return scaler.mean_, scaler.scale_, axes * factors @ axes.T


def has_label(y: np.ndarray) -> np.ndarray:
    """Mark the entries that are not -1, which numpy turns into text in an array of names."""
    return y != (str(NO_LABEL) if y.dtype.kind == "U" else NO_LABEL)


def labelled_rows(y: np.ndarray) -> np.ndarray:
    """Return the rows that have a label. Only in the usual coding by -1 and 1 is -1 a class."""
    is_labelled = has_label(y)
    if is_labelled.any():
        check_classification_targets(y[is_labelled])
    classes = np.unique(y[is_labelled]).tolist()
    if classes == [1] and not is_labelled.all():
        return np.arange(len(y))
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {classes[0]!r}. Label at least two, or fit without y."
        )
    return np.flatnonzero(is_labelled)
