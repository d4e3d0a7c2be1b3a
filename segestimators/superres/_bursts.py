"""Fourier burst accumulation."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import fft, ndimage

from .._runtime.parameters import check_number
from ..core import Image, check_samples, read_sample

SMOOTHING = 1 / 50  # of each axis of the spectrum


def fourier_burst_accumulation(images: Iterable[Any], *, power: float = 11) -> Any:
    """Merge aligned images, taking each frequency mostly from those in which it is strongest.

    Blur weakens frequencies and never strengthens them, so images blurred in different directions
    give one that is sharper than each (Delbracio and Sapiro, 2015).

    Parameters
    ----------
    images : sequence of images
        Arrays, files or ``Image`` objects on one grid. Channels share their weights.
    power : float, default=11
        Weights are the smoothed Fourier magnitudes to this power. 0 gives the mean, and ``inf``
        the strongest image at each frequency, with ties averaged.

    Returns
    -------
    ndarray or Image
        Float32 values: an array if the first image is one, or else an ``Image`` on its grid.

    Examples
    --------
    >>> sharp = np.random.default_rng(0).random((64, 64))
    >>> burst = [ndimage.gaussian_filter1d(sharp, 2, axis) for axis in (0, 1)]
    >>> bool(np.std(fourier_burst_accumulation(burst) - sharp) < np.std(np.mean(burst, 0) - sharp))
    True
    """
    check_power(power, "power")
    images = list(images) if isinstance(images, Iterator) else images  # they are read twice
    samples = [read_sample(sample) for sample in check_samples(images)]
    first, burst = samples[0], []
    for sample in samples:
        if sample.n_channels != first.n_channels:
            raise ValueError(
                f"{sample.name} has {sample.n_channels} channel(s), but {first.name} has "
                f"{first.n_channels}. Merge images of one kind."
            )
        values = np.moveaxis(sample.channels(), 0, -1)
        aligned = first.grid.align(values, sample.grid, name=sample.name, owner=first.name)
        burst.append(np.moveaxis(aligned, -1, 0).astype(np.float32))
    merged: Image = first.with_channels(accumulate(burst, power))
    return np.array(merged) if isinstance(next(iter(images)), np.ndarray) else merged


def check_power(power: Any, name: str) -> None:
    if power != np.inf:
        check_number(power, name)


def accumulate(burst: Sequence[np.ndarray], power: float) -> np.ndarray:
    """Merge float32 arrays whose channels come first."""
    if power == 0 or len(burst) == 1:
        return sum(burst[1:], burst[0]) / np.float32(len(burst))
    axes = tuple(range(1, burst[0].ndim))
    spectra = [fft.fftn(image, axes=axes) for image in burst]
    strengths = np.stack([_smoothed(np.abs(spectrum).mean(axis=0)) for spectrum in spectra])
    strongest = strengths.max(axis=0)
    # Relative to the strongest, no power overflows, and an infinite one leaves only the ties.
    weights = np.divide(strengths, strongest, out=np.ones_like(strengths), where=strongest > 0)
    weights **= power
    weights /= weights.sum(axis=0)
    merged = sum(weight * spectrum for weight, spectrum in zip(weights, spectra, strict=True))
    return fft.ifftn(merged, axes=axes, overwrite_x=True).real.copy()


def _smoothed(magnitudes: np.ndarray) -> np.ndarray:
    # The mean says nothing of blur, and would drown its neighbours.
    magnitudes.flat[0] = 0
    sigmas = SMOOTHING * np.array(magnitudes.shape)
    return ndimage.gaussian_filter(magnitudes, sigmas, mode="wrap", truncate=2.5)
