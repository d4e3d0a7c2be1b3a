"""Where noise merges the peaks of a histogram, a smoothed image gives a better first guess."""

import numpy as np
from scipy.spatial.distance import pdist

from ..._kernels.smoothing import gaussian
from ...core import Image
from ..thresholds._survey import survey
from ._points import Model

LEAST_SEPARATION = 4  # in deviations of the noise
CLEAR_SEPARATION = 6  # in deviations within a cluster; cutting one peak up gives about 3


def is_noisy(image: Image, model: Model) -> bool:
    """Tell whether two clusters are so close that the histogram cannot be trusted to part them."""
    # Neighbours also differ in a fine pattern, which the histogram parts well and blurring ruins.
    spread = np.sqrt(np.diagonal(model["covariances"], axis1=1, axis2=2).max(axis=0))
    if pdist(model["centers"] / spread).min(initial=np.inf) > CLEAR_SEPARATION:
        return False
    noise = np.array(
        [survey(channel, image.mask, image.grid).noise for channel in image.channels()]
    )
    centers = model["centers"] / np.maximum(noise / model["scale"], 1e-6)
    return bool(pdist(centers).min() < LEAST_SEPARATION)


def smoothed(image: Image) -> Image:
    """Blur the inside of the mask by one voxel of the finest axis."""
    sigmas = min(image.spacing) / np.array(image.spacing)
    inside = np.ones(image.shape, bool) if image.mask is None else image.mask
    coverage = gaussian(inside, sigmas).clip(1e-6)
    return image.with_channels(
        np.array([gaussian(channel * inside, sigmas) / coverage for channel in image.channels()])
    )
