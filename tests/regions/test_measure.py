import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special
from scipy.spatial.transform import Rotation
from skimage.measure import regionprops_table

from segestimators import FeatureMap, Image, LabelMap, measure_objects

SPACINGS = [(1, 1), (1, 0.3), (1, 1, 1), (1.5, 0.6, 0.6)]


def coordinates(radius, spacing):
    """Return voxel centres around an origin that lies off the grid, axes last."""
    lines = [np.arange(-radius - 0.37 * step, radius + step, step) for step in spacing]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def measure(mask, spacing=None):
    row = measure_objects(mask, spacing=spacing).loc[1]
    return row.rename({"surface": "perimeter", "sphericity": "circularity"})


def blobs(shape, seed=0):
    rng = np.random.default_rng(seed)
    labels = ndimage.label(ndimage.gaussian_filter(rng.normal(size=shape), 1) > 0.15)[0]
    return labels, rng.normal(100, 10, shape)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_ball_has_its_closed_forms(spacing):
    radius, ndim = 12, len(spacing)
    row = measure(np.linalg.norm(coordinates(13, spacing), axis=-1) < radius, spacing)
    size = np.pi * radius**2 if ndim == 2 else 4 / 3 * np.pi * radius**3
    assert_allclose(row[["size", "perimeter"]], [size, ndim * size / radius], rtol=0.02)
    assert_allclose(row[["major_axis", "minor_axis"]], 2 * radius, rtol=0.02)
    assert_allclose(row[["compactness", "elongation"]], 1, rtol=0.02)
    assert 0.96 < row["circularity"] <= 1
    assert row["tortuosity"] == 1


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.4)])
@pytest.mark.parametrize("angle", [0, 0.1, 0.4, np.pi / 4])
def test_perimeters_converge_at_any_angle(spacing, angle):
    turn = Rotation.from_euler("z", angle).as_matrix()[:2, :2]
    for scale, tolerance in ((8, 0.04), (64, 0.008)):
        x, y = np.moveaxis(coordinates(2.3 * scale, spacing) @ turn / scale, -1, 0)
        shapes = {
            12 * scale: (abs(x) < 2) & (abs(y) < 1),
            8 * scale * special.ellipe(0.75): np.hypot(x / 2, y) < 1,
            6 * np.pi * scale: abs(np.hypot(x, y) - 1.5) < 0.5,
        }
        for expected, mask in shapes.items():
            found = measure_objects(mask, spacing=spacing, measurements="perimeter")
            assert_allclose(found["perimeter"], expected, rtol=tolerance)


@pytest.mark.parametrize("turn", [(0, 0, 0), (0.3, 0.5, 0.2)])
def test_the_surface_of_a_cube(turn):
    spacing = (1.25, 0.8, 1)
    points = coordinates(35, spacing) @ Rotation.from_rotvec(turn).as_matrix()
    found = measure_objects(abs(points).max(axis=-1) < 20, spacing=spacing, measurements="surface")
    assert_allclose(found["surface"], 6 * 40**2, rtol=0.035)


def test_the_moments_of_a_box_are_exact():
    labels = np.zeros((9, 12, 20), int)
    labels[1:3, 2:10, 4:20] = 1
    row = measure(labels, (2, 0.5, 0.75))
    assert row["size"] == 4 * 4 * 12
    assert_allclose(row[["centroid_0", "centroid_1", "centroid_2"]], [3, 2.75, 8.625])
    assert_allclose(row[["box_length_0", "box_length_1", "box_length_2"]], [4, 4, 12])
    assert_allclose(row["elongation"], 3)
    assert_allclose(measure(np.ones((7, 7)))["compactness"], 3 / np.pi)


def test_many_small_discs_under_one_label_are_not_smoothed_as_one_large_one():
    disc = np.linalg.norm(coordinates(6, (1, 1)), axis=-1) < 5
    field = measure_objects(np.tile(disc, (20, 20)), measurements="perimeter")
    assert_allclose(field["perimeter"], 400 * measure(disc)["perimeter"], rtol=0.002)


def test_thin_objects_keep_both_sides():
    assert_allclose(measure(np.ones((1, 100)))["perimeter"], 202, rtol=0.02)
    assert_allclose(measure(np.eye(100))["perimeter"], 200 * np.sqrt(2), rtol=0.02)
    assert_allclose(measure(np.ones((1, 1)), (2, 3))["perimeter"], 10, rtol=1e-6)
    assert np.isfinite(measure(np.indices((9, 9)).sum(axis=0) % 2)).all()


@pytest.mark.parametrize("spacing", [(1, 1), (1, 0.4), (1, 0.7, 1)])
def test_tortuosity_of_thin_curves(spacing):
    points = coordinates(62, spacing[:2])
    x, y = points[..., 0], points[..., 1]
    shapes = {
        1: abs(0.3 * x + y) < 1,
        np.pi / 2: (abs(np.hypot(x, y) - 60) < 0.8) & (y > 0),
        np.sqrt(2): abs(abs(x) + y) < 1,
    }
    for expected, mask in shapes.items():
        mask = mask if len(spacing) == 2 else np.stack([mask, mask], axis=-1)
        found = measure_objects(mask, spacing=spacing, measurements="tortuosity")
        assert_allclose(found["tortuosity"], expected, rtol=0.025)


