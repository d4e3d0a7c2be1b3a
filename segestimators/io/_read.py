"""Read single files."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from ..core import Image, LabelMap, as_image, as_label_map


def read_image(
    path: str | os.PathLike[str], *, channel_axis: int | Literal["auto"] | None = "auto"
) -> Image:
    """Read an image file or a folder of one DICOM series, with its geometry in millimetres.

    The formats are NIfTI, Analyze, MGZ, NRRD, MetaImage, DICOM, TIFF, PNG, JPEG, BMP and ``.npy``.
    Volumes in the first six run x, y, z; pictures and TIFF stacks end in rows, columns.

    Parameters
    ----------
    path : str or path
    channel_axis : int, None or "auto", default="auto"
        Overrides what the file says of its axes; None makes every axis spatial.
    """
    return as_image(path, channel_axis=channel_axis).compute()


def read_labels(
    path: str | os.PathLike[str], *, mapping: Mapping[Any, int] | None = None
) -> LabelMap:
    """Read a label file. A palette file gives its indices, and grey stored as RGB its greys.

    Parameters
    ----------
    path : str or path
    mapping : dict, optional
        Stored value or colour to label, such as ``{255: 1, 128: -1}``. Values that it does not
        list are kept; every colour must be listed.
    """
    return as_label_map(path, mapping=mapping).compute()
