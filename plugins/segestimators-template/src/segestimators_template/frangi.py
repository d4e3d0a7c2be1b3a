"""A feature: how much each voxel's surroundings look like a tube."""

import numpy as np
from segestimators.features import ScaleSpace
from segestimators.registry import catalogue

FAINTEST = 0.25  # curvature, in standard deviations of the image, below which noise dominates


def frangi(block: ScaleSpace, sigma: float) -> list[np.ndarray]:
    """Vesselness (Frangi et al., 1998) from 0 to 1: one channel for bright tubes, one for dark."""
    eigenvalues = np.array(catalogue("features")["hessian"](block, sigma))
    by_size = np.take_along_axis(eigenvalues, np.argsort(abs(eigenvalues), axis=0), axis=0)
    along, across = by_size[0], by_size[1:]
    widest, narrowest = abs(across[0]) + 1e-10, abs(across[-1]) + 1e-10

    score = np.exp(-2 * along**2 / (widest * narrowest))  # not a blob
    score *= 1 - np.exp(-np.sum(by_size**2, axis=0) / (2 * FAINTEST**2))  # not noise
    if block.ndim == 3:
        score *= 1 - np.exp(-2 * (widest / narrowest) ** 2)  # not a sheet
    return [score * (across < 0).all(axis=0), score * (across > 0).all(axis=0)]
