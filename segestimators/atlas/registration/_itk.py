"""Exchange transforms with ITK, whose world is LPS where ours is RAS."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._formats import itk_geometry

if TYPE_CHECKING:
    from ._transform import Transform

_FIELD_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")
_TRANSFORM_SUFFIXES = (".h5", ".tfm")


def ras_to_lps(ndim: int) -> np.ndarray:
    """Return the change of world coordinates, which is its own inverse."""
    return np.diag([-1.0, -1.0, 1.0, 1.0][: ndim + 1])


def to_sitk(transform: "Transform") -> Any:
    """Convert a transform. The field is sampled on the fixed grid, as ITK tools expect."""
    import SimpleITK as sitk

    grid = transform.fixed_grid
    flip = ras_to_lps(grid.ndim)
    matrix = flip @ transform.matrix @ flip
    linear = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    if transform.field is None:
        return linear
    vectors = transform.field.on(grid.shape, grid.index_to_world, units=flip)
    image = sitk.GetImageFromArray(vectors.T.astype(float, order="C"), isVector=True)
    origin, spacing, direction = itk_geometry(grid.index_to_world)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction.ravel().tolist())
    return sitk.CompositeTransform([linear, sitk.DisplacementFieldTransform(image)])


def save(transform: "Transform", path: str | os.PathLike[str]) -> None:
    """Write a transform file or a displacement image, by extension, atomically."""
    import SimpleITK as sitk

    path, grid = Path(path), transform.fixed_grid
    suffixes = _TRANSFORM_SUFFIXES + (".mat",) * (transform.field is None) + _FIELD_SUFFIXES
    if not path.name.endswith(suffixes):
        raise ValueError(f"Cannot save this transform as '{path.name}'. Use {', '.join(suffixes)}.")
    origin, spacing, direction = itk_geometry(grid.index_to_world)
    is_sheared = not np.allclose(direction.T @ direction, np.eye(grid.ndim), atol=1e-4)
    if is_sheared and ".nii" in path.suffixes:
        raise ValueError("ITK cannot keep the sheared fixed grid in a NIfTI file. Use .h5.")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        if path.name.endswith(_FIELD_SUFFIXES):
            geometry = (grid.shape, origin, spacing, direction.ravel().tolist())
            pixel = sitk.sitkVectorFloat32
            image = sitk.TransformToDisplacementField(to_sitk(transform), pixel, *geometry)
            sitk.WriteImage(image, str(draft))
        else:
            sitk.WriteTransform(to_sitk(transform), str(draft))
        draft.replace(path)
