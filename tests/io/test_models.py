"""A saved model predicts as it did."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import config_context, ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    ShuffleSplit,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import segestimators as seg
from segestimators import load_model, metrics, save_model
from segestimators.core import Grid
from segestimators.io._model_names import HELPERS, name_of, resolve_names
from segestimators.io._models import reloaded

X, y = seg.make_phantoms(5, (28, 30))


def pixels(classifier=None):
    classifier = GaussianNB() if classifier is None else classifier
    return make_pipeline(
        seg.FeatureExtractor([1], ["intensity", "gaussian"]),
        seg.PixelClassifier(classifier, n_samples=200),
    )


def saved_and_loaded(model, folder):
    save_model(model, folder / "model.skops")
    return load_model(folder / "model.skops")


def assert_same_results(first, second):
    assert type(first) is type(second)
    assert_array_equal(first.transform(X[:1])[0], second.transform(X[:1])[0])


CLASSIFIERS = [
    ensemble.RandomForestClassifier(3, random_state=np.random.RandomState(0)),
    ensemble.ExtraTreesClassifier(2, max_leaf_nodes=8, ccp_alpha=1e-3),
    ensemble.GradientBoostingClassifier(n_estimators=2),
    ensemble.HistGradientBoostingClassifier(max_iter=2),
    ensemble.AdaBoostClassifier(n_estimators=2),
    ensemble.BaggingClassifier(n_estimators=2, max_features=1),
    ensemble.VotingClassifier([("a", GaussianNB()), ("b", GaussianNB())], voting="soft"),
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier("log_loss"),
    CalibratedClassifierCV(svm.SVC(), cv=2, ensemble=False),
    CalibratedClassifierCV(svm.LinearSVC(), cv=2, method="isotonic"),
    KNeighborsClassifier(),
    KNeighborsClassifier(algorithm="ball_tree", p=3),
    MLPClassifier((4,), max_iter=3),
    QuadraticDiscriminantAnalysis(reg_param=0.1),
    OneVsRestClassifier(GaussianNB()),
    make_pipeline(
        StandardScaler(), Nystroem(n_components=5), SelectKBest(k=3), PCA(), GaussianNB()
    ),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda c: type(c).__name__)
def test_the_usual_classifiers_need_no_trust(classifier, tmp_path):
    model = pixels(classifier).fit(X[:2], y[:2])
    assert_same_results(model, saved_and_loaded(model, tmp_path))


SMOOTHING = "pixelclassifier__classifier__var_smoothing"
SEARCHES = [
    GridSearchCV(
        pixels(),
        [{SMOOTHING: np.logspace(-3, -1, 2)}, {"featureextractor__sigmas": [(2,)]}],
        scoring={"dice": seg.dice_scorer, "iou": make_scorer(partial(seg.iou_score, labels=[1]))},
        refit="dice",
        cv=KFold(2, shuffle=True, random_state=0),
    ),
    RandomizedSearchCV(
        pixels(),
        {SMOOTHING: stats.loguniform(1e-3, 1), "pixelclassifier__n_samples": range(100, 200)},
        n_iter=2,
        cv=ShuffleSplit(1),
    ),
    HalvingGridSearchCV(
        pixels(), {"pixelclassifier__classifier": [GaussianNB()]}, cv=2, scoring=seg.dice_scorer
    ),
]


@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: type(search).__name__)
def test_a_search_keeps_its_results_and_can_run_again(search, tmp_path):
    loaded = saved_and_loaded(search.fit(X, y), tmp_path)
    assert_same_results(search, loaded)
    assert loaded.score(X[:1], y[:1]) == search.score(X[:1], y[:1])
    assert pd.DataFrame(loaded.cv_results_).to_csv() == pd.DataFrame(search.cv_results_).to_csv()
    assert loaded.fit(X, y).best_score_ > 0.5


def test_a_search_over_a_generator_of_folds(tmp_path):
    search = RandomizedSearchCV(
        pixels(), {SMOOTHING: stats.uniform}, n_iter=1, cv=KFold(2).split(X)
    )
    assert_same_results(search.fit(X, y), saved_and_loaded(search, tmp_path))


def test_metadata_requests_are_kept(tmp_path):
    with config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight="weights").fit([[0], [1]], [0, 1])
        routing = saved_and_loaded(model, tmp_path).get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "weights"}


def test_every_metric_and_scorer_needs_no_trust(tmp_path):
    model = seg.IntensityNormalizer().fit(X)
    model.scorers_ = {name: metrics.get_scorer(name) for name in metrics.get_metric_names()}
    loaded = saved_and_loaded(model, tmp_path)
    assert repr(loaded.scorers_) == repr(model.scorers_)


def test_composites_and_frozen_steps(tmp_path):
    frozen = FrozenEstimator(pixels().fit(X, y))
    members = [frozen, seg.Resampled(seg.CrossFitted(pixels(), cv=KFold(2)), spacing=2)]
    model = seg.Ensemble(members).fit(X[:2], y[:2])
    assert_same_results(model, saved_and_loaded(model, tmp_path))


def test_atlases_predict_in_a_new_process_after_their_files_are_gone(tmp_path):
    for part, maps in (("images", X), ("labels", y)):
        (tmp_path / "data" / part).mkdir(parents=True)
        for index in range(1, 4):
            maps[index].save(tmp_path / "data" / part / f"{index}.nii.gz")
    registrar = seg.AtlasRegistrar(transform_type="affine", n_atlases=2, memory=tmp_path / "cache")
    model = make_pipeline(registrar, seg.LabelFuser("majority"))
    model.fit(*seg.load_folder(tmp_path / "data"))
    X[0].save(tmp_path / "new.nii.gz")
    expected = model.predict([tmp_path / "new.nii.gz"])[0]
    save_model(model, tmp_path / "model.skops")
    shutil.rmtree(tmp_path / "data")
    shutil.rmtree(tmp_path / "cache")
    script = "import segestimators as s; s.load_model('model.skops').predict(['new.nii.gz'])[0]"
    subprocess.run([sys.executable, "-c", f"{script}.save('out.nii')"], cwd=tmp_path, check=True)
    assert_array_equal(seg.read_labels(tmp_path / "out.nii"), expected)
    assert not (tmp_path / "cache").exists()


def test_nets_lose_only_what_belongs_to_the_machine(tmp_path):
    callbacks = pytest.importorskip("skorch.callbacks")
    pytest.importorskip("transformers")
    net = seg.UNet.conformance_example().set_params(
        max_epochs=1,
        steps_per_epoch=1,
        checkpoint_dir=tmp_path / "checkpoints",
        callbacks=[callbacks.GradientNormClipping(1)],
    )
    model = make_pipeline(seg.PretrainedFeatures.conformance_example(), net).fit(X[:2], y[:2])
    net.set_params(device="cuda:3")
    loaded = saved_and_loaded(model, tmp_path)
    assert (loaded[-1].device, loaded[-1].checkpoint_dir, loaded[-1].callbacks) == (
        "auto",
        None,
        None,
    )
    net.set_params(device="auto")
    assert_same_results(model, loaded)


def with_attribute(value):
    model = seg.IntensityNormalizer().fit(X[:1])
    model.kept_ = value
    return model


VALUES = [
    {False: 1, "False": 2, None: 3, (255, 0, 0): 4, 0.5: [5], np.int64(7): 6, "7": 7},
    (1, [2.5, float("inf")], {3}, frozenset("a"), b"\x00", slice(1, None), Path("a/b"), 2**80),
    [np.float32(0.1), np.bool_(True), np.str_("a"), np.dtype(">i2"), np.float32, np.log1p, np.mean],
    np.array([[None, 1], ["a", (2,)]], dtype=object),
    np.ma.MaskedArray([1, 2], [True, False]),
    np.asfortranarray(np.arange(6, dtype=">u2").reshape(2, 3)),
    sparse.csc_array(np.eye(3)),
    Grid((3, 4), spacing=(0.5, 2)),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_plain_values_come_back_exactly(value, tmp_path):
    loaded = saved_and_loaded(with_attribute(value), tmp_path).kept_
    assert (repr(loaded), str(loaded)) == (repr(value), str(value))


@pytest.mark.parametrize("geometry", [{}, {"spacing": (1, 2)}, {"affine": np.diag([-1, 2, 3, 1])}])
def test_maps_keep_their_geometry_seeds_mask_and_source(geometry):
    rng = np.random.default_rng(0)
    seeds, mask = rng.integers(-1, 2, (5, 6)), rng.random((5, 6)) < 0.8
    image = seg.Image(rng.random((5, 6, 1)), channel_axis=-1, seeds=seeds, mask=mask, **geometry)
    soft = rng.dirichlet([1, 1], (5, 6))
    maps = [
        image,
        seg.LabelMap(seeds.clip(0) * 2**40, like=image),
        seg.ProbabilityMap(soft, [0, 7], like=image),
        seg.ProbabilityMap(sparse.csr_array(soft.reshape(-1, 2)), [0, 7], like=image),
    ]
    for before, after in zip(maps, reloaded(with_attribute(maps)).kept_, strict=True):
        assert type(after) is type(before)
        assert joblib.hash(vars(after.grid)) == joblib.hash(vars(before.grid))
        for part in (np.asarray, lambda m: m.seeds, lambda m: m.mask, lambda m: m.source):
            assert_array_equal(np.asarray(part(after)), np.asarray(part(before)), strict=True)


def test_no_built_in_class_is_named_by_its_module():
    names = {f"segestimators:{name}": "" for name in HELPERS}
    for name, helper in resolve_names(names, ()).items():
        assert name_of(helper) == (name, "")
    registered = seg.all_estimators()
    for name in registered:
        if registered.plugins(name) == ["segestimators:builtin"]:
            assert name_of(registered[name]) == (f"segestimators:{name}", "")


def test_a_parameter_added_since_saving_takes_its_default():
    model = seg.FeatureExtractor([1]).fit(X[:1])
    del model.position
    assert reloaded(model).position is False
