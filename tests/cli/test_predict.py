import json
import os
import shutil
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segestimators as seg
from segestimators._runtime.extras import import_extra

pytestmark = pytest.mark.usefixtures("phantoms")
PREDICT = "predict Brighter data/images -o out"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_saved_model_predicts_as_in_python(run, brighter, phantoms):
    model = brighter(0.8).fit(phantoms[0])
    seg.save_model(model, "m.skops")
    with joblib.parallel_config("threading"):
        output = run("predict m.skops data/images -o deep/out -j 2")
    assert "[4/4]" in output
    assert "4 written" in output
    for name in "abcd":
        (expected,) = model.predict([f"data/images/{name}.nii.gz"])
        result = seg.read_labels(f"deep/out/{name}.nii.gz")
        assert_array_equal(result, expected)
        assert_array_equal(result.affine, expected.affine)


class Unregistered(seg.IntensityNormalizer):
    pass


def test_unregistered_code_needs_trust(run, error_of, phantoms):
    seg.save_model(Unregistered().fit(phantoms[0]), "m.skops")
    line = "predict m.skops data/images/a.nii.gz -o out"
    assert "--trust" in error_of(line)
    assert "1 written" in run(f"{line} --trust {__name__}.Unregistered")


def test_an_image_is_saved_when_the_last_step_gives_one(run):
    voxels = np.random.default_rng(0).integers(255, size=(9, 8), dtype=np.uint8)
    seg.Image(voxels).save("grey é.PNG")
    run("predict IntensityNormalizer 'grey é.PNG' -o out")
    expected = seg.IntensityNormalizer().fit_transform([voxels])[0]
    assert_allclose(seg.read_image("out/grey é.tif"), expected)


def test_formats(run):
    seg.Image(np.eye(9, dtype=np.uint8)).save("photo.jpg")
    run("predict Brighter photo.jpg data/images/a.nii.gz -o out")
    run("predict Brighter data/images/b.nii.gz -o out --format nrrd")
    run("predict Brighter data/images/c.nii.gz -o out/named.nii")
    assert set(contents("out")) == {"photo.png", "a.nii.gz", "b.nrrd", "named.nii"}


def test_masks_seeds_and_channel_files(run):
    painted, mask = np.zeros((2, 6, 6), int)
    painted[0, :2], mask[:4] = (1, 2), 1
    for folder in ("two", "seeds", "masks"):
        Path(folder).mkdir()
    for channel in (0, 1):
        seg.Image(np.eye(6)[:: 1 - 2 * channel]).save(f"two/x_000{channel}.tif")
    seg.LabelMap(painted).save("seeds/x.png")
    seg.LabelMap(mask).save("masks/x.png")
    line = "predict 'Brighter(0.8)' two --channel-files --seeds seeds --masks masks -o out"
    run(f"{line} --seed-mapping 1:5,2:0")
    expected = np.eye(6, dtype=int)[::-1] * mask
    expected[0, 0] = 5
    assert_array_equal(seg.read_labels("out/x.tif"), expected)
    assert "1 replaced" in run(line)
    assert "'masks' holds no mask for 'a'" in run(f"{PREDICT} --masks masks", status=1)


def test_bad_files_fail_alone(run):
    Path("data/images/b.nii.gz").write_bytes(Path("data/images/b.nii.gz").read_bytes()[:400])
    Path("data/images/0.png").touch()
    Path("data/images/.hidden.png").touch()
    output = run(PREDICT, status=1)
    assert "b.nii.gz" in output
    assert output.endswith("Error: 2 of 5 failed: 0, b.\n")
    assert set(contents("out")) == {"a.nii.gz", "c.nii.gz", "d.nii.gz"}


