"""The branches and junctions of thin curves."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ._contacts import neighbour_offsets

NO_JUNCTION = -1
CHORD = 4  # voxels; summing single steps would make oblique lines up to 8% (13% in 3-D) too long


class Branch(NamedTuple):
    voxels: np.ndarray  # flat indices, without those of its junctions
    junctions: tuple[int, int]  # at its start and its end
    points: np.ndarray  # the indices of its voxels, and of its junctions' centres
    is_ring: bool

    def length(self, steps: np.ndarray) -> float:
        points, n_steps = (self.points * steps).tolist(), len(self.points) - 1
        n_chords = max(-(-n_steps // CHORD), 4 if points[0] == points[-1] else 1)
        corners = [points[round(n_steps * chord / n_chords)] for chord in range(n_chords + 1)]
        return sum(map(math.dist, corners, corners[1:]))


class SkeletonGraph:
    """Voxels with three or more neighbours form junctions, and the rest form branches.

    Attributes
    ----------
    centres : array of shape (n_junctions, ndim)
    anchors : the flat index of one voxel of each junction
    branches : list of Branch
    """

    def __init__(self, padded: np.ndarray) -> None:
        flat, offsets = padded.ravel(), neighbour_offsets(padded.shape)[1]
        voxels = np.flatnonzero(flat)
        rows, moves = np.nonzero(flat[voxels[:, None] + offsets] == flat[voxels, None])
        columns = np.searchsorted(voxels, voxels[rows] + offsets[moves])
        links = csr_array((np.ones(len(rows), bool), (rows, columns)), (len(voxels),) * 2)
        points = np.transpose(np.unravel_index(voxels, padded.shape)).astype(float)

        crowded = np.flatnonzero(np.diff(links.indptr) > 2)
        n_junctions, clusters = connected_components(links[crowded][:, crowded], directed=False)
        junctions = np.full(len(voxels), NO_JUNCTION)
        junctions[crowded] = clusters
        self.anchors = voxels[crowded[np.unique(clusters, return_index=True)[1]]]
        self.centres = np.zeros((n_junctions, padded.ndim))
        np.add.at(self.centres, clusters, points[crowded] / np.bincount(clusters)[clusters, None])
        points[crowded] = self.centres[clusters]

        self.branches = []
        for path in map(np.array, _paths(links, junctions != NO_JUNCTION)):
            start, end = junctions[path[[0, -1]]].tolist()
            is_ring = len(path) > 1 and path[0] == path[-1] and start == NO_JUNCTION
            own = voxels[path[junctions[path] == NO_JUNCTION]]
            self.branches.append(Branch(own, (start, end), points[path], bool(is_ring)))

    def degrees(self) -> np.ndarray:
        """Count the branch ends at each junction."""
        ends = np.array([branch.junctions for branch in self.branches], int)
        return np.bincount(ends[ends != NO_JUNCTION], minlength=len(self.centres))


def _paths(links: csr_array, is_junction: np.ndarray) -> Iterator[list[int]]:
    """Yield each branch's voxels in order, with the junction voxels at which it ends."""
    starts, others = links.indptr.tolist(), links.indices.tolist()
    stops, is_seen = is_junction.tolist(), is_junction.tolist()

    def walk(origin: int, voxel: int) -> list[int]:
        path, previous = [voxel], origin
        while voxel != origin and not stops[voxel]:
            is_seen[voxel] = True
            onward = [
                other for other in others[starts[voxel] : starts[voxel + 1]] if other != previous
            ]
            if not onward:
                break
            previous, voxel = voxel, onward[0]
            path.append(voxel)
        return path

    for origin in range(len(is_seen)):
        if not is_seen[origin]:
            path = [origin]
            for neighbour in others[starts[origin] : starts[origin + 1]]:
                if len(path) == 1 or path[-1] != origin:  # else the first walk closed a ring
                    path = path[::-1] + walk(origin, neighbour)
            yield path
