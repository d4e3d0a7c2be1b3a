import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import draw, measure

from segestimators import LabelMap, Skeletonizer, measure_skeleton


def skeleton(labels, spacing=None, **parameters):
    X = [LabelMap(labels, spacing=spacing)]
    return Skeletonizer(**parameters).fit(X).predict(X)[0]


def topology(mask):
    mask = np.pad(mask, 1)
    pieces = measure.label(mask, connectivity=mask.ndim).max()
    return pieces, ndimage.label(~mask)[1], measure.euler_number(mask, mask.ndim)


@pytest.mark.parametrize("shape", [(50, 60), (14, 15, 16), (1, 30, 30)])
@pytest.mark.parametrize("smoothness", [0, 1.2])
@pytest.mark.parametrize("length", [0, None, 1000])
def test_each_label_keeps_its_topology(shape, smoothness, length):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), smoothness)
    labels = np.array([8, 0, 614454277])[np.digitize(noise, np.quantile(noise, [0.3, 0.45]))]
    thin = np.asarray(skeleton(labels, min_branch_length=length))
    assert_array_equal(thin, labels * (thin > 0))
    for label in (8, 614454277):
        assert topology(thin == label) == topology(labels == label)


@pytest.mark.parametrize("width", [2, 3, 4, 6])
@pytest.mark.parametrize("axis", range(3))
def test_a_bar_of_any_width_becomes_its_axis(width, axis):
    bar = np.moveaxis(np.pad(np.ones((30, width, width)), 1), 0, axis)
    branches, junctions = measure_skeleton(skeleton(bar))
    assert junctions.empty
    assert 28 - width <= branches.length.item() <= 29
    assert abs(branches[f"start_{axis - 1 if axis else 2}"].item() - (width + 1) / 2) <= 0.5


def test_a_disc_becomes_little_more_than_its_centre():
    y, x = np.ogrid[-25:26, -25:26]
    assert np.abs(np.argwhere(skeleton(np.hypot(y, x) < 24)) - 25).max() <= 3


@pytest.mark.parametrize("axis", range(3))
def test_a_single_slice_is_thinned_like_a_picture(axis):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).random((80, 80)), 4) > 0.5
    found = skeleton(np.expand_dims(blobs, axis), np.insert([1.0, 1.0], axis, 0.1))
    assert_array_equal(np.squeeze(found), skeleton(blobs))


def test_thinning_follows_the_physical_shape():
    block = np.pad(np.ones((9, 15)), 1)
    assert np.ptp(np.argwhere(skeleton(block)), axis=0)[0] == 0
    assert np.ptp(np.argwhere(skeleton(block, (5, 1))), axis=0)[1] == 0


def test_pruning_is_in_physical_units_and_spares_the_main_line():
    comb = np.zeros((30, 41), int)
    comb[2], comb[2:7, 12], comb[2:25, 28] = 1, 1, 1
    for length, n_branches in [(0, 5), (1, 5), (3, 3), (100, 1)]:
        branches, junctions = measure_skeleton(skeleton(comb, 0.5, min_branch_length=length))
        assert (len(branches), len(junctions)) == (n_branches, n_branches // 2)
    assert branches.length.item() > 20


def test_bumps_on_a_thick_object_are_pruned_by_default():
    bar = np.pad(np.ones((15, 80), int), 5)
    bar[1:5, 30] = bar[20:24, 55] = 1
    assert len(measure_skeleton(skeleton(bar, min_branch_length=0)).junctions) == 2
    assert len(measure_skeleton(skeleton(bar)).junctions) == 0


@pytest.mark.parametrize("end", [(0, 60), (25, 60), (60, 60), (60, 11)])
def test_lengths_do_not_depend_on_direction(end):
    line = np.zeros((61, 61), int)
    line[draw.line(0, 0, *end)] = 3
    (branch,) = measure_skeleton(LabelMap(line, spacing=(0.5, 0.7))).branches.itertuples()
    assert_allclose([branch.length, branch.distance], np.hypot(0.5 * end[0], 0.7 * end[1]), 0.015)
    assert (branch.label, branch.n_tips) == (3, 2)


def test_a_ring_is_one_branch_without_tips():
    ring = np.zeros((45, 45), int)
    ring[draw.circle_perimeter(22, 22, 20)] = 1
    (branch,) = measure_skeleton(ring).branches.itertuples()
    assert (branch.n_tips, branch.distance) == (0, 0)
    assert_allclose(branch.length, 2 * np.pi * 20, rtol=0.02)


def test_positions_are_indices_into_the_stored_array():
    cross = np.zeros((9, 14, 20), int)
    cross[:, 4, 7] = cross[3, :, 7] = cross[3, 4] = 1
    affine = np.array([[0, 0, -2, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    branches, junctions = measure_skeleton(LabelMap(cross, affine=affine))
    assert_allclose(junctions.to_numpy(), [[1, 6, 3, 4, 7]])
    assert_allclose(sorted(branches.length), [3, 4, 5, 9, 14, 24])


def test_a_whole_list_of_results_is_refused():
    with pytest.raises(TypeError, match="one skeleton"):
        measure_skeleton(Skeletonizer().fit_transform([np.eye(5)]))


def test_an_empty_map_gives_empty_tables():
    branches, junctions = measure_skeleton(skeleton(np.zeros((4, 4))))
    assert (len(branches.length), len(junctions.n_branches)) == (0, 0)
