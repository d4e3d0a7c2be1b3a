"""Apply a tabular transformer to every voxel."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils import check_scalar, get_tags

from .._runtime.seeds import generator, seeded_clone
from ..core import NO_LABEL, BaseImageTransformer, FeatureMap, LazySequence
from ._sampling import repeat_rare, sample_pixels
from ._tables import apply_to_rows, check_channels


class PixelTransformer(BaseImageTransformer):
    """Transform each voxel of a ``FeatureMap`` with any scikit-learn transformer.

    With ``y``, the transformer is fitted on labelled voxels, sampled as in ``PixelClassifier``.
    Without, it is fitted on a uniform sample. The result is zero outside the mask.

    Parameters
    ----------
    transformer : scikit-learn transformer
        Such as PCA, LinearDiscriminantAnalysis or PolynomialFeatures. Cloned in ``fit``.
    n_samples : int, default=50_000
        About how many voxels to fit on.
    random_state : int, RandomState or None, default=0
        Fixes the sample, and seeds the transformer if its own ``random_state`` is None.

    Attributes
    ----------
    transformer_ : the fitted transformer
    channel_names_, output_names_ : tuple of str
        The channels that go in, and those that come out.
    """

    input_kinds = (FeatureMap,)
    output_kind = FeatureMap

    def __init__(self, transformer: Any, *, n_samples: int = 50_000, random_state: Any = 0) -> None:
        self.transformer = transformer
        self.n_samples = n_samples
        self.random_state = random_state

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(PCA(4))

    def _fit(self, images: Any, labels: Any) -> None:
        check_scalar(self.n_samples, "n_samples", Integral, min_val=2)
        if not hasattr(self.transformer, "transform") or isinstance(self.transformer, type):
            raise TypeError(
                "transformer must be an instance of a scikit-learn transformer, such as PCA(), "
                f"got {self.transformer!r}."
            )
        if labels is None and get_tags(self.transformer).target_tags.required:
            raise ValueError(f"{self.transformer!r} learns from labels. Pass y to fit.")
        rng = generator(self.random_state)
        where = LazySequence(_one_class, images.items) if labels is None else labels
        pixels = repeat_rare(sample_pixels(images, where, self.n_samples, rng), rng)
        targets = None if labels is None else pixels.classes[pixels.codes]
        self.transformer_ = seeded_clone(self.transformer, rng).fit(pixels.features, targets)
        self.channel_names_ = pixels.channel_names
        if hasattr(self.transformer_, "get_feature_names_out"):
            names = self.transformer_.get_feature_names_out(list(self.channel_names_))
        else:
            n_outputs = self._transform_table(pixels.features[:2]).shape[1]
            names = [f"{type(self.transformer).__name__.lower()}{i}" for i in range(n_outputs)]
        self.output_names_ = tuple(map(str, names))

    def _transform_table(self, table: np.ndarray) -> np.ndarray:
        result = self.transformer_.transform(np.array(table))  # a copy, which it may overwrite
        return result.toarray() if sparse.issparse(result) else np.asarray(result)

    def _transform(self, features: FeatureMap) -> FeatureMap:
        check_channels(features, self.channel_names_)
        read = partial(apply_to_rows, self._transform_table, len(self.output_names_), features)
        return FeatureMap(read, self.output_names_, like=features)


def _one_class(features: FeatureMap) -> np.ndarray:
    if features.mask is None:
        return np.zeros(features.shape, np.int8)
    return np.where(features.mask, np.int8(0), np.int8(NO_LABEL))
