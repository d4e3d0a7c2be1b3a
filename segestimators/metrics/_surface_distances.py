"""Exact distances between the surfaces of all labels at once.

Most surface voxels lie a few steps from their counterpart, so each first looks at its neighbours,
nearest first. Only those that find none go to a k-d tree. No work grows with a label's bounding
box, which one stray voxel can stretch over the whole image.
"""

from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from .._runtime.jit import kernel
from .._runtime.threads import map_threads
from ..core import NO_LABEL, LabelPair, encode_labels

_REACH_IN_VOXELS = 6  # searching a ball of this radius costs about as much as one tree query
_MOST_NEIGHBOURS = 1000


def surface_distances(pair: LabelPair, labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each label, the distances from the true surface to the predicted one and back.

    Both are empty for a label that either map lacks.
    """
    maps, scored = _fill_unscored(pair)
    lattice = _Lattice(pair.grid.shape, pair.grid.index_to_world[:-1, :-1])
    classes = np.unique(labels)
    true, predicted = map_threads(lambda values: _Surfaces(values, classes, lattice), maps)
    counted = None if scored is None else lattice.flatten(scored, False)

    def measure(code: int) -> tuple[np.ndarray, np.ndarray]:
        if not (true.voxels[code].size and predicted.voxels[code].size):
            return np.empty(0), np.empty(0)
        return (
            predicted.distances_from(true.starting_points(code, counted), code),
            true.distances_from(predicted.starting_points(code, counted), code),
        )

    return map_threads(measure, np.searchsorted(classes, labels).tolist())


def _fill_unscored(pair: LabelPair) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Give unscored voxels the nearest scored labels, so that their rim is no surface."""
    if pair.truth.min() != NO_LABEL:
        return [pair.truth, pair.guess], None
    scored = pair.truth != NO_LABEL
    canonical = pair.grid.canonical  # or ties would depend on the order in which axes are stored
    nearest = ndimage.distance_transform_edt(
        ~canonical(scored),
        pair.grid.canonical_spacing.astype(np.float32),
        return_distances=False,
        return_indices=True,
    )
    filled = [np.empty_like(pair.truth), np.empty_like(pair.guess)]
    for values, out in zip((pair.truth, pair.guess), filled, strict=True):
        canonical(out)[...] = canonical(values)[tuple(nearest)]
    return filled, scored


class _Lattice:
    """A flat, padded grid, in which a step to a neighbour is one addition.

    Axes of length 1 are dropped: a slice stored as a volume would otherwise be all surface.
    """

    def __init__(self, shape: tuple[int, ...], axes: np.ndarray) -> None:
        kept = np.flatnonzero(np.greater(shape, 1)).tolist() or [0]
        self.shape, self.axes = np.take(shape, kept), axes[:, kept]
        radius = _REACH_IN_VOXELS * np.exp(np.log(np.linalg.norm(self.axes, axis=0)).mean())
        reach = radius * np.linalg.norm(np.linalg.pinv(self.axes), axis=1)
        reach = np.minimum(np.ceil(reach), self.shape - 1).astype(int)
        steps = np.indices(2 * reach + 1).reshape(len(kept), -1).T - reach
        lengths = np.linalg.norm(steps @ self.axes.T, axis=1)
        nearest = np.argsort(lengths)[: min(np.count_nonzero(lengths <= radius), _MOST_NEIGHBOURS)]

        self.margin = np.abs(steps[nearest]).max(axis=0).clip(1)
        self.padded_shape = self.shape + 2 * self.margin
        self.strides = np.cumprod([1, *self.padded_shape[:0:-1]])[::-1]
        self.steps, self.step_lengths = steps[nearest] @ self.strides, lengths[nearest]

    def flatten(self, values: np.ndarray, outside: int) -> np.ndarray:
        margins = np.column_stack([self.margin, self.margin])
        return np.pad(values.reshape(self.shape), margins, constant_values=outside).ravel()

    def positions(self, voxels: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(voxels, self.padded_shape)) @ self.axes.T


class _Surfaces:
    """The voxels of each class that share a face with another label or with the image's border."""

    def __init__(self, values: np.ndarray, classes: np.ndarray, lattice: _Lattice) -> None:
        codes = lattice.flatten(encode_labels(values, classes)[1], NO_LABEL)
        on_surface = np.zeros(codes.size, bool)
        for stride in lattice.strides:
            differs = codes[stride:] != codes[:-stride]
            on_surface[stride:] |= differs
            on_surface[:-stride] |= differs
        voxels = np.flatnonzero(on_surface & (codes != NO_LABEL))
        owners = codes[voxels]
        self.lattice = lattice
        self.codes = np.full_like(codes, NO_LABEL)
        self.codes[voxels] = owners
        by_class = voxels[np.argsort(owners, kind="stable")]
        ends = np.cumsum(np.bincount(owners, minlength=len(classes)))
        self.voxels = [by_class[start:end] for start, end in pairwise([0, *ends])]

    def starting_points(self, code: int, counted: np.ndarray | None) -> np.ndarray:
        """Return the scored part of a surface, or all of one that lies wholly out of sight."""
        voxels = self.voxels[code]
        if counted is None or not counted[voxels].any():
            return voxels
        return voxels[counted[voxels]]

    def distances_from(self, voxels: np.ndarray, code: int) -> np.ndarray:
        """Return the distance from each of ``voxels`` to the surface of a class."""
        lattice = self.lattice
        distances = np.full(len(voxels), np.inf)
        _search_nearby(self.codes, code, voxels, lattice.steps, lattice.step_lengths, distances)
        if (far := np.isinf(distances)).any():
            targets = lattice.positions(self.voxels[code])
            tree = KDTree(targets, leafsize=64, balanced_tree=False, compact_nodes=False)
            distances[far] = tree.query(lattice.positions(voxels[far]))[0]
        return distances


@kernel
def _search_nearby(
    codes: np.ndarray,
    code: int,
    voxels: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Write the length of the first step from each voxel that lands on ``code``, if any does."""
    for point in range(len(voxels)):
        voxel = voxels[point]
        for step in range(len(steps)):
            if codes[np.uintp(voxel + steps[step])] == code:
                distances[point] = lengths[step]
                break
