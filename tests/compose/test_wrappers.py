"""A wrapper that changes the grid, written as a plugin would: with public names only."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from segestimators import FeatureExtractor, Image, PixelClassifier, Resampled, make_phantoms
from segestimators.compose import BaseWrapper, image_on_grid
from segestimators.core import Grid


def top_rows(image, blank):
    return blank.with_values(np.asarray(image)[: blank.shape[0]])


class TopRows(BaseWrapper):
    def __init__(self, estimator, n_rows):
        self.estimator = estimator
        self.n_rows = n_rows

    def _cropped(self, image):
        grid = Grid((self.n_rows, *image.shape[1:]), spacing=image.spacing)
        return image_on_grid(image, grid, partial(top_rows, image))

    def _fit(self, images, labels):
        X, y = map(self._cropped, images.items), (truth[: self.n_rows] for truth in labels)
        self.estimator_ = clone(self.estimator).fit(list(X), list(y))

    def _transform(self, image):
        probabilities = np.zeros((*image.shape, len(self.classes_)))
        probabilities[..., 0] = 1
        probabilities[: self.n_rows] = self.estimator_.transform([self._cropped(image)])[0]
        return probabilities


X, y = ([np.asarray(item) for item in items] for items in make_phantoms(3, (32, 32)))
pixels = make_pipeline(FeatureExtractor([1]), PixelClassifier.conformance_example())


def test_a_wrapper_on_another_grid_equals_cropping_by_hand():
    (found,) = TopRows(pixels, 20).fit(X[1:], y[1:]).predict(X[:1])
    by_hand = clone(pixels).fit([x[:20] for x in X[1:]], [labels[:20] for labels in y[1:]])
    assert_array_equal(found, np.pad(by_hand.predict([X[0][:20]])[0], ((0, 12), (0, 0))))


def test_a_cache_inside_a_wrapper_tells_images_and_grids_apart(tmp_path):
    cached = clone(pixels).set_params(pixelclassifier__memory=tmp_path)
    for wrap in (partial(TopRows, n_rows=20), partial(TopRows, n_rows=24), Resampled):
        found, expected = (wrap(inner).fit(X[1:], y[1:]).transform(X) for inner in (cached, pixels))
        assert_array_equal(list(map(np.asarray, found)), list(map(np.asarray, expected)))


def test_a_mask_must_fit_the_new_grid():
    with pytest.raises(ValueError, match=r"mask has shape \(32, 32\)"):
        image_on_grid(Image(X[0]), Grid((4, 4)), None, mask=X[0] > 0)
