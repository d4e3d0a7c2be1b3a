"""What a ``memory`` parameter does: key a result by all that decides it, and store it."""

from ._code import describe_name
from ._digest import digest
from ._step import CachedResultsMixin, CachedStepMixin, is_seeded
from ._store import open_memory, recall

__all__ = [
    "CachedResultsMixin",
    "CachedStepMixin",
    "describe_name",
    "digest",
    "is_seeded",
    "open_memory",
    "recall",
]
