"""Gather the pieces that sliding windows finish into a ``ProbabilityMap``."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ..core import BaseMap, Grid, ProbabilityMap, dense_classes
from ..preprocessing import read_moved

Piece = tuple[tuple[slice, ...], np.ndarray, np.ndarray | None]


def assemble(
    pieces: Iterable[Piece], classes: np.ndarray, grid: Grid, like: BaseMap
) -> ProbabilityMap:
    """Bring pieces of the working ``grid`` onto ``like``'s grid.

    A piece is a box in world-axis order, its probabilities with classes last, and, if those are
    only the likeliest ones, their indices in ``classes``.
    """
    n_kept = dense_classes(len(classes), grid.size)
    values = np.moveaxis(np.empty((n_kept, *grid.shape), np.float32), 0, -1)
    is_complete = n_kept == len(classes)
    codes = None if is_complete else np.empty(values.shape, np.min_scalar_type(len(classes)))
    for box, box_values, box_codes in pieces:
        grid.canonical(values)[box] = box_values
        if codes is not None:
            grid.canonical(codes)[box] = box_codes

    def read(rows: slice) -> np.ndarray:
        if codes is None:
            return values[rows]
        block = np.zeros((*values[rows].shape[:-1], len(classes)), np.float32)
        np.put_along_axis(block, codes[rows], values[rows], axis=-1)
        return block

    moved = read if grid is like.grid else partial(read_moved, read, grid, like.grid)
    return ProbabilityMap.from_rows(moved, classes, like=like)
