"""What the metrics of one image share, and how their scores are averaged."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..core import NO_LABEL, LabelPair, check_scored_labels, count_overlap, read_label_pairs
from ._surface_distances import surface_distances

Average = Literal["macro"] | None

_LARGEST = {"iou": 1, "percentile": 100, "tolerance": np.inf}


def check_option(name: str, value: Any) -> None:
    """Validate one of the numbers that metrics take."""
    if not isinstance(value, Real) or not 0 <= float(value) <= _LARGEST[name]:
        raise ValueError(f"{name} must be a number from 0 to {_LARGEST[name]}, got {value!r}.")


class Comparison:
    """The counts and surface distances of one image, each computed once.

    Attributes
    ----------
    labels : ndarray
        What each score belongs to. If there is no label to score it is ``[-1]``, which stands for
        a label in neither map, so that such an image gets each metric's best score.
    """

    def __init__(self, pair: LabelPair, labels: np.ndarray | None) -> None:
        self.pair = pair
        self.overlap = count_overlap(pair, labels)
        self.labels = self.overlap.labels
        if self.labels.size == 0:
            self.overlap, self.labels = count_overlap(pair, np.array([1])), np.array([NO_LABEL])

    @cached_property
    def _distances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return surface_distances(self.pair, self.overlap.labels)

    def surface_scores(
        self, score: Callable[[np.ndarray, np.ndarray], float], *, best: float, worst: float
    ) -> np.ndarray:
        """Apply ``score`` to the two directed sets of distances of each label in both maps."""
        in_true, in_predicted = self.overlap.true > 0, self.overlap.predicted > 0
        scores = np.where(in_true | in_predicted, float(worst), float(best))
        for place in np.flatnonzero(in_true & in_predicted):
            scores[place] = score(*self._distances[place])
        return scores


def summarise(
    metric: Callable[[Comparison], np.ndarray],
    y_true: Any,
    y_pred: Any,
    labels: ArrayLike | None,
    average: Average,
    name: str,
) -> Any:
    """Return the mean over labels and then images, or a Series of each label's mean."""
    if average not in ("macro", None):
        raise ValueError(f"average must be 'macro' or None, got {average!r}.")
    labels = check_scored_labels(labels)
    ids, scores = [], []
    for pair in read_label_pairs(y_true, y_pred):
        comparison = Comparison(pair, labels)
        ids.append(comparison.labels)
        scores.append(metric(comparison))
    if average == "macro":
        return float(np.mean([by_label.mean() for by_label in scores]))
    import pandas as pd

    series = pd.Series(np.concatenate(scores), np.concatenate(ids, dtype=np.int64), name=name)
    return series[series.index != NO_LABEL].groupby(level=0).mean().rename_axis("label")
