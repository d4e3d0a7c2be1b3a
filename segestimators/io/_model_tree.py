"""Turn a model into a tree of plain data for skops, and back.

Lists, dicts with string keys and leaves stand for themselves. Each tuple is a tag and its fields:
``("name", name)`` for a class or function, ``("object", name, state)``, or one of ``RECORDS``.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core import BaseImageEstimator
from ..registry import catalogue
from ._model_bounds import check_bounds, check_tree, is_tree
from ._model_names import BUILT_IN, name_of
from ._model_records import RECORDS
from ._model_state import rebuild, state_of, without_folders

_PLAIN = (type(None), bool, int, float, str, bytes, np.random.RandomState, np.random.Generator)
_LOSS_MODULES = ("_loss", "sklearn._loss._loss", "sklearn.linear_model._sgd_fast")
# Parameters whose strings may name something in a plugin.
_PLUGGED: dict[str, Any] = {
    "features": "features",
    "backend": "registration_backends",
    "method": "fusion_rules",
}


class Unsavable(TypeError):
    """A value has no stored form. ``place`` gathers the way to it, as the error rises."""

    place = ""


def _is_leaf(value: Any) -> bool:
    """Tell whether skops stores this value itself."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return not value.dtype.hasobject
    is_native = type(value) in _PLAIN or isinstance(value, np.dtype | np.ufunc)
    return is_native or is_tree(value) or type(value).__module__ in _LOSS_MODULES


def _has_string_keys(value: Any) -> bool:
    return type(value) is dict and all(type(key) is str for key in value)


class Encoder:
    """Makes the tree, and gathers in ``names`` each name that it uses with that name's plugin."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self._name_by_id: dict[int, str] = {}
        self._done: dict[int, tuple[Any, Any]] = {}  # holds the value, so that its id stays its own
        self._open: set[int] = set()

    def encode(self, value: Any, step: str = "") -> Any:
        """Return the tree for ``value``, which its owner reaches by ``step``."""
        if _is_leaf(value):
            return value
        if id(value) not in self._done:
            try:
                if id(value) in self._open:
                    raise Unsavable("it refers back to its owner")
                self._open.add(id(value))
                self._done[id(value)] = value, self._node(value)
            except TypeError as error:
                failure = error if isinstance(error, Unsavable) else Unsavable(str(error))
                failure.place = step + failure.place
                raise failure from None
        return self._done[id(value)][1]

    def _node(self, value: Any) -> Any:
        if type(value) is list:
            return [self.encode(item, f"[{index}]") for index, item in enumerate(value)]
        if _has_string_keys(value):
            return self._items(value, "[{!r}]")
        if isinstance(value, np.memmap):
            return self.encode(np.asarray(value))
        for tag, record in RECORDS.items():
            if record.matches(value):
                return tag, self.encode(record.take_apart(value))
        if inspect.ismethod(value):
            raise Unsavable("it is a bound method. Use a function at the top level of a module")
        if inspect.isclass(value) or inspect.isroutine(value):
            return "name", self._name(value)
        state = state_of(value)
        if isinstance(value, BaseImageEstimator):
            self._note_plugins(vars(value))
        fields = self._items(state, ".{}") if _has_string_keys(state) else self.encode(state)
        return "object", self._name(type(value)), fields

    def _items(self, mapping: dict[str, Any], step: str) -> dict[str, Any]:
        items = without_folders(mapping).items()
        return {key: self.encode(item, step.format(key)) for key, item in items}

    def _name(self, target: Any) -> str:
        if id(target) not in self._name_by_id:
            name, self.names[name] = name_of(target)
            self._name_by_id[id(target)] = name
        return self._name_by_id[id(target)]

    def _note_plugins(self, attributes: Mapping[str, Any]) -> None:
        """List plugins that are used only by name, so that loading can miss them at once."""
        for parameter in _PLUGGED.keys() & attributes.keys():
            kind, given = _PLUGGED[parameter], attributes[parameter]
            offered = catalogue(kind)
            for name in given if isinstance(given, list | tuple) else [given]:
                if isinstance(name, str) and name in offered:
                    plugins = offered.plugins(name)
                    if BUILT_IN not in plugins:
                        self.names[f"{kind}:{name}"] = plugins[0]


class Decoder:
    """Rebuilds a model from a tree that nobody vouches for, with only the given objects."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named = named
        self._done: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        """Return the value for ``node``. A node that occurs twice gives one shared value."""
        if id(node) not in self._done:
            self._done[id(node)] = self._value(node)
        return self._done[id(node)]

    def _value(self, node: Any) -> Any:
        if type(node) is list:
            return [self.decode(item) for item in node]
        if _has_string_keys(node):
            return without_folders({key: self.decode(item) for key, item in node.items()})
        if type(node) is tuple:
            return self._tagged(*node)
        if not _is_leaf(node):  # skops would also build estimators, which would go unchecked
            raise ValueError(f"it holds a bare {type(node).__name__}")
        if is_tree(node):
            check_tree(node)
        return node

    def _tagged(self, tag: str, *fields: Any) -> Any:
        if tag == "name":
            return self._named[fields[0]]
        if tag != "object":
            value = RECORDS[tag].rebuild(self.decode(*fields))
            if isinstance(value, dict):  # or a file could pass its folders as pairs
                value.update(without_folders(value))
            return value
        name, state = fields
        made = rebuild(self._named[name], self.decode(state))
        check_bounds(made, name)
        return made
