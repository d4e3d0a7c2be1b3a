"""Keep results in a ``joblib.Memory``, whose writes are safe among processes."""

import os
import pickle
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle
from sklearn.utils.validation import check_memory

from ._digest import digest

T = TypeVar("T")


def open_memory(memory: Any) -> Any:
    """Turn a ``memory`` parameter into a ``joblib.Memory``, or None."""
    if isinstance(memory, str | os.PathLike):
        memory = os.path.expanduser(memory)
    return None if memory is None else check_memory(memory)


def recall(memory: Any, inputs: Any, compute: Callable[[], T]) -> T:
    """Return ``compute()``, or its stored result. ``inputs`` must hold all that decides it."""
    if memory is None:
        return compute()
    entry, key = open_memory(memory).cache(_entry, ignore=["compute"]), digest(inputs)
    stored = entry(key, compute)
    # joblib recomputes an entry that it cannot parse, but would not notice changed voxels.
    if stored[0] != zlib.crc32(stored[1]):
        stored, _ = entry.call(key, compute)
    return pickle.loads(stored[1])


def _entry(key: str, compute: Callable[[], Any]) -> tuple[int, bytes]:
    pickled = cloudpickle.dumps(compute())
    return zlib.crc32(pickled), pickled
