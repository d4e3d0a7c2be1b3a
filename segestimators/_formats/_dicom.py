"""DICOM files and series. SimpleITK decodes each file, and the slices are stacked here.

Its series reader picks one of several series, smooths over gaps, drops a gantry's tilt and casts
every slice to the first one's type. A volume runs x, y, z and a lone slice rows, columns.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ._dicom_elements import (
    BIG_ENDIAN,
    ORIENTATION,
    PIXEL_SPACING,
    POSITION,
    RUN_LENGTH,
    read_elements,
)
from ._dicom_files import dicom_images, other_content
from ._geometry import affine_from_itk, reversed_axes
from ._itk import open_header, read_voxels
from ._stored import Stored

POSITION_TOLERANCE = 0.1  # in slice steps: some scanners round positions to 0.1 mm

_SERIES, _DESCRIPTION, _PHOTOMETRIC = "0020|000e", "0008|103e", "0028|0004"
_DETECTOR_SPACING, _BITS = "0018|1164", "0028|0100"


class _File:
    """The header of one DICOM image, with lengths in LPS."""

    def __init__(self, path: Path) -> None:
        if kind := other_content(path):
            raise ValueError(
                f"it holds {kind}, not an image. Convert any labels in it to NIfTI or NRRD."
            )
        self.path, self.elements = path, read_elements(path)
        self.reader = open_header(path, "GDCMImageIO")
        *size, self.n_frames = self.reader.GetSize()
        n_colours = self.reader.GetNumberOfComponents()
        self.size, self.channels = tuple(size), (n_colours,) * (n_colours > 1)
        stated = [self.numbers(tag)[::-1] for tag in (PIXEL_SPACING, _DETECTOR_SPACING)]
        stated = [spacing for spacing in stated if len(spacing) == 2 and spacing.all()]
        spacing = stated[0] if stated else np.array(self.reader.GetSpacing()[:2])
        self.has_geometry = bool(stated or self.text(POSITION) or (spacing != 1).any())
        self.steps = np.reshape(self.reader.GetDirection(), (3, 3))
        if len(orientation := self.numbers(ORIENTATION)) == 6:
            along, down = orientation.reshape(2, 3)
            self.steps = np.column_stack([along, down, np.cross(along, down)])
        self.steps = self.steps * [*spacing, self.reader.GetSpacing()[2]]
        position = self.numbers(POSITION)
        self.origin = position if len(position) == 3 else np.array(self.reader.GetOrigin())

    def text(self, tag: str) -> str:
        return self.reader.GetMetaData(tag).strip(" \0") if self.reader.HasMetaDataKey(tag) else ""

    def numbers(self, tag: str) -> np.ndarray:
        return _numbers(self.text(tag))

    def frames(self) -> np.ndarray:
        """Decode the pixels, unless GDCM is known to get them wrong without saying so."""
        bits, syntax = int(self.text(_BITS) or 8), self.elements.syntax
        is_deep_colour = bits > 8 and self.text(_PHOTOMETRIC).startswith(("RGB", "YBR"))
        if (syntax == BIG_ENDIAN and bits > 16) or (syntax == RUN_LENGTH and is_deep_colour):
            raise ValueError(
                f"SimpleITK misreads {bits}-bit pixels in transfer syntax {syntax}. "
                "Convert it to uncompressed little-endian DICOM."
            )
        found = self.elements.n_pixel_bytes
        if found is not None and found < math.prod(self.reader.GetSize()) * bits // 8:
            raise ValueError(f"'{self.path.name}' holds fewer pixels than its header states.")
        with _naming_slice(self.path):
            return read_voxels(self.reader)


@contextmanager
def _naming_slice(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"'{path.name}': {error}") from error


def _numbers(text: str) -> np.ndarray:
    return np.array(text.replace("\\", " ").split(), dtype=float)


def _open_files(path: Path) -> list[_File]:
    if not path.is_dir():
        return [_File(path)]
    files = []
    for image in dicom_images(path):
        with _naming_slice(image):
            files.append(_File(image))
    if not files:
        raise ValueError(
            "a folder must hold the files of one DICOM series, and this has none. "
            "For a folder of samples, use load_folder or list_images."
        )
    return files


def holds_one_series(paths: list[Path]) -> bool:
    """Tell whether the files are slices of one series, each at its own place."""
    series, positions = set(), set()
    for path in paths:
        try:
            file = _File(path)
        except ValueError:  # reported when the sample is read
            continue
        series.add(file.text(_SERIES))
        positions.add(file.text(POSITION))
        if len(series) > 1 or file.n_frames > 1:
            return False
    return len(positions) > 1


def open_image(path: Path, *, labels: bool) -> Stored:
    files = _open_files(path)
    first = files[0]
    if labels and first.text(_PHOTOMETRIC) == "MONOCHROME1":
        raise ValueError("it is MONOCHROME1, whose values are read inverted. Save labels as NIfTI.")
    if len(files) > 1:
        _check_one_series(files)
        positions = np.array([file.origin for file in files])
        names = [f"'{file.path.name}'" for file in files]
        order, origin, steps = _stack(positions, first.steps, names)
    else:
        order, origin, steps = _stack_frames(first)
    affine = affine_from_itk(origin, 1, steps)
    is_stated = first.has_geometry or origin.any() or len(order) > 1
    is_flat = len(order) == 1

    def read() -> np.ndarray:
        # Each file has its own rescale slope, and so its own type.
        frames = [frame for file in files for frame in file.frames()]
        return frames[0] if is_flat else np.stack([frames[i] for i in order]).swapaxes(0, 2)

    return Stored(
        (first.size[::-1] if is_flat else (*first.size, len(order))) + first.channels,
        read,
        bool(first.channels),
        affine=(reversed_axes(affine, 2) if is_flat else affine) if is_stated else None,
        x_last=is_flat,
    )


def _check_one_series(files: list[_File]) -> None:
    first, counts = files[0], Counter(file.text(_SERIES) for file in files)
    if len(counts) > 1:
        examples = {file.text(_SERIES): file for file in files[::-1]}
        listing = "; ".join(
            f"{examples[series].text(_DESCRIPTION) or 'unnamed'!r} with {count} file(s), such as "
            f"'{examples[series].path.name}'"
            for series, count in counts.most_common(4)
        )
        raise ValueError(
            f"it mixes {len(counts)} DICOM series ({listing}). Give each a folder of its own."
        )
    for file in files:
        if file.n_frames > 1 or not file.text(POSITION):
            raise ValueError(
                f"'{file.path.name}' is not one slice with a position, so the files make no "
                "volume. Pass them one by one."
            )
        is_parallel = np.allclose(
            file.steps[:, :2], first.steps[:, :2], atol=1e-3 * np.abs(first.steps[:, :2]).max()
        )
        if (file.size, file.channels) != (first.size, first.channels) or not is_parallel:
            raise ValueError(
                f"'{file.path.name}' and '{first.path.name}' differ in size, spacing or "
                "orientation. Move out the one that is no slice of the volume, such as a localizer."
            )


def _stack(
    positions: np.ndarray, steps: np.ndarray, names: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the slices' order, the origin, and each axis' step, which a tilted gantry shears."""
    normal = np.cross(steps[:, 0], steps[:, 1])
    heights = positions @ normal / np.linalg.norm(normal)
    order = np.argsort(heights, kind="stable")
    positions, distances = positions[order], np.diff(heights[order])

    def neighbours(index: np.intp) -> str:
        return f"{names[order[index]]} and {names[order[index + 1]]}"

    if distances.min() <= 1e-3 * distances.max():
        raise ValueError(
            f"{neighbours(distances.argmin())} lie at the same position. Keep one copy, echo or "
            "time point of each slice."
        )
    step = (positions[-1] - positions[0]) / (len(order) - 1)
    errors = np.linalg.norm(positions - positions[0] - np.outer(range(len(order)), step), axis=1)
    if errors.max() > POSITION_TOLERANCE * np.linalg.norm(step):
        if np.ptp(distances) < POSITION_TOLERANCE * distances.min():
            raise ValueError(
                f"its slices do not lie on an even, straight line: {names[order[errors.argmax()]]} "
                f"is {errors.max():.4g} mm off. Resample the series onto a regular grid."
            )
        raise ValueError(
            f"its slices have a gap: {neighbours(distances.argmax())} are {distances.max():.4g} mm "
            f"apart, and others {distances.min():.4g} mm. Restore the missing slices, or resample "
            "the series onto a regular grid."
        )
    return order, positions[0], np.column_stack([steps[:, :2], step])


def _stack_frames(file: _File) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like ``_stack``, for the frames of one file."""
    by_frame = {
        tag: np.array([_numbers(text) for text in texts])
        for tag, texts in file.elements.by_frame.items()
    }
    positions = by_frame.pop(POSITION, np.empty((0, 3)))
    if any(not np.allclose(values, values[:1], atol=1e-4) for values in by_frame.values()):
        raise ValueError(
            "its frames differ in orientation, spacing or rescaling. Convert it to NIfTI, "
            "for example with dcm2niix."
        )
    if file.n_frames == 1 or len(positions) != file.n_frames:
        return np.arange(file.n_frames), file.origin, file.steps
    steps = file.steps.copy()
    if PIXEL_SPACING in by_frame:
        steps[:, :2] *= by_frame[PIXEL_SPACING][0, ::-1] / np.linalg.norm(steps[:, :2], axis=0)
    return _stack(positions, steps, [f"frame {i + 1}" for i in range(file.n_frames)])
