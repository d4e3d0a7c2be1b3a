"""Scores that count voxels."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._comparison import Average, Comparison, summarise


def dice_score(
    y_true: Any, y_pred: Any, *, labels: ArrayLike | None = None, average: Average = "macro"
) -> Any:
    """Return the Dice coefficient, 2|A∩B| / (|A| + |B|).

    Voxels that the truth marks -1 are left out. A label in neither map scores 1; in only one, 0.

    Parameters
    ----------
    y_true, y_pred : lists of label maps, arrays or paths
        One entry per image.
    labels : list of int, optional
        The labels to score. By default, for each image, the nonzero labels in either map.
    average : "macro" or None, default="macro"
        "macro" averages over labels and then over images. None averages over images only.

    Returns
    -------
    float, or a pandas Series indexed by label if ``average`` is None.

    Examples
    --------
    >>> dice_score([np.array([[0, 1, 1, 1]])], [np.array([[0, 0, 0, 1]])])
    0.5
    """
    return summarise(dice_by_label, y_true, y_pred, labels, average, "dice")


def iou_score(
    y_true: Any, y_pred: Any, *, labels: ArrayLike | None = None, average: Average = "macro"
) -> Any:
    """Return the intersection over union, |A∩B| / |A∪B|. See ``dice_score`` for the parameters."""
    return summarise(iou_by_label, y_true, y_pred, labels, average, "iou")


def precision_score(
    y_true: Any, y_pred: Any, *, labels: ArrayLike | None = None, average: Average = "macro"
) -> Any:
    """Return the share of a label's predicted voxels that are right.

    A label in neither map scores 1; in only one, 0. See ``dice_score`` for the parameters.

    Examples
    --------
    >>> precision_score([np.array([[0, 0, 0, 1]])], [np.array([[0, 0, 1, 1]])])
    0.5
    """
    return summarise(precision_by_label, y_true, y_pred, labels, average, "precision")


def recall_score(
    y_true: Any, y_pred: Any, *, labels: ArrayLike | None = None, average: Average = "macro"
) -> Any:
    """Return the share of a label's true voxels that are found, also known as sensitivity.

    A label in neither map scores 1; in only one, 0. See ``dice_score`` for the parameters.

    Examples
    --------
    >>> recall_score([np.array([[1, 1, 1, 1]])], [np.array([[0, 0, 0, 1]])])
    0.25
    """
    return summarise(recall_by_label, y_true, y_pred, labels, average, "recall")


def volume_error(
    y_true: Any,
    y_pred: Any,
    *,
    labels: ArrayLike | None = None,
    relative: bool = False,
    average: Average = "macro",
) -> Any:
    """Return the absolute difference in volume, or in area for 2-D, in physical units.

    Parameters
    ----------
    y_true, y_pred, labels, average
        See ``dice_score``. The voxel size comes from whichever map states one.
    relative : bool, default=False
        Divide by the true volume. A label in only one of the maps then scores 1.

    Examples
    --------
    >>> from segestimators import LabelMap
    >>> volume_error([LabelMap([[1, 1, 1, 0]], spacing=0.5)], [np.array([[0, 0, 0, 1]])])
    0.5
    """
    metric = partial(volume_error_by_label, relative=relative)
    return summarise(metric, y_true, y_pred, labels, average, "volume_error")


def dice_by_label(comparison: Comparison) -> np.ndarray:
    return comparison.overlap.dice()


def iou_by_label(comparison: Comparison) -> np.ndarray:
    return comparison.overlap.iou()


def precision_by_label(comparison: Comparison) -> np.ndarray:
    return comparison.overlap.precision()


def recall_by_label(comparison: Comparison) -> np.ndarray:
    return comparison.overlap.recall()


def volume_error_by_label(comparison: Comparison, relative: bool = False) -> np.ndarray:
    true, predicted = comparison.overlap.true, comparison.overlap.predicted
    difference = np.abs(predicted - true)
    if relative:
        return difference / np.where(true, true, predicted).clip(1)
    return difference * abs(np.linalg.det(comparison.pair.grid.index_to_world[:-1, :-1]))
