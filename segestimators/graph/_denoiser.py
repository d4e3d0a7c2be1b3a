"""Restore a noisy or incomplete image under a Markov random field."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from .._runtime.parameters import check_choice, check_number
from ..core import BaseImageTransformer, Image, as_object_array
from . import _moves
from ._contrast import divide_by_length
from ._edges import GridEdges, neighbour_steps
from ._label_costs import MAX_CAPACITY, check_label_costs
from ._minimize import minimize_on_edges
from ._noise import estimate_noise
from ._restoration import Penalty, restore, step_cost
from ._seeds import fill_from_nearest
from ._solvers import get_solver

DEFAULT_SMOOTHNESS = {"potts": 1.0, "linear": 0.5, "quadratic": 0.25}
LEVELS_PER_DEVIATION = 4
MAX_LEVELS = 2**16
TABLE_LEVELS = 256
# The noise assumed where none can be measured, as a share of the range: less than 8-bit rounding.
FAINTEST_NOISE = 1e-3
ROUNDING_NOISE = 1e-12  # a smaller share is only the rounding error of a clean image


class MRFDenoiser(BaseImageTransformer):
    """Find the likeliest clean image under Gaussian noise, and fill in masked voxels.

    Minimises ``(x - f)² / 2σ²`` summed over the voxels of ``f`` inside its mask, plus
    ``smoothness * V(|x(p) - x(q)| / σ)`` summed over all neighbours along the axes. ``V`` is
    divided by the neighbours' distance in the finest spacing, squared if ``V`` is quadratic.
    Channels are restored one by one. The result is a float ``Image`` with no gaps, and so no mask.

    Parameters
    ----------
    smoothness : float, default=None
        The weight of the penalty. None takes 0.5 for "linear", 0.25 for "quadratic" and 1 for
        "potts".
    penalty : {"linear", "quadratic", "potts"}, default="linear"
        ``V(d)`` is ``min(d, truncation)``, the square of that, or 1 for any ``d > 0``.
    truncation : float, default=4.0
        Steps above this many ``σ`` cost no more, which keeps edges sharp. It may be ``np.inf``.
    noise : float, default=None
        ``σ``, in the image's own units. None estimates it for each image and channel.
    levels : int or increasing array, default=None
        The intensities that the result may take, or how many to spread evenly over the image's
        range. None spaces them by about ``σ / 4``, as far as 65,536 levels allow, or 256 unless
        ``method`` is "auto".
    keep_mask : bool, default=False
        Set it if the mask marks a region of interest, to which later steps should keep.
    method : {"auto", "expansion", "swap"}, default="auto"
        "auto" mixes expansions with moves that shift voxels by the same number of levels. It
        suits every penalty, is exact without truncation, and needs no memory per level. The others
        are those of ``minimize_energy``, where expansion refuses a quadratic penalty.
    solver : {"grid", "pymaxflow"}, default="grid"
        Our Boykov-Kolmogorov solver for grids, or PyMaxflow (the ``[maxflow]`` extra).

    References
    ----------
    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE TPAMI
    23(11), 2001.

    Examples
    --------
    >>> noisy = [np.array([[0, 2, -1, 0, 9, 12, 10, 8]])]
    >>> np.asarray(MRFDenoiser(noise=2, levels=[0, 2, 8, 10]).fit_transform(noisy)[0]).tolist()
    [[0.0, 0.0, 0.0, 0.0, 10.0, 10.0, 10.0, 8.0]]
    """

    conformance_exemptions = {  # noqa: RUF012
        "check_geometry": "It fills in the masked voxels, so by default the result has no mask."
    }

    def __init__(
        self,
        smoothness: float | None = None,
        *,
        penalty: str = "linear",
        truncation: float = 4.0,
        noise: float | None = None,
        levels: int | ArrayLike | None = None,
        keep_mask: bool = False,
        method: str = "auto",
        solver: str = "grid",
    ) -> None:
        self.smoothness = smoothness
        self.penalty = penalty
        self.truncation = truncation
        self.noise = noise
        self.levels = levels
        self.keep_mask = keep_mask
        self.method = method
        self.solver = solver

    def _fit(self, images: Any, labels: Any) -> None:
        check_choice(self.penalty, "penalty", DEFAULT_SMOOTHNESS)
        check_choice(self.method, "method", ["auto", "expansion", "swap"])
        if self.smoothness is not None:
            check_number(self.smoothness, "smoothness")
        if self.noise is not None:
            check_number(self.noise, "noise", inclusive=False)
        check_number(self.truncation, "truncation", inclusive=False, most=math.inf)
        check_scalar(self.keep_mask, "keep_mask", (bool, np.bool_))
        get_solver(self.solver)
        if self.levels is not None and not _are_levels(self.levels):
            raise ValueError(
                f"levels must be a count from 2 to {MAX_LEVELS}, or a list of that many "
                f"increasing intensities, not {self.levels!r}."
            )

    def transform(self, X: Any) -> np.ndarray:
        """Return one lazy restored image per image, as a 1-D object array."""
        restored = super().transform(X)
        if self.keep_mask:
            return restored
        # Later steps would blank whatever lies outside a mask, and undo the inpainting.
        return as_object_array(image._replace(mask=None) for image in restored)

    def _transform(self, image: Image) -> Image:
        restored = np.stack([self._restore(channel, image) for channel in image.channels()])
        return image.with_channels(restored.astype(np.result_type(image.channels(), np.float32)))

    def _restore(self, channel: NDArray, image: Image) -> NDArray:
        known = channel if image.mask is None else channel[image.mask]
        if known.size == 0:
            raise ValueError(f"The mask of {image.name} is empty. Mark the known voxels True.")
        lowest, highest = float(known.min()), float(known.max())
        if lowest == highest and isinstance(self.levels, Integral | None):
            return np.full(image.shape, lowest)
        values = channel.astype(np.float64, order="C")
        noise = self.noise or _default_noise(values, image.mask, highest - lowest)
        levels = self._levels(known, noise)
        indices = self._minimize((values - lowest) / noise, (levels - lowest) / noise, image)
        return levels[indices]

    def _levels(self, known: NDArray, noise: float) -> NDArray[np.float64]:
        levels: Any = self.levels
        lowest, highest = float(known.min()), float(known.max())
        if levels is None:
            step = noise / LEVELS_PER_DEVIATION
            levels = math.ceil((highest - lowest) / step) + 1
            if levels > (most := MAX_LEVELS if self.method == "auto" else TABLE_LEVELS):
                # Leave out levels that no voxel is near, or one outlier would coarsen them all.
                used = np.unique(np.rint(np.subtract(known, lowest, dtype=float) / step))
                levels = lowest + step * used if used.size <= most else most
        return np.array(levels, float) if np.ndim(levels) else np.linspace(lowest, highest, levels)

    def _penalty(self, levels: NDArray) -> Penalty:
        weight = DEFAULT_SMOOTHNESS[self.penalty] if self.smoothness is None else self.smoothness
        weight, reach = float(weight), float(self.truncation)
        if self.penalty == "potts" or weight == 0:
            return Penalty(2 * weight / float(np.diff(levels).min()), 0.0, weight)
        reach = reach if reach < np.ptp(levels) else math.inf
        if self.penalty == "linear":
            return Penalty(weight, 0.0, weight * reach)
        return Penalty(0.0, weight, weight * reach**2)

    def _minimize(self, observed: NDArray, levels: NDArray, image: Image) -> NDArray:
        """Return indices in ``levels``. Intensities come in noise deviations."""
        solver, penalty = get_solver(self.solver), self._penalty(levels)
        n_entries = observed.size * levels.size
        table_bytes = 8 * (n_entries + levels.size**2) + _moves.estimate_bytes(
            observed.size, n_entries
        )
        other_bytes = 32 * observed.size if self.method == "auto" else table_bytes
        solver.check_fits(image.shape, image.ndim, other_bytes=other_bytes)
        edges = GridEdges(image.shape, neighbour_steps(image.ndim, diagonal=False))
        for _, weights in edges:
            weights[...] = 1
        divide_by_length(edges, image.spacing, None, power=2 if penalty.square else 1)
        span = max(levels[-1], observed.max()) - min(levels[0], 0)
        if not max(span**2, step_cost(span, penalty)) < MAX_CAPACITY:
            raise ValueError("The costs overflow. Raise noise, or lower smoothness.")

        missing = np.zeros(image.shape, bool) if image.mask is None else ~image.mask
        if self.method != "auto":
            steps = np.vectorize(lambda step: step_cost(step, penalty))(levels[:, None] - levels)
            pairwise = check_label_costs(steps, levels.size, self.method, name="The penalty")
            unary = 0.5 * (observed[..., None] - levels) ** 2
            unary[missing] = 0
            return minimize_on_edges(unary, edges, pairwise, method=self.method, solver=solver)
        start = np.searchsorted((levels[1:] + levels[:-1]) / 2, observed)
        if missing.any():
            start = fill_from_nearest(start, missing, image.spacing)
            observed[missing] = np.nan
        return restore(observed, start, levels, edges, penalty, solver=solver)


def _default_noise(values: NDArray, mask: NDArray | None, span: float) -> float:
    noise = estimate_noise(values, mask)
    return noise if noise > ROUNDING_NOISE * span else FAINTEST_NOISE * span or 1.0


def _are_levels(levels: Any) -> bool:
    if isinstance(levels, Integral):
        return 2 <= int(levels) <= MAX_LEVELS
    values = np.asarray(levels)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or not 2 <= values.size <= MAX_LEVELS:
        return False
    return bool(np.isfinite(values).all() and (values[1:] > values[:-1]).all())
