"""list, fit and tune."""

import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators.metrics import get_scorer

PIXELS = "'FeatureExtractor([1], [\"gaussian\"]) | PixelClassifier(GaussianNB, n_samples=200)'"


def pixels():
    classifier = seg.PixelClassifier(GaussianNB(), n_samples=200)
    return make_pipeline(seg.FeatureExtractor([1], ["gaussian"]), classifier)


def test_help_and_list_import_nothing_heavy():
    script = """
import sys
from segestimators.cli import main
for arguments in (["--help"], ["tune", "--help"], ["list"]):
    main(arguments, standalone_mode=False)
assert not {"ants", "numba", "pandas", "torch"} & sys.modules.keys()
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert all(word in output for word in (b"predict", b"--folds", b"LabelFuser", b"staple"))


def test_list_shows_plugins_and_parameters(run, error_of, brighter):
    assert "[lab:plugin] Brighter" in run("list")
    assert run("list Brighter").startswith("Brighter(quantile=0.5, memory=None, n_jobs=None)\n\nM")
    assert "Did you mean 'Brighter'?" in error_of("list Brigter")


@pytest.mark.parametrize("data", ["data", "data/images --labels data/labels"])
def test_fit_equals_the_library(run, phantoms, data):
    run(f"fit {PIXELS} {data} --mapping 1:9,2:-1 -o models/m.skops")
    X, y = seg.load_folder("data", mapping={1: 9, 2: -1})
    expected = pixels().fit(X, y).predict(X[:1])[0]
    assert 9 in np.asarray(expected)
    assert_array_equal(seg.load_model("models/m.skops").predict(X[:1])[0], expected)


@pytest.mark.parametrize("data", ["data", "data/images"])
def test_fit_passes_masks_seeds_and_jobs_but_saves_no_jobs(run, phantoms, brighter, data):
    run("fit 'Resampled(Brighter)' data --masks data/labels -j 2 -o m.skops")
    assert brighter.seen[0][1] == 2
    assert seg.load_model("m.skops")[0].estimator_.n_jobs is None
    run(f"fit Brighter {data} --masks data/labels --seeds data/labels -o m.skops")
    image, truth = brighter.seen[-1][2], np.asarray(phantoms[1][0])
    assert_array_equal(image.mask, truth > 0)
    assert_array_equal(image.seeds, np.where(truth > 0, truth, -1))


def test_tune_equals_a_grid_search(run, phantoms):
    output = run(
        f"tune {PIXELS} data -g var_smoothing=1e-9,3 -g 'FeatureExtractor.sigmas=[[1], [3]]' "
        "--scoring hd95 --folds 2 --results r.csv -o m.skops"
    )
    grid = {
        "pixelclassifier__classifier__var_smoothing": [1e-9, 3],
        "featureextractor__sigmas": [[1], [3]],
    }
    cv = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pixels(), grid, scoring=get_scorer("hd95"), cv=cv)
    expected = search.fit(*seg.load_folder("data")).cv_results_["mean_test_score"]
    assert seg.load_model("m.skops").best_params_ == search.best_params_
    assert_allclose(pd.read_csv("r.csv")["mean"], np.sort(expected)[::-1])
    assert f"{search.best_score_:.4f}" in output


def test_words_in_a_grid_need_no_quotes(run, phantoms):
    run("tune GlobalThreshold data -g scope='image','dataset' --folds 2 -o m.skops")
    assert seg.load_model("m.skops").param_grid == {"globalthreshold__scope": ["image", "dataset"]}


def test_channel_files_are_paired_with_labels_in_any_folder(run, phantoms, brighter):
    Path("scans").mkdir()
    for channel in (0, 1):
        shutil.copy("data/images/a.nii.gz", f"scans/a_000{channel}.nii.gz")
    assert "Left out 3 file" in run("fit Brighter scans --labels data/labels -o m.skops")
    assert brighter.seen[0][2].n_channels == 2


def test_tune_lends_each_step_a_cache(run, phantoms, brighter):
    run("tune 'Resampled(Brighter)' data -g quantile=0.2,0.4,0.6 --candidates 2 -o m.skops")
    (memory,) = {memory for memory, _, _ in brighter.seen}
    assert not Path(memory).exists()
    assert len(brighter.seen) == 2 * 4 + 1
    brighter.seen.clear()
    with joblib.parallel_config("threading"):
        run("tune Brighter data -g 'brighter=Brighter(0.2),Brighter' --cache kept -j 2 -o m.skops")
    assert {memory for memory, _, _ in brighter.seen} == {str(Path("kept").absolute())}
    search = seg.load_model("m.skops")
    assert search.n_jobs is search.best_estimator_[0].memory is None
    assert search.param_grid["brighter"][0].memory is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {PIXELS} data/images -o m.skops", "PixelClassifier needs labels"),
        ("fit SVC data -o m.skops", "FeatureExtractor"),
        ("fit 'FeatureExtractor(sigmas=[-1]) | SVC' data -o m.skops", "sigmas"),
        ("fit Brighter . -o m.skops", "holds no images"),
        ("fit Brighter data -o data/images/a.nii.gz", "is not a saved model"),
        ("fit Brighter data -o data/images/a.nii.gz/m.skops", "a.nii.gz"),
        ("fit Brighter data --mapping 1 -o m.skops", "'255:1,128:-1'"),
        ("demo -o data/images/a.nii.gz", "must end in .png"),
        ("tune Brighter data -g quantil=1 -o m.skops", "Did you mean 'quantile'?"),
        ("tune Brighter data -g quantile -o m.skops", "NAME=VALUES"),
        ("tune 'SVC | SVC' data -g C=1 -o m.skops", "svc-1__C or svc-2__C"),
        ("tune Brighter data -g quantile=7 -o m.skops", "Quantiles must be"),
        ("tune Brighter data -g quantile=1 --folds 9 -o m.skops", "there are 4"),
        ("tune Brighter data -g quantile=1 --scoring dic -o m.skops", "'dice'"),
        ("tune Brighter data/images -g quantile=1 -o m.skops", "tune needs labels"),
        ("tune FeatureExtractor data -g position=True -o m.skops", "end in a segmenter"),
    ],
)
def test_a_mistake_is_one_line(error_of, phantoms, line, message):
    assert message in error_of(line)
    assert not Path("m.skops").exists()


def test_usage_errors_and_warnings_are_one_line_too(run, error_of, phantoms):
    assert "'nowhere' does not exist" in error_of("fit SVC nowhere -o m.skops", status=2)
    assert "'predict'" in error_of("predikt", status=2)
    shutil.copy("data/images/a.nii.gz", "data/images/lone.nii.gz")
    warning, _ = run("fit Brighter data -o m.skops").splitlines()
    assert warning.startswith("Warning: Left out 1 file")
    with pytest.raises(ValueError, match="No estimator"):
        run("--debug fit Nothing data -o m.skops")
