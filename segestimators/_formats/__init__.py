"""Readers and writers of image files, and converters of other libraries' images.

Everything here speaks plain arrays, with lengths in millimetres.
"""

from ._files import (
    MAX_VALUES,
    image_stem,
    is_one_series,
    list_folder,
    open_file,
    sample_files,
    write_file,
)
from ._geometry import itk_geometry
from ._objects import from_object, to_ants, to_nibabel, to_simpleitk
from ._stored import Stored

__all__ = [
    "MAX_VALUES",
    "Stored",
    "from_object",
    "image_stem",
    "is_one_series",
    "itk_geometry",
    "list_folder",
    "open_file",
    "sample_files",
    "to_ants",
    "to_nibabel",
    "to_simpleitk",
    "write_file",
]
