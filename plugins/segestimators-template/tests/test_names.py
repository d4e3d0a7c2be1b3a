"""Once the package is installed, its names work wherever built-in ones do."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from segestimators import (
    AtlasRegistrar,
    FeatureExtractor,
    LabelFuser,
    PixelClassifier,
    get_estimator,
    load_model,
    make_phantoms,
    read_labels,
)
from segestimators.cli import main
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

X, y = make_phantoms(4, (32, 32))


def command(*words):
    run = CliRunner().invoke(main, list(map(str, words)))
    assert run.exit_code == 0, run.output
    return run.output


@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        (
            [
                FeatureExtractor([1]),
                PixelClassifier(GaussianNB()),
                get_estimator("SuperpixelVoter")(),
            ],
            {"featureextractor__features": [["intensity"], ["intensity", "frangi"]]},
        ),
        (
            [AtlasRegistrar("demons"), LabelFuser()],
            {"labelfuser__method": ["majority", "shape"]},
        ),
    ],
    ids=["pixels", "atlases"],
)
def test_a_grid_scores_the_same_in_worker_processes(steps, grid):
    def scores(n_jobs):
        options = {"cv": [([0, 1], [2, 3])], "refit": False, "error_score": "raise"}
        search = GridSearchCV(make_pipeline(*steps), grid, n_jobs=n_jobs, **options)
        return search.fit(X, y).cv_results_["mean_test_score"]

    here = scores(None)
    assert here[0] != here[1]
    assert_array_equal(scores(2), here)


def test_the_command_line_lists_them():
    listed = command("list")
    for name in ("SuperpixelVoter", "frangi", "demons", "shape"):
        assert f"[segestimators-template:template] {name}" in listed


def test_the_command_line_tunes_saves_and_predicts_with_all_four(tmp_path):
    for folder, maps in (("images", X), ("labels", y)):
        (tmp_path / folder).mkdir()
        for index, item in enumerate(maps):
            item.save(tmp_path / folder / f"{index}.nii")
    pipeline = (
        "AtlasRegistrar(backend='demons', n_atlases=2) | LabelFuser(method='shape')"
        " | FeatureExtractor(sigmas=[1], features=['frangi'])"
        " | PixelClassifier(GaussianNB()) | SuperpixelVoter"
    )
    file, results = tmp_path / "model.skops", tmp_path / "results"
    command("tune", pipeline, tmp_path, "-g", "size=2,4", "--folds", 2, "-o", file)
    command("predict", file, tmp_path / "images", "-o", results)
    (expected,) = load_model(file).predict(X[:1])
    assert len(np.unique(expected)) > 2
    assert_array_equal(read_labels(results / "0.nii"), expected)
