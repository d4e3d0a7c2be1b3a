import numpy as np
import pytest
from scipy import ndimage

from segestimators import Image

FWHM = np.sqrt(8 * np.log(2))


@pytest.fixture
def quick():
    """Parameters of a net that trains in a blink."""
    sizes = {"patch_size": 8, "batch_size": 2, "depth": 1, "width": 4}
    return sizes | {
        "max_epochs": 1,
        "steps_per_epoch": 3,
        "device": "cpu",
        "mixed_precision": False,
    }


@pytest.fixture
def tissue():
    """Make an isotropic image of two brightnesses, with winding edges."""

    def make(*shape, seed=0):
        field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2.5)
        return 100 + 50 * np.tanh(4 * field / field.std())

    return make


@pytest.fixture
def thicken():
    """Acquire the last axis again in Gaussian slices, an odd number of pixels apart."""

    def acquire(sharp, ratio=3, thickness=None, **image):
        blurred = ndimage.gaussian_filter1d(sharp, (thickness or ratio) / FWHM)
        spacing = [1] * (sharp.ndim - 1) + [ratio]
        return Image(blurred[..., ratio // 2 :: ratio], spacing=spacing, **image)

    return acquire
