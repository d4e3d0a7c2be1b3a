"""Colour differences that follow objects more than shading and noise."""

import numpy as np
from numpy.typing import NDArray

from ..core import BaseMap, Image
from ..preprocessing import standardize
from ._contrast import channels_of, count_axes, divide_by_length, inside_mask
from ._edges import GridEdges, edge_ends, neighbour_steps
from ._typical import typical_voxels

# Keeps the rounding error of nearly equal channels from being blown up into contrast.
RIDGE = 0.03
# Diffusion hardly crosses steps above this many root-mean-square steps.
KEPT_STEP = 1.5
MAX_SCORE = 1e4  # or an outlier's square would swamp sums and covariances


class Colours:
    """A sample's channels, on the scale of its typical voxels.

    Attributes
    ----------
    scores : float32 array of shape (n_channels, *shape)
        Z-scores, which are zero outside the mask.
    typical : boolean array or None
        The mask without padding and outliers. None means every voxel.
    """

    def __init__(self, sample: BaseMap) -> None:
        self.sample = sample
        channels = channels_of(sample) or [np.zeros(sample.shape, np.float32)]
        inside = True if sample.mask is None else sample.mask
        if not all(np.isfinite(channel).all(where=inside) for channel in channels):
            raise ValueError(f"{sample.name} has NaN or infinite features. Replace or mask them.")
        self.typical = typical_voxels(channels, sample)
        image = Image(np.stack(channels, -1), channel_axis=-1, mask=self.typical)
        with np.errstate(invalid="ignore", over="ignore"):
            self.scores = standardize(image)
        np.clip(self.scores, -MAX_SCORE, MAX_SCORE, out=self.scores)
        if sample.mask is not None:
            self.scores[:, ~sample.mask] = 0

    def contrast(self, denoising_steps: int) -> GridEdges:
        """Weigh the edges along the axes by their squared step in decorrelated, denoised colour."""
        colours = _decorrelate(self.scores, self.typical)
        if denoising_steps:
            self._diffuse(colours, denoising_steps)
        return _squared_steps(colours, self.typical)

    def denoise(self, n_sweeps: int) -> None:
        """Blur ``scores``, like a Gaussian where there is only noise, but not across edges."""
        self._diffuse(self.scores, n_sweeps)

    def _diffuse(self, colours: NDArray, n_sweeps: int) -> None:
        edges = _squared_steps(colours, self.typical)
        for _, weights in edges:
            weights *= -0.5 / KEPT_STEP**2
            np.exp(np.maximum(weights, -30), out=weights)  # subnormal numbers are slow
            weights /= 3 * count_axes(self.sample.shape)  # longer sweeps would overshoot
        divide_by_length(edges, self.sample.spacing, self.sample.mask, power=2)
        for channel in colours:
            for _ in range(n_sweeps):
                before = channel.copy()
                for step, weights in edges:
                    start, end = edge_ends(step)
                    flow = before[end] - before[start]
                    flow *= weights
                    channel[start] += flow
                    channel[end] -= flow


def _decorrelate(colours: NDArray, mask: NDArray | None) -> NDArray[np.float32]:
    """Return a copy whose steps are uncorrelated, so that hue counts as much as shading."""
    if len(colours) == 1:
        return colours.copy()
    products = np.zeros((len(colours),) * 2)
    for step in neighbour_steps(colours.ndim - 1, diagonal=False):
        start, end = edge_ends(step)
        steps = colours[:, *end] - colours[:, *start]
        if mask is not None:
            steps *= inside_mask(mask, step)
        steps = steps.reshape(len(steps), -1)
        products += np.einsum("ip,jp->ij", steps, steps, dtype=np.float64)
    spreads, axes = np.linalg.eigh(products / (products.diagonal().max() or 1))
    whitener = (axes / np.sqrt(spreads + RIDGE)).astype(np.float32)
    return np.einsum("ij,i...->j...", whitener, colours)


def _squared_steps(colours: NDArray, typical: NDArray | None) -> GridEdges:
    """Sum the squared steps over channels, and divide them by their mean among typical voxels."""
    edges = GridEdges(colours.shape[1:], neighbour_steps(colours.ndim - 1, diagonal=False))
    total, count = 0.0, 0
    for step, weights in edges:
        start, end = edge_ends(step)
        for channel in colours:
            weights += np.square(channel[end] - channel[start])
        counted = weights if typical is None else weights[inside_mask(typical, step)]
        total, count = total + float(counted.sum(dtype=np.float64)), count + counted.size
    if total:
        edges.weights *= count / total
    return edges
