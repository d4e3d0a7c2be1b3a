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


class CachedStepMixin(BaseImageEstimator):
    """Stores a step's result for each image, and its fit if it learns from labels.

    The step needs a ``memory`` parameter, and names that end in ``_`` for all its fitted state.
    A recalled result runs none of the earlier steps.
    """

    memory: Any

    def _fit_through(self, method: str, X: Any, y: Any) -> Any:
        is_cached = open_memory(self.memory) is not None and self.requires_y and is_seeded(self)
        return super()._fit_through(
            "_recall_fit" if is_cached and method == "_fit" else method, X, y
        )

    def _recall_fit(self, images: Any, labels: Any) -> None:
        def fit() -> dict[str, Any]:
            self._fit(images, labels)
            return {name: value for name, value in vars(self).items() if name.endswith("_")}

        self.__dict__.update(recall(self.memory, (clone(self), images.items, labels.items), fit))

    def _defer(self, samples: Sequence[BaseMap], method: str, kind: type[BaseMap]) -> np.ndarray:
        results = super()._defer(samples, method, kind)
        if self.memory is None:
            return results
        return as_object_array(
            kind.lazy(partial(_recall_map, result, memory=self.memory), like=result)
            for result in results
        )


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
