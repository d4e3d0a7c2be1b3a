"""Which pieces touch, and which neighbour takes over a removed one."""

import itertools
from collections.abc import Sequence

import numpy as np


def neighbour_offsets(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the moves to a voxel's 8 or 26 neighbours, and their offsets in a C-ordered array."""
    moves = np.array(
        [move for move in itertools.product((-1, 0, 1), repeat=len(shape)) if any(move)]
    )
    return moves, moves @ np.cumprod([1, *shape[:0:-1]])[::-1]


def group_ranks(groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each entry's place in its group, from 0 for the largest. Ties keep their order."""
    order = np.lexsort((-sizes, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def contacts(
    components: np.ndarray,
    islands: np.ndarray,
    spacing: Sequence[float] | np.ndarray,
    mask: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Return the island, the neighbour and the relative area of each face on an island's rim.

    ``islands`` marks ids of ``components``. Neighbours outside ``mask`` are left out.
    """
    voxels, flat = np.flatnonzero(islands[components]), components.ravel()
    faces, stride = [], components.size
    for length, step in zip(components.shape, spacing, strict=True):
        stride //= length
        place = voxels // stride % length
        for exists, shift in ((place > 0, -stride), (place < length - 1, stride)):
            here = voxels[exists]
            is_contact = flat[here] != flat[here + shift]
            if mask is not None:
                is_contact &= mask.ravel()[here + shift]
            here = here[is_contact]
            faces.append((flat[here], flat[here + shift], np.full(len(here), min(spacing) / step)))
    return [np.concatenate(column) for column in zip(*faces, strict=True)]


def absorb(
    values: np.ndarray, islands: np.ndarray, own: np.ndarray, other: np.ndarray, areas: np.ndarray
) -> None:
    """Relabel islands from the outside in, so that each joins something that stays."""
    present, codes = np.unique(values, return_inverse=True)
    pending = islands.copy()
    while (votes := ~pending[other]).any():
        ballots = own[votes].astype(np.int64) * len(present) + codes[other[votes]]
        pairs, which = np.unique(ballots, return_inverse=True)
        voter, choice = np.divmod(pairs, len(present))
        wins = group_ranks(voter, np.bincount(which, areas[votes]).round(4)) == 0
        codes[voter[wins]], pending[voter] = choice[wins], False
        own, other, areas = (column[pending[own]] for column in (own, other, areas))
    values[:] = present[codes]
