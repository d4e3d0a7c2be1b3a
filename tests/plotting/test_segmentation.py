import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

from segestimators import Image, LabelMap, make_phantoms, plot_segmentation


def test_labels_are_filled_and_the_truth_is_outlined():
    labels, truth = np.zeros((2, 6, 8), int)
    labels[1:3, 2:4], truth[4, 5] = 614454277, 1
    (axes,) = plot_segmentation(np.ones((6, 8, 3)), labels, truth, figure=Figure()).axes
    assert_array_equal(axes.images[1].get_array()[..., 3] > 0, labels > 0)
    corners = {tuple(point) for edge in axes.collections[0].get_segments() for point in edge}
    assert corners == {(4.5, 3.5), (5.5, 3.5), (4.5, 4.5), (5.5, 4.5)}
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["614454277", "truth"]


def test_a_volume_looks_the_same_in_any_axis_order():
    (values,), (labels,) = make_phantoms(1, (16, 18, 20))
    affine = np.diag([1.0, 2, 3, 1])
    turn = np.array([[0, 0, -1, 15], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    truth = LabelMap(np.asarray(labels), affine=affine)
    stored = Image(np.asarray(values).T[..., ::-1], affine=affine @ turn)
    first = plot_segmentation(Image(values, affine=affine), truth, index=(5, 6, 7), figure=Figure())
    second = plot_segmentation(stored, truth, index=(7, 6, 10), figure=Figure())
    assert [axes.get_aspect() for axes in first.axes] == pytest.approx([3 / 2, 3, 2])
    for ours, theirs in zip(first.axes, second.axes, strict=True):
        for layer in range(2):
            assert_array_equal(ours.images[layer].get_array(), theirs.images[layer].get_array())
