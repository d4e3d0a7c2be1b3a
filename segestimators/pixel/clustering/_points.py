"""Stand in for the voxels of images with a few weighted points, in standard units."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.threads import map_threads, split_range
from ...core import FeatureMap, Image, LazySequence
from .._brightness import brightness, is_colour
from .._histogram import TAIL, Histogram, brightest_object
from .._sampling import sample_pixels
from .._tables import CHUNK_PIXELS, check_finite

# Plain arrays, so that it can be saved. "limits", "offset" and "scale" define the standard units,
# in which "centers" has one row per cluster. A method may add its own entries.
Model = dict[str, np.ndarray]


class Points(NamedTuple):
    """A histogram's bins for one channel of intensities, and otherwise a sample of voxels."""

    values: np.ndarray  # (n_channels, n_points), in standard units
    weights: np.ndarray  # they sum to 1
    brightness: np.ndarray
    units: Model
    shared_scale: bool = False  # whether all channels have one unit

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each channel's low end and span, which hardly depend on the classes' sizes."""
        low, high = np.quantile(self.values, [2 * TAIL, 1 - 2 * TAIL], axis=1)
        span = np.full_like(low, max(high - low)) if self.shared_scale else high - low
        return low, np.where(span > 0, span, 1)


def summarize(
    samples: Sequence[Any], items: Sequence[Any], n_samples: int, rng: np.random.Generator
) -> Points:
    """Pool the insides of ``samples``, of which ``items`` are the uncomputed forms."""
    if isinstance(items[0], Image) and items[0].n_channels == 1:
        bins = Histogram.pooled(Histogram.of(image.channels()[0], image.mask) for image in samples)
        values, weights, light = bins.means[None], bins.counts / bins.counts.sum(), bins.means
        limits, shared_scale = np.array([bins.lows[:1], bins.highs[-1:]]), False
    else:
        maps, where = LazySequence(_with_brightness, samples), LazySequence(_inside, items)
        table = sample_pixels(maps, where, n_samples, rng).features.T.astype(float, order="C")
        limits = _without_strays(table)
        if isinstance(items[0], Image):
            limits = _with_small_objects(limits, table, samples)
        table = table.clip(*limits[:, :, None])
        values, weights, light = table[:-1], np.full(table.shape[1], 1 / table.shape[1]), table[-1]
        limits = limits[:, :-1]
        shared_scale = isinstance(items[0], Image) and is_colour(samples[0])
    offset = values @ weights
    scale = np.sqrt((values - offset[:, None]) ** 2 @ weights)
    if shared_scale:  # red, green and blue have one unit, and an empty one must stay empty
        scale[:] = scale.max()
    scale[limits[0] == limits[1]] = max(scale.max(), np.abs(limits).max()) or 1
    units = {"limits": limits, "offset": offset, "scale": scale}
    return Points((values - offset[:, None]) / scale[:, None], weights, light, units, shared_scale)


def _without_strays(values: np.ndarray) -> np.ndarray:
    """Return limits for each channel, so that a hot pixel does not claim a cluster."""
    tail = min(max(TAIL, 4 / values.shape[1]), 0.02)
    least, low, high, most = np.quantile(values, [0, tail, 1 - tail, 1], axis=1, method="nearest")
    room = np.where(high > low, high - low, np.inf)
    return np.array([np.maximum(least, low - room), np.minimum(most, high + room)])


def _with_small_objects(
    limits: np.ndarray, table: np.ndarray, images: Sequence[Image]
) -> np.ndarray:
    """Widen limits that cut off an object. A sample alone cannot tell one from hot pixels."""
    signs = np.array([[-1.0], [1.0]])
    reach, furthest = signs * limits, signs * [table.min(axis=1), table.max(axis=1)]
    cut_off = np.argwhere(reach < furthest)
    for image in images if len(cut_off) else ():
        channels = [*image.channels(), brightness(image)]
        for side, channel in cut_off:
            level = brightest_object(signs[side] * channels[channel])
            reach[side, channel] = max(reach[side, channel], level)
    return signs * np.minimum(reach, furthest)


def _inside(sample: Any) -> np.ndarray:
    return np.zeros(sample.shape, np.int8) if sample.mask is None else sample.mask - np.int8(1)


def _with_brightness(sample: Any) -> FeatureMap:
    """Append the channel by which clusters are ordered: the source's brightness, or the first."""
    light = None if sample.source is None else brightness(sample.source)

    def read(rows: slice) -> np.ndarray:
        block = _read(sample, rows)
        last = block[..., :1] if light is None else light[rows][..., None]
        return np.concatenate([block, last], axis=-1, dtype=np.float32)

    return FeatureMap(read, [*channel_names(sample), "brightness"], like=sample)


def channel_names(sample: Any) -> tuple[str, ...]:
    """Name the channels of an image or a feature map."""
    if isinstance(sample, FeatureMap):
        return sample.channel_names
    return tuple(f"channel{index}" for index in range(sample.n_channels))


def _read(sample: Any, rows: slice) -> np.ndarray:
    if isinstance(sample, FeatureMap):
        return sample.read(rows)
    return np.moveaxis(sample.channels()[:, rows], 0, -1)


def in_standard_units(table: np.ndarray, model: Model) -> np.ndarray:
    """Turn rows of voxels into float32 values of shape (n_channels, n_voxels)."""
    values = np.array(table.T, dtype=float, order="C")
    values.clip(*model["limits"][:, :, None], out=values)
    values -= model["offset"][:, None]
    values /= model["scale"][:, None]
    return values.astype(np.float32)


def apply_to_voxels(
    function: Callable[[np.ndarray], np.ndarray], sample: Any, model: Model, rows: slice
) -> np.ndarray:
    """Apply a function of standard values to some rows. Voxels are its result's last axis."""
    block = _read(sample, rows)
    table = block.reshape(-1, block.shape[-1])
    if isinstance(sample, FeatureMap):
        table = (
            table if sample.mask is None else np.where(sample.mask[rows].reshape(-1, 1), table, 0)
        )
        check_finite(table, sample)
    parts = map_threads(
        lambda chunk: function(in_standard_units(table[chunk], model)),
        split_range(len(table), CHUNK_PIXELS),
    )
    result = np.concatenate(parts, axis=-1)
    return result.reshape(*result.shape[:-1], *block.shape[:-1])


def squared_distances(values: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return an array of shape (n_clusters, n_points)."""
    distances = np.empty((len(centers), values.shape[1]), values.dtype)
    for out, center in zip(distances, centers.astype(values.dtype), strict=True):
        offsets = values - center[:, None]
        np.einsum("cn,cn->n", offsets, offsets, out=out)
    return distances


def first_highest(scores: np.ndarray) -> np.ndarray:
    """Return ``argmax(axis=0)``, which NumPy is slow at when that axis is short."""
    best, highest = np.zeros(scores.shape[1:], np.int16), scores[0].copy()
    for index in range(1, len(scores)):
        np.maximum(best, (scores[index] > highest) * np.int16(index), out=best)
        np.maximum(highest, scores[index], out=highest)
    return best
