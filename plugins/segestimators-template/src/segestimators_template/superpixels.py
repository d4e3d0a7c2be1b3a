"""An estimator: pool probabilities within superpixels."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from segestimators import BaseSegmenter, ProbabilityMap
from segestimators.preprocessing import standardize
from skimage.segmentation import slic
from sklearn.utils import check_scalar


class SuperpixelVoter(BaseSegmenter):
    """Give each SLIC superpixel (Achanta et al., 2012) the mean probabilities of its voxels.

    That removes speckle and moves borders onto the image's edges, but loses thinner structures.

    Parameters
    ----------
    size : float, optional
        The usual width of a superpixel, in physical units. By default 3 voxels.
    compactness : float, default=0.1
        Larger values give squarer superpixels, which follow edges less.

    Attributes
    ----------
    size_ : float
        The width in use.
    """

    input_kinds = (ProbabilityMap,)

    def __init__(self, size: float | None = None, *, compactness: float = 0.1) -> None:
        self.size = size  # only store here: check in fit
        self.compactness = compactness

    def _fit(self, images: Any, labels: Any) -> None:
        self.size_ = 3 * self.voxel_size_ if self.size is None else self.size
        for name, value in (("size", self.size_), ("compactness", self.compactness)):
            check_scalar(value, name, Real, min_val=0, include_boundaries="neither")

    def _probabilities(self, soft: ProbabilityMap) -> ProbabilityMap:
        owners, voxels = self._superpixels(soft).ravel(), np.arange(soft.grid.size)
        inside = np.ones(len(voxels), bool) if soft.mask is None else soft.mask.ravel()
        shares = inside / np.maximum(np.bincount(owners, inside), 1)[owners]
        # Sparse products keep a map with many classes small.
        means = sparse.csr_array((shares, (owners, voxels))) @ soft.to_sparse()
        return ProbabilityMap(means[owners], soft.classes, like=soft)

    def _superpixels(self, soft: ProbabilityMap) -> np.ndarray:
        if soft.source is None:
            raise ValueError("It has no image. Build the ProbabilityMap with like=image.")
        grid = soft.grid
        owners = np.empty(grid.shape, int)
        # Working in world order gives the same result however a file stores its axes.
        grid.canonical(owners)[...] = slic(
            grid.canonical(np.moveaxis(standardize(soft.source), 0, -1)),
            n_segments=math.ceil(grid.size * np.prod(grid.spacing) / self.size_**grid.ndim),
            compactness=self.compactness,
            spacing=np.take(grid.spacing, grid.canonical_order) / self.voxel_size_,
            convert2lab=False,
            start_label=0,
        )
        return owners
