import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from segestimators import instance_f1


@pytest.mark.parametrize("iou", [0, 0.1, 0.25, 0.5, 0.75, 1])
@pytest.mark.parametrize("seed", range(4))
def test_matching_is_the_best_one_to_one(iou, seed):
    rng = np.random.default_rng(seed)
    ids = [0, *rng.choice(2**40, 25)]
    truth, guess = (np.repeat(rng.choice(ids, 60), rng.integers(2, 6, 60))[:120] for _ in "ab")
    true, found = (np.equal.outer(np.setdiff1d(labels, 0), labels) for labels in (truth, guess))
    shared = (true[:, None] & found).sum(-1)
    allowed = (shared > 0) & (shared / (true[:, None] | found).sum(-1) >= iou)
    n_matches = allowed[linear_sum_assignment(allowed, maximize=True)].sum()
    expected = 2 * n_matches / (len(true) + len(found))
    assert instance_f1([truth[None]], [guess[None]], iou=iou) == pytest.approx(expected)


def test_an_object_split_in_halves_matches_once():
    assert instance_f1([np.array([[1, 1, 1, 1]])], [np.array([[5, 5, 6, 6]])]) == 2 / 3


def test_the_largest_overlap_is_given_up_for_two_matches():
    truth, guess = np.array([[1] * 6 + [2] * 2]), np.array([[1] * 2 + [2] * 6])
    assert instance_f1([truth], [guess], iou=0.3) == 1


def test_empty_maps_and_unlabelled_objects():
    empty, full = np.zeros((2, 2), int), np.ones((2, 2), int)
    pairs = [(empty, empty), (empty, full), (full, empty), (full, full)]
    assert [instance_f1([truth], [guess]) for truth, guess in pairs] == [1, 0, 0, 1]
    assert instance_f1([np.array([[1, -1, -1, -1]])], [np.array([[3, 3, 3, 4]])]) == 1
    with pytest.raises(ValueError, match="iou must be a number from 0 to 1"):
        instance_f1([full], [full], iou=50)


def test_many_objects_need_no_dense_table():
    truth = np.arange(1, 90_001).reshape(300, 300)
    assert instance_f1([truth], [np.where(truth % 2, truth.T, 0)]) == pytest.approx(2 / 3)
