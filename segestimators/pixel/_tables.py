"""Hand the voxels of a feature map to tabular estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.threads import map_threads, split_range
from ..core import FeatureMap, check_same_channels

CHUNK_PIXELS = 2**14


def check_channels(features: FeatureMap, expected: tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the channels' names, which must be the ``expected`` ones if there are any."""
    names = features.channel_names
    if expected is not None:
        check_same_channels(features, names, expected)
    return names


def check_finite(table: np.ndarray, features: FeatureMap) -> np.ndarray:
    """Return ``table`` if all its values are finite."""
    if table.size and not np.isfinite([table.min(), table.max()]).all():
        name = features.channel_names[np.argmin(np.isfinite(table).all(axis=0))]
        raise ValueError(
            f"Feature {name} of {features.name} has NaN or infinite values. "
            "Correct that feature, or normalise the intensities."
        )
    return table


def apply_to_rows(
    function: Callable[[np.ndarray], np.ndarray], n_outputs: int, features: FeatureMap, rows: slice
) -> np.ndarray:
    """Apply a function of a table to a block's voxels inside the mask; the others get zeros."""
    block = features.read(rows)
    table = block.reshape(-1, block.shape[-1])
    out = np.zeros((len(table), n_outputs), np.float32, order="F")
    chunks: list[Any] = split_range(len(table), CHUNK_PIXELS)
    if features.mask is not None:
        inside = np.flatnonzero(features.mask[rows])
        chunks = [inside[chunk] for chunk in split_range(len(inside), CHUNK_PIXELS)]

    def fill(chunk: Any) -> None:
        out[chunk] = function(check_finite(table[chunk], features))

    map_threads(fill, chunks)
    return out.reshape(*block.shape[:-1], n_outputs)
