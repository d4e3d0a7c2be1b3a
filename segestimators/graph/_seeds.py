"""What the methods that start from seeds share."""

import warnings
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..core import (
    NO_LABEL,
    BaseMap,
    BaseSegmenter,
    FeatureMap,
    Image,
    ProbabilityMap,
    encode_labels,
    unique_labels,
)


class BaseSeededSegmenter(BaseSegmenter):
    """A segmenter that learns from each image's own seeds, so that ``fit`` needs no labels.

    Subclasses define ``_check_parameters()``.
    """

    input_kinds = (Image, FeatureMap, ProbabilityMap)
    requires_seeds = True

    def _fit(self, images: Any, labels: Any) -> None:
        self._check_parameters()
        marked = [unique_labels(image.seeds) for image in images.items if image.seeds is not None]
        self.classes_ = reduce(np.union1d, marked, np.array([], np.int32))

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _widen(self, table: NDArray, classes: NDArray, sample: BaseMap) -> ProbabilityMap:
        """Make a map of one flat row per class, adding ``classes_`` so that columns line up."""
        known = np.union1d(self.classes_, classes)
        if known.size > classes.size:
            table, rows = np.zeros((known.size, table.shape[1]), np.float32), table
            table[np.searchsorted(known, classes)] = rows
        return ProbabilityMap(table.T.reshape(*sample.shape, -1), known, like=sample)


def encode_seeds(sample: BaseMap) -> tuple[NDArray, NDArray]:
    """Give the classes to choose from, and each seed's index in them; -1 marks other voxels.

    Seeds outside the mask do not count. The classes are a probability map's, or else the seeds'.
    """
    seeds = np.full(sample.shape, NO_LABEL) if sample.seeds is None else sample.seeds
    if sample.mask is not None:
        seeds = np.where(sample.mask, seeds, NO_LABEL)
    marked = unique_labels(seeds)
    if isinstance(sample, ProbabilityMap):
        if (unknown := np.setdiff1d(marked, sample.classes)).size:
            raise ValueError(
                f"{sample.name} has seeds labelled {unknown.tolist()}, but its classes are "
                f"{sample.classes.tolist()}. Relabel those seeds, or train on images with those "
                "labels."
            )
        return encode_labels(seeds, sample.classes)
    if marked.size == 0:
        where = "" if sample.mask is None else " inside its mask"
        raise ValueError(f"{sample.name} has no seeds{where}. Mark a few voxels of each label.")
    return encode_labels(seeds, marked)


def warn_of_lone_label(classes: NDArray, sample: BaseMap) -> None:
    """Warn if only an object is marked, which is seldom meant."""
    if classes.size == 1 and classes[0] != 0:
        warnings.warn(
            f"All the seeds of {sample.name} have label {classes[0]}, so it fills the image. "
            "Mark some background with label 0.",
            stacklevel=2,
        )


def seed_islands(codes: NDArray, sample: BaseMap) -> NDArray:
    """Give the parts of the mask that hold no seed the code of each voxel's nearest seed."""
    if sample.mask is None:
        return codes
    parts, n_parts = ndimage.label(sample.mask)
    is_stranded = np.arange(n_parts + 1) > 0
    is_stranded[parts[codes != NO_LABEL]] = False
    if not is_stranded.any():
        return codes
    nearest = fill_from_nearest(codes, codes == NO_LABEL, sample.spacing)
    return np.where(is_stranded[parts], nearest, codes)


def fill_from_nearest(values: NDArray, gaps: NDArray, spacing: tuple[float, ...]) -> NDArray:
    """Give each voxel of the gaps the value of the nearest voxel outside them."""
    nearest = ndimage.distance_transform_edt(
        gaps, spacing, return_distances=False, return_indices=True
    )
    return values[tuple(nearest)]
