"""NRRD, MetaImage, MGZ and other libraries' objects keep each voxel's place in the world."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture

from segestimators import Image, LabelMap, read_image, read_labels

VOLUME = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)
IDS = np.resize([0, 8, 101, 2035, 16777217, 614454277], VOLUME.shape)
OBLIQUE = np.array([[0.8, -1.2, 0, 5], [0.6, 1.6, 0, -7], [0, 0, -3, 2], [0, 0, 0, 1]])
SHEARED = OBLIQUE + np.outer([0, 1, 0, 0], [0, 0, 1, 0])


def itk_volume(values=VOLUME, **options):
    image = sitk.GetImageFromArray(values, **options)
    image.SetSpacing([0.5, 2, 3])
    image.SetOrigin([4, -5, 6])
    image.SetDirection([0, 0.6, 0.8, 0, 0.8, -0.6, -1, 0, 0])
    return image


def assert_same_itk_image(ours, theirs):
    assert_array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))
    for getter in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert_allclose(getattr(ours, getter)(), getattr(theirs, getter)(), atol=1e-5)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("affine", [OBLIQUE, SHEARED])
def test_saved_volumes_keep_their_affine(tmp_path, name, affine):
    Image(np.stack([VOLUME, -VOLUME]) / 4, affine=affine, channel_axis=0).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert_allclose(image.affine, affine, atol=1e-5)
    assert_array_equal(image.channels(), np.stack([VOLUME, -VOLUME]) / 4)


@pytest.mark.parametrize("source", ["a.nii", "a.hdr", "a.nrrd", "a.nhdr", "a.mha", "é b.mhd"])
@pytest.mark.parametrize("target", ["b.nii.gz", "b.nrrd", "b.mha"])
def test_labels_land_on_the_grid_that_itk_sees(tmp_path, source, target):
    sitk.WriteImage(itk_volume(), tmp_path / source)
    image = read_image(tmp_path / source)
    assert_array_equal(image, VOLUME.T)
    labels = LabelMap(np.asarray(image), like=image)
    labels.save(tmp_path / target)
    assert_same_itk_image(sitk.ReadImage(tmp_path / target), itk_volume())
    assert_same_itk_image(labels.to_simpleitk(), itk_volume())


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_a_flat_image_runs_like_its_png_mask(tmp_path, name):
    flat = itk_volume()[:, :, 0]
    flat.SetDirection([0.6, -0.8, 0.8, 0.6])
    sitk.WriteImage(flat, tmp_path / name)
    image = read_image(tmp_path / name)
    assert_array_equal(image, VOLUME[0])
    assert image.spacing == pytest.approx((2, 0.5))
    image.save(tmp_path / name)
    assert_same_itk_image(sitk.ReadImage(tmp_path / name), flat)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_a_slice_in_space_is_saved_as_a_thin_volume_that_still_fits(tmp_path, name):
    labels = LabelMap(VOLUME[0], affine=OBLIQUE)
    labels.save(tmp_path / name)
    thin = read_labels(tmp_path / name)
    assert_array_equal(thin.on(labels), VOLUME[0])
    assert_array_equal(labels.on(thin), VOLUME[0].T[..., None])
    with pytest.raises(ValueError, match="away from"):
        thin.on(Image(VOLUME[0], affine=OBLIQUE + np.eye(4, k=3)))


@pytest.mark.parametrize("name", ["mask.nii.gz", "mask.nrrd", "mask.mha"])
def test_a_mask_is_reoriented_but_never_moved(tmp_path, name):
    sitk.WriteImage(itk_volume(), tmp_path / "a.mha")
    image = read_image(tmp_path / "a.mha")

    def mask_shifted_by(millimetres):
        mask = sitk.DICOMOrient(itk_volume(), "RAI")
        mask.SetOrigin(np.add(mask.GetOrigin(), [millimetres, 0, 0]))
        sitk.WriteImage(mask, tmp_path / name)
        return read_labels(tmp_path / name)

    assert_array_equal(mask_shifted_by(5e-5).on(image), image)
    with pytest.raises(ValueError, match=f"{name}.*away from"):
        mask_shifted_by(5).on(image)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.tif"])
def test_float_masks_are_rounded_or_refused(tmp_path, name):
    def saved(*values):
        sitk.WriteImage(sitk.GetImageFromArray(np.float32([values] * 2)), tmp_path / name)
        return tmp_path / name

    assert np.unique(read_labels(saved(0.9882, 2.0235, 7014.9999))).tolist() == [1, 2, 7015]
    with pytest.raises(ValueError, match=rf"{name}.*0\.5"):
        read_labels(saved(0, 0.5, 1))


NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 1 3\nencoding: raw\n"
META = "NDims = 3\nDimSize = 2 1 3\nElementType = MET_UCHAR\n"
LOCAL = "ElementDataFile = LOCAL\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.nrrd",
            NRRD + "space: RAS\nspace directions: (2,0,0) (0,3,0) (0,0,4)\n"
            'space units: "um" "um" "microns"\n\n',
        ),
        ("a.mha", META + "ElementSpacing = 2 3 4\nDistanceUnits = um\n" + LOCAL),
    ],
)
def test_units_become_millimetres(tmp_path, name, header, newline):
    (tmp_path / name).write_bytes(header.replace("\n", newline).encode() + bytes(range(6)))
    image = read_image(tmp_path / name)
    assert image.spacing == pytest.approx((0.002, 0.003, 0.004))
    assert_array_equal(image, np.arange(6).reshape(3, 1, 2).T)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mha", META + "BinaryData = False\n" + LOCAL + "1 2 3 4", "4 of 6"),
        ("a.mha", META + "CompressedData = True\n" + LOCAL + "x\x01\x03\0\0\0\0\x01", "0 of 6"),
        ("a.mha", META.replace("2 1 3", "9999 9999 9999") + LOCAL, "exceeds the limit"),
        ("a.nrrd", NRRD.replace("2 1 3", "9999 9999 9999") + "\n", "exceeds the limit"),
        ("a.nrrd", NRRD.replace("raw", "bzip2") + "\n", "bzip2"),
        ("a.mhd", META + "ElementDataFile = LIST\nx.raw\n", "list of data files"),
        ("a.nrrd", "<html>Not found</html>", "no complete NRRD header"),
    ],
)
def test_bad_headers_are_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content.encode())
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_image(tmp_path / name)


def test_a_path_that_would_crash_simpleitk_is_refused(tmp_path):
    folder = tmp_path / "caf\udce9"  # Latin-1, as old archives unpack
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    with pytest.raises(ValueError, match="not UTF-8"):
        Image(VOLUME).save(folder / "a.nrrd")


@pytest.mark.parametrize("values", [VOLUME, np.stack([VOLUME, -VOLUME], axis=-1)])
def test_a_simpleitk_image_comes_back_as_it_was(values):
    theirs = itk_volume(values, isVector=values.ndim == 4)
    image = Image(theirs)
    assert_same_itk_image(image.to_simpleitk(), theirs)
    assert_same_itk_image(Image(image).to_simpleitk(), theirs)
    plain = Image(values, channel_axis=-1 if values.ndim == 4 else None)
    assert_same_itk_image(plain.to_simpleitk(), sitk.GetImageFromArray(values, values.ndim == 4))


def test_to_nibabel_gives_unscaled_labels_of_its_own(tmp_path):
    labels = LabelMap(IDS, affine=OBLIQUE)
    nibabel.save(labels.to_nibabel(), tmp_path / "a.nii")
    saved = nibabel.load(tmp_path / "a.nii")
    assert_array_equal(saved.dataobj.get_unscaled(), IDS)
    assert_allclose(saved.affine, OBLIQUE, atol=1e-6)
    image = Image(VOLUME)
    image.to_nibabel().dataobj[:] = 0
    assert_array_equal(image, VOLUME)


def test_to_ants_matches_what_ants_reads(tmp_path):
    ants = pytest.importorskip("ants")
    sitk.WriteImage(itk_volume(), tmp_path / "a.nii")
    theirs = ants.image_read(str(tmp_path / "a.nii"))
    for source in (tmp_path / "a.nii", itk_volume(), theirs):
        ours = Image(source).to_ants()
        assert_array_equal(ours.numpy(), theirs.numpy())
        assert ants.image_physical_space_consistency(ours, theirs, tolerance=1e-4)
    channels = np.stack([VOLUME, -VOLUME], axis=-1)
    assert_array_equal(Image(channels, channel_axis=-1).to_ants().numpy(), channels)
    for ids in (IDS, VOLUME - 1):
        assert_array_equal(LabelMap(ids).to_ants().numpy(), ids)
    with pytest.raises(ValueError, match="Renumber"):
        LabelMap(np.where(IDS, IDS, -1)).to_ants()


def test_a_pillow_palette_is_colours_in_an_image_and_indices_in_labels(tmp_path):
    indices = np.array([[0, 1], [2, 1]], np.uint8)
    picture = Picture.fromarray(indices).convert("P")
    picture.putpalette([9, 9, 9, 255, 0, 0, 0, 0, 200])
    picture.save(tmp_path / "a.png")
    colours = np.asarray(picture.convert("RGB"))
    with Picture.open(tmp_path / "a.png") as opened:
        for source in (picture, opened, picture.convert("RGBA")):
            assert_array_equal(Image(source), colours)
        assert_array_equal(LabelMap(opened), indices)
