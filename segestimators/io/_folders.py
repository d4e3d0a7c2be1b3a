"""Pair the images and labels in a folder."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._formats import image_stem, is_one_series, list_folder
from ..core import Image, LabelMap, as_image, as_label_map, check_targets

_LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
_CHANNEL_FILE = re.compile(r"(.+)_(\d{4})")


class UnpairedFilesWarning(UserWarning):
    """Some files in a folder were left out."""


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """List the samples in a folder, in name order, without decoding them.

    A sample is an image file or a sub-folder of DICOM files. Hidden files, the data files of
    detached headers and all else are skipped. A folder that holds only the slices of one DICOM
    series is itself the one sample.
    """
    root = Path(folder).expanduser()
    samples, _ = list_folder(root)
    return [Path(os.path.abspath(root))] if is_one_series(samples) else samples


def sample_name(path: str | os.PathLike[str]) -> str:
    """Return the name that pairs an image with its labels: the file's, without the extension.

    Examples
    --------
    >>> sample_name("scans/case.1.NII.GZ")
    'case.1'
    """
    return unicodedata.normalize("NFC", image_stem(Path(path)))  # macOS decomposes accents


def load_folder(
    folder: str | os.PathLike[str],
    *,
    mapping: Mapping[Any, int] | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
) -> tuple[list[Image], list[LabelMap]]:
    """List the labelled images in a folder, in name order, without decoding them.

    The folder holds ``images/`` and ``labels/``, or ``imagesTr/`` and ``labelsTr/`` as in the
    Medical Segmentation Decathlon and nnU-Net. Files are paired by name, whatever their
    extensions; ``case_0000``, ``case_0001`` and so on are the channels of ``case``. A sub-folder
    of DICOM files is one image. Hidden files are ignored, and files without a partner are
    reported in an ``UnpairedFilesWarning``.

    Parameters
    ----------
    folder : str or path
    mapping : dict, optional
        Stored label value or colour to label; see ``read_labels``.
    channel_axis : int, None or "auto", default="auto"
        See ``read_image``.

    Returns
    -------
    X : list of lazy Image
    y : list of lazy LabelMap
    """
    root = Path(folder).expanduser()
    layouts = [pair for pair in _LAYOUTS if all((root / part).is_dir() for part in pair)]
    if not layouts:
        raise FileNotFoundError(
            f"'{root}' must be a folder with images/ and labels/, or imagesTr/ and labelsTr/."
        )
    left_out: list[Path] = []
    images, labels = (_files_by_name(root / part, left_out) for part in layouts[0])

    cases: dict[str, dict[int, Path]] = defaultdict(dict)
    for name, path in images.items():
        match = _CHANNEL_FILE.fullmatch(name)
        if name in labels:
            cases[name][0] = path
        elif match and match[1] in labels and match[1] not in images:
            cases[match[1]][int(match[2])] = path
        else:
            left_out.append(path)
    left_out += [path for name, path in labels.items() if name not in cases]

    listing = ", ".join(str(path.relative_to(root)) for path in sorted(left_out)[:20])
    listing += ", ..." if len(left_out) > 20 else ""
    if not cases:
        raise ValueError(
            f"No image in '{root}' has a label file of its name. Found: {listing or 'no files'}."
        )
    if left_out:
        warnings.warn(
            f"Left out {len(left_out)} file(s) in '{root}' that have no partner of the same name "
            f"or are not images: {listing}.",
            UnpairedFilesWarning,
            stacklevel=2,
        )
    channels = sorted({channel for files in cases.values() for channel in files})
    X = [_open_case(name, cases[name], channels, channel_axis) for name in sorted(cases)]
    y = [as_label_map(labels[name], mapping=mapping) for name in sorted(cases)]
    check_targets(y, X)
    return X, y


def _files_by_name(folder: Path, left_out: list[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    samples, others = list_folder(folder)
    left_out += others
    for path in samples:
        name = sample_name(path)
        if files.setdefault(name, path) != path:
            raise ValueError(f"'{files[name]}' and '{path}' have the same name. Remove one.")
    return files


def _open_case(name: str, files: dict[int, Path], channels: list[int], channel_axis: Any) -> Image:
    if missing := [channel for channel in channels if channel not in files]:
        raise ValueError(f"Case '{name}' lacks the channel file {name}_{missing[0]:04d}.")
    parts = [as_image(files[channel], channel_axis=channel_axis) for channel in channels]
    if len(parts) == 1:
        return parts[0]
    n_channels = sum(part.n_channels for part in parts)
    return Image.lazy(partial(_stack_channels, parts), like=parts[0], n_channels=n_channels)


def _stack_channels(parts: list[Image]) -> Image:
    first = parts[0]
    aligned = [
        first.grid.align(
            np.moveaxis(part.channels(), 0, -1), part.grid, name=part.name, owner=first.name
        )
        for part in parts
    ]
    return Image(np.concatenate(aligned, axis=-1), channel_axis=-1)
