"""A saved prediction scores as it did in memory, or is refused. It is never silently transposed."""

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture

from segestimators import Image, LabelMap, read_image, read_labels
from segestimators.metrics import dice_score, volume_error

# Equal sides, so that no shape gives a wrong axis order away.
CUBE = np.random.default_rng(0).integers(3, size=(5, 5, 5), dtype=np.uint8)
SQUARE = CUBE[0]
SCANNER = np.array([[-0.5, 0, 0, 9], [0, -0.5, 0, 4], [0, 0, 0.5, 2], [0, 0, 0, 1]])
AXIAL_SLICE = SCANNER[:, [1, 0, 2, 3]]  # rows, columns, as DICOM is read
ANY_NDIM = [".nii.gz", ".nrrd", ".mha", ".tif", ".npy"]
FORMATS = [(CUBE, e) for e in [*ANY_NDIM, ".mgz"]] + [
    (SQUARE, e) for e in [*ANY_NDIM, ".png", ".bmp"]
]
every_format = pytest.mark.parametrize(
    ("labels", "ending"), FORMATS, ids=[f"{labels.ndim}d{ending}" for labels, ending in FORMATS]
)


def saved(item, path):
    item.save(path)
    return path


def itk_file(labels, path):
    sitk.WriteImage(sitk.GetImageFromArray(labels), path)
    return path


@every_format
def test_a_truth_in_another_axis_order(tmp_path, labels, ending):
    turn = [[0, -1, 0, 4], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    truth = LabelMap(labels[::-1].swapaxes(0, 1), affine=SCANNER @ turn)
    guess = LabelMap(labels, affine=SCANNER)
    assert dice_score([truth], [guess]) == 1
    assert dice_score([truth], [saved(guess, tmp_path / f"a{ending}")]) == 1


@every_format
def test_a_prediction_from_a_simpleitk_image(tmp_path, labels, ending):
    truth = itk_file(labels, tmp_path / "truth.nii")
    guess = LabelMap(labels, like=Image(sitk.ReadImage(truth)))
    assert dice_score([truth], [saved(guess, tmp_path / f"a{ending}")]) == 1


@every_format
def test_a_plain_truth_is_measured_in_the_predictions_units(tmp_path, labels, ending):
    truth = tmp_path / "truth.tif"
    tifffile.imwrite(truth, labels)
    guess = LabelMap(labels * (labels == 1), spacing=0.25)
    for given in (guess, saved(guess, tmp_path / f"a{ending}")):
        assert dice_score([truth], [given], labels=[1]) == 1
        expected = np.sum(labels == 2) * 0.25**labels.ndim
        assert volume_error([truth], [given], labels=[2]) == pytest.approx(expected)


@every_format
def test_a_picture_and_labels_that_itk_made_on_it_are_refused(tmp_path, labels, ending):
    picture = read_image(itk_file(labels, tmp_path / "picture.tif"))
    truth = itk_file(labels, tmp_path / "truth.nii")
    guess = LabelMap(labels, like=picture)
    with pytest.raises(ValueError, match=r"truth\.nii.*may be transposed"):
        read_labels(truth).on(picture)
    with pytest.raises(ValueError, match=r"may be transposed|away from"):
        dice_score([truth], [saved(guess, tmp_path / f"a{ending}")])
    assert dice_score([np.squeeze(read_labels(truth)).T], [guess]) == 1  # the error's advice


@pytest.mark.parametrize("ending", [".nii.gz", ".png", ".tif", ".npy", ".nrrd", ".mha"])
def test_a_dicom_slice_with_a_png_truth(tmp_path, ending):
    truth = tmp_path / "truth.png"
    Picture.fromarray(SQUARE).save(truth)
    guess = saved(LabelMap(SQUARE, affine=AXIAL_SLICE), tmp_path / f"a{ending}")
    if ending in (".nrrd", ".mha"):  # a volume one voxel thick, which runs x, y, z
        with pytest.raises(ValueError, match="may be transposed"):
            dice_score([truth], [guess])
    else:
        assert dice_score([truth], [guess]) == 1


def test_a_picture_fits_its_array_saved_by_nibabel(tmp_path):
    picture = read_image(itk_file(SQUARE, tmp_path / "a.png"))
    assert_array_equal(LabelMap(nibabel.Nifti1Image(SQUARE, np.eye(4)), like=picture), SQUARE)


@pytest.mark.parametrize("ending", [".tif", ".npy"])
@pytest.mark.parametrize("shape", [(1, 6, 7), (6, 1, 7), (6, 7, 1), (6, 7, 3), (2, 6, 7)])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,)])
def test_thin_volumes_and_channels_keep_their_axes(tmp_path, ending, shape, channels):
    values = np.random.default_rng(0).integers(256, size=shape + channels, dtype=np.uint8)
    image = Image(values, affine=SCANNER, channel_axis=-1 if channels else None)
    again = read_image(saved(image, tmp_path / f"a{ending}"))
    assert again.shape == shape
    assert_array_equal(np.asarray(again), values, strict=True)
    assert_allclose(again.affine, SCANNER)


@pytest.mark.parametrize(
    ("ending", "readers"),
    [
        (".png", [Picture.open, sitk.ReadImage, lambda p: imagecodecs.png_decode(p.read_bytes())]),
        (".bmp", [Picture.open]),
        (".tif", [Picture.open, sitk.ReadImage, tifffile.imread]),
        (".npy", [np.load, lambda path: np.load(path, mmap_mode="r")]),
    ],
)
def test_other_readers_ignore_the_geometry(tmp_path, ending, readers):
    path = saved(LabelMap(SQUARE, affine=SCANNER), tmp_path / f"a{ending}")
    for reader in readers:
        read = reader(path)
        values = sitk.GetArrayFromImage(read) if isinstance(read, sitk.Image) else read
        assert_array_equal(values, SQUARE)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        read_labels(path)


def test_a_stack_of_one_slice_stays_a_stack(tmp_path):
    assert dice_score([CUBE[:1]], [saved(LabelMap(CUBE[:1]), tmp_path / "a.tif")]) == 1


def test_a_pictures_labels_are_a_plain_picture(tmp_path):
    labels = LabelMap(SQUARE, like=read_image(itk_file(SQUARE, tmp_path / "a.png")))
    assert saved(labels, tmp_path / "b.png").read_bytes()[-8:-4] == b"IEND"


def test_a_picture_goes_to_ants_as_ants_reads_it(tmp_path):
    ants = pytest.importorskip("ants")
    path = itk_file(SQUARE[:4], tmp_path / "a.png")
    assert_array_equal(read_image(path).to_ants().numpy(), ants.image_read(str(path)).numpy())
