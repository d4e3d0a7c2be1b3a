import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from segestimators import (
    SVC,
    FeatureExtractor,
    FeatureMap,
    Image,
    PixelClassifier,
    PixelTransformer,
    dice_scorer,
    make_phantoms,
)

X, y = make_phantoms(5, (64, 64))


def features():
    return FeatureExtractor([1, 2], position=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "classifier",
    [
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        KNeighborsClassifier(),
        MLPClassifier([30], max_iter=60),
        RandomForestClassifier(20),
        HistGradientBoostingClassifier(max_iter=30),
        RidgeClassifier(),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_scikit_learn_classifiers_segment_reproducibly(classifier):
    pipeline = make_pipeline(features(), PixelClassifier(classifier, n_samples=5000))
    first = pipeline.fit(X[1:], y[1:]).predict(X[:1])[0]
    assert np.mean(np.equal(first, y[0])) > 0.8
    assert_array_equal(pipeline.fit(X[1:], y[1:]).predict(X[:1])[0], first)
    assert hasattr(pipeline, "predict_proba") == hasattr(classifier, "predict_proba")


def test_qda_copes_with_collinear_scales():
    pipeline = make_pipeline(FeatureExtractor(), PixelClassifier(QuadraticDiscriminantAnalysis()))
    assert pipeline.fit(X[1:], y[1:]).score(X[:1], y[:1]) > 0.7


def test_nested_parameters_tune():
    pipeline = make_pipeline(features(), PixelClassifier(LogisticRegression(max_iter=500)))
    grid = {"pixelclassifier__classifier__C": [1e-8, 1]}
    search = GridSearchCV(pipeline, grid, scoring=dice_scorer, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"pixelclassifier__classifier__C": 1}


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        PixelClassifier(KNeighborsClassifier(), n_samples=2000),
        PixelClassifier(RandomForestClassifier(10), n_samples=5000),
    ],
)
def test_a_tiny_class_among_250_000_pixels_is_predicted(model, size):
    labels = np.zeros((500, 500), int)
    labels[:200], labels[300, 300 : 300 + size] = 1, 2
    image = np.random.default_rng(0).normal(labels, 0.1)
    pipeline = make_pipeline(FeatureExtractor([1]), model).fit([image], [labels])
    found = np.asarray(pipeline.predict([image])[0]) == 2
    assert found[labels == 2].all()
    assert found.sum() <= size + 5


@pytest.mark.parametrize("model", [SVC(n_samples=3000), PixelClassifier(LogisticRegression())])
def test_probabilities_match_the_closed_form_despite_sampling(model):
    rng = np.random.default_rng(0)
    priors, means = np.array([0.9, 0.08, 0.02]), np.array([0, 2, 4])
    labels = rng.choice(3, size=(400, 400), p=priors)
    values = rng.normal(means[labels])[..., None]
    posterior = priors * np.exp(-0.5 * (values - means) ** 2)
    posterior /= posterior.sum(axis=-1, keepdims=True)
    maps = [FeatureMap(values)]
    result = model.set_params(class_weight=None).fit(maps, [labels]).predict_proba(maps)[0]
    assert np.abs(result - posterior).mean() < 0.03
    assert_allclose(np.mean(result, axis=(0, 1)), priors, rtol=0.1)

    natural = model.score(maps, [labels])
    assert model.set_params(class_weight="dice").fit(maps, [labels]).score(maps, [labels]) > natural
    model.set_params(class_weight={2: 5}).fit(maps, [labels])
    assert model.class_weight_.tolist() == [1, 1, 5]


def test_scribbles_and_masks_train_alike():
    painted = np.zeros((64, 64), bool)
    painted[::6] = True
    scribbles = [np.where(painted, labels, -1) for labels in y]
    wrong_outside = [np.where(painted, labels, 9) for labels in y]
    pipeline = make_pipeline(FeatureExtractor([1], ["intensity"], position=True), SVC())
    pipeline.set_params(featureextractor__normalize=None)
    expected = pipeline.fit(X, scribbles).predict(X[:1])[0]
    pipeline.fit([Image(x, mask=painted) for x in X], wrong_outside)
    assert_array_equal(pipeline.predict(X[:1])[0], expected)
    assert np.mean(np.equal(expected, y[0])) > 0.75


def test_the_same_pixels_train_in_any_axis_order():
    image = Image(X[0], affine=np.eye(3))
    turned = Image(np.asarray(image).T[::-1], affine=[[0, 1, 0], [-1, 0, 63], [0, 0, 1]])
    pipeline = make_pipeline(features(), PixelClassifier(LogisticRegression(), n_samples=300))
    first = pipeline.fit([image], y[:1])[-1].scaler_.mean_
    second = pipeline.fit([turned], [np.asarray(y[0]).T[::-1]])[-1].scaler_.mean_
    assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize(
    "transformer", [PCA(3), LinearDiscriminantAnalysis(n_components=2), PolynomialFeatures(2)]
)
def test_transformers_apply_to_every_voxel(transformer):
    maps = FeatureExtractor([1]).fit_transform(X)
    step = PixelTransformer(transformer).fit(maps, y)
    result = step.transform(maps)[0]
    expected = step.transformer_.transform(np.asarray(maps[0]).reshape(64 * 64, -1))
    assert_allclose(np.asarray(result).reshape(expected.shape), expected, atol=1e-4)
    assert len(result.channel_names) == expected.shape[1]


def test_an_unsupervised_transformer_needs_no_labels():
    (result,) = make_pipeline(features(), PixelTransformer(PCA(3))).fit_transform(X[:1])
    assert_allclose(np.corrcoef(np.asarray(result).reshape(-1, 3).T), np.eye(3), atol=1e-3)
    with pytest.raises(ValueError, match="Pass y"):
        make_pipeline(features(), PixelTransformer(LinearDiscriminantAnalysis())).fit(X)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (SVC(), np.zeros((64, 64)), "at least two classes"),
        (SVC(), np.full((64, 64), -1), "No voxel can train"),
        (SVC(), np.arange(64 * 64).reshape(64, 64) // 64, "64 labels"),
        (SVC(kernel="precomputed"), y[0], "kernel must be"),
        (SVC(gamma="wide"), y[0], "gamma"),
        (SVC(class_weight={9: 2}), y[0], "class_weight names"),
        (PixelClassifier(LinearRegression()), y[0], "must be an instance"),
        (PixelClassifier(LogisticRegression), y[0], "must be an instance"),
    ],
)
def test_bad_input(model, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_pipeline(features(), model).fit(X[:1], [labels])


def test_other_features_than_in_training_are_refused():
    model = SVC().fit(FeatureExtractor([1]).fit_transform(X), y)
    with pytest.raises(ValueError, match=r"X\[0\].*gaussian\(2\)"):
        model.predict(FeatureExtractor([2]).fit_transform(X))
    values = np.array(FeatureExtractor([1]).fit_transform(X)[0])
    values[3, 3, 1] = np.nan
    with pytest.raises(ValueError, match=r"gaussian\(1\) of X\[0\] has NaN"):
        model.predict([FeatureMap(values, model.channel_names_)])


def test_a_frozen_transformer_is_used_as_it_is():
    features = FeatureMap(np.arange(24.0).reshape(3, 4, 2))
    frozen = FrozenEstimator(StandardScaler().fit([[0, 0], [4, 4]]))
    (scaled,) = PixelTransformer(frozen).fit_transform([features])
    np.testing.assert_allclose(scaled, (np.asarray(features) - 2) / 2)
