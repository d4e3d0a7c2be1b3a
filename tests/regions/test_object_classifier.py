import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

from segestimators import Image, LabelMap, ObjectClassifier
from segestimators.core import Grid
from segestimators.regions._object_features import object_features
from segestimators.regions._objects import Objects

DISC, BAR, RING = 3, 2035, 614454277


def shapes(seed, spacing=(1, 1)):
    """Return a row of twelve objects of random size and angle, and their classes."""
    rng = np.random.default_rng(seed)
    y, x = np.meshgrid(*(np.arange(-15, 15, step) for step in spacing), indexing="ij")
    masks, classes = [], rng.permutation([DISC, BAR, RING] * 4)
    for kind in classes:
        radius, angle = rng.uniform(8, 13), rng.uniform(0, np.pi)
        hollow = {DISC: 0, BAR: 0, RING: radius / 2}[kind]
        mask = (np.hypot(x, y) < radius) & (np.hypot(x, y) >= hollow)
        masks.append(mask & ((kind != BAR) | (abs(x * np.cos(angle) + y * np.sin(angle)) < 3)))
    objects = np.hstack([mask * number for number, mask in enumerate(masks, 1)])
    return LabelMap(objects, spacing=spacing), np.r_[0, classes][objects]


def digits(rows):
    """Return a page on which each cell's ink is one object, and its digits plus 1."""
    data = load_digits()
    ink = np.hstack(np.pad(data.images[rows], ((0, 0), (1, 1), (1, 1))))
    objects = (ink > 4) * (np.arange(ink.shape[1]) // 10 + 1)
    return LabelMap(objects, like=Image(ink)), np.r_[0, data.target[rows] + 1][objects]


def nearest(**parameters):
    return ObjectClassifier(KNeighborsClassifier(1), **parameters)


@pytest.mark.parametrize("features", ["measurements", ["elongation", "compactness"], "zoning"])
def test_shapes_are_recognised_at_another_voxel_size(features):
    X, y = zip(shapes(0), shapes(1), shapes(2), strict=True)
    objects, truth = shapes(3, spacing=(1, 0.5))
    assert_array_equal(nearest(features=features).fit(X, y).predict([objects])[0], truth)


@pytest.mark.parametrize(("features", "least"), [("zoning", 0.8), ("pixels", 0.92)])
def test_digits_are_read(features, least):
    objects, truth = digits(slice(600))
    model = nearest(features=features).fit([objects], [truth])
    (table,) = model.classify_objects([digits(slice(1000, 1200))[0]])
    assert np.mean(table["class"] - 1 == load_digits().target[1000:1200]) > least
    assert_array_equal(
        table.filter(like="probability").to_numpy().argmax(axis=1) + 1, table["class"]
    )


def test_blocks_average_over_a_physical_square_without_other_objects():
    labels = np.array([[1, 2], [1, 1], [0, 0]])
    channels = np.array([[[4, 100], [6, 8], [2, 2]]], np.float32)
    grid = Grid(labels.shape, spacing=(1, 2))
    row = object_features(Objects(labels), grid, channels, ["zoning", "pixels"], 2).iloc[0]
    assert_allclose(row, [0.5, 0, 0.5, 0.5, 1, 0, 2, 3])


def test_storage_order_does_not_change_the_features():
    rng = np.random.default_rng(0)
    labels, channels = rng.integers(3, size=(5, 7)), rng.random((1, 5, 7), np.float32)
    names, turn = ["zoning", "pixels", "box", "centroid"], [[0, 1, 0], [-2, 0, 12], [0, 0, 1]]
    plain = object_features(Objects(labels), Grid((5, 7), spacing=(1, 2)), channels, names, 3)
    turned = object_features(
        Objects(labels.T[::-1]), Grid((7, 5), affine=turn), channels[0].T[None, ::-1], names, 3
    )
    assert_allclose(turned, plain)


def test_objects_train_with_their_commonest_labelled_class():
    objects = np.array([[1, 1, 1, 2, 2, 3, 3, 3, 3, 4, 0]])
    marks = np.array([[0, 7, 0, 6, 5, -1, -1, -1, 8, -1, 9]])
    model = nearest(features="size").fit([objects], [marks])
    assert_array_equal(model.classes_, [0, 5, 8])
    assert_array_equal(model.predict([objects])[0], [[0, 0, 0, 5, 5, 8, 8, 8, 8, 5, 0]])


def test_a_mask_is_not_taken_for_one_object():
    objects = np.array([[1, 0, 2, 2, 2, 0, 3]])
    classes = np.array([[5, 0, 9, 9, 9, 0, 5]])
    model = nearest(features="size")
    with pytest.raises(ValueError, match=r"X\[0\] has one label.*ConnectedComponents"):
        model.fit([objects > 0] * 2, [classes, np.where(classes, 14 - classes, 0)])
    with pytest.raises(ValueError, match=r"X\[0\] has 1 label.*ConnectedComponents"):
        model.fit([objects], [classes]).predict([objects > 0])
    assert_array_equal(model.fit([classes], [classes]).predict([classes])[0], classes)


@pytest.mark.parametrize("classifier", [RidgeClassifier(), ExtraTreesClassifier(2)])
def test_an_image_without_objects(classifier):
    objects, truth = shapes(0)
    blank = np.zeros((5, 6), int)
    model = ObjectClassifier(classifier, features=["measurements", "zoning"])
    model.fit([objects, blank], [truth, blank])
    assert_array_equal(model.predict([blank])[0], blank)
    assert model.classify_objects([blank])[0].empty
    assert model.classifier_.random_state is not None
    assert classifier.random_state is None


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ObjectClassifier(LinearRegression()), "instance of a scikit-learn classifier"),
        (ObjectClassifier(RidgeClassifier), "instance of a scikit-learn classifier"),
        (nearest(features="colour"), "features must name"),
        (nearest(features=[]), "features must name"),
        (nearest(features="pixels"), r"X\[0\] has no image"),
        (nearest(grid_size=0), "grid_size"),
        (nearest(features="size"), "ConnectedComponents"),
    ],
)
def test_errors(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit([np.eye(5)], [np.eye(5)])
