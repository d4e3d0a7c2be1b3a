"""NRRD and MetaImage, through SimpleITK.

A volume runs x, y, z, as in NIfTI, and a 2-D image rows, columns, as in PNG. So labels saved in
either of those lie on the grid that other tools see in the original.
"""

import math
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ._geometry import MILLIMETRES, affine_from_itk, affine_in_space, reversed_axes
from ._itk import itk_errors, itk_name, open_header, read_voxels
from ._objects import to_simpleitk
from ._stored import Stored
from ._text_header import TextHeader, read_text_header


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def open_image(path: Path, *, labels: bool) -> Stored:
    header = read_text_header(path)
    _check_header(header, _is_nrrd(path))
    reader = open_header(path, "NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    size, n_components = reader.GetSize(), reader.GetNumberOfComponents()
    spatial = size[::-1] if len(size) == 2 else size[:3]
    extra = tuple(length for length in (*size[3:], n_components) if length > 1)
    if len(extra) > 1:
        raise ValueError(f"its shape {size[:3] + extra} has two non-spatial axes. Save one volume.")
    if labels and extra and reader.HasMetaDataKey("Segment0_Layer"):
        raise ValueError("it holds overlapping segments. In 3D Slicer, export one label map.")

    def read() -> np.ndarray:
        _check_voxels(header, reader)
        values = read_voxels(reader)
        if len(size) > 2:
            values = values.transpose(*range(len(size))[::-1], *range(len(size), values.ndim))
        return values.reshape(spatial + extra)

    affine = affine_from_itk(reader.GetOrigin(), reader.GetSpacing(), reader.GetDirection())
    affine[:-1] *= _millimetres(header, len(spatial))[:, None]
    if len(size) == 2:
        affine = reversed_axes(affine, 2)
    return Stored(spatial + extra, read, bool(extra), affine=affine, x_last=len(size) == 2)


def _check_header(header: TextHeader, is_nrrd: bool) -> None:
    if ("encoding" if is_nrrd else "elementdatafile") not in header.fields:
        raise ValueError(f"it has no complete {'NRRD' if is_nrrd else 'MetaImage'} header.")
    if header.data_file is None:
        raise ValueError(
            "its header names a list of data files, or a pattern with '%'. Save it as one file."
        )
    if not header.data_file.is_file():
        raise ValueError(f"its data file '{header.data_file}' is missing. Keep the two together.")
    if header.fields.get("encoding", "").lower() in ("bz2", "bzip2"):
        raise ValueError("SimpleITK cannot decode bzip2. Save it with gzip or raw encoding.")


def _millimetres(header: TextHeader, ndim: int) -> np.ndarray:
    """Return the length of the unit along each world axis. ITK takes them all for millimetres."""
    stated = " ".join(header.fields.get(n, "") for n in ("spaceunits", "units", "distanceunits"))
    lengths = [MILLIMETRES[unit] for unit in re.findall(r'[^\s"]+', stated) if unit in MILLIMETRES]
    return np.resize(lengths or [1.0], ndim)


def _check_voxels(header: TextHeader, reader: sitk.ImageFileReader) -> None:
    """Refuse data that ITK would pad with zeros, or inflate without looking at its checksum."""
    assert header.data_file is not None
    fields, is_nrrd = header.fields, "encoding" in header.fields
    if is_nrrd:  # its reader does count the bytes
        if fields["encoding"].lower() in ("gz", "gzip") and not int(fields.get("lineskip", 0)):
            _inflated_size(header.data_file, header.offset)
        return
    start = max(header.offset, int(fields.get("headersize", 0)))
    item_size = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    if fields.get("binarydata", "True")[0] not in "Tt1":
        found = len(header.data_file.read_bytes()[start:].split())
    elif fields.get("compresseddata", "False")[0] in "Tt1":
        found = _inflated_size(header.data_file, start) // item_size
    else:
        found = (header.data_file.stat().st_size - start) // item_size
    expected = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    if found < expected:
        raise ValueError(f"it is truncated: it holds {found:,} of {expected:,} values.")


def _inflated_size(path: Path, start: int) -> int:
    inflater, size = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS), 0  # gzip or zlib
    with path.open("rb") as file:
        file.seek(start)
        while not inflater.eof and (chunk := file.read(2**15)):
            size += len(inflater.decompress(chunk))
    if not inflater.eof:
        raise ValueError("its compressed voxels are truncated or damaged.")
    return size


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    image = to_simpleitk(replace(stored, affine=affine_in_space(stored), x_last=stored.ndim == 2))
    with itk_errors("SimpleITK failed"):
        sitk.WriteImage(image, itk_name(path), useCompression=True)
