"""What needs no net: the merging of bursts, the slice model, and training patches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from segestimators import Image, fourier_burst_accumulation
from segestimators.superres._lines import acquisition, interpolation
from segestimators.superres._slice_model import SliceModel, estimate_thickness
from segestimators.superres._stack import Stack
from segestimators.superres._tasks import Patches, Task
from segestimators.superres._warm_start import adapted

NOISE = np.random.default_rng(0).random((40, 50))


@pytest.mark.parametrize("power", [0, 2, 11, np.inf])
def test_a_burst_of_copies_is_the_image(power):
    assert_allclose(fourier_burst_accumulation([NOISE] * 3, power=power), NOISE, atol=1e-5)
    assert not fourier_burst_accumulation([0 * NOISE] * 2, power=power).any()


@pytest.mark.parametrize(("power", "factor"), [(0, 1.5), (1, 5 / 3), (2, 1.8), (np.inf, 2)])
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_burst_weights_are_magnitudes_to_the_power(power, factor, scale):
    merged = fourier_burst_accumulation([scale * NOISE, 2 * scale * NOISE], power=power)
    assert_allclose(merged / scale, factor * NOISE, atol=1e-4)


def test_a_burst_recovers_waves_that_each_image_lacks():
    rows, columns = np.cos(np.indices((40, 40)) * np.pi / 2)
    merged = fourier_burst_accumulation([7 + rows, 7 + columns])
    assert_allclose(merged, 7 + rows + columns, atol=1e-4)


def test_a_burst_of_images_is_aligned_and_keeps_its_grid():
    colour, affine = np.stack([NOISE, NOISE**2, -NOISE], axis=-1), np.diag([2.0, 3, 1])
    first = Image(colour, affine=affine, channel_axis=-1)
    turned = Image(colour.swapaxes(0, 1), affine=affine[:, [1, 0, 2]], channel_axis=-1)
    merged = fourier_burst_accumulation([first, turned])
    assert_allclose(merged, colour, atol=1e-5)
    assert_array_equal(merged.affine, affine)


@pytest.mark.parametrize(
    ("images", "power", "message"),
    [
        ([], 1, "empty"),
        ([NOISE, NOISE[1:]], 1, r"X\[1\] has shape"),
        ([NOISE, np.dstack([NOISE] * 3)], 1, r"X\[1\] has 3 channel"),
        ([NOISE, NOISE * np.nan], 1, r"X\[1\] has 2000 NaN"),
        ([NOISE], -1, "power must be"),
        ([NOISE], np.nan, "power must be"),
    ],
)
def test_a_bad_burst_is_refused(images, power, message):
    with pytest.raises(ValueError, match=message):
        fourier_burst_accumulation(images, power=power)


def test_matrices_match_scipy():
    line, positions = NOISE[0], np.linspace(-0.4, 49.4, 77)
    expected = ndimage.map_coordinates(line, [positions], mode="reflect")
    assert_allclose(interpolation(positions, 50) @ line, expected, atol=1e-5)
    expected = ndimage.gaussian_filter1d(line, 4 / np.sqrt(8 * np.log(2)))[1::3]
    assert_allclose(acquisition(np.arange(1, 50, 3), 50, "gaussian", 4) @ line, expected, atol=1e-4)


def test_a_box_profile_averages_over_its_width():
    def wave(x):
        return np.cos(np.pi * 7 * (x + 0.5) / 50)

    positions = np.array([3.3, 20.0, 41.7])
    means = wave(positions[:, None] + np.linspace(-2.25, 2.25, 4001)).mean(axis=1)
    assert_allclose(acquisition(positions, 50, "box", 4.5) @ wave(np.arange(50)), means, atol=1e-3)


def test_only_an_aliased_task_sees_waves_too_fine_for_its_slices():
    wave, model = np.cos(np.pi * 24 * (np.arange(60) + 0.5) / 60), SliceModel("gaussian", 3, 3)
    positions = np.arange(1, 60, 3)
    assert np.ptp(model.matrix(positions, 60) @ wave) > 0.4
    assert np.ptp(model.matrix(positions, 60, aliased=False) @ wave) < 1e-5


@pytest.mark.parametrize(("thickness", "least", "most"), [(5, 5, 5), (7, 5, 5), (3, 2.3, 3.3)])
def test_gaps_are_found_but_no_overlap_is_assumed(tissue, thicken, thickness, least, most):
    stack = Stack.of(thicken(tissue(70, 70, 70), 5, thickness))
    assert least <= estimate_thickness(stack, "gaussian") <= most


def test_patches_come_from_inside_the_mask(tissue, thicken):
    mask = np.zeros((40, 40, 6), bool)
    mask[:12, :12] = True
    stack = Stack.of(thicken(tissue(40, 40, 18), mask=mask))
    patches = Patches(stack, Task(SliceModel("gaussian", 3, 3), 3, 3), 9, 20, seed=0)
    assert stack.inside[patches.centres].all()
    weights = patches.draw(np.random.default_rng(0), 0)[1][:, -1]
    assert weights[:, 4, 4].all()
    assert not weights.all()


def test_a_warm_start_interpolates_the_rows_of_another_ratio():
    ramp = np.float32([-1, 0, 1])
    earlier = {"tail.bias": ramp, "tail.weight": ramp.reshape(3, 1, 1, 1) * np.ones((4, 3, 3))}
    fresh = {"tail.bias": np.zeros(9), "tail.weight": np.zeros((9, 4, 3, 3))}
    weights = adapted(earlier, fresh, n_channels=1)
    assert_allclose(weights["tail.bias"][1::3], ramp, atol=0.01)
    assert_allclose(weights["tail.weight"][:, 2, 0, 1], weights["tail.bias"], atol=1e-6)


def test_a_burst_may_be_a_generator():
    image = np.random.default_rng(0).random((8, 8))
    assert_allclose(fourier_burst_accumulation(image for _ in range(2)), image, atol=1e-5)
