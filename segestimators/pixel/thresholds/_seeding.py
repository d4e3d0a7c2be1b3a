"""Keep the objects that have sharp edges, and move their outlines onto those edges."""

import numpy as np

from ..._kernels.smoothing import gaussian
from ..._runtime.arrays import read_only
from ..._runtime.jit import kernel
from .._histogram import Histogram
from ._parts import Parts
from ._windows import SKIPPED, WHITE, darker_than_window

BLUR = 1 / 8  # of the objects' thickness
EDGE_WINDOW = 2.5  # in thicknesses
OUTWARD = 0.2  # of the step across an edge: how far above its middle the outline lies
LEAST_SHARP = 0.3  # the share of an object's outline that must be edges
MOST_SHARP = 0.05  # the same, for a hollow that is not really there


def follow_edges(
    candidates: np.ndarray,
    levels: np.ndarray,
    mask: np.ndarray | None,
    thickness: np.ndarray,
) -> np.ndarray:
    """Refine a lenient selection of dark voxels. ``thickness`` is in voxels along each axis."""
    smooth = levels
    if BLUR * thickness.max() > 0.5:  # narrower Gaussians change little
        smooth = gaussian(levels, BLUR * thickness).astype(np.int16)
    contrast, outline = _steps(smooth, thickness / thickness.max())
    if mask is not None:
        contrast *= mask & ~_touching(~mask)
    cuts = Histogram.of(contrast, mask).thresholds(2)
    if not len(cuts):
        return candidates
    edges = contrast > int(cuts[0])

    radii = np.rint(EDGE_WINDOW / 2 * thickness.clip(min=2 * thickness / thickness.max()))
    counted = (outline - SKIPPED) * edges + SKIPPED
    objects = candidates & darker_than_window(levels, radii.astype(int), counted=counted)
    inside = np.ones_like(objects) if mask is None else mask  # `& True` is far slower
    objects &= inside

    parts, rim, _, sharp = _outlines(objects, ~objects & inside, edges, diagonal=True)
    if len(rim):
        objects = parts.paint(sharp >= LEAST_SHARP)

    # An object wider than the window comes out hollow. Such a hole is dark, and has no edges.
    parts, rim, owners, sharp = _outlines(~objects & inside, objects, edges, diagonal=False)
    darkness = outline.take(np.flatnonzero(edges)).mean() - levels.take(rim)
    is_hollow = (sharp < MOST_SHARP) & (np.bincount(owners, darkness, len(sharp)) > 0)
    return objects | parts.paint(is_hollow)


def _outlines(
    region: np.ndarray, other: np.ndarray, edges: np.ndarray, *, diagonal: bool
) -> tuple[Parts, np.ndarray, np.ndarray, np.ndarray]:
    """Find a region's rim along ``other``.

    Return its parts, the rim's flat indices, the part of each, and each part's share of edges.
    """
    parts, rim = Parts(region, diagonal=diagonal), np.flatnonzero(region & _touching(other))
    owners = parts.at(rim)
    sizes = np.bincount(owners, minlength=parts.count + 1)
    return parts, rim, owners, np.bincount(owners, edges.take(rim), len(sizes)) / sizes.clip(1)


def _touching(region: np.ndarray) -> np.ndarray:
    """Return the voxels that share a face with the region."""
    touching = np.zeros_like(region)
    for axis in range(region.ndim):
        source, target = region.swapaxes(0, axis), touching.swapaxes(0, axis)
        target[:-1] |= source[1:]
        target[1:] |= source[:-1]
    return touching


def _steps(levels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the relative range of each voxel and its face neighbours, and a level within it.

    ``weights`` scale the differences along each axis: a step to a distant slice is a gentler slope.
    """
    volume = read_only(np.ascontiguousarray(levels).reshape(-1, *levels.shape[-2:]))
    slopes = np.ones(3, np.float32)
    slopes[-levels.ndim :] = np.where(weights < 0.99, weights, 1)
    contrast, outline = np.empty(volume.shape, np.uint8), np.empty(volume.shape, np.int16)
    _measure_steps(volume, slopes, contrast, outline)
    return contrast.reshape(levels.shape), outline.reshape(levels.shape)


@kernel
def _measure_steps(
    levels: np.ndarray, slopes: np.ndarray, contrast: np.ndarray, outline: np.ndarray
) -> None:
    depth, height, width = levels.shape
    highest, lowest = np.empty(width, np.int16), np.empty(width, np.int16)
    for z in range(depth):
        for y in range(height):
            row = levels[z, y]
            for x in range(width):
                highest[x] = lowest[x] = row[x]
            if depth > 1:
                _widen(row, levels[max(z - 1, 0), y], slopes[0], highest, lowest)
                _widen(row, levels[min(z + 1, depth - 1), y], slopes[0], highest, lowest)
            _widen(row, levels[z, max(y - 1, 0)], slopes[1], highest, lowest)
            _widen(row, levels[z, min(y + 1, height - 1)], slopes[1], highest, lowest)
            _widen(row[1:], row[:-1], slopes[2], highest[1:], lowest[1:])
            _widen(row[:-1], row[1:], slopes[2], highest, lowest)
            for x in range(width):
                step = np.float32(highest[x]) - np.float32(lowest[x])
                outline[z, y, x] = lowest[x] + np.int32(step * np.float32(0.5 + OUTWARD))
                # Shadows dim the steps too. Making up for that in full would favour dark noise.
                step /= np.float32(highest[x]) + np.float32(WHITE)
                contrast[z, y, x] = np.int32(step * np.float32(2 * 255))


@kernel
def _widen(
    here: np.ndarray, there: np.ndarray, slope: float, highest: np.ndarray, lowest: np.ndarray
) -> None:
    for x in range(len(here)):
        other = there[x]
        if slope < 1:
            other = np.int16(here[x] + np.int32(np.float32(other - here[x]) * slope))
        highest[x], lowest[x] = max(highest[x], other), min(lowest[x], other)
