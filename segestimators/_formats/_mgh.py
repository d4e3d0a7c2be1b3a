"""FreeSurfer's MGZ and MGH, through nibabel."""

from pathlib import Path

import nibabel
import numpy as np

from ._geometry import affine_in_space
from ._nifti import open_image
from ._stored import Stored

__all__ = ["open_image", "write_image"]


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    if stored.ndim != 3:
        raise ValueError("the format holds only volumes. Save a 2-D image as .nii.gz.")
    values = stored.read()
    if values.dtype.name not in ("uint8", "int16"):
        converted = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        if values.dtype.kind != "f" and not np.array_equal(converted, values):
            raise ValueError("the format holds signed integers of up to 32 bits. Save as .nii.gz.")
        values = converted
    if values.shape[3:] == (1,):
        values = values[..., 0]
    nibabel.MGHImage(values, affine_in_space(stored)).to_filename(path)
