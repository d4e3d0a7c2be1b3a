"""Every real file of the format zoo, against a reader other than the one that we use."""

import gzip
import re
import struct
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image as Picture
from PIL import ImageSequence

from segestimators import read_image, read_labels
from segestimators.io import list_images

LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def affine(linear, origin):
    matrix = np.eye(len(origin) + 1)
    matrix[:-1] = np.column_stack([linear, origin])
    return matrix


def by_simpleitk(path):
    image = sitk.ReadImage(path)
    directions = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    lps = affine((directions * image.GetSpacing())[:3, :3], image.GetOrigin()[:3])
    return sitk.GetArrayFromImage(image).T, LPS_TO_RAS @ lps


def by_nifti_standard(path):
    content = gzip.decompress(path.read_bytes())
    is_second_version = content[:4] == struct.pack("<i", 540)
    dims_at, integer, rows_at, real, offset_at, offset_type = (
        (16, "q", 400, "d", 168, "q") if is_second_version else (40, "h", 280, "f", 108, "f")
    )
    ndim, *shape = struct.unpack_from(f"<8{integer}", content, dims_at)
    (offset,) = struct.unpack_from(f"<{offset_type}", content, offset_at)
    rows = np.reshape(struct.unpack_from(f"<12{real}", content, rows_at), (3, 4))
    values = np.frombuffer(content, "<i2", offset=int(offset)).reshape(shape[:ndim], order="F")
    return values.squeeze(), affine(rows[:, :3], rows[:, 3])


def by_mgh_standard(path):
    content = gzip.decompress(path.read_bytes())
    *shape, kind = struct.unpack_from(">5i", content, 4)
    spacing, *columns, centre = np.reshape(struct.unpack_from(">15f", content, 30), (5, 3))
    values = np.frombuffer(content, {0: "u1", 3: ">f4"}[kind], np.prod(shape), 284)
    linear = np.transpose(columns) * spacing
    return values.reshape(shape, order="F").squeeze(), affine(
        linear, centre - linear @ shape[:3] / 2
    )


def by_metaimage_standard(path):
    header, _, rest = path.read_bytes().partition(b"ElementDataFile = ")
    name, _, content = rest.partition(b"\n")
    fields = {key: value.split() for key, value in re.findall(r"(\w+) = (.*)", header.decode())}
    content = content if name == b"LOCAL" else path.with_name(name.decode().strip()).read_bytes()
    content = zlib.decompress(content) if fields.get("CompressedData") == ["True"] else content
    size = np.array(fields["DimSize"], int)
    dtype = {"MET_UCHAR": "u1", "MET_FLOAT": "<f4"}[fields["ElementType"][0]]
    values = np.frombuffer(content, dtype).reshape(size, order="F")
    directions = np.array(fields.get("TransformMatrix", np.eye(len(size))), float)
    linear = directions.reshape(len(size), -1).T * np.array(fields["ElementSpacing"], float)
    matrix = affine(linear, np.array(fields.get("Offset", 0 * size), float))
    matrix[:2] *= -1
    return (values, matrix) if len(size) == 3 else (values.T, matrix[:, [1, 0, 2]])


def by_pynrrd(path):
    values, header = pytest.importorskip("nrrd").read(str(path))
    if values.ndim == 2:
        return values.T, affine(-np.diag(header["spacings"])[:, ::-1], [0, 0])
    return values, LPS_TO_RAS @ affine(header["space directions"].T, header["space origin"])


def by_pydicom(path):
    pydicom = pytest.importorskip("pydicom")
    files = [pydicom.dcmread(file) for file in (path.iterdir() if path.is_dir() else [path])]
    files.sort(key=lambda file: file.ImagePositionPatient[2])
    values = np.stack([pydicom.pixels.apply_modality_lut(f.pixel_array, f) for f in files])
    along, down = np.reshape(files[0].ImageOrientationPatient, (2, 3))
    along, down = along * files[0].PixelSpacing[1], down * files[0].PixelSpacing[0]
    origin = files[0].ImagePositionPatient
    if len(files) == 1:
        normal = np.array([0, 0, files[0].SliceThickness if files[0].Modality == "CT" else 1])
        return values[0], LPS_TO_RAS @ affine(np.column_stack([down, along, normal]), origin)
    step = np.subtract(files[1].ImagePositionPatient, origin)
    return values.T, LPS_TO_RAS @ affine(np.column_stack([along, down, step]), origin)


def by_pillow(path):
    with Picture.open(path) as picture:
        pages = np.stack([np.array(page) for page in ImageSequence.Iterator(picture)]).squeeze()
    return np.moveaxis(pages, 0, -1) if path.name == "ome.tiff" else pages, None


SECOND_READERS = {
    r"nifti2|S0_10": by_nifti_standard,  # which SimpleITK refuses or places by the unset qform
    r"\.nii": by_simpleitk,
    r"\.mgz": by_mgh_standard,
    r"\.mh[ad]": by_metaimage_standard,
    r"\.n(rrd|hdr)": by_pynrrd,
    r"\.dcm|_series": by_pydicom,
    r"\.tif": by_pillow,
}


@pytest.fixture(scope="module")
def zoo(data):
    folders = [folder for folder in (data / "format_zoo").iterdir() if folder.is_dir()]
    return {path.name: path for folder in folders for path in list_images(folder)}


@pytest.mark.parametrize("second_reader", SECOND_READERS.values())
def test_files_agree_with_a_second_reader(zoo, second_reader):
    def reader_of(name):
        return next((r for key, r in SECOND_READERS.items() if re.search(key, name)), None)

    names = [name for name in zoo if reader_of(name) is second_reader and "bz2" not in name]
    assert names
    for name in names:
        image, (values, matrix) = read_image(zoo[name]), second_reader(zoo[name])
        if not np.array_equal(image, values):  # SimpleITK scales in single precision
            assert_allclose(np.asarray(image), values, rtol=1e-6, err_msg=name, strict=False)
        if matrix is not None:
            assert_allclose(image.affine, matrix, atol=1e-3, err_msg=name)


def test_no_file_is_left_unchecked(zoo):
    assert len(zoo) >= 37
    unchecked = [name for name in zoo if not re.search("|".join(SECOND_READERS), name)]
    assert unchecked == ["llama-anno.png"]
    assert_array_equal(np.unique(read_labels(zoo["llama-anno.png"])), [0, 1, 2])
    with pytest.raises(ValueError, match="bzip2"):
        read_image(zoo["BallBinary30x30x30_bz2.nrrd"])
