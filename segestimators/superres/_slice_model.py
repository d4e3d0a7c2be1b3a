"""How thick slices come from thin ones: estimating their thickness, and agreeing with them."""

from dataclasses import dataclass

import numpy as np

from ._lines import acquisition, along, centred, single
from ._stack import Stack

SHARES = np.linspace(0.4, 1, 7)  # thicknesses to try, over the slice spacing
# Anatomy moves the estimate by this share, and in-plane filters by this width in pixels.
ANATOMY, FILTERS = 0.1, 1
FEWEST_SLICES = 12
MOST_LINES = 48
DAMPING = 0.05  # of a slice's own weight; overlapping slices would otherwise amplify noise
N_PROJECTIONS = 10


@dataclass(frozen=True)
class SliceModel:
    """A slice profile, with its width and the slices' spacing in pixels."""

    profile: str
    thickness: float
    spacing: float

    def matrix(self, positions: np.ndarray, length: int, *, aliased: bool = True) -> np.ndarray:
        cutoff = 0.5 if aliased else 0.5 / self.spacing
        return acquisition(positions, length, self.profile, self.thickness, cutoff)


def estimate_thickness(stack: Stack, profile: str) -> float:
    """Return the thickness, in pixels, at which simulated slices are as rough as the real ones.

    Slices are simulated across each sharp axis of the scan. If the thickness is right, the result
    looks alike along that axis and the thick one. Too thin a guess only sharpens less than it
    could, while too thick a one rings, so the estimate never exceeds the spacing.
    """
    excess = [_excess_roughness(stack, profile, axis) for axis in stack.sharp_axes]
    excess = [each for each in excess if np.isfinite(each).all()]
    if not excess or profile == "sinc":  # whose width is the spacing, as k-space is cut there
        return stack.ratio
    # One in-plane axis is often blurrier, by filtering or resampling, and would suggest a gap.
    share = np.interp(0, np.maximum.accumulate(np.min(excess, axis=0)), SHARES)
    thickness = float(share) * stack.ratio
    could_be_contiguous = np.hypot(thickness, FILTERS) > (1 - ANATOMY) * stack.ratio
    return stack.ratio if could_be_contiguous else thickness


def _excess_roughness(stack: Stack, profile: str, axis: int) -> np.ndarray:
    """For each share, compare the thick axis with a simulated one; NaN if nothing can be said."""
    slices = np.moveaxis(stack.slices, axis + 2, 2)
    length = slices.shape[2]
    positions = centred(int(length / stack.ratio), stack.ratio, length)
    if min(len(positions), stack.n_slices) < FEWEST_SLICES:
        return np.array(np.nan)
    lines = np.s_[..., :: -(-slices.shape[3] // MOST_LINES)]
    slices = np.ascontiguousarray(slices[lines])
    inside = np.moveaxis(stack.inside, axis + 1, 1)[lines][:, np.rint(positions).astype(int)]
    excess = []
    for share in SHARES:
        both = along(acquisition(positions, length, profile, share * stack.ratio), slices, 2)
        excess.append(_roughness(both, inside, 1) - _roughness(both, inside, 2))
    return np.array(excess)


def _roughness(values: np.ndarray, inside: np.ndarray, axis: int) -> float:
    """Weigh the finest detail along an axis against coarser detail, on a log scale."""
    values, inside = np.moveaxis(values, axis, 1), np.moveaxis(inside, axis - 1, 0)
    usable = inside[:-4] & inside[2:-2] & inside[4:]
    fine = np.abs(np.diff(values, 4, axis=1)).sum(where=usable, dtype=float)
    coarse = np.abs(values[:, 3:-1] - values[:, 1:-3]).sum(where=usable, dtype=float)
    return np.log(fine / coarse) if min(fine, coarse) > 1e-4 * usable.sum() else np.nan


def make_consistent(thin: np.ndarray, stack: Stack, model: SliceModel) -> None:
    """Change thin slices in place, as little as will make them give the measured ones."""
    positions = centred(stack.n_slices, stack.ratio, stack.n_thin_slices)
    measure = model.matrix(positions, stack.n_thin_slices)
    overlaps = measure @ measure.T
    damped = overlaps + DAMPING * np.diag(overlaps.diagonal())
    spread = single(np.linalg.solve(damped, measure).T)
    floor, is_empty = stack.floor(), stack.empty()
    for _ in range(N_PROJECTIONS):
        np.maximum(thin, floor, out=thin)
        np.copyto(thin, floor, where=is_empty)
        thin += along(spread, stack.slices - along(measure, thin, 1), 1)
