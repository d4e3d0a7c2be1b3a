import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from segestimators import (
    FeatureExtractor,
    Image,
    LabelFuser,
    ProbabilityMap,
    WarpedAtlases,
    dice_score,
    get_estimator,
    make_phantoms,
    parametrize_with_checks,
    register_images,
)
from skimage import filters


@parametrize_with_checks(["SuperpixelVoter"])
def test_conformance(estimator, check):
    check(estimator)


def test_superpixels_remove_speckle():
    truth = np.hypot(*np.ogrid[-20:20, -20:20]) < 12
    inside = np.where(truth ^ (np.random.default_rng(0).random(truth.shape) < 0.15), 0.9, 0.1)
    soft = [ProbabilityMap(np.stack([1 - inside, inside], axis=-1), like=Image(truth))]
    voted = get_estimator("SuperpixelVoter")(size=5).fit(soft).predict(soft)
    assert dice_score([truth], soft) < 0.8 < 0.97 < dice_score([truth], voted)


@pytest.mark.parametrize("shape", [(40, 44), (22, 24, 26)])
def test_frangi_agrees_with_scikit_image(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    image = ndimage.gaussian_filter(noise, 2)
    image /= image.std()
    found = np.asarray(FeatureExtractor([2], ["frangi"]).fit_transform([image])[0])
    middle = (slice(6, -6),) * image.ndim
    for channel, is_dark in enumerate([False, True]):
        # Our curvatures are multiplied by sigma squared.
        expected = filters.frangi(image, [2], gamma=0.25 / 4, black_ridges=is_dark)
        assert_allclose(found[..., channel][middle].mean(), expected[middle].mean(), rtol=0.1)
        assert (
            np.corrcoef(found[..., channel][middle].ravel(), expected[middle].ravel())[0, 1] > 0.9
        )


@pytest.mark.parametrize(
    "affine", [np.eye(3), [[0, -1.2, 5], [0.9, 0, -3], [0, 0, 1]]], ids=["plain", "turned"]
)
def test_demons_improve_on_the_affine_stage(affine):
    X, y = make_phantoms(2, (64, 60), deformation=0.06)
    fixed, moving = (Image(np.asarray(x), affine=affine) for x in X)

    def dice(**settings):
        warped = register_images(fixed, moving, **settings).apply_to_labels(np.asarray(y[1]))
        return dice_score([np.asarray(y[0])], [np.asarray(warped)])

    assert dice(backend="demons") > dice(transform_type="affine") + 0.03


def test_shapes_average_to_the_mean_radius():
    radius = np.hypot(*np.ogrid[-20:21, -20:21])
    discs = [np.where(radius < size, 7, 0) for size in (6, 7, 14)]
    atlases = [WarpedAtlases([*discs, np.full(radius.shape, -1)])]
    (fused,) = LabelFuser("shape").fit(atlases).predict(atlases)
    # A majority would give the median radius, 7.
    assert np.sqrt(np.mean(np.asarray(fused) == 7) * radius.size / np.pi) == pytest.approx(9, 0.05)
