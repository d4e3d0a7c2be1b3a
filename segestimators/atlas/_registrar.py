"""The step that brings atlases to each target."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from .._caching import open_memory
from .._runtime.cluster import is_on_cluster
from .._runtime.progress import map_jobs, progress
from .._runtime.threads import map_threads
from ..core import (
    NO_LABEL,
    BaseImageTransformer,
    Image,
    WarpedAtlases,
    as_object_array,
    unique_labels,
)
from ._selection import AtlasRanker
from .registration import RegistrationError, RegistrationWarning, Transform
from .registration._cache import register_once
from .registration._geometry import box_centre, translation
from .registration._images import is_constant, single_channel
from .registration._quality import is_doubtful
from .registration._register import ADVICE, Method, draw_seed

# An atlas has failed if its similarity is this far below the median. The median is capped, since
# copies of the target among the atlases would raise it.
_MOST_BELOW_MEDIAN, _HIGHEST_MEDIAN = 0.2, 0.75


class _Warped(NamedTuple):
    labels: np.ndarray
    image: np.ndarray
    similarity: float
    is_doubtful: bool


class AtlasRegistrar(BaseImageTransformer):
    """Register labelled images, the atlases, to each target.

    ``fit`` keeps the atlases in memory. ``transform`` gives lazy ``WarpedAtlases`` for
    ``LabelFuser``. An atlas does not vote where it has no data. ``fit_transform`` leaves each
    image out of its own atlas set, so that later steps train on realistic input.

    Parameters
    ----------
    backend : str or RegistrationBackend, default="native"
        ``"native"``, ``"ants"``, a plugin's name, or a function.
    transform_type : {"deformable", "bspline", "affine", "rigid"}, default="deformable"
    metric : {"auto", "cc", "mi", "ssd"}, default="auto"
        See ``register_images``.
    n_atlases : int or None, default=25
        Register only so many: those most like the target around the labelled structures.
        None registers all.
    on_failure : {"warn", "raise"}, default="warn"
        Whether an atlas whose registration failed is left out with a ``RegistrationWarning``,
        or raises ``RegistrationError``. It is always an error if all fail.
    memory : str, path or joblib.Memory, optional
        Caches one transform per pair, keyed by voxels, geometry and settings.
    n_jobs : int, optional
        Spreads atlases through joblib. By default they share this process's cores, or the
        cluster if one is in use.
    random_state : int, RandomState or None, default=0
        Seeds a backend that samples voxels. It is part of the cache key, hence the fixed default.

    Attributes
    ----------
    atlases_ : list of Image
        The training images.
    atlas_labels_ : list of ndarray
        Their labels.
    classes_ : ndarray
        The labels that occur in any atlas, in increasing order.
    method_, ranker_
        The checked settings, and the thumbnails that select atlases.

    Examples
    --------
    >>> from segestimators import make_phantoms
    >>> X, y = make_phantoms(4)
    >>> (warped,) = AtlasRegistrar(n_atlases=2).fit(X[1:], y[1:]).transform(X[:1])
    >>> len(warped.codes)
    2
    """

    output_kind = WarpedAtlases
    requires_y = True

    def __init__(
        self,
        backend: Any = "native",
        *,
        transform_type: str = "deformable",
        metric: str = "auto",
        n_atlases: int | None = 25,
        on_failure: str = "warn",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.backend = backend
        self.transform_type = transform_type
        self.metric = metric
        self.n_atlases = n_atlases
        self.on_failure = on_failure
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, images: Sequence[Image], labels: Sequence[np.ndarray]) -> None:
        if self.n_atlases is not None:
            check_scalar(self.n_atlases, "n_atlases", Integral, min_val=1)
        if self.on_failure not in ("warn", "raise"):
            raise ValueError(f"on_failure must be 'warn' or 'raise', got {self.on_failure!r}.")
        seed = draw_seed(self.random_state)
        self.method_ = Method(self.backend, self.transform_type, self.metric, seed)
        open_memory(self.memory)

        self.atlases_ = [image._replace(name=f"atlas {image.name}") for image in images]
        self.atlas_labels_ = [_compact(atlas_labels) for atlas_labels in labels]
        self.classes_ = np.unique(np.concatenate([*map(unique_labels, self.atlas_labels_)])).astype(
            int
        )
        if not len(self.classes_):
            raise ValueError("y holds only -1, which means no label. Label at least one atlas.")
        self.is_labelled_ = [bool(voxels.max() != NO_LABEL) for voxels in self.atlas_labels_]
        self.ranker_ = None
        if self.n_atlases is not None and self.n_atlases < len(self.atlases_):
            self.ranker_ = AtlasRanker(self.atlases_, self.atlas_labels_)

    def _fit_transform(self, images: Any, labels: Any) -> np.ndarray:
        self._fit(images, labels)
        samples, fitted = images.items, copy.copy(self)
        recipes = (
            partial(self._run, partial(fitted._transform, left_out=index), WarpedAtlases, sample)
            for index, sample in enumerate(samples)
        )
        return as_object_array(
            WarpedAtlases.lazy(recipe, like=sample)
            for recipe, sample in zip(recipes, samples, strict=True)
        )

    def _transform(self, image: Image, left_out: int | None = None) -> WarpedAtlases:
        order = range(len(self.atlases_)) if self.ranker_ is None else self.ranker_.rank(image)
        chosen = sorted(
            [i for i in order if i != left_out and self.is_labelled_[i]][: self.n_atlases]
        )
        if not chosen:
            raise ValueError(
                "It is the only labelled atlas, so none is left when fit_transform leaves it out. "
                "Give at least two atlases to a pipeline whose later steps learn from them."
            )
        atlases = [(self.atlases_[i], self.atlas_labels_[i]) for i in chosen]
        if is_constant(single_channel(image)):
            self._report(f"{image.name} is constant or wholly masked, so atlases are only centred.")
            warped = [_warp(_centring(image, atlas), atlas, labels) for atlas, labels in atlases]
        else:
            register = partial(_register_and_warp, self.method_, self.memory, image)
            warped = self._without_failures(self._map(register, atlases), chosen, image)
        return WarpedAtlases(
            [atlas.labels for atlas in warped],
            [atlas.image for atlas in warped],
            like=image,
            classes=self.classes_,
        )

    def _map(self, function: Any, atlases: list[Any]) -> list[Any]:
        description = type(self).__name__
        if self.n_jobs is not None or is_on_cluster():
            constants = [part for atlas in atlases for part in atlas]
            return map_jobs(
                function, atlases, n_jobs=self.n_jobs, description=description, constants=constants
            )
        with progress(description, len(atlases)) as advance:
            # Whole atlases scale better over threads than the blocks of one registration do.
            return map_threads(lambda atlas: (function(atlas), advance())[0], atlases)

    def _without_failures(
        self, outcomes: list[_Warped | str], chosen: list[int], target: Image
    ) -> list[_Warped]:
        """Report and drop the atlases that failed outright, or that match far worse than most."""
        scores = [outcome.similarity for outcome in outcomes if isinstance(outcome, _Warped)]
        usual = float(np.median(scores or 0))
        kept, reasons = [], []
        for index, outcome in zip(chosen, outcomes, strict=True):
            if isinstance(outcome, _Warped):
                if outcome.similarity >= min(usual, _HIGHEST_MEDIAN) - _MOST_BELOW_MEDIAN:
                    kept.append(outcome)
                    continue
                outcome = f"its similarity is {outcome.similarity:.2f}, and most have {usual:.2f}"
            reasons.append(
                f"Registering {self.atlases_[index].name} to {target.name} failed: {outcome}."
            )
        if not kept:
            raise RegistrationError(" ".join(["No atlas is left.", *reasons[:3], ADVICE]))
        if reasons:
            self._report(" ".join([*reasons, "A failed atlas does not vote.", ADVICE]))
        if 2 * sum(atlas.is_doubtful for atlas in kept) > len(kept):
            self._report(
                f"Registering the atlases to {target.name} may have failed: the usual similarity "
                f"is only {usual:.2f}. {ADVICE}"
            )
        return kept

    def _report(self, message: str) -> None:
        if self.on_failure == "raise":
            raise RegistrationError(message)
        warnings.warn(message, RegistrationWarning, stacklevel=2)


def _compact(labels: np.ndarray) -> np.ndarray:
    return labels.astype(np.min_scalar_type(-max(int(labels.max()), 0) - 1))


def _centring(target: Image, atlas: Image) -> Transform:
    start, end = (box_centre(image.shape, image.grid.index_to_world) for image in (target, atlas))
    return Transform(translation(end - start), target.grid, atlas.grid)


def _register_and_warp(
    method: Method, memory: Any, target: Image, atlas: tuple[Image, np.ndarray]
) -> _Warped | str:
    moving, labels = atlas
    transform = register_once(method, memory, target, moving)
    return transform if isinstance(transform, str) else _warp(transform, moving, labels)


def _warp(transform: Transform, image: Image, labels: np.ndarray) -> _Warped:
    return _Warped(
        np.asarray(transform.apply_to_labels(labels, fill=NO_LABEL), dtype=labels.dtype),
        np.asarray(transform.apply(image, fill=None)),  # a filled border would be a false edge
        transform.similarity or 0.0,
        is_doubtful(transform),
    )
