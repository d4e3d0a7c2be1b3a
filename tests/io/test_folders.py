import os
import warnings
from contextlib import suppress

import joblib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from segestimators import Image, IntensityNormalizer, load_folder
from segestimators._runtime.files import replacing
from segestimators.core import as_image
from segestimators.io import UnpairedFilesWarning, list_images, sample_name


def fill(root, files):
    for name, value in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        Image(np.full((5, 6), value, np.uint8)).save(root / name)


def first_values(maps):
    return [np.asarray(item)[0, 0].tolist() for item in maps]


def test_files_pair_by_name_and_strays_are_reported(tmp_path):
    images = {"images/b.png": 2, "images/a.1.TIF": 1, "images/alone.png": 9}
    fill(tmp_path, images | {"labels/a.1.png": 255, "labels/b.nii.gz": 4, "labels/c.png": 9})
    (tmp_path / "images/._b.png").write_text("left by macOS")
    with pytest.warns(UnpairedFilesWarning, match=r"2 file.*alone\.png, labels.c\.png"):
        X, y = load_folder(tmp_path, mapping={255: 1})
    assert (first_values(X), first_values(y)) == ([1, 2], [1, 4])
    assert all(item.is_lazy for item in X + y)


def test_decathlon_layout(tmp_path):
    fill(tmp_path, {"imagesTr/case_0001.nii.gz": 7, "labelsTr/case_0001.nii.gz": 1})
    assert list(map(first_values, load_folder(tmp_path))) == [[7], [1]]


def test_nnunet_channel_files_are_stacked(tmp_path):
    channels = {"imagesTr/a_0000.nii.gz": 7, "imagesTr/a_0001.nii.gz": 8}
    fill(tmp_path, channels | {"labelsTr/a.nii.gz": 1})
    (image,), _ = load_folder(tmp_path)
    assert image.n_channels == 2
    assert_array_equal(image, np.full((5, 6, 2), [7, 8]))
    fill(tmp_path, {"imagesTr/b_0000.nii.gz": 7, "labelsTr/b.nii.gz": 1})
    with pytest.raises(ValueError, match="lacks the channel file b_0001"):
        load_folder(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"scans/a.png": 0}, "images/ and labels/"),
        ({"images/a.png": 0, "labels/a_mask.png": 0}, r"No image.*a_mask\.png"),
        ({"images/a.png": 0, "images/a.tif": 0, "labels/a.png": 0}, "same name"),
        ({"images/a.png": 0, "labels/a.jpg": 0}, r"a\.jpg.*JPEG"),
    ],
)
def test_bad_folders(tmp_path, files, message):
    fill(tmp_path, files)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_folder(tmp_path)


def test_lazy_files_survive_a_change_of_folder(tmp_path, monkeypatch):
    fill(tmp_path, {"images/a.png": 3, "labels/a.png": 1})
    monkeypatch.chdir(tmp_path)
    X, _ = load_folder(".")
    monkeypatch.chdir(tmp_path / "labels")
    assert first_values(X) == [3]


def test_a_cached_pipeline_notices_edited_files(tmp_path):
    steps = IntensityNormalizer(normalize="dataset"), IntensityNormalizer()
    pipeline = make_pipeline(*steps, memory=str(tmp_path / "cache"))
    for value in (3, 5):
        fill(tmp_path, {"images/a.png": value, "labels/a.png": 1})
        assert pipeline.fit(*load_folder(tmp_path))[0].moments_[0] == value


def test_companions_of_detached_headers_are_no_samples(tmp_path):
    image = sitk.GetImageFromArray(np.ones((4, 5, 6), np.uint8))
    names = ["a.mhd", "b.nhdr", "c.hdr", "d.seg.nrrd"]
    for part in ("images", "labels"):
        (tmp_path / part).mkdir()
        for name in names:
            sitk.WriteImage(image, tmp_path / part / name, useCompression=part == "labels")
    for stray in (".DS_Store", "._a.mhd", "Thumbs.db"):
        (tmp_path / "images" / stray).write_text("stray")
    assert list_images(tmp_path / "images") == [tmp_path / "images" / name for name in names]
    assert [sample_name(name) for name in names] == ["a", "b", "c", "d"]
    with warnings.catch_warnings(action="error"):
        X, y = load_folder(tmp_path)
    assert [np.sum(item) for item in X + y] == [120] * 8


@pytest.mark.parametrize(("name", "data"), [("a.mhd", "a.raw"), ("a.hdr", "a.img")])
def test_caches_notice_an_edited_data_file_and_errors_a_missing_one(tmp_path, name, data):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((4, 5, 6), np.uint8)), tmp_path / name)
    before = joblib.hash(as_image(tmp_path / name))
    assert joblib.hash(as_image(tmp_path / name)) == before
    (tmp_path / data).write_bytes(bytes(120))
    os.utime(tmp_path / data, (1, 1))
    assert joblib.hash(as_image(tmp_path / name)) != before
    (tmp_path / data).unlink()
    with pytest.raises(ValueError, match=f"{data}' is missing"):
        as_image(tmp_path / name)


def test_a_write_is_hidden_until_it_succeeds(tmp_path):
    path, ordinary = tmp_path / f"{'a' * 240}.nii.gz", tmp_path / ".ordinary"
    ordinary.touch()
    with replacing(path) as partial:
        partial.write_text("old")
        assert partial.name.endswith(".nii.gz")
        assert list_images(tmp_path) == []
    with suppress(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert (path.read_text(), path.stat().st_mode) == ("old", ordinary.stat().st_mode)
    assert sorted(tmp_path.iterdir()) == [ordinary, path]
