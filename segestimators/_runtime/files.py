"""Write a file so that its name never holds a part of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_KEPT_CHARACTERS = 48  # more than any extension, and short enough for any file system


@contextmanager
def replacing(path: str | os.PathLike[str], *, ending: str | None = None) -> Iterator[Path]:
    """Yield a path to write to, which replaces ``path`` if the block succeeds.

    It is a sibling with the same ending, unless given another, and hidden, so that a kill leaves
    nothing that looks like a result. The caller creates it, which gives it ordinary permissions.
    """
    path = Path(path).expanduser()
    partial = path.with_name(f".{secrets.token_hex(8)}-{ending or path.name[-_KEPT_CHARACTERS:]}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename in (partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if partial.exists():
            partial.unlink()
