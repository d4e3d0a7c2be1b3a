import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators import EDSSR, SMORE, Image, Resampled
from segestimators.cli import main
from segestimators.registry import temporary_plugin
from segestimators.superres import _budget
from segestimators.superres._stack import Stack

pytest.importorskip("skorch")

SMALL = {"max_epochs": 1, "patch_size": 12, "depth": 1, "width": 12, "mixed_precision": False}


def restored(estimator, image):
    return estimator.fit_transform([image])[0].compute()


def gain(result, thick, sharp):
    """Return decibels over an aligned cubic B-spline."""
    spline = ndimage.zoom(np.asarray(thick), thick.spacing, mode="reflect", grid_mode=True)
    return 10 * np.log10(np.mean((spline - sharp) ** 2) / np.mean((result - sharp) ** 2))


def centre_in_the_world(image):
    return image.affine @ [*ndimage.center_of_mass(np.asarray(image, float)), 1]


@pytest.fixture
def trainings(monkeypatch):
    """Record the budget of each net that trains."""
    from segestimators.superres._torch import nets

    schedules, train = [], nets.train

    def recording(*arguments, schedule, **named):
        schedules.append(schedule)
        return train(*arguments, schedule=schedule, **named)

    monkeypatch.setattr(nets, "train", recording)
    return schedules


@pytest.mark.parametrize(
    ("estimator", "shape"),
    [
        (SMORE(), (30, 32, 30)),
        (SMORE(n_stages=2, n_orientations=8), (24, 22, 21)),
        (EDSSR(), (30, 32, 30)),
        (SMORE(), (90, 90)),
    ],
)
def test_training_adds_to_what_consistency_gains(estimator, shape, tissue, thicken):
    sharp = tissue(*shape)
    thick, estimator = thicken(sharp), clone(estimator).set_params(**SMALL, steps_per_epoch=80)
    untrained = clone(estimator).set_params(steps_per_epoch=1, learning_rate=1e-12)
    before, after = (gain(restored(each, thick), thick, sharp) for each in (untrained, estimator))
    assert before > 1
    assert after > before + 0.15


def test_a_warm_start_keeps_what_another_scan_taught(tissue, thicken, quick):
    first = SMORE(**SMALL, steps_per_epoch=80).fit([thicken(tissue(30, 30, 30))])
    cold = SMORE(**SMALL, steps_per_epoch=2)
    warm = clone(cold).set_params(init_from=FrozenEstimator(first))
    sharp = tissue(24, 24, 24, seed=1)
    thick = thicken(sharp)
    gains = [gain(restored(clone(each), thick), thick, sharp) for each in (cold, warm)]
    assert gains[1] > gains[0] + 0.3
    assert restored(warm, thicken(tissue(12, 12, 20), 5)).shape == (12, 12, 20)
    with pytest.raises(ValueError, match="init_from has width=12"):
        SMORE(**quick, init_from=first).fit([thick])
    with pytest.raises(ValueError, match="FrozenEstimator"):
        clone(SMORE(init_from=first)).fit([thick])


@pytest.mark.parametrize(
    "spacing", [(0.83, 0.83, 2.2), (6.67, 1, 1), (1, 2, 1), (0.8, 3, 1), (2, 1, 2), (1, 1, 1.05)]
)
def test_a_blob_stays_where_it_is_in_an_oblique_scan(spacing, quick):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", [9, -20, 100], degrees=True).as_matrix() * spacing
    affine[:3, 3] = 5, -70, 11
    width = 0.9 * max(*spacing, 2)
    shape = np.ceil(np.divide(8 * width, spacing)).astype(int)
    offsets = (np.indices(shape).T - (shape - 1) / 2) * spacing - np.multiply(
        [0.3, -0.2, 0.4], width
    )
    blob = Image(900 * np.exp(-(offsets**2).sum(axis=-1).T / (2 * width**2)), affine=affine)
    result = restored(SMORE(**quick, learning_rate=1e-4), blob)
    assert_allclose(result.spacing, min(spacing))
    assert_allclose(result.affine[:3, :3] / min(spacing), affine[:3, :3] / spacing, atol=1e-12)
    assert_allclose(np.multiply(result.shape, result.spacing), shape * spacing, atol=min(spacing))
    assert_allclose(centre_in_the_world(result), centre_in_the_world(blob), atol=0.02)
    total = np.sum(result) * np.prod(result.spacing)
    assert total == pytest.approx(np.sum(blob) * np.prod(spacing), rel=0.01)


def test_the_result_gives_the_measured_slices_again(tissue, thicken, quick):
    thick = thicken(tissue(16, 16, 21), thickness=2.5)
    result = restored(SMORE(**quick, slice_thickness=2.5), thick)
    assert_allclose(thicken(np.asarray(result), thickness=2.5), thick, atol=0.2)


