import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from segestimators import (
    LabelMap,
    evaluate,
    hausdorff_distance,
    mean_surface_distance,
    surface_dice,
)

IDS = np.array([0, 8, 2035, 614454277])
NAMES = ["hausdorff", "hd95", "mean_surface_distance", "surface_dice@1.7"]
EMPTY, FULL = np.zeros((3, 4), int), np.ones((3, 4), int)


def blobs(shape, seed):
    """Two maps that touch the border, and differ by near misses and by far-off specks."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, 4, *shape)), [0, 0, *[3] * len(shape)])
    truth, guess = fields[0].argmax(0), (fields[0] + 0.4 * fields[1]).argmax(0)
    guess.flat[rng.integers(guess.size, size=12)] = rng.integers(4, size=12)
    for labels in (truth, guess):
        labels.flat[:4] = range(4)
    return IDS[truth], IDS[guess]


def scores(truth, guess, **options):
    return evaluate([truth], [guess], metrics=NAMES, **options)[NAMES].to_numpy()


def brute_force(truth, guess, axes):
    points = [np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ axes.T for mask in (truth, guess)]
    table = cdist(*points)
    directed = table.min(0), table.min(1)
    pooled = np.concatenate(directed)
    hd95 = max(np.percentile(distances, 95) for distances in directed)
    return pooled.max(), hd95, pooled.mean(), np.mean(pooled <= 1.7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((50, 60), np.eye(2)),
        ((2, 70), np.diag([0.01, 3])),
        ((14, 12, 26), np.diag([0.4, 0.4, 1.4])),
        ((3, 30, 30), np.diag([50, 0.3, 0.3])),
        ((14, 12, 26), np.array([[0, -1, 0.6], [0.5, 0.2, 0], [0, 0, 2]])),
    ],
)
def test_distances_match_brute_force(shape, axes, seed):
    truth, guess = blobs(shape, seed)
    affine = np.eye(len(shape) + 1)
    affine[:-1, :-1] = axes
    expected = np.array([brute_force(truth == label, guess == label, axes) for label in IDS])
    assert scores(LabelMap(truth, affine=affine), guess) == pytest.approx(expected[1:])
    located = LabelMap(guess, affine=affine)
    assert scores(truth, located, labels=IDS[::-1]) == pytest.approx(expected[::-1])


def test_functions_agree_with_monai():
    monai = pytest.importorskip("monai.metrics")
    import torch

    spacing = [0.5, 0.8, 2.0]
    truth, guess = blobs((14, 12, 26), 0)
    ours = [LabelMap(truth, spacing=spacing)], [guess]
    theirs = [torch.tensor(np.equal.outer(IDS, labels))[None] for labels in (guess, truth)]
    for found, expected in [
        (
            hausdorff_distance(*ours, average=None),
            monai.compute_hausdorff_distance(*theirs, spacing=spacing),
        ),
        (
            hausdorff_distance(*ours, percentile=95, average=None),
            monai.compute_hausdorff_distance(*theirs, percentile=95, spacing=spacing),
        ),
        (
            mean_surface_distance(*ours, average=None),
            monai.compute_average_surface_distance(*theirs, symmetric=True, spacing=spacing),
        ),
        (
            surface_dice(*ours, tolerance=1, average=None),
            monai.compute_surface_dice(*theirs, [1] * 3, spacing=spacing),
        ),
    ]:
        assert found.to_numpy() == pytest.approx(np.asarray(expected[0]), abs=1e-4)


@pytest.mark.parametrize("labels", [None, [1]])
@pytest.mark.parametrize(
    ("truth", "guess", "distance"),
    [(EMPTY, EMPTY, 0), (EMPTY, FULL, 10), (FULL, EMPTY, 10), (FULL, FULL, 0)],
)
def test_empty_maps(truth, guess, distance, labels):
    maps = [LabelMap(truth, spacing=2)], [guess]
    assert hausdorff_distance(*maps, labels=labels) == distance
    assert mean_surface_distance(*maps, labels=labels) == distance
    assert surface_dice(*maps, labels=labels) == (distance == 0)


def test_the_rim_of_an_unscored_area_is_no_surface():
    truth, guess = np.zeros((2, 40, 40), int)
    truth[10:30, 10:], guess[8:32, 10:] = 1, 1
    guess[:, 30:] = np.random.default_rng(0).integers(3, size=(40, 10))
    inside = np.broadcast_to(np.arange(40) < 30, (40, 40))
    # Each surface is a U. Its 40 voxels along the arms are 2 away, but for 2 x 2 true ones near the
    # base (0 and 1 away). The predicted base sticks out by 1 at each end, besides its corners.
    mean = (36 * 2 + 2 * 1 + 40 * 2 + 2 * 1) / (58 + 62)
    maps = [np.where(inside, truth, -1)], [guess]
    assert hausdorff_distance(*maps) == 2
    assert mean_surface_distance(*maps) == pytest.approx(mean)


def test_one_labelled_slice_scores_as_that_slice():
    truth, guess = blobs((30, 30), 0)
    sparse, volume = np.full((30, 30, 9), -1), np.zeros((30, 30, 9), int)
    sparse[..., 4], volume[..., 4] = truth, guess
    expected = scores(truth, guess)
    assert scores(LabelMap(sparse, spacing=(1, 1, 9)), volume) == pytest.approx(expected)
    assert scores(truth[..., None], guess[..., None]) == pytest.approx(expected)


def test_a_surface_hidden_in_an_unlabelled_band_lies_in_its_middle():
    truth, inside, beyond = np.zeros((3, 1, 40), int)
    truth[:, 8:32], truth[:, 12:28], inside[:, 9:29], beyond[:, 5:30] = -1, 1, 1, 1
    assert hausdorff_distance([truth], [inside]) == 0
    assert hausdorff_distance([truth], [beyond]) == 5


def test_scores_do_not_depend_on_the_order_of_axes():
    truth, guess = blobs((14, 12, 26), 1)
    truth[np.random.default_rng(0).random(truth.shape) < 0.3] = -1  # many ties for the nearest
    affine = np.diag([1.0, 1, 2, 1])
    turn = np.array([[0, 0, -1, 13], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    turned = LabelMap(truth.T[..., ::-1], affine=affine @ turn)
    guess = LabelMap(guess, affine=affine)
    assert scores(turned, guess) == pytest.approx(scores(LabelMap(truth, affine=affine), guess))


@pytest.mark.parametrize("size", [1e-3, np.float32(0.1), 250])
def test_the_default_tolerance_is_one_voxel(size):
    truth = np.pad(np.ones((6, 6), int), 3)
    assert surface_dice([LabelMap(truth, spacing=size)], [np.roll(truth, 1, 0)]) == 1
    assert surface_dice([LabelMap(truth, spacing=size)], [np.roll(truth, 2, 0)]) < 1


def test_a_single_voxel():
    assert hausdorff_distance([np.ones((1, 1))], [np.ones((1, 1))]) == 0


def test_bad_options():
    with pytest.raises(ValueError, match="percentile must be a number from 0 to 100"):
        hausdorff_distance([FULL], [FULL], percentile=101)
    with pytest.raises(ValueError, match="tolerance must be"):
        surface_dice([FULL], [FULL], tolerance=np.nan)
    with pytest.raises(ValueError, match="has spacing"):
        surface_dice([LabelMap(FULL, spacing=1)], [LabelMap(FULL, spacing=2)])
