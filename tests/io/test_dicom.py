"""DICOM written by pydicom, which shares no code with the reader."""

import warnings

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segestimators import LabelMap, load_folder, read_image, read_labels
from segestimators.io import list_images

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid

PIXELS = np.random.default_rng(0).integers(4096, size=(4, 5, 6), dtype=np.uint16)
ALONG, DOWN, NORMAL = np.array([[0.6, 0.8, 0], [0, 0, -1], [-0.8, 0.6, 0]])
ORIGIN = np.array([10.0, -20, 30])
PLANE = {"ImageOrientationPatient": [*ALONG, *DOWN]}
MEASURES = {"PixelSpacing": [2, 0.5]}


def dataset(**tags):
    made = pydicom.Dataset()
    made.update({name: value for name, value in tags.items() if value is not None})
    return made


def write(path, pixels, syntax=uid.ExplicitVRLittleEndian, **tags):
    file = dataset(**{"SOPClassUID": uid.CTImageStorage, "SeriesInstanceUID": "1.2.3"} | tags)
    file.set_pixel_data(pixels, tags.get("PhotometricInterpretation", "MONOCHROME2"), 12)
    file.update({name: tags[name] for name in ("Rows",) if name in tags})
    if syntax.is_compressed:
        file.compress(syntax)
    file.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def position(index, step=3 * NORMAL):
    return {"ImagePositionPatient": np.round(ORIGIN + index * step, 6).tolist()}


def write_series(folder, indices=range(4), step=3 * NORMAL, last=None):
    """Name the slices without extensions and against their order; ``last`` alters the last."""
    for n, index in enumerate(indices):
        tags = PLANE | MEASURES | position(index, step) | (last or {} if n == 3 else {})
        write(folder / f"IM{9 - n}", PIXELS[n], **tags)
    return folder


def write_frames(path, indices, slopes=(2, 2, 2, 2), undefined_lengths=False, **tags):
    frames = [
        dataset(
            PlanePositionSequence=[dataset(**position(index))],
            PixelValueTransformationSequence=[dataset(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for index, slope in zip(indices, slopes, strict=True)
    ]
    for frame in frames:
        frame["PlanePositionSequence"].is_undefined_length = undefined_lengths
        frame.is_undefined_length_sequence_item = undefined_lengths
    shared = dataset(
        PlaneOrientationSequence=[dataset(**PLANE)], PixelMeasuresSequence=[dataset(**MEASURES)]
    )
    tags |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    return write(path, PIXELS, SOPClassUID=uid.EnhancedCTImageStorage, **tags)


def ras_affine(step=3 * NORMAL):
    lps = np.column_stack([0.5 * ALONG, 2 * DOWN, step, ORIGIN])
    return np.vstack([lps * [[-1], [-1], [1]], [0, 0, 0, 1]])


@pytest.mark.parametrize("step", [3 * NORMAL, 3 * NORMAL + DOWN], ids=["upright", "tilted"])
def test_a_series_is_stacked_by_position_among_strays(tmp_path, step):
    folder = write_series(tmp_path / "série 1", step=step)
    (folder / "._IM9").write_text("left by macOS")
    (folder / "notes.txt").write_text("fine")
    write(folder / "RS.dcm", PIXELS[0], SOPClassUID=uid.RTStructureSetStorage)
    image = read_image(folder)
    assert_array_equal(image, PIXELS.T)
    assert_allclose(image.affine, ras_affine(step), atol=1e-5)
    with pytest.raises(ValueError, match="RTSTRUCT"):
        read_labels(folder / "RS.dcm")


def test_each_slice_has_its_own_rescaling(tmp_path):
    write_series(tmp_path, last={"RescaleSlope": 0.25, "RescaleIntercept": -1024})
    assert_array_equal(read_image(tmp_path), np.stack([*PIXELS[:3], PIXELS[3] / 4 - 1024]).T)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [0, 1, 3, 4]}, "gap: 'IM8' and 'IM7' are 6 mm apart, and others 3 mm"),
        ({"indices": [0, 1, 1, 2]}, "same position"),
        ({"indices": [0, 0, 0, 0]}, "same position"),
        ({"last": {"SeriesInstanceUID": "1.2.4", "SeriesDescription": "Scout"}}, "mixes 2.*Scout"),
        ({"last": {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}}, "'IM6'.*localizer"),
        ({"last": {"ImagePositionPatient": None}}, "'IM6' is not one slice with a position"),
        ({"last": position(3, 3 * NORMAL + DOWN)}, "straight line"),
        ({"indices": []}, "has none"),
    ],
)
def test_files_that_make_no_volume_are_refused(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        read_image(write_series(tmp_path, **changes))


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
    ],
)
def test_a_slice_cut_anywhere_fails_its_series(tmp_path, syntax):
    pixels = np.tile(PIXELS[0], (4, 4))
    for n in range(2):
        path = write(tmp_path / f"IM{5 + n}", pixels, syntax, **PLANE, **MEASURES, **position(n))
    assert_array_equal(read_image(tmp_path), np.stack([pixels, pixels]).T)
    content = path.read_bytes()
    for length in range(len(content) - 2, 132, -53):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="'IM6': it is truncated"):
            read_image(tmp_path)


