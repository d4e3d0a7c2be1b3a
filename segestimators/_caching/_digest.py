"""Digest maps and estimators by voxels, fitted state and code, and never by path.

A lazy map counts as its recipe, down to the decoded voxels of the images that it starts from. So
the key of a feature map costs no filtering.
"""

import copyreg
import hashlib
import weakref
from collections.abc import Iterator
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..core import BaseImageEstimator, BaseMap, Image
from ._code import describe_code, describe_name

_NAMING_CODE = ("features", "backend", "method")  # parameters whose strings come from plugins
_snapshots: dict[int, bytes] = {}


def digest(value: Any) -> str:
    """Return a key that is equal for equal contents, in any process."""
    return _Digester()(value).hex()


class _Digester:
    """Unlike ``joblib.hash``, it ignores memory layout and which equal objects are identical."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}  # holding the object keeps its id its own

    def __call__(self, value: Any) -> bytes:
        if value is None or type(value) in (bool, int, float, complex, str):
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"a cycle"
            kind = np.ndarray if isinstance(value, np.memmap) else type(value)  # as in workers
            total = hashlib.sha256(kind.__name__.encode())
            for part in self._bytes(value):
                total.update(part)
            self._known[id(value)] = value, total.digest()
        return self._known[id(value)][1]

    def _bytes(self, value: Any) -> Iterator[Any]:
        if isinstance(value, bytes):
            yield value
        elif type(value) in (np.ndarray, np.memmap) and value.dtype.kind in "biufc":
            yield self((value.dtype.str, value.shape))
            yield np.ascontiguousarray(value).data
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self, value))
        elif isinstance(value, MethodType) and isinstance(value.__self__, BaseImageEstimator):
            yield self(value.__name__) + self._snapshot(value.__self__)
        else:
            yield from map(self, _parts(value))

    def _snapshot(self, step: BaseImageEstimator) -> bytes:
        """Digest once the copy of a step that recipes are bound to, which never changes."""
        if id(step) not in _snapshots:
            _snapshots[id(step)] = self(step)
            weakref.finalize(step, _snapshots.pop, id(step), None)
        return _snapshots[id(step)]


def _parts(value: Any) -> Any:
    """Return the simpler values that make up one."""
    if type(value) in (list, tuple):
        return value
    if type(value) is dict:
        return value.items()
    if isinstance(value, np.ndarray) and value.dtype.names:  # the padding of records is arbitrary
        return [(name, value[name]) for name in value.dtype.names]
    if isinstance(value, BaseMap):
        return _map_parts(value)
    if isinstance(value, BaseEstimator):
        unused = getattr(type(value), "_not_deciding_results", ())
        state = {key: part for key, part in vars(value).items() if key not in unused}
        return [type(value), _settings(state), _named_code(value)]
    if isinstance(value, partial):
        return [value.func, value.args, _settings(value.keywords)]
    if isinstance(value, FunctionType | type):
        return describe_code(value, whole_closure=True)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, ModuleType):
        return [value.__name__]
    reduce = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # a compiled function
        return [getattr(value, "__module__", None), reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _settings(named: dict[str, Any]) -> list[tuple[str, Any]]:
    return sorted(item for item in named.items() if _has_effect(*item))


def _has_effect(name: str, value: Any) -> bool:
    if name == "memory":
        return isinstance(value, Number)  # some other kind of memory, such as an optimiser's
    # While a pipeline fits, scikit-learn hangs a unique callback context on each step.
    return name not in ("n_jobs", "verbose") and not (name.startswith("_") and "callback" in name)


def _named_code(step: Any) -> list[Any]:
    if not isinstance(step, BaseImageEstimator):
        return []
    chosen = [getattr(step, parameter, None) for parameter in _NAMING_CODE]
    names = [n for one in chosen for n in (one if isinstance(one, list | tuple) else [one])]
    return [describe_name(name) for name in names if isinstance(name, str)]


def _map_parts(sample: Any) -> list[Any]:
    place = [sample.grid, sample.seeds, sample.mask]
    if _is_derived(sample._recipe):
        return [*place, sample._recipe]
    opened = sample._open()
    content = opened._content
    if opened.is_lazy:  # a function of rows, in the first field
        content = [content[1:], *(digest(block) for _, block in opened.blocks())]
    # A digester of their own, so that a cohort's voxels are not all held at once.
    return [*place, digest(content), None if isinstance(opened, Image) else opened.source]


def _is_derived(recipe: Any) -> bool:
    """Tell our recipes that work on other maps from those that may read a file."""
    function = getattr(recipe, "func", recipe)
    inputs = getattr(recipe, "args", [getattr(recipe, "__self__", None)])
    is_ours = str(getattr(function, "__module__", "")).startswith("segestimators.")
    return is_ours and any(isinstance(value, BaseMap) for value in inputs)