@pytest.mark.parametrize("n_renames", range(4))
def test_a_run_resumes_wherever_it_was_killed(run, monkeypatch, n_renames):
    run("predict 'Brighter(0.1)' data/images/a.nii.gz -o out")
    run("predict Brighter data/images -o whole")
    rename, allowed = os.replace, iter(range(n_renames))

    def dying(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        rename(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", dying)
        run(PREDICT, status=1)
    assert run(PREDICT).count(": already done") == n_renames // 3  # staged, receipt, in place
    assert contents("out") == contents("whole")


def test_stale_results_are_never_taken_as_done(run, brighter, phantoms):
    line = "predict m.skops data/images -o out"
    run("fit Brighter data -o m.skops")
    run(line)
    assert "4 already done" in run(line)
    first = contents("out")

    before = Path("data/images/a.nii.gz").stat()
    phantoms[0][1].save("data/images/a.nii.gz")
    os.utime("data/images/a.nii.gz", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "1 replaced, 3 already done" in run(line)
    assert contents("out")["a.nii.gz"] == first["b.nii.gz"]

    run("fit 'Brighter(0.9)' data -o m.skops")
    Path("data/images/d.nii.gz").write_text("broken")
    output = run(line, status=1)
    assert "3 replaced, 1 failed" in output
    assert "d.nii.gz' is from an earlier run" in output


def test_foreign_and_edited_files_are_kept(run):
    Path("out").mkdir()
    Path("out/a.nii.gz").write_text("someone's work")
    Path("out/notes.txt").write_text("more")
    run(PREDICT, status=1)
    shutil.copy("data/labels/b.nii.gz", "out/b.nii.gz")
    before = contents("out")
    assert "2 failed, 2 already done" in run(PREDICT, status=1)
    assert contents("out") == before
    assert "2 replaced, 2 already done" in run(f"{PREDICT} --overwrite")
    assert contents("out")["notes.txt"] == b"more"


def test_a_damaged_or_deleted_result_is_made_again(run):
    run(PREDICT)
    before = contents("out")
    Path("out/a.nii.gz").write_bytes(before["a.nii.gz"][:-40])
    Path("out/b.nii.gz").unlink()
    output = run(PREDICT)
    assert "1 replaced, 1 written, 2 already done" in output
    assert contents("out") == before
    (kept,) = Path("out/.segestimators").glob("*-a.nii.gz")
    assert kept.name in output
    assert kept.read_bytes() == before["a.nii.gz"][:-40]


def test_an_edit_that_is_no_image_to_us_is_not_taken_for_damage(run):
    run(f"{PREDICT} --format npy")
    np.save("out/a.npy", np.ones((3, 28, 30), int))  # a thin volume, or channels?
    assert "was edited" in run(f"{PREDICT} --format npy", status=1)
    assert np.load("out/a.npy").shape == (3, 28, 30)


def test_results_follow_an_edited_scenario(run):
    scenario = seg.ScenarioSegmenter.conformance_example().scenario
    line = "predict 'ScenarioSegmenter(\"s.json\")' data/images/a.nii.gz -o out"
    for label in (2, 5):
        scenario["steps"][-1]["label"] = label
        Path("s.json").write_text(json.dumps(scenario))
        run(line)
        assert np.max(seg.read_labels("out/a.nii.gz")) == label
    assert "1 already done" in run(line)


def test_results_follow_a_plugins_code(run, brighter, monkeypatch):
    line = "predict m.skops data/images/a.nii.gz -o out"
    run("fit Brighter data -o m.skops")
    run(line)
    monkeypatch.setattr(brighter, "_segment", lambda self, image: np.full(image.shape, 3))
    assert "1 replaced" in run(line)


def test_a_first_step_that_takes_labels_reads_label_files(run):
    Path("masks").mkdir()
    seg.LabelMap(np.array([[255, 0, 255, 0, 255]] * 5)).save("masks/x.png")
    seg.LabelMap(np.array([[1, 1, 1, 1, 0]] * 5)).save("data/x.png")
    run("predict ConnectedComponents masks -o out")
    assert_array_equal(seg.read_labels("out/x.png"), [[1, 0, 2, 0, 3]] * 5)
    run("fit ConnectedComponents masks -o m.skops")
    run("predict m.skops masks --masks data -o out")
    assert_array_equal(seg.read_labels("out/x.png"), [[1, 0, 2, 0, 0]] * 5)


def test_what_is_skipped_is_named(run):
    Path("data/images/e.czi").touch()
    Path("data/images/out").mkdir()
    output = run("predict Brighter data/images -o data/images/out")
    assert "Warning: Skipped, as no images of a known format: e.czi.\n" in output


def test_a_case_that_lacks_its_last_channel_fails(run):
    Path("two").mkdir()
    for name in ("x_0001", "x_0002", "y_0001"):
        seg.Image(np.eye(6)).save(f"two/{name}.tif")
    assert "lacks the channel file y_0002" in run(
        "predict Brighter two --channel-files -o out", status=1
    )
    assert set(contents("out")) == {"x.tif"}


def test_errors_name_files_and_options(run):
    output = run("predict RandomWalker data/images/a.nii.gz -o out", status=1)
    assert "X[0]" not in output
    assert "a.nii.gz' has none" in output
    assert "use --seeds" in output


def test_a_missing_extra_ends_the_run(error_of, brighter, monkeypatch):
    def segment(self, image):
        import_extra("not_installed", extra="deep", needed_for="Brighter")

    monkeypatch.setattr(brighter, "_segment", segment)
    assert "needs the [deep] extra" in error_of(PREDICT)


def test_no_input_is_ever_overwritten(error_of):
    before = contents("data/images"), contents("data/labels")
    Path("alias").symlink_to("data/images")
    for folder in ("soft", "hard", "links"):
        Path(folder).mkdir()
    Path("soft/a.nii.gz").symlink_to("../data/images/b.nii.gz")
    Path("hard/a.nii.gz").hardlink_to("data/images/a.nii.gz")
    Path("links/a.nii.gz").symlink_to("../data/images/a.nii.gz")
    for arguments in (
        "data/images -o data/images",
        "data/images -o alias --format nrrd",
        "data/images -o soft",
        "data/images -o hard",
        "links -o data/images",
        "data/images/a.nii.gz -o alias/a.nii.gz",
        "data/images --masks data/labels -o data/labels",
    ):
        assert "the input" in error_of(f"predict Brighter {arguments} --overwrite")
    assert (contents("data/images"), contents("data/labels")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Brighter data/images data/labels -o out", "have the same name"),
        ("Brighter data -o out", "such as 'data/images'"),
        ("Brighter data/images -o out.nii", "names one file"),
        ("Brighter data/images/a.nii.gz -o out.nii --format png", "contradicts"),
        ("Brighter data/images --channel-files -o out", "case_0000"),
        ("'FeatureExtractor | SVC' data/images -o out", "Run 'segestimators fit' first"),
        ("AtlasRegistrar data/images -o out", "LabelFuser"),
        ("missing.skops data/images -o out", "No such file"),
        ("data/images/a.nii.gz data/images -o out", "not written by save_model"),
        ("data/images data/images -o out", "data/images"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(error_of, arguments, message):
    assert message in error_of(f"predict {arguments}")
    assert os.listdir() == ["data"]


def test_memory_does_not_grow_with_the_cohort(run):
    image = seg.Image(np.random.default_rng(0).random((200, 200)))
    peaks = []
    for size in (2, 3, 20):  # the first run imports
        Path(f"cohort{size}").mkdir()
        for index in range(size):
            image.save(f"cohort{size}/{index}.npy")
        tracemalloc.start()
        run(f"predict IntensityNormalizer cohort{size} -o out{size}")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + np.asarray(image).nbytes
