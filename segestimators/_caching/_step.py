"""Give a step a ``memory`` parameter."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from ..core import BaseImageEstimator, BaseMap, as_object_array
from ._store import open_memory, recall


def is_seeded(step: Any) -> bool:
    """Tell whether every fit draws the same numbers. Only then may a fit be recalled."""
    return isinstance(getattr(step, "random_state", 0), Integral)


class CachedResultsMixin(BaseImageEstimator):
    """Stores a step's result for each image. A recalled result runs none of the earlier steps.

    The step needs a ``memory`` parameter. The key covers all its other attributes, except those
    that its class lists in ``_not_deciding_results``.
    """

    memory: Any

    def _fit_through(self, method: str, X: Any, y: Any) -> Any:
        open_memory(self.memory)  # a bad value fails now, and not at the first prediction
        return super()._fit_through(method, X, y)

    def _defer(self, samples: Sequence[BaseMap], method: str, kind: type[BaseMap]) -> np.ndarray:
        results = super()._defer(samples, method, kind)
        if self.memory is None:
            return results
        return as_object_array(
            kind.lazy(partial(_recall_map, result, memory=self.memory), like=result)
            for result in results
        )


class CachedStepMixin(CachedResultsMixin):
    """Stores the fit too. All the step's fitted state needs names that end in ``_``."""

    def _fit_through(self, method: str, X: Any, y: Any) -> Any:
        is_cached = self.memory is not None and method == "_fit" and is_seeded(self)
        return super()._fit_through("_recall_fit" if is_cached else method, X, y)

    def _recall_fit(self, images: Any, labels: Any) -> None:
        def fit() -> dict[str, Any]:
            self._fit(images, labels)
            return {name: value for name, value in vars(self).items() if name.endswith("_")}

        self.__dict__.update(recall(self.memory, (clone(self), images.items, labels.items), fit))


class _Streamed(Exception):
    """Carries a map that is too large to hold, and so to store."""


def _recall_map(result: BaseMap, *, memory: Any) -> BaseMap:
    def compute() -> Any:
        opened = result._open()
        if opened.is_lazy:
            raise _Streamed(opened)
        return opened._content

    try:
        return result._replace(recipe=None, content=recall(memory, result, compute))
    except _Streamed as streamed:
        return streamed.args[0]
