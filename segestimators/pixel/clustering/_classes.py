"""Give each cluster one of the classes of ``y``."""

from collections.abc import Iterable

import numpy as np

from ...core import NO_LABEL, encode_labels, unique_labels


def find_classes(labels: Iterable[np.ndarray]) -> np.ndarray:
    """Return the labels that occur in any of the maps."""
    classes = np.unique(np.concatenate([unique_labels(own) for own in labels]))
    if not len(classes):
        raise ValueError("No voxel can train: all are labelled -1 or lie outside the masks.")
    return classes


def count_pairs(
    clusters: np.ndarray, labels: np.ndarray, n_clusters: int, classes: np.ndarray
) -> np.ndarray:
    """Count the labelled voxels of each cluster (rows) and class (columns)."""
    codes = encode_labels(labels, classes)[1]
    known = codes != NO_LABEL
    pairs = clusters[known].astype(np.intp) * len(classes) + codes[known]
    return np.bincount(pairs, minlength=n_clusters * len(classes)).reshape(n_clusters, -1)


def match_classes(counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Start from each cluster's commonest class, and move clusters while the mean Dice rises.

    A vote alone would drop a small class that is outnumbered even in its own cluster.
    """
    sizes, totals, is_scored = counts.sum(axis=1), counts.sum(axis=0), classes != 0
    chosen, clusters = counts.argmax(axis=1), np.arange(len(counts))
    while True:
        shared = np.bincount(chosen, counts[clusters, chosen], len(classes))
        both = totals + np.bincount(chosen, sizes, len(classes))
        dice = 2 * shared / both
        joining = is_scored * (2 * (shared + counts) / (both + sizes[:, None]) - dice)
        without = 2 * (shared[chosen] - counts[clusters, chosen]) / (both[chosen] - sizes)
        gains = joining + (is_scored[chosen] * (without - dice[chosen]))[:, None]
        gains[clusters, chosen] = 0
        cluster, code = np.unravel_index(gains.argmax(), gains.shape)
        if gains[cluster, code] < 1e-9:
            return classes[chosen]
        chosen[cluster] = code
