from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse, special, stats
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from segestimators import FeatureExtractor, FeatureMap, GraphCutRefiner, Image, ProbabilityMap
from segestimators.core import Grid
from segestimators.pixel import FuzzyCMeansSegmenter, GaussianMixtureSegmenter, KMeansSegmenter
from segestimators.pixel.clustering import _field

every_kind = pytest.mark.parametrize(
    "kind", [KMeansSegmenter, FuzzyCMeansSegmenter, GaussianMixtureSegmenter]
)
BANDS = np.repeat([[0] * 14 + [1] * 10 + [2] * 12], 30, axis=0)


def noisy(clean, deviation=0.08, seed=0):
    return clean + np.random.default_rng(seed).normal(0, deviation, np.shape(clean))


def segment(estimator, image):
    return np.asarray(estimator.fit([image]).predict([image])[0])


@every_kind
def test_clusters_run_from_dark_to_bright(kind):
    assert_array_equal(segment(kind(), noisy(BANDS)), BANDS)
    assert_array_equal(segment(kind(), noisy(-BANDS)), 2 - BANDS)
    colours = np.array([[2, 0, 1], [0, 3, 0], [1, 3, 3]])
    assert_array_equal(segment(kind(), noisy(colours[BANDS])), BANDS)
    volume = np.stack([BANDS] * 5)
    assert_array_equal(segment(kind(), Image(noisy(volume), spacing=(3, 1, 1))), volume)


@every_kind
def test_a_mask_keeps_zero_for_the_outside(kind):
    mask = np.indices(BANDS.shape)[0] > 4
    masked = Image(np.where(mask, noisy(BANDS), np.nan), mask=mask)
    assert_array_equal(segment(kind(), masked), (BANDS + 1) * mask)
    assert_array_equal(kind().fit([noisy(BANDS)]).predict([masked])[0], (BANDS + 1) * mask)
    assert not segment(kind(), Image(BANDS, mask=BANDS < 0)).any()


@every_kind
def test_dtype_scale_and_hot_pixels_do_not_matter(kind):
    image = np.rint(noisy(60 * BANDS + 60, 14)).astype(np.uint8)
    expected = segment(kind(), image)
    for other in (image / 255, image * 1000.0, image * np.float32(1e-9), image + 1e6):
        assert_array_equal(segment(kind(), other), expected)
    for clean in (noisy(BANDS), noisy(np.dstack([BANDS] * 3))):
        clean[3, 30] = 1e9
        assert_array_equal(segment(kind(), clean), BANDS)


@every_kind
def test_constant_and_broken_images(kind):
    for image in (np.full((1, 1), 7.3), np.zeros((8, 9)), np.full((8, 9, 3), 0.1)):
        assert not segment(kind(), image).any()
    assert_array_equal(segment(kind(5), BANDS), BANDS)
    with pytest.raises(ValueError, match=r"X\[0\]"):
        segment(kind(), np.where(BANDS, 1, np.inf))


@every_kind
def test_scope_chooses_between_own_and_pooled_clusters(kind):
    X = [noisy(BANDS), 50 * noisy(BANDS, seed=1) + 7]
    own = kind().fit(X)
    assert own.cluster_centers_ is None
    assert_allclose(own.find_centers(X)[1].ravel(), [7, 57, 107], atol=1)
    pooled = kind(scope="dataset").fit(X[:1])
    assert_allclose(pooled.cluster_centers_.ravel(), [0, 1, 2], atol=0.02)
    assert_array_equal(pooled.predict([noisy(BANDS.clip(1))])[0], BANDS.clip(1))


@every_kind
def test_many_clusters_map_to_one_class(kind):
    truth = np.array([614454277, 8, 614454277])[BANDS]
    painted = np.where(np.indices(BANDS.shape)[0] == 3, truth, -1)
    model = kind(3).fit([noisy(BANDS)], [painted])
    assert model.classes_.tolist() == [8, 614454277]
    assert_array_equal(model.predict([9 * noisy(BANDS, seed=1)])[0], truth)
    assert kind().fit([noisy(BANDS)], [painted]).n_clusters_ == 2


def test_an_outnumbered_class_still_gets_its_cluster():
    truth = (BANDS == 2) & (np.indices(BANDS.shape)[0] < 10)
    assert KMeansSegmenter(3).fit([noisy(BANDS)], [truth]).cluster_labels_.tolist() == [0, 0, 1]


@every_kind
def test_equally_bright_colours_keep_their_classes(kind):
    colours = np.array([[1 / 0.299, 0, 0], [0, 1 / 0.587, 0], [0, 0, 1 / 0.114]])
    X = [(1 + seed) * noisy(colours[BANDS], seed=seed) for seed in range(5)]
    assert kind().fit(X[:2], [BANDS] * 2).score(X[2:], [BANDS] * 3) == 1


