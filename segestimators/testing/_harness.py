"""Small data, and the steps that an estimator needs around it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..atlas import AtlasRegistrar, LabelFuser
from ..core import (
    NO_LABEL,
    BaseImageTransformer,
    FeatureMap,
    Image,
    LabelMap,
    ProbabilityMap,
    WarpedAtlases,
    as_object_array,
    leaf_steps,
    read_sample,
    unique_labels,
)
from ..datasets import make_phantoms
from ..features import FeatureExtractor
from ..pixel import PixelClassifier
from ..preprocessing import standardize

SHAPES: dict[int, list[tuple[int, ...]]] = {
    2: [(36, 40), (41, 37), (38, 38), (35, 43)],
    3: [(16, 19, 17), (18, 17, 16), (17, 18, 18)],
}


def make_data(ndim: int = 2, seed: int = 0) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return writable images and labels of unequal shapes."""
    pairs = [
        make_phantoms(1, shape, deformation=0.02, random_state=10 * seed + index)
        for index, shape in enumerate(SHAPES[ndim])
    ]
    return [np.array(X[0]) for X, _ in pairs], [np.array(y[0]) for _, y in pairs]


class Seeder(BaseImageTransformer):
    """Stand in for a user: on a sparse lattice, mark the label of nearest mean brightness."""

    requires_y = True

    def _fit(self, images: Any, labels: Any) -> None:
        brightness = np.concatenate([standardize(image)[0].ravel() for image in images])
        truth = np.concatenate([np.ravel(image_labels) for image_labels in labels])
        self.classes_ = unique_labels(truth)
        self.means_ = np.array([brightness[truth == label].mean() for label in self.classes_])

    def transform(self, X: Any) -> np.ndarray:
        return as_object_array(self._seeded(read_sample(sample)) for sample in self._check(X))

    def _seeded(self, image: Image) -> Image:
        if image.seeds is not None:
            return image
        # Counting from the nearer border gives the same lattice however the axes are stored.
        marked = np.ix_(
            *[np.minimum(np.arange(n), np.arange(n)[::-1]) % 3 == 1 for n in image.shape]
        )
        distances = np.abs(standardize(image)[0][marked][..., None] - self.means_)
        seeds = np.full(image.shape, NO_LABEL)
        seeds[marked] = self.classes_[distances.argmin(axis=-1)]
        return Image(image, seeds=seeds)


def in_pipeline(estimator: Any, *, to_labels: bool = False) -> Pipeline:
    """Name the estimator "step", after steps that make its input, seeds included, from images.

    With ``to_labels``, steps follow until the pipeline can predict.
    """
    features = FeatureExtractor(sigmas=[1, 2], position=True)
    classifier = PixelClassifier.conformance_example()
    before: dict[type, list[Any]] = {
        Image: [],
        FeatureMap: [features],
        ProbabilityMap: [features, classifier],
        LabelMap: [features, classifier],
        WarpedAtlases: [AtlasRegistrar()],
    }
    after: dict[type, list[Any]] = {
        Image: [FeatureExtractor(sigmas=[1]), classifier],
        FeatureMap: [PixelClassifier.conformance_example()],
        WarpedAtlases: [LabelFuser("majority")],
    }
    steps = leaf_steps(estimator)
    following = after.get(steps[-1].output_kind, []) if to_labels else []
    return Pipeline(
        [
            *([("seeds", Seeder())] if any(step.requires_seeds for step in steps) else []),
            *((f"before{i}", step) for i, step in enumerate(before[steps[0].input_kinds[0]])),
            ("step", estimator),
            *((f"after{i}", step) for i, step in enumerate(following)),
        ]
    )


def fitted(estimator: Any, X: Any, y: Any, *, to_labels: bool = False) -> Pipeline:
    """Fit the estimator in its pipeline, with any unset seed fixed."""
    pipeline = in_pipeline(estimator, to_labels=to_labels)
    parameters = pipeline.get_params()
    unset = [
        name for name in parameters if name.endswith("random_state") and parameters[name] is None
    ]
    return pipeline.set_params(**dict.fromkeys(unset, 0)).fit(X, y)


def values(maps: Sequence[Any]) -> list[np.ndarray]:
    return [np.asarray(result) for result in maps]


def require(condition: Any, message: str) -> None:
    """Like ``assert``, but also under ``python -O``."""
    if not condition:
        raise AssertionError(message)


def require_equal(first: Sequence[Any], second: Sequence[Any], message: str) -> None:
    pairs = zip(values(first), values(second), strict=True)
    require(all(np.array_equal(*pair) for pair in pairs), message)


@contextmanager
def raises(errors: Any, text: str, situation: str) -> Iterator[None]:
    try:
        yield
    except errors as error:
        require(text in str(error), f"The error for {situation} should mention '{text}': {error}")
    else:
        raise AssertionError(f"No error was raised for {situation}.")
