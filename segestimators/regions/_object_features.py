"""The columns from which ``ObjectClassifier`` learns."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..core import Grid
from ._measure import Measurements, channel_suffixes, measurement_names
from ._objects import Objects, box_slices, canonical_affine

GRIDS = ("zoning", "pixels")
# These span orders of magnitude, so that a few large objects would flatten the rest.
_LOGGED = ("size", "perimeter", "surface", "major_axis", "minor_axis", "elongation", "box_length")
_IN_VOXELS = ("n_voxels", "box_start", "box_stop")


def expand_features(features: Any, ndim: int, *, has_images: bool) -> list[str]:
    """Check a ``features`` parameter, and spell out "measurements"."""
    measurements = measurement_names(ndim)
    known = ["measurements", *GRIDS, *measurements]
    chosen = list(features) if isinstance(features, list | tuple | np.ndarray) else [features]
    if not chosen or not all(isinstance(name, str) and name in known for name in chosen):
        raise ValueError(f"features must name some of {', '.join(known)}, got {features!r}.")
    left_out = {"centroid", "box"} | (set() if has_images else {"intensity"})
    usual = [name for name in measurements if name not in left_out]
    names = (str(name) for one in chosen for name in (usual if one == "measurements" else [one]))
    return list(dict.fromkeys(names))


def object_features(
    objects: Objects, grid: Grid, channels: Any, names: Sequence[str], grid_size: int
) -> pd.DataFrame:
    """Return one row per object. Neither the columns nor their order depend on storage order."""
    upright = Grid(grid.canonical(objects.labels).shape, affine=canonical_affine(grid))
    if not np.array_equal(upright.index_to_world, grid.index_to_world):
        objects = Objects(np.ascontiguousarray(grid.canonical(objects.labels)))
        if channels is not None:
            channels = np.stack([grid.canonical(channel) for channel in channels])
    measured = Measurements(objects, upright, channels).columns(
        [n for n in names if n not in GRIDS]
    )
    columns = {
        name: np.log(values) if name.startswith(_LOGGED) else values
        for name, values in measured.items()
        if not name.startswith(_IN_VOXELS)
    }
    pictures = {"zoning": objects.labels > 0} if "zoning" in names else {}
    if "pixels" in names:
        background = objects.labels <= 0
        for suffix, channel in zip(channel_suffixes(len(channels)), channels, strict=True):
            level = channel[background].mean(dtype=float) if background.any() else 0
            pictures[f"pixels{suffix}"] = channel - np.float32(level)
    blocks = list(product(range(grid_size), repeat=grid.ndim))
    for name, picture in pictures.items():
        means = _block_means(objects, picture, upright.spacing, grid_size)
        columns |= {f"{name}{list(at)}": column for at, column in zip(blocks, means.T, strict=True)}
    return pd.DataFrame(columns, dtype=float)


def _block_means(
    objects: Objects, picture: np.ndarray, spacing: Sequence[float], grid_size: int
) -> np.ndarray:
    """Average ``picture`` over each object's grid, with 0 outside its box and on other objects."""
    means = np.empty((len(objects), grid_size**picture.ndim))
    sides = np.max((objects.stops - objects.starts) * spacing, axis=1).tolist()
    for code, box in enumerate(map(box_slices, objects.starts, objects.stops)):
        owners = objects.codes[box]
        values = picture[box] * ((owners == code) | (owners < 0))
        for length, step in zip(owners.shape, spacing, strict=True):
            # Each product resizes the first axis and moves it last.
            values = values.reshape(length, -1).T @ _overlaps(length, sides[code] / step, grid_size)
        means[code] = values.ravel()
    return means


@lru_cache(maxsize=4096)
def _overlaps(length: int, side: float, grid_size: int) -> np.ndarray:
    """Return the share of each block that each voxel fills, for a centred grid ``side`` wide."""
    edges = (np.arange(length + 1) - length / 2) * grid_size / side + grid_size / 2
    return np.diff(np.clip(edges[:, None] - np.arange(grid_size), 0, 1), axis=0)
