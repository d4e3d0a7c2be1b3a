import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline

from segestimators import (
    SVC,
    AtlasRegistrar,
    BaseSegmenter,
    ChannelUnion,
    ConnectedComponents,
    CrossFitted,
    Ensemble,
    FeatureExtractor,
    GlobalThreshold,
    GraphCutRefiner,
    Image,
    IntensityNormalizer,
    LabelFuser,
    PixelClassifier,
    ProbabilisticAtlas,
    Resampled,
    make_phantoms,
)
from segestimators.core import _feature_map

X, y = make_phantoms(7, (64, 64), noise=0.15)


class Fixed(BaseSegmenter):
    def __init__(self, chances=None):
        self.chances = chances

    def _fit(self, images, labels):
        self.classes_ = np.array(list(self.chances))

    def _probabilities(self, image):
        return np.tile(list(self.chances.values()), (*image.shape, 1))


class Recognises(BaseSegmenter):
    """Labels an image 1 if it was in the training set."""

    def _fit(self, images, labels):
        self.seen_ = [np.asarray(image) for image in images]

    def _segment(self, image):
        return np.full(image.shape, any(np.array_equal(image, seen) for seen in self.seen_))


class Seeds(BaseSegmenter):
    def _segment(self, image):
        return image.seeds.clip(0)


def pixels(**options):
    classifier = PixelClassifier(LinearDiscriminantAnalysis(), **options)
    return make_pipeline(FeatureExtractor([1, 2]), classifier)


def atlases():
    return make_pipeline(AtlasRegistrar(), LabelFuser())


def dice(*steps):
    return make_pipeline(*steps).fit(X[2:], y[2:]).score(X[:2], y[:2])


@pytest.mark.parametrize(
    ("second", "options", "expected"),
    [
        ({0: 0.6, 5: 0.4}, {}, [0.4, 0.6]),
        ({0: 0.6, 5: 0.4}, {"weights": [3, 1]}, [0.3, 0.7]),
        ({0: 0.6, 5: 0.4}, {"rule": "product"}, [0.12 / 0.44, 0.32 / 0.44]),
        ({0: 0.6, 5: 0.4}, {"rule": "product", "weights": [2, 0]}, [1 / 17, 16 / 17]),
        ({0: 0.5, 3: 0.5}, {}, [0.35, 0.25, 0.4]),
        ({3: 1.0}, {"rule": "product"}, [0.1, 0.5, 0.4]),
    ],
)
def test_ensemble_rules(second, options, expected):
    ensemble = Ensemble([Fixed({0: 0.2, 5: 0.8}), Fixed(second)], **options)
    for result in (ensemble.fit_transform(X[:1]), ensemble.predict_proba(X[:1])):
        assert_allclose(np.asarray(result[0])[3, 4], expected, rtol=1e-5)


