"""One threshold, or a few, for a whole image."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_scalar

from ..._runtime.parameters import check_choice
from ...core import BaseSegmenter, Image, read_sample
from .._brightness import brightness, check_channel
from .._histogram import Histogram


class GlobalThreshold(BaseSegmenter):
    """Label voxels by brightness, with given thresholds or Otsu's.

    The background is 0, and each threshold passed adds 1. A voxel equal to a threshold counts
    as darker. Otsu's method sees only the inside of the mask, is not led astray by a few hot or
    dead pixels, and finds no object in a constant image. ``y`` is ignored.

    Parameters
    ----------
    threshold : "otsu", float or increasing floats, default="otsu"
        Numbers are in the image's intensity units.
    n_classes : int, default=2
        How many classes Otsu's method makes, the background included.
    objects : "bright" or "dark", default="bright"
        With "dark", the brightest class is the background.
    scope : "image" or "dataset", default="image"
        "image" runs Otsu's method on each image, so exposure may vary. "dataset" runs it once on
        all training images, which suits calibrated units and images that may hold no object.
    channel : int, optional
        The channel to read. By default the luma of a colour picture, else the channels' mean.
    n_jobs : int, optional
        How many images to work on at once.

    Attributes
    ----------
    thresholds_ : array or None
        The thresholds, unless each image has its own; see ``find_thresholds``.

    References
    ----------
    Otsu, "A threshold selection method from gray-level histograms", 1979.

    Examples
    --------
    >>> X = [np.array([[10, 12, 90], [11, 95, 200]])]
    >>> np.asarray(GlobalThreshold(n_classes=3).fit(X).predict(X)[0]).tolist()
    [[0, 0, 1], [0, 1, 2]]
    """

    def __init__(
        self,
        threshold: Literal["otsu"] | float | Sequence[float] = "otsu",
        *,
        n_classes: int = 2,
        objects: Literal["bright", "dark"] = "bright",
        scope: Literal["image", "dataset"] = "image",
        channel: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.n_classes = n_classes
        self.objects = objects
        self.scope = scope
        self.channel = channel
        self.n_jobs = n_jobs

    def _fit(self, images: Any, labels: Any) -> None:
        check_scalar(self.n_classes, "n_classes", Integral, min_val=2, max_val=256)
        check_choice(self.objects, "objects", ("bright", "dark"))
        check_choice(self.scope, "scope", ("image", "dataset"))
        check_channel(self.channel, self.n_channels_)
        self.thresholds_: np.ndarray | None = None
        if not (isinstance(self.threshold, str) and self.threshold == "otsu"):
            self.thresholds_ = _as_thresholds(self.threshold)
        elif self.scope == "dataset":
            pooled = Histogram.pooled(
                Histogram.of(brightness(image, self.channel), image.mask) for image in images
            )
            self.thresholds_ = pooled.thresholds(self.n_classes)

    def find_thresholds(self, X: Any) -> list[np.ndarray]:
        """Return the increasing thresholds that ``predict`` applies to each image."""
        return [
            self._thresholds(brightness(image, self.channel), image.mask).copy()
            for image in map(read_sample, self._check(X, copy=False))
        ]

    def _thresholds(self, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        if self.thresholds_ is not None:
            return self.thresholds_
        return Histogram.of(values, mask).thresholds(self.n_classes)

    def _segment(self, image: Image) -> np.ndarray:
        values = brightness(image, self.channel)
        thresholds = self._thresholds(values, image.mask).tolist()
        if values.dtype.kind in "iu":  # a float would have every voxel converted
            thresholds = [math.floor(threshold) for threshold in thresholds]
        passes = np.greater if self.objects == "bright" else np.less_equal
        labels = np.zeros(image.shape, np.min_scalar_type(len(thresholds)))
        for threshold in thresholds:
            labels += passes(values, threshold).view(np.uint8)
        return labels


def _as_thresholds(threshold: Any) -> np.ndarray:
    values = np.atleast_1d(threshold)
    if values.dtype.kind in "iuf" and values.ndim == 1 and values.size:
        values = values.astype(float)
        if np.isfinite(values).all() and (np.diff(values) > 0).all():
            return values
    raise ValueError(
        f"threshold must be 'otsu', a number or increasing numbers, got {threshold!r}. "
        "For multi-Otsu, keep 'otsu' and set n_classes."
    )
