"""What the steps that read label maps have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from .._runtime.parameters import LARGEST, check_number
from ..core import BaseSegmenter, Grid, LabelMap, encode_labels
from ..metrics import instance_f1
from ._distances import relative_steps


def label_array(labels: LabelMap) -> np.ndarray:
    """Return a map's labels, with -1 (no label) read as background."""
    array = np.asarray(labels)
    return np.maximum(array, 0) if array.min() < 0 else array


def label_map(array: np.ndarray, *, like: LabelMap) -> LabelMap:
    """Wrap valid labels that nothing else holds, without the constructor's copy and checks."""
    array = np.ascontiguousarray(array if like.mask is None else array * like.mask)
    return like._replace(content=array)


def from_canonical(array: np.ndarray, grid: Grid) -> np.ndarray:
    """Undo ``grid.canonical``. Work whose ties follow the scan is done in that order."""
    stored = np.empty(grid.shape, array.dtype)
    grid.canonical(stored)[...] = array
    return stored


def canonical_steps(grid: Grid) -> tuple[np.ndarray, float]:
    """Return ``relative_steps`` in canonical order. Along an axis of length 1, nothing is near."""
    spacing, shape = (np.take(each, grid.canonical_order) for each in (grid.spacing, grid.shape))
    return relative_steps(np.where(shape > 1, spacing, np.linalg.norm(spacing * shape)))


def label_boxes(labels: np.ndarray, margins: Any = 0) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """Yield each nonzero label in increasing order, with its bounding box widened by voxels."""
    present, codes = encode_labels(labels)
    margins = np.broadcast_to(margins, labels.ndim).tolist()
    for label, box in zip(present.tolist(), ndimage.find_objects(codes + 1), strict=True):
        if label > 0:
            sides = zip(box, margins, strict=True)
            yield label, tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in sides)


def check_amount(value: Any, name: str, *, most: float = LARGEST) -> None:
    """Refuse a length, size or share that is neither None nor a finite number from 0 up."""
    if value is not None:
        check_number(value, name, most=most)


def check_chosen(labels: Any) -> np.ndarray | None:
    """Return a ``labels`` parameter as an array."""
    if labels is None:
        return None
    chosen = np.atleast_1d(labels)
    if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or np.any(chosen < 1):
        raise ValueError(f"labels must be None or list positive integers, got {labels!r}.")
    return chosen


class InstanceSegmenter(BaseSegmenter):
    """Base class of steps that give each object a number of its own."""

    input_kinds: Any = (LabelMap,)
    conformance_exemptions = {  # noqa: RUF012
        "check_pipeline_score": "Objects are numbered freely, so score is instance_f1, not Dice.",
        "check_odd_label_ids": "The result numbers objects, whatever ids their classes had.",
    }

    def _score(self, y: Any, predicted: Any) -> float:
        return instance_f1(y, predicted)
