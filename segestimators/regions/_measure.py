"""A table of sizes, shapes and intensities, with one row per object."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg

from ..core import Grid
from ._boundary import boundary_sizes
from ._objects import Objects
from ._paired import labels_with_image
from ._tortuosity import tortuosities

Columns = dict[str, np.ndarray]

_BOUNDARY_NAMES = {2: ("perimeter", "circularity"), 3: ("surface", "sphericity")}
_UNIT_BALL = {2: math.pi, 3: 4 / 3 * math.pi}


def measure_objects(
    labels: Any,
    image: Any = None,
    *,
    spacing: ArrayLike | None = None,
    measurements: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Measure each object of a 2-D or 3-D label map, in physical units.

    An object is all the voxels of one positive label. To measure the separate blobs of a mask,
    run ``ConnectedComponents`` first. ``docs/measurements.md`` defines every column.

    Parameters
    ----------
    labels : label map, array or path
    image : image, array or path, optional
        Gives the intensities, and the geometry if ``labels`` has none. By default, the image from
        which the labels were predicted.
    spacing : float or sequence of float, optional
        Voxel size in array-axis order, in place of the stored one.
    measurements : str or sequence of str, optional
        From "size", "centroid", "box", "perimeter" and "circularity" (in 3-D "surface" and
        "sphericity"), "compactness", "axes", "elongation", "tortuosity" and "intensity". By
        default all of them, and "intensity" only if there is an image.

    Returns
    -------
    DataFrame indexed by label, in ascending order.

    Examples
    --------
    >>> bar = np.zeros((10, 20), int)
    >>> bar[2:6, 4:16] = 7
    >>> measure_objects(bar, spacing=(1, 0.5), measurements=["size", "elongation"]).round(2)
           n_voxels  size  elongation
    label...
    7            48  24.0         1.5
    """
    labels = labels_with_image(labels, image, spacing)
    channels = None if labels.source is None else labels.source.channels()
    measured = Measurements(Objects(np.asarray(labels)), labels.grid, channels)
    if measurements is None:
        measurements = measurement_names(labels.ndim)[: -1 if channels is None else None]
    columns = measured.columns([measurements] if isinstance(measurements, str) else measurements)
    return pd.DataFrame(columns, index=pd.Index(measured.objects.ids, name="label"))


def measurement_names(ndim: int) -> list[str]:
    """Return what can be measured in images of ``ndim`` axes."""
    shape = [*_BOUNDARY_NAMES[ndim], "compactness", "axes", "elongation", "tortuosity"]
    return ["size", "centroid", "box", *shape, "intensity"]


def channel_suffixes(n_channels: int) -> list[str]:
    """Return the endings that tell the channels' columns apart."""
    return [f"_c{index}" for index in range(n_channels)] if n_channels > 1 else [""]


class Measurements:
    """Computes the columns that are asked for, and what they share only once."""

    def __init__(self, objects: Objects, grid: Grid, channels: np.ndarray | None) -> None:
        self.objects, self.grid, self.channels = objects, grid, channels
        self.edges = grid.index_to_world[:-1, :-1]
        self.sizes = objects.counts * voxel_volume(self.edges)

    def columns(self, names: Sequence[str]) -> Columns:
        """Return the columns of the named measurements."""
        known = measurement_names(self.grid.ndim)
        for name in names:
            if name not in known:
                raise ValueError(
                    f"{name!r} is not a measurement of {self.grid.ndim}-D objects. "
                    f"Choose from {', '.join(known)}."
                )
        return dict(column for name in names for column in self._measure(name))

    @cached_property
    def _boundaries(self) -> np.ndarray:
        return boundary_sizes(self.objects, self.edges) * voxel_volume(self.edges)

    @cached_property
    def _variances(self) -> np.ndarray:
        """The variances along the principal axes, smallest first."""
        return np.linalg.eigvalsh(self.edges @ self.objects.covariances @ self.edges.T)

    def _measure(self, name: str) -> Iterator[tuple[str, np.ndarray]]:
        objects, ndim = self.objects, self.grid.ndim
        radii = (self.sizes / _UNIT_BALL[ndim]) ** (1 / ndim)  # of balls of the same size
        match name:
            case "size":
                yield from (("n_voxels", objects.counts), ("size", self.sizes))
            case "centroid":
                origin = self.grid.index_to_world[:-1, -1]
                yield from _per_axis("centroid", objects.centroids @ self.edges.T + origin)
            case "box":
                lengths = (objects.stops - objects.starts) * self.grid.spacing
                yield from _per_axis("box_start", objects.starts)
                yield from _per_axis("box_stop", objects.stops)
                yield from _per_axis("box_length", lengths)
            case "perimeter" | "surface":
                yield name, self._boundaries
            case "circularity" | "sphericity":
                ratios = np.minimum(ndim * self.sizes / radii / self._boundaries, 1)
                yield name, ratios**2 if ndim == 2 else ratios
            case "compactness":
                yield name, ndim / (ndim + 2) * radii**2 / self._variances.sum(axis=1)
            case "axes":
                lengths = 2 * np.sqrt((ndim + 2) * self._variances)
                yield from (("major_axis", lengths[:, -1]), ("minor_axis", lengths[:, 0]))
            case "elongation":
                yield name, np.sqrt(self._variances[:, -1] / self._variances[:, 0])
            case "tortuosity":
                yield name, tortuosities(objects, self.grid)
            case "intensity":
                yield from self._intensities()

    def _intensities(self) -> Iterator[tuple[str, np.ndarray]]:
        if self.channels is None:
            raise ValueError(
                "Measuring intensity needs an image. Pass one, or make the labels with "
                "LabelMap(labels, like=image)."
            )
        for suffix, channel in zip(
            channel_suffixes(len(self.channels)), self.channels, strict=True
        ):
            means, variances = self.objects.moments(channel)
            statistics = [means, np.sqrt(variances), *self.objects.extremes(channel)]
            for name, values in zip(("mean", "std", "min", "max"), statistics, strict=True):
                yield f"intensity_{name}{suffix}", values


def voxel_volume(edges: np.ndarray) -> float:
    """Return the area or volume of a voxel whose edges are the columns of ``edges``."""
    # Unlike numpy's determinant, which goes through logarithms, this is exact for 0.5 or 3.
    return abs(float(linalg.det(edges)))


def _per_axis(name: str, table: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    return ((f"{name}_{axis}", column) for axis, column in enumerate(table.T))
