"""What all pictures of images share: colours, contrast and the way up."""

from collections.abc import Iterable

import numpy as np
from matplotlib import colormaps

from ..core import Grid

# Saturated shades first, without the greys and yellows that the image and the outline use.
PALETTE = colormaps["tab20"]([0, 2, 4, 6, 8, 10, 12, 18, 1, 3, 5, 7, 9, 11, 13, 19])


def displayable(channels: np.ndarray) -> np.ndarray:
    """Scale to [0, 1] with colours last: three channels as RGB, and otherwise the first as grey."""
    values = np.moveaxis(channels if len(channels) == 3 else channels[:1], 0, -1).astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.5, 99.5]) if finite.size else (0, 1)
    scaled = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    return np.broadcast_to(scaled, (*values.shape[:-1], 3))


def cut_plane(
    volumes: Iterable[np.ndarray], grid: Grid, axis: int, index: int
) -> tuple[list[np.ndarray], tuple[float, ...]]:
    """Return one slice of each volume, with the world's axes right and up, and its spacing."""
    order = grid.canonical_order
    cut = (slice(None),) * axis + (slice(index, index + 1),)
    shown = [grid.canonical(volume[cut]).squeeze(order.index(axis)) for volume in volumes]
    spacing = tuple(grid.spacing[other] for other in order if other != axis)
    if grid.has_position:
        return [layer.swapaxes(0, 1)[::-1] for layer in shown], spacing[::-1]
    return shown, spacing
