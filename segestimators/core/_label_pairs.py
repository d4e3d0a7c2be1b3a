"""A truth and a prediction on one grid: what every metric starts from."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._label_map import LabelMap
from ._label_values import NO_LABEL, as_labels
from ._samples import check_label_maps

NOTHING_TO_SCORE = "Every voxel is marked -1 (no label) or masked, so there is nothing to score."


class LabelPair:
    """One image's true and predicted labels, decoded and in the truth's axis order.

    Attributes
    ----------
    truth, guess : ndarray
        The truth holds -1 wherever nothing is to be scored, also outside either map's mask.
    grid : Grid
        The truth's, unless only the prediction states a voxel size.
    """

    def __init__(self, truth: LabelMap, guess: LabelMap) -> None:
        self.grid = (truth if truth.grid.has_spacing or not guess.grid.has_spacing else guess).grid
        self.truth, self.guess = np.asarray(truth), guess.on(truth)
        for owner in (truth, guess):
            if owner.mask is not None:
                mask = truth.grid.align(owner.mask, owner.grid, name=owner.name, owner=truth.name)
                self.truth = np.where(mask, self.truth, NO_LABEL)

    def foreground(self) -> Self:
        """Return the pair with every object's id replaced by 1."""
        merged = copy.copy(self)
        merged.truth, merged.guess = self.truth.clip(max=1), self.guess.clip(max=1)
        merged.runs = self.runs[0].clip(max=1), self.runs[1]
        return merged

    @property
    def is_scored(self) -> bool:
        """Whether any voxel counts."""
        return self.runs[1].size > 0

    @cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two labels, of shape (2, n), and the length of each run of scored voxels.

        Both maps come in long runs, so counting runs is much less work than counting voxels.
        """
        truth, guess = self.truth.ravel(), self.guess.ravel()
        starts = np.flatnonzero(np.r_[True, (truth[1:] != truth[:-1]) | (guess[1:] != guess[:-1])])
        runs = np.stack([truth[starts], guess[starts]])
        scored = runs[0] != NO_LABEL
        return runs[:, scored], np.diff(starts, append=truth.size)[scored]


def check_label_pairs(y_true: Any, y_pred: Any) -> list[tuple[LabelMap, LabelMap]]:
    """Pair up the label maps, decoding none of them."""
    truths, guesses = check_label_maps(y_true, "y_true"), check_label_maps(y_pred, "y_pred")
    if len(truths) != len(guesses):
        raise ValueError(f"y_true has {len(truths)} label maps but y_pred has {len(guesses)}.")
    return list(zip(truths, guesses, strict=True))


def read_label_pairs(y_true: Any, y_pred: Any) -> Iterator[LabelPair]:
    """Decode the images one by one, and skip those with no voxel to score."""
    any_scored = False
    for maps in check_label_pairs(y_true, y_pred):
        pair = LabelPair(*maps)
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
