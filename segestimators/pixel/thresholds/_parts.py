"""The connected parts of a region, found on runs of voxels along the last axis."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


class Parts:
    """Number a region's parts from 1, and its outside 0, without an array of a number per voxel.

    With ``diagonal``, voxels that share only an edge or a corner are connected too.
    """

    def __init__(self, region: np.ndarray, *, diagonal: bool) -> None:
        self.shape = region.shape
        is_start = np.ones(region.shape, bool)
        np.not_equal(region[..., 1:], region[..., :-1], out=is_start[..., 1:])
        self.starts = np.flatnonzero(is_start)
        self.lengths = np.diff(self.starts, append=region.size)
        inside = np.flatnonzero(region.take(self.starts))
        links = _links(self.starts[inside], self.lengths[inside], region.shape, diagonal=diagonal)
        self.count, numbers = connected_components(links, directed=False)
        self.numbers = np.zeros(len(self.starts), np.intp)
        self.numbers[inside] = numbers + 1

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """Return the part of each of some increasing flat indices."""
        firsts = np.searchsorted(voxels, self.starts)
        return self.numbers.repeat(np.diff(firsts, append=len(voxels)))

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return an array in which each voxel holds its part's entry in ``values``."""
        return values.take(self.numbers).repeat(self.lengths).reshape(self.shape)


def _links(
    starts: np.ndarray, lengths: np.ndarray, shape: tuple[int, ...], *, diagonal: bool
) -> sparse.csr_array:
    """Link each run to those that it touches in later rows."""
    # A spare column and a spare row keep neighbours from wrapping round.
    height, width = shape[-2:]
    row, plane = width + 1, (height + 1) * (width + 1)
    starts = starts + starts // width + starts // (height * width) * row
    stops, steps = starts + lengths, [row]
    if len(shape) == 3:
        steps += [plane - row, plane, plane + row] if diagonal else [plane]
    firsts = np.stack([np.searchsorted(stops, starts + (s - diagonal), "right") for s in steps], 1)
    counts = np.stack([np.searchsorted(starts, stops + (s + diagonal)) for s in steps], 1) - firsts
    ends = np.r_[0, counts.cumsum()]
    others = np.arange(ends[-1]) + (firsts.ravel() - ends[:-1]).repeat(counts.ravel())
    return sparse.csr_array(
        (np.ones(len(others)), others, ends[:: len(steps)].copy()), (len(starts),) * 2
    )
