"""NIfTI and Analyze, through nibabel."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.openers import ImageOpener

from ._geometry import affine_in_space
from ._stored import Stored

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the code of the spatial unit


def open_image(path: Path, *, labels: bool) -> Stored:
    image = _load(path)
    stored = from_nibabel(image, labels=labels)

    def read() -> np.ndarray:
        with ImageOpener(image.get_filename()) as file:
            image.dataobj.file_like = file
            values = stored.read()
            while file.read(2**20):  # gzip compares its checksum only at the very end
                pass
        return values

    return replace(stored, read=read)


def _load(path: Path) -> Any:
    if ".nii" in path.name[-7:].lower():  # nibabel.load would look for "a.Nii" as "a.nii"
        with ImageOpener(path) as file:
            start = file.read(nibabel.Nifti2Header.sizeof_hdr)
        for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
            if kind.header_class.may_contain_header(start):
                return kind.from_file_map({"image": nibabel.FileHolder(str(path))}, mmap=False)
        raise ValueError("it has no complete NIfTI header.")
    return nibabel.load(path, mmap=False)


def from_nibabel(image: Any, *, labels: bool) -> Stored:
    """Describe a nibabel image. Axes beyond the third hold channels."""
    spatial = tuple(int(length) for length in image.shape[:3])
    extra = tuple(int(length) for length in image.shape[3:] if length > 1)
    if len(extra) > 1:
        raise ValueError(f"its shape {image.shape} has two non-spatial axes. Save one volume.")
    colours = image.get_data_dtype().names or ()
    if colours:
        extra = (len(colours),)
    elif image.ndim == 5 and spatial[2] == 1 and extra:  # how NIfTI stores 2-D vector images
        spatial = spatial[:2]

    def read() -> np.ndarray:
        values = np.asanyarray(image.dataobj)
        if colours:
            values = np.stack([values[colour] for colour in colours], axis=-1)
        return values.reshape(spatial + extra)

    affine = None if image.affine is None else np.array(image.affine)
    if affine is not None and isinstance(image.header, nibabel.Nifti1Header):
        # get_xyzt_units raises on the junk that some programs leave in the unit of time.
        affine[:3] *= _MILLIMETRES.get(int(image.header["xyzt_units"]) % 8, 1)
        is_stated = [image.header[code] != 0 for code in ("qform_code", "sform_code")]
        if labels and not any(is_stated):  # nibabel's guess, LAS, would mirror them on an RAS image
            spacing = tuple(np.linalg.norm(affine[:3, : len(spatial)], axis=0))
            return Stored(spatial + extra, read, bool(extra), spacing)
        if all(is_stated) and not _forms_agree(image):
            name = image.get_filename() or "A NIfTI image"
            warnings.warn(f"{name}: qform and sform disagree; using the sform.", stacklevel=2)
    return Stored(spatial + extra, read, bool(extra), affine=affine)


def _forms_agree(image: Any) -> bool:
    with suppress(ValueError):  # its quaternion is no rotation
        return np.allclose(image.get_qform(), image.get_sform(), atol=0.01)
    return False


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    as_nifti(stored).to_filename(path)


def as_nifti(stored: Stored) -> Any:
    """Return a nibabel image with unscaled values and the same affine in both its forms."""
    values, affine = stored.read(), affine_in_space(stored)
    is_vector_slice = stored.ndim == 2 and stored.has_channels
    if is_vector_slice:
        values = values[:, :, None, None]
    image_class = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    # A fresh header with an explicit type: an inherited one would rescale the values.
    image = image_class(values, affine, dtype=values.dtype)
    image.header.set_xyzt_units("mm")
    image.set_sform(affine, code="scanner")
    image.set_qform(affine, code="scanner")
    if not np.allclose(image.get_qform(), affine, atol=1e-3):  # a qform cannot hold shear
        image.set_qform(None, code="unknown")
    if is_vector_slice:
        image.header.set_intent("vector")
    return image
