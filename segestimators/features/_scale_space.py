"""What a feature function is given: one block of one channel, at any scale."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.simd import LANES, load, splat, store
from .._kernels.smoothing import gaussian
from .._runtime.jit import kernel
from ..core import Grid


class Feature(Protocol):
    """A function for the ``segestimators_features`` hook.

    It returns one array per output channel, each of shape ``block.shape``, and may run in several
    threads at once. It is called for each sigma, or just once if it has ``uses_sigma = False``.
    """

    def __call__(self, block: "ScaleSpace", sigma: float) -> Sequence[np.ndarray]: ...


class ScaleSpace:
    """Some rows of a normalised channel. Results equal those rows of the whole image's.

    Features share the smoothed arrays, and must not write to them. Lengths are physical.
    """

    def __init__(self, channel: np.ndarray, grid: Grid, rows: slice) -> None:
        self._channel, self._grid, self._rows = channel, grid, rows
        self._padded: dict[float, np.ndarray] = {}
        self.spacing = grid.spacing
        self.shape = (rows.stop - rows.start, *channel.shape[1:])
        self.ndim = channel.ndim

    @property
    def values(self) -> np.ndarray:
        """The unsmoothed block."""
        return self._channel[self._rows]

    @property
    def gradient_to_world(self) -> np.ndarray:
        """The matrix that turns slopes along the array's axes into slopes along the world's."""
        return np.linalg.inv(self._grid.index_to_world[:-1, :-1] / self.spacing).T

    def widened(self, reach: float) -> tuple["ScaleSpace", slice]:
        """Return a block with ``reach`` more on each side, and where this one lies in it."""
        rows, inner = self._with_margin(math.ceil(reach / self.spacing[0]))
        return ScaleSpace(self._channel, self._grid, rows), inner

    def apply(self, function: Callable[[np.ndarray], np.ndarray], reach: float) -> np.ndarray:
        """Run a library's filter, which looks no further than ``reach`` from each voxel."""
        wide, inner = self.widened(reach)
        return function(wide.values.copy())[inner]

    def smoothed(self, sigma: float) -> np.ndarray:
        """Return the block after Gaussian smoothing."""
        return self._with_border(sigma)[(slice(1, -1),) * self.ndim]

    def derivative(self, sigma: float, axis: int, second_axis: int | None = None) -> np.ndarray:
        """Return a central difference of the smoothed block, times sigma for each order."""
        padded = self._with_border(sigma)
        steps = [stride // padded.itemsize for stride in padded.strides]
        a, scale = steps[axis], sigma / self.spacing[axis]
        if second_axis is None:
            offsets, scale = (a, -a, 0, 0), scale / 2
        elif second_axis == axis:
            offsets, scale = (a, 0, -a, 0), scale**2
        else:
            b, scale = steps[second_axis], scale * sigma / self.spacing[second_axis] / 4
            offsets = (a + b, a - b, -a - b, -a + b)
        out = _empty_with_slack(self.shape)
        _differences(padded.ravel(), sum(steps), offsets, scale, out.reshape(-1, *self.shape[-2:]))
        return out

    def neighbours(self, offsets: ArrayLike, blur: ArrayLike = 0) -> list[np.ndarray]:
        """Return the values that lie at each of ``offsets``, along the world axes, from each voxel.

        They are interpolated linearly, with mirrored edges, after smoothing by ``blur``: one
        sigma, or one for each of the array's axes.
        """
        lengths = np.array(self._channel.shape)
        steps = np.linalg.solve(self._grid.index_to_world[:-1, :-1], np.transpose(offsets)).T
        # The mirrored image repeats. Rounding keeps whole steps whole despite a header's noise.
        steps = np.round((steps + lengths) % (2 * lengths) - lengths, 4)
        margins = np.ceil(np.abs(steps).max(axis=0)).astype(int)
        lines = np.pad(np.arange(lengths[0]), margins[0], "symmetric")
        lines = lines[self._rows.start : self._rows.stop + 2 * margins[0]]
        rows = slice(lines.min(), lines.max() + 1)
        smoothed = gaussian(self._channel, np.divide(blur, self.spacing), rows=rows)
        widths = [(0, 0), *((margin, margin) for margin in margins[1:])]
        padded = np.pad(smoothed[lines - rows.start], widths, "symmetric")
        return [_window(padded, corner, self.shape) for corner in (steps + margins).tolist()]

    def _with_margin(self, margin: int) -> tuple[slice, slice]:
        start = max(self._rows.start - margin, 0)
        stop = min(self._rows.stop + margin, len(self._channel))
        return slice(start, stop), slice(self._rows.start - start, self._rows.stop - start)

    def _with_border(self, sigma: float) -> np.ndarray:
        """Smooth the block and one more voxel all round, repeating the image's edges."""
        if sigma not in self._padded:
            rows, inner = self._with_margin(1)
            smoothed = gaussian(self._channel, [sigma / size for size in self.spacing], rows=rows)
            padded = _empty_with_slack(tuple(length + 2 for length in self.shape))
            interior = padded[(slice(None), *[slice(1, -1)] * (self.ndim - 1))]
            interior[0], interior[1:-1], interior[-1] = smoothed[0], smoothed[inner], smoothed[-1]
            for axis in range(1, self.ndim):
                turned = padded.swapaxes(0, axis)
                turned[0], turned[-1] = turned[1], turned[-2]
            self._padded[sigma] = padded
        return self._padded[sigma]


def _window(array: np.ndarray, corner: Sequence[float], shape: Sequence[int]) -> np.ndarray:
    """Cut out a box whose corner may lie between voxels."""
    spans = zip(corner, shape, strict=True)
    box = array[tuple(slice(math.floor(at), math.ceil(at) + length) for at, length in spans)]
    for axis, at in enumerate(corner):
        if share := at % 1:
            before = (slice(None),) * axis
            box = (1 - share) * box[(*before, slice(-1))] + share * box[(*before, slice(1, None))]
    return box


def _empty_with_slack(shape: tuple[int, ...]) -> np.ndarray:
    """Allocate an array past whose end a vector may be read or written."""
    return np.empty(math.prod(shape) + LANES, np.float32)[:-LANES].reshape(shape)


@kernel
def _differences(
    padded: np.ndarray, first: int, offsets: tuple, scale: float, out: np.ndarray
) -> None:
    """Set ``out`` to ``scale * (f[a] - f[b] + f[c] - f[d])``, for flat offsets from each voxel."""
    a, b, c, d = offsets
    n_planes, n_rows, length = out.shape
    for plane in range(n_planes):
        for row in range(n_rows):
            source = first + (plane * (n_rows + 2) + row) * (length + 2)
            target = (plane * n_rows + row) * length
            for column in range(0, length, LANES):  # the next row overwrites any overshoot
                at = source + column
                forward = load(padded, at + a) - load(padded, at + b)
                backward = load(padded, at + c) - load(padded, at + d)
                store(out, target + column, splat(scale) * (forward + backward))
