"""Find DICOM files, which often have no extension, by their first bytes."""

import re
from pathlib import Path

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")

_STORAGE = "1.2.840.10008.5.1.4.1.1."
# What lies beside the slices of a series, by the start of its SOP class.
_NOT_IMAGES = {
    "1.2.840.10008.1.3.10.": "a DICOMDIR index",
    _STORAGE + "9.": "a waveform",
    _STORAGE + "11.": "a presentation state",
    _STORAGE + "66.4.": "a segmentation object (DICOM SEG)",
    _STORAGE + "66.": "raw data, a registration or a surface",
    _STORAGE + "88.": "a report",
    _STORAGE + "104.": "a document",
    _STORAGE + "481.3.": "a set of contours (RTSTRUCT)",
    **{f"{_STORAGE}481.{number}.": "a radiotherapy plan or record" for number in range(4, 10)},
}


def is_hidden(path: Path) -> bool:
    """Tell whether the system or an unfinished write left this file."""
    return path.name.startswith(".") or path.name.lower() in ("thumbs.db", "desktop.ini")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def is_dicom(path: Path) -> bool:
    """Tell whether a file's extension or content says that it is DICOM."""
    if not path.is_file():
        return False
    return path.name.lower().endswith(DICOM_SUFFIXES) or _head(path)[128:132] == b"DICM"


def other_content(path: Path) -> str:
    """Say what a DICOM file holds in place of an image, or return an empty string."""
    match = re.search(rb"\x02\0\x02\0UI.\0([\d.]+)", _head(path), re.DOTALL)
    sop_class = f"{match[1].decode()}." if match else ""
    return next((kind for start, kind in _NOT_IMAGES.items() if sop_class.startswith(start)), "")


def dicom_images(folder: Path) -> list[Path]:
    """List a folder's DICOM images, looking into a lone sub-folder as in patient/study/series."""
    paths = [path for path in sorted(folder.iterdir()) if not is_hidden(path)]
    images = [path for path in paths if is_dicom(path) and not other_content(path)]
    inner = [path for path in paths if path.is_dir() and not path.is_symlink()]
    return dicom_images(inner[0]) if not images and len(inner) == 1 else images
