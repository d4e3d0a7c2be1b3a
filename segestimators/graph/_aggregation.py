"""Coarsen a graph Laplacian by merging nodes, but never across a bottleneck.

Pairs are judged as in Napov and Notay, "An algebraic multigrid method with guaranteed convergence
rate", SIAM J. Sci. Comput. 34(2), 2012. Any region that weak edges cut off stays a node of its
own on the coarser graphs, so its error is corrected however small its residual is.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32
from numpy.typing import NDArray as Array

from .._runtime.jit import kernel

NO_GROUP = 2**32 - 1
# A node that owes this share of its degree to the ground is solved well by smoothing alone.
GROUNDED_SHARE = 0.5


class Laplacian(NamedTuple):
    """The matrix of a weighted graph, some of whose nodes are also tied to fixed values."""

    low: Array  # uint32: each edge's smaller end, ascending
    high: Array  # uint32: its larger end
    weights: Array  # float32
    ground: Array  # float64: each node's weight towards fixed values


def coarsen(graph: Laplacian, degrees: Array) -> tuple[Laplacian, Array]:
    """Merge nodes in pairs, twice. Return the smaller graph, and each node's place in it."""
    skipped = graph.ground >= GROUNDED_SHARE * degrees
    # Looser limits coarsen faster but take more iterations. The first pass must make progress.
    pair_of, volumes = _match(graph, np.where(skipped, 0, degrees), 3.0, np.inf)
    pairs = Laplacian(*_contract(graph, pair_of, volumes.size))
    group_of, volumes = _match(pairs, volumes, 4.0, 5.0)
    coarse = Laplacian(*_contract(pairs, group_of, volumes.size))
    # Skipped nodes point to a spare last entry, which spares the sweeps a branch.
    group_of = np.append(group_of, uint32(volumes.size))
    return coarse, group_of[np.minimum(pair_of, pairs.ground.size)]


@kernel
def sum_degrees(graph: Laplacian) -> Array:
    """Give the diagonal. It is summed in float64, or rounding would outweigh the weak edges."""
    degrees = graph.ground.copy()
    for edge in range(graph.low.size):
        degrees[graph.low[edge]] += graph.weights[edge]
        degrees[graph.high[edge]] += graph.weights[edge]
    return degrees


@kernel
def _match(
    graph: Laplacian, volumes: Array, worst_pair: float, worst_guest: float
) -> tuple[Array, Array]:
    """Pair the nodes of nonzero volume; give each node's group, and each group's volume.

    A volume is a sum of degrees. The limits are the most volume that a merger may hang on each
    unit of the weight that holds it together: for a pair, and for a guest that joins a pair.
    """
    low, high, weights, _ = graph
    size = volumes.size
    strongest, anchor = np.zeros(size, float32), np.empty(size, uint32)
    for edge in range(low.size):
        p, q, weight = low[edge], high[edge], weights[edge]
        for node, other in (p, q), (q, p):
            anchor[node] = other if weight > strongest[node] else anchor[node]
            strongest[node] = max(weight, strongest[node])

    group_of, merged = np.empty(size, uint32), np.zeros(size)
    group_of[:] = NO_GROUP
    is_guest = np.zeros(size, np.bool_)
    count = edge = 0
    for p in range(size):
        is_free = group_of[p] == NO_GROUP and volumes[p] > 0
        partner, best = p, 1 / worst_pair
        while edge < low.size and low[edge] == p:
            q = high[edge]
            if is_free and group_of[q] == NO_GROUP and volumes[q] > 0:
                strength = weights[edge] * (volumes[p] + volumes[q]) / (volumes[p] * volumes[q])
                if strength > best:
                    partner, best = q, 1.2 * strength  # near ties keep a regular pattern
            edge += 1
        if not is_free:
            continue
        group = count
        if partner == p and strongest[p] > 0 and volumes[p] <= worst_guest * strongest[p]:
            # No free neighbour will do, so hang on to the strongest of all.
            if group_of[anchor[p]] == NO_GROUP:
                partner = anchor[p] if volumes[anchor[p]] > 0 else p
            elif not is_guest[anchor[p]]:  # guests of guests would form long chains
                group, is_guest[p] = group_of[anchor[p]], True
        group_of[p] = group_of[partner] = group
        merged[group] += volumes[p] + (volumes[partner] if partner != p else 0.0)
        count += group == count
    return group_of, merged[:count]


@kernel
def _contract(graph: Laplacian, group_of: Array, size: int) -> tuple[Array, Array, Array, Array]:
    """Sum the edges between groups. Nodes of no group become part of the ground."""
    ground, ends = np.zeros(size), np.zeros(size + 1, np.int64)
    for p in range(group_of.size):
        if group_of[p] != NO_GROUP:
            ground[group_of[p]] += graph.ground[p]
    for edge in range(graph.low.size):
        a, b = group_of[graph.low[edge]], group_of[graph.high[edge]]
        a, b = min(a, b), max(a, b)
        if b != NO_GROUP:
            ends[uint32(a + 1)] += a != b
        elif a != NO_GROUP:
            ground[a] += graph.weights[edge]
    for a in range(size):
        ends[a + 1] += ends[a]

    total = ends[size]
    low, high, weights = np.empty(total, uint32), np.empty(total, uint32), np.empty(total, float32)
    for edge in range(graph.low.size):
        a, b = group_of[graph.low[edge]], group_of[graph.high[edge]]
        a, b = min(a, b), max(a, b)
        if b != NO_GROUP and a != b:
            at = np.uint64(ends[a])
            low[at], high[at], weights[at] = a, b, graph.weights[edge]
            ends[a] += 1

    last_edge_to, count = np.zeros(size, np.uint64), np.uint64(0)
    for edge in range(total):
        a, b, weight = low[edge], high[edge], weights[edge]
        at = last_edge_to[b]
        if at < count and low[at] == a and high[at] == b:
            weights[at] += weight
        else:
            low[count], high[count], weights[count], last_edge_to[b] = a, b, weight, count
            count += np.uint64(1)
    return low[:count].copy(), high[:count].copy(), weights[:count].copy(), ground
