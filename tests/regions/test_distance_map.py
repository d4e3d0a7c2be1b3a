import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from segestimators import DistanceMap, LabelMap


def measure(labels, spacing=None, **parameters):
    (result,) = DistanceMap(**parameters).fit_transform([LabelMap(labels, spacing=spacing)])
    return np.asarray(result)[..., 0]


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((31, 70), 1), ((1, 40), 2), ((40, 1), 2), ((9, 14, 11), (2.5, 0.4, 0.7)), ((1, 9, 9), 1e-6)],
)
@pytest.mark.parametrize("smoothness", [0, 2])
def test_each_label_matches_scipy(shape, spacing, smoothness):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), smoothness)
    labels = np.array([0, 614454277, 8, 0])[np.digitize(noise, np.quantile(noise, [0.3, 0.6, 0.9]))]
    expected = sum(
        ndimage.distance_transform_edt(labels == label, spacing) for label in np.unique(labels)
    )
    assert_allclose(measure(labels, spacing), expected * (labels > 0), rtol=1e-5)
    assert_allclose(measure(labels, spacing, side="outside"), expected * (labels == 0), rtol=1e-5)
    signed = np.where(labels > 0, -expected, expected)
    assert_allclose(measure(labels, spacing, side="signed"), signed, rtol=1e-5)


def test_a_uniform_image_gets_its_diagonal_unless_the_border_is_closed():
    assert_allclose(measure(np.ones((3, 4))), 5)
    assert_allclose(measure(np.zeros((3, 4))), 0)
    assert measure(np.ones((3, 4)), closed_border=True)[1].tolist() == [1, 2, 2, 1]


def test_an_axis_of_length_one_has_no_border():
    assert measure(np.ones((1, 5, 5)), closed_border=True)[0, 2].tolist() == [1, 2, 3, 2, 1]


def test_an_unknown_side_is_refused():
    with pytest.raises(ValueError, match="'signed'"):
        DistanceMap("both").fit([np.eye(3)])
