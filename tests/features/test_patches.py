from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from segestimators import FeatureExtractor, Image
from segestimators.features import ScaleSpace


def patches(image, sigma):
    return np.asarray(FeatureExtractor(sigma, "patch", normalize=None).fit_transform([image])[0])


@pytest.mark.parametrize(("shape", "width"), [((9, 11), 5), ((1, 3), 5), ((5, 6, 7), 3)])
def test_at_one_voxel_a_patch_is_the_window(shape, width):
    values = np.random.default_rng(0).random(shape, np.float32)
    windows = sliding_window_view(np.pad(values, width // 2, "symmetric"), (width,) * len(shape))
    assert_array_equal(patches(Image(values, spacing=0.3), 0.3), windows.reshape(*shape, -1))


@pytest.mark.parametrize("seed", range(4))
def test_neighbours_match_scipys_interpolation_on_any_grid_and_rows(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * [0.7, -1, 3]
    values, offsets = rng.random((9, 7, 5), np.float32), rng.normal(0, 10**seed / 3, (4, 3))
    block = ScaleSpace(values, Image(values, affine=affine).grid, slice(2, 5))
    for offset, found in zip(offsets, block.neighbours(offsets), strict=True):
        at = np.indices(values.shape).T + np.linalg.inv(affine[:3, :3]) @ offset
        expected = ndimage.map_coordinates(values, at.T, order=1, mode="reflect")
        assert_allclose(found, expected[2:5], atol=2e-4)


def test_samples_lie_sigma_apart_in_the_world():
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("zx", [70, 10], degrees=True).as_matrix() * [1, -2, 3]
    slope = np.array([3, -1, 2])
    ramp = np.tensordot(slope @ affine[:3, :3], np.indices((21, 15, 11)), 1)
    expected = ramp[10, 7, 5] + 2.5 * np.array(list(product([-1, 0, 1], repeat=3))) @ slope
    assert_allclose(patches(Image(ramp, affine=affine), 2.5)[10, 7, 5], expected, atol=1e-2)


def test_storage_order_does_not_matter():
    values = np.random.default_rng(0).random((8, 9, 10))
    turned = [[0, 0, -1, 7], [2, 0, 0, 0], [0, 0.5, 0, 0], [0, 0, 0, 1]]
    first = patches(Image(values, spacing=(1, 2, 0.5)), [0.5, 1.7])
    second = patches(Image(values[::-1].transpose(1, 2, 0), affine=turned), [0.5, 1.7])
    assert_allclose(second.transpose(2, 0, 1, 3)[::-1], first, atol=1e-5)


def test_coarse_patches_do_not_alias_fine_stripes():
    stripes = np.indices((40, 40))[0] % 2
    assert_allclose(patches(stripes, 4)[20, 20], 0.5, atol=0.01)
