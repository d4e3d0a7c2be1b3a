"""Segment an image by hand, one operation on a region adjacency graph at a time."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core import BaseMap, Image, LabelMap, as_image, encode_labels, read_sample
from ._attributes import Family
from ._label_step import from_canonical
from ._labeling import label_components
from ._paired import labels_with_image
from ._partition import Partition
from ._recording import Entry, scenario_of
from ._region_features import RegionFeatures, cluster
from ._scenario import OPERATIONS, SETTINGS, check_arguments, check_one_label, save_scenario
from ._simplify import groups_to_merge, similarity

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase


class RegionGraph:
    """Regions of a 2-D or 3-D image and their contacts, to split, merge and name by hand.

    Methods take a region's id, or a name for all the regions that bear it. Splits and merges give
    new ids. The operations so far form a ``scenario``, which ``ScenarioSegmenter`` replays on other
    images. In a notebook the graph draws itself.

    Parameters
    ----------
    image : image, array or path, optional
        Or a predicted label map, which stands for both arguments.
    labels : label map, array or path, optional
        Each positive label starts as a region. By default, the image inside its mask is region 1.
    features : str or sequence of str, default="intensity"
        Names of ``FeatureExtractor``'s filters, by which regions are described and split.
    sigma : float, optional
        The scale of those filters in physical units. By default, one voxel.

    Examples
    --------
    >>> graph = RegionGraph(np.array([[1, 2, 20, 21, 22, 90]]))
    >>> dark, grey, bright = graph.split(1, 3)
    >>> graph.name(graph.merge(grey, bright), "tissue")
    >>> np.asarray(graph.segmentation).tolist()
    [[0, 0, 1, 1, 1, 1]]
    """

    def __init__(
        self,
        image: Any = None,
        labels: Any = None,
        *,
        features: str | Sequence[str] = "intensity",
        sigma: float | None = None,
    ) -> None:
        if labels is None and isinstance(image, BaseMap) and not isinstance(image, Image):
            image, labels = None, image
        if labels is not None:
            self._like = labels_with_image(labels, image)
        elif image is not None:
            source = read_sample(as_image(image))
            self._like = LabelMap(np.ones(source.shape, np.int8), like=source)
        else:
            raise TypeError("RegionGraph needs an image, labels or both.")
        source, grid = self._like.source, self._like.grid
        self._settings = check_arguments(
            SETTINGS,
            ndim=grid.ndim,
            n_channels=0 if source is None else source.n_channels,
            features=[] if source is None else _listed(features),
            sigma=sigma,
        )
        self._features = RegionFeatures(source, grid, self._settings["features"], sigma)
        self._partition = Partition(grid.canonical(np.asarray(self._like)), self._features)
        self._spreads = self._partition.feature_spreads()
        step = {"operation": "start", "from": "image" if labels is None else "labels"}
        self._history = [Entry(step, None, Family(self._partition, self._partition.regions))]

    def split(
        self,
        region: int | str,
        n_regions: int = 2,
        *,
        features: str | Sequence[str] | None = None,
        connected: bool = False,
    ) -> list[int]:
        """Split a region by k-means, and return the parts' ids. They inherit its name.

        Parameters
        ----------
        region : int or str
        n_regions : int, default=2
            The number of clusters, up to 64. There are fewer if the region has fewer distinct
            values. They come in the order of the first feature's mean, lowest first.
        features : str or sequence of str, optional
            Any of the graph's features, their columns in ``nodes``, "position" or one axis such as
            "position_0". Each is standardised within the region. By default, the graph's features.
        connected : bool, default=False
            Make a region of each cluster's every piece that is connected through faces, and
            return them largest first. With ``n_regions=1`` this only separates the pieces.
        """
        region, *others = self._find([region])
        if others:
            raise ValueError(f"Regions {[region, *others]} bear that name. Give the id of one.")
        if features is None:
            features = self._settings["features"] or "position"
        step = check_arguments(
            OPERATIONS["split"],
            n_regions=n_regions,
            features=_listed(features),
            connected=connected,
        )
        columns = [column for name in step["features"] for column in self._features.find(name)]
        columns = list(dict.fromkeys(columns))
        node, mask = self._partition.regions[region], self._partition.mask(region)
        parts = mask.astype(np.int32)
        if n_regions > 1:
            parts[mask] = cluster(self._features.table(node, mask, columns), step["n_regions"])
        if connected:
            parts, _ = label_components(parts, 1)
        change = self._partition.split(region, parts)
        step = {"operation": "split", "region": region, **step}
        family = Family(self._partition, change.added, clustered_by=None if connected else columns)
        self._history.append(Entry(step, change, family))
        regions = self._partition.regions
        return sorted(change.added, key=lambda new: -regions[new].n_voxels if connected else new)

    def merge(self, *regions: int | str) -> int:
        """Join regions, touching or not, and return the union's id. It takes the first name."""
        ids = self._find(regions)
        if len(ids) < 2:
            raise ValueError(f"merge needs two or more different regions, got {ids}.")
        change = self._partition.merge({self._partition.next_id: ids})
        step = {"operation": "merge", "regions": ids, "into": change.added[0]}
        self._history.append(Entry(step, change))
        return change.added[0]

    def name(self, region: int | str, name: str, *, label: int | None = None) -> None:
        """Name a region. Several may share a name.

        ``label`` is the name's value in ``segmentation``; by default, the next after the highest.
        """
        ids, labels = self._find([region]), self.names
        name = check_arguments(OPERATIONS["name"], name=name)["name"]
        if label is None:
            label = labels.get(name, max(labels.values(), default=0) + 1)
        step = check_arguments(OPERATIONS["name"], name=name, label=label)
        check_one_label(labels, name, step["label"], "label")
        change = self._partition.rename(ids, name)
        self._history.append(Entry({"operation": "name", "regions": ids, **step}, change))

    def delete(self, *regions: int | str) -> None:
        """Remove regions from the graph. Their voxels become background."""
        ids = self._find(regions)
        change = self._partition.delete(ids)
        self._history.append(Entry({"operation": "delete", "regions": ids}, change))

    def simplify(self, *, min_size: float = 0, min_similarity: float | None = None) -> None:
        """Merge similar neighbours, and then small regions, but never two of different names.

        Each union keeps the id of its largest part.

        Parameters
        ----------
        min_size : float, default=0
            Smaller regions (in physical area or volume) join their most similar neighbour,
            smallest first. On a tie, the larger contact wins. One with no neighbour stays.
        min_similarity : float from 0 to 1, optional
            Neighbours merge, most similar first, until none are this similar.
        """
        step = check_arguments(
            OPERATIONS["simplify"], min_size=min_size, min_similarity=min_similarity
        )
        if min_similarity is not None and not self._features.channels:
            raise ValueError(
                "min_similarity needs features. Start with RegionGraph(image, labels)."
            )
        change = self._partition.merge(groups_to_merge(self._partition, self._spreads, **step))
        family = Family(self._partition, self._partition.regions, with_names=True)
        self._history.append(Entry({"operation": "simplify", **step}, change, family))

    def undo(self) -> None:
        """Take back the last operation, and drop it from the scenario."""
        if (change := self._history[-1].change) is None:
            raise ValueError("There is nothing to undo.")
        self._partition.revert(change)
        self._history.pop()

    def _find(self, regions: Sequence[Any]) -> list[int]:
        nodes, ids = self._partition.regions, []
        if not regions:
            raise ValueError("Give at least one region.")
        for region in regions:
            if isinstance(region, str):
                found = sorted(key for key, node in nodes.items() if node.name == region)
            elif isinstance(region, Integral):
                found = [int(region)] if region in nodes else []
            else:
                raise TypeError(
                    f"A region is an id or a name, got {region!r}. Unpack lists with *."
                )
            if not found:
                raise ValueError(f"There is no region {region!r}. `nodes` lists the current ones.")
            ids += found
        return list(dict.fromkeys(ids))

    @property
    def nodes(self) -> pd.DataFrame:
        """Each region's name, physical size, centroid and mean features, indexed by id."""
        return self._partition.node_table()

    @property
    def edges(self) -> pd.DataFrame:
        """The contact area, distance of centroids and similarity of each touching pair."""
        table, first, second = self._partition.edge_table()
        n_features = len(self._spreads)
        table["distance"] = np.linalg.norm((first - second)[:, n_features:], axis=1)
        scores = (means[:, :n_features] / self._spreads for means in (first, second))
        table["similarity"] = similarity(*scores)
        return table

    @property
    def names(self) -> dict[str, int]:
        """The label of each name given so far."""
        return {e.step["name"]: e.step["label"] for e in self._history if "name" in e.step}

    @property
    def labels(self) -> LabelMap:
        """Each voxel's region id, or 0, on the image's grid."""
        return self._on_grid(self._partition.owners)

    @property
    def segmentation(self) -> LabelMap:
        """The label of each voxel's name, or 0. Until a name is given, regions count from 1."""
        return self._segmentation(self.names)

    def _segmentation(self, names: dict[str, int]) -> LabelMap:
        regions = self._partition.regions
        ids = sorted(regions)
        values = [names.get(regions[i].name or "", 0) if names else n for n, i in enumerate(ids, 1)]
        codes = encode_labels(self._partition.owners, np.array(ids, np.int64))[1]
        return self._on_grid(np.array([*values, 0])[codes])

    def _on_grid(self, canonical: np.ndarray) -> LabelMap:
        return LabelMap(from_canonical(canonical, self._like.grid), like=self._like)

    @property
    def scenario(self) -> dict[str, Any]:
        """The operations so far, as plain values for ``ScenarioSegmenter``."""
        return scenario_of(self._settings, self._history)

    def save_scenario(self, path: str | os.PathLike[str]) -> None:
        """Write the scenario to a JSON file, atomically."""
        save_scenario(self.scenario, path)

    def plot(self, figure: "FigureBase | None" = None) -> "FigureBase":
        """Draw the regions beside their graph, by default on a new pyplot figure."""
        from ._drawing import draw

        return draw(self, figure)

    def _repr_svg_(self) -> str:
        from ._drawing import as_svg

        return as_svg(self)

    def __repr__(self) -> str:
        counts = len(self._partition.regions), len(self._history) - 1
        return "RegionGraph({} regions after {} operations)".format(*counts)


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names