def test_members_tune_and_swap_by_name():
    ensemble = Ensemble([("fixed", Fixed({0: 1.0})), pixels()])
    grid = {
        "fixed": [Fixed({0: 1.0}), pixels()],
        "pixelclassifier__featureextractor__sigmas": [[3]],
    }
    best = GridSearchCV(ensemble, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    assert best.members_["fixed"][0].sigmas_ == (1, 2)
    assert best.members_["pixelclassifier"][0].sigmas_ == (3,)


def test_channel_union_joins_every_kind():
    members = [FeatureExtractor([1]), IntensityNormalizer(), Fixed({0: 0.2, 5: 0.8})]
    expected = np.dstack([member.fit_transform(X[:1])[0] for member in members])
    (result,) = ChannelUnion(members).fit(X).transform(X[:1])
    assert_array_equal(result, expected)
    assert result.channel_names[-2:] == ("fixed__probability_0", "fixed__probability_5")


@pytest.mark.parametrize(
    "wrap",
    [lambda step: step, lambda step: Ensemble([step]), lambda step: Resampled(step, spacing=2)],
)
def test_training_output_is_out_of_fold_even_when_nested(wrap):
    step = wrap(CrossFitted(Recognises()))
    training = step.fit_transform(X, y)
    assert not any(np.any(m.argmax() if hasattr(m, "argmax") else m) for m in training)
    assert all(np.all(labels) for labels in step.predict(X))


def test_resampling_keeps_world_positions():
    affine = np.array([[0, -0.5, 0, 3], [0.7, 0, 0, 1], [0, 0, 3, -2], [0, 0, 0, 1]])
    ramp = np.tensordot([1, 2, 3], np.tensordot(affine[:3, :3], np.indices((20, 22, 9)), 1), 1)
    image = Image(ramp, affine=affine)
    step = Resampled(IntensityNormalizer(normalize=None), spacing=0.9).fit([image])
    working = step._working_image(image)
    assert working.spacing == pytest.approx((0.9,) * 3)
    world = (
        np.tensordot(working.affine[:3, :3], np.indices(working.shape), 1).T + working.affine[:3, 3]
    )
    inner = (slice(2, -2),) * 3
    assert_allclose(
        np.asarray(working)[inner], ((world - affine[:3, 3]) @ [1, 2, 3]).T[inner], atol=1e-3
    )
    (back,) = step.transform([image])
    assert_array_equal(back.affine, affine)
    assert_allclose(np.asarray(back)[4:-4, 5:-5, 1:-1], ramp[4:-4, 5:-5, 1:-1], atol=1e-3)


@pytest.mark.parametrize("spacing", [0.6, 1.7])
def test_resampled_blocks_have_no_seams(monkeypatch, spacing):
    (features,) = Resampled(FeatureExtractor([2]), spacing).fit_transform(X[:1])
    whole = features.read(slice(None))
    monkeypatch.setattr(_feature_map, "BLOCK_VOXELS", 1)
    assert_allclose(features, whole, atol=1e-4)


def test_a_thin_stroke_survives_a_coarse_grid():
    seeds = np.full((64, 64), -1)
    seeds[8, 10:50] = 2035
    image = Image(X[0], seeds=seeds)
    (result,) = Resampled(Seeds(), spacing=4).fit([image]).predict([image])
    assert np.unique(result).tolist() == [0, 2035]
    assert np.asarray(result)[8, 14:46].all()


def test_a_coarse_grid_keeps_thin_classes_and_hard_seeds():
    labels, seeds = np.zeros((64, 64), int), np.full((64, 64), -1)
    labels[30:], labels[9], seeds[40], seeds[41] = 1, 7, 0, 7
    step = Resampled(make_pipeline(pixels(), GraphCutRefiner(1)), spacing=4).fit(X[:1], [labels])
    assert step.classes_.tolist() == [0, 1, 7]
    assert_array_equal(np.asarray(step.predict([Image(X[0], seeds=seeds)])[0])[40:42], seeds[40:42])


def test_spacing_per_axis_follows_the_world():
    image = Image(X[0], affine=np.eye(3))
    turned = Image(np.asarray(image).T, affine=np.eye(3)[[1, 0, 2]])
    first, second = Resampled(IntensityNormalizer(), (1, 4)).fit([image]).transform([image, turned])
    assert_allclose(first, np.asarray(second).T, atol=1e-4)


def test_a_class_that_a_fold_lacks_keeps_its_channel():
    only_in_first = [y[0], *(np.minimum(labels, 3) for labels in y[1:])]
    training = CrossFitted(pixels()).fit_transform(X, only_in_first)
    assert {tuple(probabilities.classes) for probabilities in training} == {(0, 1, 2, 3, 4)}


def test_a_search_can_be_a_member():
    search = GridSearchCV(pixels(), {"featureextractor__position": [True]}, cv=2)
    assert dice(Ensemble([search]), GraphCutRefiner(0)) == dice(search)
    assert dice(Resampled(search), GraphCutRefiner(0)) == pytest.approx(dice(search), abs=0.01)


def test_an_unlabelled_atlas_takes_no_place():
    pipeline = make_pipeline(AtlasRegistrar(n_atlases=1), LabelFuser())
    assert pipeline.fit(X[:2], [np.full((64, 64), -1), y[1]]).score(X[:1], y[:1]) > 0.7


def test_an_upsampler_comes_first():
    step = Resampled(IntensityNormalizer(normalize=None), upsampler=IntensityNormalizer())
    assert np.std(step.fit_transform(X[:1])[0]) == pytest.approx(1, abs=1e-3)


def test_autocontext_improves_on_its_first_stage():
    assert dice(CrossFitted(pixels()), pixels()) > dice(pixels()) + 0.02


def test_an_atlas_prior_improves_on_an_intensity_classifier():
    members = [ProbabilisticAtlas(), pixels(class_weight="balanced")]
    assert dice(Ensemble(members, rule="product"), GraphCutRefiner()) > dice(pixels()) + 0.05


def test_steps_after_label_fusion():
    fused = dice(atlases())
    assert dice(atlases(), GraphCutRefiner()) > fused - 0.005
    assert dice(atlases(), FeatureExtractor(), SVC()) > fused - 0.01
    assert dice(ChannelUnion([atlases(), FeatureExtractor()]), SVC()) > fused - 0.01
    assert dice(Resampled(atlases(), spacing=1.5)) > fused - 0.08


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Ensemble([]), "at least one"),
        (Ensemble([pixels()], rule="sum"), "rule must be"),
        (Ensemble([pixels()], weights=[1, 2]), "weights must be 1"),
        (Ensemble([FeatureExtractor()]), "must end with a segmenter"),
        (Ensemble([pixels(), SVC()]), "different kinds"),
        (Ensemble([LinearDiscriminantAnalysis()]), "PixelClassifier"),
        (CrossFitted(pixels(), cv=ShuffleSplit(2)), "exactly one test fold"),
        (Resampled(pixels(), spacing=1e-4), "image's units"),
        (Resampled(AtlasRegistrar()), "LabelFuser"),
    ],
)
def test_bad_parameters(step, message):
    with pytest.raises((TypeError, ValueError), match=message):
        step.fit_transform(X, y)


def test_a_wrapper_scores_by_the_metric_of_the_step_inside():
    objects = np.zeros((20, 20), int)
    objects[2:8, 2:8], objects[12:18, 12:18] = 9, 4
    image = np.float32(objects > 0)
    counter = Resampled(make_pipeline(GlobalThreshold(), ConnectedComponents()), spacing=0.5)
    assert counter.fit([image]).score([image], [objects]) == 1
