"""Erode, dilate, open, close and fill many labels at once."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.parameters import check_choice
from .._runtime.threads import map_threads
from ..core import BaseSegmenter, LabelMap
from ._distances import relative_steps, squared_distances
from ._elements import SLACK, Ball, Box, Cross, Element, Footprint
from ._holes import fill_holes
from ._label_step import (
    canonical_steps,
    check_amount,
    check_chosen,
    label_array,
    label_boxes,
    label_map,
)

OPERATIONS = ("erosion", "dilation", "opening", "closing", "fill_holes")
_ELEMENTS: dict[str, Callable[..., Element]] = {"ball": Ball, "box": Box, "cross": Cross}


class Morphology(BaseSegmenter):
    """Apply a morphological operation to each label, without one overwriting another.

    Labels shrink from each other as from the background, but grow only into the background. A
    voxel that several claim goes to the nearest, and at a tie to the smallest. Objects are taken
    to continue beyond the image's edge, so it neither erodes nor attracts them.

    Parameters
    ----------
    operation : "erosion", "dilation", "opening", "closing" or "fill_holes", default="opening"
        A hole is background that one label encloses; where labels nest, the innermost fills it.
    radius : float, optional
        How far the element reaches from its centre, in physical units. By default ``voxel_size_``,
        or one voxel of an image that is coarser.
    element : "ball", "box", "cross" or boolean array, default="ball"
        An array is in voxels and in the image's axis order, and replaces ``radius``. Its lengths
        must be odd, and its centre set.
    max_hole_size : float, optional
        "fill_holes" leaves holes of a larger physical area or volume.
    labels : sequence of int, optional
        The labels to change; by default all but 0.

    Attributes
    ----------
    radius_ : float

    Examples
    --------
    >>> grown = Morphology("dilation", radius=2).fit_transform([[[0, 0, 0, 7, 0, 0, 0, 3]]])
    >>> np.asarray(grown[0]).tolist()
    [[0, 7, 7, 7, 7, 3, 3, 3]]
    """

    input_kinds = (LabelMap,)

    def __init__(
        self,
        operation: Literal["erosion", "dilation", "opening", "closing", "fill_holes"] = "opening",
        radius: float | None = None,
        *,
        element: Literal["ball", "box", "cross"] | ArrayLike = "ball",
        max_hole_size: float | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        self.operation = operation
        self.radius = radius
        self.element = element
        self.max_hole_size = max_hole_size
        self.labels = labels

    def _fit(self, images: Any, labels: Any) -> None:
        check_choice(self.operation, "operation", OPERATIONS)
        check_amount(self.radius, "radius")
        check_amount(self.max_hole_size, "max_hole_size")
        self.labels_ = check_chosen(self.labels)
        self.radius_ = self.voxel_size_ if self.radius is None else float(self.radius)
        self.footprint_ = None
        if not (isinstance(self.element, str) and self.element in _ELEMENTS):
            self.footprint_ = _check_footprint(self.element, self.ndim_)
        elif self.operation != "fill_holes" and 0 < self.radius_ * SLACK < self.voxel_size_:
            raise ValueError(
                f"radius={self.radius_:g} is less than the voxel size of {self.voxel_size_:g}, "
                "so nothing would change. Give it in physical units."
            )

    def _segment(self, sample: LabelMap) -> LabelMap:
        labels = label_array(sample)
        if self.labels_ is None:
            return label_map(self._apply(labels, sample), like=sample)
        others = labels * ~np.isin(labels, self.labels_)
        changed = self._apply(labels - others, sample)
        return label_map(np.where(others > 0, others, changed), like=sample)

    def _apply(self, labels: np.ndarray, sample: LabelMap) -> np.ndarray:
        if self.operation == "fill_holes":
            size = np.inf if self.max_hole_size is None else self.max_hole_size
            return fill_holes(labels, size / math.prod(sample.spacing) * (1 + 1e-6))
        element = self._element(sample)
        if self.operation == "erosion":
            return labels * element.erode(labels)
        if self.operation == "opening":  # an element that fits within a label covers no other
            return labels * element.dilate(element.erode(labels))
        if self.operation == "closing":
            # A lopsided element can carry a label to its full width, by way of the image's edge.
            padding, margins = (
                (2 * element.reach,) * 2 if isinstance(element, Footprint) else (element.reach, 1)
            )
            return _grow(labels, sample, lambda mask: _close(mask, element, padding), margins)
        if isinstance(element, Ball):
            return element.expand(labels)
        return _grow(labels, sample, element.dilate, margins=element.reach)

    def _element(self, sample: LabelMap) -> Element:
        if self.footprint_ is not None:
            return Footprint(self.footprint_)
        diagonal = np.linalg.norm(np.multiply(sample.shape, sample.spacing))
        if self.radius_ > diagonal:
            raise ValueError(
                f"radius={self.radius_:g} exceeds the image's diagonal of {diagonal:.3g}. "
                f"Give it in physical units; the spacing is {sample.spacing}."
            )
        least = canonical_steps(sample.grid)[1] if self.radius is None else 0
        return _ELEMENTS[str(self.element)](max(self.radius_, least), sample.spacing)


def _check_footprint(element: Any, ndim: int) -> np.ndarray:
    footprint = np.asarray(element)
    if footprint.dtype.kind not in "biuf" or footprint.ndim != ndim:
        raise ValueError(
            f"element must be one of {list(_ELEMENTS)} or a {ndim}-D boolean array, "
            f"got {element!r}."
        )
    centre = tuple(length // 2 for length in footprint.shape)
    if not all(length % 2 for length in footprint.shape) or not footprint[centre]:
        raise ValueError(
            f"element has shape {footprint.shape}. It needs odd lengths and a centre that is set, "
            "or labels would shift. Pad it with zeros, or set its centre."
        )
    return footprint != 0


def _close(mask: np.ndarray, element: Element, padding: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, np.column_stack([padding] * 2), mode="edge")
    inner = tuple(map(slice, padding, padding + mask.shape))
    return element.erode(element.dilate(padded))[inner]


def _grow(
    labels: np.ndarray,
    sample: LabelMap,
    operation: Callable[[np.ndarray], np.ndarray],
    margins: Any,
) -> np.ndarray:
    """Apply ``operation`` to each label's box, and share out the background that they claim."""
    background, steps = labels == 0, relative_steps(sample.spacing)[0]
    boxes = [(label, box) for label, box in label_boxes(labels, margins) if background[box].any()]

    def claim(item: tuple[int, tuple[slice, ...]]) -> tuple[np.ndarray, np.ndarray]:
        label, box = item
        mask = labels[box] == label
        claimed = np.flatnonzero(operation(mask) & background[box])
        if claimed.size == 0:
            return claimed, np.empty(0, np.float32)
        return claimed, squared_distances(mask, steps, "outside").ravel()[claimed]

    grown, best = labels.copy(), np.full(labels.shape, np.inf, np.float32)
    for (label, box), (claimed, squares) in zip(boxes, map_threads(claim, boxes), strict=True):
        wins = squares < best[box].flat[claimed]
        grown[box].flat[claimed[wins]], best[box].flat[claimed[wins]] = label, squares[wins]
    return grown