def test_tortuosity_of_a_helix_and_of_the_longest_piece():
    angles = np.linspace(0, 4 * np.pi, 2000)
    points = np.rint([16 + 15 * np.cos(angles), 16 + 15 * np.sin(angles), 5 * angles]).astype(int)
    labels = np.zeros((33, 33, 64), int)
    labels[tuple(points)] = labels[0, 0, :9] = 1
    assert_allclose(measure(labels)["tortuosity"], np.hypot(15, 5) / 5, rtol=0.03)


@pytest.mark.parametrize(("shape", "spacing"), [((40, 50), (0.5, 2)), ((14, 15, 16), (2, 1, 0.5))])
def test_against_scikit_image(shape, spacing):
    labels, image = blobs(shape)
    ours = measure_objects(labels, image, spacing=spacing)
    statistics = [f"intensity_{name}" for name in ("mean", "min", "max")]
    theirs = regionprops_table(
        labels, image, ["label", "area", "centroid", "bbox", *statistics], spacing=spacing
    )
    assert_array_equal(ours.index, theirs["label"])
    pairs = {"size": "area"} | {name: name for name in statistics}
    for axis in range(len(shape)):
        pairs[f"centroid_{axis}"] = f"centroid-{axis}"
        pairs[f"box_start_{axis}"] = f"bbox-{axis}"
        pairs[f"box_stop_{axis}"] = f"bbox-{axis + len(shape)}"
    for name, their_name in pairs.items():
        assert_allclose(ours[name], theirs[their_name])
    assert_allclose(ours["intensity_std"], [image[labels == i].std() for i in ours.index])


def test_touching_objects_and_huge_ids_measure_as_if_alone():
    rng = np.random.default_rng(0)
    ids = np.array([-1, 0, 8, 2035, 614454277, 2**40])
    labels = ids[np.kron(rng.integers(6, size=(5, 6)), np.ones((3, 2), int))]
    table = measure_objects(labels)
    assert_array_equal(table.index, ids[2:])
    for label, row in table.iterrows():
        assert_allclose(row, measure(labels == label))


def test_storage_order_changes_only_the_box():
    labels, image = blobs((12, 13, 14))
    affine = np.diag([0.8, 1.25, 2, 1])
    turn = np.eye(4)[[2, 1, 0, 3]]
    turn[2] = -1, 0, 0, 13
    turned = LabelMap(labels.T[::-1], affine=affine @ turn)
    expected = measure_objects(labels, Image(image, affine=affine))
    assert_allclose(measure_objects(turned, Image(image, affine=affine)), expected)
    unboxed = [name for name in expected if not name.startswith("box")]
    assert_allclose(measure_objects(turned, image.T[::-1])[unboxed], expected[unboxed], rtol=1e-5)


def test_a_given_spacing_keeps_flipped_labels_on_their_image():
    labels = LabelMap([[0, 0], [0, 0], [1, 1]], affine=[[-1, 0, 2], [0, 1, 0], [0, 0, 1]])
    image = Image(np.arange(6).reshape(3, 2), affine=np.eye(3))
    row = measure_objects(labels, image, spacing=2).loc[1]
    assert row[["size", "intensity_mean"]].tolist() == [8, 0.5]


def test_a_sheared_grid_is_measured_in_the_world():
    affine = np.array([[1, 0.5, 0], [0, 0.8, 0], [0, 0, 1]])
    points = (np.moveaxis(np.indices((70, 70)), 0, -1) - 35) @ affine[:2, :2].T
    row = measure(LabelMap(np.linalg.norm(points, axis=-1) < 20, affine=affine))
    assert_allclose(row[["size", "perimeter", "elongation"]], [400 * np.pi, 40 * np.pi, 1], 0.04)


def test_the_source_image_its_channels_and_its_mask():
    colour = np.arange(24.0).reshape(2, 4, 3)
    colour[:, 3] = np.nan
    image = Image(colour, channel_axis=-1, spacing=2, mask=np.isfinite(colour[..., 0]))
    table = measure_objects(LabelMap(np.ones((2, 4)), like=image))
    assert table.loc[1, ["size", "intensity_mean_c0", "intensity_max_c2"]].tolist() == [24, 9, 20]
    pd.testing.assert_frame_equal(table, measure_objects(np.ones((2, 4)), image))


def test_no_objects_give_the_same_columns():
    empty, full = (measure_objects(np.full((5, 6), n), np.ones((5, 6))) for n in (0, 1))
    assert empty.empty
    assert empty.dtypes.equals(full.dtypes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measurements": "surface"}, "not a measurement of 2-D"),
        ({"measurements": "intensity"}, "needs an image"),
        ({"image": np.ones((6, 6))}, "has shape"),
        ({"image": np.full((5, 6), np.nan)}, "NaN"),
        ({"spacing": (1, 2, 3)}, "spacing must be"),
        ({"labels": [np.eye(3), np.eye(3)]}, "one at a time"),
        ({"labels": FeatureMap.lazy(list, like=Image(np.eye(3)))}, "got a FeatureMap"),
        ({"labels": [LabelMap(np.eye(3))]}, "one at a time"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        measure_objects(**{"labels": np.ones((5, 6)), **arguments})
