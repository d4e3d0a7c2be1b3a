"""Base classes that check inputs, loop over images and keep geometry."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._runtime.progress import map_jobs
from ._base_map import BaseMap, naming
from ._image import Image
from ._label_map import LabelMap
from ._layout import Layout, finest_spacing
from ._overlap import Overlap, count_overlaps, macro_average
from ._probability_map import ProbabilityMap
from ._samples import LazySequence, as_object_array, check_samples, check_targets, read_sample


class BaseImageEstimator(TransformerMixin, BaseEstimator):
    """What transformers and segmenters share. One sample is one image.

    Attributes
    ----------
    input_kinds : tuple of map classes
        The kinds that the step reads. Set it in the class body.
    output_kind : map class
        The kind that ``transform`` gives.
    conformance_exemptions : dict
        Checks of ``check_estimator`` that fail by the method's definition, each with the reason.
    requires_y : bool
        Whether ``fit`` needs labels. Set it in the class body.
    requires_seeds : bool
        Whether each image to be segmented needs seeds, unless it comes with class probabilities.
        Set it in the class body; ``check_estimator`` then supplies seeds.
    ndim_, n_channels_ : int
        Spatial axes and intensity channels seen in ``fit``, which later samples must match.
    voxel_size_ : float
        The median of the training images' finest spacing. Default lengths scale with it.
    """

    input_kinds: Any = (Image,)
    output_kind: Any = Image
    requires_y: Any = False
    requires_seeds: Any = False
    conformance_exemptions: Mapping[str, str] = {}
    layout_: Layout

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a list of images and, where the method uses them, their label maps."""
        self._fit_through("_fit", X, y)
        return self

    def _fit_through(self, method: str, X: Any, y: Any) -> Any:
        """Check the input, and return the result of ``method(images, labels)``."""
        step = type(self).__name__
        samples = check_samples(X, self.input_kinds, step=step)
        if y is None and self.requires_y:
            raise ValueError(f"{step} requires y to be passed, but the target y is None.")
        fitted = copy.copy(self)  # a fit that fails leaves the estimator as it was
        fitted.layout_ = Layout.of(samples)
        fitted.ndim_, fitted.n_channels_ = fitted.layout_.ndim, fitted.layout_.n_channels
        fitted.voxel_size_ = float(np.median([finest_spacing(sample.grid) for sample in samples]))
        labels = None if y is None else check_targets(y, samples)
        result = getattr(fitted, method)(LazySequence(read_sample, samples), labels)
        self.__dict__.update(vars(fitted))
        return result

    def _fit(self, images: Any, labels: Any) -> None:
        """Set the fitted attributes, to new objects: lazy maps still use the old ones.

        Both arguments are sequences that compute an entry at each access, so read each once.
        Their ``items`` are the uncomputed maps. ``labels`` holds arrays on the images' grids,
        with -1 where nothing may train; it is None without ``y``.

        A step whose training output differs from ``transform``'s also defines ``_fit_transform``,
        which takes the same arguments, fits, and returns the lazy maps.
        """

    def transform(self, X: Any) -> np.ndarray:
        """Return one lazy map per image, as a 1-D object array."""
        return self._defer(self._check(X), "_transform", self.output_kind)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, then return one lazy map per training image."""
        if hasattr(self, "_fit_transform"):
            return self._fit_through("_fit_transform", X, y)
        # Arrays are not copied here, which keeps a pipeline's memory flat in their number.
        samples = check_samples(X, self.input_kinds, step=type(self).__name__)
        return self.fit(samples, y).transform(samples)

    def _transform(self, image: Any) -> Any:
        """Return the result for one computed sample: a map, or an array of its values."""
        raise NotImplementedError(f"{type(self).__name__} must define _transform.")

    def _check(self, X: Any, *, copy: bool = True) -> list[Any]:
        check_is_fitted(self, "ndim_")
        step = type(self).__name__
        samples = check_samples(X, self.input_kinds, step=step, copy=copy)
        for sample in samples:
            self.layout_.check(sample, f"the training images of {step}")
            if sample.seeds is None and self.requires_seeds and type(sample) is not ProbabilityMap:
                raise ValueError(
                    f"{step} needs seeds, but {sample.name} has none. "
                    "Pass Image(data, seeds=sparse_labels(painted))."
                )
        return samples

    def _defer(self, samples: Sequence[BaseMap], method: str, kind: type[BaseMap]) -> np.ndarray:
        """Bind ``method`` and the fitted state of this moment to each sample."""
        function = getattr(copy.copy(self), method)
        return as_object_array(
            kind.lazy(partial(self._run, function, kind, sample), like=sample) for sample in samples
        )

    @staticmethod
    def _run(function: Any, kind: Any, sample: BaseMap) -> Any:
        opened = read_sample(sample)
        with naming(sample.name):
            result = function(opened)
            if kind is Image:
                return opened.source.with_values(result)
            if isinstance(result, kind) and result.grid is opened.grid:
                return result
            if isinstance(result, BaseMap) and kind is not LabelMap:
                raise TypeError(f"The step must return a {kind.__name__} made with like=image.")
            if kind is ProbabilityMap:
                return kind(result, function.__self__.classes_, like=opened)
            return kind(result, like=opened)

    @classmethod
    def conformance_example(cls) -> Self:
        """Return the instance for ``check_estimator``. Override it if parameters are required."""
        return cls()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = self.requires_y
        return tags


class BaseImageTransformer(BaseImageEstimator):
    """Base class of steps that turn each image into another image or map.

    Define ``_transform(image)``, and ``_fit(images, labels)`` if there is anything to learn.
    Set ``output_kind`` in the class body unless the result is an ``Image`` with the same channels.
    """


def _has_probabilities(segmenter: "BaseSegmenter") -> bool:
    return segmenter.output_kind is ProbabilityMap


class BaseSegmenter(BaseImageEstimator):
    """Base class of steps that label each voxel.

    Define ``_fit(images, labels)`` and one of:

    - ``_segment(image)``, which returns integer labels;
    - ``_probabilities(image)``, which returns a ``ProbabilityMap``, or an array with the classes
      of ``self.classes_`` last.

    An ``n_jobs`` parameter, if the subclass has one, spreads images through joblib, wherever
    the step stands in a pipeline.
    """

    @property
    def output_kind(self) -> type[BaseMap]:
        return ProbabilityMap if hasattr(self, "_probabilities") else LabelMap

    def transform(self, X: Any) -> np.ndarray:
        """Return lazy probability maps, or lazy label maps if the method has no probabilities."""
        if _has_probabilities(self):
            return self.predict_proba(X)
        return self._defer(self._check(X), "_segment", LabelMap)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return one lazy ``ProbabilityMap`` per image, as a 1-D object array."""
        return self._defer(self._check(X), "_probabilities", ProbabilityMap)

    def predict(self, X: Any) -> np.ndarray:
        """Return one ``LabelMap`` per image, on that image's grid, as a 1-D object array."""
        samples = self._check(X, copy=False)
        lazy = self._defer(samples, "_segment", LabelMap)
        results = map_jobs(
            _compute_labels,
            lazy,
            n_jobs=lazy[0]._n_jobs,
            description=type(self).__name__,
        )
        # Pointing back at the given source keeps a cohort's decoded files out of memory.
        return as_object_array(
            labels._replace(source=sample.source)
            for labels, sample in zip(results, samples, strict=True)
        )

    def _defer(self, samples: Sequence[BaseMap], method: str, kind: type[BaseMap]) -> np.ndarray:
        # Only a pipeline's last step loops over images, so n_jobs travels there on the maps.
        if (n_jobs := getattr(self, "n_jobs", None)) is not None:
            samples = [sample._replace(n_jobs=n_jobs) for sample in samples]
        return super()._defer(samples, method, kind)

    def _segment(self, image: Any) -> Any:
        if not hasattr(self, "_probabilities"):
            raise NotImplementedError(
                f"{type(self).__name__} must define _segment or _probabilities."
            )
        return self._run(self._probabilities, ProbabilityMap, image).argmax()

    def score(self, X: Any, y: Any) -> float:
        """Return the mean foreground Dice, or ``instance_f1`` if the step numbers objects."""
        return self._score(y, self.predict(X))

    def _score(self, y: Any, predicted: Any) -> float:
        return macro_average(Overlap.dice, count_overlaps(y, predicted))


def _compute_labels(labels: LabelMap) -> LabelMap:
    return labels.compute()._replace(source=None)
