"""Save a fitted model as one file, from which loading runs no code."""

import json
import os
import tempfile
import zipfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import skops.io
from sklearn.utils.validation import check_is_fitted

from .._runtime.files import replacing
from ._model_bounds import TREE
from ._model_names import resolve_names
from ._model_tree import Decoder, Encoder, Unsavable

FORMAT = 1
HEADER = "segestimators.json"  # beside skops' own members, so that any release can read it
_LARGEST_HEADER = 2**20


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, pipeline or search to one self-contained file, atomically.

    The file is loaded again before it replaces ``path``. Settings that belong to this machine are
    left out: ``memory``, ``checkpoint_dir`` and a net's ``callbacks`` load as None, and a CUDA
    ``device`` as "auto". An atlas model holds its training images and their file names.

    Parameters
    ----------
    model : fitted estimator
    path : str or path
        By convention it ends in ``.skops``.

    Raises
    ------
    TypeError
        If an attribute cannot be stored, such as a lambda. The message names it.

    Examples
    --------
    >>> from segestimators import IntensityNormalizer, make_phantoms
    >>> X, _ = make_phantoms(2, (16, 16))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(IntensityNormalizer().fit(X), f"{folder}/model.skops")
    ...     load_model(f"{folder}/model.skops").ndim_
    2
    """
    _save(model, path)


def reloaded(model: Any) -> Any:
    """Return the copy that ``save_model`` and ``load_model`` give, trusting the model's classes."""
    with tempfile.TemporaryDirectory() as folder:
        return _save(model, Path(folder, "model.skops"))


def _save(model: Any, path: str | os.PathLike[str]) -> Any:
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise TypeError(f"Call save_model(model, path) with a fitted estimator, not {model!r}.")
    check_is_fitted(model)
    encoder = Encoder()
    try:
        tree = encoder.encode(model, type(model).__name__)
    except Unsavable as error:
        raise TypeError(f"Cannot save {error.place}: {error}.") from None
    header = {
        "format": FORMAT,
        "versions": {name: version(name) for name in ("segestimators", "scikit-learn", "skops")},
        "names": encoder.names,
    }
    own = [name.removeprefix("import:") for name in encoder.names]
    with replacing(path) as partial, partial.open("w+b") as file:
        skops.io.dump(tree, file, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr(HEADER, json.dumps(header, indent=2))
        try:
            return _read(file, own)
        except ValueError as error:
            raise TypeError(f"Cannot save the model, as it would not load: {error}") from error


def load_model(path: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> Any:
    """Read a file written by ``save_model``, in this or an earlier release.

    It can hold only data, and the classes of this library, scikit-learn and installed plugins.

    Parameters
    ----------
    path : str or path
    trusted : list of classes, functions or "module.name" strings, default=()
        Other code that the model may use. The error for a file that needs some lists it.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, has a newer format, or uses untrusted code.
    ImportError
        If it needs a plugin or package that is not installed.
    """
    if isinstance(trusted, str | type) or not isinstance(trusted, Iterable):
        raise TypeError(f"trusted must be a list of classes, functions or names, got {trusted!r}.")
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(file, trusted)
        except (ValueError, ImportError) as error:
            kind = ImportError if isinstance(error, ImportError) else ValueError
            raise kind(f"Cannot load '{path}': {error}") from error


def is_model(path: Path) -> bool:
    """Tell whether ``save_model`` wrote this file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return HEADER in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def _read(file: BinaryIO, trusted: Iterable[Any]) -> Any:
    header = _read_header(file)
    named = resolve_names(header["names"], trusted)
    try:
        model = Decoder(named).decode(skops.io.load(file, trusted=[TREE, "numpy.dtype"]))
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can fail anywhere
        writers = ", ".join(f"{name} {number}" for name, number in header["versions"].items())
        raise ValueError(
            f"it is damaged, or needs the versions that wrote it ({writers}). "
            f"{type(error).__name__}: {error}"
        ) from error
    if not hasattr(model, "fit"):
        raise ValueError(f"it holds a {type(model).__name__}, not a model.")
    return model


def _read_header(file: BinaryIO) -> dict[str, Any]:
    file.seek(0)
    if file.read(2) != b"PK":
        raise ValueError("it was not written by save_model. Pickles and joblib files are not read.")
    try:
        with zipfile.ZipFile(file) as archive:
            is_ours = HEADER in archive.namelist()
            header = json.loads(archive.open(HEADER).read(_LARGEST_HEADER)) if is_ours else {}
        is_newer = is_ours and header["format"] > FORMAT
        if is_ours and not is_newer:
            for key in ("names", "versions"):
                header[key] = {name: str(value) for name, value in header[key].items()}
    except Exception as error:
        raise ValueError(f"it is truncated or damaged ({error}). Copy it again.") from error
    if not is_ours:
        raise ValueError("it is an archive, but was not written by save_model.")
    if is_newer:
        writer = header.get("versions", {}).get("segestimators", "?")
        raise ValueError(
            f"it has format {header['format']}, from segestimators {writer}, and this release "
            f"({version('segestimators')}) reads formats up to {FORMAT}. Upgrade segestimators."
        )
    return header
