"""What the clustering segmenters share: scope, the order of clusters, and their labels."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils import check_scalar

from ..._runtime.parameters import check_choice
from ..._runtime.seeds import generator
from ..._runtime.threads import map_threads
from ...core import BaseSegmenter, FeatureMap, Image, ProbabilityMap, read_sample, row_blocks
from .._histogram import Histogram
from .._tables import check_channels
from ._classes import count_pairs, find_classes, match_classes
from ._points import (
    Model,
    Points,
    apply_to_voxels,
    channel_names,
    first_highest,
    squared_distances,
    summarize,
)

MOST_CLUSTERS = 1000
N_STARTS = 4


class ClusterSegmenter(BaseSegmenter):
    """Fits k-means, which a subclass may take further in ``_refine`` and ``_scores``."""

    input_kinds: Any = (Image, FeatureMap)

    n_clusters: int | None
    scope: str
    n_samples: int
    random_state: Any

    def _refine(self, points: Points, centers: np.ndarray) -> Model:
        """Return arrays with one row per cluster, ``"centers"`` among them."""
        return {"centers": centers}

    def _scores(self, values: np.ndarray, model: Model) -> np.ndarray:
        """Return shape (n_clusters, n_points), highest for each point's own cluster."""
        return -squared_distances(values, model["centers"])

    def _check_parameters(self) -> None:
        if self.n_clusters is not None:
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1, max_val=MOST_CLUSTERS)
        check_choice(self.scope, "scope", ("auto", "image", "dataset"))
        check_scalar(self.n_samples, "n_samples", Integral, min_val=100)

    def _fit(self, images: Any, labels: Any) -> None:
        self._check_parameters()
        self.kind_ = type(images.items[0]).__name__
        for item in images.items:
            self._check_kind(item)
        self.seed_ = int(generator(self.random_state).integers(2**31))
        self.model_: Model | None = None
        self.start_: np.ndarray | None = None
        self.cluster_centers_: np.ndarray | None = None
        self.has_classes_ = labels is not None
        self._fit_clusters(images, labels)

    def _fit_clusters(self, images: Any, labels: Any) -> None:
        items = images.items
        classes = None if labels is None else find_classes(labels)
        self.n_clusters_ = self.n_clusters or (3 if classes is None else len(classes))
        if self.n_clusters_ > MOST_CLUSTERS:
            raise ValueError(f"y has {self.n_clusters_} labels. Set n_clusters, or merge labels.")
        is_features = isinstance(items[0], FeatureMap)
        self.channel_names_ = channel_names(items[0])
        if self.scope == "dataset" or (self.scope == "auto" and is_features):
            if all(map(is_empty, items)):
                raise ValueError("No voxel can train: all the masks are empty.")
            self.model_ = self._cluster(self._summarize(images, items))
            self.cluster_centers_ = _centers(self.model_)
        elif classes is not None and (is_features or self.n_channels_ > 1):
            self.start_ = self._common_start(images)

        if classes is None:
            first = int(any(item.mask is not None for item in items))
            self.classes_ = self.cluster_labels_ = first + np.arange(self.n_clusters_)
            return
        counts = sum(
            count_pairs(self._clusters(sample), truth, self.n_clusters_, classes)
            for sample, truth in zip(images, labels, strict=True)
            if not is_empty(sample)
        )
        self.classes_, self.cluster_labels_ = classes, match_classes(np.asarray(counts), classes)

    def _summarize(self, samples: Any, items: Any) -> Points:
        return summarize(samples, items, self.n_samples, np.random.default_rng(self.seed_))

    def _common_start(self, images: Any) -> np.ndarray:
        """Cluster all images, each scaled to its extent, to give clusters the same meanings."""
        rng, share = np.random.default_rng(self.seed_), max(self.n_samples // len(images), 100)
        parts = [summarize([image], [image], share, rng) for image in images if not is_empty(image)]
        scaled = []
        for part in parts:
            low, span = part.extent()
            scaled.append((part.values.T - low) / span)
        values = np.concatenate(scaled).T
        weights = np.full(values.shape[1], 1 / values.shape[1])
        light = np.concatenate([part.brightness for part in parts])
        return self._cluster(Points(values, weights, light, {}))["centers"]

    def _cluster(self, points: Points) -> Model:
        """Fit a model. It has fewer clusters than asked if there are fewer distinct points."""
        start = self.start_
        if start is not None:
            low, span = points.extent()
            start = low + span * start
        model = self._refine(points, k_means(points, self.n_clusters_, start, self.seed_))
        if len(points.values) == 1 and self.kind_ == "Image":
            light = model["centers"][:, 0]
        else:
            own = first_highest(self._scores(points.values, model))
            sums = np.bincount(own, points.brightness, len(model["centers"]))
            with np.errstate(invalid="ignore"):  # a cluster with no point goes last
                light = sums / np.bincount(own, minlength=len(sums))
        order = np.argsort(light, kind="stable") if self.start_ is None else slice(None)
        return {name: rows[order] for name, rows in model.items()} | points.units

    def _check_kind(self, sample: Any) -> None:
        if type(sample).__name__ != self.kind_:
            raise TypeError(
                f"{type(self).__name__} was given {self.kind_} samples first, but {sample.name} "
                f"is of kind {type(sample).__name__}. Pass all through the same earlier steps."
            )

    def _check(self, X: Any, *, copy: bool = True) -> list[Any]:
        samples = super()._check(X, copy=copy)
        for sample in samples:
            self._check_kind(sample)
        return samples

    def _model(self, sample: Any) -> Model:
        if isinstance(sample, FeatureMap):
            check_channels(sample, self.channel_names_)
        return self.model_ or self._cluster(self._summarize([sample], [sample]))

    def find_centers(self, X: Any) -> list[np.ndarray]:
        """Return each image's cluster centres, as (n_clusters, n_channels) in its own units."""
        return [
            np.empty((0, self.n_channels_))
            if is_empty(sample)
            else _centers(self._final_model(sample))
            for sample in map(read_sample, self._check(X, copy=False))
        ]

    def _final_model(self, sample: Any) -> Model:
        return self._model(sample)

    def _clusters(self, sample: Any) -> np.ndarray:
        """Return the index of each voxel's cluster."""
        model = self._model(sample)

        def nearest(values: np.ndarray) -> np.ndarray:
            return first_highest(self._scores(values, model))

        return np.concatenate(
            map_threads(
                lambda rows: apply_to_voxels(nearest, sample, model, rows), row_blocks(sample.shape)
            )
        )

    def _labels(self, sample: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a sample's classes, and each cluster's label."""
        if self.has_classes_ or sample.mask is None:
            return self.classes_, self.cluster_labels_
        return (1 + np.arange(self.n_clusters_),) * 2  # 0 is the outside


class SoftClusterSegmenter(ClusterSegmenter):
    """Its ``_scores`` are memberships, which sum to 1."""

    def _probabilities(self, sample: Any) -> ProbabilityMap:
        classes, labels = self._labels(sample)
        if is_empty(sample):
            return ProbabilityMap(np.zeros((*sample.shape, len(classes))), classes, like=sample)
        model = self._model(sample)
        merge = np.equal.outer(classes, labels[: len(model["centers"])]).astype(np.float32)

        def memberships(values: np.ndarray) -> np.ndarray:
            return merge @ self._scores(values, model)

        return ProbabilityMap.from_rows(
            lambda rows: np.moveaxis(apply_to_voxels(memberships, sample, model, rows), 0, -1),
            classes,
            like=sample,
        )


def is_empty(sample: Any) -> bool:
    """Tell whether a mask excludes every voxel."""
    return sample.mask is not None and not sample.mask.any()


def _centers(model: Model) -> np.ndarray:
    return model["centers"] * model["scale"] + model["offset"]


def k_means(points: Points, n_clusters: int, start: np.ndarray | None, seed: int) -> np.ndarray:
    """Return the centres: fewer than asked for if there are fewer distinct points."""
    values, weights = points.values, points.weights
    if len(values) == 1:  # on a line, the best division can be found exactly
        levels, where = np.unique(values[0], return_inverse=True)
        cuts = Histogram.of_levels(levels, np.bincount(where, weights)).thresholds(n_clusters)
        own = np.searchsorted(cuts, values[0])
        return (np.bincount(own, weights * values[0]) / np.bincount(own, weights))[:, None]
    # Distinct projections stand in for distinct rows, which take far longer to count.
    direction = np.random.default_rng(0).normal(size=(len(values), 1))
    distinct = np.unique((direction * values).sum(axis=0), return_index=True)[1]
    if start is not None and len(distinct) <= len(start):
        nearest = squared_distances(values[:, distinct], start).argmin(axis=0)
        centers = start.copy()
        centers[nearest] = values.T[distinct]
        return centers
    if start is not None:
        return KMeans(len(start), init=start, n_init=1).fit(values.T).cluster_centers_
    search = KMeans(min(n_clusters, len(distinct)), n_init=N_STARTS, random_state=seed)
    return search.fit(values.T).cluster_centers_
