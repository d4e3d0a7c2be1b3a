"""Solve a graph Laplacian by conjugate gradients, preconditioned with aggregation multigrid.

This is the K-cycle of Notay, "An aggregation-based algebraic multigrid method", ETNA 37, 2010.
The sweeps run over the list of edges, since rows of uneven length would defeat branch prediction.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray as Array
from scipy import sparse
from scipy.sparse.linalg import splu

from .._runtime.jit import kernel
from ._aggregation import Laplacian, coarsen, sum_degrees

DIRECT_NODES = 1000
# A correction is the error seen through the preconditioner. Against direct solves, the error that
# is left after the step stays well below this many times the largest correction.
SAFETY = 5.0


class _Level(NamedTuple):
    graph: Laplacian
    inverse: Array  # of the degrees
    group_of: Array
    n_groups: int


class Multigrid:
    """A hierarchy of ever coarser graphs, which any number of solves and threads can share."""

    def __init__(self, graph: Laplacian) -> None:
        self.levels: list[_Level] = []
        degrees = sum_degrees(graph)
        while not self.levels or degrees.size > DIRECT_NODES:
            coarse, group_of = coarsen(graph, degrees)
            self.levels.append(_Level(graph, 1 / degrees, group_of, coarse.ground.size))
            graph, degrees = coarse, sum_degrees(coarse)
        upper = sparse.coo_array((graph.weights, (graph.low, graph.high)), degrees.shape * 2)
        self._factors = splu((sparse.diags_array(degrees) - upper - upper.T).tocsc())

    def solve(self, source: Array, *, tol: float, max_iter: int) -> tuple[Array, float]:
        """Return the solution and an estimate of its largest error. Overwrites ``source``."""
        solution = np.zeros(source.size)
        for correction in itertools.islice(self._improve(0, solution, source), max_iter):
            error = SAFETY * float(max(correction.max(initial=0), -correction.min(initial=0)))
            if error <= tol:
                break
        return solution, error

    def _improve(self, depth: int, solution: Array, residual: Array) -> Iterator[Array]:
        """Take steps of flexible conjugate gradients, and yield each one's multigrid correction."""
        graph, inverse, group_of, n_groups = self.levels[depth]
        correction, response = np.empty(solution.size), np.empty(solution.size)
        direction, effect = np.zeros(solution.size), np.zeros(solution.size)
        curvature = 1.0
        while True:
            coarse = np.zeros(n_groups + 1)
            _smooth_and_restrict(graph, inverse, group_of, residual, correction, coarse)
            coarse[:-1], coarse[-1] = self._approximate(depth + 1, coarse[:-1]), 0
            _prolong_and_smooth(graph, inverse, group_of, residual, coarse, correction, response)
            curvature = _step(
                correction, response, direction, effect, curvature, solution, residual
            )
            yield correction

    def _approximate(self, depth: int, residual: Array) -> Array:
        if depth == len(self.levels):
            return self._factors.solve(residual)
        solution = np.zeros(residual.size)
        steps = self._improve(depth, solution, residual)
        next(steps)
        # A second step keeps the convergence rate free of the depth, if the level is cheap enough.
        if 2**depth * self.levels[depth].graph.low.size < 2 * self.levels[0].graph.low.size:
            next(steps)
        return solution


@kernel(fastmath={"contract"})
def _smooth_and_restrict(
    graph: Laplacian, inverse: Array, group_of: Array, source: Array, x: Array, coarse: Array
) -> None:
    """Sweep Gauss-Seidel forwards from zero, and add each group's residual to ``coarse``."""
    low, high, weights, _ = graph
    for p in range(x.size):
        x[p] = source[p] * inverse[p]
    for edge in range(low.size):
        x[high[edge]] += weights[edge] * inverse[high[edge]] * x[low[edge]]
    for edge in range(low.size):
        coarse[group_of[low[edge]]] += weights[edge] * x[high[edge]]


@kernel(fastmath={"contract"})
def _prolong_and_smooth(
    graph: Laplacian,
    inverse: Array,
    group_of: Array,
    source: Array,
    coarse: Array,
    x: Array,
    product: Array,
) -> None:
    """Add the coarse solution, sweep backwards, and put the matrix times ``x`` in ``product``."""
    low, high, weights, ground = graph
    for p in range(x.size):
        x[p] += coarse[group_of[p]]
        product[p] = source[p]
    for edge in range(low.size):
        product[high[edge]] += weights[edge] * x[low[edge]]
    for p in range(x.size):
        x[p] = product[p] * inverse[p]
    for count in range(low.size):
        back = np.uint64(low.size - 1 - count)
        x[low[back]] += weights[back] * inverse[low[back]] * x[high[back]]
    # Summing fluxes keeps the product exact where x is level. Degree times x would round off more
    # than the weak edges carry, and the solve would converge to a wrong answer.
    for p in range(x.size):
        product[p] = ground[p] * x[p]
    for edge in range(low.size):
        flux = weights[edge] * (x[low[edge]] - x[high[edge]])
        product[low[edge]] += flux
        product[high[edge]] -= flux


@kernel(fastmath={"contract", "reassoc"})
def _step(
    correction: Array,
    response: Array,
    direction: Array,
    effect: Array,
    curvature: float,
    solution: Array,
    residual: Array,
) -> float:
    """Make the correction conjugate to the last direction, and minimise the energy along it.

    ``response`` and ``effect`` are the matrix times ``correction`` and ``direction``.
    """
    overlap = own = slope = 0.0
    for p in range(solution.size):
        overlap += correction[p] * effect[p]
        own += correction[p] * response[p]
        slope += correction[p] * residual[p]
    share = overlap / curvature
    curvature = own - share * overlap
    if not curvature > 1e-12 * own:  # nothing new: the residual is zero, or rounding error
        share, curvature = 0.0, own if own > 0 else 1.0
    length = slope / curvature
    for p in range(solution.size):
        direction[p] = correction[p] - share * direction[p]
        effect[p] = response[p] - share * effect[p]
        solution[p] += length * direction[p]
        residual[p] -= length * effect[p]
    return curvature
