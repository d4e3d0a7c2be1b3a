import os
import re
import socket
import sys
import threading
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from segestimators import (
    AtlasRegistrar,
    BaseSegmenter,
    FeatureExtractor,
    LabelFuser,
    PixelClassifier,
    make_phantoms,
    on_cluster,
    read_labels,
    save_model,
)
from segestimators.atlas import Transform
from segestimators.cli import main

dask, distributed = map(pytest.importorskip, ("dask", "distributed"))
X, y = make_phantoms(12, (64, 64), deformation=0.02)


@pytest.fixture(scope="module")
def cluster():
    # Workers, and those that replace the killed ones, fork from one process that did the imports.
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        packages = [f"segestimators.{name}" for name in ("atlas", "cli._predict", "pixel")]
        distributed.utils.get_mp_context().set_forkserver_preload(
            ["distributed", "pytest", *packages]
        )
        with distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # None would open a status port on all interfaces
            scheduler_kwargs={"dashboard": False},
        ) as cluster:
            yield cluster


@pytest.fixture(params=["on_cluster", "joblib's own backend"])
def remote(request, cluster):
    """Make a block in which joblib uses the cluster."""
    if request.param == "on_cluster":
        yield lambda: on_cluster(cluster.scheduler_address)
    else:
        with distributed.Client(cluster):
            yield lambda: joblib.parallel_config(backend="dask")


@pytest.fixture
def sent(monkeypatch):
    """The pickles that are submitted to the scheduler."""
    pickles, submit = [], distributed.Client.submit

    def spy(client, function, *arguments, **keywords):
        pickles.extend(argument for argument in arguments if isinstance(argument, bytes))
        return submit(client, function, *arguments, **keywords)

    monkeypatch.setattr(distributed.Client, "submit", spy)
    return pickles


def copies(array, pickles):
    return sum(pickled.count(np.asarray(array).tobytes()) for pickled in pickles)


class Witness(BaseSegmenter):
    """A large model that logs where it runs and is unpickled, and can take its worker down."""

    def __init__(self, folder=None, dies_at=None):
        self.folder = folder
        self.dies_at = dies_at

    def _fit(self, images, labels):
        self.weights_ = np.random.default_rng(0).random(50_000)
        self.threshold_ = float(np.mean(images[0]))

    def _segment(self, image):
        self._log("ran")
        if image.name == self.dies_at and not log(self.folder, "died"):
            self._log("died")
            os._exit(1)
        if np.ptp(image) == 0:
            warnings.warn(f"{image.name} is blank", stacklevel=1)
        return np.asarray(image) > self.threshold_

    def __setstate__(self, state):
        vars(self).update(state)
        self._log("loaded")

    def _log(self, event):
        with Path(self.folder, event).open("a") as file:
            print(os.getpid(), file=file)


def log(folder, event):
    """Return the id of the process for each time that the event took place in a worker."""
    file = Path(folder, event)
    ids = file.read_text().split() if file.exists() else []
    return ids if event == "died" else [pid for pid in ids if int(pid) != os.getpid()]


def overlay(fixed, moving, **settings):
    return Transform(np.eye(3), fixed.grid, moving.grid)


def assert_same(first, second):
    assert_array_equal(list(map(np.asarray, first)), list(map(np.asarray, second)))


def test_a_search_scores_the_same_with_one_cache_for_all_workers(remote, tmp_path):
    def scores(memory):
        classifier = PixelClassifier(LinearDiscriminantAnalysis(), n_samples=500, memory=memory)
        # Equal candidates side by side make the workers race for the same entries.
        grid = {"featureextractor__sigmas": [[1], [1], [3], [3]]}
        model = make_pipeline(FeatureExtractor(features=["gaussian"]), classifier)
        search = GridSearchCV(model, grid, cv=[([0, 1], [2, 3])], refit=False, error_score="raise")
        return search.fit(X[:4], y[:4]).cv_results_["mean_test_score"]

    with remote():
        found = scores(tmp_path)
    entries = set(tmp_path.rglob("output.pkl"))
    assert_array_equal(found, scores(None))
    assert_array_equal(found, scores(tmp_path))
    assert len(entries) == 2 * (1 + 1 + 2)  # a sample, a fit and two results
    assert set(tmp_path.rglob("output.pkl")) == entries


def test_a_model_is_not_resent_with_each_image(remote, sent, tmp_path):
    model = Witness(tmp_path).fit(X)
    with remote():
        found = model.predict(X * 3)
    assert len(log(tmp_path, "ran")) == 36
    assert copies(model.weights_, sent) == 2  # in the first task, and then as a shared input
    assert len(log(tmp_path, "loaded")) < 12  # usually 3; the scheduler may drop an idle copy
    assert_same(found, model.predict(X * 3))


