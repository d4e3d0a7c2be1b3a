"""Scores of maps in which each nonzero id is one object."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from ..core import LabelPair, encode_labels, read_label_pairs, unique_labels
from ._comparison import check_option


def instance_f1(y_true: Any, y_pred: Any, *, iou: float = 0.5) -> float:
    """Return the F1 score of objects, 2 matches / (true objects + predicted objects).

    Each nonzero id is one object, and ids need not agree between the maps. Objects are paired one
    to one, in the way that gives the most pairs. Images are averaged; two empty maps score 1.
    Voxels that the truth marks -1 are left out, and with them any object that lies wholly there.

    Parameters
    ----------
    y_true, y_pred : lists of label maps, arrays or paths
        One entry per image.
    iou : float in [0, 1], default=0.5
        Two objects can pair if they share a voxel and their intersection over union is at least
        this.

    Examples
    --------
    >>> instance_f1([np.array([[1, 1, 0, 2, 3, 4]])], [np.array([[7, 7, 7, 0, 0, 0]])])
    0.4
    """
    check_option("iou", iou)
    return float(np.mean([object_f1(pair, iou) for pair in read_label_pairs(y_true, y_pred)]))


def object_f1(pair: LabelPair, iou: float = 0.5) -> float:
    """Return one image's score."""
    n_objects = sum(np.count_nonzero(unique_labels(ids)) for ids in pair.tally[0])
    return float(2 * len(match_objects(pair, iou)[0]) / n_objects) if n_objects else 1.0


def match_objects(pair: LabelPair, iou: float = 0.5) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted ids of as many one-to-one pairs as there can be."""
    pairs, counts = pair.tally
    (true_ids, rows), (found_ids, columns) = (encode_labels(ids.clip(0)) for ids in pairs)
    both = pairs.min(axis=0) > 0
    shape = len(true_ids), len(found_ids)
    shared = csr_array((counts[both], (rows[both], columns[both])), shape).tocoo()
    sizes = np.bincount(rows, counts)[shared.row] + np.bincount(columns, counts)[shared.col]
    shared.data = shared.data / (sizes - shared.data) >= iou
    shared.eliminate_zeros()
    # Up to a threshold of 0.5 an object can have several candidates, and a greedy choice loses.
    partners = maximum_bipartite_matching(shared.tocsr(), perm_type="column")
    return true_ids[partners >= 0], found_ids[partners[partners >= 0]]
