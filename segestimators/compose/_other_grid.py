"""Let a wrapper hand its estimator an image on another grid."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..core import Grid, Image


def image_on_grid(
    image: Image,
    grid: Grid,
    recipe: Callable[[Image], Image],
    *,
    seeds: np.ndarray | None = None,
    mask: np.ndarray | None = None,
) -> Image:
    """Return a lazy image on another grid, such as a crop, with ``image``'s name and channels.

    Parameters
    ----------
    image : Image
    grid : Grid
    recipe : picklable callable
        Takes a blank image on ``grid``, and returns its ``with_values`` or ``with_channels``.
    seeds, mask : arrays of the grid's shape, optional
        Those of ``image`` are not carried over.

    Examples
    --------
    >>> whole = Image(np.eye(4))
    >>> def corner(blank):
    ...     return blank.with_values(np.asarray(whole)[:2, :3])
    >>> np.asarray(image_on_grid(whole, Grid((2, 3)), corner)).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    for name, array in (("seeds", seeds), ("mask", mask)):
        if array is not None and array.shape != grid.shape:
            raise ValueError(f"{name} has shape {array.shape}, but the grid has {grid.shape}.")
    zeros = partial(_zeros, grid.shape + image._channel_shape())
    blank = image._replace(grid=grid, seeds=seeds, mask=mask, recipe=zeros, content=None)
    return Image.lazy(partial(recipe, blank), like=blank)


def _zeros(shape: tuple[int, ...]) -> Image:
    return Image(np.zeros(shape, np.uint8), channel_axis=-1 if len(shape) > 3 else None)