def test_a_refitted_model_is_sent_anew(remote, tmp_path):
    model = Witness(tmp_path)
    with remote():
        model.fit(X).predict(X[:4])
        found = model.fit([2 * np.asarray(X[0])]).predict(X[:4])
    assert_same(found, model.predict(X[:4]))


@pytest.mark.parametrize("spread", ["targets", "atlases"])
def test_atlases_are_not_resent_with_each_target(remote, sent, spread):
    fuser = LabelFuser("majority", n_jobs=None if spread == "targets" else 1)
    model = make_pipeline(AtlasRegistrar(overlay), fuser).fit(X[:3], y[:3])
    with remote():
        found = model.predict(X[3:8])
    assert [copies(atlas, sent) for atlas in X[:3]] == [2 if spread == "targets" else 1] * 3
    assert_same(found, model.predict(X[3:8]))


def test_the_manual_runs_and_gives_the_results_of_one_process(cluster, sent):
    page = (Path(__file__).parents[1] / "docs" / "clusters.md").read_text("utf-8")
    page = page.replace("tcp://127.0.0.1:8786", cluster.scheduler_address)
    first, second = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(first, names := {})
    assert sent
    search, images, labels = names["search"], names["X"], names["y"]
    scores = [search.cv_results_["mean_test_score"]]
    assert_same(names["labels"], search.predict(images[4:]))
    exec(second, names)
    scores.append(search.cv_results_["mean_test_score"])
    assert_array_equal(
        scores, [search.fit(images[:4], labels[:4]).cv_results_["mean_test_score"]] * 2
    )


def test_a_search_does_not_resend_its_images(cluster, sent, tmp_path):
    with on_cluster(cluster):
        cross_val_score(Witness(tmp_path), X, y, cv=6, error_score="raise")
    assert len(log(tmp_path, "ran")) == 12
    assert [copies(image, sent) for image in X] == [2] * 12


def test_errors_and_warnings_reach_the_caller(remote, tmp_path):
    model = Witness(tmp_path).fit(X)
    with remote():
        with pytest.raises(ValueError, match=r"X\[1\] has 4096 NaN"):
            model.predict([X[0], np.full((64, 64), np.nan), *X])
        with pytest.warns(UserWarning, match=r"X\[1\] is blank"):
            model.predict([X[0], np.zeros((64, 64))])


def test_a_late_task_that_cannot_be_sent_is_an_error_and_not_a_hang(cluster):
    tasks = map(joblib.delayed(str), [*range(9), threading.Lock()])
    with on_cluster(cluster), pytest.raises(TypeError, match="pickle"):
        joblib.Parallel(timeout=60)(tasks)


def test_the_command_line_predicts_a_cohort(cluster, sent, tmp_path):
    model = make_pipeline(FeatureExtractor([1]), PixelClassifier.conformance_example())
    file, scans, results = (tmp_path / name for name in ("model.skops", "scans", "results"))
    save_model(model.fit(X[:2], y[:2]), file)
    scans.mkdir()
    for index in range(3):
        X[index].save(scans / f"{index}.nii")
    command = ["predict", file, scans, "-o", results, "--scheduler", cluster.scheduler_address]
    run = CliRunner().invoke(main, list(map(str, command)))
    assert run.exit_code == 0, run.output
    assert len(sent) == 3
    assert_same([read_labels(results / f"{i}.nii") for i in range(3)], model.predict(X[:3]))


def test_prediction_outlives_a_worker(cluster, tmp_path):
    model = Witness(tmp_path, dies_at="X[7]").fit(X)
    with distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        found = model.predict(X)
    assert len(log(tmp_path, "died")) == 1
    assert len(set(log(tmp_path, "ran"))) > 1
    assert_same(found, model.predict(X))


def test_a_search_outlives_a_worker_that_holds_its_images(cluster, tmp_path):
    # The last fold alone has an X[3]. joblib's own backend would scatter these long indices.
    folds = [(np.zeros(200, int), [k]) for k in range(5)] + [(np.zeros(200, int), [5, 6, 7, 8])]
    model = Witness(tmp_path, dies_at="X[3]")
    with on_cluster(cluster):
        found = cross_val_score(model, X, y, cv=folds, error_score="raise")
    assert len(log(tmp_path, "died")) == 1
    assert_array_equal(found, cross_val_score(model, X, y, cv=folds))


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address), on_cluster(address, timeout=0.2):
            pass


@pytest.mark.parametrize("address", ["", None, "carrier-pigeon://127.0.0.1:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ValueError, match="tcp://HOST:8786"), on_cluster(address):
        pass


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"\[dask\]"), on_cluster(None):
        pass
