"""Minimise squared error plus a penalty on steps, without a table of costs for every level.

A move offers each voxel one other level, and a cut decides who takes it. In an expansion all are
offered the same level. In a jump all are offered the same shift, and jumps alone find the exact
minimum of a convex energy (Kolmogorov and Shioura, Discrete Optimization 6(4), 2009).
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy import uint32
from numpy.typing import NDArray as Array

from .._runtime.jit import kernel
from ._boykov_kolmogorov import FREE, OUTSIDE, SOURCE
from ._edges import GridEdges
from ._solvers import Network

# With more levels than this, an expansion offers each voxel the nearest of every PERIOD-th level.
PERIOD = 256
MANY_LEVELS = 32
LONG_JUMPS = (8, 4, 2)
# Unless the energy is convex, a round of moves that gains less than this share of it is the last.
LEAST_GAIN = 1e-3


class Penalty(NamedTuple):
    """A step ``d`` between neighbours costs ``min(linear * |d| + square * d², cap)``."""

    linear: float
    square: float
    cap: float


class _Problem(NamedTuple):
    observed: Array
    levels: Array
    weights: Array
    offsets: Array
    penalty: Penalty


def restore(
    observed: Array,
    start: Array,
    levels: Array,
    edges: GridEdges,
    penalty: Penalty,
    *,
    solver: type[Network],
) -> Array:
    """Improve each voxel's index in the increasing ``levels``, from ``start``.

    A voxel's data cost is half its squared error, and zero where ``observed`` is NaN.
    """
    problem = _Problem(observed.ravel(), levels, edges.weights, edges.offsets, penalty)
    search = _Search(problem, start.astype(np.int32).ravel(), solver)
    for shift in LONG_JUMPS:
        if 8 * shift <= levels.size:
            search.jump(shift, LEAST_GAIN)
    if penalty.cap == math.inf and np.allclose(np.diff(levels), levels[1] - levels[0]):
        search.jump(1, 0)
    else:
        search.jump(1, LEAST_GAIN)
        search.expand()
    return search.labels.reshape(edges.shape)


class _Search:
    """A labelling that moves improve."""

    def __init__(self, problem: _Problem, labels: Array, solver: type[Network]) -> None:
        self.problem, self.labels = problem, labels
        self.network = solver(labels.size, problem.offsets)
        self.nodes = np.empty(labels.size, uint32)
        self.energy = _energy(problem, labels)

    def jump(self, shift: int, least_gain: float) -> None:
        """Shift voxels up while that gains enough, and then down."""
        for signed in shift, -shift:
            before = math.inf
            while self.energy < before * (1 - least_gain):
                before = self.energy
                self._move((self.labels + signed).clip(0, self.problem.levels.size - 1))
                self.energy = _energy(self.problem, self.labels)

    def expand(self) -> None:
        """Alternate rounds of expansions with short jumps, while that gains enough."""
        n_levels = self.problem.levels.size
        # Among many levels a round skips most, since the jumps reach those more cheaply.
        firsts = (0, 2, 1, 3) if n_levels >= MANY_LEVELS else (0,)
        for first in itertools.cycle(firsts):
            before = self.energy
            for level in range(first, min(n_levels, PERIOD), len(firsts)):
                self._move(self._nearest_multiple(level))
            self.jump(1, LEAST_GAIN)
            if not self.energy < before * (1 - LEAST_GAIN):
                return

    def _nearest_multiple(self, level: int) -> Array:
        last = (self.problem.levels.size - 1 - level) // PERIOD
        if last == 0:
            return np.full_like(self.labels, level)
        return level + PERIOD * ((self.labels - level + PERIOD // 2) // PERIOD).clip(0, last)

    def _move(self, offer: Array) -> None:
        network, labels, nodes = self.network, self.labels, self.nodes
        graph = network.residual, network.terminal, network.tree
        if count := _build_move(self.problem, labels, offer, nodes, *graph):
            network.cut(nodes[:count])
            np.copyto(labels, offer, where=network.tree == SOURCE)
            network.tree[:] = OUTSIDE


@kernel
def step_cost(step: float, penalty: Penalty) -> float:
    """Price a step between neighbours."""
    return min(abs(step) * (penalty.linear + penalty.square * abs(step)), penalty.cap)


@kernel
def _misfit(value: float, observed: float) -> float:
    return 0.5 * (value - observed) ** 2 if observed == observed else 0.0


@kernel
def _energy(problem: _Problem, labels: Array) -> float:
    observed, levels, weights, offsets, penalty = problem
    total = 0.0
    for p in range(labels.size):
        value = levels[uint32(labels[p])]
        total += _misfit(value, observed[p])
        for edge in range(weights.shape[0]):
            q = uint32(p + offsets[2 * edge])
            if q < labels.size:
                total += weights[edge, p] * step_cost(value - levels[uint32(labels[q])], penalty)
    return total


@kernel
def _build_move(
    problem: _Problem,
    labels: Array,
    offer: Array,
    nodes: Array,
    residual: Array,
    terminal: Array,
    tree: Array,
) -> int:
    """Make a graph of the voxels that could gain by their offer, which the source side takes."""
    observed, levels, weights, offsets, penalty = problem
    size, count = labels.size, 0
    for p in range(size):
        old, new = levels[uint32(labels[p])], levels[uint32(offer[p])]
        loss = _misfit(new, observed[p]) - _misfit(old, observed[p])
        if new == old or loss >= offsets.size * penalty.cap:  # no weight is above 1
            continue
        for arc in range(offsets.size):
            q = uint32(p + offsets[arc])
            if q < size:
                stays, moves = levels[uint32(labels[q])], levels[uint32(offer[q])]
                loss += weights[uint32(arc >> 1), q if arc & 1 else uint32(p)] * min(
                    step_cost(new - stays, penalty) - step_cost(old - stays, penalty),
                    step_cost(new - moves, penalty) - step_cost(old - moves, penalty),
                )
        nodes[uint32(count)], tree[p] = p, FREE if loss < 0 else OUTSIDE
        count += loss < 0

    for p in nodes[:count]:
        old, new = levels[uint32(labels[p])], levels[uint32(offer[p])]
        gain = _misfit(old, observed[p]) - _misfit(new, observed[p])
        for arc in range(offsets.size):
            q = uint32(p + offsets[arc])
            if q < size:
                weight = weights[uint32(arc >> 1), q if arc & 1 else p]
                stays, moves = levels[uint32(labels[q])], levels[uint32(offer[q])]
                alone = together = step_cost(old - stays, penalty) - step_cost(new - stays, penalty)
                if tree[q] != OUTSIDE:
                    together = step_cost(old - moves, penalty) - step_cost(new - moves, penalty)
                # Where no cut can express the pair, zero overprices parting, so no move does harm.
                residual[p, arc] = 0.5 * weight * max(together - alone, 0.0)
                gain += 0.5 * weight * (together + alone)
        terminal[p] = gain
    return count
