"""What a model file cannot do, and what is said when one cannot be written or read."""

import json
import pickle
import sys
import threading
import zipfile
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import skops.io
from sklearn import ensemble, svm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

import segestimators as seg
from segestimators import hookimpl, load_model, save_model
from segestimators.io import scikit_learn_classes
from segestimators.io._model_bounds import TREE
from segestimators.io._models import HEADER, reloaded
from segestimators.pixel._kernel_sums import KernelSums
from segestimators.registry import temporary_plugin

X, y = seg.make_phantoms(2, (20, 20))
TABLE = np.random.default_rng(0).random((60, 2))
CLASSES = TABLE[:, 0] > 0.5


class Cut(seg.BaseSegmenter):
    def __init__(self, memory=None, extra=None):
        self.memory = memory
        self.extra = extra

    def _segment(self, image):
        return np.asarray(image) > 0.5


class Moved(Cut):
    pass


def plugin(hook="estimators", **offered):
    hooks = SimpleNamespace(**{f"segestimators_{hook}": hookimpl(lambda: offered)})
    return temporary_plugin(hooks, "lab-methods:main")


@pytest.fixture
def path(tmp_path):
    """A saved pipeline of one step."""
    save_model(make_pipeline(seg.IntensityNormalizer()).fit(X), tmp_path / "model.skops")
    return tmp_path / "model.skops"


def tamper(path, change=lambda tree: tree, **fields):
    """Write the file again, with another tree or header."""
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read(HEADER))
    skops.io.dump(change(skops.io.load(path, trusted=[TREE])), path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(HEADER, json.dumps(header | fields))


def with_attributes(**attributes):
    return lambda tree: (*tree[:2], tree[2] | attributes)


def test_the_file_holds_only_json_and_arrays(path):
    with zipfile.ZipFile(path) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} <= {"json", "npy"}
        header = json.loads(archive.read(HEADER))
    assert header["format"] == 1
    assert set(header["names"]) == {
        "sklearn:Pipeline",
        "segestimators:IntensityNormalizer",
        "segestimators:Layout",
    }


def test_unregistered_code_needs_trust(path):
    save_model(Cut(extra=with_attributes).fit(X), path)
    with pytest.raises(ValueError, match=r"trusted=\[.*Cut', .*with_attributes'\]"):
        load_model(path)
    assert load_model(path, trusted=[Cut, f"{__name__}.with_attributes"]).extra is with_attributes
    with pytest.raises(TypeError, match="must be a list"):
        load_model(path, trusted=True)


