"""What needs no torch: plans, patches, and the missing extra."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from segestimators import FCN, Image, PretrainedFeatures, SegNet, UNet
from segestimators.nets._inputs import Case
from segestimators.nets._patches import PatchSampler
from segestimators.nets._plan import plan_input, plan_mirror, plan_sizes


def test_constructing_imports_no_torch():
    code = (
        "import sys, segestimators.nets as n;"
        "[k.conformance_example().get_params() for k in"
        " (n.UNet, n.SegNet, n.FCN, n.NetSegmenter, n.PretrainedFeatures)];"
        "assert not {'torch', 'skorch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [UNet, SegNet, FCN, PretrainedFeatures])
def test_fit_names_the_missing_extra(kind, blobs, monkeypatch):
    monkeypatch.setitem(sys.modules, "skorch", None)
    with pytest.raises(ImportError, match=rf"{kind.__name__} needs the \[deep\] extra"):
        kind().fit(*blobs((16, 16)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_time", 0),
        ("max_time", np.nan),
        ("max_epochs", 2.5),
        ("overlap", 1),
        ("normalize", "z"),
        ("mixed_precision", "yes"),
        ("patience", 3),
    ],
)
def test_bad_parameters_are_named(name, value, blobs):
    with pytest.raises((ValueError, TypeError), match=name):
        UNet(**{name: value}).fit(*blobs((16, 16)))


def planner(ndim, spacing=None, **parameters):
    fitted = {"ndim_": ndim, "plan_": {"spacing": spacing}, "classes_": np.arange(3)}
    return SimpleNamespace(**UNet(**parameters).get_params(), **fitted)


def sizes(shape, spacing, device="cpu", **parameters):
    cases = [Case(None, np.broadcast_to(0, shape))]
    return plan_sizes(planner(len(shape), spacing, **parameters), cases, device, {})


def test_thick_slices_are_neither_filtered_nor_halved_until_the_others_catch_up():
    plan = sizes((256, 256, 20), (1, 1, 5), "cuda")
    assert plan["strides"][:4] == ((1, 1, 1), (2, 2, 1), (2, 2, 1), (2, 2, 2))
    assert plan["kernel_sizes"][:3] == ((3, 3, 1), (3, 3, 1), (3, 3, 3))


@pytest.mark.parametrize("seed", range(20))
def test_any_plan_is_consistent(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(np.exp(rng.uniform(0, 6, 2 + seed % 2)).astype(int))
    plan = sizes(shape, tuple(np.exp(rng.normal(size=len(shape)))))
    assert np.all(np.less_equal(plan["patch_size"], shape))
    assert not np.any(plan["patch_size"] % np.prod(plan["strides"], axis=0))
    assert plan["depth"] == len(plan["strides"]) == len(plan["kernel_sizes"])


@pytest.mark.parametrize(
    ("shape", "spacing", "expected"),
    [((104, 104, 6), (1, 1, 1), (3, 3, 3)), ((64, 64, 1), (4, 4, 1), (3, 3, 1))],
)
def test_thin_volumes_keep_their_in_plane_filters(shape, spacing, expected):
    assert set(sizes(shape, spacing)["kernel_sizes"]) == {expected}


def test_levels_can_be_spelt_out():
    plan = sizes((99, 99), (1, 1), strides=[1, (1, 4)], kernel_sizes=[5, (1, 3)])
    assert (plan["strides"], plan["kernel_sizes"]) == (((1, 1), (1, 4)), ((5, 5), (1, 3)))
    for wrong in ({"strides": 2}, {"strides": [2]}, {"kernel_sizes": [3]}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            sizes((99, 99), (1, 1), **wrong)


def test_a_short_budget_on_a_cpu_narrows_the_net():
    assert [sizes((99, 99), (1, 1), max_time=s)["width"] for s in (60, 600, None)] == [8, 16, 16]


def test_each_size_can_be_overridden():
    chosen = {"patch_size": (24, 40), "batch_size": 3, "depth": 2, "width": 5}
    assert sizes((99, 99), (1, 1), **chosen).items() >= chosen.items()
    with pytest.raises(ValueError, match="allow a depth of 4, not 6"):
        sizes((99, 99), (1, 1), patch_size=8, depth=6)
    with pytest.raises(ValueError, match="patch_size must be 1 or 2 positive integers"):
        sizes((99, 99), (1, 1), patch_size=(8, 8, 8))


def test_ct_keeps_its_units_and_spacing_is_in_world_order():
    swapped = np.diag([1, 1, 4.0, 1])[:, [2, 0, 1, 3]]
    air = np.full((6, 8, 8), -1000)
    assert plan_input(planner(3), [Image(air, affine=swapped)], {}) == {
        "normalize": "dataset",
        "spacing": (1, 1, 4),
    }
    assert plan_input(planner(3), [Image(-air)], {})["normalize"] == "image"


@pytest.mark.parametrize(
    ("columns", "shifts", "expected"),
    [
        ({1: (20, 28), 2: (32, 40)}, [0], (0,)),  # left and right
        ({1: (27, 30), 2: (30, 33)}, [-20, 0, 20], (0,)),  # the same, anywhere in the image
        ({1: (5, 15)}, [0], (0,)),  # only the left one is labelled
        ({1: (20, 40), 2: (27, 33)}, [-9, 9], (0, 1)),  # one inside the other
    ],
)
def test_no_mirroring_where_a_class_keeps_to_one_side(columns, shifts, expected):
    codes = np.zeros((20, 60), int)
    for code, (start, stop) in columns.items():
        codes[5:15, start:stop] = code
    cases = [Case(None, np.roll(codes, shift, axis=1)) for shift in shifts]
    assert plan_mirror(planner(2), cases, Image(codes)) == expected
    assert plan_mirror(planner(2, mirror=[1]), cases, Image(codes)) == (1,)
    assert plan_mirror(planner(2, mirror=False), cases, Image(codes)) == ()


def test_no_mirroring_where_two_wandering_classes_keep_their_order():
    cases = []
    for pair, large in [(5, 60), (80, 10), (20, 70), (65, 20)]:
        codes = np.zeros((20, 100), int)
        codes[5:15, pair : pair + 6], codes[5:15, large : large + 20] = [1, 1, 1, 2, 2, 2], 3
        cases.append(Case(None, codes))
    net = planner(2)
    net.classes_ = np.arange(4)
    assert plan_mirror(net, cases, Image(codes)) == (0,)


def draw(codes, spacing=(1, 1), strength=0, number=0, patch=None):
    plan = {"patch_size": patch or (16,) * codes.ndim, "batch_size": 300, "spacing": spacing}
    rng, case = np.random.default_rng(0), Case(np.float32(codes[None]), codes)
    return PatchSampler([case], np.arange(3), plan, rng).draw(rng, number, strength, ())


def test_a_class_of_one_voxel_is_sampled_as_often_as_a_large_one():
    codes = np.zeros((500, 500), np.int16)
    codes[0, 0], codes[300:330, 300:330] = 1, 2
    patches = draw(codes).codes
    for code in (1, 2):
        assert 0.1 < (patches == code).any(axis=(1, 2)).mean() < 0.25


def test_every_patch_holds_a_scribble_and_padding_has_no_label():
    codes = np.full((10, 400), -1, np.int16)
    codes[0, 0], codes[9, 200] = 2, 1
    crops = draw(codes)
    assert_array_equal((crops.codes >= 0).sum(axis=(1, 2)), 1)
    assert_array_equal(crops.channels[:, 0][crops.codes > 0], crops.codes[crops.codes > 0])


def test_warps_are_physical_and_spare_thick_slices():
    spacing = np.array([1, 1.9, 6])
    warps = draw(np.zeros((20, 20, 20), np.int16), spacing, 1, patch=(16, 8, 3)).warps
    physical = (spacing[:, None] * warps / spacing)[:, :2, :2]
    assert np.linalg.cond(physical).max() < 1.25  # the largest stretch, not the spacings' ratio
    assert physical[:, 0, 1].max() > 0.1
    assert_allclose(warps[:, 2] - [0, 0, 1], 0, atol=1e-12)


def test_a_thin_slab_is_warped_only_in_its_plane():
    crops = draw(np.zeros((20, 20, 2), np.int16), (1, 1, 1), strength=1, patch=(16, 16, 2))
    assert crops.codes.shape[-1] == 2
    assert np.abs(crops.bends[:, :2]).max() > 1


def test_warps_grow_more_frequent_as_the_images_repeat():
    codes = np.zeros((500, 500), np.int16)
    early, late = (draw(codes, strength=1, number=n).bends.any(axis=(1, 2, 3)) for n in (0, 999))
    assert early.mean() < 0.25 < 0.6 < late.mean()
