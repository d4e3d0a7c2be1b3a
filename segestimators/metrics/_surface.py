"""Scores that measure how far two surfaces lie apart."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import Grid
from ._comparison import Average, Comparison, check_option, summarise

_ROUNDING = 1e-5  # headers hold float32, so a step of "1 mm" may be slightly longer


def hausdorff_distance(
    y_true: Any,
    y_pred: Any,
    *,
    labels: ArrayLike | None = None,
    percentile: float = 100,
    average: Average = "macro",
) -> Any:
    """Return the Hausdorff distance between surfaces, in physical units.

    A label's surface is its voxels that share a face with another label or with the image's
    border. Distances run between voxel centres, and the geometry comes from whichever map states
    one. A label in neither map scores 0; in only one, the length of the image's diagonal.

    The rim of an area that the truth marks -1 is no surface. In both maps such voxels take the
    label of the nearest scored voxel, and distances start only from scored voxels, unless a
    surface has none.

    Parameters
    ----------
    y_true, y_pred, labels, average
        See ``dice_score``.
    percentile : float in [0, 100], default=100
        It is taken in each direction, with linear interpolation, and the larger one is returned.
        95 gives HD95, which a few stray voxels do not move.

    Examples
    --------
    >>> from segestimators import LabelMap
    >>> truth = LabelMap([[0, 1, 1, 0, 0, 0]], spacing=0.5)
    >>> hausdorff_distance([truth], [np.array([[0, 1, 1, 1, 1, 1]])])
    1.5
    """
    check_option("percentile", percentile)
    metric = partial(hausdorff_by_label, percentile=percentile)
    return summarise(metric, y_true, y_pred, labels, average, "hausdorff")


def mean_surface_distance(
    y_true: Any, y_pred: Any, *, labels: ArrayLike | None = None, average: Average = "macro"
) -> Any:
    """Return the mean distance from a voxel of either surface to the other, in physical units.

    The voxels of both surfaces are pooled, as in the average symmetric surface distance. See
    ``hausdorff_distance`` for surfaces and missing labels, and ``dice_score`` for the parameters.

    Examples
    --------
    >>> mean_surface_distance([np.array([[1, 1, 1, 1, 0]])], [np.array([[1, 1, 1, 1, 1]])])
    0.5
    """
    return summarise(
        mean_distance_by_label, y_true, y_pred, labels, average, "mean_surface_distance"
    )


def surface_dice(
    y_true: Any,
    y_pred: Any,
    *,
    labels: ArrayLike | None = None,
    tolerance: float | None = None,
    average: Average = "macro",
) -> Any:
    """Return the share of both surfaces' voxels that lie within a tolerance of the other surface.

    A label in neither map scores 1; in only one, 0. See ``hausdorff_distance`` for surfaces.

    Parameters
    ----------
    y_true, y_pred, labels, average
        See ``dice_score``.
    tolerance : float, optional
        The largest distance that counts as a match, in physical units. By default, the longest
        side of each image's voxels. State it to compare images of different voxel sizes.

    Examples
    --------
    >>> surface_dice([np.array([[1, 1, 1, 0, 0]])], [np.array([[1, 1, 1, 1, 1]])], tolerance=1)
    0.5
    """
    if tolerance is not None:
        check_option("tolerance", tolerance)
    metric = partial(surface_dice_by_label, tolerance=tolerance)
    return summarise(metric, y_true, y_pred, labels, average, "surface_dice")


def hausdorff_by_label(comparison: Comparison, percentile: float = 100) -> np.ndarray:
    return comparison.surface_scores(
        lambda *directed: max(np.percentile(distances, percentile) for distances in directed),
        best=0,
        worst=_diagonal(comparison.pair.grid),
    )


def mean_distance_by_label(comparison: Comparison) -> np.ndarray:
    return comparison.surface_scores(
        lambda *directed: np.concatenate(directed).mean(),
        best=0,
        worst=_diagonal(comparison.pair.grid),
    )


def surface_dice_by_label(comparison: Comparison, tolerance: float | None = None) -> np.ndarray:
    if tolerance is None:
        grid = comparison.pair.grid
        tolerance = np.max(grid.spacing, where=np.greater(grid.shape, 1), initial=0)
    limit = tolerance * (1 + _ROUNDING)
    return comparison.surface_scores(
        lambda *directed: np.mean(np.concatenate(directed) <= limit), best=1, worst=0
    )


def _diagonal(grid: Grid) -> float:
    return float(np.linalg.norm(np.multiply(grid.shape, grid.spacing)))
