"""Segment with one average atlas."""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from .._caching import CachedStepMixin
from .._runtime.threads import map_threads, split_range
from ..core import BaseSegmenter, Image, ProbabilityMap, WarpedAtlases
from ..preprocessing import standardize
from ._registrar import AtlasRegistrar
from ._selection import AtlasRanker
from .fusion import LabelFuser
from .registration import RegistrationError, Transform, register_images
from .registration._geometry import geometry_of
from .registration._register import draw_seed

_JUDGES = 16  # images that are asked which atlas is the most typical
_BLOCK_VOXELS = 2**16


class ProbabilisticAtlas(CachedStepMixin, BaseSegmenter):
    """Average the atlases into a template with label priors, and register that to each target.

    A target costs one registration however many atlases there are. The probabilities use position
    alone, so they suit a product with an intensity classifier. ``AtlasRegistrar`` followed by
    ``LabelFuser`` is slower and more accurate.

    Parameters
    ----------
    backend : str or RegistrationBackend, default="native"
    transform_type : {"deformable", "bspline", "affine", "rigid"}, default="deformable"
    metric : {"auto", "cc", "mi", "ssd"}, default="auto"
        See ``register_images``.
    n_iter : int, default=2
        Rounds of registering every atlas to the template and averaging them. The first template
        is the most typical atlas.
    memory : str, path or joblib.Memory, optional
        Caches the template and each target's result, keyed by voxels, geometry and settings.
    n_jobs : int, optional
        Spreads atlases in ``fit``, and targets in ``predict``, through joblib.
    random_state : int, RandomState or None, default=0
        Seeds a backend that samples voxels.

    Attributes
    ----------
    template_ : Image
        The mean of the aligned, standardised atlases, on the most typical one's grid.
    priors_ : ProbabilityMap
        The share of the atlases that hold each label, on the same grid.
    classes_ : ndarray
        The labels, in increasing order. They include 0, which lies beyond the template.

    Examples
    --------
    >>> from segestimators import make_phantoms
    >>> X, y = make_phantoms(4)
    >>> atlas = ProbabilisticAtlas().fit(X[1:], y[1:])
    >>> atlas.score(X[:1], y[:1]) > 0.8
    True
    """

    requires_y = True

    def __init__(
        self,
        backend: Any = "native",
        *,
        transform_type: str = "deformable",
        metric: str = "auto",
        n_iter: int = 2,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.backend = backend
        self.transform_type = transform_type
        self.metric = metric
        self.n_iter = n_iter
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, images: Any, labels: Any) -> None:
        check_scalar(self.n_iter, "n_iter", Integral, min_val=1)
        registrar = AtlasRegistrar(
            self.backend,
            transform_type=self.transform_type,
            metric=self.metric,
            n_atlases=None,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        ).fit(images.items, labels)
        typical = _most_typical(registrar.atlases_, registrar.atlas_labels_)
        template = Image(typical.channels(), channel_axis=0, **geometry_of(typical.grid))
        for _ in range(self.n_iter):
            warped = registrar.transform([template])[0].compute()
            template = _average(warped)
        self.template_, self.seed_ = template, draw_seed(self.random_state)
        self.priors_ = LabelFuser("majority").fit_transform([warped])[0].compute()
        self.classes_ = np.union1d(self.priors_.classes, 0)

    def _probabilities(self, image: Image) -> ProbabilityMap:
        try:
            transform = register_images(
                image,
                self.template_,
                transform_type=self.transform_type,
                metric=self.metric,
                backend=self.backend,
                random_state=self.seed_,
            )
        except RegistrationError as error:
            raise RegistrationError(f"The template does not fit {image.name}. {error}") from error
        return ProbabilityMap(_warp(self.priors_, transform), self.classes_, like=image)


def _most_typical(images: Sequence[Image], labels: Sequence[np.ndarray]) -> Image:
    """Return the image with the best total rank among those that resemble the others."""
    ranker = AtlasRanker(images, labels)
    judges = images[:: -(-len(images) // _JUDGES)]
    places = np.argsort(map_threads(ranker.rank, judges), axis=1)
    return images[int(np.argmin(places.sum(axis=0)))]


def _average(warped: WarpedAtlases) -> Image:
    assert warped.images is not None
    total = sum(standardize(Image(image, channel_axis=0)) for image in warped.images)
    return Image(total / len(warped.images), channel_axis=0, **geometry_of(warped.grid))


def _warp(priors: ProbabilityMap, transform: Transform) -> sparse.csr_array:
    """Interpolate linearly, as a sparse product, so that absent classes cost nothing."""
    table = priors.to_sparse()
    if 0 not in priors.classes:
        table = sparse.hstack([sparse.csr_array((table.shape[0], 1), dtype=table.dtype), table])
    background = sparse.eye_array(1, table.shape[1], dtype=table.dtype)
    table = sparse.vstack([table, background], format="csr")

    # Warping the template's own indices tells where each target voxel reads from.
    indices = Image(np.indices(priors.shape, np.float32), channel_axis=0)
    points = transform.apply(indices, fill=-1).channels().reshape(priors.ndim, -1)
    corners = np.array(list(itertools.product([0, 1], repeat=priors.ndim))).T[:, None]

    def interpolate(block: slice) -> sparse.csr_array:
        below, fractions = np.divmod(points[:, block, None], 1)
        weights = np.where(corners, fractions, 1 - fractions).prod(axis=0)
        sources = np.ravel_multi_index(below.astype(int) + corners, priors.shape, mode="clip")
        sources[points[0, block] < 0] = priors.grid.size
        starts = np.arange(0, sources.size + 1, sources.shape[1], dtype=np.int32)
        entries = weights.ravel(), sources.ravel().astype(np.int32), starts
        return sparse.csr_array(entries, shape=(len(sources), table.shape[0])) @ table

    return sparse.vstack(map_threads(interpolate, split_range(points.shape[1], _BLOCK_VOXELS)))
