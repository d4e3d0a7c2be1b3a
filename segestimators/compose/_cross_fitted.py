"""Out-of-fold training output for any supervised step."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from ..core import BaseMap, ProbabilityMap, as_object_array
from ._base import BaseWrapper, read_as
from ._examples import example_segmenter


class CrossFitted(BaseWrapper):
    """Give the next step training input from models that did not see those images.

    A segmenter is better on its training images than on new ones, so a later step that learns
    from that output would trust it too much. ``fit_transform`` therefore segments each image with
    a model fitted on the other folds. New images go through one model fitted on all of them.

    Parameters
    ----------
    estimator : step or pipeline
    cv : int, splitter or iterable of (train, test) indices, default=3
        An int gives that many runs of consecutive images, or one image each if there are fewer.
        Each image must be in exactly one test fold. For groups, pass
        ``list(GroupKFold().split(X, groups=groups))``.

    Attributes
    ----------
    estimator_ : the clone that was fitted on all the images
    """

    requires_y = True

    def __init__(self, estimator: Any, cv: Any = 3) -> None:
        self.estimator = estimator
        self.cv = cv

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(example_segmenter(), cv=2)

    def _fit_transform(self, images: Any, labels: Any) -> np.ndarray:
        X, y = as_object_array(images.items), as_object_array(labels.items)
        if len(X) < 2:
            raise ValueError("CrossFitted needs at least two training images, to hold one out.")
        cv = min(int(self.cv), len(X)) if isinstance(self.cv, Integral) else self.cv
        folds = list(check_cv(cv).split(X))
        if sorted(index for _, test in folds for index in test) != list(range(len(X))):
            raise ValueError(f"cv must put each of the {len(X)} images in exactly one test fold.")
        outputs = np.empty(len(X), object)
        for train, test in folds:
            outputs[test] = clone(self.estimator).fit(X[train], y[train]).transform(X[test])
        self._fit(images, labels)
        if self.output_kind is not ProbabilityMap:
            return outputs
        return as_object_array(
            ProbabilityMap.lazy(partial(_with_classes, output, self.classes_), like=output)
            for output in outputs
        )

    def _segment(self, sample: BaseMap) -> Any:
        return self.estimator_.predict([sample])[0]


def _with_classes(probabilities: ProbabilityMap, classes: np.ndarray) -> ProbabilityMap:
    """Add the classes that a fold's training images lacked."""
    opened = probabilities.compute()
    classes = np.union1d(classes, opened.classes)
    if len(classes) == len(opened.classes):
        return opened
    return ProbabilityMap.from_rows(partial(read_as, opened, classes), classes, like=opened)
