"""Gaussian mixtures, with optional Potts and atlas priors."""

from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_scalar

from ..._runtime.parameters import check_choice, check_number
from ..._runtime.threads import map_threads
from ...core import FeatureMap, Image, ProbabilityMap
from ._base import SoftClusterSegmenter, is_empty, k_means
from ._field import Lattice, MeanField, as_map, with_every_entry
from ._gaussians import fit_gaussians, log_density, log_likelihoods, posteriors
from ._noise import is_noisy, smoothed
from ._points import Model, Points, apply_to_voxels, first_highest, squared_distances

LEAST_GAIN = 0.002  # in log-likelihood per voxel, for a second start to replace the first


class GaussianMixtureSegmenter(SoftClusterSegmenter):
    """Model each cluster as a Gaussian, with a Potts prior that makes neighbours agree.

    It starts from ``KMeansSegmenter``'s clusters, and numbers them and maps them to classes in the
    same way. With ``smoothness``, EM goes on in a hidden Markov random field, by mean-field
    updates, and the Potts prior takes the place of the mixing weights. That stage holds all the
    channels of an image in memory. Pooled Gaussians stay as the plain mixture left them.

    After a step that gives a ``ProbabilityMap``, such as ``ProbabilisticAtlas``, the map is a
    prior. Each of its classes gets one Gaussian, fitted to each image's intensities, and keeps its
    label; ``y`` is ignored. No voxel gets a class whose prior is 0.

    Parameters
    ----------
    n_clusters : int, optional
        By default the number of classes in ``y``, or 3 without it.
    smoothness : float, default=1.0
        What it costs, in log-probability, to differ from a face neighbour along the finest axis.
        Along other axes the cost is in inverse proportion to the spacing. 0 gives a plain mixture.
    covariance_type : "auto", "full", "tied" or "diag", default="auto"
        As in scikit-learn. "auto" is "full" with priors. Without them it is "tied", since the
        broadest Gaussian would claim the voxels that mix two classes.
    prior_weight : float, default=1.0
        The power to which priors are raised.
    max_iter : int, default=100
        The most rounds of EM, in each of the two stages.
    tol : float, default=0.003
        Stop once a round moves less than this share of the voxels outside the largest cluster.
    scope, n_samples, random_state, n_jobs
        See ``KMeansSegmenter``.

    Attributes
    ----------
    n_clusters_, cluster_centers_, cluster_labels_, classes_
        See ``KMeansSegmenter``. With priors there are none: the classes travel on each map.

    References
    ----------
    Zhang, Brady and Smith, "Segmentation of brain MR images through a hidden Markov random field
    model and the expectation-maximization algorithm", 2001.

    Examples
    --------
    >>> truth = np.repeat([[0] * 16 + [1] * 16], 32, axis=0)
    >>> X = [truth + np.random.default_rng(0).normal(0, 0.4, truth.shape)]
    >>> GaussianMixtureSegmenter(2).fit(X).score(X, [truth]) > 0.98
    True
    """

    input_kinds = (Image, FeatureMap, ProbabilityMap)

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        smoothness: float = 1.0,
        covariance_type: Literal["auto", "full", "tied", "diag"] = "auto",
        prior_weight: float = 1.0,
        max_iter: int = 100,
        tol: float = 3e-3,
        scope: Literal["auto", "image", "dataset"] = "auto",
        n_samples: int = 20_000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.smoothness = smoothness
        self.covariance_type = covariance_type
        self.prior_weight = prior_weight
        self.max_iter = max_iter
        self.tol = tol
        self.scope = scope
        self.n_samples = n_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(3, max_iter=2)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.smoothness, "smoothness")
        check_choice(self.covariance_type, "covariance_type", ("auto", "full", "tied", "diag"))
        check_number(self.prior_weight, "prior_weight")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_number(self.tol, "tol")

    def _fit_clusters(self, images: Any, labels: Any) -> None:
        if not isinstance(images.items[0], ProbabilityMap):
            super()._fit_clusters(images, labels)
        elif self.n_clusters is not None or self.scope == "dataset":
            raise ValueError(
                "With priors from an earlier step, each image gets one Gaussian for each of their "
                "classes. Leave n_clusters and scope at their defaults."
            )

    def _refine(self, points: Points, centers: np.ndarray) -> Model:
        best = self._maximize_likelihood(points, centers)
        if len(points.values) > 1:
            return best
        # k-means would sooner split a large class than find a small one, and EM seldom recovers.
        evened = points._replace(weights=points.weights**0.25)
        other = self._maximize_likelihood(points, k_means(evened, len(centers), None, self.seed_))
        gain = log_likelihoods(points.values, other) - log_likelihoods(points.values, best)
        return other if gain @ points.weights > LEAST_GAIN else best

    def _maximize_likelihood(self, points: Points, centers: np.ndarray) -> Model:
        values = [points.values] * len(centers)
        nearest = first_highest(-squared_distances(points.values, centers))
        shares: Any = np.equal.outer(range(len(centers)), nearest)
        for _ in range(self.max_iter):
            model = fit_gaussians(values, shares * points.weights, self._covariance_type())
            before, shares = shares, posteriors(points.values, model)
            change = np.abs(shares - before).sum(axis=0) @ points.weights / 2
            if change <= self.tol * (1 - model["weights"].max()):
                break
        return model

    def _covariance_type(self) -> str:
        if self.covariance_type != "auto":
            return self.covariance_type
        return "full" if self.kind_ == "ProbabilityMap" else "tied"

    def _scores(self, values: np.ndarray, model: Model) -> np.ndarray:
        return posteriors(values, model)

    def _needs_field(self, sample: Any) -> bool:
        return self.smoothness > 0 or isinstance(sample, ProbabilityMap)

    def _final_model(self, sample: Any) -> Model:
        return self._infer(sample)[1] if self._needs_field(sample) else self._model(sample)

    def _clusters(self, sample: Any) -> np.ndarray:
        if not self._needs_field(sample):
            return super()._clusters(sample)
        indices = np.arange(self.n_clusters_)
        return np.asarray(as_map(self._infer(sample)[0], indices, indices, sample).argmax())

    def _probabilities(self, sample: Any) -> ProbabilityMap:
        if isinstance(sample, ProbabilityMap):
            if is_empty(sample):
                return sample
            return as_map(self._infer(sample)[0], sample.classes, sample.classes, sample)
        if is_empty(sample) or not self._needs_field(sample):
            return super()._probabilities(sample)
        return as_map(self._infer(sample)[0], *self._labels(sample), sample)

    def _infer(self, sample: Any) -> tuple[MeanField, Model]:
        """Alternate between the voxels' beliefs and, unless they are pooled, the Gaussians."""
        lattice = Lattice(sample.grid, sample.mask)
        has_priors = isinstance(sample, ProbabilityMap)
        start = self._start_from_priors if has_priors else self._start_from_clusters
        field, values, model = start(sample, lattice)
        priors = float(self.prior_weight) * np.log(field.beliefs.data) if has_priors else None

        def evidence(cluster: int) -> np.ndarray:
            logs = log_density(values[cluster], model, cluster)
            return logs if priors is None else logs + priors[field.columns[cluster]]

        for _ in range(self.max_iter):
            if self.model_ is None:
                weights = [field.beliefs.data[own] for own in field.columns]
                model = model | fit_gaussians(values, weights, self._covariance_type())
            change = field.sweep(map_threads(evidence, range(len(values))), self.smoothness)
            if change <= self.tol * (1 - model["weights"].max()):
                break
        return field, model

    def _start_from_priors(
        self, priors: ProbabilityMap, lattice: Lattice
    ) -> tuple[MeanField, list[np.ndarray], Model]:
        if priors.source is None:
            raise ValueError("The priors have no image. Make them with like=image.")
        units = self._summarize([priors.source], [priors.source]).units
        voxels = _gather(priors.source, units, lattice)
        table = priors.to_sparse()[lattice.voxels].tocsc()
        table.eliminate_zeros()
        field = MeanField(lattice, table)
        return field, [voxels.take(table.indices[own], axis=1) for own in field.columns], units

    def _start_from_clusters(
        self, sample: Any, lattice: Lattice
    ) -> tuple[MeanField, list[np.ndarray], Model]:
        model = self._model(sample)
        voxels = _gather(sample, model, lattice)
        if self.model_ is None and isinstance(sample, Image) and is_noisy(sample, model):
            smooth = smoothed(sample)
            guide = self._model(smooth)
            beliefs = posteriors(_gather(smooth, guide, lattice), guide)
        else:
            beliefs = posteriors(voxels, model)
        return MeanField(lattice, with_every_entry(beliefs)), [voxels] * len(beliefs), model


def _gather(sample: Any, model: Model, lattice: Lattice) -> np.ndarray:
    """Return the lattice's voxels in standard units, as (n_channels, n_voxels)."""
    values = apply_to_voxels(np.asarray, sample, model, slice(None))
    return values.reshape(len(values), -1).take(lattice.voxels, axis=1)
