"""A registration backend: SimpleITK's demons, after the built-in affine stage."""

import numpy as np
import SimpleITK as sitk
from segestimators import Image, register_images
from segestimators.atlas import DisplacementField, Transform

N_ITERATIONS, FIELD_SIGMA = 50, 1.5  # the sigma is in voxels


def register_demons(
    fixed: Image, moving: Image, *, transform_type: str, metric: str, seed: int
) -> Transform:
    """Register two images of one modality. ``metric`` applies to the affine stage."""
    if transform_type != "deformable":
        raise ValueError("The demons backend is only 'deformable'. Use backend='native'.")
    affine = register_images(fixed, moving, transform_type="affine", metric=metric)
    grid, inside = fixed.grid, ... if fixed.mask is None else fixed.mask

    def to_sitk(image: Image) -> sitk.Image:
        # Demons compare intensities directly, so both need one scale, and 0 outside the mask.
        voxels, scaled = np.asarray(image)[inside], np.zeros(grid.shape, np.float32)
        scaled[inside] = (voxels - voxels.mean()) / (voxels.std() or 1)
        converted = sitk.GetImageFromArray(scaled.T, isVector=False)  # its arrays are z, y, x
        converted.SetSpacing(grid.spacing)
        return converted

    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(N_ITERATIONS)
    demons.SetStandardDeviations(FIELD_SIGMA)
    demons.SetNumberOfThreads(1)  # the caller spreads atlases over the cores
    field = demons.Execute(to_sitk(fixed), to_sitk(affine.apply(moving, fill=None)))

    # The vectors run along the array's axes, and a transform needs them along the world's.
    directions = grid.index_to_world[:-1, :-1] / grid.spacing
    vectors = np.tensordot(directions, sitk.GetArrayFromImage(field).T, 1).astype(np.float32)
    warp = DisplacementField(vectors, grid.index_to_world)
    return Transform(affine.matrix, grid, moving.grid, warp)