@every_kind
def test_colours_keep_their_classes_when_their_shares_change(kind):
    colours = np.array([[240, 240, 240], [200, 30, 30], [20, 20, 160]])
    y = [np.tile(np.repeat([0, 1, 2], n), (20, 1)) for n in ([44, 3, 3], [3, 3, 44], [20, 15, 15])]
    X = [noisy(colours[labels], 3) for labels in y]
    for train in (slice(0, 1), slice(1, 2), slice(0, 2)):
        assert kind().fit(X[train], y[train]).score(X, y) == 1


@every_kind
def test_a_small_coloured_object_is_no_hot_pixel(kind):
    truth = np.zeros((140, 140), int)
    truth[50:53, 60:64] = 1
    image = noisy(np.array([[20, 20, 20], [200, 30, 30]])[truth], 2)
    assert_array_equal(segment(kind(2), image), truth)


@every_kind
def test_soft_tissues_stay_apart_between_air_and_bone(kind):
    truth = np.tile(np.repeat([0, 1, 2, 3], [20, 10, 15, 5]), (30, 1))
    scan = noisy(np.array([-1000, 30, 40, 700])[truth], 2)
    assert np.mean(segment(kind(4), scan) == truth) > 0.99


@pytest.mark.parametrize("n_levels", [2, 3])
def test_a_fine_pattern_is_no_noise(n_levels):
    truth = np.random.default_rng(0).integers(n_levels, size=(30, 30))
    assert_array_equal(segment(GaussianMixtureSegmenter(), truth), truth)
    assert_array_equal(segment(GaussianMixtureSegmenter(n_levels), noisy(truth, 0.02)), truth)


@every_kind
def test_features_part_textures(kind):
    truth = np.repeat([[0] * 40 + [1] * 40], 40, axis=0)
    X = [truth * noisy(0 * truth, 1, seed) + noisy(0 * truth, 0.05, seed + 9) for seed in range(2)]
    maps = [
        FeatureMap(np.dstack([ndimage.gaussian_filter(abs(x), s) for s in (1, 2)]), like=Image(x))
        for x in X
    ]
    model = kind().fit(maps[:1], [truth])
    assert model.score(maps[1:], [truth]) > 0.9
    with pytest.raises(TypeError, match="same earlier steps"):
        model.predict(X)


def test_k_means_is_no_worse_than_scikit_learn():
    image = np.random.default_rng(0).gamma(2, 20, (30, 30)).round()
    peer = KMeans(5, n_init=10, random_state=0).fit(image.reshape(-1, 1))
    model = KMeansSegmenter(5, scope="dataset")
    labels = segment(model, image)
    assert np.sum((image - model.cluster_centers_[labels, 0]) ** 2) <= peer.inertia_ * (1 + 1e-9)


@pytest.mark.parametrize("fuzziness", [1.5, 2, 3])
def test_fuzzy_memberships_are_a_fixed_point(fuzziness):
    image = noisy(np.dstack([BANDS, BANDS**2, -BANDS]), 0.4)
    model = FuzzyCMeansSegmenter(fuzziness=fuzziness, tol=1e-7).fit([image])
    (centers,), points = model.find_centers([image]), image.reshape(-1, 3)
    memberships = np.asarray(model.predict_proba([image])[0]).reshape(-1, 3)
    closeness = np.linalg.norm(points[:, None] - centers, axis=-1) ** (-2 / (fuzziness - 1))
    assert_allclose(memberships, closeness / closeness.sum(axis=1, keepdims=True), atol=1e-4)
    pulls = memberships**fuzziness
    assert_allclose(centers, pulls.T @ points / pulls.sum(axis=0)[:, None], atol=1e-4)


def test_fuzzy_centres_stay_apart_among_many_channels():
    means = np.random.default_rng(1).normal(0, 0.6, (3, 40))
    assert (
        FuzzyCMeansSegmenter()
        .fit(X := [FeatureMap(noisy(means[BANDS], 1))], [BANDS])
        .score(X, [BANDS])
        > 0.95
    )


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_plain_mixture_matches_scikit_learn(covariance_type):
    values = noisy(np.dstack([BANDS, BANDS % 2]), 0.25) @ [[1, 0.2], [0.1, 1]]
    image, points = Image(values, channel_axis=-1), values.reshape(-1, 2)
    model = GaussianMixtureSegmenter(smoothness=0, covariance_type=covariance_type, tol=1e-6)
    peer = GaussianMixture(3, covariance_type=covariance_type, tol=1e-7, random_state=0).fit(points)
    expected = peer.predict_proba(points)[:, np.argsort(peer.means_.sum(axis=1))]
    found = np.asarray(model.fit([image]).predict_proba([image])[0])
    assert_allclose(found.reshape(-1, 3), expected, atol=0.02)


def test_the_potts_prior_overcomes_noise():
    image = noisy(BANDS, 0.5)
    assert np.mean(segment(GaussianMixtureSegmenter(smoothness=0), image) == BANDS) < 0.85
    assert np.mean(segment(GaussianMixtureSegmenter(), image) == BANDS) > 0.96


