"""Read files through SimpleITK, with errors that say the cause and not where ITK was built."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk


@contextmanager
def itk_errors(meaning: str) -> Iterator[None]:
    """Turn ITK's exception into a ValueError of one line that starts with ``meaning``."""
    try:
        yield
    except RuntimeError as error:
        # Its "Reason" is whichever errno was last set, by anything.
        lines = [line for line in str(error).splitlines() if line and "Reason:" not in line]
        cause = re.sub(r"^.*\(0x\w+\): |^\[nrrd\] \w+: ", "", lines[-1])
        raise ValueError(f"{meaning} ({cause}).") from error


def itk_name(path: Path) -> str:
    """Return the path as text. SimpleITK ends the process on a name that is not UTF-8."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise ValueError("its path is not UTF-8, which SimpleITK needs. Rename it.")
    return str(path)


def open_header(path: Path, image_io: str) -> sitk.ImageFileReader:
    """Return a reader that has read the header. Naming ITK's class makes the extension moot."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(itk_name(path))
    with itk_errors("it is truncated, damaged or of an unsupported kind"):
        reader.ReadImageInformation()
    if "complex" in sitk.GetPixelIDValueAsString(reader.GetPixelID()):
        raise ValueError("it holds complex numbers. Save their magnitude.")
    return reader


def read_voxels(reader: sitk.ImageFileReader) -> np.ndarray:
    """Decode the voxels, which run z, y, x, components."""
    with itk_errors("its voxels are truncated, damaged or in an unsupported encoding"):
        return sitk.GetArrayFromImage(reader.Execute())
