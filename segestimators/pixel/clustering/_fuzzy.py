"""Fuzzy clustering."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_scalar

from ..._runtime.parameters import check_number
from ._base import SoftClusterSegmenter
from ._points import Model, Points, squared_distances


class FuzzyCMeansSegmenter(SoftClusterSegmenter):
    """Give each voxel a degree of membership in each cluster, by fuzzy c-means.

    It starts from ``KMeansSegmenter``'s clusters, and numbers them and maps them to classes in the
    same way. ``predict_proba`` gives the memberships, summed over each class's clusters.

    Parameters
    ----------
    n_clusters : int, optional
        By default the number of classes in ``y``, or 3 without it.
    fuzziness : float, optional
        The exponent m, above 1. Near 1 the result is that of k-means. By default it is the usual 2
        for up to three channels, and 1 + 3 / n_channels for more, where 2 would merge the centres.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once no centre moves further than this, in standard deviations of the data.
    scope, n_samples, random_state, n_jobs
        See ``KMeansSegmenter``.

    Attributes
    ----------
    n_clusters_, cluster_centers_, cluster_labels_, classes_
        See ``KMeansSegmenter``.

    References
    ----------
    Bezdek, "Pattern recognition with fuzzy objective function algorithms", 1981.

    Examples
    --------
    >>> X = [np.array([[0, 0, 5], [10, 10, 5]])]
    >>> soft = FuzzyCMeansSegmenter(2).fit(X).predict_proba(X)[0]
    >>> np.asarray(soft, float)[0, 2].round(2).tolist()
    [0.5, 0.5]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        fuzziness: float | None = None,
        max_iter: int = 300,
        tol: float = 1e-4,
        scope: Literal["auto", "image", "dataset"] = "auto",
        n_samples: int = 20_000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzziness = fuzziness
        self.max_iter = max_iter
        self.tol = tol
        self.scope = scope
        self.n_samples = n_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.fuzziness is not None:
            check_number(self.fuzziness, "fuzziness", least=1, inclusive=False)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_number(self.tol, "tol")

    def _exponent(self, n_channels: int) -> float:
        return float(self.fuzziness or min(2, 1 + 3 / n_channels))

    def _refine(self, points: Points, centers: np.ndarray) -> Model:
        values = points.values
        for _ in range(self.max_iter):
            pulls = self._scores(values, {"centers": centers}) ** self._exponent(len(values))
            pulls *= points.weights
            totals = pulls.sum(axis=1, keepdims=True)
            moved = np.divide(pulls @ values.T, totals, out=centers.copy(), where=totals > 0)
            shift, centers = np.abs(moved - centers).max(), moved
            if shift <= self.tol:
                break
        return {"centers": centers}

    def _scores(self, values: np.ndarray, model: Model) -> np.ndarray:
        distances = squared_distances(values, model["centers"]) + 1e-20
        # Ratios to the nearest centre cannot overflow, even for a voxel that lies on it.
        shares = (distances.min(axis=0) / distances) ** (1 / (self._exponent(len(values)) - 1))
        return shares / shares.sum(axis=0)
