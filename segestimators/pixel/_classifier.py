"""Label voxels with a tabular classifier."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_scalar

from .._caching import CachedStepMixin, is_seeded, recall
from .._runtime.cluster import staying_here
from .._runtime.seeds import generator, seeded_clone
from .._runtime.threads import map_threads
from ..core import BaseSegmenter, FeatureMap, LabelMap, ProbabilityMap, check_two_classes
from ._class_weights import check_class_weight, class_weights
from ._sampling import Pixels, hold_out, sample_pixels
from ._tables import apply_to_rows, check_channels

HELD_OUT_PIXELS = 40_000
RIDGE_NOISE = 0.03


class BasePixelClassifier(CachedStepMixin, BaseSegmenter):
    """Samples pixels, trains, and corrects the probabilities for the sampling."""

    input_kinds = (FeatureMap,)
    requires_y = True

    n_samples: int
    class_weight: Any
    random_state: Any

    def _fit(self, images: Any, labels: Any) -> None:
        check_scalar(self.n_samples, "n_samples", Integral, min_val=2)
        check_class_weight(self.class_weight)
        pixels, rng = self._sample(images, labels)
        check_two_classes(pixels.classes)
        self.classes_, self.channel_names_ = pixels.classes, pixels.channel_names
        with staying_here():
            self._learn(*hold_out(pixels, self.n_samples, rng), rng)

    def _sample(self, images: Any, labels: Any) -> tuple[Pixels, np.random.Generator]:
        """Draw the pixels, which ``memory`` shares among fits that differ only in the model."""
        n_pixels = self.n_samples + min(4 * self.n_samples, HELD_OUT_PIXELS)
        rng = generator(self.random_state)
        return recall(
            self.memory if is_seeded(self) else None,
            (sample_pixels, images.items, labels.items, n_pixels, self.random_state),
            lambda: (sample_pixels(images, labels, n_pixels, rng), rng),
        )

    def _learn(self, training: Pixels, held_out: Pixels, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _classify(self, table: np.ndarray) -> np.ndarray:
        """Return the final probabilities of a table's rows."""
        raise NotImplementedError

    def _fit_correction(self, raw: np.ndarray, seen: np.ndarray, held_out: Pixels) -> None:
        """Learn ``_corrected`` from probabilities that assume the class counts ``seen``."""
        self.correction_ = held_out.class_sizes / seen
        self.class_weight_ = class_weights(self.class_weight, self._corrected(raw), held_out)
        self.correction_ = self.correction_ * self.class_weight_

    def _corrected(self, raw: np.ndarray) -> np.ndarray:
        weighted = np.multiply(raw, self.correction_.astype(np.float32), order="F")
        weighted /= weighted.sum(axis=1, keepdims=True)
        return weighted

    def _probabilities(self, features: FeatureMap) -> ProbabilityMap:
        check_channels(features, self.channel_names_)
        classify = partial(apply_to_rows, self._classify, len(self.classes_), features)
        return ProbabilityMap.from_rows(classify, self.classes_, like=features)


class PixelClassifier(BasePixelClassifier):
    """Label each voxel of a ``FeatureMap`` with any scikit-learn classifier.

    The classifier trains on standardised features of a sample of the labelled voxels, in which
    small classes are over-represented. Its probabilities are then corrected for that. A
    classifier without ``predict_proba`` gives labels only, and no correction.

    Parameters
    ----------
    classifier : scikit-learn classifier
        Cloned in ``fit``. Tune it as ``classifier__<parameter>``.
    n_samples : int, default=50_000
        About how many voxels to train on. Up to 40,000 others choose the class weights.
    class_weight : "dice", "balanced", dict or None, default="dice"
        Factors on the class probabilities. None keeps the classes' frequencies in the training
        labels. "dice" raises a class only as far as that improves its held-out Dice, so small
        structures are not lost. "balanced" treats all classes as equally frequent.
    random_state : int, RandomState or None, default=0
        Fixes the sample, and seeds the classifier if its own ``random_state`` is None.
    memory : str, path or joblib.Memory, optional
        Caches fits and each image's result, keyed by voxels and by the state of this step and of
        the earlier ones. A fit is cached only if ``random_state`` is an integer.
    n_jobs : int, optional
        Images to predict at once.

    Attributes
    ----------
    classifier_ : the fitted classifier. Its classes are indices into ``classes_``.
    classes_, class_weight_ : arrays with one entry per label
    channel_names_ : tuple of str
    """

    def __init__(
        self,
        classifier: Any,
        *,
        n_samples: int = 50_000,
        class_weight: Any = "dice",
        random_state: Any = 0,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.n_samples = n_samples
        self.class_weight = class_weight
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(LinearDiscriminantAnalysis())

    @property
    def output_kind(self) -> type:
        classifier = getattr(self, "classifier_", self.classifier)
        return ProbabilityMap if hasattr(classifier, "predict_proba") else LabelMap

    def _fit(self, images: Any, labels: Any) -> None:
        is_estimator = hasattr(self.classifier, "fit") and not isinstance(self.classifier, type)
        if not is_estimator or not is_classifier(self.classifier):
            raise TypeError(
                "classifier must be an instance of a scikit-learn classifier, such as "
                f"RandomForestClassifier(), got {self.classifier!r}."
            )
        super()._fit(images, labels)

    def _learn(self, training: Pixels, held_out: Pixels, rng: np.random.Generator) -> None:
        self.scaler_ = StandardScaler().set_output(transform="default").fit(training.features)
        self.classifier_ = seeded_clone(self.classifier, rng)
        table, codes = self._scaled(training.features), training.codes.astype(int)
        try:
            self.classifier_.fit(table, codes)
        except np.linalg.LinAlgError:
            # Neighbouring scales are nearly collinear, which QDA refuses. Noise acts as a ridge.
            self.classifier_.fit(table + rng.normal(0, RIDGE_NOISE, table.shape), codes)
        if self.output_kind is ProbabilityMap:
            raw = self.classifier_.predict_proba(self._scaled(held_out.features))
            self._fit_correction(raw, training.counts(), held_out)

    def _scaled(self, table: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.scaler_.transform(table))

    def _classify(self, table: np.ndarray) -> np.ndarray:
        return self._corrected(self.classifier_.predict_proba(self._scaled(table)))

    def _segment(self, features: FeatureMap) -> Any:
        if self.output_kind is ProbabilityMap:
            return super()._segment(features)
        check_channels(features, self.channel_names_)

        def predict(table: np.ndarray) -> np.ndarray:
            return self.classifier_.predict(self._scaled(table))[:, None]

        blocks = map_threads(partial(apply_to_rows, predict, 1, features), features.row_blocks())
        return self.classes_[np.concatenate(blocks)[..., 0].astype(np.int32)]
