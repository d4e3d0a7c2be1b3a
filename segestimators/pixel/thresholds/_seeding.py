"""Keep the objects that have sharp edges, and move their outlines onto those edges."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from ..._kernels.smoothing import gaussian
from .._histogram import Histogram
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
    inside = np.True_ if mask is None else mask
    objects &= inside

    parts, rim, sharp = _parts(objects, ~objects & inside, edges, diagonal=True)
    objects[objects] = (sharp >= LEAST_SHARP)[parts[objects]] | (not rim.any())

    # An object wider than the window comes out hollow. Such a hole is dark, and has no edges.
    parts, rim, sharp = _parts(~objects & inside, objects, edges, diagonal=False)
    darkness = outline[edges].mean() - levels[rim]
    is_hollow = (sharp < MOST_SHARP) & (np.bincount(parts[rim], darkness, len(sharp)) > 0)
    return objects | is_hollow.take(parts) if is_hollow.any() else objects


def _neighbours(axis: int) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Yield the slices of voxels and of their neighbours, in both directions along an axis."""
    before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
    yield before, after
    yield after, before


def _steps(levels: np.ndarray, weights: Sequence[float] | np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the relative range of each voxel and its face neighbours, and a level within it."""
    highest, lowest = levels.copy(), levels.copy()
    for axis, weight in enumerate(weights):
        for here, there in _neighbours(axis):
            other = levels[there]
            if weight < 0.99:  # a step to a distant slice is a gentler slope
                other = levels[here] + ((other - levels[here]) * np.float32(weight)).astype("i2")
            np.maximum(highest[here], other, out=highest[here])
            np.minimum(lowest[here], other, out=lowest[here])
    steps = (highest - lowest).astype(np.float32)
    outline = lowest + (steps * np.float32(0.5 + OUTWARD)).astype(np.int16)
    # Shadows dim the steps too. Making up for that in full would favour noise in the dark.
    steps /= highest + np.float32(WHITE)
    return (steps * np.float32(2 * 255)).astype(np.uint8), outline


def _touching(region: np.ndarray) -> np.ndarray:
    """Return the voxels that share a face with the region."""
    touching = np.zeros_like(region)
    for axis in range(region.ndim):
        for here, there in _neighbours(axis):
            touching[here] |= region[there]
    return touching


def _parts(
    region: np.ndarray, other: np.ndarray, edges: np.ndarray, *, diagonal: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a region's components, its rim along ``other``, and each rim's share of edges."""
    parts, n_parts = ndimage.label(region, np.ones((3,) * region.ndim) if diagonal else None)
    rim = region & _touching(other)
    sizes = np.bincount(parts[rim], minlength=n_parts + 1)
    return parts, rim, np.bincount(parts[rim & edges], minlength=n_parts + 1) / sizes.clip(1)
