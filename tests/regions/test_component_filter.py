import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from segestimators import ComponentFilter, Image, LabelMap


def run(labels, /, spacing=None, **parameters):
    X = [labels if isinstance(labels, LabelMap) else LabelMap(labels, spacing=spacing)]
    return np.asarray(ComponentFilter(**parameters).fit(X).predict(X)[0])


ROW = [[1, 0, 1, 1, 0, 1, 1, 1, 0, 2, 0]]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, [0, 0, 0, 0, 0, 1, 1, 1, 0, 2, 0]),
        ({"min_size": 0.02, "spacing": 0.1}, [0, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0]),
        ({"max_size": 0.02, "spacing": 0.1}, [1, 0, 1, 1, 0, 0, 0, 0, 0, 2, 0]),
        ({"keep_largest": 2}, [0, 0, 1, 1, 0, 1, 1, 1, 0, 2, 0]),
        ({"keep_largest": True, "max_size": 2}, [0, 0, 1, 1, 0, 0, 0, 0, 0, 2, 0]),
        ({"remove_border": True}, [0, 0, 1, 1, 0, 1, 1, 1, 0, 2, 0]),
        ({"min_size": 9, "labels": [2]}, [1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0]),
    ],
)
def test_criteria(parameters, expected):
    assert run(ROW, **parameters)[0].tolist() == expected


def test_nested_islands_take_the_label_around_them():
    labels = np.pad(np.pad([[7]], 1, constant_values=2**30), 2, constant_values=5)
    assert_array_equal(run(labels, min_size=10), 5)
    assert_array_equal(run(labels, min_size=10, absorb=False), np.where(labels == 5, 5, 0))


def test_the_largest_physical_contact_wins():
    labels = np.array([[1, 1, 1, 1, 1], [2, 2, 9, 2, 2], [1, 1, 1, 1, 1]])
    assert run(labels, (1, 3), min_size=4)[1, 2] == 1
    assert run(labels, (3, 1), min_size=4)[1, 2] == 2


def test_outside_the_mask_has_no_vote():
    labels = np.pad([[4, 4, 4, 9]], 1)
    masked = LabelMap(labels, like=Image(labels, mask=labels > 0))
    assert run(masked, min_size=2)[1, 4] == 4


def test_a_border_object_is_not_handed_to_its_neighbour():
    labels = np.pad(np.full((3, 3), 2), 1)
    labels[0:3, 2] = 1
    assert_array_equal(run(labels, remove_border=True), labels * (labels == 2))


@pytest.mark.parametrize("shape", [(30, 30), (10, 11, 12)])
def test_keeping_the_largest_leaves_one_piece_each_and_no_hole(shape):
    labels = np.random.default_rng(0).integers(1, 6, shape)
    cleaned = run(labels, keep_largest=True, connectivity=1)
    assert cleaned.min() > 0
    for label in range(1, 6):
        pieces, _ = ndimage.label(labels == label)
        assert_array_equal(cleaned[pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()], label)
        assert ndimage.label(cleaned == label)[1] == 1


def test_nothing_may_remain():
    assert not run([[1, 2], [3, 4]], min_size=2).any()
    assert not run(np.zeros((3, 3))).any()


@pytest.mark.parametrize(
    "parameters", [{"min_size": -1}, {"min_size": 3, "max_size": 2}, {"keep_largest": 0.5}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        run(ROW, **parameters)
