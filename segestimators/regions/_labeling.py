"""Connected components of many labels at once, found on runs of equal voxels."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._runtime.jit import kernel
from ..core import Grid

_CONNECTIVITIES = {2: {1: 1, 2: 2, 4: 1, 8: 2}, 3: {1: 1, 2: 2, 3: 3, 6: 1, 18: 2, 26: 3}}


def check_connectivity(connectivity: Any, ndim: int) -> int:
    """Return along how many axes at once neighbours may differ. None means all of them."""
    if connectivity is None:
        return ndim
    choices = _CONNECTIVITIES[ndim]
    if not isinstance(connectivity, Integral) or connectivity not in choices:
        raise ValueError(
            f"connectivity must be None or one of {list(choices)} for {ndim}-D images, "
            f"got {connectivity!r}."
        )
    return choices[int(connectivity)]


class Runs(NamedTuple):
    """A label array as stretches of one value along its last axis."""

    shape: tuple[int, ...]
    bounds: np.ndarray  # the flat index at which each run starts, and then the array's size
    values: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Runs":
        flat = labels.ravel()
        is_bound = np.empty(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=is_bound[1:-1])
        is_bound[:: labels.shape[-1]] = True
        bounds = np.flatnonzero(is_bound)
        return cls(labels.shape, bounds, flat[bounds[:-1]].astype(np.int64))

    def components(self, connectivity: int) -> tuple[np.ndarray, int]:
        """Return each run's component, from 1 in storage order or 0 for none, and their number."""
        return _join(self.bounds, self.values, self.shape[-2], self.shape[-1], connectivity)

    def sizes(self, ids: np.ndarray, count: int) -> np.ndarray:
        """Count the voxels of each of the ids from 0 to ``count``."""
        return np.bincount(ids, np.diff(self.bounds), count + 1).astype(np.int64)

    def first_voxels(self, ids: np.ndarray, count: int, grid: Grid) -> np.ndarray:
        """Return where each id first occurs in a scan along the world's axes."""
        order = list(grid.canonical_order)
        steps = np.zeros(3, np.int64)
        steps[np.add(order, 3 - grid.ndim)] = np.cumprod([1, *np.take(self.shape, order[:0:-1])])[
            ::-1
        ]
        for world_axis, axis in enumerate(order):
            if grid.index_to_world[world_axis, axis] < 0:
                steps[axis - grid.ndim] *= -1
        return _first_voxels(self.bounds, ids, count, self.shape[-2], self.shape[-1], steps)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return the array in which each run has the given value."""
        return np.repeat(values, np.diff(self.bounds)).reshape(self.shape)


def label_components(
    labels: np.ndarray, connectivity: int, *, grid: Grid | None = None
) -> tuple[np.ndarray, int]:
    """Number the connected pieces of each label.

    Parameters
    ----------
    labels : 2-D or 3-D array of integers or booleans
        0 and -1 are background. Different labels stay apart where they touch.
    connectivity : int
        From 1 (neighbours share a face) to ``labels.ndim`` (a corner suffices).
    grid : Grid, optional
        Numbers the pieces in a scan along its world axes instead of the array's.

    Returns
    -------
    components : int32 array
        0 for background, and otherwise from 1 in the order of each piece's first voxel.
    count : int

    Examples
    --------
    >>> components, count = label_components(np.array([[5, 0, 5, 9]]), 1)
    >>> components.tolist(), count
    ([[1, 0, 2, 3]], 3)
    """
    runs = Runs.of(labels)
    ids, count = runs.components(connectivity)
    if grid is not None:
        renumbered = np.zeros(count + 1, np.int32)
        scan = np.argsort(runs.first_voxels(ids, count, grid)[1:], kind="stable")
        renumbered[1 + scan] = np.arange(1, count + 1)
        ids = renumbered[ids]
    return runs.paint(ids), count


@kernel(inline="always")
def _unite(parents: np.ndarray, first: int, second: int) -> None:
    """Join two trees by Rem's splicing. A parent always precedes its children."""
    while parents[first] != parents[second]:
        if parents[first] < parents[second]:
            first, second = second, first
        above = parents[first]
        parents[first] = parents[second]
        if above == first:
            break
        first = above


@kernel
def _join(
    bounds: np.ndarray, values: np.ndarray, height: int, width: int, connectivity: int
) -> tuple[np.ndarray, int]:
    n_rows = bounds[-1] // width
    parents = np.empty(len(values), np.int32)
    firsts = np.empty(n_rows + 1, np.int64)
    run = 0
    for row in range(n_rows):
        firsts[row] = run
        while bounds[run] < (row + 1) * width:
            parents[run] = run
            run += 1
        y = row % height
        for planes_back, dy in ((0, -1), (1, 0), (1, -1), (1, 1)):
            other_row = row - planes_back * height + dy
            axes_crossed = planes_back + abs(dy)
            if axes_crossed > connectivity or not 0 <= y + dy < height or other_row < 0:
                continue
            reach = 1 if axes_crossed < connectivity else 0
            shift, last = (row - other_row) * width, firsts[other_row + 1]
            other = firsts[other_row]
            for own in range(firsts[row], run):
                value = values[own]
                if value > 0:
                    start, stop = bounds[own] - shift - reach, bounds[own + 1] - shift + reach
                    while bounds[other + 1] <= start:
                        other += 1
                    touching = other
                    while touching < last and bounds[touching] < stop:
                        if values[touching] == value:
                            _unite(parents, own, touching)
                        touching += 1
    count = 0
    for run in range(len(values)):
        if values[run] <= 0:
            parents[run] = 0
        elif parents[run] == run:
            count += 1
            parents[run] = count
        else:
            parents[run] = parents[parents[run]]
    return parents, count


@kernel
def _first_voxels(
    bounds: np.ndarray, ids: np.ndarray, count: int, height: int, width: int, steps: np.ndarray
) -> np.ndarray:
    firsts = np.full(count + 1, np.iinfo(np.int64).max)
    run = 0
    for row in range(bounds[-1] // width):
        origin = row // height * steps[0] + row % height * steps[1]
        while bounds[run] < (row + 1) * width:
            x = (bounds[run] if steps[2] > 0 else bounds[run + 1] - 1) - row * width
            firsts[ids[run]] = min(firsts[ids[run]], origin + x * steps[2])
            run += 1
    return firsts
