"""A Gaussian mixture of the colours of each label, fitted without any random start."""

import numpy as np
from numpy.typing import NDArray

from .._runtime.threads import map_threads, split_range

MAX_SAMPLES = 4000  # per label
SAMPLES_PER_PARAMETER = 4
BLOCK_VOXELS = 2**14
RIDGE = 1e-3  # added to each variance, as a share of the image's
UNSEEN_COST = 1e9  # of a label that no voxel has


class Appearance:
    """The colours of an image's voxels, to be modelled again and again as labels change.

    Parameters
    ----------
    colours : float32 array of shape (n_channels, *shape)
        Z-scores.
    """

    def __init__(self, colours: NDArray[np.float32]) -> None:
        self.colours = colours.reshape(len(colours), -1)
        # Sampling evenly in this order covers all colours, however the voxels are stored.
        mixed = sum(row * np.float32(np.log(k + 3)) for k, row in enumerate(self.colours))
        self._order = np.argsort(mixed)

    def costs(self, codes: NDArray, n_labels: int, n_components: int) -> NDArray[np.float32]:
        """Give -log density, of shape (n_labels, *shape), given each voxel's label or -1."""
        ordered = codes.ravel()[self._order]
        costs = np.full((n_labels, codes.size), UNSEEN_COST, np.float32)
        for label, out in enumerate(costs):
            if (members := self._order[ordered == label]).size:
                samples = self.colours[:, members[:: -(-members.size // MAX_SAMPLES)]]
                _evaluate(_split(samples.astype(np.float64), n_components), self.colours, out)
        return costs.reshape(n_labels, *codes.shape)


def _split(samples: NDArray, n_components: int) -> list[NDArray]:
    """Cut the widest cluster across its main axis, again and again (Orchard and Bouman, 1991)."""
    fewest = SAMPLES_PER_PARAMETER * (len(samples) + 1)

    def halve(cluster: NDArray) -> tuple[float, NDArray, NDArray]:
        centred = cluster - cluster.mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(centred @ centred.T / cluster.shape[1])
        side = axes[:, -1] @ centred > 0
        return spreads[-1] * (min(side.sum(), (~side).sum()) >= fewest), side, cluster

    clusters = [halve(samples)]
    while len(clusters) < n_components:
        clusters.sort(key=lambda entry: entry[0])
        if clusters[-1][0] <= RIDGE:
            break
        _, side, cluster = clusters.pop()
        clusters += [halve(cluster[:, side]), halve(cluster[:, ~side])]
    return [cluster for _, _, cluster in clusters]


def _evaluate(clusters: list[NDArray], colours: NDArray, out: NDArray) -> None:
    """Write the cost of each colour under its likeliest cluster."""
    n_channels, total = len(colours), sum(cluster.shape[1] for cluster in clusters)
    components = []
    for cluster in clusters:
        mean, count = cluster.mean(axis=1, keepdims=True), cluster.shape[1]
        # A few samples say little about the spread, so it gets a margin that shrinks with them.
        covariance = (cluster - mean) @ (cluster - mean).T / count
        factor = np.linalg.cholesky(covariance + (RIDGE + 0.1 / count) * np.eye(n_channels))
        whitener = np.linalg.inv(factor) / np.sqrt(2)
        base = float(np.log(np.diag(factor)).sum() - np.log(count / total))
        components.append((whitener.astype(np.float32), mean.astype(np.float32), base))

    def fill(block: slice) -> None:
        out[block] = np.inf
        for whitener, mean, base in components:
            scores = whitener @ (colours[:, block] - mean)
            np.minimum(out[block], np.einsum("ij,ij->j", scores, scores) + base, out=out[block])

    map_threads(fill, split_range(out.size, BLOCK_VOXELS))
