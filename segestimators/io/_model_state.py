"""Take an object's attributes for a saved model, and give them to a new object."""

import copyreg
import inspect
from collections.abc import Iterator
from numbers import Number
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.neighbors import BallTree, KDTree

from ..core import BaseImageEstimator

# Caches and checkpoints are pickles, so a file that chose their folder could run code.
_FOLDERS = ("memory", "checkpoint_dir")
_SEARCH_TREES = {"ball_tree": BallTree, "kd_tree": KDTree}


def without_folders(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Blank each folder setting among attributes, or in a search's parameter grid or results."""
    return {
        key: _blank(value) if str(key).rpartition("__")[2] in _FOLDERS else value
        for key, value in mapping.items()
    }


def _blank(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_blank(item) for item in value]
    return value if isinstance(value, Number) else None  # a number is some other kind of memory


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def state_of(value: Any) -> Any:
    """Return all that is needed to rebuild an object, without what belongs to this machine."""
    kind = type(value)
    if _is_named_tuple(kind):
        return value._asdict()
    # skorch's own state holds its weights as a pickle.
    is_skorch = any(base.__module__.startswith("skorch.") for base in kind.__mro__)
    try:
        make, arguments, state, *items = value.__reduce_ex__(2)
        is_plain = make is vars(copyreg)["__newobj__"] and arguments == (kind,) and not any(items)
    except (TypeError, ValueError):
        is_plain = False
    if is_skorch or not is_plain or not (hasattr(kind, "__setstate__") or _is_mapping(state)):
        raise TypeError(
            f"a {kind.__module__}.{kind.__qualname__} is not plain data. Keep numbers, strings, "
            "arrays, lists, dicts and estimators there"
        )
    if not isinstance(state, dict):
        return state
    state = {key: item for key, item in state.items() if key != "_skl_callbacks"}
    if "_fit_method" in state and isinstance(state.get("_tree"), KDTree | BallTree):
        state["_tree"] = None
    if isinstance(state.get("cv"), Iterator):  # cv=splitter.split(...), which fit has used up
        state["cv"] = []
    if kind.__name__.endswith("MetadataRequest") and hasattr(state.get("owner"), "get_params"):
        state["owner"] = type(state["owner"]).__name__  # a cycle, which only messages read
    if isinstance(value, BaseImageEstimator):
        if "checkpoint_dir" in state and "callbacks" in state:  # a net's, used only in training
            state["callbacks"] = None
        if str(state.get("device")).startswith("cuda"):
            state["device"] = "auto"
    return state


def _is_mapping(state: Any) -> bool:
    return state is None or isinstance(state, dict)


def rebuild(kind: Any, state: Any) -> Any:
    """Make an object with the given attributes, without calling its ``__init__``."""
    if _is_named_tuple(kind):
        return kind(**state)
    made = kind.__new__(kind)
    if isinstance(made, BaseEstimator) and isinstance(state, dict):
        state = _later_parameters(kind, state) | state
    if state is not None and hasattr(kind, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        vars(made).update(state)
    if isinstance(made, BaseEstimator):  # its state need not have come as a dict
        vars(made).update(without_folders(vars(made)))
    if isinstance(state, dict) and state.get("_fit_method") in _SEARCH_TREES:
        # Building a neighbour search again is quick, and leaves no stored index to check.
        made._tree = _SEARCH_TREES[made._fit_method](
            made._fit_X, made.leaf_size, made.effective_metric_, **made.effective_metric_params_
        )
    return made


def _later_parameters(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults of parameters that the class gained after the file was written."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(kind).parameters.items()
        if name not in state and parameter.default is not parameter.empty
    }
