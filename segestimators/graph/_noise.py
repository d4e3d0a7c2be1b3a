"""Measure white noise in an image."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# If fewer voxels than this lie away from flat areas, they are the edges of a clean drawing.
LEAST_NOISY_SHARE = 0.05
LEAST_BLOCK_SHARE = 0.01  # of the known voxels
NORMAL_QUARTILE = 0.6745


def estimate_noise(values: NDArray, mask: NDArray | None) -> float:
    """Give the deviation of the noise, or 0 if there is none to see.

    It comes from the mixed differences of 2 x 2 (x 2) blocks, which cancel most of the image.
    Blocks do not extend along an axis where too few would be whole, as when every other slice is
    missing.
    """
    mixed, inside = values, np.ones(values.shape, bool) if mask is None else mask
    top = bottom = values
    n_axes, n_known = 0, np.count_nonzero(inside)
    for axis in range(values.ndim):
        first, second = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        whole = inside[first] & inside[second]
        if np.count_nonzero(whole) < LEAST_BLOCK_SHARE * n_known:
            continue
        mixed, inside, n_axes = mixed[first] - mixed[second], whole, n_axes + 1
        top, bottom = np.maximum(top[first], top[second]), np.minimum(bottom[first], bottom[second])
    # Padding and saturated areas hold no noise, and would pull the estimate to zero.
    near_flat = ndimage.maximum_filter((top == bottom) & inside, 3)
    sizes = np.abs(mixed[inside & ~near_flat]) / 2 ** (n_axes / 2)
    if sizes.size <= LEAST_NOISY_SHARE * np.count_nonzero(inside):
        return 0.0
    return float(np.median(sizes) / NORMAL_QUARTILE)
