"""What wrappers of one estimator, and groups of several, have in common."""

import copy
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from ..core import (
    BaseImageEstimator,
    BaseMap,
    BaseSegmenter,
    ProbabilityMap,
    as_object_array,
    leaf_steps,
    read_sample,
)


def unpack(images: Any, labels: Any) -> tuple[list[Any], list[Any] | None]:
    """Turn ``_fit``'s arguments back into ``X`` and ``y``, still uncomputed."""
    return images.items, None if labels is None else labels.items


def apply(estimator: Any, sample: BaseMap) -> Any:
    """Transform one sample, and run the recipe."""
    return read_sample(estimator.transform([sample])[0])


def fit(estimator: Any, X: Any, y: Any) -> Any:
    return estimator.fit(X, y)


def fit_transform(estimator: Any, X: Any, y: Any) -> np.ndarray:
    """Return the training output, which may be leave-one-out. Searches have none of their own."""
    if hasattr(estimator, "fit_transform"):
        return estimator.fit_transform(X, y)
    return estimator.fit(X, y).transform(X)


def known_classes(estimator: Any) -> np.ndarray:
    """Return the labels that a fitted step or pipeline learnt, if it learnt any."""
    learnt = [step.classes_ for step in leaf_steps(estimator) if hasattr(step, "classes_")]
    return learnt[-1] if learnt else np.array([], int)


def read_as(probabilities: ProbabilityMap, classes: np.ndarray, rows: slice) -> np.ndarray:
    """Read a block with a column for each of ``classes``, which include the map's own."""
    block = probabilities.read(rows)
    if len(probabilities.classes) == len(classes):
        return block
    widened = np.zeros((*block.shape[:-1], len(classes)), np.float32)
    widened[..., np.searchsorted(classes, probabilities.classes)] = block
    return widened


def _wraps_segmenter(wrapper: "BaseWrapper") -> bool:
    return hasattr(wrapper.estimator, "predict")


class BaseWrapper(BaseSegmenter):
    """Base class of steps that run another step or pipeline, their ``estimator`` parameter.

    A wrapper reads and gives the same kinds as that one, be it a segmenter or a transformer. As it
    stands it passes everything through. Override ``_fit(images, labels)``, which sets
    ``estimator_``, and ``_transform(sample)``. To keep training output such as ``AtlasRegistrar``'s
    leave-one-out, also define ``_fit_transform(images, labels)``.
    """

    estimator: Any
    estimator_: Any

    @property
    def input_kinds(self) -> Any:
        return leaf_steps(self.estimator)[0].input_kinds

    @property
    def output_kind(self) -> Any:
        return leaf_steps(getattr(self, "estimator_", self.estimator))[-1].output_kind

    @property
    def requires_y(self) -> bool:
        return any(step.requires_y for step in leaf_steps(self.estimator))

    @property
    def requires_seeds(self) -> bool:
        return leaf_steps(self.estimator)[0].requires_seeds

    @property
    def classes_(self) -> np.ndarray:
        return known_classes(self.estimator_)

    predict = available_if(_wraps_segmenter)(BaseSegmenter.predict)
    score = available_if(_wraps_segmenter)(BaseSegmenter.score)

    def transform(self, X: Any) -> np.ndarray:
        """Return one lazy map per image, of the kind that the wrapped estimator gives."""
        return self._defer(self._check(X), "_transform", self.output_kind)

    def _fit(self, images: Any, labels: Any) -> None:
        self.estimator_ = clone(self.estimator).fit(*unpack(images, labels))

    def _transform(self, sample: Any) -> Any:
        return apply(self.estimator_, sample)

    def _score(self, y: Any, predicted: Any) -> float:
        return leaf_steps(self.estimator_)[-1]._score(y, predicted)

    def _probabilities(self, sample: BaseMap) -> Any:
        return self._transform(sample)

    def _segment(self, sample: BaseMap) -> Any:
        result = self._run(self._transform, self.output_kind, sample)
        return result.argmax() if isinstance(result, ProbabilityMap) else result


class BaseGroup(BaseImageEstimator):
    """Gives each sample to several named members, and combines their results."""

    _members_parameter: str

    def _members(self) -> dict[str, Any]:
        given = getattr(self, self._members_parameter)
        if not isinstance(given, list | tuple):
            return {}
        named = [item if isinstance(item, tuple) else (_default_name(item), item) for item in given]
        totals, seen = Counter(name for name, _ in named), Counter[str]()
        members = {}
        for name, member in named:
            seen[name] += 1
            members[name if totals[name] == 1 else f"{name}-{seen[name]}"] = member
        return members

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with each member's as ``<name>__<parameter>``."""
        parameters = super().get_params(deep)
        for name, member in self._members().items() if deep else ():
            nested = member.get_params() if hasattr(member, "get_params") else {}
            parameters |= {name: member} | {f"{name}__{key}": nested[key] for key in nested}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. A member's name replaces that member."""
        if self._members_parameter in parameters:
            setattr(self, self._members_parameter, parameters.pop(self._members_parameter))
        members = self._members()
        if parameters.keys() & members.keys():
            replaced = [(name, parameters.pop(name, member)) for name, member in members.items()]
            setattr(self, self._members_parameter, replaced)
        return super().set_params(**parameters)

    @property
    def input_kinds(self) -> Any:
        if not (members := self._members()):
            raise ValueError(f"{self._members_parameter} must list at least one step or pipeline.")
        for name in members:
            if "__" in name or name in super().get_params(deep=False):
                raise ValueError(f"The member name '{name}' clashes with parameters. Rename it.")
        first, *others = (leaf_steps(member)[0].input_kinds for member in members.values())
        if not (shared := tuple(kind for kind in first if all(kind in own for own in others))):
            raise TypeError(
                f"The members of {type(self).__name__} read different kinds of map. Make each a "
                "pipeline from the same input, such as make_pipeline(FeatureExtractor(), SVC())."
            )
        return shared

    @property
    def requires_y(self) -> bool:
        members = self._members().values()
        return any(step.requires_y for member in members for step in leaf_steps(member))

    @property
    def requires_seeds(self) -> bool:
        return any(leaf_steps(member)[0].requires_seeds for member in self._members().values())

    def _fit(self, images: Any, labels: Any) -> None:
        self._fit_members(images, labels, fit)

    def _fit_transform(self, images: Any, labels: Any) -> np.ndarray:
        outputs = self._fit_members(images, labels, fit_transform)
        combine = copy.copy(self)._combine_lazy
        return as_object_array(
            self.output_kind.lazy(partial(combine, sample, parts), like=sample)
            for sample, *parts in zip(images.items, *outputs, strict=True)
        )

    def _fit_members(self, images: Any, labels: Any, method: Any) -> list[Any]:
        self.members_ = {name: clone(member) for name, member in self._members().items()}
        X, y = unpack(images, labels)
        return [method(member, X, y) for member in self.members_.values()]

    def _transform(self, sample: BaseMap) -> Any:
        return self._combine([apply(member, sample) for member in self.members_.values()], sample)

    def _combine_lazy(self, sample: BaseMap, parts: Sequence[BaseMap]) -> Any:
        opened = [read_sample(part) for part in parts]
        source = sample.source and read_sample(sample.source)
        return self._combine(opened, sample._replace(source=source))

    def _combine(self, parts: Sequence[Any], like: BaseMap) -> Any:
        raise NotImplementedError


def _default_name(member: Any) -> str:
    last = member[-1] if isinstance(member, Pipeline) else member
    return type(last).__name__.lower()
