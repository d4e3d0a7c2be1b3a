"""Let any segmenter learn from numbered objects."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import ndimage
from sklearn.base import clone

from ..core import (
    LabelMap,
    check_targets,
    encode_labels,
)
from ..regions._label_step import check_amount
from ..regions._watershed import BOUNDARY
from ._base import BaseWrapper, fit_transform
from ._examples import example_segmenter

DEFAULT_WIDTH = 2  # voxels
_NOT_THE_IDS = "It learns classes that are derived from the ids in y, not the ids."


class BoundarySegmenter(BaseWrapper):
    """Train a segmenter on numbered objects, for a ``Watershed`` to follow.

    Ids in ``y`` only tell objects apart, so they cannot be classes. The segmenter learns three
    others instead: 0 for background, 1 for objects, and 1,000,000,000 for the parts of objects
    that lie next to another. ``Watershed`` cuts along that class, also after a refiner or an
    ``Ensemble``. ``score`` is the Dice of these classes.

    Parameters
    ----------
    estimator : segmenter or pipeline
    width : float, optional
        How near another object must be along each axis, in physical units; adjacent voxels always
        count. By default twice ``voxel_size_``.

    Attributes
    ----------
    estimator_ : the fitted clone
    width_ : float

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from segestimators import SVC, FeatureExtractor, Watershed
    >>> model = make_pipeline(FeatureExtractor(), BoundarySegmenter(SVC()), Watershed())
    """

    requires_y = True
    conformance_exemptions = dict.fromkeys(
        ("check_odd_label_ids", "check_pipeline_score"), _NOT_THE_IDS
    )

    def __init__(self, estimator: Any, width: float | None = None) -> None:
        self.estimator = estimator
        self.width = width

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(example_segmenter())

    def _fit(self, images: Any, labels: Any) -> None:
        self._prepare()
        self.estimator_.fit(images.items, self._classes(labels.items))

    def _fit_transform(self, images: Any, labels: Any) -> np.ndarray:
        self._prepare()
        return fit_transform(self.estimator_, images.items, self._classes(labels.items))

    def _prepare(self) -> None:
        check_amount(self.width, "width")
        self.width_ = DEFAULT_WIDTH * self.voxel_size_ if self.width is None else float(self.width)
        self.estimator_ = clone(self.estimator)

    def _classes(self, objects: Sequence[LabelMap]) -> list[LabelMap]:
        return [
            one._replace(recipe=partial(_derive_classes, one, self.width_), content=None)
            for one in objects
        ]

    def _score(self, y: Any, predicted: Any) -> float:
        """Return the mean Dice of the object and boundary classes that ``y`` implies."""
        return super()._score(self._classes(check_targets(y, list(predicted)).items), predicted)


def _derive_classes(objects: LabelMap, width: float) -> LabelMap:
    ids = np.asarray(objects)
    codes = encode_labels(ids)[1]
    reach = np.maximum(np.floor(width / np.array(objects.spacing) + 1e-4), 1).astype(int)
    highest = ndimage.maximum_filter(codes, 2 * reach + 1)
    lowest = ndimage.minimum_filter(np.where(ids > 0, codes, codes.max()), 2 * reach + 1)
    return LabelMap(np.where(ids > 0, np.where(highest > lowest, BOUNDARY, 1), ids))
