import os
import shutil
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from segestimators import (
    SVC,
    AtlasRegistrar,
    BiasFieldCorrector,
    FeatureExtractor,
    FeatureMap,
    GraphCutRefiner,
    Image,
    IntensityNormalizer,
    LabelFuser,
    PixelClassifier,
    ProbabilisticAtlas,
    hookimpl,
    make_phantoms,
)
from segestimators._caching import _code
from segestimators._caching._digest import digest
from segestimators.atlas import RegistrationError
from segestimators.atlas.registration import _ants
from segestimators.core import _probability_map
from segestimators.registry import temporary_plugin

X, y = ([np.array(item) for item in items] for items in make_phantoms(4, (30, 32)))


@pytest.fixture
def count(monkeypatch):
    """Start counting the calls of a method."""

    def start(owner, name):
        calls, original = [], getattr(owner, name)

        def counted(*arguments, **keywords):
            calls.append(name)
            return original(*arguments, **keywords)

        counted.__name__ = name
        monkeypatch.setattr(owner, name, counted)
        return calls

    return start


def linear(memory=None, features=("gaussian",), **settings):
    classifier = PixelClassifier(LinearDiscriminantAnalysis(), memory=memory, **settings)
    return make_pipeline(FeatureExtractor([1, 2], features), classifier)


def result(model, images=X, labels=y):
    return np.asarray(model.fit(images[1:], labels[1:]).transform(images[:1])[0])


