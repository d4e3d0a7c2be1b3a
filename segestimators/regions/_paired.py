"""Bring a label map and its image onto one grid."""

import os
from typing import Any

import numpy as np

from ..core import (
    FeatureMap,
    Grid,
    Image,
    LabelMap,
    WarpedAtlases,
    as_image,
    as_label_map,
    read_sample,
)


def labels_with_image(labels: Any, image: Any = None, spacing: Any = None) -> LabelMap:
    """Return computed labels whose ``source``, if there is one, holds checked intensities.

    Geometry that only one of the two states holds for both.
    """
    if getattr(labels, "dtype", None) == np.dtype(object) or _is_list_of_maps(labels):
        raise TypeError("Expected one label map, got a list of them. Pass them one at a time.")
    if isinstance(labels, FeatureMap | WarpedAtlases):
        raise TypeError(f"Expected an image or labels, got a {type(labels).__name__}.")
    if not isinstance(labels, LabelMap):
        labels = as_label_map(labels)
    labels = read_sample(labels)
    image = labels.source if image is None else _as_image_of(image, labels)
    if image is labels.source and spacing is None:
        return labels
    if spacing is not None:
        if image is not None and image.grid.has_position and labels.grid.has_position:
            labels = LabelMap(labels, like=image)  # rescaling would move a flipped grid away
        labels = LabelMap(labels, spacing=spacing)
    if image is None:
        return labels
    if spacing is not None:
        image = Image(image, spacing=spacing)
    elif _detail(labels.grid) > _detail(image.grid):
        labels.on(image)  # refuses another shape or spacing
        key = "affine" if labels.grid.has_position else "spacing"
        image = Image(image, **{key: getattr(labels, key)})
    return LabelMap(labels, like=read_sample(image))


def _is_list_of_maps(labels: Any) -> bool:
    return isinstance(labels, list | tuple) and any(
        isinstance(item, str | os.PathLike) or getattr(item, "ndim", 0) > 1 for item in labels
    )


def _as_image_of(image: Any, labels: LabelMap) -> Image:
    """Wrap an image. The labels settle whether a bare array has channels."""
    if isinstance(image, np.ndarray):
        return as_image(image, channel_axis=-1 if image.ndim > labels.ndim else None)
    return as_image(image)


def _detail(grid: Grid) -> int:
    return grid.has_spacing + grid.has_position
