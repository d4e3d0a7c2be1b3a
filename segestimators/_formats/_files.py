"""Choose a format by file name, name the file in errors, and write atomically."""

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from .._runtime.files import replacing
from ._stored import Stored

MAX_VALUES = 2**32

_MODULES = {
    ".nii.gz": "_nifti",
    ".nii": "_nifti",
    ".ome.tif": "_tiff",
    ".ome.tiff": "_tiff",
    ".tif": "_tiff",
    ".tiff": "_tiff",
    ".png": "_raster",
    ".jpg": "_raster",
    ".jpeg": "_raster",
}


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _MODULES if path.name.lower().endswith(suffix)), "")


def has_image_suffix(path: Path) -> bool:
    """Tell whether the name is that of a supported image file."""
    return bool(_suffix(path))


def image_stem(path: Path) -> str:
    """Return the file's name without its image extension."""
    return path.name[: len(path.name) - len(_suffix(path))]


def _format(path: Path) -> ModuleType:
    if not has_image_suffix(path):
        raise ValueError(f"its extension is not one of {', '.join(_MODULES)}.")
    return importlib.import_module(f".{_MODULES[_suffix(path)]}", __package__)


@contextmanager
def _naming(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own exceptions for a damaged file
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise ValueError(f"Cannot {action} '{path}': {error}") from error


def open_file(path: Path, *, labels: bool) -> Stored:
    """Read a file's header. With ``labels``, palette indices are kept in place of colours."""
    with _naming("read", path):
        path.stat()
        stored = _format(path).open_image(path, labels=labels)
        if math.prod(stored.shape) > MAX_VALUES:
            raise ValueError(
                f"its shape {stored.shape} exceeds the limit of {MAX_VALUES:,} values. "
                "Split it into tiles."
            )

    def read() -> np.ndarray:
        with _naming("read", path):
            return stored.read()

    return replace(stored, read=read)


def write_file(path: Path, stored: Stored, *, labels: bool) -> None:
    """Write an image so that ``path`` never holds a partial file."""
    path = path.expanduser()
    with _naming("write", path), replacing(path) as partial:
        _format(path).write_image(partial, stored, labels=labels)