def test_a_grid_over_the_refiner_fits_and_classifies_once_for_each_c(tmp_path, count):
    grid = {"svc__C": [0.1, 10], "graphcutrefiner__smoothness": [0, 1, 4]}

    def scores(memory):
        model = make_pipeline(
            FeatureExtractor([1]), SVC(n_samples=200, memory=memory), GraphCutRefiner()
        )
        search = GridSearchCV(model, grid, cv=2, refit=False, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    expected = scores(None)
    fits, maps = count(SVC, "_learn"), count(SVC, "_probabilities")
    features = count(FeatureExtractor, "_transform")
    assert_array_equal(scores(tmp_path), expected)
    assert len(set(expected)) > 3
    assert (len(fits), len(maps)) == (2 * 2, 2 * 4)
    assert len(features) == len(maps) + 4  # the two values of C train on one sample


@pytest.mark.parametrize(
    "steps",
    [
        [FeatureExtractor([1]), PixelClassifier(RandomForestClassifier(3))],
        [FeatureExtractor([1]), PixelClassifier(RidgeClassifier())],
        [AtlasRegistrar(transform_type="affine"), LabelFuser("majority")],
        [ProbabilisticAtlas(transform_type="affine", n_iter=1)],
    ],
    ids=["forest", "labels only", "fusion", "probabilistic atlas"],
)
def test_a_second_run_is_recalled_and_equal(steps, tmp_path, count):
    mask = np.broadcast_to(np.arange(32) < 29, (30, 32))
    images = [Image(np.where(mask, x, np.nan), mask=mask, spacing=(1, 1.2)) for x in X]
    model = make_pipeline(*steps)
    expected = result(clone(model), images)
    model[-1].set_params(memory=joblib.Memory(tmp_path, verbose=0))
    assert_array_equal(result(clone(model), images), expected)
    first_step = count(type(steps[0]), "_fit" if len(steps) == 1 else "_transform")
    assert_array_equal(result(model, images), expected)
    recalled = model.transform(images[:1])[0].compute()
    assert not first_step
    assert recalled.spacing == (1, 1.2)
    assert recalled.source.shape == recalled.mask.shape


def test_files_count_by_their_voxels_and_not_their_paths(tmp_path, count):
    def write(folder, images):
        (tmp_path / folder).mkdir(exist_ok=True)
        paths = [tmp_path / folder / f"{index}.nii" for index in range(4)]
        for path, image in zip(paths, images, strict=True):
            Image(image).save(path)
            os.utime(path, ns=(0, 0))
        return paths

    fits, maps = count(PixelClassifier, "_learn"), count(PixelClassifier, "_probabilities")
    first = result(linear(tmp_path), write("here", X))
    assert_array_equal(result(linear(tmp_path, n_jobs=2), write("there", X)), first)
    assert (len(fits), len(maps)) == (1, 1)
    edited = write("here", [x[::-1] for x in X])
    assert_array_equal(result(linear(tmp_path), edited), result(linear(), edited))


def test_every_input_that_matters_is_in_the_key(tmp_path):
    mask = np.broadcast_to(np.arange(32) < 20, (30, 32))
    swapped = [np.where(labels == 1, 2, np.where(labels == 2, 1, labels)) for labels in y]
    variants = [
        ({}, X, y),
        ({}, X, swapped),
        ({}, [X[1], *X[1:]], y),
        ({}, [*X[:3], X[3] ** 2], y),
        ({}, [Image(x, spacing=0.5) for x in X], y),
        ({}, [Image(x, mask=mask) for x in X], y),
        ({"featureextractor__sigmas": [1, 3]}, X, y),
        ({"featureextractor__normalize": "dataset"}, X, y),
        ({"pixelclassifier__random_state": 1}, X, y),
        ({"pixelclassifier__class_weight": {1: 5}}, X, y),
        ({"pixelclassifier__classifier__solver": "lsqr"}, X, y),
    ]
    seen = set()
    for settings, images, labels in variants:
        expected = result(linear().set_params(**settings), images, labels)
        assert_array_equal(
            result(linear(tmp_path).set_params(**settings), images, labels), expected
        )
        seen.add(expected.tobytes())
    assert len(seen) == len(variants)


def test_the_fitted_state_of_an_earlier_step_is_in_the_key():
    def key(training):
        return digest(IntensityNormalizer(normalize="dataset").fit(training).transform(X[:1])[0])

    assert key(X[1:]) == key([np.asfortranarray(x) for x in X[1:]]) != key(X[2:])


def test_a_map_of_your_own_counts_by_its_values(tmp_path):
    like, file = Image(X[0]), tmp_path / "features.npy"
    lazy = FeatureMap.lazy(lambda: FeatureMap(np.load(file), like=like), like=like)
    by_rows = FeatureMap(lambda rows: np.load(file)[rows], ["only"], like=like)
    by_path = FeatureMap.lazy(
        partial(lambda f, x: FeatureMap(np.load(f), like=x), file, like), like=like
    )
    keys = set()
    for image in (X[0], X[1], X[0]):
        np.save(file, image[..., None])
        keys |= {digest(lazy), digest(by_rows), (digest(by_path), "path")}
    assert len(keys) == 6


def test_class_constants_and_numbers_called_memory_are_in_the_key():
    def key(power, memory):
        notebook = {"__name__": "notebook", "Base": RidgeClassifier}
        exec(f"class Mine(Base): POWER = {power}", notebook)
        step = notebook["Mine"]()
        step.memory = memory
        return digest(step)

    assert key(2, None) == key(2, "folder") != key(3, None)
    assert key(2, 5) != key(2, 10)


def test_another_commit_of_the_same_version_has_other_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(_code, "_release", _code._release.__wrapped__)
    keys = set()
    for source in ("SIGMA = 1", "SIGMA = 2", "SIGMA = 1"):
        (tmp_path / "method.py").write_text(source)
        monkeypatch.setattr(_code, "_OWN_SOURCE", _code._digest_source(tmp_path))
        keys.add(digest(SVC()))
    assert len(keys) == 2


def test_a_bias_field_is_estimated_once_for_all_folds(tmp_path, count):
    images = [Image(np.abs(x), spacing=1 + index) for index, x in enumerate(X[:2])]
    corrector = BiasFieldCorrector(n_levels=1, max_iter=3)
    expected = corrector.fit_transform(images)[0].compute()
    runs = count(BiasFieldCorrector, "_transform")
    for training in images:
        found = corrector.set_params(memory=tmp_path).fit([training]).transform(images[:1])[0]
        assert_array_equal(found, expected)
    assert len(runs) == 1
    assert not np.array_equal(corrector.set_params(n_levels=2).transform(images)[0], expected)


def test_a_killed_ants_process_is_not_remembered_as_a_failed_pair(tmp_path, monkeypatch):
    def submit(*arguments):
        raise _ants.BrokenProcessPool

    monkeypatch.setattr(_ants, "_this_thread", SimpleNamespace())
    monkeypatch.setattr(
        _ants, "ProcessPoolExecutor", lambda *_, **__: SimpleNamespace(submit=submit)
    )
    registrar = AtlasRegistrar("ants", memory=tmp_path).fit(X[:1], y[:1])
    with pytest.raises(RegistrationError, match="ANTs process died"):
        registrar.transform(X[1:2])[0].compute()
    assert not list(tmp_path.rglob("output.pkl"))


@pytest.mark.parametrize("by_name", [False, True])
def test_an_edited_feature_is_computed_again(tmp_path, by_name):
    def run(source, memory):
        notebook = {"__name__": "notebook"}
        exec(source, notebook)
        offer = hookimpl(lambda: {"mine": notebook["mine"]})
        with temporary_plugin(SimpleNamespace(segestimators_features=offer)):
            return result(linear(memory, ["mine" if by_name else notebook["mine"]]))

    template = "K = {}\ndef f(v): return v {} K\ndef mine(b, s): return [f(abs(b.smoothed(s)))]"
    for edit in [(2, "**"), (3, "**"), (3, "%")]:
        assert_array_equal(run(template.format(*edit), tmp_path), run(template.format(*edit), None))


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_unseeded_fits_stay_random(tmp_path, random_state):
    model = linear(tmp_path, n_samples=200, random_state=random_state)
    first, second = result(model), result(model)
    assert not np.array_equal(first, second)
    assert_array_equal(model.set_params(pixelclassifier__memory=None).transform(X[:1])[0], second)


@pytest.mark.parametrize("damage", ["emptied", "truncated", "one bit"])
def test_a_corrupt_entry_is_computed_again_and_repaired(tmp_path, count, damage):
    expected = result(linear(tmp_path))
    for file in tmp_path.rglob("output.pkl"):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 64
        file.write_bytes(content[: {"emptied": 0, "truncated": 200}.get(damage)])
    fits, maps = count(PixelClassifier, "_learn"), count(PixelClassifier, "_probabilities")
    for _ in range(2):
        assert_array_equal(result(linear(tmp_path)), expected)
    assert (len(fits), len(maps)) == (1, 1)


def test_a_fitted_model_outlives_its_cache_or_gains_one(tmp_path):
    model = linear(tmp_path / "cache")
    expected = result(model)
    shutil.rmtree(tmp_path / "cache")
    assert_array_equal(model.transform(X[:1])[0], expected)

    registrar = AtlasRegistrar(transform_type="affine")
    expected = result(registrar)
    assert_array_equal(registrar.set_params(memory=tmp_path).transform(X[:1])[0], expected)


def test_a_map_too_large_to_hold_stays_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(_probability_map, "DENSE_BYTES", 0)
    monkeypatch.setattr(_probability_map, "SPARSE_CLASSES", 2)
    assert_array_equal(result(linear(tmp_path)), result(linear()))
    assert len(list(tmp_path.rglob("output.pkl"))) == 2  # the sample and the fit


def test_a_bad_memory_fails_in_fit():
    with pytest.raises(ValueError, match="memory"):
        result(linear(3))
