"""What all the methods that start from seeds promise, then what the cut and the paths do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.jobs.seeded import read_photographs
from segestimators import (
    FeatureMap,
    FuzzyConnectedness,
    GraphCutRefiner,
    Image,
    ProbabilityMap,
    RandomWalker,
    SeededGraphCut,
    dice_score,
)
from segestimators.graph._contrast import contrast_edges
from segestimators.graph._paths import shortest_distances
from segestimators.graph._typical import typical_voxels

each_method = pytest.mark.parametrize("method", [RandomWalker, SeededGraphCut, FuzzyConnectedness])


def segment(estimator, sample):
    return np.asarray(estimator.fit([sample]).predict([sample])[0])


def boxes(shape=(30, 36), noise=0.05, labels=(0, 1, 2), seed=0):
    """Two boxes on a background, each with a short stroke."""
    codes, marked = np.zeros(shape, int), np.zeros(shape, bool)
    codes[..., 5:25, 4:15], codes[..., 8:20, 20:32] = 1, 2
    marked[(0,) * (len(shape) - 2)][[14, 14, 14, 14, 1, 1], [9, 10, 25, 26, 17, 18]] = True
    truth = np.array(labels)[codes]
    values = codes + noise * np.random.default_rng(seed).standard_normal(shape)
    return values, np.where(marked, truth, -1), truth


@each_method
@pytest.mark.parametrize("shape", [(30, 36), (5, 30, 36)])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_clear_objects_come_back_exactly_with_their_labels(method, shape, noise):
    values, seeds, truth = boxes(shape, noise, labels=(3, 7, 614454277))
    assert_array_equal(segment(method(), Image(values, seeds=seeds)), truth)


@each_method
def test_heavy_noise_does_not_defeat_the_defaults(method):
    rows, columns = np.ogrid[:64, :64]
    truth = (np.hypot(rows - 30, columns - 34) < 20).astype(int)
    seeds = np.full(truth.shape, -1)
    seeds[28:32, 28:40], seeds[2:6, 4:16] = 1, 0
    values = truth + 0.4 * np.random.default_rng(0).standard_normal(truth.shape)
    assert dice_score([truth], [segment(method(), Image(values, seeds=seeds))]) > 0.95


@each_method
@pytest.mark.parametrize(("width", "fill", "hot"), [(0, 0, 1e4), (6, -30, 0), (90, 0, 0)])
def test_hot_pixels_and_padding_do_not_set_the_scale_of_contrast(method, width, fill, hot):
    values, seeds, truth = boxes(noise=0.15)
    values[-1, 0] += hot
    padded = Image(
        np.pad(values, width, constant_values=fill), seeds=np.pad(seeds, width, constant_values=-1)
    )
    found = segment(method(), padded)[width : width + 30, width : width + 36]
    assert dice_score([truth], [found]) > 0.99


def test_drawings_have_no_padding_and_marked_objects_are_no_outliers():
    values, seeds, truth = boxes()
    assert typical_voxels([truth], Image(truth, seeds=seeds)) is None
    values[14, 9] = 1e4
    assert typical_voxels([values], Image(values, seeds=seeds)) is None
    assert_array_equal(typical_voxels([values], Image(values)), values < 1e4)


@each_method
def test_a_single_slice_is_segmented_like_a_picture(method):
    values, seeds, _ = boxes(noise=0.5)
    volume = Image(values[None], seeds=seeds[None], spacing=(0.05, 1, 1))
    assert_array_equal(segment(method(), volume)[0], segment(method(), Image(values, seeds=seeds)))


@each_method
def test_features_outside_the_mask_may_be_nan(method):
    values, seeds, truth = boxes()
    mask = np.indices(truth.shape)[0] < 27
    like = Image(values, seeds=seeds, mask=mask)
    features = FeatureMap(np.where(mask, values, np.nan)[..., None], like=like)
    assert_array_equal(segment(method(), features), truth)


@pytest.mark.parametrize("method", [RandomWalker, FuzzyConnectedness])
def test_seeds_survive_the_strongest_refiner(method):
    values, seeds, _ = boxes(labels=(3, 7, 614454277))
    seeds[27, 30] = 7
    found = segment(make_pipeline(method(), GraphCutRefiner(1e4)), Image(values, seeds=seeds))
    assert_array_equal(found[seeds >= 0], seeds[seeds >= 0])


@each_method
def test_dtype_and_intensity_scale_do_not_matter(method):
    values, seeds, _ = boxes(noise=0.4)
    stored = np.uint8(50 * (values + 2))
    expected = segment(method(), Image(stored, seeds=seeds))
    for scaled in stored / 255, 1000.0 * stored - 5e4, stored * 1e-25:
        assert np.mean(segment(method(), Image(scaled, seeds=seeds)) == expected) > 0.995


@each_method
def test_constant_images_are_split_between_the_seeds_and_nan_is_refused(method):
    seeds = np.full((8, 21), -1)
    seeds[:, 0], seeds[:, -1] = 3, 7
    found = segment(method(), Image(np.ones(seeds.shape), seeds=seeds))
    assert (found[:, :10] == 3).all()
    assert (found[:, 11:] == 7).all()
    broken = np.where(np.eye(8, 21), np.nan, 1)
    with pytest.raises(ValueError, match=r"X\[0\].*NaN"):
        segment(method(), Image(broken, seeds=seeds))
    with pytest.raises(ValueError, match=r"X\[0\].*NaN"):
        segment(method(), FeatureMap(broken[..., None], like=Image(seeds, seeds=seeds)))


@each_method
def test_hue_alone_separates_objects(method):
    _, seeds, truth = boxes()
    shading = np.random.default_rng(0).normal(0, 0.05, (*truth.shape, 1))
    colours = shading + np.array([[0.5, 0.5, 0.5], [0.6, 0.4, 0.5], [0.5, 0.6, 0.4]])[truth]
    found = segment(method(), Image(colours, channel_axis=-1, seeds=seeds))
    assert dice_score([truth], [found]) > 0.98


@each_method
def test_seeds_are_kept_against_the_image(method):
    values, seeds, _ = boxes()
    seeds[10, 6], seeds[27, 30] = 2, 1
    assert_array_equal(segment(method(), Image(values, seeds=seeds))[seeds >= 0], seeds[seeds >= 0])


@each_method
def test_seeds_outside_the_mask_are_ignored_and_islands_take_the_nearest_label(method):
    seeds, mask = np.full((6, 20), -1), np.ones((6, 20), bool)
    seeds[:, 0], seeds[:, 13], seeds[2, 16] = 3, 7, 200
    mask[:, 16] = False
    image = Image(np.where(mask, np.arange(20) > 6, np.nan), seeds=seeds, mask=mask)
    assert_array_equal(segment(method(), image), [[3] * 7 + [7] * 9 + [0] + [7] * 3] * 6)
    if hasattr(method(), "predict_proba"):
        soft = method().fit([image]).predict_proba([image])[0]
        assert_allclose(np.sum(soft, axis=-1)[mask], 1, atol=1e-6)


@each_method
def test_one_class_fills_the_image_and_no_seeds_is_an_error(method):
    values, seeds, _ = boxes()
    with pytest.warns(UserWarning, match="Mark some background"):
        assert (segment(method(), Image(values, seeds=np.where(seeds == 2, 2, -1))) == 2).all()
    assert not segment(method(), Image(values, seeds=np.where(seeds == 0, 0, -1))).any()
    for image in (
        values,
        Image(values, seeds=seeds * 0 - 1),
        Image(values, seeds=seeds, mask=seeds < 0),
    ):
        with pytest.raises(ValueError, match=r"X\[0\] has no"):
            segment(method(), image)


@each_method
def test_features_replace_the_image(method):
    values, seeds, truth = boxes()
    blank = Image(np.zeros(truth.shape), seeds=seeds)
    features = FeatureMap(np.stack([values, np.ones(truth.shape)], axis=-1), like=blank)
    assert_array_equal(segment(method(), features), truth)


@each_method
def test_priors_need_no_seeds_and_yield_to_them(method):
    values, _, truth = boxes()
    rng = np.random.default_rng(0)
    prior = 0.3 * np.eye(3)[truth] + 0.7 * rng.dirichlet(np.full(3, 2), truth.shape)
    assert np.mean(prior.argmax(axis=-1) == truth) < 0.9
    assert np.mean(segment(method(), ProbabilityMap(prior, like=Image(values))) == truth) > 0.99
    seeds = np.full(truth.shape, -1)
    seeds[14, 9] = 2
    assert segment(method(), ProbabilityMap(prior, like=Image(values, seeds=seeds)))[14, 9] == 2
    seeds[0, 0] = 9
    with pytest.raises(ValueError, match=r"seeds labelled \[9\]"):
        segment(method(), ProbabilityMap(prior, like=Image(values, seeds=seeds)))


@pytest.mark.parametrize("method", [RandomWalker, FuzzyConnectedness])
def test_probabilities_line_up_across_images_and_feed_the_refiner(method):
    values, seeds, truth = boxes(labels=(0, 7, 200))
    X = [Image(values, seeds=seeds), Image(values, seeds=np.where(seeds == 7, -1, seeds))]
    soft = method().fit(X).predict_proba(X)[1]
    assert soft.classes.tolist() == [0, 7, 200]
    assert not soft.probability(7).any()
    assert_array_equal(segment(make_pipeline(method(), GraphCutRefiner()), X[0]), truth)


@pytest.mark.parametrize(
    ("method", "name", "bad", "good"),
    [
        (RandomWalker, "beta", 0, 10),
        (SeededGraphCut, "smoothness", 0, 4),
        (FuzzyConnectedness, "min_strength", 0.999, 0),
    ],
)
def test_a_grid_search_tunes_against_true_labels(method, name, bad, good):
    values, seeds, y = zip(*(boxes(noise=0.35, seed=seed) for seed in range(2)), strict=True)
    X = [Image(x, seeds=marks) for x, marks in zip(values, seeds, strict=True)]
    search = GridSearchCV(method(), {name: [bad, good]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {name: good}


@pytest.mark.parametrize(
    "estimator",
    [
        RandomWalker(beta=np.nan),
        RandomWalker(tol=0),
        RandomWalker(denoising_steps=-1),
        SeededGraphCut(smoothness=-1),
        SeededGraphCut(n_iter=0),
        SeededGraphCut(solver="other"),
        FuzzyConnectedness(beta="1"),
        FuzzyConnectedness(min_strength=2),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(estimator):
    with pytest.raises(ValueError, match=repr(estimator).split("(")[1].split("=")[0]):
        estimator.fit([np.ones((4, 4))])


@pytest.mark.parametrize(
    ("method", "least"), [(RandomWalker, 0.88), (SeededGraphCut, 0.93), (FuzzyConnectedness, 0.88)]
)
def test_photographs(data, method, least):
    colours, seeds, truth = zip(*read_photographs(data, 2, slice(2)), strict=True)
    X = [Image(x, channel_axis=-1, seeds=marks) for x, marks in zip(colours, seeds, strict=True)]
    assert method().fit(X).score(X, truth) > least


def test_the_cut_finds_unmarked_objects_only_when_asked():
    _, seeds, truth = boxes()
    image = Image(truth > 0, seeds=np.where(seeds == 2, -1, seeds))
    assert_array_equal(segment(SeededGraphCut(), image), truth == 1)
    assert_array_equal(segment(SeededGraphCut(connected=False), image), truth > 0)


def test_a_stray_piece_goes_to_the_label_around_it():
    values, seeds, truth = boxes()
    values[7:12, 7:12] = 2
    image = Image(values, seeds=seeds)
    assert segment(SeededGraphCut(connected=False), image)[9, 9] == 2
    assert_array_equal(segment(SeededGraphCut(), image), truth)


def test_relearning_appearance_follows_shading_that_the_strokes_missed(data):
    ((colours, seeds, truth),) = read_photographs(data, 1, slice(6, 7))
    X = [Image(colours, channel_axis=-1, seeds=seeds)]
    once, again = (SeededGraphCut(n_iter=n).fit(X).score(X, [truth]) for n in (1, 3))
    assert again > once + 0.05


def test_both_solvers_make_the_same_cut():
    pytest.importorskip("maxflow")
    values, seeds, _ = boxes(noise=0.6)
    cuts = (SeededGraphCut(2, diagonal=True, solver=name) for name in ("grid", "pymaxflow"))
    assert_array_equal(*(segment(cut, Image(values, seeds=seeds)) for cut in cuts))


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (12, 11), (4, 5, 6)])
def test_geodesic_distances_match_scipy(shape):
    rng = np.random.default_rng(0)
    image = Image(rng.random(shape), mask=rng.random(shape) < 0.85)
    edges = contrast_edges(image, sigma=1, diagonal=False)
    step, p = np.nonzero(edges.weights)
    size = edges.weights.shape[1]
    graph = sparse.csr_matrix(
        (edges.weights[step, p], (p, p + edges.offsets[2 * step])), (size,) * 2
    )
    expected = dijkstra(graph, directed=False, indices=[0, 7], min_only=True)
    assert_allclose(shortest_distances(edges, np.isin(np.arange(size), [0, 7])), expected, 1e-5)


@pytest.mark.parametrize("shape", [(7, 8), (3, 4, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_fuzzy_strengths_match_the_max_min_closure(shape, seed):
    rng = np.random.default_rng(seed)
    values, seeds = rng.integers(6, size=shape).ravel(), np.full(np.prod(shape), -1)
    seeds[rng.choice(seeds.size, 6, replace=False)] = [0, 1, 2] * 2
    places = np.indices(shape).reshape(len(shape), -1)
    adjacent = np.abs(places[:, None] - places[..., None]).sum(axis=0) == 1
    steps = np.abs(values[:, None] - values)
    strength = adjacent / (1 + 2 * steps / np.sqrt(np.mean(steps[adjacent] ** 2)))
    for via in range(seeds.size):
        strength = np.maximum(strength, np.minimum(strength[:, [via]], strength[via]))
    expected = np.stack([strength[seeds == label].max(axis=0) for label in range(3)], axis=-1)
    expected /= expected.sum(axis=-1, keepdims=True)

    X = [Image(values.reshape(shape), seeds=seeds.reshape(shape))]
    model = FuzzyConnectedness(2, denoising_steps=0).fit(X)
    soft = model.predict_proba(X)[0].compute()
    assert_allclose(np.reshape(soft, (-1, 3))[seeds < 0], expected[seeds < 0], atol=1e-4)
    assert_array_equal(soft.argmax(), model.predict(X)[0])


def test_a_least_strength_needs_no_background_seeds():
    values, seeds, truth = boxes()
    image = Image(values, seeds=np.where(seeds == 2, 2, -1))
    assert_array_equal(segment(FuzzyConnectedness(min_strength=0.5), image), 2 * (truth == 2))
