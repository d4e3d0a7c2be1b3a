"""The values by which a ``RegionGraph`` describes, compares and splits its regions."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from ..core import Grid, Image
from ..features import FeatureExtractor
from ._objects import Objects, box_slices, canonical_affine

if TYPE_CHECKING:
    from ._partition import Region

SAMPLED_VOXELS = 2**15
N_STARTS = 4
ROUNDING = 1e-6  # float32 filters leave this much noise, relative to a channel's largest value


class RegionFeatures:
    """Filter responses with their axes in canonical order, followed by the world coordinates.

    Attributes
    ----------
    names : list of str
        One per column of a region's means.
    noise : array
        For each column, the deviation below which it counts as constant.
    """

    def __init__(
        self, image: Image | None, grid: Grid, features: Sequence[str], sigma: float | None
    ) -> None:
        self.affine = canonical_affine(grid)
        self.names: list[str] = []
        self.channels: list[np.ndarray] = []
        if image is not None and features:
            extractor = FeatureExtractor(sigma or min(grid.spacing), features, normalize=None)
            values = extractor.fit_transform([image])[0].compute()
            # There is one scale, so the names can do without it and suit any voxel size.
            self.names = [re.sub(r"\(.*\)", "", name) for name in values.channel_names]
            planes = np.moveaxis(np.asarray(values), -1, 0)
            self.channels = [np.ascontiguousarray(grid.canonical(plane)) for plane in planes]
        largest = [max(-channel.min(), channel.max()) for channel in self.channels]
        if not np.isfinite(largest).all():
            raise ValueError("The features overflow float32. Scale the intensities down.")
        self.names += [f"position_{axis}" for axis in range(grid.ndim)]
        # Intensities pass through no filter, so only float64 sums round them.
        rounding = [ROUNDING ** (2 if name.startswith("intensity") else 1) for name in self.names]
        self.noise = np.multiply(rounding, [*largest, *[min(grid.spacing)] * grid.ndim])

    def find(self, name: str) -> list[int]:
        """Return the column of that name, or all the columns of the feature of that name."""
        pattern = re.compile(re.escape(name) + r"(_c\d+)?(\[\d+\])?")
        columns = [
            index
            for index, column in enumerate(self.names)
            if pattern.fullmatch(column) or (name == "position" and index >= len(self.channels))
        ]
        if not columns:
            raise ValueError(
                f"{name!r} is not among the features: {', '.join(self.names)}. "
                "Filters are chosen at the start, as in RegionGraph(image, features=[...])."
            )
        return columns

    def moments(self, objects: Objects, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return every column's means and variances, for objects in a box at ``corner``."""
        box = box_slices(corner, corner + objects.labels.shape)
        edges, origin = self.affine[:-1, :-1], self.affine[:-1, -1]
        moments = [objects.moments(channel[box]) for channel in self.channels]
        centroids = (objects.centroids + corner) @ edges.T + origin
        spreads = np.einsum("ij,njk,ik->ni", edges, objects.covariances, edges)
        return (
            np.column_stack([*(means for means, _ in moments), centroids]),
            np.column_stack([*(variances for _, variances in moments), spreads]),
        )

    def table(self, region: "Region", mask: np.ndarray, columns: list[int]) -> np.ndarray:
        """Return a row of z-scores for each voxel of a region; ``mask`` marks them in its box."""
        table = np.empty((region.n_voxels, len(columns)), np.float32)
        spreads = self.spreads(region.variances, columns)
        for scores, column, spread in zip(table.T, columns, spreads, strict=True):
            if column < len(self.channels):
                values = self.channels[column][region.box][mask] - np.float32(region.means[column])
            else:
                steps = self.affine[column - len(self.channels), :-1]
                lines = [np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in mask.shape]
                offsets: Any = sum(map(np.multiply, steps.tolist(), np.ix_(*lines)))
                values = offsets[mask]
            np.divide(values, np.float32(spread), out=scores)
        return table

    def spreads(self, variances: np.ndarray, columns: list[int]) -> np.ndarray:
        """Return the deviations of ``columns``: infinity if constant, and one for all axes."""
        variances = variances[columns]
        if (is_position := np.greater_equal(columns, len(self.channels))).any():
            variances[is_position] = variances[is_position].mean()
        return np.where(variances > self.noise[columns] ** 2, np.sqrt(variances), np.inf)


def cluster(table: np.ndarray, n_clusters: int) -> np.ndarray:
    """Give each row its k-means cluster, from 1 in the order of the centres' first column.

    There are fewer clusters only if there are fewer distinct rows.
    """
    sample = table
    if len(table) > SAMPLED_VOXELS:
        sample = table[np.random.default_rng(0).integers(len(table), size=SAMPLED_VOXELS)]
    distinct = np.unique(sample, axis=0)
    while len(distinct) < n_clusters:  # a sample of a flat region misses its few odd voxels
        is_seen = np.zeros(len(table), bool)
        for row in distinct:
            is_seen |= (table == row).all(axis=1)
        if is_seen.all():
            break
        sample = np.concatenate([sample, table[~is_seen][:1]])
        distinct = np.unique(sample, axis=0)
    model = KMeans(min(n_clusters, len(distinct)), n_init=N_STARTS, tol=1e-6, random_state=0)
    with threadpool_limits(1, "openmp"):  # the order of its sums depends on the thread count
        model.fit(sample)
    ranks = np.argsort(np.lexsort(model.cluster_centers_.T[::-1]))
    return (ranks + 1).astype(np.int32)[model.predict(table)]
