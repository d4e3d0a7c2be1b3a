"""Split touching objects."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from skimage.segmentation import watershed

from .._kernels.smoothing import gaussian
from ..core import LabelMap, ProbabilityMap, unique_labels
from ._basins import find_basins
from ._contacts import absorb, contacts
from ._label_step import (
    InstanceSegmenter,
    canonical_steps,
    check_amount,
    from_canonical,
    label_array,
    label_boxes,
    label_map,
)
from ._labeling import label_components
from ._landscape import Landscape, per_object, weighted_medians

BOUNDARY = 1_000_000_000  # a label that no data set uses, and that any step can carry
DEPTH, DEPTH_WITH_BOUNDARIES = 0.06, 0.25
CONFIDENCE_WITH_BOUNDARIES = 0.7
SMOOTHING = 0.15  # typical radii
LEAST_SMOOTHING = 1.0  # voxels; less would leave the grid's own ripples along thin objects
SMALLEST_WIDTH = 0.25  # of a typical object's
SPECK_WIDTH = 6  # voxels; anything larger is resolved, and may be a small kind of object
BOUNDARY_FLOOR = 0.05  # keeps a slope across certain boundaries


class Watershed(InstanceSegmenter):
    """Split touching objects, and give each a number of its own.

    Objects grow downhill from the ultimate eroded points, the summits of the smoothed distance
    map. A summit counts only if a clear neck parts it from its neighbours. Default lengths follow
    the objects of each image. Different labels are never joined. Numbers run from 1 along the world
    axes, and ``score`` is ``instance_f1``.

    Parameters
    ----------
    depth : float in [0, 1], optional
        By what share a neck must be narrower than the smaller of two objects. Larger values split
        less. By default 0.06, or 0.25 with boundaries, which deepen the necks. A dip of under 0.4
        voxels never counts, nor one of under a fifth of a slice between different slices.
    smoothing : float, optional
        The Gaussian's deviation in physical units. By default 0.15 typical radii, less in pieces
        that are thinner than that, and at least one voxel.
    min_size : float, optional
        Objects of a smaller physical area or volume join one that they touch, or are dropped. By
        default, specks: smaller than a square or cube 6 voxels wide, and also under a quarter of
        the width that is typical of their label.
    min_confidence : float in [0, 1], optional
        Given probabilities, drop objects whose mean margin over the background is below this
        share of their label's median. By default 0, or 0.7 with boundaries: a model that learnt
        from objects doubts debris, whereas a clustering doubts whatever is dim.
    fill_holes : bool, default=True
        First fill holes, but not the gaps among three or more objects.
    use_seeds : bool, default=True
        Divide each connected piece that holds positive seeds among them. Objects keep their seeds'
        ids, and others follow. If all seeds have one id, each connected stroke is an object.
        Seeds in the background mark no object.
    boundary_label : int or None, default=1_000_000_000
        The class that marks where objects touch; the default is what ``BoundarySegmenter`` gives.
        Where it occurs, all nonzero classes are one foreground, which is cut along it.

    Examples
    --------
    >>> y, x = np.ogrid[:20, :32]
    >>> pair = (np.hypot(y - 10, x - 9) < 8) | (np.hypot(y - 10, x - 22) < 8)
    >>> np.asarray(Watershed().fit_transform([pair])[0])[10, [9, 22]].tolist()
    [1, 2]
    """

    input_kinds = (LabelMap, ProbabilityMap)

    def __init__(
        self,
        depth: float | None = None,
        *,
        smoothing: float | None = None,
        min_size: float | None = None,
        min_confidence: float | None = None,
        fill_holes: bool = True,
        use_seeds: bool = True,
        boundary_label: int | None = BOUNDARY,
    ) -> None:
        self.depth = depth
        self.smoothing = smoothing
        self.min_size = min_size
        self.min_confidence = min_confidence
        self.fill_holes = fill_holes
        self.use_seeds = use_seeds
        self.boundary_label = boundary_label

    def _fit(self, images: Any, labels: Any) -> None:
        check_amount(self.depth, "depth", most=1)
        check_amount(self.smoothing, "smoothing")
        check_amount(self.min_size, "min_size")
        check_amount(self.min_confidence, "min_confidence", most=1)
        label = self.boundary_label
        if label is not None and not (isinstance(label, Integral) and label > 0):
            raise ValueError(f"boundary_label must be a positive integer or None, got {label!r}.")

    def _segment(self, sample: LabelMap | ProbabilityMap) -> LabelMap:
        soft = sample.compute() if isinstance(sample, ProbabilityMap) else None
        hard: Any = sample if soft is None else soft.argmax()
        grid = sample.grid
        regions, boundary, margins, mask, seeds = (
            None if array is None else np.ascontiguousarray(grid.canonical(array))
            for array in (*self._evidence(hard, soft), sample.mask, sample.seeds)
        )
        assert regions is not None
        if not regions.any():
            return label_map(np.zeros(grid.shape, np.int32), like=hard)
        steps, unit = canonical_steps(grid)
        pieces = label_components(regions, grid.ndim)[0]
        labels, landscape = per_object(pieces, regions), Landscape.of(pieces, steps)
        if self.fill_holes:
            landscape = landscape.without_holes(steps, mask)

        heights, depth, confidence = landscape.distances, DEPTH, 0.0
        if boundary is not None:
            heights = heights * (1 + BOUNDARY_FLOOR - boundary)
            depth, confidence = DEPTH_WITH_BOUNDARIES, CONFIDENCE_WITH_BOUNDARIES
        if self.smoothing is None:
            heights = _smoothed(heights, landscape, steps)
        else:
            heights = gaussian(heights, self.smoothing / unit / steps)
        objects = find_basins(
            heights, landscape.regions, steps, depth if self.depth is None else self.depth
        )

        owners = per_object(objects, landscape.regions)
        if self.min_size is None:
            least = _speck_sizes(landscape, labels, steps)[owners]
        else:
            least = np.array(self.min_size / math.prod(grid.spacing))
        objects = _without_small(objects, owners, steps, least)
        confidence = confidence if self.min_confidence is None else self.min_confidence
        if margins is not None and confidence:
            objects = _without_doubtful(objects, labels[owners], margins, confidence)
        if self.use_seeds and seeds is not None and seeds.max() > 0:
            objects = _with_seeds(objects, heights, landscape.regions, seeds)
        else:
            objects = label_components(objects, grid.ndim)[0]
        return label_map(from_canonical(objects, grid), like=hard)

    def _evidence(self, hard: LabelMap, soft: ProbabilityMap | None) -> tuple[Any, Any, Any]:
        """Return the regions, the boundary's probability, and the margin over the background."""
        regions, label = label_array(hard), self.boundary_label
        if soft is None:
            if label is None or not (boundary := regions == label).any():
                return regions, None, None
            return regions > 0, boundary.astype(np.float32), None
        margins = 1 - 2 * soft.probability(0) if 0 in soft.classes else None
        if label is None or label not in soft.classes:
            return regions, None, margins
        return regions > 0 if margins is None else margins > 0, soft.probability(label), margins


