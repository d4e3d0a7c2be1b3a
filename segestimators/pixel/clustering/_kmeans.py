"""Hard clustering."""

from typing import Any, Literal

import numpy as np

from ._base import ClusterSegmenter, is_empty


class KMeansSegmenter(ClusterSegmenter):
    """Group voxels by k-means on their intensities, or on the channels of a ``FeatureMap``.

    Without ``y``, clusters are numbered from darkest to brightest: from 0, or from 1 if the image
    or a training image has a mask, outside which the label is 0. With ``y``, each cluster gets the
    class that serves the training Dice best, and several may share one. Seeds are ignored.

    One channel of intensities gets the best division of its histogram. Other channels are
    sampled and scaled to equal variance, except that those of a colour picture share one scale.
    A few hot pixels do not claim a cluster. Ties go to the darker cluster.

    Parameters
    ----------
    n_clusters : int, optional
        By default the number of classes in ``y``, or 3 without it. An image with fewer distinct
        values uses only the first clusters.
    scope : "auto", "image" or "dataset", default="auto"
        "image" clusters each image afresh, so intensities may differ between scans, but each must
        hold every class. "dataset" learns the clusters once, from all training images. "auto" is
        "image" for images, and "dataset" for features, which are normalised already.
    n_samples : int, default=20_000
        About how many voxels to fit on, when there are several channels.
    random_state : int, RandomState or None, default=0
        Fixes that sample, and the starting centres.
    n_jobs : int, optional
        How many images to work on at once.

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : array of shape (n_clusters, n_channels) or None
        In the input's units, unless each image has its own; see ``find_centers``.
    cluster_labels_ : array of shape (n_clusters,)
        The label of each cluster.
    classes_ : array
        The labels of ``y``, or those of the clusters.

    Examples
    --------
    >>> X = [np.array([[10, 12, 90], [11, 95, 200]])]
    >>> np.asarray(KMeansSegmenter(3).fit(X).predict(X)[0]).tolist()
    [[0, 0, 1], [0, 1, 2]]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        scope: Literal["auto", "image", "dataset"] = "auto",
        n_samples: int = 20_000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.scope = scope
        self.n_samples = n_samples
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _segment(self, image: Any) -> np.ndarray:
        if is_empty(image):
            return np.zeros(image.shape, bool)
        return self._labels(image)[1].take(self._clusters(image))
