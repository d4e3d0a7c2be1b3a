"""A threshold that follows the lighting."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from ..._runtime.parameters import LARGEST, check_choice, check_number
from ...core import BaseSegmenter, Image
from .._brightness import brightness, check_channel
from ._seeding import follow_edges
from ._survey import Survey, survey
from ._windows import SKIPPED, WHITE, darker_than_window, to_levels

# For each method, the default k, and the default window in thicknesses of the objects.
DEFAULTS = {"seeded": (0.15, 10), "sauvola": (0.2, 5), "niblack": (0.2, 20)}
LEAST_WINDOW = 15  # voxels
NOISE_MARGIN = 5  # deviations of the noise


class LocalThreshold(BaseSegmenter):
    """Mark ink or other objects as 1, by comparing each voxel with its surroundings.

    Each image is treated on its own, and ``y`` is ignored. Windows stop at the image's border and
    leave out what is outside the mask. A voxel equal to its threshold is background.

    Parameters
    ----------
    method : "seeded", "sauvola" or "niblack", default="seeded"
        With ``m`` and ``s`` the window's mean and deviation, on a scale from black = 0 to
        white = 1, dark objects lie below ``m - k s`` for Niblack and ``m - k m (1 - 2 s)`` for
        Sauvola. Niblack's rule marks noise wherever a window holds no object. "seeded" keeps those
        of Sauvola's objects that have high-contrast edges, which stains and show-through lack.
        It moves their outlines onto the edges, and fills objects wider than the window.
    window : float, optional
        The window's width in physical units. By default 10, 5 or 20 times, by method, the median
        thickness of the image's objects, and at least 15 voxels.
    k : float, optional
        Larger values mark less. By default 0.15 for "seeded", and 0.2 for the others.
    objects : "auto", "dark" or "bright", default="auto"
        "auto" takes the side of the image's edges that covers less. State it if objects may cover
        a third of an image, or more.
    intensity_range : (float, float), optional
        Black and white; values beyond them are clipped. (0, 255) gives the textbook rule on 8-bit
        images. By default it is the image's own range without stray pixels, and Sauvola's
        threshold keeps clear of noise and of the paper's grain, so that faint pages work. On a page
        with no ink, stains and show-through are taken for it.
    channel : int, optional
        The channel to read. By default the luma of a colour picture, else the channels' mean.
    n_jobs : int, optional
        How many images to work on at once.

    References
    ----------
    Sauvola and Pietikäinen, "Adaptive document image binarization", 2000.
    Su, Lu and Tan, "Binarization of historical document images using the local maximum and
    minimum", 2010.

    Examples
    --------
    >>> page = np.ones((30, 1)) * np.linspace(100, 200, 60)
    >>> page[14:17, 5:55] *= 0.4
    >>> int(np.sum(LocalThreshold().fit([page]).predict([page])[0]))
    150
    """

    def __init__(
        self,
        method: Literal["seeded", "sauvola", "niblack"] = "seeded",
        *,
        window: float | None = None,
        k: float | None = None,
        objects: Literal["auto", "dark", "bright"] = "auto",
        intensity_range: Sequence[float] | None = None,
        channel: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.window = window
        self.k = k
        self.objects = objects
        self.intensity_range = intensity_range
        self.channel = channel
        self.n_jobs = n_jobs

    def _fit(self, images: Any, labels: Any) -> None:
        check_choice(self.method, "method", DEFAULTS)
        check_choice(self.objects, "objects", ("auto", "dark", "bright"))
        check_channel(self.channel, self.n_channels_)
        if self.window is not None:
            check_number(self.window, "window", inclusive=False)
        if self.k is not None:
            check_number(self.k, "k", least=-LARGEST if self.method == "niblack" else 0)
        if self.intensity_range is not None:
            limits = np.asarray(self.intensity_range, float)
            if limits.shape != (2,) or not -np.inf < limits[0] < limits[1] < np.inf:
                raise ValueError(
                    "intensity_range must be two increasing numbers, such as (0, 255), "
                    f"got {self.intensity_range!r}."
                )

    def _segment(self, image: Image) -> np.ndarray:
        values, mask = brightness(image, self.channel), image.mask
        if mask is not None and not mask.any():
            return mask
        look = cache(partial(survey, values, mask, image.grid))  # only if a setting needs it
        is_dark = look().looks_dark if self.objects == "auto" else self.objects == "dark"
        default_k, thicknesses = DEFAULTS[self.method]
        k = default_k if self.k is None else self.k

        spacing, window = np.array(image.spacing), self.window
        if window is None:
            chords = look().dark_chords if is_dark else look().bright_chords
            window = (
                thicknesses * np.median(chords) if len(chords) else max(spacing * image.shape) / 4
            )
            window = max(window, LEAST_WINDOW * spacing.min())
        elif window < 2 * spacing.min():
            raise ValueError(
                f"window={window} covers a single voxel of spacing {image.spacing}. "
                "Give it in physical units, or leave it as None."
            )
        widths = window / spacing

        if self.intensity_range is None:
            low, high, least_margin = _own_range(look(), is_dark=is_dark)
        else:
            (low, high), least_margin = map(float, self.intensity_range), 0.0
        if low == high:
            return np.zeros(image.shape, bool)
        levels = to_levels(values, *((low, high) if is_dark else (high, low)))

        counted = None if mask is None else np.where(mask, levels, SKIPPED)
        radii = (widths / 2 + 1e-4).astype(int)
        if self.method == "niblack":
            return darker_than_window(levels, radii, counted=counted, niblack=k)
        found = darker_than_window(
            levels, radii, counted=counted, sauvola=k, least_margin=least_margin
        )
        if self.method == "seeded" and found.any():
            return follow_edges(found, levels, mask, widths / thicknesses)
        return found


def _own_range(seen: Survey, *, is_dark: bool) -> tuple[float, float, float]:
    """Return the lowest and highest value, and the margin that noise needs, in levels."""
    margin = NOISE_MARGIN * max(seen.noise, seen.grain)
    span = max(seen.high - seen.low, 3 * margin)  # a blank page's range would be only noise
    low, high = (seen.high - span, seen.high) if is_dark else (seen.low, seen.low + span)
    return low, high, WHITE * margin / span if span else 0.0
