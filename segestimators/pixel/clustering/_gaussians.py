"""Estimate and evaluate Gaussians. Values have shape (n_channels, n_points)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import logsumexp

from ._points import Model

# In standard units. Without it a Gaussian collapses onto a saturated level or a blank background.
LEAST_VARIANCE = 1e-3
LEAST_LOG = -60.0  # keeps products clear of subnormal numbers, which are very slow


def fit_gaussians(
    values: Sequence[np.ndarray], weights: Sequence[np.ndarray] | np.ndarray, covariance_type: str
) -> Model:
    """Fit one Gaussian to each set of weighted values."""
    sizes, centers, covariances = [], [], []
    for own, weight in zip(values, weights, strict=True):
        sizes.append(float(weight.sum()) + 1e-30)
        centers.append(own @ weight / sizes[-1])
        offsets = own - centers[-1][:, None]
        covariances.append((offsets * weight) @ offsets.T / sizes[-1])
    shares, spreads = np.divide(sizes, sum(sizes)), np.array(covariances, float)
    identity, floor = np.eye(spreads.shape[-1]), LEAST_VARIANCE
    if covariance_type == "tied":
        spreads[:] = np.tensordot(shares, spreads, 1)
        # None can collapse alone, so the floor may make way for close clusters, such as the soft
        # tissues of a CT scan that also holds air and bone.
        floor = min(floor, (pdist(centers).min(initial=np.inf) / 16) ** 2 + 1e-8)
    elif covariance_type == "diag":
        spreads *= identity
    spreads += floor * identity
    return {"weights": shares, "centers": np.array(centers, float), "covariances": spreads}


def log_density(values: np.ndarray, model: Model, cluster: int) -> np.ndarray:
    """Return one Gaussian's log-density at each point, up to a constant that all share."""
    root = np.linalg.cholesky(model["covariances"][cluster])
    whitening = (np.linalg.inv(root) / np.sqrt(2)).astype(values.dtype)
    offsets = values - model["centers"][cluster, :, None].astype(values.dtype)
    offsets = offsets * whitening if len(values) == 1 else whitening @ offsets
    return -float(np.log(np.diag(root)).sum()) - np.einsum("cn,cn->n", offsets, offsets)


def _log_joint(values: np.ndarray, model: Model) -> np.ndarray:
    logs = np.array([log_density(values, model, k) for k in range(len(model["centers"]))])
    return logs + np.log(model["weights"]).astype(logs.dtype)[:, None]


def log_likelihoods(values: np.ndarray, model: Model) -> np.ndarray:
    """Return the mixture's log-density at each point, up to a constant."""
    return logsumexp(_log_joint(values, model), axis=0)


def posteriors(values: np.ndarray, model: Model) -> np.ndarray:
    """Return each Gaussian's share of each point, as (n_clusters, n_points)."""
    logs = _log_joint(values, model)
    shares = np.exp((logs - logs.max(axis=0)).clip(LEAST_LOG))
    return shares / shares.sum(axis=0)
