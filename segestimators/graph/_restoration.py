"""Minimise squared error plus a penalty on steps, without a table of costs for every level.

A move offers each voxel one other level, and a cut decides who takes it. In an expansion all are
offered the same level. In a jump all are offered the same shift, and jumps alone find the exact
minimum of a convex energy (Kolmogorov and Shioura, Discrete Optimization 6(4), 2009).
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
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
    labels = start.astype(np.int32).ravel()
    network, nodes = solver(labels.size, edges.offsets), np.empty(labels.size, uint32)
    is_convex = penalty.cap == math.inf and np.allclose(np.diff(levels), np.diff(levels[:2]))
    energy = _energy(problem, labels)

    def descend(offers: Callable[[], Iterator[Array]]) -> None:
        nonlocal energy
        while True:
            for offer in offers():
                count = _build_move(
                    problem, labels, offer, nodes, network.residual, network.terminal, network.tree
                )
                if count:
                    network.cut(nodes[:count])
                    np.copyto(labels, offer, where=network.tree == SOURCE)
                    network.tree[:] = OUTSIDE
            before, energy = energy, _energy(problem, labels)
            if not before - energy > (1e-12 if is_convex else LEAST_GAIN) * before:
                return

    def jump() -> None:
        for power in reversed(range(min(levels.size // 8, 16).bit_length() or 1)):
            descend(partial(_jumps, labels, levels.size, 2**power))

    jump()
    if not is_convex:
        descend(partial(_expansions, labels, levels.size))
        jump()
    return labels.reshape(edges.shape)


def _jumps(labels: Array, n_levels: int, shift: int) -> Iterator[Array]:
    yield np.minimum(labels + shift, n_levels - 1)
    yield np.maximum(labels - shift, 0)


def _expansions(labels: Array, n_levels: int) -> Iterator[Array]:
    # Reversing the bits tries levels from coarse to fine, so that voxels change less often.
    for level in sorted(range(min(n_levels, PERIOD)), key=lambda level: f"{level:08b}"[::-1]):
        if n_levels <= PERIOD:
            yield np.full_like(labels, level)
        else:
            periods = (labels - level + PERIOD // 2) // PERIOD
            yield level + PERIOD * periods.clip(0, (n_levels - 1 - level) // PERIOD)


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
