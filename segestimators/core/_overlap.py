"""Voxel counts behind Dice and its relatives."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._label_pairs import LabelPair, check_scored_labels, read_label_pairs
from ._label_values import encode_labels, unique_labels


class Overlap(NamedTuple):
    """For each label, its voxels in the truth, in the prediction, and in both."""

    labels: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    shared: np.ndarray

    def dice(self) -> np.ndarray:
        """Return each label's Dice coefficient; 1 if it is in neither map."""
        return _ratio(2 * self.shared, self.true + self.predicted)

    def iou(self) -> np.ndarray:
        """Return each label's intersection over union; 1 if it is in neither map."""
        return _ratio(self.shared, self.true + self.predicted - self.shared)

    def precision(self) -> np.ndarray:
        """Return the share of each predicted label that is right; 1 if it is in neither map."""
        return _ratio(self.shared, np.where(self.predicted, self.predicted, self.true))

    def recall(self) -> np.ndarray:
        """Return the share of each true label that is found; 1 if it is in neither map."""
        return _ratio(self.shared, np.where(self.true, self.true, self.predicted))


def macro_average(metric: Callable[[Overlap], np.ndarray], overlaps: Iterable[Overlap]) -> float:
    """Average over labels, then over images. An image with no label to score counts as 1."""
    return float(np.mean([metric(o).mean() if len(o.labels) else 1.0 for o in overlaps]))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.ones(np.shape(whole)), where=whole > 0)


def count_overlaps(y_true: Any, y_pred: Any, labels: ArrayLike | None = None) -> Iterator[Overlap]:
    """Yield each image's counts, by default for the nonzero labels in either of its maps.

    Voxels that the truth marks -1 are left out, and so is an image that has no other voxel.
    """
    labels = check_scored_labels(labels)
    for pair in read_label_pairs(y_true, y_pred):
        yield count_overlap(pair, labels)


def count_overlap(pair: LabelPair, labels: Any = None) -> Overlap:
    """Return one image's counts."""
    pairs, counts = pair.tally
    if labels is None:
        labels = np.setdiff1d(unique_labels(pairs), [0])
    classes, (truth, guess) = encode_labels(pairs, np.unique(labels))
    where = np.searchsorted(classes, labels) + 1  # bin 0 collects the labels that are not asked for

    def count(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(codes + 1, weights, len(classes) + 1)[where].astype(np.int64)

    shared = count(truth, counts * (truth == guess))
    return Overlap(labels, count(truth, counts), count(guess, counts), shared)
