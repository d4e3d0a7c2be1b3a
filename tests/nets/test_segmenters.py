"""The nets as users meet them."""

import pickle
from functools import partial

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

pytest.importorskip("skorch")

import torch
from torch import nn

from segestimators import (
    FCN,
    Ensemble,
    FeatureExtractor,
    GraphCutRefiner,
    Image,
    NetSegmenter,
    ProbabilityMap,
    SegNet,
    UNet,
    load_folder,
)
from segestimators.core import _probability_map

LEARNS = {"max_epochs": 1, "steps_per_epoch": 50, "width": 8, "learning_rate": 0.03}


@pytest.mark.parametrize(
    "net",
    [UNet(), UNet(block="plain", norm="instance", dropout=0.1), SegNet(), FCN()],
    ids=repr,
)
def test_one_image_teaches_shapes_and_ids(net, quick, blobs):
    X, y = blobs((37, 53), (40, 41))
    net = clone(net).set_params(**quick | LEARNS).fit(X[:1], y[:1])
    for soft, labels in zip(net.predict_proba(X), y, strict=True):
        assert np.asarray(soft).shape == (*labels.shape, 3)
        assert_allclose(np.sum(soft, axis=-1), 1, atol=1e-5)
        assert_array_equal(np.unique(soft.argmax()), [0, 3, 7])
    assert net.score(X[1:], y[1:]) > 0.75


def test_other_spacings_and_axis_orders_reach_the_net_as_it_was_trained(quick, blobs):
    X, y = blobs((24, 28, 6))
    affine = np.diag([1, 1, 4.0, 1])
    net = UNet(**quick | LEARNS).fit([Image(X[0], affine=affine)], y)
    assert net.plan_["kernel_sizes"][0] == (3, 3, 1)

    def finer_and_turned(array):
        return array.repeat(2, axis=0).transpose(2, 0, 1)[:, ::-1]

    turned = Image(finer_and_turned(X[0]), affine=(affine * [-0.5, 1, 1, 1])[:, [2, 0, 1, 3]])
    assert np.mean(net.predict([turned])[0] == finer_and_turned(y[0])) > 0.85
    with pytest.raises(ValueError, match=r"X\[0\] has spacing .* far from the net's"):
        net.predict([Image(X[0], spacing=0.001)])


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (5, 5, 5)])
def test_tiny_images(shape, quick):
    y = [np.full(shape, label) for label in (1, 2)]
    net = UNet(**quick | {"depth": None}).fit([np.float32(labels) for labels in y], y)
    assert net.predict(y)[0].shape == shape


def test_unlabelled_and_masked_voxels_do_not_train(quick, blobs):
    X, y = blobs((30, 30), (30, 30))
    mask = np.arange(30) < np.full((30, 1), 20)
    images = [Image(X[0], mask=mask), X[1]]
    first = UNet(**quick).fit(images, [y[0], np.full((30, 30), -1)])
    second = UNet(**quick).fit(images[:1], [np.where(mask, y[0], 99)])
    np.testing.assert_equal(first.weights_, second.weights_)


def test_labels_that_cannot_train(quick):
    for label, message in [(-1, "No voxel can train"), (4, "Every training voxel has label 4")]:
        with pytest.raises(ValueError, match=message):
            UNet(**quick).fit([np.eye(9)], [np.full((9, 9), label)])


