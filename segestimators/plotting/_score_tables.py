"""Read the tables that ``evaluate`` makes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..metrics import get_metric, get_metric_names

_KEYS = ("method", "image", "label")


class Column(NamedTuple):
    """A column of scores. Of one that the user added, only the name is known."""

    name: Any
    title: str
    greater_is_better: bool | None = None
    matching: dict[str, Any] | None = None  # the options of a metric of objects


def score_columns(scores: pd.DataFrame, metrics: str | Sequence[str] | None = None) -> list[Column]:
    """Check a table, and describe the chosen columns: by default, all numeric ones."""
    if not isinstance(scores, pd.DataFrame) or not {"image", "label"} <= set(scores.columns):
        raise TypeError("scores must be a table from evaluate, with columns 'image' and 'label'.")
    available = [name for name in scores.select_dtypes("number") if name not in _KEYS]
    if metrics is None:
        metrics = available
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    if scores.empty or not names:
        raise ValueError("There are no scores to show: the table has no row, or no metric.")
    if missing := [name for name in names if name not in available]:
        raise ValueError(f"scores has no column {missing[0]!r}. Its metrics are {available}.")
    return [_describe(name) for name in names]


def _describe(name: Any) -> Column:
    if str(name).partition("@")[0] not in get_metric_names():
        return Column(name, str(name))
    metric = get_metric(name)
    matching = metric.options if metric.scores_objects else None
    return Column(name, metric.title, metric.greater_is_better, matching)


def by_image(scores: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    """Return each image's mean over its labels."""
    return (
        scores.groupby("image", sort=False)[[column.name for column in columns]]
        .mean()
        .astype(float)
    )


def worst_first(values: pd.Series, column: Column) -> pd.Series:
    """Sort scores. A column of unknown meaning counts as better when higher."""
    return values.sort_values(ascending=column.greater_is_better is not False, kind="stable")


def label_text(label: int, label_names: Mapping[int, str] | None) -> str:
    """Return a label's id, followed by its name if it has one."""
    return f"{label} {label_names[label]}" if label_names and label in label_names else str(label)
