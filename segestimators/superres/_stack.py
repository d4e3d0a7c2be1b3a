"""A scan as a stack of thick slices, and the way back to an image."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core import Grid, Image
from ..preprocessing import fit_moments, grid_with_spacing, standardize
from ._lines import along, centred, interpolation

SAME_SPACING = 1.001  # headers round; spacings within this factor are equal
THICK = 1.1  # an axis with a smaller ratio is as sharp as the finest, and is only interpolated


def _ratios(grid: Grid) -> np.ndarray:
    """Return each spacing over the finest. An axis one voxel long has nothing to upsample."""
    spacing, is_long = np.array(grid.spacing), np.greater(grid.shape, 1)
    ratios = spacing / spacing.min(where=is_long, initial=spacing.max())
    return np.where(is_long & (ratios > SAME_SPACING), ratios, 1)


def isotropic_grid(grid: Grid) -> Grid:
    """Return the grid of the result, which is ``grid`` itself if that is isotropic."""
    ratios = _ratios(grid)
    if ratios.max() == 1:
        return grid
    try:
        return grid_with_spacing(grid, grid.spacing / ratios)
    except ValueError as error:  # whose advice is about a parameter that does not exist here
        raise ValueError(
            f"{grid} is too large to make isotropic. Check that its spacings share one unit; "
            "if they do, crop it or make its pixels coarser first."
        ) from error


def has_thick_slices(grid: Grid) -> bool:
    return bool(_ratios(grid).max() >= THICK)


@dataclass
class Stack:
    """A scan with its thick axis first, its other axes in the world's order, and square pixels.

    A 2-D image has a last axis of length 1.
    """

    slices: np.ndarray  # z-scores of shape (channels, slices, rows, columns)
    inside: np.ndarray  # where the mask is, without the channels' axis
    detailed: np.ndarray  # inside, and not on a background of one value
    ratio: float  # the slice spacing, in pixels
    pixel_size: float
    sharp_axes: tuple[int, ...]  # of a slice, those that were measured at full resolution
    moments: np.ndarray  # means and deviations, each shaped to broadcast against the slices
    is_magnitude: np.ndarray  # for each channel, whether no voxel is negative
    grid: Grid  # of the result
    order: tuple[int, ...]  # the canonical axes, as they are stored here

    @classmethod
    def of(cls, image: Image) -> "Stack":
        grid, canonical = isotropic_grid(image.grid), list(image.grid.canonical_order)
        ratios, lengths = _ratios(image.grid)[canonical], np.take(grid.shape, canonical)
        thick = int(np.argmax(ratios.round(3)))
        others = sorted(set(range(image.ndim)) - {thick}, key=lambda i: (lengths[i] == 1, i))
        order = (thick, *others)
        ratios, lengths = ratios[list(order)], lengths[list(order)]

        def stacked(array: np.ndarray) -> np.ndarray:
            return np.atleast_3d(image.grid.canonical(array).transpose(order))

        moments = fit_moments([image], "dataset")
        assert moments is not None
        slices = np.stack([stacked(channel) for channel in standardize(image, moments)])
        inside = stacked(np.ones(image.shape, bool) if image.mask is None else image.mask)
        if inside.any() and not inside.all():
            # The mask's edge is sharper than any measured one, and would ring.
            nearest = ndimage.distance_transform_edt(~inside, [*ratios, 1][:3], False, True)
            slices = slices[:, *nearest]
        slices = np.ascontiguousarray(slices)
        detailed = inside & (slices > slices.min(axis=(1, 2, 3), keepdims=True)).any(axis=0)
        stack = cls(
            slices,
            inside,
            detailed,
            ratio=float(ratios[0]),
            pixel_size=grid.spacing[canonical[thick]],
            sharp_axes=tuple(np.flatnonzero((ratios[1:] < THICK) & (lengths[1:] > 1)).tolist()),
            moments=moments.astype(np.float32)[..., None, None, None],
            is_magnitude=np.array([channel.min() >= 0 for channel in image.channels()]),
            grid=grid,
            order=order,
        )
        for axis in np.flatnonzero(ratios[1:] > 1) + 1:
            stack._interpolate(axis, centred(lengths[axis], 1 / ratios[axis], inside.shape[axis]))
        return stack

    def _interpolate(self, axis: int, positions: np.ndarray) -> None:
        """Resample an axis of the slices, without letting the spline ring into empty voxels."""
        length, is_empty = self.inside.shape[axis], self._empty_at(positions, axis)
        self.slices = along(interpolation(positions, length), self.slices, axis + 1)
        np.copyto(self.slices, self.floor(), where=is_empty)
        closest = np.rint(positions).clip(0, length - 1).astype(int)
        self.inside = self.inside.take(closest, axis)
        self.detailed = self.detailed.take(closest, axis)

    @property
    def n_slices(self) -> int:
        return self.slices.shape[1]

    @property
    def n_thin_slices(self) -> int:
        return self.grid.shape[self.grid.canonical_order[self.order[0]]]

    @property
    def thin_positions(self) -> np.ndarray:
        """Where the result's slices lie, counted in thick slices."""
        return centred(self.n_thin_slices, 1 / self.ratio, self.n_slices)

    def interpolated(self) -> np.ndarray:
        """Return thin slices from a cubic B-spline."""
        return along(interpolation(self.thin_positions, self.n_slices), self.slices, 1)

    def floor(self) -> np.ndarray:
        """Return the lowest z-score that each channel may take."""
        mean, deviation = self.moments
        return np.where(self.is_magnitude[:, None, None, None], -mean / deviation, -np.inf)

    def empty(self) -> np.ndarray:
        """Mark the thin voxels between two that hold no signal, as around a stripped brain."""
        return self._empty_at(self.thin_positions, 0)

    def _empty_at(self, positions: np.ndarray, axis: int) -> np.ndarray:
        is_empty = self.slices <= self.floor() * np.float32(1 - 1e-5)
        below, above = (
            is_empty.take(rounded(positions).astype(int), axis + 1, mode="clip")
            for rounded in (np.floor, np.ceil)
        )
        return below & above

    def channels_from(self, thin: np.ndarray) -> np.ndarray:
        """Turn thin slices into the channels of an image on ``grid``, in the scan's units."""
        mean, deviation = self.moments
        values = thin * deviation + mean
        values[self.empty() | (values < 0) & self.is_magnitude[:, None, None, None]] = 0
        channels = np.empty((len(thin), *self.grid.shape), np.float32)
        for channel, stacked in zip(channels, values, strict=True):
            view = self.grid.canonical(channel).transpose(self.order)
            view[...] = stacked.reshape(view.shape)
        return channels
