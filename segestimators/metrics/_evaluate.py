"""A table of scores by image and label."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._formats import image_stem
from .._runtime.progress import map_jobs
from ..core import NOTHING_TO_SCORE, LabelMap, LabelPair, check_label_pairs, check_scored_labels
from ._comparison import Comparison
from ._instances import object_f1
from ._names import Metric, get_metric

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_METRICS = ("dice", "hd95", "mean_surface_distance", "volume_error")


def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    metrics: str | Sequence[str] = DEFAULT_METRICS,
    labels: ArrayLike | None = None,
    names: Sequence[Any] | None = None,
    n_jobs: int | None = None,
) -> "pd.DataFrame":
    """Score each label of each image by several metrics.

    Images are read one at a time and once each, and metrics share their work.

    Parameters
    ----------
    y_true, y_pred : lists of label maps, arrays or paths
        One entry per image.
    metrics : str or list of str, default=("dice", "hd95", "mean_surface_distance", "volume_error")
        Names, as for ``get_scorer``. With "instance_f1" ids are objects, so each image gets one
        row, with label 1, in which the other metrics score the foreground as a whole.
    labels : list of int, optional
        The labels to score. By default, for each image, the nonzero labels in either map.
    names : list, optional
        What to call each image. By default, the name of its file, or else its position.
    n_jobs : int, optional
        How many images to score at once, through joblib.

    Returns
    -------
    DataFrame with the columns "image", "label" and one for each metric. An image with no label in
    either map has one row, with label -1 and the best scores; one with no scored voxel has none.

    Examples
    --------
    >>> evaluate([np.array([[1, 1, 2, 2]])], [np.array([[1, 2, 2, 2]])], metrics=["iou", "recall"])
       image  label       iou  recall
    0      0      1  0.500000     0.5
    1      0      2  0.666667     1.0
    """
    import pandas as pd

    chosen = {n: get_metric(n) for n in ([metrics] if isinstance(metrics, str) else metrics)}
    if not chosen:
        raise ValueError("metrics is empty. Name at least one, such as 'dice'.")
    if labels is not None and any(metric.scores_objects for metric in chosen.values()):
        raise ValueError("instance_f1 reads ids as objects, so labels cannot select among them.")
    pairs = check_label_pairs(y_true, y_pred)
    names = name_images(pairs) if names is None else list(names)
    if not len(pairs) == len(names) == len(set(names)):
        raise ValueError(f"names must hold {len(pairs)} different names, one for each image.")

    score = partial(_score_image, metrics=chosen, labels=check_scored_labels(labels))
    results = map_jobs(score, pairs, n_jobs=n_jobs, description="Scoring")
    tables = [
        pd.DataFrame({"image": name, **columns})
        for name, columns in zip(names, results, strict=True)
        if columns
    ]
    if not tables:
        raise ValueError(NOTHING_TO_SCORE)
    return pd.concat(tables, ignore_index=True)


def _score_image(
    maps: tuple[LabelMap, LabelMap], metrics: dict[str, Metric], labels: np.ndarray | None
) -> dict[str, Any]:
    pair = LabelPair(*maps)
    if not pair.is_scored:
        return {}
    if any(metric.scores_objects for metric in metrics.values()):
        comparison = Comparison(pair.foreground(), np.array([1]))
    else:
        comparison = Comparison(pair, labels)
    columns: dict[str, Any] = {"label": comparison.labels.astype(np.int64)}
    for name, metric in metrics.items():
        if metric.by_label is None:
            columns[name] = object_f1(pair, **metric.options)
        else:
            columns[name] = metric.by_label(comparison, **metric.options)
    return columns


def name_images(pairs: Sequence[tuple[LabelMap, LabelMap]]) -> list[Any]:
    """Name images by as little of their files' paths as tells them apart, or else by position."""
    for maps in zip(*pairs, strict=True):
        files = [labels.name.partition("'")[2].rpartition("'")[0] for labels in maps]
        if not all(files):
            continue
        paths = [Path(file).absolute() for file in files]
        root = os.path.commonpath([path.parent for path in paths])
        for names in (
            [image_stem(path) for path in paths],
            [path.relative_to(root).as_posix() for path in paths],
        ):
            if len(set(names)) == len(names):
                return names
    return list(range(len(pairs)))
