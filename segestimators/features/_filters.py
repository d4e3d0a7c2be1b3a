"""The built-in features. Derivatives are multiplied by sigma, so they carry no unit of length."""

from functools import reduce
from itertools import combinations_with_replacement, product

import numpy as np

from .._kernels.smoothing import TRUNCATE
from .._kernels.smoothing import gaussian as smooth
from ._eigenvalues import eigenvalues
from ._scale_space import ScaleSpace

PATCH_RADIUS = {2: 2, 3: 1}  # by dimension: 25 or 27 samples


def intensity(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The voxel's own value."""
    return [block.values]


intensity.uses_sigma = False  # type: ignore[attr-defined]


def gaussian(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The Gaussian-weighted mean."""
    return [block.smoothed(sigma)]


def gradient(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The slope along each world axis, which tells one side of a structure from the other."""
    slopes = [block.derivative(sigma, axis) for axis in range(block.ndim)]
    components = []
    for weights in block.gradient_to_world.tolist():
        terms = [s if w == 1 else w * s for w, s in zip(weights, slopes, strict=True) if w != 0]
        components.append(reduce(np.add, terms))
    return components


def gradient_magnitude(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The length of the gradient."""
    total, *others = (block.derivative(sigma, axis) for axis in range(block.ndim))
    total *= total
    for slope in others:
        total += np.square(slope, out=slope)
    return [np.sqrt(total, out=total)]


def laplacian(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The sum of the second derivatives."""
    total = block.derivative(sigma, 0, 0)
    for axis in range(1, block.ndim):
        total += block.derivative(sigma, axis, axis)
    return [total]


def difference_of_gaussians(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """Smoothing by sigma, less smoothing by half of it."""
    return [block.smoothed(sigma) - block.smoothed(sigma / 2)]


def hessian(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The eigenvalues of the matrix of second derivatives, largest first."""
    pairs = combinations_with_replacement(range(block.ndim), 2)
    return eigenvalues([block.derivative(sigma, *pair) for pair in pairs])


def structure_tensor(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The eigenvalues of the gradient's outer product, taken at sigma / 2, pooled over sigma."""
    wide, rows = block.widened(TRUNCATE * sigma)
    slopes = [wide.derivative(sigma / 2, axis) for axis in range(block.ndim)]
    window = np.divide(sigma, block.spacing)
    pairs = combinations_with_replacement(slopes, 2)
    return eigenvalues([smooth(first * second, window, rows=rows) for first, second in pairs])


def patch(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """The 5 x 5 or 3 x 3 x 3 values around the voxel, sigma apart along the world axes.

    The last axis runs fastest. Where samples skip voxels, smoothing first prevents aliasing; at a
    sigma of one voxel they are the voxels themselves.
    """
    radius = PATCH_RADIUS[block.ndim]
    lattice = np.array(list(product(range(-radius, radius + 1), repeat=block.ndim)))
    blur = np.sqrt(np.maximum(sigma**2 - np.square(block.spacing), 0)) / 2
    return block.neighbours(sigma * lattice, blur)
