"""A net with ``memory`` trains once, and never gets another net's weights."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

pytest.importorskip("skorch")

import torch
from skorch.callbacks import Callback

from segestimators import GraphCutRefiner, NetSegmenter, UNet
from segestimators.nets import _torch


@pytest.fixture
def images(blobs):
    return blobs((16, 16), (16, 16))


@pytest.fixture
def calls(monkeypatch):
    """The name of each training and prediction that really ran."""
    names = []

    def counted(function):
        def run(*arguments, **keywords):
            names.append(function.__name__)
            return function(*arguments, **keywords)

        return run

    for name in ("train", "slide"):
        monkeypatch.setattr(_torch, name, counted(getattr(_torch, name)))
    return names


def test_a_search_trains_and_predicts_once_for_each_fold(quick, images, calls, tmp_path):
    model = make_pipeline(UNet(**quick, max_time=600, memory=tmp_path), GraphCutRefiner())
    grid = {"graphcutrefiner__smoothness": [0, 1], "unet__test_time_augmentation": [False, True]}
    GridSearchCV(model, grid, cv=2, refit=False, error_score="raise").fit(*images)
    assert (calls.count("train"), calls.count("slide")) == (2, 2 * 2)


def test_all_that_decides_the_weights_is_in_the_key(quick, images, calls, tmp_path):
    X, y = images
    net = UNet(**quick | {"max_epochs": 1})
    variants = [
        ({}, X, y),
        ({}, X, [labels + 1 for labels in y]),  # the same indices, but no background in the loss
        ({}, [X[0], -X[1]], y),
        ({"learning_rate": 0.02}, X, y),
        ({"random_state": 1}, X, y),
        ({"init_from": clone(net).fit(X[:1], y[:1])}, X, y),
        ({"init_from": clone(net).fit(X[1:], y[1:])}, X, y),
    ]
    for settings, *data in variants:
        expected = clone(net).set_params(**settings).fit(*data)
        calls.clear()
        for _ in range(2):
            found = clone(net).set_params(**settings, memory=tmp_path).fit(*data)
        assert calls == ["train"]
        assert_equal(found.weights_, expected.weights_)
        assert_array_equal(found.transform(X[:1])[0], expected.transform(X[:1])[0])


def test_an_edited_module_trains_again(quick, images, calls, tmp_path):
    source = "class Net(nn.Conv2d):\n def forward(self, x): return {} * super().forward(x)"
    for factor in (1, 2, 1):
        notebook = {"__name__": "notebook", "nn": torch.nn}
        exec(source.format(factor), notebook)
        NetSegmenter(notebook["Net"], {"kernel_size": 1}, **quick, memory=tmp_path).fit(*images)
    assert calls == ["train"] * 2


def test_callbacks_and_unseeded_nets_always_train(quick, images, calls, tmp_path):
    logger = Callback()
    logger.lock = threading.Lock()  # like an open file, it has no digest
    for settings in ({"callbacks": [logger]}, {"random_state": None}):
        net = UNet(**quick, **settings, memory=tmp_path).fit(*images).fit(*images)
        assert np.shape(net.predict(images[0][:1])[0]) == (16, 16)
    assert calls == ["train", "train", "slide"] * 2


def test_checkpoints_tell_apart_labels_of_equal_rank(quick, images, tmp_path):
    X, y = images
    for shift in (0, 1):
        UNet(**quick, checkpoint_dir=tmp_path).fit(X, [labels + shift for labels in y])
    assert len(list(tmp_path.iterdir())) == 2
