"""Blurring, sampling and interpolation along one axis, as matrices.

Positions count samples of the input, which is mirrored at both ends.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage

# Each profile's response to a frequency, given in cycles per slice thickness.
PROFILES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda frequency: np.exp(-((np.pi * frequency) ** 2) / (4 * np.log(2))),
    "box": np.sinc,
    "sinc": lambda frequency: (frequency <= 0.5).astype(float),
}


def centred(count: int, step: float, length: int) -> np.ndarray:
    """Return ``count`` positions, ``step`` apart, around the middle of ``length`` samples."""
    return (np.arange(count) - (count - 1) / 2) * step + (length - 1) / 2


def interpolation(positions: np.ndarray, length: int) -> np.ndarray:
    """Return the matrix that reads a cubic B-spline through the samples at ``positions``."""
    columns = [
        ndimage.map_coordinates(unit, [positions], mode="reflect") for unit in np.eye(length)
    ]
    return single(np.stack(columns, axis=1))


def acquisition(
    positions: np.ndarray, length: int, profile: str, thickness: float, cutoff: float = 0.5
) -> np.ndarray:
    """Return the matrix that measures slices at ``positions``.

    Frequencies above ``cutoff``, in cycles per sample, are removed first, so they cannot alias.
    """
    frequencies = np.arange(length) / (2 * length)
    response = PROFILES[profile](frequencies * thickness) * (frequencies <= cutoff)
    response[0] /= 2
    waves = np.cos(2 * np.pi * np.outer(positions + 0.5, frequencies))
    return single((waves * response) @ fft.dct(np.eye(length), axis=0) / length)


def along(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """Apply a matrix to every line along ``axis``."""
    lines = array.reshape(int(np.prod(array.shape[:axis])), array.shape[axis], -1)
    result = lines[..., 0] @ matrix.T if lines.shape[-1] == 1 else matrix @ lines
    return result.reshape(*array.shape[:axis], len(matrix), *array.shape[axis + 1 :])


def single(matrix: np.ndarray) -> np.ndarray:
    """Convert to float32, without the tails that would become slow subnormal numbers."""
    return np.where(np.abs(matrix) < 1e-9, 0, matrix).astype(np.float32)
