"""Edge weights that fall where the image changes, shared by the graph methods."""

import numpy as np
from numpy.typing import NDArray

from ..core import BaseMap, FeatureMap, Grid, finest_spacing
from ._edges import GridEdges, Step, edge_ends, neighbour_steps

MAX_EXCESS = 100.0  # how far other voxels may lie from the typical range, in widths of it


def contrast_edges(
    sample: BaseMap, *, sigma: float, diagonal: bool, typical: NDArray | None = None
) -> GridEdges:
    """Weigh each edge by ``exp(-|f(p) - f(q)|² / 2σ²) / |p - q|``, free of units.

    ``f`` is ``channels_of`` the sample, or constant if it has none. Each channel is measured in
    its own root-mean-square difference along the axes, among the ``typical`` voxels or else the
    mask's, and the squares are averaged over channels. Distance is measured in the finest spacing.
    Edges that leave the mask weigh zero.
    """
    edges = GridEdges(sample.shape, neighbour_steps(sample.ndim, diagonal=diagonal))
    channels = channels_of(sample)
    for channel in channels:
        _add_squared_contrast(edges, channel, sample.mask if typical is None else typical)
    for _, weights in edges:
        weights *= -0.5 / (sigma**2 * max(len(channels), 1))
        np.exp(weights, out=weights)
    return divide_by_length(edges, sample.spacing, sample.mask)


def channels_of(sample: BaseMap) -> list[NDArray]:
    """List a feature map's own channels, and otherwise those of the source image, if any."""
    if isinstance(sample, FeatureMap):
        return list(np.moveaxis(np.asarray(sample), -1, 0))
    return [] if sample.source is None else list(sample.source.channels())


def count_axes(shape: tuple[int, ...]) -> int:
    """Give 3 for a volume, and 2 for anything flatter, such as a volume of one slice."""
    return max(sum(length > 1 for length in shape), 2)


def step_lengths(edges: GridEdges, spacing: tuple[float, ...]) -> NDArray[np.float64]:
    """Measure each step in the finest spacing."""
    finest = finest_spacing(Grid(edges.shape, spacing=spacing))
    return np.linalg.norm(np.multiply(edges.steps, spacing), axis=1) / finest


def divide_by_length(
    edges: GridEdges, spacing: tuple[float, ...], mask: NDArray | None, *, power: float = 1
) -> GridEdges:
    """Divide the weights, in place, by a power of their length. Zero those that leave the mask."""
    for (step, weights), length in zip(edges, step_lengths(edges, spacing), strict=True):
        weights *= float(length**-power)
        if mask is not None:
            weights *= inside_mask(mask, step)
    return edges


def inside_mask(mask: NDArray[np.bool_], step: Step) -> NDArray[np.bool_]:
    """Tell which edges along a step have both ends in the mask."""
    start, end = edge_ends(step)
    return mask[start] & mask[end]


def _add_squared_contrast(edges: GridEdges, channel: NDArray, mask: NDArray | None) -> None:
    used = channel if mask is None else channel[mask]
    if used.size == 0 or (lowest := used.min()) == (highest := used.max()):
        return
    # Near [0, 1], squares neither overflow nor vanish in float32.
    values = channel.astype(np.result_type(channel, np.float32))
    with np.errstate(over="ignore"):
        values -= lowest
        values /= float(highest) - float(lowest)
    if mask is not None:  # features may hold anything there
        np.clip(np.nan_to_num(values, copy=False), -MAX_EXCESS, MAX_EXCESS, out=values)
    values = values.astype(np.float32, copy=False)

    def squares(step: Step) -> NDArray[np.float32]:
        start, end = edge_ends(step)
        difference = values[end] - values[start]
        return np.square(difference, out=difference)

    total, count = 0.0, 0
    for step in edges.steps[: values.ndim]:
        counted = squares(step) if mask is None else squares(step)[inside_mask(mask, step)]
        total, count = total + float(counted.sum(dtype=np.float64)), count + counted.size
    if total > 0:
        values *= (count / total) ** 0.5
        for step, weights in edges:
            weights += squares(step)
