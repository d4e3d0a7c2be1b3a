"""Centre lines, and tables of their branches and junctions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import BaseSegmenter, LabelMap, as_label_map
from ._distances import distances
from ._label_step import canonical_steps, check_amount, from_canonical, label_array, label_map
from ._labeling import Runs
from ._skeleton_graph import NO_JUNCTION, Branch, SkeletonGraph
from ._thinning import thin

STEEP = 0.9  # the radius grows at 1 straight in from the surface, and at 0.7 from a square's corner


class Skeletonizer(BaseSegmenter):
    """Thin each label to its centre lines, one voxel wide, and prune short side branches.

    Each label keeps its pieces, holes and tunnels, with neighbours joined across corners. A closed
    cavity in 3-D keeps a surface around it, so fill holes first if you want only curves.
    ``measure_skeleton`` lists the branches and junctions.

    Parameters
    ----------
    min_branch_length : float, optional
        Prune branches with a free end that are shorter, in physical units; 0 prunes nothing. By
        default, those shorter than the object is thick at their junction. The shortest go first
        and a junction keeps two branches, so no object vanishes.

    Examples
    --------
    >>> np.asarray(Skeletonizer().fit_transform([np.full((3, 6), 7)])[0]).tolist()
    [[0, 0, 0, 0, 0, 0], [0, 7, 7, 7, 7, 0], [0, 0, 0, 0, 0, 0]]
    """

    input_kinds = (LabelMap,)

    def __init__(self, min_branch_length: float | None = None) -> None:
        self.min_branch_length = min_branch_length

    def _fit(self, images: Any, labels: Any) -> None:
        check_amount(self.min_branch_length, "min_branch_length")

    def _segment(self, sample: LabelMap) -> LabelMap:
        pieces, values, steps, unit = _pieces(sample)
        radii = distances(pieces, steps).ravel()
        thin(pieces, steps)
        _retract_tips(pieces, steps, radii)
        thin(pieces, steps)
        if self.min_branch_length is None:
            least = 2 * radii
        else:
            least = np.broadcast_to(self.min_branch_length / unit, pieces.size)
        while self.min_branch_length != 0 and (spurs := _spurs(pieces, steps, least)):
            pieces.ravel()[np.concatenate([spur.voxels for spur in spurs])] = 0
            thin(pieces, steps)  # a junction that lost a branch leaves a stump
        skeleton = values[pieces[(slice(1, -1),) * pieces.ndim]]
        return label_map(from_canonical(skeleton, sample.grid), like=sample)


def _pieces(sample: LabelMap) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return padded components in world order, their labels, and ``canonical_steps``."""
    labels = np.pad(sample.grid.canonical(label_array(sample)), 1)
    runs = Runs.of(labels, labels.ndim)
    return runs.paint(), runs.values(labels), *canonical_steps(sample.grid)


def _retract_tips(pieces: np.ndarray, steps: np.ndarray, radii: np.ndarray) -> None:
    """Cut each tip back to the last voxel whose inscribed ball all but contains the tip's.

    Peeling leaves tails that run straight to the surface, so that even a disc would give a line.
    """
    for branch in SkeletonGraph(pieces).branches:
        voxels = branch.voxels
        for direction, junction in zip((1, -1), branch.junctions, strict=True):
            if junction == NO_JUNCTION and not branch.is_ring:
                path = voxels[::direction]
                points = np.transpose(np.unravel_index(path, pieces.shape)) * steps
                gaps = np.linalg.norm(points - points[0], axis=1)
                cut = np.flatnonzero(radii[path] - radii[path[0]] >= STEEP * gaps)[-1]
                pieces.ravel()[path[:cut]] = 0
                voxels = path[cut:]


def _spurs(pieces: np.ndarray, steps: np.ndarray, least: np.ndarray) -> list[Branch]:
    graph = SkeletonGraph(pieces)
    free = [branch for branch in graph.branches if branch.junctions.count(NO_JUNCTION) == 1]
    lengths, degrees, spurs = [branch.length(steps) for branch in free], graph.degrees(), []
    for index in np.argsort(lengths, kind="stable"):
        junction = max(free[index].junctions)
        if lengths[index] < least[graph.anchors[junction]] and degrees[junction] > 2:
            degrees[junction] -= 1
            spurs.append(free[index])
    return spurs


class SkeletonTables(NamedTuple):
    """What ``measure_skeleton`` returns."""

    branches: pd.DataFrame
    junctions: pd.DataFrame


def measure_skeleton(skeleton: Any) -> SkeletonTables:
    """List the branches and junctions of one of ``Skeletonizer``'s results.

    Touching voxels with three or more neighbours are one junction, which lies at their centre.
    Lengths follow chords of about four voxels, so that they do not depend on direction. Anything
    wider than one voxel is thinned first, without pruning.

    Parameters
    ----------
    skeleton : label map, array or path

    Returns
    -------
    branches : DataFrame
        ``label``; ``length`` and the straight ``distance`` between the ends, in
        physical units; ``n_tips``, the number of free ends; ``start_junction`` and
        ``end_junction``, or -1; and the ends' voxel indices, ``start_0``, ``end_0`` and so on.
    junctions : DataFrame
        Indexed by junction: ``label``, ``n_branches``, and voxel indices ``position_0`` and so on.

    Examples
    --------
    >>> cross = np.zeros((9, 9), int)
    >>> cross[4] = cross[:, 4] = 1
    >>> branches, junctions = measure_skeleton(cross)
    >>> branches.length.tolist(), junctions.n_branches.tolist()
    ([4.0, 4.0, 4.0, 4.0], [4])
    """
    if isinstance(skeleton, np.ndarray) and skeleton.dtype == object:
        raise TypeError("measure_skeleton reads one skeleton. Pick one of the results, as in [0].")
    sample = as_label_map(skeleton).compute()
    pieces, values, steps, unit = _pieces(sample)
    thin(pieces, steps)
    graph, grid = SkeletonGraph(pieces), sample.grid

    def stored_indices(name: str, points: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        for world_axis, axis in enumerate(grid.canonical_order):
            index, is_flipped = points[:, world_axis] - 1, grid.index_to_world[world_axis, axis] < 0
            columns[f"{name}_{axis}"] = grid.shape[axis] - 1 - index if is_flipped else index
        return dict(sorted(columns.items()))

    ends = np.reshape([branch.points[[0, -1]] for branch in graph.branches], (-1, 2, grid.ndim))
    nodes = np.array([branch.junctions for branch in graph.branches], int).reshape(-1, 2)
    is_open = np.array([not branch.is_ring for branch in graph.branches], bool)
    branches = {
        "label": values[pieces.ravel()[[branch.voxels[0] for branch in graph.branches]]],
        "length": unit * np.array([branch.length(steps) for branch in graph.branches]),
        "distance": unit * np.linalg.norm((ends[:, 1] - ends[:, 0]) * steps, axis=1),
        "n_tips": (nodes == NO_JUNCTION).sum(axis=1) * is_open,
        "start_junction": nodes[:, 0],
        "end_junction": nodes[:, 1],
        **stored_indices("start", ends[:, 0]),
        **stored_indices("end", ends[:, 1]),
    }
    junctions = {
        "label": values[pieces.ravel()[graph.anchors]],
        "n_branches": graph.degrees(),
        **stored_indices("position", graph.centres),
    }
    return SkeletonTables(pd.DataFrame(branches), pd.DataFrame(junctions).rename_axis("junction"))
