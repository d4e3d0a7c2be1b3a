"""Choose a format, find the files of a sample, name them in errors, and write atomically."""

import importlib
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from .._runtime.files import replacing
from ._dicom_files import DICOM_SUFFIXES, dicom_images, is_dicom, is_hidden, other_content
from ._stored import Stored
from ._text_header import read_text_header
from ._trailer import append_geometry, with_appended_geometry

MAX_VALUES = 2**32

# Longer endings come before the shorter ones that they contain.
_MODULES = {
    **dict.fromkeys([".nii.gz", ".nii", ".hdr", ".img", ".hdr.gz", ".img.gz"], "_nifti"),
    **dict.fromkeys([".mgz", ".mgh"], "_mgh"),
    **dict.fromkeys([".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd"], "_nrrd_meta"),
    **dict.fromkeys(DICOM_SUFFIXES, "_dicom"),
    **dict.fromkeys([".ome.tif", ".ome.tiff", ".tif", ".tiff"], "_tiff"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], "_raster"),
    ".npy": "_npy",
}
_WITHOUT_AFFINE = ("_tiff", "_raster", "_npy")
_PAIRED = {".hdr": ".img", ".hdr.gz": ".img.gz"}
_PAIRED |= {data: header for header, data in _PAIRED.items()}
# Formats of two files, which no system replaces in one step, and their forms in one file.
_ATTACHED = {".mhd": ".mha", ".nhdr": ".nrrd", **dict.fromkeys(_PAIRED, ".nii.gz")}


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _MODULES if path.name.lower().endswith(suffix)), "")


def image_stem(path: Path) -> str:
    """Return the file's name without its image extension."""
    return path.name[: len(path.name) - len(_suffix(path))]


def _module_name(path: Path) -> str | None:
    suffix = _suffix(path)
    if path.is_dir() or (suffix in ("", ".img") and is_dicom(path)):
        return "_dicom"
    return _MODULES.get(suffix)


def _format(name: str | None) -> ModuleType:
    if name is None:
        raise ValueError(f"its extension is not one of {', '.join(_MODULES)}.")
    return importlib.import_module(f".{name}", __package__)


def _partner(path: Path) -> Path:
    """Return the other half of an .hdr and .img pair."""
    suffix = _PAIRED[_suffix(path)]
    return path.with_name(image_stem(path) + (suffix.upper() if path.suffix.isupper() else suffix))


def sample_files(path: Path) -> list[Path]:
    """Return the files that hold a sample: a series' slices, or a file and its companion."""
    if path.is_dir():
        return dicom_images(path)
    companion = None
    if _suffix(path) in _PAIRED:
        companion = _partner(path)
    elif _MODULES.get(_suffix(path)) == "_nrrd_meta":
        companion = read_text_header(path).data_file
    return [path, companion] if companion and companion != path and companion.exists() else [path]


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return a folder's samples, and what else it holds besides hidden files and companions."""
    samples: list[Path] = []
    others: list[Path] = []
    companions: set[Path] = set()
    for path in sorted(folder.iterdir()):
        if is_hidden(path) or path in companions:
            continue
        is_sample = bool(_suffix(path))
        with suppress(OSError):  # one unreadable file is reported when it is read, if it is wanted
            if path.is_dir():
                is_sample = bool(dicom_images(path))
            elif _module_name(path) == "_dicom":
                is_sample = not other_content(path)
            else:
                companions.update(sample_files(path)[1:])
        (samples if is_sample else others).append(path)
    return [p for p in samples if p not in companions], [p for p in others if p not in companions]


def is_one_series(samples: list[Path]) -> bool:
    """Tell whether the samples of a folder are in fact the slices of one DICOM volume."""
    are_dicom = all(path.is_file() and _module_name(path) == "_dicom" for path in samples)
    return len(samples) > 1 and are_dicom and _format("_dicom").holds_one_series(samples)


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
        name = _module_name(path)
        if name == "_nifti" and _suffix(path) in _PAIRED and not _partner(path).exists():
            raise ValueError(f"its other half '{_partner(path)}' is missing.")
        stored = _format(name).open_image(path, labels=labels)
        if math.prod(stored.shape) > MAX_VALUES:
            raise ValueError(
                f"its shape {stored.shape} exceeds the limit of {MAX_VALUES:,} values. "
                "Split it into tiles."
            )
        if name in _WITHOUT_AFFINE:
            stored = with_appended_geometry(path, stored)

    def read() -> np.ndarray:
        with _naming("read", path):
            return stored.read()

    return replace(stored, read=read)


def write_file(path: Path, stored: Stored, *, labels: bool) -> None:
    """Write an image so that ``path`` never holds a partial file."""
    suffix = _suffix(path)
    with _naming("write", path):
        if suffix in _ATTACHED:
            raise ValueError(
                "a header and its data file cannot be replaced in one step. "
                f"Save as {_ATTACHED[suffix]}, which holds both."
            )
        if suffix in DICOM_SUFFIXES:
            raise ValueError("DICOM is only read. Save as .nii.gz, which keeps the grid.")
        name = _MODULES.get(suffix)
        writer = _format(name)
        with replacing(path, ending=suffix) as partial:
            partial.touch()  # ITK would not say that the folder is missing or read-only
            writer.write_image(partial, stored, labels=labels)
            if name in _WITHOUT_AFFINE and _loses_geometry(name, stored):
                append_geometry(partial, stored)


def _loses_geometry(name: str, stored: Stored) -> bool:
    if name == "_tiff":  # which reads a stack of one slice as a picture
        return stored.affine is not None or (stored.ndim == 3 and stored.shape[0] == 1)
    is_stated = stored.affine is not None or stored.spacing is not None
    return is_stated or (stored.x_last and name == "_npy")
