"""Pair the images and labels in a folder."""

import os
import re
import unicodedata
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._formats import image_stem, is_one_series, list_folder
from ..core import Image, LabelMap, as_image, as_label_map, check_targets

_LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
_CHANNEL_FILE = re.compile(r"(.+)_(\d{4})")

ChannelFiles = Mapping[int, Path | None]  # by number; None where only other cases have that one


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
    cases = pair_files(*(root / part for part in layouts[0]))
    X = [open_case(name, files, channel_axis) for name, (files, _) in cases.items()]
    y = [as_label_map(file, mapping=mapping) for _, file in cases.values()]
    check_targets(y, X)
    return X, y


def part_of(folder: Path, part: Literal["images", "labels"]) -> Path:
    """Return the images' or labels' folder of a data set, or any other folder as it is."""
    inside = (folder / name for layout in _LAYOUTS for name in layout if name.startswith(part))
    return next((path for path in inside if path.is_dir()), folder)


def pair_files(image_folder: Path, label_folder: Path) -> dict[str, tuple[ChannelFiles, Path]]:
    """Return each labelled case's image files and label file, in name order. Warn of the rest."""
    left_out: list[Path] = []
    images, labels = (_files_by_name(folder, left_out) for folder in (image_folder, label_folder))
    places = {}
    for name, path in images.items():
        case, channel = (name, 0) if name in labels else case_and_channel(name)
        if case in labels and (case == name or case not in images):
            places[case, channel] = path
        else:
            left_out.append(path)
    cases = gather_channels(places)
    left_out += [path for name, path in labels.items() if name not in cases]

    listing = ", ".join(str(Path(*path.parts[-2:])) for path in sorted(left_out)[:20])
    listing += ", ..." if len(left_out) > 20 else ""
    if not cases:
        raise ValueError(
            f"No image in '{image_folder}' has a label file of its name in '{label_folder}'. "
            f"Found: {listing or 'no files'}."
        )
    if left_out:
        warnings.warn(
            f"Left out {len(left_out)} file(s) that have no partner of the same name or are not "
            f"images: {listing}.",
            UnpairedFilesWarning,
            stacklevel=3,
        )
    return {name: (cases[name], labels[name]) for name in sorted(cases)}


def case_and_channel(name: str) -> tuple[str, int]:
    """Split a name such as ``case_0001``. Any other name is channel 0 of its own case."""
    match = _CHANNEL_FILE.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)


def gather_channels(places: Mapping[tuple[str, int], Path]) -> dict[str, ChannelFiles]:
    """Group files, given by case and channel. Each case gets every channel that any has."""
    channels = sorted({channel for _, channel in places})
    return {case: {n: places.get((case, n)) for n in channels} for case, _ in places}


def _files_by_name(folder: Path, left_out: list[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    samples, others = list_folder(folder)
    left_out += others
    for path in samples:
        name = sample_name(path)
        if files.setdefault(name, path) != path:
            raise ValueError(f"'{files[name]}' and '{path}' have the same name. Remove one.")
    return files


def open_case(name: str, files: ChannelFiles, channel_axis: Any) -> Image:
    """Return one lazy image with the channels of all a case's files."""
    if missing := [channel for channel, file in files.items() if file is None]:
        raise ValueError(f"Case '{name}' lacks the channel file {name}_{missing[0]:04d}.")
    parts = [as_image(file, channel_axis=channel_axis) for file in files.values()]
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