def test_only_magnitude_images_are_kept_above_zero(thicken, quick):
    block = np.zeros((16, 16, 45))
    block[4:12, 4:12, 16:28] = 200
    result = np.asarray(restored(SMORE(**quick), thicken(block)))
    assert result.min() == 0
    assert not result[:4].any()
    assert not result[..., :7].any()
    signed = np.asarray(restored(SMORE(**quick), thicken(block - 1000)))
    assert np.median(signed) == pytest.approx(-1000, abs=1)


@pytest.mark.parametrize("spacing", [(1, 2, 3), (1, 1.05, 3), (1.05, 1, 1.05)])
def test_the_background_stays_empty_along_a_second_coarse_axis(spacing, quick):
    block = np.pad(np.full((4, 4, 4), 200), 6)
    result = restored(SMORE(**quick), Image(block, spacing=spacing))
    for found, length in zip(np.nonzero(result), result.shape, strict=True):
        positions = (found + 0.5) / length * 16 - 0.5  # among the block's voxels
        assert_allclose([positions.min(), positions.max()], [5.5, 9.5], atol=0.6)


def test_spacings_in_mixed_units_are_named_as_the_cause():
    with pytest.raises(ValueError, match=r"X\[0\].*spacings share one unit"):
        restored(SMORE(), Image(np.eye(12), spacing=(1e-6, 1e6)))


def test_storage_and_units_change_nothing(tissue, thicken, quick):
    values = np.asarray(thicken(tissue(14, 15, 18))).astype(np.uint8)
    affine, turn = np.diag([1, 1, 2.65, 1]), np.eye(4)[[2, 1, 0, 3]]
    turn[2, [0, 3]] = -1, values.shape[2] - 1
    plain = restored(SMORE(**quick), Image(values, affine=affine))
    affine_in_metres = np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine @ turn
    turned = restored(SMORE(**quick), Image(1000.0 * values.T[::-1], affine=affine_in_metres))
    assert_allclose(np.asarray(turned)[::-1].T / 1000, plain, atol=0.01)


def test_channels_masks_and_seeds_follow(tissue, thicken, quick):
    values = np.asarray(thicken(tissue(14, 15, 18)))
    mask, seeds = np.zeros(values.shape, bool), np.full(values.shape, -1)
    mask[:10, :, :4], seeds[3, 4, 2] = True, 2035
    results = []
    for fill in (np.nan, 1e6):
        both = np.where(mask[..., None], np.stack([values, -10 * values], axis=-1), fill)
        image = Image(both, spacing=(1, 1, 3), channel_axis=-1, mask=mask, seeds=seeds)
        results.append(restored(SMORE(**quick), image))
    assert_array_equal(*results)
    assert_array_equal(results[0].mask, mask.repeat(3, axis=2))
    assert_array_equal(results[0].seeds, seeds.repeat(3, axis=2))
    first, second = results[0].channels()
    assert_allclose(second, -10 * first, rtol=0.02)
    assert first[results[0].mask].mean() == pytest.approx(values[mask].mean(), rel=0.01)


@pytest.mark.parametrize("shape", [(9, 8, 7), (9, 8, 1)])
def test_isotropic_images_and_lone_slices_come_back_unchanged(shape, trainings):
    values = np.random.default_rng(0).integers(99, size=shape, dtype=np.uint8)
    image = Image(values, spacing=(0.9, 0.9001, 0.9 if shape[2] > 1 else 5))
    result = restored(SMORE(), image)
    assert_array_equal(result, values, strict=True)
    assert_array_equal(result.affine, image.affine)
    assert not trainings


@pytest.mark.parametrize("shape", [(2, 2, 2), (1, 9, 3), (9, 1, 3)])
def test_tiny_scans_work(shape, quick):
    values = np.random.default_rng(0).random(shape)
    result = restored(SMORE(**quick), Image(values, spacing=(1, 1, 2)))
    assert np.mean(result) == pytest.approx(values.mean(), abs=0.05)
    assert result.shape == (*shape[:2], 2 * shape[2])


@pytest.mark.parametrize(("value", "mask"), [(0, None), (-7, None), (0, np.zeros((6, 6, 5)))])
def test_a_constant_scan_stays_constant(value, mask, trainings):
    result = restored(SMORE(), Image(np.full((6, 6, 5), value), spacing=(1, 1, 2), mask=mask))
    assert_allclose(result, np.full((6, 6, 10), value), atol=1e-5)
    assert not trainings