def test_a_file_without_preamble(tmp_path):
    path = write(tmp_path / "a.dcm", PIXELS[0], uid.ImplicitVRLittleEndian)
    content = path.read_bytes()
    path.write_bytes(content[content.index(b"\x08\0\x16\0") :])
    assert_array_equal(read_image(path), PIXELS[0])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path)


def test_a_header_that_claims_more_pixels_is_refused(tmp_path):
    with pytest.raises(ValueError, match="fewer pixels"):
        read_image(write(tmp_path / "a.dcm", PIXELS[0], Rows=50))


def test_a_slice_runs_rows_columns_and_takes_masks_from_itk_tools(tmp_path):
    path = write(tmp_path / "1.2.840.7", PIXELS[0], **PLANE, **MEASURES, **position(0))
    image = read_image(path)
    assert_array_equal(image, PIXELS[0])
    assert image.spacing == pytest.approx((2, 0.5))
    theirs = sitk.ReadImage(path)
    sitk.WriteImage(theirs, tmp_path / "mask.nii.gz")
    assert_array_equal(read_labels(tmp_path / "mask.nii.gz").on(image), PIXELS[0])
    assert image.to_simpleitk().IsSameImageGeometryAs(theirs)


def test_radiographs(tmp_path):
    tags = {"SOPClassUID": uid.ComputedRadiographyImageStorage}
    path = write(tmp_path / "a.DCM", PIXELS[0], PhotometricInterpretation="MONOCHROME1", **tags)
    assert_array_equal(read_image(path), 4095 - PIXELS[0])
    assert not read_image(path).grid.has_spacing
    with pytest.raises(ValueError, match="MONOCHROME1"):
        read_labels(path)
    tags["ImagerPixelSpacing"] = [0.2, 0.1]
    assert read_image(write(path, PIXELS[0], **tags)).spacing == (0.2, 0.1)
    assert read_image(write(path, PIXELS[0], **tags, **MEASURES)).spacing == (2, 0.5)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_enhanced_frames_are_stacked_by_position(tmp_path, syntax, undefined_lengths):
    order = [2, 0, 3, 1]
    path = write_frames(tmp_path / "a", order, undefined_lengths=undefined_lengths, syntax=syntax)
    image = read_image(path)
    assert_array_equal(image, 2 * PIXELS[np.argsort(order)].T)
    assert_allclose(image.affine, ras_affine(), atol=1e-5)


def test_frames_that_make_no_volume_are_refused(tmp_path):
    with pytest.raises(ValueError, match="gap: frame 2 and frame 3"):
        read_image(write_frames(tmp_path / "a.dcm", [0, 1, 3, 4]))
    with pytest.raises(ValueError, match="rescaling"):
        read_image(write_frames(tmp_path / "a.dcm", range(4), slopes=[1, 2, 3, 4]))


def test_a_cohort_of_series_folders(tmp_path):
    images = tmp_path / "images"
    write_series(images / "case.1")
    write_series(images / "case.2" / "study" / "series")
    (tmp_path / "labels").mkdir()
    for name in ("case.1.nii.gz", "case.2.nrrd"):
        LabelMap(PIXELS.T, affine=ras_affine()).save(tmp_path / "labels" / name)
    with warnings.catch_warnings(action="error"):
        X, y = load_folder(tmp_path)
    assert_array_equal([*X, *y], [PIXELS.T] * 4)
    assert list_images(images) == [images / "case.1", images / "case.2"]
    assert list_images(images / "case.1") == [images / "case.1"]


def test_unrelated_dicom_files_are_separate_samples(tmp_path):
    paths = [
        write(tmp_path / f"x{n}", PIXELS[n], SeriesInstanceUID=f"1.2.{n}", **position(n))
        for n in range(3)
    ]
    assert list_images(tmp_path) == paths
