"""Stopping, resuming, failing and fine-tuning."""

import itertools
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score

pytest.importorskip("skorch")

import torch
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping, ProgressBar

from segestimators import NetSegmenter, SegNet, UNet
from segestimators.nets import _segmenter
from segestimators.nets._torch import schedule, weights_of


class Calls(Callback):
    """Calls ``function(net)`` after each batch."""

    def __init__(self, function):
        self.function = function

    def on_batch_end(self, net, **_):
        self.function(net)


def ctrl_c_in_epoch(number):
    def interrupt(net):
        if len(net.history) == number:
            raise KeyboardInterrupt

    return Calls(interrupt)


@pytest.fixture
def images(blobs):
    return blobs((20, 22), (22, 20), (21, 21), (20, 20))


def test_ctrl_c_propagates_and_leaves_the_net_unfitted(quick, images):
    net = UNet(**quick, callbacks=[ctrl_c_in_epoch(2), EarlyStopping("train_loss")])
    with pytest.raises(KeyboardInterrupt):
        net.fit(*images)
    assert not hasattr(net, "weights_")


def test_skorch_callbacks_work(quick, images):
    stopper = EarlyStopping("train_loss", patience=2, threshold=9, threshold_mode="abs")
    net = UNet(**quick | {"max_epochs": 9}, callbacks=[stopper, GradientNormClipping(1)])
    assert [row["steps"] for row in net.fit(*images).history_] == [3, 6, 9]
    assert stopper.misses_ == 0


def test_a_nan_loss_raises(quick, images):
    poison = Calls(lambda net: net.module_.head.bias.data.fill_(np.nan))
    with pytest.raises(FloatingPointError, match=r"nan at step 2.*Lower learning_rate"):
        UNet(**quick, callbacks=[poison]).fit(*images)


def test_running_out_of_memory_names_what_to_lower(quick, images):
    with pytest.raises(MemoryError, match="Lower batch_size, patch_size or width"):
        NetSegmenter(lambda: torch.empty(2**60, dtype=torch.uint8), **quick).fit(*images)


def test_max_time_ends_a_fit_at_a_rate_near_zero(quick, images, monkeypatch):
    steps = []
    for module in (schedule, _segmenter):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: len(steps)))
    net = UNet(**quick | {"max_epochs": None}, max_time=20)
    net.set_params(callbacks=[Calls(lambda _: steps.append(1))]).fit(*images)
    assert net.history_[-1]["steps"] in (20, 21)
    assert net.history_[-1]["learning_rate"] < net.learning_rate / 10


def test_a_budget_too_short_to_learn_in_is_reported(quick, images):
    with pytest.warns(ConvergenceWarning, match=r"after 1 step.*Raise max_time"):
        UNet(**quick, max_time=1e-6).fit(*images)


def test_callbacks_may_count_batches_and_hold_open_files(quick, images, tmp_path, capsys):
    pytest.importorskip("tqdm")
    with open(tmp_path / "log", "w") as log:
        writer = Calls(lambda _: log.write("."))
        writer.file = log
        UNet(**quick, callbacks=[ProgressBar(), ("writer", writer)]).fit(*images)
    assert (tmp_path / "log").read_text() == "." * 6
    assert "0/3" in capsys.readouterr().err


def test_early_stopping_keeps_the_best_epoch(quick, images):
    states = {}

    def spoil_from_epoch_3(net):
        if len(net.history) >= 3:
            net.module_.head.bias.data[0] += 50
        states[len(net.history)] = weights_of(net.module_)

    net = UNet(**quick | {"max_epochs": 20}, validation_fraction=0.25, patience=2)
    net.set_params(callbacks=[Calls(spoil_from_epoch_3)]).fit(*images)
    best = 1 + np.argmin([row["valid_loss"] for row in net.history_])
    assert len(net.history_) == best + 2 <= 4
    assert_equal(net.weights_, states[best])


def test_validation_images_do_not_train(quick, images):
    X, y = images
    net = UNet(**quick, validation_fraction=0.5, mirror=False).fit(X, y)
    assert len(net.validation_indices_) == 2
    X = [-x if index in net.validation_indices_ else x for index, x in enumerate(X)]
    assert_equal(clone(net).fit(X, y).weights_, net.weights_)
    with pytest.raises(ValueError, match="leaves none of the 1 labelled"):
        net.fit(X[:1], y[:1])