def _smoothed(heights: np.ndarray, landscape: Landscape, steps: np.ndarray) -> np.ndarray:
    """Smooth each region at its own scale, lest large objects blur the necks of small ones."""
    sigmas = np.maximum(SMOOTHING * landscape.scales(), LEAST_SMOOTHING)
    widest, *others = np.unique(sigmas[1:])[::-1]
    smoothed = gaussian(heights, widest / steps)
    for sigma in others:
        np.putmask(smoothed, (sigmas == sigma)[landscape.regions], gaussian(heights, sigma / steps))
    return smoothed


def _speck_sizes(landscape: Landscape, labels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return, for each region, the number of voxels below which an object is a speck."""
    steps = steps[np.array(landscape.regions.shape) > 1]
    relative = landscape.typical_sizes(labels) * SMALLEST_WIDTH ** len(steps)
    return np.minimum(relative, np.maximum(SPECK_WIDTH / steps, 1).prod())


def _without_small(
    objects: np.ndarray, owners: np.ndarray, steps: np.ndarray, least: np.ndarray
) -> np.ndarray:
    is_small = np.bincount(objects.ravel()) * (1 + 1e-6) < least
    is_small[0] = False
    if not is_small.any():
        return objects
    own, other, areas = contacts(objects, is_small, steps)
    is_kin = owners[own] == owners[other]
    numbers = np.arange(len(is_small), dtype=np.int32) * ~is_small
    absorb(numbers, is_small, own[is_kin], other[is_kin], areas[is_kin])
    return numbers[objects]


def _without_doubtful(
    objects: np.ndarray, labels: np.ndarray, margins: np.ndarray, share: float
) -> np.ndarray:
    counts = np.bincount(objects.ravel(), minlength=len(labels))
    means = np.bincount(objects.ravel(), margins.ravel().clip(0), len(labels)) / counts.clip(1)
    return objects * (means >= share * weighted_medians(means, counts, labels) - 1e-6)[objects]


def _with_seeds(
    objects: np.ndarray, heights: np.ndarray, regions: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Flood the regions that hold seeds from those, and number the other objects after them."""
    markers = np.maximum(seeds, 0).astype(np.int64)
    if np.count_nonzero(unique_labels(markers)) == 1:
        strokes, n_strokes = label_components(markers * (regions > 0), markers.ndim)
        markers = strokes if n_strokes > 1 else markers
    seeded = regions * np.isin(regions, regions[markers > 0])
    others, _ = label_components(objects * (seeded == 0), objects.ndim)
    numbered = np.where(others > 0, others + np.int64(markers.max()), 0)
    for region, box in label_boxes(seeded):
        inside = seeded[box] == region
        ids, codes = np.unique(np.append(markers[box] * inside, 0), return_inverse=True)
        starts = codes[:-1].reshape(inside.shape)
        flooded = watershed(-heights[box], starts, connectivity=inside.ndim, mask=inside)
        numbered[box][inside] = ids[flooded[inside]]
    return numbered.astype(np.int32) if numbered.max() < 2**31 else numbered
