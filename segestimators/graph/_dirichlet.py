"""The probability that a random walk on the grid ends at each label."""

import math
from collections.abc import Callable

import numpy as np
from numpy import uint32
from numpy.typing import NDArray as Array

from .._runtime.jit import kernel
from .._runtime.threads import available_cores, map_threads
from ._aggregation import Laplacian
from ._edges import GridEdges
from ._memory import check_memory
from ._multigrid import Multigrid


def check_fits(shape: tuple[int, ...], n_classes: int) -> None:
    """Raise ``MemoryError`` unless there is room for the graphs, the solves and the result."""
    n_solves = min(available_cores(), n_classes - 1)
    per_voxel = 30 + 30 * len(shape) + 70 * n_solves + 8 * n_classes
    check_memory(
        per_voxel * math.prod(shape),
        f"A random walk among {n_classes} classes on a grid of shape {shape}",
        advice="Crop or downsample the image, or use fewer classes.",
    )


class Dirichlet:
    """The harmonic functions of a grid's free voxels, given the codes of the others.

    ``leak`` ties every free voxel to its prior. If it is zero, each needs a path to a fixed voxel.
    """

    def __init__(self, edges: GridEdges, codes: Array, free: Array, leak: float) -> None:
        self.codes, self.free, self.leak = codes.ravel(), free.ravel(), leak
        node_of = np.cumsum(self.free, dtype=uint32) - uint32(1)
        *lists, n_inner, first_outer = _list_edges(edges.weights, edges.offsets, self.free, node_of)
        low, high, weights = (values[:n_inner] for values in lists)
        self.border, beyond, self.ties = (values[first_outer:] for values in lists)
        self.beyond = self.codes[beyond]
        self.n_nodes = int(np.count_nonzero(free))
        self.graph = Laplacian(low, high, weights, self._per_node(self.ties) + leak)

    def _per_node(self, ties: Array) -> Array:
        return np.bincount(self.border, ties, self.n_nodes).astype(np.float64, copy=False)

    def solve(
        self, n_classes: int, prior: Callable[[int], Array] | None, *, tol: float, max_iter: int
    ) -> tuple[Array, float]:
        """Return float32 probabilities of shape (n_classes, n_voxels), and their largest error."""
        multigrid = Multigrid(self.graph)
        table = np.empty((n_classes, self.codes.size), np.float32)

        def solve_class(code: int) -> float:
            source = self._per_node(self.ties * (self.beyond == code))
            if prior is not None:
                source += self.leak * prior(code).ravel()[self.free].astype(np.float64)
            # The last class takes the rest, and with it the errors of all the others.
            solution, error = multigrid.solve(source, tol=tol / (n_classes - 1), max_iter=max_iter)
            table[code] = self.codes == code
            table[code][self.free] = solution
            return error

        errors = map_threads(solve_class, range(n_classes - 1))
        np.subtract(1, table[:-1].sum(axis=0), out=table[-1])
        np.maximum(table, 0, out=table)
        table /= table.sum(axis=0)
        return table, sum(errors)


@kernel
def _list_edges(
    grid_weights: Array, offsets: Array, free: Array, node_of: Array
) -> tuple[Array, Array, Array, int, int]:
    """List edges between two nodes from the front, and (node, fixed voxel) from the back."""
    n_steps, size = grid_weights.shape
    total = n_steps * size
    low, high = np.empty(total, uint32), np.empty(total, uint32)
    weights = np.empty(total, np.float32)
    inner, outer = 0, total
    for p in range(size):
        for step in range(n_steps - 1, -1, -1):  # nearest first, which stalls the sweeps least
            weight, q = grid_weights[step, p], uint32(p + offsets[2 * step])
            if weight == 0:
                continue
            if free[p] and free[q]:
                low[inner], high[inner], weights[inner] = node_of[p], node_of[q], weight
                inner += 1
            elif free[p] or free[q]:
                outer -= 1
                low[outer], high[outer] = (node_of[p], q) if free[p] else (node_of[q], uint32(p))
                weights[outer] = weight
    return low, high, weights, inner, outer
