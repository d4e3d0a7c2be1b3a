"""Thin all labels to curves at once, keeping each one's pieces, holes and tunnels.

scikit-image's 3-D thinning erases some objects of even width, and ignores the spacing.
"""

import itertools

import numpy as np

from .._runtime.jit import kernel
from ._bits import count_bits, helper
from ._contacts import neighbour_offsets

# Sets of voxels in a 3 x 3 x 3 neighbourhood, as bits in C order.
_CUBE = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_N_AXES = np.abs(_CUBE).sum(axis=1)


def _bits(members: np.ndarray) -> int:
    return sum(1 << int(bit) for bit in np.flatnonzero(members))


_AROUND = _bits(_N_AXES > 0)
_FACES = _bits(_N_AXES == 1)
_FACES_AND_EDGES = _AROUND & _bits(_N_AXES < 3)
_NOT_FIRST = tuple(_bits(column > -1) for column in _CUBE.T)
_NOT_LAST = tuple(_bits(column < 1) for column in _CUBE.T)
_STRIDES = (9, 3, 1)


def thin(padded: np.ndarray, steps: np.ndarray) -> None:
    """Thin in place a C-ordered int32 array whose outermost voxels are 0.

    Layers come off each side in turn, equally fast in physical units, which centres the curves.
    """
    flat, (moves, offsets) = padded.ravel(), neighbour_offsets(padded.shape)
    bits = 1 << (13 + moves @ _STRIDES[-padded.ndim :])
    strides = np.array(padded.strides) // padded.itemsize
    faces = np.concatenate([strides, -strides])
    surface = np.flatnonzero(flat)
    surface = surface[
        np.logical_or.reduce([flat[surface + face] != flat[surface] for face in faces])
    ]
    is_listed = flat == 0
    is_listed[surface] = True

    def remove(candidates: np.ndarray) -> bool:
        nonlocal surface
        _remove_simple(flat, candidates, offsets, bits)
        removed = candidates[flat[candidates] == 0]
        exposed = (removed[:, None] + faces).ravel()
        exposed = np.unique(exposed[~is_listed[exposed]])
        is_listed[exposed] = True
        surface = np.concatenate([surface[flat[surface] != 0], exposed])
        return removed.size > 0

    def peel(outward: int) -> bool:
        own = flat[surface]
        # Without a voxel behind it, a ribbon could unravel from one end in a single turn.
        return remove(surface[(flat[surface + outward] != own) & (flat[surface - outward] == own)])

    depths, is_idle = steps / 2, np.zeros(padded.ndim, bool)
    while not is_idle.all():
        axis = np.argmin(np.where(is_idle, np.inf, depths))
        depths[axis] += steps[axis]
        is_idle[axis] = True
        if peel(strides[axis]) | peel(-strides[axis]):
            is_idle[:] = False

    def trim(parity: tuple[int, ...]) -> bool:  # voxels of one parity never touch
        indices = np.transpose(np.unravel_index(surface, padded.shape))
        return remove(surface[np.all(indices % 2 == parity, axis=1)])

    while sum(map(trim, itertools.product((0, 1), repeat=padded.ndim))):
        pass


@helper
def _flood(seed: int, space: int, across_corners: bool) -> int:
    while True:
        grown = seed
        for axis in range(3):
            source, stride = grown if across_corners else seed, _STRIDES[axis]
            grown |= (source & _NOT_LAST[axis]) << stride | (source & _NOT_FIRST[axis]) >> stride
        if grown & space == seed:
            return seed
        seed = grown & space


@helper
def _is_simple(same: int) -> bool:
    """Tell whether a voxel can go without changing the topology (Bertrand and Malandain, 1994)."""
    open_faces = ~same & _FACES
    if same == 0 or open_faces == 0 or _flood(same & -same, same, True) != same:
        return False
    return open_faces & ~_flood(open_faces & -open_faces, ~same & _FACES_AND_EDGES, False) == 0


@kernel
def _remove_simple(
    flat: np.ndarray, candidates: np.ndarray, offsets: np.ndarray, bits: np.ndarray
) -> None:
    """Remove the candidates that are simple and no tips now, and still simple at their turn."""
    is_chosen = np.empty(len(candidates), np.bool_)
    for is_removing in (False, True):
        for index, voxel in enumerate(candidates):
            if is_removing and not is_chosen[index]:
                continue
            same = 0
            for move in range(len(offsets)):
                same |= bits[move] * (flat[voxel + offsets[move]] == flat[voxel])
            is_chosen[index] = (is_removing or count_bits(same) > 1) and _is_simple(same)
            if is_removing and is_chosen[index]:
                flat[voxel] = 0
