import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.pipeline import make_pipeline

from segestimators import (
    SVC,
    FeatureExtractor,
    GraphCutRefiner,
    Image,
    IntensityNormalizer,
    LabelMap,
    make_phantoms,
    sparse_labels,
)
from segestimators.core import as_image, check_samples, check_targets

VOLUME = np.arange(5 * 6 * 7, dtype=np.float32).reshape(5, 6, 7)


def labels_on(image, labels):
    return check_targets([labels], check_samples([image]))[0]


@pytest.mark.parametrize(
    ("shape", "spatial", "n_channels"),
    [
        ((8, 9), (8, 9), 1),
        ((8, 9, 3), (8, 9), 3),
        ((8, 9, 4), (8, 9), 4),
        ((8, 9, 5), (8, 9, 5), 1),
        ((8, 9, 5, 2), (8, 9, 5), 2),
    ],
)
def test_bare_shapes(shape, spatial, n_channels):
    image = as_image(np.zeros(shape))
    assert (image.shape, image.n_channels) == (spatial, n_channels)


@pytest.mark.parametrize("shape", [(3, 8, 9), (8, 9, 2), (8, 9, 1), (1, 8, 9)])
def test_ambiguous_shapes_ask_for_an_image(shape):
    with pytest.raises(ValueError, match=r"X\[1\].*channel_axis=None"):
        check_samples([np.zeros((8, 9)), np.zeros(shape)])
    assert Image(np.zeros(shape)).shape == shape


@pytest.mark.parametrize("container", [list, tuple, pd.Series, lambda x: np.fromiter(x, object)])
def test_containers(container):
    samples = check_samples(container([np.zeros((4, 5)), np.zeros((6, 7))]))
    assert [sample.shape for sample in samples] == [(4, 5), (6, 7)]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (VOLUME, r"\[X\] for one image, or list\(X\)"),
        (Image(VOLUME), r"lone Image. Pass \[X\]"),
        ("scan.nii.gz", r"Pass \[X\]"),
        (nibabel.Nifti1Image(VOLUME, np.eye(4)), r"Pass \[X\]"),
        (sitk.GetImageFromArray(VOLUME), r"Pass \[X\]"),
        ({"a": VOLUME}, "must be a list"),
        ([], "empty"),
        ([None], r"X\[0\].*NoneType"),
        ([VOLUME.astype(complex)], r"X\[0\].*complex"),
        ([np.zeros(5)], r"X\[0\].*2 or 3"),
        ([np.zeros((0, 5))], r"X\[0\].*non-empty"),
    ],
)
def test_bad_collections(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_samples(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": (1, 2)}, "spacing must be"),
        ({"spacing": 0}, "spacing must be"),
        ({"affine": np.eye(3)}, "4 rows"),
        ({"affine": np.diag([1, 0, 1, 1])}, "singular"),
        ({"affine": np.eye(4), "spacing": 2}, "contradicts"),
        ({"channel_axis": 3}, "no axis"),
        ({"seeds": np.zeros(VOLUME.shape)}, "sparse_labels"),
        ({"mask": np.ones((5, 6))}, "mask has shape"),
    ],
)
def test_bad_image_options(options, message):
    with pytest.raises(ValueError, match=message):
        Image(VOLUME, **options)


def test_images_are_immutable():
    values = VOLUME.copy()
    image = Image(values, spacing=(1, 2, 3))
    values[:] = 0
    image.affine[:] = 0
    assert_array_equal(image, VOLUME)
    assert_array_equal(image.affine, np.diag([1, 2, 3, 1]))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(image)[0] = 1
    with pytest.raises(AttributeError):
        image.spacing = (1, 1, 1)


def test_wrapping_an_image_keeps_its_geometry_and_channels():
    inner = Image(VOLUME, channel_axis=0, affine=[[0, 2, 5], [-3, 0, 6], [0, 0, 1]])
    outer = Image(inner, mask=np.ones((6, 7)))
    assert (outer.n_channels, outer.spacing) == (5, (3, 2))
    assert_array_equal(outer, np.moveaxis(VOLUME, 0, -1))
    assert_array_equal(Image(inner, spacing=1).affine, [[0, 1, 5], [-1, 0, 6], [0, 0, 1]])


def test_other_libraries_images_agree_with_nibabel(tmp_path):
    affine = np.array([[0, -2, 0, 9], [1.5, 0, 0, -4], [0, 0, 3, 1], [0, 0, 0, 1]])
    path = str(tmp_path / "scan.nii")
    nibabel.save(nibabel.Nifti1Image(VOLUME, affine), path)
    for sample in (path, nibabel.load(path), sitk.ReadImage(path)):
        assert_array_equal(labels_on(Image(VOLUME, affine=affine), sample), VOLUME)
    assert_array_equal(as_image(sitk.GetImageFromArray(VOLUME)), VOLUME)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [({"spacing": 0.2}, "no voxel size"), ({"affine": np.diag([-1, 1, 1, 1])}, "no orientation")],
)
def test_a_bare_array_is_refused_when_training_geometry_matters(geometry, message):
    with pytest.raises(ValueError, match=rf"X\[0\] has {message}"):
        FeatureExtractor().fit([Image(VOLUME, **geometry)]).transform([VOLUME])
    with pytest.warns(UserWarning, match="training images of FeatureExtractor had no"):
        FeatureExtractor().fit([VOLUME]).transform([Image(VOLUME, **geometry)])


