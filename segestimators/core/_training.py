"""Checks that every method which learns from voxels makes."""

from collections.abc import Sequence, Sized

import numpy as np

from ._base_map import BaseMap
from ._image import Image


def check_any_labelled(labelled: Sized) -> None:
    """Refuse training data in which nothing was found to be labelled."""
    if not len(labelled):
        raise ValueError("No voxel can train: all are labelled -1 or lie outside the masks.")


def check_two_classes(classes: np.ndarray) -> None:
    """Refuse training labels that leave nothing to tell apart."""
    if len(classes) < 2:
        raise ValueError(
            f"Every training voxel has label {classes[0]}. Label at least two "
            "classes; if you painted scribbles, paint some background too."
        )


def check_same_channels(sample: BaseMap, names: Sequence[str], expected: Sequence[str]) -> None:
    """Refuse a sample whose channels are not those of training."""
    if tuple(names) != tuple(expected):
        differing = sorted(set(names) ^ set(expected))[:4] or "their order"
        raise ValueError(
            f"{sample.name} has {len(names)} channels where training had {len(expected)}, "
            f"differing in {differing}. Pass all samples through the same fitted steps."
        )


def source_of(sample: BaseMap) -> Image:
    """Return the intensities behind a map."""
    if sample.source is None:
        raise ValueError(
            f"{sample.name} has no image. Build the {type(sample).__name__} with like=image."
        )
    return sample.source
