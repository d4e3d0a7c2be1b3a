import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV

from segestimators import Image, LabelMap, ProbabilityMap, evaluate, make_phantoms, metrics
from segestimators.metrics import get_metric, get_metric_names, get_scorer

NAMES = [*get_metric_names(), "hausdorff@90", "surface_dice@2", "instance_f1@0.9"]
OF_LABELS = [name for name in NAMES if "instance" not in name]
EMPTY, FULL = np.zeros((3, 4), int), np.ones((3, 4), int)


class Eraser(BaseEstimator):
    def __init__(self, rows=0):
        self.rows = rows

    def fit(self, X, y):
        return self

    def predict(self, X):
        return [np.where(np.arange(len(x))[:, None] < self.rows, 0, x + (self.rows > 0)) for x in X]


@pytest.mark.parametrize("name", NAMES)
def test_a_search_finds_the_best_by_every_metric(name):
    y = [np.pad(np.ones((8, 8), int), 1)] * 2
    scorer = pickle.loads(pickle.dumps(get_scorer(name)))
    search = GridSearchCV(Eraser(), {"rows": [7, 0]}, scoring=scorer, cv=2, error_score="raise")
    assert search.fit(y, y).best_params_ == {"rows": 0}
    ready = getattr(metrics, f"{name}_scorer", scorer)
    assert ready(Eraser(7), y, y) == search.cv_results_["mean_test_score"][0]


def test_the_table_averages_to_each_function():
    y = [*make_phantoms(2, (24, 24))[1], EMPTY, -FULL, EMPTY]
    found = [*(np.roll(labels, 2, 0) for labels in y[:2]), EMPTY, FULL, 5 * FULL]
    table = evaluate(y, found, metrics=OF_LABELS)
    assert list(table) == ["image", "label", *OF_LABELS]
    assert table[["image", "label"]].tail(2).to_numpy().tolist() == [[2, -1], [4, 5]]
    for name in OF_LABELS:
        metric = get_metric(name)
        mean = metric.function(y, found, **metric.options)
        assert table.groupby("image")[name].mean().mean() == pytest.approx(mean)
        by_label = metric.function(y, found, average=None, **metric.options)
        assert table.groupby("label")[name].mean().drop(-1).to_dict() == by_label.to_dict()
    with joblib.parallel_config("threading"):
        assert_frame_equal(evaluate(y, found, metrics=OF_LABELS, n_jobs=2), table)


def test_objects_get_one_row_for_each_image():
    truth, guess = np.array([[1, 1, 2, 2, 0, 3]]), np.array([[9, 9, 9, 9, 0, 4]])
    table = evaluate([truth], [guess], metrics=["instance_f1", "instance_f1@0.6", "dice", "hd95"])
    assert table.to_numpy().tolist() == [[0, 1, 0.8, 0.4, 1, 0]]


def test_images_are_named_after_their_files(tmp_path):
    paths = [tmp_path / name for name in ("a/it's.nii.gz", "a/two.png", "b/two.png")]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        LabelMap(FULL).save(path)

    def names(y_true, y_pred, **options):
        return evaluate(y_true, y_pred, metrics="dice", **options)["image"].tolist()

    assert names(paths[:2], [FULL] * 2) == names([FULL] * 2, paths[:2]) == ["it's", "two"]
    assert names(paths[1:], paths[1:]) == ["a/two.png", "b/two.png"]
    assert names(paths[:1] * 2, [FULL] * 2) == [0, 1]
    assert names(paths[:2], paths[:2], names="xy") == ["x", "y"]


def test_files_are_not_kept_in_memory(tmp_path):
    path = tmp_path / "labels.nii"
    LabelMap(np.pad(np.ones((8, 8, 8), int), 36)).save(path)
    evaluate([path], [path])  # compiles
    peaks = []
    for n_images in (2, 8):
        tracemalloc.start()
        evaluate([path] * n_images, [path] * n_images)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_lazy_probabilities_are_computed_once_and_not_kept():
    image, runs = Image(np.zeros((300, 300))), []
    truth = LabelMap(np.pad(np.ones((8, 8), int), 146))

    def probabilities():
        runs.append(1)
        return ProbabilityMap(np.eye(2, dtype=np.float32)[np.asarray(truth)], like=image)

    def peak(n_images):
        tracemalloc.start()
        table = evaluate([truth] * n_images, [lazy] * n_images)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert table["dice"].tolist() == [1] * n_images
        return highest

    lazy = ProbabilityMap.lazy(probabilities, like=image)
    evaluate([truth], [lazy])  # compiles
    assert peak(12) < 1.2 * peak(2)
    assert len(runs) == 15


def test_a_mask_that_cuts_off_the_truth_costs_score(tmp_path):
    masked = LabelMap(FULL, like=Image(FULL, mask=np.tri(3, 4)))
    masked.save(tmp_path / "a.png")
    table = evaluate([FULL] * 2, [masked, tmp_path / "a.png"], metrics=OF_LABELS)
    assert table["recall"].tolist() == [0.5, 0.5]
    assert table[OF_LABELS].nunique().max() == 1
    assert metrics.precision_score([masked], [FULL]) == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["dise"]}, "Did you mean 'dice'"),
        ({"metrics": ["hausdorff_distance"]}, "Did you mean 'hausdorff'"),
        ({"metrics": [metrics.dice_score]}, "by its name"),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": "dice@2"}, "takes no value"),
        ({"metrics": "surface_dice@2mm"}, "must be a number"),
        ({"metrics": "instance_f1@50"}, "from 0 to 1"),
        ({"metrics": "instance_f1", "labels": [1]}, "reads ids as objects"),
        ({"names": ["a", "b"]}, "one for each image"),
        ({}, "nothing to score"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate([-FULL], [FULL], **options)
