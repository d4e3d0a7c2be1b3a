from contextlib import suppress

import imagecodecs
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture
from PIL import ImageOps

from segestimators import Image, LabelMap, read_image, read_labels

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(6, 7), dtype=np.uint8)
RGB = RNG.integers(256, size=(6, 7, 3), dtype=np.uint8)
VOLUME = RNG.integers(256, size=(5, 6, 7), dtype=np.uint8)
ENDINGS = [".nii", ".nii.gz", ".mgz", ".mgh", ".nrrd", ".mha", ".tif", ".npy"]
OBLIQUE = np.array([[0.8, -1.2, 0, 5], [0.6, 1.6, 0, -7], [0, 0, -3, 2], [0, 0, 0, 1]])


@pytest.mark.parametrize("name", ["a.nii", "é b.NII.GZ", "a.Nii", "a.tif", "é b.NRRD", "50%.MHA"])
@pytest.mark.parametrize("spatial", [(6, 7), (3, 6, 7), (6, 7, 3)])
@pytest.mark.parametrize("channels", [(), (2,), (3,)])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_images_round_trip(tmp_path, name, spatial, channels, dtype):
    values = np.random.default_rng(0).integers(256, size=spatial + channels).astype(dtype)
    spacing = (2.5, 0.5, 0.25)[: len(spatial)]
    Image(values, spacing=spacing, channel_axis=-1 if channels else None).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert (image.shape, image.spacing) == (spatial, spacing)
    assert_array_equal(np.asarray(image), values, strict=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.nii.gz", "a.tif", "a.mgz", "a.nrrd", "a.mha", "a.npy"])
@pytest.mark.parametrize("ids", [[0, 1], [0, 1, 2, 2035], [-1, 8, 101, 16777217, 614454277]])
def test_labels_round_trip(tmp_path, name, ids):
    labels = np.resize(ids, (3, 6, 7))
    LabelMap(labels).save(tmp_path / name)
    assert_array_equal(read_labels(tmp_path / name), labels)


def test_labels_of_a_scaled_nifti_are_saved_unscaled(tmp_path):
    scan = nibabel.Nifti1Image(VOLUME, OBLIQUE)
    scan.header.set_slope_inter(0.5, 10)
    nibabel.save(scan, tmp_path / "scan.nii")
    image = read_image(tmp_path / "scan.nii")
    assert_array_equal(image, VOLUME * 0.5 + 10)
    labels = np.resize([0, 1, 2, 2035], VOLUME.shape)
    LabelMap(labels, like=image).save(tmp_path / "labels.nii")
    saved = nibabel.load(tmp_path / "labels.nii")
    assert_array_equal(saved.dataobj.get_unscaled(), labels)
    assert_allclose(saved.affine, OBLIQUE, atol=1e-6)
    assert sitk.ReadImage(tmp_path / "labels.nii").GetOrigin() == (-5, 7, 2)


def test_nifti_units_become_millimetres(tmp_path):
    scan = nibabel.Nifti1Image(VOLUME[..., None].astype(">i2"), np.diag([2, 2, 2, 1]))
    scan.header.set_xyzt_units("micron")
    nibabel.save(scan, tmp_path / "scan.nii")
    image = read_image(tmp_path / "scan.nii")
    assert image.spacing == pytest.approx((0.002,) * 3)
    assert_array_equal(image, VOLUME)


def test_conflicting_nifti_forms_warn(tmp_path):
    scan = nibabel.Nifti1Image(VOLUME, OBLIQUE)
    scan.set_qform(np.eye(4), code=1)
    nibabel.save(scan, tmp_path / "scan.nii")
    with pytest.warns(UserWarning, match="using the sform"):
        assert_allclose(read_image(tmp_path / "scan.nii").affine, OBLIQUE, atol=1e-6)


def test_junk_in_unused_nifti_fields_does_not_refuse_the_file(tmp_path):
    header = nibabel.Nifti1Image(VOLUME, OBLIQUE).header
    header["xyzt_units"], header["qform_code"], header["quatern_b"] = 2 + 120, 1, 1.1
    header["vox_offset"] = 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4) + VOLUME.tobytes("F"))
    with pytest.warns(UserWarning, match="using the sform"):
        image = read_image(tmp_path / "a.nii")
    assert_allclose(image.affine, OBLIQUE, atol=1e-6)
    assert_array_equal(image, VOLUME)


