"""Metrics by name, for tables, searches and the command line."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from . import _overlap, _surface
from ._comparison import check_option
from ._instances import instance_f1


@dataclass(frozen=True)
class Metric:
    """A metric with its options fixed.

    Attributes
    ----------
    title : str
        What plots and reports call it.
    function : callable
        The public function, to be called with ``options``.
    by_label : callable or None
        Scores each label of one image. None for a metric of objects.
    greater_is_better : bool
        Such metrics run from 0 to 1, and the others from 0 upwards.
    parameter : str or None
        The option that ``name@value`` sets.
    """

    title: str
    function: Callable[..., Any]
    by_label: Callable[..., np.ndarray] | None
    greater_is_better: bool = True
    parameter: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def scores_objects(self) -> bool:
        """Whether it reads ids as objects, not as classes."""
        return self.by_label is None


_HAUSDORFF = Metric(
    "Hausdorff distance", _surface.hausdorff_distance, _surface.hausdorff_by_label, False
)
_VOLUME = Metric("Volume error", _overlap.volume_error, _overlap.volume_error_by_label, False)
_METRICS = {
    "dice": Metric("Dice", _overlap.dice_score, _overlap.dice_by_label),
    "iou": Metric("IoU", _overlap.iou_score, _overlap.iou_by_label),
    "precision": Metric("Precision", _overlap.precision_score, _overlap.precision_by_label),
    "recall": Metric("Recall", _overlap.recall_score, _overlap.recall_by_label),
    "volume_error": _VOLUME,
    "relative_volume_error": replace(
        _VOLUME, title="Relative volume error", options={"relative": True}
    ),
    "hausdorff": replace(_HAUSDORFF, parameter="percentile"),
    "hd95": replace(_HAUSDORFF, title="HD95", options={"percentile": 95}),
    "mean_surface_distance": Metric(
        "Mean surface distance",
        _surface.mean_surface_distance,
        _surface.mean_distance_by_label,
        False,
    ),
    "surface_dice": Metric(
        "Surface Dice", _surface.surface_dice, _surface.surface_dice_by_label, parameter="tolerance"
    ),
    "instance_f1": Metric("Instance F1", instance_f1, None, parameter="iou"),
}


def get_metric_names() -> list[str]:
    """Return the names that ``evaluate`` and ``get_scorer`` take."""
    return list(_METRICS)


def get_metric(name: str) -> Metric:
    """Return the metric of a name such as "hd95" or "surface_dice@2"."""
    if not isinstance(name, str):
        raise TypeError(f"Give a metric by its name, such as 'dice', not as {name!r}.")
    base, has_value, text = name.partition("@")
    if base not in _METRICS:
        aliases = {m.function.__name__: key for key, m in _METRICS.items() if not m.options}
        close = difflib.get_close_matches(base.lower(), [*_METRICS, *aliases], n=1)
        hint = f" Did you mean '{aliases.get(close[0], close[0])}'?" if close else ""
        raise ValueError(f"Unknown metric {name!r}.{hint} The metrics are {', '.join(_METRICS)}.")
    metric = _METRICS[base]
    if not has_value:
        return metric
    if metric.parameter is None:
        raise ValueError(f"The metric {base!r} takes no value, so drop '@{text}'.")
    try:
        value = float(text)
    except ValueError:
        raise ValueError(f"In {name!r}, the {metric.parameter} after @ must be a number.") from None
    check_option(metric.parameter, value)
    title = f"{metric.title} ({metric.parameter} {value:g})"
    return replace(metric, title=title, options={metric.parameter: value})


def get_scorer(name: str, **options: Any) -> Any:
    """Return a scorer for scikit-learn's searches. Distances and errors are negated.

    Parameters
    ----------
    name : str
        One of ``get_metric_names()``. "hausdorff@99", "surface_dice@2" and "instance_f1@0.75" set
        the percentile, the tolerance and the overlap.
    **options
        Passed to the metric, such as ``labels=[1, 2]``.

    Examples
    --------
    >>> scoring = {"overlap": get_scorer("dice"), "distance": get_scorer("hd95", labels=[1])}
    """
    metric = get_metric(name)
    options = metric.options | options
    return make_scorer(metric.function, greater_is_better=metric.greater_is_better, **options)


dice_scorer = get_scorer("dice")
iou_scorer = get_scorer("iou")
precision_scorer = get_scorer("precision")
recall_scorer = get_scorer("recall")
volume_error_scorer = get_scorer("volume_error")
hausdorff_scorer = get_scorer("hausdorff")
hd95_scorer = get_scorer("hd95")
mean_surface_distance_scorer = get_scorer("mean_surface_distance")
surface_dice_scorer = get_scorer("surface_dice")
instance_f1_scorer = get_scorer("instance_f1")