@pytest.mark.parametrize("ids", [[0, 1, 2], [0, 3, 255]])
def test_labels_divided_by_255_are_refused(ids):
    with pytest.raises(ValueError, match="divided by 255"):
        LabelMap(np.float32([ids]) / 255)


def test_ants_images():
    ants = pytest.importorskip("ants")
    image = as_image(ants.from_numpy(VOLUME, origin=(1, 2, 3), spacing=(4, 5, 6)))
    assert_array_equal(image, VOLUME)
    assert_allclose(image.affine[:3], [[-4, 0, 0, -1], [0, -5, 0, -2], [0, 0, 6, 3]])


def test_nearly_whole_labels_are_rounded_and_others_refused():
    assert np.asarray(LabelMap([[0.9882, 2.0235, 7014.9999]])).tolist() == [[1, 2, 7015]]
    for value in (0.5, np.nan, -2):
        with pytest.raises(ValueError, match=rf"y\[0\].*{value}"):
            labels_on(np.zeros((1, 2)), np.array([[0, value]]))


@pytest.mark.parametrize("seed", range(12))
def test_labels_in_another_axis_order_are_reoriented(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] = np.c_[np.linalg.qr(rng.normal(size=(3, 3)))[0] * [1, 2, 3], rng.normal(size=3)]
    order = np.c_[rng.permutation(3), rng.choice([-1, 1], 3)]
    stored = nibabel.Nifti1Image(VOLUME, affine).as_reoriented(order)
    assert_array_equal(labels_on(Image(VOLUME, affine=affine), stored), VOLUME)


def test_origins_may_differ_only_by_rounding(tmp_path):
    image, affine = Image(VOLUME, affine=np.eye(4)), np.eye(4)
    affine[0, 3] = 5e-5
    assert_array_equal(labels_on(image, LabelMap(VOLUME, affine=affine)), VOLUME)
    affine[0, 3] = 5
    LabelMap(VOLUME, affine=affine).save(tmp_path / "far.nii")
    with pytest.raises(ValueError, match=r"far\.nii.* 5 physical units away"):
        labels_on(image, tmp_path / "far.nii")
    with pytest.raises(ValueError, match="has spacing"):
        labels_on(image, LabelMap(VOLUME, spacing=2))


def test_nothing_trains_outside_the_mask():
    labels = labels_on(Image(VOLUME, mask=VOLUME > 9), np.ones(VOLUME.shape, np.uint8))
    assert_array_equal(labels, np.where(VOLUME > 9, 1, -1))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_voxels_are_an_error_unless_masked(value):
    values = VOLUME.copy()
    values[1, 2, 3] = value
    with pytest.raises(ValueError, match=r"X\[0\] has 1 NaN.*\(1, 2, 3\)"):
        IntensityNormalizer().fit_transform([values])[0].compute()
    masked = Image(values, mask=np.isfinite(values))
    assert np.isfinite(IntensityNormalizer().fit_transform([masked])[0]).all()


def test_sparse_labels():
    painted = np.array([[0, 1], [2, 255]], np.uint8)
    assert sparse_labels(painted).tolist() == [[-1, 1], [2, 255]]
    assert sparse_labels(painted, 255, {1: 2, 2: 1}).tolist() == [[0, 2], [1, -1]]
    colours = np.array([[[0, 0, 0], [255, 0, 0]]], np.uint8)
    assert sparse_labels(colours, (0, 0, 0), {(255, 0, 0): 4}).tolist() == [[-1, 4]]


@pytest.mark.parametrize(
    ("steps", "missing"),
    [
        ([SVC()], "Put FeatureExtractor before"),
        ([FeatureExtractor(), GraphCutRefiner()], "such as SVC"),
        ([FeatureExtractor(), svm.SVC()], "PixelClassifier"),
    ],
)
def test_a_missing_step_is_named(steps, missing):
    with pytest.raises(TypeError, match=missing):
        make_pipeline(*steps).fit(*make_phantoms(2, (16, 16)))


def test_a_failed_fit_keeps_the_earlier_model():
    X, y = make_phantoms(2, (32, 32))
    features = FeatureExtractor().fit_transform(X)
    model = SVC().fit(features, y)
    before = model.predict(features)[0]
    with pytest.raises(ValueError, match="whole numbers"):
        model.fit(features, [y[0], np.full((32, 32), 0.5)])
    assert_array_equal(model.predict(features)[0], before)
