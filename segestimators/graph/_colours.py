"""Colour differences that follow objects more than shading and noise."""

import numpy as np
from numpy.typing import NDArray

from ..core import BaseMap, Image
from ..preprocessing import standardize
from ._contrast import channels_of, divide_by_length, inside_mask
from ._edges import GridEdges, edge_ends, neighbour_steps

# Keeps the rounding error of nearly equal channels from being blown up into contrast.
RIDGE = 0.03
# Diffusion hardly crosses steps above this many root-mean-square steps.
KEPT_STEP = 1.5


def standard_colours(sample: BaseMap) -> NDArray[np.float32]:
    """Give z-scores of shape (n_channels, *shape), which are zero outside the mask."""
    channels = channels_of(sample) or [np.zeros(sample.shape, np.float32)]
    with np.errstate(invalid="ignore"):
        colours = standardize(Image(np.stack(channels, -1), channel_axis=-1, mask=sample.mask))
    if sample.mask is not None:
        colours[:, ~sample.mask] = 0
    if not np.isfinite(colours).all():
        raise ValueError(f"{sample.name} has NaN or infinite features. Replace or mask them.")
    return colours


def colour_contrast(colours: NDArray, sample: BaseMap, *, denoising_steps: int) -> GridEdges:
    """Weigh the edges along the axes by their squared step in decorrelated, denoised colour."""
    colours = _decorrelate(colours, sample.mask)
    if denoising_steps:
        diffuse(colours, sample, denoising_steps)
    return _squared_steps(colours, sample.mask)


def _decorrelate(colours: NDArray, mask: NDArray | None) -> NDArray[np.float32]:
    """Return a copy whose steps are uncorrelated, so that hue counts as much as shading."""
    if len(colours) == 1:
        return colours.copy()
    products = np.zeros((len(colours),) * 2)
    for step in neighbour_steps(colours.ndim - 1, diagonal=False):
        start, end = edge_ends(step)
        steps = colours[:, *end] - colours[:, *start]
        steps = steps.reshape(len(steps), -1) if mask is None else steps[:, inside_mask(mask, step)]
        products += np.einsum("ip,jp->ij", steps, steps, dtype=np.float64)
    spreads, axes = np.linalg.eigh(products / (products.diagonal().max() or 1))
    whitener = (axes / np.sqrt(spreads + RIDGE)).astype(np.float32)
    return np.einsum("ij,i...->j...", whitener, colours)


def diffuse(colours: NDArray, sample: BaseMap, n_sweeps: int) -> None:
    """Blur in place, like a Gaussian where there is only noise, but not across clear edges."""
    edges = _squared_steps(colours, sample.mask)
    for _, weights in edges:
        weights *= -0.5 / KEPT_STEP**2
        np.exp(np.maximum(weights, -30), out=weights)  # subnormal numbers are slow
        weights /= 3 * sample.ndim  # longer sweeps would overshoot
    divide_by_length(edges, sample.spacing, sample.mask, power=2)
    for channel in colours:
        for _ in range(n_sweeps):
            before = channel.copy()
            for step, weights in edges:
                start, end = edge_ends(step)
                flow = before[end] - before[start]
                flow *= weights
                channel[start] += flow
                channel[end] -= flow


def _squared_steps(colours: NDArray, mask: NDArray | None) -> GridEdges:
    """Sum the squared steps over channels, and divide them by their mean."""
    edges = GridEdges(colours.shape[1:], neighbour_steps(colours.ndim - 1, diagonal=False))
    count = 0
    for step, weights in edges:
        start, end = edge_ends(step)
        for channel in colours:
            weights += np.square(channel[end] - channel[start])
        if mask is None:
            count += weights.size
        else:
            weights *= (inside := inside_mask(mask, step))
            count += int(np.count_nonzero(inside))
    if total := float(edges.weights.sum(dtype=np.float64)):
        edges.weights *= count / total
    return edges
