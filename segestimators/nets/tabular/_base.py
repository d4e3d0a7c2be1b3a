"""What the three networks share: scaling, fine-tuning on labels, and prediction."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._runtime.parameters import check_choice, check_number
from ..._runtime.seeds import generator
from ..._runtime.threads import map_threads, split_range
from .._extra import torch_layer
from ._inference import hidden_means
from ._inputs import choose_visible, fit_scaling, has_label, labelled_rows

FLOATS = [np.float64, np.float32]
CHUNK_ROWS = 512  # whose activities stay in the cache
# Unless told, a stage makes this many passes over its rows, within these bounds on the steps.
PASSES, FEWEST_STEPS, MOST_STEPS = 20, 100, 1000


@dataclass(eq=False, repr=False)
class BaseLayerwiseNet(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    """Layers of logistic units, pretrained without labels and then tuned on any that exist."""

    hidden_layer_sizes: Any = (128, 64)
    _: KW_ONLY
    visible: str = "auto"
    whiten: bool = True
    pretrain_steps: int | None = None
    fine_tune: bool = True
    fine_tune_steps: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.01
    random_state: Any = 0
    verbose: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Pretrain on all rows, then learn the classes of those whose ``y`` is not -1."""
        self._check_parameters()
        labels: Any = None
        if y is None:
            table = validate_data(self, X, dtype=FLOATS)
        else:
            table, labels = validate_data(self, X, y, dtype=FLOATS)
        labelled = np.arange(0) if y is None else labelled_rows(labels)
        for stale in ("classes_", "class_coef_", "class_intercept_"):
            if hasattr(self, stale):
                delattr(self, stale)

        self.visible_ = choose_visible(table, self.visible)
        self.mean_, self.scale_, self.whitening_ = fit_scaling(table, self.visible_, self.whiten)
        visible = self._to_visible(table).astype(np.float32)
        rng = generator(self.random_state)
        self.seed_ = int(rng.integers(2**31))
        trainer = torch_layer(self).TableTrainer(
            self.batch_size, self.learning_rate, rng, self.verbose
        )
        n_steps = self._steps(self.pretrain_steps, len(visible))
        self.coefs_, self.intercepts_ = self._pretrain(trainer, visible, n_steps)
        if len(labelled):
            self.classes_, codes = np.unique(labels[labelled], return_inverse=True)
            self._learn_classes(trainer, visible, labelled, codes)
        self.history_ = trainer.history
        return self

    def _check_parameters(self) -> None:
        sizes = np.atleast_1d(self.hidden_layer_sizes)
        if sizes.dtype.kind not in "iu" or sizes.ndim != 1 or not sizes.size or sizes.min() < 1:
            raise ValueError(
                "hidden_layer_sizes must be one or more positive integers, "
                f"got {self.hidden_layer_sizes!r}."
            )
        check_choice(self.visible, "visible", ("auto", "gaussian", "bernoulli"))
        check_choice(self.whiten, "whiten", (True, False))
        check_choice(self.fine_tune, "fine_tune", (True, False))
        check_number(self.learning_rate, "learning_rate", inclusive=False)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        for name, least in ("pretrain_steps", 0), ("fine_tune_steps", 1):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=least)

    def _sizes(self) -> list[int]:
        return np.atleast_1d(self.hidden_layer_sizes).tolist()

    def _steps(self, asked: int | None, n_rows: int) -> int:
        usual = PASSES * math.ceil(n_rows / self.batch_size)
        return min(max(usual, FEWEST_STEPS), MOST_STEPS) if asked is None else int(asked)

    def _pretrain(self, trainer: Any, visible: np.ndarray, n_steps: int) -> tuple[list, list]:
        """Learn without labels, and return the hidden layers' weights and biases."""
        raise NotImplementedError

    def _n_sweeps(self) -> int:
        """See ``hidden_means``."""
        return 0

    def _learn_classes(
        self, trainer: Any, visible: np.ndarray, labelled: np.ndarray, codes: np.ndarray
    ) -> None:
        weights, biases = trainer.classifier(
            visible[labelled],
            codes,
            self.coefs_,
            self.intercepts_,
            n_sweeps=self._n_sweeps(),
            is_frozen=not self.fine_tune,
            n_steps=self._steps(self.fine_tune_steps, len(labelled)),
        )
        self.class_coef_, self.class_intercept_ = weights.pop(), biases.pop()
        if self.fine_tune:
            self.coefs_, self.intercepts_ = weights, biases

    def _to_visible(self, table: np.ndarray) -> np.ndarray:
        standard = (table - self.mean_) / self.scale_
        return standard if self.whitening_ is None else standard @ self.whitening_

    def _from_visible(self, visible: np.ndarray) -> np.ndarray:
        if self.whitening_ is not None:
            visible = np.linalg.solve(self.whitening_, visible.T).T
        return visible * self.scale_ + self.mean_

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "coefs_")
        return validate_data(self, X, dtype=FLOATS, reset=False)

    def _map_rows(self, X: ArrayLike, finish: Callable[[list], np.ndarray]) -> np.ndarray:
        """Apply ``finish`` to the hidden means of each chunk of rows, in the table's precision."""
        table = self._checked(X)
        first, *others = self.coefs_
        first = first if self.whitening_ is None else self.whitening_ @ first
        weights = [each.astype(table.dtype) for each in (first / self.scale_[:, None], *others)]
        biases = [each.astype(table.dtype) for each in self.intercepts_]
        mean, n_sweeps = self.mean_.astype(table.dtype), self._n_sweeps()

        def compute(rows: slice) -> np.ndarray:
            return finish(hidden_means(table[rows] - mean, weights, biases, n_sweeps))

        out = np.empty((len(table), compute(slice(0)).shape[1]), table.dtype)
        chunks = split_range(len(table), CHUNK_ROWS)
        map_threads(lambda rows: np.copyto(out[rows], compute(rows)), chunks)
        return out

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the top layer's mean activities, from 0 to 1. Float32 stays float32."""
        return self._map_rows(X, lambda means: means[-1])

    def transform_layers(self, X: ArrayLike) -> list[np.ndarray]:
        """Return the mean activities of every hidden layer, lowest first."""
        joined = self._map_rows(X, np.hstack)
        return np.split(joined, np.cumsum([len(bias) for bias in self.intercepts_[:-1]]), axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each row's probabilities of ``classes_``."""
        message = "This %(name)s knows no classes. Call fit with labels y first."
        check_is_fitted(self, "classes_", msg=message)
        scores = self._map_rows(X, lambda means: means[-1] @ self.class_coef_)
        # In this order, reductions over a few classes run along whole columns.
        return softmax(np.add(scores, self.class_intercept_, order="F"), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's likeliest class. Ties go to the first."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows that have a label."""
        predicted, labels = self.predict(X), column_or_1d(y, warn=True)
        check_consistent_length(predicted, labels, sample_weight)
        counted = has_label(labels) | (not has_label(self.classes_).all())
        if not counted.any():
            raise ValueError("y is -1 in every row, so there is no label to score against.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[counted]
        return float(accuracy_score(labels[counted], predicted[counted], sample_weight=weights))

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
