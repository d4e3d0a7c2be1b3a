"""The loss, augmentation, optimiser and windows, each against a plain definition."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special

pytest.importorskip("skorch")

import torch

from segestimators import FCN, SegNet, UNet
from segestimators.nets._patches import Crops
from segestimators.nets._torch import Device, DiceCrossEntropy, Schedule, restore, schedule, slide
from segestimators.nets._torch.batches import _warp
from segestimators.nets._torch.optimizer import orthogonalize
from segestimators.nets._torch.windows import window_starts

CPU = Device("cpu", False)


def test_the_loss_matches_its_definition_and_ignores_unlabelled_voxels():
    rng = np.random.default_rng(0)
    logits, codes = rng.normal(size=(2, 4, 5, 6)), rng.integers(-1, 3, (2, 5, 6))
    soft = special.softmax(np.moveaxis(logits, 1, -1)[codes >= 0], axis=1)
    hot = np.eye(4)[codes[codes >= 0]]
    dice = (2 * (soft * hot).sum(axis=0) + 1) / ((soft + hot).sum(axis=0) + 1)
    expected = -np.log(soft[hot == 1]).mean() + 1 - dice[1:3].mean()  # class 3 is absent

    criterion = DiceCrossEntropy(np.arange(4) > 0)
    given = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
    loss = criterion(given, torch.tensor(codes))
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert not given.grad.movedim(1, -1)[torch.tensor(codes < 0)].any()
    assert criterion(given, torch.full(codes.shape, -1)).item() == 0


@pytest.mark.parametrize(("box", "patch"), [((14, 19), (10, 13)), ((12, 9, 15), (8, 7, 11))])
def test_warps_match_scipy(box, patch):
    rng, patch = np.random.default_rng(0), np.array(patch)
    values, codes = rng.normal(size=box).astype(np.float32), rng.integers(-1, 5, box)
    warp = np.diag([-1, *[1] * (len(box) - 1)]) + rng.normal(0, 0.2, (len(box),) * 2)
    shift = rng.normal(size=len(box))  # a bend with a single knot
    offset = (np.array(box) - 1 - warp @ (patch - 1)) / 2 + shift
    options = {"offset": offset, "output_shape": tuple(patch), "mode": "grid-constant"}
    bends = shift.reshape(1, -1, *[1] * len(box))
    moved = _warp(Crops(values[None, None], codes[None], warp[None], bends), patch, CPU)
    linear = ndimage.affine_transform(values, warp, order=1, **options)
    assert_allclose(moved[0][0, 0], linear, atol=1e-4)
    nearest = ndimage.affine_transform(codes, warp, order=0, cval=-1, **options)
    assert_array_equal(moved[1][0], nearest)


@pytest.mark.parametrize("shape", [(8, 72), (32, 16)])
def test_orthogonalizing_keeps_singular_vectors_and_levels_their_values(shape):
    rng = np.random.default_rng(0)
    u, _, vt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    matrix = u * np.geomspace(1, 0.02, min(shape)) @ vt
    core = u.T @ orthogonalize(torch.tensor(matrix).float()).numpy() @ vt.T
    assert_allclose(core, np.diag(np.diag(core)), atol=0.01)
    assert_allclose(np.diag(core), 1, atol=0.35)
    assert not orthogonalize(torch.zeros(shape)).any()


@pytest.mark.parametrize("seed", range(10))
def test_windows_match_a_dense_weighted_mean(seed):
    rng, ndim = np.random.default_rng(seed), 2 + seed % 2
    shape, window = rng.integers(3, 15, ndim), rng.integers(4, 9, ndim)
    overlap, image = rng.choice([0, 0.25, 0.6]), rng.normal(size=(2, *shape)).astype(np.float32)
    torch.manual_seed(seed)
    module = getattr(torch.nn, f"Conv{ndim}d")(2, 3, 3, padding=1).requires_grad_(False)

    padded = np.pad(image, [(0, 0)] + [(8, 8)] * ndim)
    sums = np.zeros((3, *padded.shape[1:]))
    offsets = [(x - x.mean()) / (n / 8) for x, n in zip(np.indices(window), window, strict=True)]
    starts = [window_starts(*pair, overlap) for pair in zip(shape, window, strict=True)]
    for corner in 8 + np.array(list(itertools.product(*starts))):
        box = (..., *map(slice, corner, corner + window))
        patch = torch.tensor(padded[box])
        both = module(patch).softmax(0) + module(patch.flip(1)).softmax(0).flip(1)
        sums[box] += both.numpy() * np.exp(-np.square(offsets).sum(axis=0) / 2)
    sums = np.moveaxis(sums[..., *[slice(8, -8)] * ndim], 0, -1)

    found = np.zeros_like(sums)
    settings = {"batch_size": 3, "mirror": [0], "n_kept": 3, "device": CPU}
    for box, values, _ in slide(module, image, window=window, overlap=overlap, **settings):
        found[box] += values
    assert_allclose(found, sums / sums.sum(axis=-1, keepdims=True), atol=1e-5)


def test_windows_give_up_each_box_as_soon_as_it_is_complete():
    n_run = []

    def module(x):
        n_run.append(len(x))
        return x

    settings = {"overlap": 0.25, "batch_size": 1, "mirror": (), "n_kept": 2, "device": CPU}
    pieces = slide(module, np.zeros((2, 64, 64), np.float32), window=(16, 16), **settings)
    assert next(pieces)[0] == (slice(0, 12), slice(0, 12))
    assert n_run == [1]


@pytest.mark.parametrize("kind", [UNet, SegNet, FCN])
def test_folding_the_normalisation_changes_no_output(kind, quick, blobs):
    net = kind(**quick, block="residual").fit(*blobs((12, 13, 14)))
    plain = net._build(3).eval()
    plain.load_state_dict({name: torch.tensor(value) for name, value in net.weights_.items()})
    x = torch.randn(2, 1, 9, 11, 13, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        folded = restore(lambda: net._build(3), net.weights_, CPU)
        assert_allclose(CPU.apply(folded, x), plain(x), atol=1e-4)


@pytest.mark.parametrize(("preparing", "n_steps"), [(0, 300), (10, 200), (99, 150)])
def test_the_whole_schedule_fits_into_what_is_left_of_max_time(preparing, n_steps, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: len(rates) / 10)
    monkeypatch.setattr(schedule, "time", clock)
    budget, rates = Schedule(50, None, max_time=30, patience=None, started=-preparing), []
    budget.begin()
    while not budget.is_over(len(rates)):
        rates.append(budget.rate(len(rates)))
    assert len(rates) == n_steps
    assert (rates[0], max(rates), rates[-1]) == pytest.approx((0.05, 1, 0), abs=0.01)
