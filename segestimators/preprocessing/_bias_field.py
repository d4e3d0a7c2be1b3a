"""Remove slow, multiplicative shading with N4."""

import threading
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._caching import CachedResultsMixin
from .._kernels.resampling import resample
from ..core import BaseImageTransformer, Image

_WORKING_VOXELS = {2: 2**14, 3: 2**16}  # the field is smooth, so a sample of the image fixes it
_SHORTEST_AXIS = 4
_DARK = 0.1  # of the 99th percentile; the logarithm of background noise says nothing of the field
_MOST_NEGATIVE = 0.25  # of the positive voxels' sum; ringing and noise stay well below this

_itk_threads_lock = threading.Lock()


class BiasFieldCorrector(CachedResultsMixin, BaseImageTransformer):
    """Divide each channel by its bias field, as estimated by N4 (Tustison et al., 2010).

    The field is fitted to the voxels inside the mask that are not dark background, and scaled to
    keep their geometric mean. Zero must mean no signal, so run this before any normalisation.
    The result is float32.

    Parameters
    ----------
    n_levels : int, default=4
        The field is a cubic B-spline with one span per axis at the first level, and twice as many
        at each next. More levels follow faster shading, and remove more true contrast.
    max_iter : int, default=50
        Iterations at each level, at most.
    memory : str, path or joblib.Memory, optional
        Caches each corrected image, so that a search corrects it once for all folds.

    Examples
    --------
    >>> shaded = np.ones((40, 1)) * np.linspace(80, 120, 50)
    >>> (even,) = BiasFieldCorrector().fit_transform([shaded])
    >>> bool(np.std(even) < 0.2 * shaded.std())
    True
    """

    _not_deciding_results = ("layout_", "voxel_size_")  # these differ from fold to fold

    def __init__(self, *, n_levels: int = 4, max_iter: int = 50, memory: Any = None) -> None:
        self.n_levels = n_levels
        self.max_iter = max_iter
        self.memory = memory

    def _fit(self, images: Any, labels: Any) -> None:
        check_scalar(self.n_levels, "n_levels", Integral, min_val=1, max_val=7)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)

    def _transform(self, image: Image) -> np.ndarray:
        inside = np.ones(image.shape, bool) if image.mask is None else image.mask
        channels = image.channels().astype(np.float32)
        # N4 stops at a threshold, which would amplify rounding that depends on the axis order.
        canonical = image.grid.canonical
        for channel in map(canonical, channels):
            channel /= np.exp(self._log_field(channel, canonical(inside)))
        return np.moveaxis(channels, 0, -1).reshape(np.asarray(image).shape)

    def _log_field(self, channel: np.ndarray, inside: np.ndarray) -> np.ndarray:
        values = channel[inside]
        if -values[values < 0].sum() > _MOST_NEGATIVE * values[values > 0].sum():
            raise ValueError(
                "Much of the image is negative, but a bias field multiplies a positive signal. "
                "Put BiasFieldCorrector before any normalisation, or mask out the negative part."
            )
        bright = np.percentile(values[values > 0], 99) if (values > 0).any() else np.inf
        usable = inside & (channel > _DARK * bright)

        shrink = max((channel.size / _WORKING_VOXELS[channel.ndim]) ** (1 / channel.ndim), 1)
        small = tuple(max(round(length / shrink), _SHORTEST_AXIS) for length in channel.shape)
        down = np.diag([*np.maximum(np.subtract(channel.shape, 1), 1) / np.subtract(small, 1), 1])
        sample = resample(channel / bright, down, small)
        sampled = resample(usable, down, small) > 0.999
        if not sampled.any() or np.ptp(sample[sampled]) < 1e-4:
            return np.zeros_like(channel)

        field = _n4(sample, sampled, [int(self.max_iter)] * self.n_levels)
        return resample(field - field[sampled].mean(), np.linalg.inv(down), channel.shape)


def _n4(voxels: np.ndarray, mask: np.ndarray, iterations: list[int]) -> np.ndarray:
    """Return the logarithm of the field."""
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(voxels, isVector=False)
    # N4's inner filters obey only the global thread count, on which their rounding depends.
    with _itk_threads_lock:
        n_threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
        try:
            n4 = sitk.N4BiasFieldCorrectionImageFilter()
            n4.SetMaximumNumberOfIterations(iterations)
            n4.Execute(image, sitk.GetImageFromArray(mask.astype(np.uint8), isVector=False))
            return sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image))
        finally:
            sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(n_threads)
