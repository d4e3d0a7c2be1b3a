"""Images held by nibabel, SimpleITK, ANTs and Pillow. Each keeps its library's array order."""

import sys
from typing import Any

import numpy as np

from .._runtime.extras import import_extra
from ._geometry import affine_from_itk, affine_in_space, itk_geometry, reversed_axes
from ._stored import Stored


def from_object(image: Any, *, labels: bool = False) -> Stored | None:
    """Describe another library's image, or return None for anything else."""
    if _is_instance(image, "nibabel.spatialimages", "SpatialImage"):
        from ._nifti import from_nibabel

        return from_nibabel(image, labels=labels)
    if _is_instance(image, "PIL.Image", "Image"):
        from ._raster import from_pillow

        return from_pillow(image, labels=labels)
    if _is_instance(image, "SimpleITK", "Image"):
        values = sys.modules["SimpleITK"].GetArrayFromImage(image)
        if image.GetDimension() == 4:
            values = np.moveaxis(values, 0, -1)
        affine = affine_from_itk(image.GetOrigin(), image.GetSpacing(), image.GetDirection())
        ndim = len(affine) - 1
        affine = reversed_axes(affine, ndim)
        return Stored(values.shape, lambda: values, values.ndim > ndim, affine=affine, x_last=True)
    if _is_instance(image, "ants", "ANTsImage"):
        values = image.numpy()
        affine = affine_from_itk(image.origin, image.spacing, image.direction)
        return Stored(values.shape, lambda: values, values.ndim >= len(affine), affine=affine)
    return None


def _is_instance(image: Any, module: str, name: str) -> bool:
    # A library that nobody imported cannot have made the image, and some take seconds to load.
    return isinstance(image, getattr(sys.modules.get(module), name, ()))


def to_nibabel(stored: Stored) -> Any:
    """Return a NIfTI image that owns its voxels."""
    from ._nifti import as_nifti

    image = as_nifti(stored)
    return type(image)(np.array(image.dataobj), image.affine, image.header)


def to_simpleitk(stored: Stored) -> Any:
    """Return a SimpleITK image. Its x is the array's first axis, or last with ``x_last``."""
    import SimpleITK as sitk

    values, origin, spacing, direction = _in_itk_terms(
        stored, x_last=stored.x_last or stored.affine is None
    )
    image = sitk.GetImageFromArray(values.swapaxes(0, len(origin) - 1), bool(stored.has_channels))
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction.ravel().tolist())
    return image


def to_ants(stored: Stored, *, labels: bool) -> Any:
    """Return an ANTs image. It has no signed integers, so those become float32."""
    ants = import_extra("ants", extra="ants", needed_for="to_ants")
    values, origin, spacing, direction = _in_itk_terms(stored, x_last=stored.x_last)
    fits_unsigned = values.dtype.kind != "f" and values.min() >= 0 and values.max() < 2**32
    converted = values.astype(np.uint32 if labels and fits_unsigned else np.float32)
    if labels and not np.array_equal(converted, values):
        raise ValueError(
            "An ANTs image holds labels below 2**32, or up to 2**24 if some are -1. "
            "Renumber the labels, or use to_simpleitk."
        )
    return ants.from_numpy(converted, origin, spacing, direction, bool(stored.has_channels))


def _in_itk_terms(stored: Stored, *, x_last: bool) -> tuple[np.ndarray, Any, Any, np.ndarray]:
    """Return voxels that run x, y, z, channels, and their origin, spacing and direction."""
    values, affine, ndim = stored.read(), affine_in_space(stored), stored.ndim
    if x_last:
        values, affine = values.swapaxes(0, ndim - 1), reversed_axes(affine, ndim)
    if ndim == 2 and affine[2, [0, 1, 3]].any():  # ITK places only volumes in 3-D space
        values = values[:, :, None]
    elif ndim == 2:
        affine = affine[[0, 1, 3]][:, [0, 1, 3]]
    origin, spacing, direction = itk_geometry(affine)
    return values, origin, spacing, np.eye(ndim) if stored.affine is None else direction
