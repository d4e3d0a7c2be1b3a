"""Find the voxels that may set an image's scale of contrast.

Padding holds no noise, so it makes the noise elsewhere look like edges. A few huge steps, at a hot
pixel or at the rim of a CT's field of view, make true edges look like noise.
"""

import numpy as np
from numpy.typing import NDArray

from ..core import NO_LABEL, BaseMap
from ._contrast import inside_mask
from ._edges import edge_ends, neighbour_steps

Flags = NDArray[np.bool_]
LEAST_PADDING_SHARE, LEAST_PADDING_VOXELS = 0.01, 20
TAIL = 1e-3  # the share of voxels, at each end of the range, that may be outliers
FENCE = 2.0  # how far outliers lie beyond the other voxels, in widths of their range


def typical_voxels(channels: list[NDArray], sample: BaseMap) -> Flags | None:
    """Give the mask without padding and outliers, or None if that leaves every voxel."""
    inside = np.ones(sample.shape, bool) if sample.mask is None else sample.mask
    typical = _without_padding(channels, inside)
    seeded = typical & (False if sample.seeds is None else sample.seeds != NO_LABEL)
    for channel in channels:
        typical = typical & ~_outliers(channel, typical, seeded)
    return None if typical.all() else typical


def _without_padding(channels: list[NDArray], inside: Flags) -> Flags:
    """Leave out the value of the flat areas, unless the rest is mostly flat too, as in drawings."""
    flat, changes = inside.copy(), {}
    for step in neighbour_steps(inside.ndim, diagonal=False):
        start, end = edge_ends(step)
        changes[step] = np.any([channel[start] != channel[end] for channel in channels], axis=0)
        flat[start] &= ~changes[step]
        flat[end] &= ~changes[step]
    if flat.sum() < max(LEAST_PADDING_SHARE * inside.sum(), LEAST_PADDING_VOXELS):
        return inside
    differs = [channel != np.quantile(channel[flat], 0.5, method="lower") for channel in channels]
    rest = inside & np.any(differs, axis=0)
    steps = np.concatenate([changed[inside_mask(rest, step)] for step, changed in changes.items()])
    return rest if 2 * steps.sum() > steps.size else inside


def _outliers(channel: NDArray, usable: Flags, seeded: Flags) -> Flags:
    """Mark values far from nearly all others. What a seed marks is no outlier, however rare."""
    values = channel[usable]
    if n_trimmed := int(TAIL * values.size):
        values.sort()
        usual = np.append(values[[n_trimmed, -1 - n_trimmed]], channel[seeded])
        lowest, highest = float(usual.min()), float(usual.max())
        if (margin := FENCE * (highest - lowest)) > 0:
            return (channel < lowest - margin) | (channel > highest + margin)
    return np.zeros(channel.shape, bool)