def test_a_small_class_is_found_beside_a_large_one():
    truth = np.zeros((100, 100), int)
    truth[40:50, 40:48] = 1
    for smoothness in (0, 1):
        model = GaussianMixtureSegmenter(2, smoothness=smoothness).fit(X := [noisy(truth, 0.15)])
        assert model.score(X, [truth]) > 0.95


def test_mean_field_solves_its_equations(monkeypatch):
    monkeypatch.setattr(_field, "BLOCK_VOXELS", 7)
    rng, shape = np.random.default_rng(0), (4, 5, 3)
    affine = [[0, -2, 0, 0], [1, 0, 0, 0], [0, 0, 4, 0], [0, 0, 0, 1]]
    mask, logs = rng.random(shape) < 0.8, rng.normal(size=(*shape, 3))
    allowed = (rng.random(logs.shape) < 0.7) | (np.arange(3) == 1)
    lattice = _field.Lattice(Grid(shape, affine=affine), mask)
    start = np.float32(allowed / allowed.sum(axis=-1, keepdims=True)).reshape(-1, 3)
    field = _field.MeanField(lattice, sparse.csc_array(start[lattice.voxels]))
    voxels = lattice.voxels[field.beliefs.indices]
    for _ in range(50):
        field.sweep([logs[..., k].flat[voxels[own]] for k, own in enumerate(field.columns)], 0.8)
    beliefs = np.zeros(logs.shape)
    beliefs.reshape(-1, 3)[lattice.voxels] = field.beliefs.toarray()
    for axis, spacing in enumerate([1, 2, 4]):
        logs += 0.8 / spacing * ndimage.convolve1d(beliefs, [1, 0, 1], axis, mode="constant")
    expected = special.softmax(np.where(allowed, logs, -np.inf), axis=-1)
    assert_allclose(beliefs[mask], expected[mask], atol=1e-5)


@pytest.mark.parametrize(("is_sparse", "smoothness"), list(product([False, True], [0, 1])))
def test_priors_part_classes_of_equal_brightness(is_sparse, smoothness):
    image, classes = Image(noisy(BANDS % 2, 0.1)), np.array([0, 17, 2035, 3000])
    table = ndimage.uniform_filter1d(np.eye(4)[np.roll(BANDS, 2, axis=1)], 9, axis=1, mode="wrap")
    table = table.round(6)
    priors = sparse.csr_array(table.reshape(-1, 4)) if is_sparse else table
    priors = ProbabilityMap(priors, classes, like=image)
    model = GaussianMixtureSegmenter(smoothness=smoothness).fit([priors])
    found = model.predict_proba([priors])[0]
    assert_array_equal(np.asarray(found.argmax())[:, 3:-3], classes[BANDS][:, 3:-3])
    assert not np.asarray(found)[table == 0].any()
    assert_allclose(model.find_centers([priors])[0][:3, 0], [0, 1, 0], atol=0.03)


def test_priors_follow_bayes_rule():
    image = noisy(BANDS.clip(0, 1), 0.4)
    table = np.where(np.eye(2)[BANDS.clip(0, 1)], 0.8, 0.2)
    X = [ProbabilityMap(table, like=Image(image))]
    model = GaussianMixtureSegmenter(smoothness=0, prior_weight=2, tol=1e-6).fit(X)
    found = np.asarray(model.predict_proba(X)[0])
    shares = found / found.sum(axis=(0, 1))
    means = np.sum(shares * image[..., None], axis=(0, 1))
    variances = np.sum(shares * (image[..., None] - means) ** 2, axis=(0, 1))
    joint = table**2 * stats.norm(means, np.sqrt(variances)).pdf(image[..., None])
    assert_allclose(found, joint / joint.sum(axis=-1, keepdims=True), atol=5e-3)
    with pytest.raises(ValueError, match="n_clusters"):
        GaussianMixtureSegmenter(3).fit(X)


@pytest.mark.parametrize("kind", [FuzzyCMeansSegmenter, GaussianMixtureSegmenter])
def test_a_graph_cut_refines_the_memberships(kind):
    mask = np.indices(BANDS.shape)[0] > 4
    X = [Image(noisy(BANDS, 0.25), mask=mask)]
    pipeline = make_pipeline(FeatureExtractor([0.5], ["gaussian"]), kind(), GraphCutRefiner())
    assert pipeline.fit(X).score(X, [(BANDS + 1) * mask]) > 0.95


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (KMeansSegmenter, "n_clusters", 0),
        (KMeansSegmenter, "scope", "all"),
        (FuzzyCMeansSegmenter, "fuzziness", 1),
        (GaussianMixtureSegmenter, "smoothness", np.nan),
        (GaussianMixtureSegmenter, "covariance_type", "round"),
    ],
)
def test_bad_parameters_are_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit([BANDS])