@pytest.mark.parametrize(
    "name",
    [
        "import:planted:Thing",
        "planted:Thing",
        "estimators:planted:Thing",
        "segestimators:save_model",
        "metric:get_scorer",
        "sklearn:CountVectorizer",
        "numpy:load",
    ],
)
def test_a_file_cannot_name_other_code(path, monkeypatch, name):
    path.with_name("planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(path.parent)
    for names in ({name: ""}, {}):
        tamper(path, lambda _: ("object", name, {}), names=names)
        with pytest.raises((ValueError, ImportError), match="Cannot load"):
            load_model(path)
    assert "planted" not in sys.modules


@pytest.mark.parametrize("bare", [make_pipeline(None, memory="cache"), Cut(), print])
def test_objects_cannot_bypass_the_names(path, bare):
    tamper(path, with_attributes(steps=[bare]))
    with pytest.raises(ValueError, match="Cannot load"):
        load_model(path)


@pytest.mark.parametrize(
    "form", [dict, lambda state: ("pairs", [[*item] for item in state.items()])]
)
@pytest.mark.parametrize("memory", ["cache", ("path", "cache")])
def test_a_file_cannot_choose_a_cache_folder(path, form, memory):
    tamper(path, lambda tree: (*tree[:2], form(tree[2] | {"memory": memory})))
    assert load_model(path).memory is None


@pytest.mark.parametrize("part", ["values", "seeds", "mask", "source"])
def test_a_map_cannot_name_a_file_to_read(path, part):
    elsewhere = path.with_name("elsewhere.nii")
    seg.LabelMap(np.eye(20, dtype=int) - 1).save(elsewhere)
    model = seg.IntensityNormalizer().fit(X)
    model.kept_ = y[0]
    save_model(model, path)

    def change(tree):
        tree[2]["kept_"][1][part] = str(elsewhere)
        return tree

    tamper(path, change)
    with pytest.raises(ValueError, match="a map holds a str"):
        load_model(path)


def test_no_cache_folder_is_saved(path, tmp_path):
    cache = joblib.Memory(tmp_path / "secret")
    search = GridSearchCV(make_pipeline(Cut(cache)), {"cut__memory": [tmp_path / "secret"]}, cv=2)
    save_model(search.fit(X, y), path)
    assert b"secret" not in zipfile.ZipFile(path).read("schema.json")
    assert load_model(path, trusted=[Cut]).param_grid == {"cut__memory": [None]}
    assert search.estimator[0].memory is cache
    assert reloaded(Cut(memory=10).fit(X)).memory == 10


def test_a_plugin_class_may_move_but_not_vanish(path):
    with plugin(Threshold=Cut):
        save_model(Cut().fit(X), path)
    with plugin(Threshold=Moved):
        assert type(load_model(path)) is Moved
    with pytest.raises(ImportError, match=r"'Threshold' .* Install the package lab-methods"):
        load_model(path)


def test_a_plugin_used_by_name_is_missed_at_loading(path):
    with plugin("features", same=lambda block, sigma: [block.apply(np.copy, reach=0)]):
        save_model(seg.FeatureExtractor([1], ["gaussian", "same"]).fit(X), path)
        assert load_model(path).features == ["gaussian", "same"]
    with pytest.raises(ImportError, match="'same' from the plugin"):
        load_model(path)


def test_a_plugin_cannot_take_a_built_in_name(path):
    with plugin(IntensityNormalizer=Cut):
        assert type(load_model(path)[0]) is seg.IntensityNormalizer


def test_a_newer_format_asks_for_an_upgrade(path):
    tamper(path, format=2, versions={"segestimators": "9.0"}, names=None)
    with pytest.raises(ValueError, match=r"format 2, from segestimators 9.0.*Upgrade"):
        load_model(path)


def test_damaged_and_foreign_files(path):
    whole = path.read_bytes()
    for content, message in (
        (whole[:-30], "truncated"),
        (whole[:80] + bytes(20) + whole[100:], "damaged"),
        (b"", "not written by save_model"),
        (pickle.dumps([1]), "Pickles"),
        (skops.io.dumps([1]), "not written by save_model"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"model.skops.*{message}"):
            load_model(path)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"f": [lambda: 1]}, r"Pipeline.steps\[0\]\[1\].extra\['f'\]\[0\]: .*<lambda>"),
        (threading.Lock(), r"\.extra: a _thread.lock is not plain data"),
        (Cut().predict, r"\.extra: it is a bound method"),
        (np.random.default_rng(0).bit_generator, r"\.extra: .*PCG64"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path, value, message):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=message):
        save_model(make_pipeline(Cut(extra=value)).fit(X), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_cycles_unfitted_models_and_swapped_arguments(path):
    model = Cut().fit(X)
    model.extra = [model]
    with pytest.raises(TypeError, match=r"Cut.extra\[0\]: it refers back"):
        save_model(model, path)
    with pytest.raises(NotFittedError):
        save_model(Cut(), path)
    with pytest.raises(TypeError, match=r"save_model\(model, path\)"):
        save_model(path, model)


def set_node(field, value):
    def change(tree):
        state = tree[2]["tree_"].__getstate__()
        if field in state:
            state[field] = value
        else:
            state["nodes"][field][0] = value
        tree[2]["tree_"].__setstate__(state | {"nodes": state["nodes"].copy()})
        return tree

    return change


@pytest.mark.parametrize(
    "change",
    [
        set_node("left_child", 99),
        set_node("left_child", 0),
        set_node("right_child", -1),
        set_node("feature", 2),
        set_node("feature", -3),
        set_node("max_depth", 0),
        with_attributes(n_features_in_=1),
    ],
)
def test_tree_indices_are_checked(path, change):
    save_model(DecisionTreeClassifier().fit(TABLE, CLASSES), path)
    tamper(path, change)
    with pytest.raises(ValueError, match="out of bounds in a tree"):
        load_model(path)


def test_other_indices_are_checked_also_in_saving(path):
    histogram = ensemble.HistGradientBoostingClassifier(max_iter=1).fit(TABLE, CLASSES)
    histogram._predictors[0][0].nodes["right"][0] = 1000
    boosted = ensemble.GradientBoostingClassifier(n_estimators=2).fit(TABLE, CLASSES)
    boosted.estimators_[1, 0].fit(np.tile(TABLE, 2), CLASSES)
    machine = svm.SVC().fit(TABLE, CLASSES)
    machine.support_vectors_ = machine.support_vectors_[:1]
    ours = Cut(extra=KernelSums.affine(np.eye(2), np.zeros(2))).fit(X)
    ours.extra.outputs[0, 0] = 2
    before = path.read_bytes()
    for model in (histogram, boosted, machine, ours):
        with pytest.raises(TypeError, match=r"would not load.*out of bounds"):
            save_model(model, path)
    assert path.read_bytes() == before


def test_scikit_learns_estimators_are_known_by_name():
    listed = {name for name, kind in all_estimators() if kind.__module__.startswith("sklearn.")}
    for_text = {"CountVectorizer", "DictVectorizer", "HashingVectorizer", "TfidfVectorizer"}
    unknown = listed - scikit_learn_classes().keys()
    assert for_text <= unknown <= for_text | {"PatchExtractor", "TfidfTransformer"}