def test_a_scan_trains_once_and_alike_wherever_it_is_met(
    tissue, thicken, quick, trainings, tmp_path
):
    a, b = (thicken(tissue(12, 12, 15, seed=seed)) for seed in (0, 1))
    model = SMORE(**quick).fit([a, a])
    seg.save_model(model, tmp_path / "model.skops")
    expected = np.asarray(model.transform([a])[0])
    assert_array_equal(
        seg.load_model(tmp_path / "model.skops", trusted=[SMORE]).transform([a])[0], expected
    )
    assert len(trainings) == 1
    assert_array_equal(SMORE(**quick, max_time=1e4).fit([b]).transform([a])[0], expected)
    assert not np.array_equal(restored(SMORE(**quick, random_state=1), a), expected)
    trainings.clear()
    for fitted_on in ([a, b], [b]):
        assert_array_equal(
            SMORE(**quick, memory=tmp_path).fit(fitted_on).transform([a])[0], expected
        )
    assert len(trainings) == 2


def test_max_time_leaves_room_to_apply_the_nets(tissue, thicken, quick, monkeypatch):
    monkeypatch.setattr(_budget, "_seconds", lambda work: 1.0)
    estimator, stack = SMORE(n_orientations=8), Stack.of(thicken(tissue(12, 12, 15)))
    tasks, started = [SimpleNamespace(factor=3)], time.monotonic()

    def plan(**budget):
        count, deadline = _budget.plan_budget(
            estimator.set_params(**budget), stack, tasks, [print], started, 2
        )
        return count, deadline - started

    (all_fit, late), (some_fit, early) = plan(max_time=1000), plan(max_time=100)
    assert all_fit == 8
    assert 1 <= some_fit < 8
    assert 1000 - late > 8 * 2
    assert 25 < early < 100 - 2 * some_fit
    assert plan(max_time=100, max_epochs=1)[0] == 8


@pytest.mark.filterwarnings("ignore:Time ran out")
def test_stages_share_the_time(tissue, thicken, quick, trainings):
    quick |= {"max_epochs": None, "max_time": 0.2, "n_stages": 2}
    SMORE(**quick).fit([thicken(tissue(12, 12, 15))])
    assert len(trainings) == 2
    assert trainings[0].max_time <= 0.1


def test_bias_is_corrected_first(thicken, quick):
    thick = thicken(np.ones((12, 12, 15)) * np.linspace(80, 120, 12)[:, None])
    estimator = SMORE(**quick, correct_bias=True)
    assert np.std(restored(estimator, thick)) < 0.3 * np.std(thick)


def test_resampled_segments_the_thin_slices(tissue, thicken, quick, trainings):
    X = [thicken(tissue(16, 16, 18, seed=seed)) for seed in (0, 1)]
    y = [np.asarray(image) > 100 for image in X]
    inner = make_pipeline(seg.IntensityNormalizer(), seg.GlobalThreshold())
    model = Resampled(inner, upsampler=SMORE(**quick)).fit(X[:1], y[:1])
    assert model.score(X[1:], y[1:]) > 0.9
    assert len(trainings) == 2
    assert_allclose(model._working_image(X[0]), model.upsampler_.transform(X[:1])[0], atol=1e-3)


def test_the_command_line_writes_an_isotropic_file(tissue, thicken, quick, tmp_path):
    thick, files = thicken(tissue(12, 12, 15)), [str(tmp_path / f"{n}.nii.gz") for n in "ab"]
    thick.save(files[0])
    step = f"SMORE({', '.join(f'{name}={value!r}' for name, value in quick.items())})"
    plugin = SimpleNamespace(segestimators_estimators=seg.hookimpl(lambda: {"SMORE": SMORE}))
    with nullcontext() if "SMORE" in seg.all_estimators() else temporary_plugin(plugin):
        outcome = CliRunner().invoke(main, ["predict", step, files[0], "-o", files[1]])
    assert outcome.exit_code == 0, outcome.output
    result = Image(files[1])
    assert_allclose(result, restored(SMORE(**quick), thick), atol=1e-3)
    assert_allclose(result.affine[:3], np.column_stack([np.eye(3), [0, 0, -1]]))


@pytest.mark.parametrize(
    "bad",
    [
        {"max_time": 0},
        {"max_time": np.nan},
        {"max_epochs": 0},
        {"slice_thickness": -1},
        {"slice_thickness": 3000},
        {"slice_profile": "round"},
        {"n_stages": 3},
        {"n_orientations": 9},
        {"burst_power": -1},
        {"correct_bias": "yes"},
        {"init_from": "model.skops"},
        {"device": "tpu"},
    ],
)
def test_bad_parameters_are_named(bad, tissue, thicken):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SMORE(**bad).fit([thicken(tissue(8, 8, 9))])


def test_a_real_scan_gains_on_interpolation(data, thicken):
    sharp = np.asarray(Image(data / "brain_mri_sr" / "chris_t1.nii.gz"), float)
    sharp = sharp[40:80, 100:140, 100:145]
    thick = thicken(sharp)
    assert gain(restored(SMORE(**SMALL), thick), thick, sharp) > 1
