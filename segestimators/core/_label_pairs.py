"""A truth and a prediction on one grid: what every metric starts from."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._label_map import LabelMap
from ._label_values import NO_LABEL, as_labels
from ._samples import _as_list, check_label_maps

NOTHING_TO_SCORE = "Every voxel is marked -1 (no label), so there is nothing to score."


class LabelPair:
    """One image's true and predicted labels, in the truth's axis order, decoded at most once.

    Parameters
    ----------
    truth, guess : LabelMap
    given : tuple, optional
        What the two maps were made from. Integer arrays are counted where they lie, since
        converting them would take longer than the counting.

    Attributes
    ----------
    grid : Grid
        The truth's, unless only the prediction states a voxel size.
    """

    def __init__(self, truth: LabelMap, guess: LabelMap, given: tuple[Any, ...] = ()) -> None:
        self.grid = (truth if truth.grid.has_spacing or not guess.grid.has_spacing else guess).grid
        self._maps = truth, guess
        are_plain = all(
            type(item) is np.ndarray and item.shape == truth.shape and np.can_cast(item.dtype, "i8")
            for item in given
        )
        self._plain = given if are_plain else ()

    @cached_property
    def truth(self) -> np.ndarray:
        """The true labels, with -1 wherever nothing is scored."""
        return np.asarray(self._maps[0])

    @cached_property
    def guess(self) -> np.ndarray:
        """The predicted labels."""
        return self._maps[1].on(self._maps[0])

    @cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of labels, of shape (2, n), and the scored voxels of each. A pair may recur."""
        from .._kernels.tally import tally_pairs  # numba is slow to import

        rows = tally_pairs(*self._plain) if self._plain else None
        if rows is None or rows.min() < NO_LABEL:  # decoding names the sample that is at fault
            rows = tally_pairs(self.truth, self.guess)
        rows = rows[rows[:, 0] != NO_LABEL]
        return rows[:, :2].T, rows[:, 2]

    @property
    def is_scored(self) -> bool:
        """Whether any voxel counts."""
        return self.tally[1].size > 0

    def foreground(self) -> Self:
        """Return the pair with every object's id replaced by 1."""
        merged = copy.copy(self)
        merged.truth, merged.guess = self.truth.clip(max=1), self.guess.clip(max=1)
        merged.tally = self.tally[0].clip(max=1), self.tally[1]
        return merged


def check_label_pairs(y_true: Any, y_pred: Any) -> list[tuple[LabelMap, LabelMap]]:
    """Pair up the label maps, decoding none of them."""
    truths, guesses = check_label_maps(y_true, "y_true"), check_label_maps(y_pred, "y_pred")
    if len(truths) != len(guesses):
        raise ValueError(f"y_true has {len(truths)} label maps but y_pred has {len(guesses)}.")
    return list(zip(truths, guesses, strict=True))


def read_label_pairs(y_true: Any, y_pred: Any) -> Iterator[LabelPair]:
    """Decode the images one by one, and skip those with no voxel to score."""
    any_scored = False
    given = _as_list(y_true, "y_true"), _as_list(y_pred, "y_pred")
    for maps, items in zip(check_label_pairs(*given), zip(*given, strict=True), strict=True):
        pair = LabelPair(*maps, items)
        if pair.is_scored:
            any_scored = True
            yield pair
    if not any_scored:
        raise ValueError(NOTHING_TO_SCORE)


def check_scored_labels(labels: ArrayLike | None) -> np.ndarray | None:
    """Validate a metric's ``labels`` argument."""
    if labels is None:
        return None
    listed = np.atleast_1d(labels)
    if listed.ndim != 1 or listed.size == 0 or (listed := as_labels(listed)).min() < 0:
        raise ValueError(f"labels must list non-negative labels, got {listed.tolist()}.")
    return listed