def test_nifti_labels_without_an_orientation_are_not_mirrored(tmp_path):
    labels = nibabel.Nifti1Image(VOLUME, None)
    labels.header.set_zooms((2, 2, 3))
    nibabel.save(labels, tmp_path / "a.nii")
    centred = nibabel.affines.from_matvec(np.diag([2, 2, 3]), [-4, -5, -9])
    for image in (Image(VOLUME, affine=centred), read_image(tmp_path / "a.nii")):
        assert_array_equal(read_labels(tmp_path / "a.nii").on(image), VOLUME)
    assert read_labels(tmp_path / "a.nii").spacing == (2, 2, 3)


def test_png_masks_as_tools_save_them(tmp_path):
    indices = np.array([[0, 1], [2, 255]], np.uint8)
    palette = Picture.fromarray(indices).convert("P")
    palette.putpalette(np.arange(768, dtype=np.uint8)[::-1].tobytes())
    grey = Picture.fromarray(indices)
    for picture in (palette, grey.convert("RGB"), grey.convert("RGBA"), grey.convert("LA")):
        picture.save(tmp_path / "mask.png")
        assert_array_equal(read_labels(tmp_path / "mask.png"), indices)
    Picture.fromarray(indices > 1).save(tmp_path / "mask.png")
    assert_array_equal(read_labels(tmp_path / "mask.png"), [[0, 0], [1, 1]])
    palette.save(tmp_path / "photo.png")
    assert_array_equal(read_image(tmp_path / "photo.png"), palette.convert("RGB"))


def test_a_mask_of_true_colours_needs_a_mapping(tmp_path):
    Picture.fromarray(np.array([[[0, 0, 0], [255, 0, 0]]], np.uint8)).save(tmp_path / "mask.png")
    with pytest.raises(ValueError, match=r"mask\.png.*mapping="):
        read_labels(tmp_path / "mask.png")
    with pytest.raises(ValueError, match=r"\(255, 0, 0\) has no label"):
        read_labels(tmp_path / "mask.png", mapping={(0, 0, 0): 0})
    mapping = {(0, 0, 0): 0, (255, 0, 0): 7}
    assert_array_equal(read_labels(tmp_path / "mask.png", mapping=mapping), [[0, 7]])


@pytest.mark.parametrize("values", [GREY, RGB, GREY * np.uint16(257), RGB * np.uint16(255)])
def test_png_keeps_its_depth_and_drops_transparency(tmp_path, values):
    path = tmp_path / "a.png"
    Image(values, channel_axis=-1 if values.ndim == 3 else None).save(path)
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), values)
    assert_array_equal(read_image(path), values)
    path.write_bytes(imagecodecs.png_encode(np.dstack([values, np.ones_like(GREY)])))
    assert_array_equal(read_image(path), values)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_pictures_are_turned_as_viewers_show_them(tmp_path, name, orientation):
    exif = Picture.Exif()
    exif[274] = orientation
    Picture.fromarray(RGB).save(tmp_path / name, exif=exif, dpi=(72, 72))
    with Picture.open(tmp_path / name) as picture:
        assert_array_equal(read_image(tmp_path / name), ImageOps.exif_transpose(picture))
    assert read_image(tmp_path / name).spacing == (1, 1)


