"""Read an image's range, noise, polarity and object size from a few lines across it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._runtime.jit import kernel
from ...core import Grid
from .._histogram import brightest_object

SAMPLES_PER_AXIS = 2**13
NOISE_SAMPLES = 2**12
TAIL = 2e-3
SWING = 0.25  # of the range: the least change of brightness that counts as an object's edge
NOISE_SWING = 6  # the same, in deviations of the noise
FAINTEST = 0.05  # of the strongest object's contrast: the least that counts as another object
USUAL = 0.8  # the quantile of the objects' contrasts that stands for them all
REACH = 2  # times that contrast: how far the range may go
GRAIN_LENGTH = 32  # voxels
# Of the background's brightness. More is structure, and less shows that 0 does not mean black.
GRAIN_RANGE = (0.0015, 0.025)
COARSEST_ROUNDING = 0.01  # of that brightness: the step between two stored levels
# Irrational steps, for one and two axes, spread lines evenly and never fall in time with a pattern.
STEPS = {1: [0.618034], 2: [0.754878, 0.569840]}


class Survey(NamedTuple):
    """What a local threshold needs to know about an image."""

    low: float  # the range of the values, without stray pixels
    high: float
    noise: float  # its standard deviation
    grain: float  # the same, for faint variation in which neighbours agree
    looks_dark: bool  # whether the objects are darker than their background
    dark_chords: np.ndarray  # physical lengths of the stretches that are darker than both sides
    bright_chords: np.ndarray


def survey(values: np.ndarray, mask: np.ndarray | None, grid: Grid) -> Survey:
    """Survey the inside of a mask, which must not be empty."""
    # World order picks the same lines however a file stores its axes.
    values, mask = grid.canonical(values), None if mask is None else grid.canonical(mask)
    spacing = grid.canonical_spacing
    profiles = _profiles(values, mask)
    joined = np.concatenate(profiles)
    samples = joined[~np.isnan(joined)]
    ranked = np.sort(samples)
    tail = int(TAIL * len(ranked))
    low = min(float(ranked[tail]), -brightest_object(-samples))
    high = max(float(ranked[-1 - tail]), brightest_object(samples))
    if low == high:
        low, high = float(ranked[0]), float(ranked[-1])
    noise = _noise(joined)
    middle = float(ranked[len(ranked) // 2])
    high = _within_reach(ranked, middle, high, noise)

    swing = max(SWING * (high - low), NOISE_SWING * noise)
    runs = [_runs(profile.clip(low, high), swing) for profile in profiles]
    lengths = np.concatenate([run[:, 0] * step for run, step in zip(runs, spacing, strict=True)])
    is_dark, is_enclosed = np.concatenate(runs)[:, 1:].T > 0
    if len(lengths):
        # Objects cover less than their background. The cap discounts margins, and the table
        # that a page lies on.
        capped = lengths.clip(max=10 * np.median(lengths))
        looks_dark = capped[is_dark].sum() < capped[~is_dark].sum()
    else:
        looks_dark = middle >= (low + high) / 2
    chords = lengths[is_enclosed & is_dark], lengths[is_enclosed & ~is_dark]
    return Survey(low, high, noise, _grain(profiles, ranked), bool(looks_dark), *chords)


def _within_reach(ranked: np.ndarray, middle: float, high: float, noise: float) -> float:
    """Lower a top of the range that a few objects, far brighter than the rest, have set.

    Ink gets no darker than black, but one dividing cell can outshine all the other nuclei.
    """
    least = middle + max(FAINTEST * (high - middle), NOISE_SWING * noise)
    bright = ranked[np.searchsorted(ranked, least, side="right") :]
    if not len(bright):
        return high
    return min(high, middle + REACH * (float(bright[int(USUAL * len(bright))]) - middle))


def _profiles(values: np.ndarray, mask: np.ndarray | None) -> list[np.ndarray]:
    """Join evenly spread lines along each axis, with NaN after each and outside the mask."""
    if mask is not None:
        (box,) = ndimage.find_objects(mask.view(np.uint8))
        values, mask = values[box], mask[box]
    # Lines through the extremes find a lone small object, which the others may miss.
    extremes = [values.argmin(), values.argmax()]
    if mask is not None and not mask.flat[extremes].any():
        extremes[0] = mask.argmax()
    through = np.array(np.unravel_index(extremes, values.shape))
    profiles = []
    for axis, length in enumerate(values.shape):
        across = np.delete(values.shape, axis)
        wanted = max(SAMPLES_PER_AXIS // length, 16)
        positions = np.arange(math.prod(across))
        if len(positions) > wanted:
            shares = np.outer(STEPS[len(across)], np.arange(1, wanted + 1)) % 1
            where = np.c_[(shares * across[:, None]).astype(int), np.delete(through, axis, axis=0)]
        else:
            where = np.array(np.unravel_index(positions, across))
        lines = np.full((where.shape[1], length + 1), np.nan)
        lines[:, :-1] = np.moveaxis(values, axis, -1)[*where]
        if mask is not None:
            lines[:, :-1][~np.moveaxis(mask, axis, -1)[*where]] = np.nan
        profiles.append(lines.ravel())
    return profiles


def _noise(profile: np.ndarray) -> float:
    """Estimate it from the smaller steps between neighbours, which edges do not reach."""
    stride = 1 + len(profile) // NOISE_SAMPLES
    steps = np.sort(np.abs(profile[1::stride] - profile[:-1:stride]))
    smaller = steps[: int(0.6 * np.searchsorted(steps, np.nan))]
    return float(smaller.mean() / 0.56) if len(smaller) else 0.0  # 0.56 for a unit Gaussian


def _grain(profiles: list[np.ndarray], ranked: np.ndarray) -> float:
    """Estimate what ``_noise`` misses: the paper's texture, and noise blurred or rounded away.

    Only their faintness beside the background's brightness tells these from objects.
    """
    spreads = []
    for profile in profiles:
        pieces = profile[: len(profile) - len(profile) % GRAIN_LENGTH].reshape(-1, GRAIN_LENGTH)
        pieces = np.sort(pieces[:: 1 + len(profile) // NOISE_SAMPLES])
        pieces = pieces[~np.isnan(pieces[:, -1])]
        if len(pieces):
            # Objects widen only one end of a piece's values, and shading mostly one axis.
            ends = np.abs(pieces[:, [1, -2]] - pieces[:, [11, -12]])
            spreads.append(
                np.sort(ends.T)[:, len(ends) // 2].min() / 1.28
            )  # 1.28 for a unit Gaussian
    grain, background = min(spreads, default=0.0), ranked[len(ranked) // 2]
    steps = np.diff(ranked)
    steps = steps[steps > 0]
    if len(steps) > 1 and steps.min() < COARSEST_ROUNDING * background:
        grain = max(grain, steps.min() / 2)
    return float(grain) if GRAIN_RANGE[0] * background < grain < GRAIN_RANGE[1] * background else 0


@kernel
def _runs(profile: np.ndarray, swing: float) -> np.ndarray:
    """Cut lines halfway up each rise or fall of more than ``swing``.

    Return a row per stretch: its length, whether it is dark, and whether cuts bound both its ends.
    """
    runs = np.empty((len(profile), 3), np.int64)
    n_runs = n_before = 0
    start = cut = lowest = highest = turn = direction = 0
    for at in range(len(profile)):
        value = profile[at]
        ended = np.isnan(value)
        if value < profile[lowest]:
            lowest = at
        if value > profile[highest]:
            highest = at
        fell = direction >= 0 and profile[highest] - value > swing
        rose = direction <= 0 and value - profile[lowest] > swing
        if not (fell or rose or ended):
            continue
        extreme = highest if direction > 0 or (direction == 0 and fell) else lowest
        if direction != 0:  # the slope from the previous turn is now complete
            middle = (profile[turn] + profile[extreme]) / 2
            edge = turn + 1
            while (middle - profile[edge]) * direction > 0:
                edge += 1
            runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 2] = (
                edge - cut,
                direction > 0,
                cut > start,
            )
            n_runs, cut = n_runs + 1, edge
        if ended:
            if n_runs - n_before > 1:
                runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 2] = at - cut, direction < 0, 0
                n_before = n_runs + 1
            n_runs = n_before  # a line with a single slope shows only the lighting
            start = cut = lowest = highest = at + 1
            direction = 0
        else:
            turn, direction = extreme, -1 if fell else 1
            lowest = highest = at
    return runs[:n_runs]
