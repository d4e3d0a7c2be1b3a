import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from segestimators import Image, LabelMap, Morphology


def run(labels, /, *arguments, spacing=None, **parameters):
    X = [LabelMap(labels, spacing=spacing)]
    return np.asarray(Morphology(*arguments, **parameters).fit(X).predict(X)[0])


def blobs(shape, seed):
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.random((5, *shape)), (0, *[2] * len(shape)))
    return np.array([0, 0, 8, 2035, 614454277])[fields.argmax(axis=0)] * (rng.random(shape) > 0.02)


def footprint_of(element, radius, spacing):
    reach = [int(radius / step) for step in spacing]
    offsets = np.stack(np.mgrid[tuple(slice(-n, n + 1) for n in reach)], axis=-1) * spacing
    return {
        "ball": np.linalg.norm(offsets, axis=-1) <= radius,
        "box": np.ones(offsets.shape[:-1], bool),
        "cross": np.count_nonzero(offsets, axis=-1) <= 1,
    }[element]


def label_by_label(labels, operation, footprint, spacing):
    def erode(mask):
        return ndimage.binary_erosion(mask, footprint, border_value=1)

    def dilate(mask):
        return ndimage.binary_dilation(mask, footprint)

    def close(mask):
        return erode(dilate(np.pad(mask, 6, mode="edge")))[(slice(6, -6),) * mask.ndim]

    apply = {"erosion": erode, "dilation": dilate, "closing": close}.get(
        operation, lambda mask: dilate(erode(mask))
    )
    result, best = np.zeros_like(labels), np.full(labels.shape, np.inf)
    for label in np.unique(labels)[1:]:
        distances = ndimage.distance_transform_edt(labels != label, spacing).round(6)
        wins = apply(labels == label) & (distances < best)
        result[wins], best[wins] = label, distances[wins]
    return result


@pytest.mark.parametrize("operation", ["erosion", "dilation", "opening", "closing"])
@pytest.mark.parametrize("element", ["ball", "box", "cross", "lopsided"])
@pytest.mark.parametrize(
    ("shape", "spacing", "radius"),
    [((40, 45), (1, 1), 3), ((14, 15, 16), (1, 1, 1), 2), ((8, 20, 18), (2, 0.5, 0.75), 2)],
)
def test_operations_match_a_loop_over_labels(operation, element, shape, spacing, radius):
    labels = blobs(shape, seed=len(operation))
    if element == "lopsided":
        element = footprint = np.zeros((3,) * (len(shape) - 1) + (5,), bool)
        footprint[..., 1, 2:] = footprint[(0,) * len(shape)] = True
    else:
        footprint = footprint_of(element, radius, spacing)
    found = run(labels, operation, radius, element=element, spacing=spacing)
    assert_array_equal(found, label_by_label(labels, operation, footprint, spacing))


def test_the_default_radius_is_one_voxel_in_any_unit():
    labels = blobs((20, 20), 0)
    assert_array_equal(run(labels, "erosion", spacing=np.float32(3e-4)), run(labels, "erosion", 1))
    assert_array_equal(run(labels, "dilation", 0.3, spacing=0.1), run(labels, "dilation", 3))


def test_the_default_radius_also_acts_on_a_cohorts_coarser_images():
    labels = blobs((20, 20), 0)
    X = [LabelMap(labels, spacing=step) for step in (0.98, 1, 1.02)]
    for eroded in Morphology("erosion").fit_transform(X):
        assert_array_equal(eroded, run(labels, "erosion", 1))


def test_closing_does_not_pull_an_object_to_the_edge():
    labels = np.pad(np.ones((5, 9), int), 1)
    assert_array_equal(run(labels, "closing", 3), labels)


def test_holes_go_to_the_innermost_label():
    labels = np.pad(np.pad(np.pad([[0]], 1, constant_values=9), 1), 1, constant_values=4)
    assert_array_equal(run(labels, "fill_holes"), np.pad(np.full((3, 3), 9), 2, constant_values=4))
    small_only = run(labels, "fill_holes", max_hole_size=0.25, spacing=0.5)
    assert small_only[3].tolist() == [4, 0, 9, 9, 9, 0, 4]
    assert run(labels, "fill_holes", labels=[4])[3].tolist() == [4, 4, 9, 4, 9, 4, 4]


@pytest.mark.parametrize("shape", [(30, 30), (9, 10, 11)])
def test_filling_matches_scipy(shape):
    mask = np.random.default_rng(0).random(shape) < 0.7
    assert_array_equal(run(mask, "fill_holes"), ndimage.binary_fill_holes(mask))


def test_a_single_slice_has_holes_too():
    assert run(np.pad([[0]], 1, constant_values=1)[None], "fill_holes").all()


def test_only_chosen_labels_grow_and_only_inside_the_mask():
    like = Image(np.zeros((1, 7)), mask=[[0, 1, 1, 1, 1, 1, 1]])
    X = [LabelMap([[0, 0, 3, 5, -1, 0, 0]], like=like)]
    (grown,) = Morphology("dilation", 2, labels=3).fit_transform(X)
    assert np.asarray(grown).tolist() == [[0, 3, 3, 5, 3, 0, 0]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"operation": "erode"}, "'erosion'"),
        ({"operation": np.ones((3, 3))}, "operation must be"),
        ({"radius": -1}, "radius"),
        ({"radius": np.nan}, "radius"),
        ({"radius": 500}, r"X\[0\].*physical units"),
        ({"radius": 2, "spacing": 10}, "nothing would change"),
        ({"element": "disk"}, "'ball'"),
        ({"element": np.ones((2, 2))}, "odd lengths"),
        ({"element": np.ones((3, 3, 3))}, "2-D boolean"),
        ({"labels": [0]}, "positive"),
    ],
)
def test_bad_parameters_are_explained(parameters, message):
    with pytest.raises(ValueError, match=message):
        run(np.eye(5), **parameters)