def test_imagej_tiff_with_channels_and_spacing(tmp_path):
    values = np.stack([VOLUME, VOLUME // 2], axis=1)
    metadata = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, resolution=(4, 2), metadata=metadata)
    image = read_image(tmp_path / "a.tif")
    assert_array_equal(image, np.moveaxis(values, 1, -1))
    assert image.spacing == pytest.approx((0.002, 0.0005, 0.00025))


@pytest.mark.parametrize(
    ("unit", "size"), [("micrometer", 1e-3), ("nanometres", 1e-6), ("inch", 25.4), ("pixel", 1)]
)
def test_imagej_units_as_people_type_them(tmp_path, unit, size):
    options = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": unit}}
    tifffile.imwrite(tmp_path / "a.tif", GREY, **options)
    assert read_image(tmp_path / "a.tif").spacing == pytest.approx((size / 4,) * 2)


def test_tiff_stacks_as_tools_save_them(tmp_path):
    with tifffile.TiffWriter(tmp_path / "pages.tif") as writer:
        for page in VOLUME:
            writer.write(page, compression="lzw")
    assert_array_equal(read_image(tmp_path / "pages.tif"), VOLUME)
    tifffile.imwrite(tmp_path / "as_channels.tif", VOLUME, imagej=True)
    assert read_image(tmp_path / "as_channels.tif").n_channels == 5
    assert_array_equal(read_image(tmp_path / "as_channels.tif", channel_axis=None), VOLUME)
    assert_array_equal(read_labels(tmp_path / "as_channels.tif"), VOLUME)


def test_a_stack_tagged_as_channels_keeps_its_spacing(tmp_path):
    path, metadata = tmp_path / "a.tif", {"spacing": 3, "unit": "mm"}
    tifffile.imwrite(path, VOLUME, imagej=True, resolution=(4, 2), metadata=metadata)
    assert read_image(path).spacing == (0.5, 0.25)
    assert read_image(path, channel_axis=None).spacing == (3, 0.5, 0.25)


def test_columns_of_a_plain_stack_are_not_taken_for_channels(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.stack([VOLUME] * 2, axis=1))
    with pytest.raises(ValueError, match="channel_axis=1"):
        read_image(path)
    tifffile.imwrite(path, np.stack([VOLUME] * 2, axis=-1))
    assert read_image(path).shape == VOLUME.shape


def test_labels_in_a_jpeg_compressed_tiff_are_refused(tmp_path):
    Picture.fromarray(GREY).save(tmp_path / "a.tif", compression="jpeg")
    assert read_image(tmp_path / "a.tif").shape == GREY.shape
    with pytest.raises(ValueError, match="alters label values"):
        read_labels(tmp_path / "a.tif")


def test_a_tiff_keeps_its_fourth_channel_and_skips_its_thumbnail(tmp_path):
    values = np.dstack([RGB, GREY])
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(values)
        writer.write(GREY[:2, :5], subfiletype=1)
    assert_array_equal(read_image(tmp_path / "a.tif"), values)


def test_mappings_that_cannot_apply_are_refused(tmp_path):
    Picture.fromarray(GREY).convert("P").save(tmp_path / "a.png")
    assert_array_equal(read_image(tmp_path / "a.png"), GREY)
    for mapping, message in ({(255, 0, 0): 1}, "palette indices"), ({"1": 2}, "keys of mapping"):
        with pytest.raises((TypeError, ValueError), match=message):
            read_labels(tmp_path / "a.png", mapping=mapping)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.png", "a.jpg", "a.bmp", "a.tif"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = tmp_path / name
    Image(np.random.default_rng(0).integers(256, size=(90, 90), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_image(path)


WRITERS = {
    **{f"a{ending}": lambda path, v: Image(v).save(path) for ending in ENDINGS},
    "imagej.tif": lambda path, v: tifffile.imwrite(path, v, imagej=True),
    "plain.tif": lambda path, v: tifffile.imwrite(path, v, metadata=None),
    "raw.ome.tif": lambda path, v: tifffile.imwrite(path, v, metadata={"axes": "ZYX"}),
    **dict.fromkeys(
        ["itk.tif", "raw.mha", "raw.nrrd"],
        lambda path, v: sitk.WriteImage(sitk.GetImageFromArray(v), path),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_volume_cut_anywhere_is_refused_or_whole(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, np.random.default_rng(0).integers(1, 256, (5, 20, 30), np.uint8))
    content, whole = path.read_bytes(), np.asarray(read_image(path))
    for length in range(0, len(content), len(content) // 15):
        path.write_bytes(content[:length])
        with suppress(ValueError):  # a cut through trailing metadata may cost nothing
            assert_array_equal(read_image(path), whole, err_msg=f"cut at {length}")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mgz", "a.nrrd", "a.mha"])
def test_an_unfinished_download_of_full_size_is_refused(tmp_path, name):
    path = tmp_path / name
    Image(np.random.default_rng(0).integers(256, size=(9, 40, 50), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:-2000] + bytes(2000))
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        read_image(path)


def test_an_oversized_header_is_refused_before_reading(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(ValueError, match="exceeds the limit"):
        read_image(tmp_path / "a.nii")


@pytest.mark.parametrize(
    ("labels", "name", "message"),
    [
        (GREY, "a.jpg", "alters label values"),
        (VOLUME, "a.png", "Save as .tif"),
        (GREY * 70000.0, "a.png", "Save as .tif"),
        (GREY, "a.gif", "extension"),
        (GREY * 2.0, "a.bmp", "Save as .tif"),
        (GREY, "a.mgz", "only volumes"),
        (VOLUME * 2.0**31, "a.mgz", "32 bits"),
        (VOLUME, "a.dcm", "only read"),
        (VOLUME, "a.mhd", r"Save as \.mha"),
        (VOLUME, "a.nhdr", r"Save as \.nrrd"),
        (VOLUME, "a.hdr", r"Save as \.nii"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, labels, name, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        LabelMap(labels).save(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        read_image(tmp_path / "absent.png")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.png"])
def test_saving_into_a_missing_folder_names_the_file(tmp_path, name):
    with pytest.raises(FileNotFoundError, match=f"absent.{name}"):
        LabelMap(GREY).save(tmp_path / "absent" / name)


@pytest.mark.parametrize("palette", [[0, 0, 0, 255, 255, 255], [0, 0, 0, 255, 0, 0]])
def test_palette_bmp(tmp_path, palette):
    picture = Picture.fromarray(GREY % 2).convert("P")
    picture.putpalette(palette)
    picture.save(tmp_path / "a.bmp")
    assert_array_equal(read_labels(tmp_path / "a.bmp"), GREY % 2)
    assert_array_equal(read_image(tmp_path / "a.bmp").channels()[0] > 0, GREY % 2)


def test_bmp_agrees_with_simpleitk(tmp_path):
    path = tmp_path / "a.bmp"
    Image(RGB, channel_axis=-1).save(path)
    assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), RGB)
    assert_array_equal(read_image(path), RGB)
    LabelMap(GREY).save(path)
    assert_array_equal(read_labels(path), GREY)
    Picture.fromarray(GREY > 99).save(path)
    assert_array_equal(read_labels(path), GREY > 99)


def test_npy_is_a_bare_array_and_never_unpickled(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.asfortranarray(RGB, ">f4"))
    assert read_image(path).n_channels == 3
    assert_array_equal(read_image(path), RGB)
    np.save(path, GREY.astype(object))
    with pytest.raises(ValueError, match=r"a\.npy.*pickled"):
        read_image(path)


def test_an_ome_tiff_that_lacks_planes_is_refused(tmp_path):
    ome = tifffile.OmeXml()
    ome.addimage(np.uint8, (7, 6, 7), (7, 1, 1, 6, 7, 1), axes="ZYX")
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, description=ome.tostring(), metadata=None)
    with pytest.raises(ValueError, match="missing"):
        read_image(tmp_path / "a.tif")