def test_a_checkpoint_resumes_exactly(quick, images, tmp_path):
    net = UNet(**quick | {"max_epochs": 4}, dropout=0.3, validation_fraction=0.25, patience=9)
    whole = clone(net).fit(*images)
    with pytest.raises(KeyboardInterrupt):
        net.set_params(checkpoint_dir=tmp_path, callbacks=[ctrl_c_in_epoch(3)]).fit(*images)
    epochs = set()
    net.set_params(callbacks=[Calls(lambda skorch_net: epochs.add(len(skorch_net.history)))])
    for _ in range(2):  # the second time, there is nothing left to do
        assert_equal(net.fit(*images).weights_, whole.weights_)
        assert epochs == {3, 4}
    for key in ("train_loss", "valid_dice", "learning_rate"):
        assert [row[key] for row in net.history_] == [row[key] for row in whole.history_]


def test_checkpoints_never_cross_folds_or_settings(quick, blobs, tmp_path):
    X, y = blobs(*[(16, 16)] * 2)
    for changed in ({}, {"learning_rate": 0.02}, {"dropout": 0.1}, {"random_state": 1}):
        cross_val_score(UNet(**quick, **changed, checkpoint_dir=tmp_path), X, y, cv=2)
    assert len(list(tmp_path.iterdir())) == 8


def test_checkpoints_tell_apart_modules_of_equal_weights(quick, images, tmp_path):
    def module(in_channels, out_channels, slope):
        convolution = torch.nn.Conv2d(in_channels, out_channels, 1)
        return torch.nn.Sequential(convolution, torch.nn.LeakyReLU(slope))

    for slope in (0.1, 0.2, 0.1):
        NetSegmenter(partial(module, slope=slope), **quick, checkpoint_dir=tmp_path).fit(*images)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_damaged_checkpoint_is_named(quick, images, tmp_path):
    net = UNet(**quick, checkpoint_dir=tmp_path).fit(*images)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"{path.name}' cannot be read"):
        net.fit(*images)


def test_fits_in_threads_do_not_share_random_numbers(quick, images):
    net = UNet(**quick, dropout=0.3)
    jobs = (joblib.delayed(clone(net).fit)(*images) for _ in range(3))
    for first, second in itertools.pairwise(joblib.Parallel(2, backend="threading")(jobs)):
        assert_equal(first.weights_, second.weights_)


def test_fine_tuning_freezes_early_layers_and_takes_new_labels(quick, images):
    X, y = images
    earlier = UNet(**quick).fit(X, y)
    y = [np.where(labels == 3, 9, labels) for labels in y]  # 7 moves from the last row
    tuned = UNet(**quick | {"width": None}, init_from=FrozenEstimator(earlier), freeze=2)
    tuned = clone(tuned).fit(X, y)
    assert_array_equal(tuned.classes_, [0, 7, 9])
    for name, value in tuned.weights_.items():
        is_early = name.startswith(("encoder.0", "encoder.1.0"))
        assert np.array_equal(value, earlier.weights_[name]) == is_early

    y[0][0] = 12
    untrained = tuned.set_params(learning_rate=1e-20).fit(X, y).weights_["head.weight"]
    assert untrained.shape == (4, 4)
    assert_array_equal(untrained[:2], earlier.weights_["head.weight"][[0, 2]])


def test_fine_tuning_mistakes_are_explained(quick, images, blobs):
    earlier = UNet(**quick).fit(*images)
    for net, given, message in [
        (clone(UNet(**quick, init_from=earlier)), images, "FrozenEstimator"),
        (SegNet(**quick, init_from=earlier), images, "another architecture"),
        (UNet(**quick | {"width": 8}, init_from=earlier), images, "another architecture"),
        (UNet(**quick, init_from=earlier), blobs((9, 9, 9)), "2-D net"),
        (UNet(**quick, init_from=earlier, freeze=8), images, "nothing to train"),
    ]:
        with pytest.raises(ValueError, match=message):
            net.fit(*given)