def test_135_classes_keep_their_likeliest_when_memory_is_short(quick, blobs, monkeypatch):
    X, _ = blobs((30, 45))
    y = [np.arange(30 * 45).reshape(30, 45) // 10 * 3]
    net = UNet(**quick, patch_size=16).fit(X, y)
    dense = np.asarray(net.predict_proba(X)[0])
    monkeypatch.setattr(_probability_map, "DENSE_BYTES", 0)
    kept = dense * (dense >= np.sort(dense)[..., [-8]])
    assert_allclose(net.predict_proba(X)[0], kept / kept.sum(axis=-1, keepdims=True), atol=1e-5)


def test_test_time_augmentation_makes_predictions_mirror_with_the_image(quick, blobs):
    X, y = blobs((24, 24))
    net = UNet(**quick, mirror=[1], test_time_augmentation=True).fit(X, y)
    plain, mirrored = map(np.asarray, net.predict_proba([X[0], X[0][:, ::-1]]))
    assert_allclose(plain, mirrored[:, ::-1], atol=1e-5)


def test_by_default_a_net_sees_absolute_and_relative_intensities(quick):
    flat = [np.full((12, 12), value) for value in (1.0, 2.0)]
    net = UNet(**quick | LEARNS | {"batch_size": 8}, normalize="dataset").fit(flat, flat)
    assert net.score(flat, flat) > 0.95

    stem = net._build(2).encoder[0].eval()
    x = torch.randn(1, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    changes = (stem(3 * x) - stem(x)).abs().amax(dim=(0, 2, 3))
    assert (changes < 1e-3).tolist() == [True] * 4 + [False] * 4


def test_it_is_a_step_like_any_other(quick, blobs):
    X, y = blobs((24, 26), (25, 24))
    quick |= LEARNS
    for pipeline in (
        make_pipeline(UNet(**quick), GraphCutRefiner()),
        make_pipeline(FeatureExtractor(sigmas=[1]), UNet(**quick)),
        Ensemble([UNet(**quick), FCN(**quick)]),
    ):
        assert pipeline.fit(X[:1], y[:1]).score(X[1:], y[1:]) > 0.7


def test_it_reads_the_probabilities_of_an_earlier_step(quick, blobs):
    _, y = blobs((32, 32), (32, 32))
    blank, classes = Image(np.zeros((32, 32))), [0, 3, 7]
    X = [ProbabilityMap(labels[..., None] == classes, classes, like=blank) for labels in y]
    net = UNet(**quick | LEARNS).fit(X[:1], y[:1])
    assert net.score(X[1:], y[1:]) > 0.9
    with pytest.raises(ValueError, match=r"X\[0\] has 1 channels where training had 4"):
        net.predict([blank])


def test_fitted_state_is_plain_and_outlives_its_parameters(quick, blobs):
    X, y = blobs((20, 20), (20, 20))
    net = UNet(**quick, validation_fraction=0.5).fit(X, y)
    saved = pickle.dumps(net)
    assert b"torch" not in saved
    assert b"skorch" not in saved
    changed = pickle.loads(saved).set_params(width=32, norm="instance", device="auto")
    assert_allclose(changed.predict_proba(X)[0], net.predict_proba(X)[0], atol=1e-3)


def test_an_absent_gpu_names_the_way_out(quick, blobs):
    X, y = blobs((20, 20))
    net = UNet(**quick).fit(X, y).set_params(device="cuda:99")
    with pytest.raises(ValueError, match=r"set_params\(device='auto'\)"):
        net.predict(X)


def test_bfloat16_trains_and_predicts(quick, blobs):
    X, y = blobs((16, 16))
    net = UNet(**quick | {"mixed_precision": True}).fit(X, y)
    rounded = np.asarray(net.predict_proba(X)[0])
    assert_allclose(rounded, net.set_params(mixed_precision=False).predict_proba(X)[0], atol=0.05)


def test_the_history_plots(quick, blobs):
    matplotlib.use("agg")
    net = UNet(**quick, validation_fraction=0.5).fit(*blobs((20, 20), (20, 20)))
    lines = {line.get_label(): list(line.get_ydata()) for line in net.plot_history().lines}
    assert lines["validation loss"] == [row["valid_loss"] for row in net.history_]
    assert len(lines) == 3


class TwoLayers(nn.Sequential):
    def __init__(self, in_channels, out_channels, hidden=4, padding=1):
        first = nn.Conv2d(in_channels, hidden, 3, padding=padding)
        super().__init__(first, nn.ReLU(), nn.Conv2d(hidden, out_channels, 1))


class Spy(nn.Conv2d):
    """Keeps its inputs and outputs, and answers in a dict as torchvision's models do."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, 1)
        Spy.seen = []

    def forward(self, x):
        Spy.seen.append((x, super().forward(x)))
        return {"out": Spy.seen[-1][1]}


def test_mixed_precision_reaches_the_module(quick, blobs):
    NetSegmenter(Spy, **quick | {"mixed_precision": True}).fit(*blobs((8, 8)))
    assert {output.dtype for _, output in Spy.seen} == {torch.bfloat16}


def test_training_mirrors_and_changes_intensities(quick):
    ramp = np.tile(np.arange(40.0), (40, 1))
    settings = quick | {"batch_size": 8, "patch_size": 10, "mirror": [1], "normalize": None}
    for strength in (0, 1):
        NetSegmenter(Spy, **settings, augmentation=strength).fit([ramp], [ramp > 20])
        slopes = np.concatenate([x[:, 0, 5, 5] - x[:, 0, 5, 4] for x, _ in Spy.seen])
        assert slopes.min() < 0 < slopes.max()
        assert np.allclose(np.abs(slopes), 1, atol=1e-3) == (strength == 0)


def test_a_fitted_net_takes_a_smaller_batch_and_builds_its_module_once(quick, blobs):
    X, y = blobs((32, 32))
    net = NetSegmenter(Spy, **quick, patch_size=16).fit(X, y).set_params(batch_size=1)
    other = UNet(**quick).fit(X, y)
    for step in (net, other, net):
        step.predict(X)
    assert [len(x) for x, _ in Spy.seen] == [1] * 18


def test_module_parameters_are_tunable(quick, blobs):
    net = NetSegmenter(TwoLayers, {"padding": 1}, **quick)
    search = GridSearchCV(net, {"module__hidden": [2, 6]}, cv=2, error_score="raise")
    best = search.fit(*blobs((20, 20), (22, 20))).best_estimator_
    assert len(best.weights_["0.bias"]) == best.get_params()["module__hidden"]
    assert net.module_params == {"padding": 1}


def test_a_monai_module_fits_as_it_is(quick, blobs):
    nets = pytest.importorskip("monai.networks.nets")
    X, y = blobs((21, 30))
    net = NetSegmenter(nets.SegResNet, {"blocks_down": (1, 1), "blocks_up": (1,)}, **quick)
    assert net.fit(X, y).predict(X)[0].shape == (21, 30)


def test_unusable_modules_are_explained(quick, blobs):
    with pytest.raises(TypeError, match="Pass its class"):
        NetSegmenter(TwoLayers(1, 3), **quick).fit(*blobs((20, 20)))
    with pytest.raises(ValueError, match=r"returned shape \(2, 3, 18, 18\)"):
        NetSegmenter(TwoLayers, {"padding": 0}, **quick).fit(*blobs((20, 20)))


def test_the_callers_torch_settings_are_left_alone(quick, blobs, monkeypatch, request):
    X, y = blobs((20, 20))
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(2)
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        UNet(**quick, dropout=0.5).fit(X, y).predict(X)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == n_threads


def test_real_hippocampi_are_found_within_seconds(data):
    X, y = load_folder(data / "hippocampus")
    net = UNet(max_epochs=1, steps_per_epoch=60, width=8, device="cpu").fit(X[:20], y[:20])
    assert net.score(X[20:25], y[20:25]) > 0.6
