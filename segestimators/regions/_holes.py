"""Fill the background that a label encloses."""

import numpy as np

from ._label_step import label_boxes
from ._labeling import Runs, label_components


def on_border(components: np.ndarray, count: int) -> np.ndarray:
    """Mark the ids that reach the image's edge. An axis of length 1 has no edge."""
    touches = np.zeros(count + 1, bool)
    for axis, length in enumerate(components.shape):
        if length > 1:
            touches[np.moveaxis(components, axis, 0)[[0, -1]]] = True
    return touches


def _enclosed(space: np.ndarray, max_voxels: float = np.inf) -> np.ndarray:
    """Mark the parts of ``space`` from which no path across faces leads to the edge."""
    runs = Runs.of(space, 1)
    components = runs.paint()
    is_hole = ~on_border(components, runs.n_components) & (runs.sizes() <= max_voxels)
    is_hole[0] = False
    return is_hole.take(components)


def fill_holes(labels: np.ndarray, max_voxels: float = np.inf) -> np.ndarray:
    """Give the background inside each label that label; the innermost, where labels nest."""
    filled, cavities = labels.copy(), _enclosed(labels == 0, max_voxels)
    if not cavities.any():
        return filled
    boxes = [(label, box) for label, box in label_boxes(labels, 1) if cavities[box].any()]
    room = np.full(labels.shape, labels.size, np.min_scalar_type(labels.size))
    for label, box in boxes:
        around, count = label_components(labels[box] != label, 1)
        holes = cavities[box] & ~on_border(around, count).take(around)
        if holes.any():
            # Of two nested holes, the inner is the smaller.
            sizes = np.bincount(around.ravel()).take(around)
            holes &= sizes < room[box]
            filled[box][holes], room[box][holes] = label, sizes[holes]
    return filled
