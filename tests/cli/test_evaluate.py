import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import segestimators as seg


@pytest.fixture
def predicted(phantoms):
    Path("out").mkdir()
    shifted = [seg.LabelMap(np.roll(truth, 1, axis=0), like=truth) for truth in phantoms[1]]
    for name, labels in zip("abcd", shifted, strict=True):
        labels.save(f"out/{name}.nii")
    return shifted


def keep_only(*names):
    for name in set("abcd") - set(names):
        Path(f"out/{name}.nii").unlink()


def test_the_table_and_summary_agree_with_the_library(run, predicted):
    keep_only("b", "c")
    output = run("evaluate data out -m dice -m hd95 --mapping 3:0 --skip-missing -o new/s.csv")
    y = seg.load_folder("data", mapping={3: 0})[1][1:3]
    expected = seg.evaluate(y, predicted[1:3], metrics=["dice", "hd95"])
    pd.testing.assert_frame_equal(pd.read_csv("new/s.csv"), expected, check_dtype=False)
    assert f"all {seg.dice_score(y, predicted[1:3]):.4f}" in output
    assert "Warning: Not scored, for lack of a partner: a, d." in output
    assert "data:image/" in Path("new/s.html").read_text("utf-8")


def test_names_stay_text_in_a_spreadsheet(run, predicted, monkeypatch):
    monkeypatch.setattr("segestimators.cli._evaluate.write_report", lambda *_, **__: None)
    Path("odd").mkdir()

    def names_in_table(*names):
        for name in names:
            shutil.copy("out/a.nii", f"odd/{name}.nii")
        run("evaluate odd odd --label 1 -m volume_error -m dice")
        assert_allclose(pd.read_csv("scores.csv")["dice"], 1)
        with open("scores.csv", encoding="utf-8") as file:
            return {row["image"] for row in csv.DictReader(file)}

    assert names_in_table("=SUM(1,2)", "@é", "-a", "a=b") == {"'=SUM(1,2)", "'@é", "'-a", "a=b"}
    assert "007.nii" in names_in_table("007")


@pytest.mark.parametrize("name", ["scores.csv", "scores.html"])
def test_only_its_own_files_are_replaced(run, error_of, predicted, name):
    line = "evaluate out/a.nii out/b.nii -m dice"
    run(line)
    run(line)
    Path(name).write_text("somebody's work")
    assert "was not written by this command" in error_of(line)
    assert Path(name).read_text() == "somebody's work"


def test_ids_that_do_not_correspond_get_a_warning(run, phantoms, monkeypatch):
    monkeypatch.setattr("segestimators.cli._evaluate.write_report", lambda *_, **__: None)
    for value in (1, 255):
        seg.LabelMap(np.eye(6, dtype=int) * value).save(f"{value}.png")
    assert "labels mostly differ" in run("evaluate 255.png 1.png -m dice")
    for option in ("-m instance_f1", "-m dice --mapping 255:1"):
        assert "Warning" not in run(f"evaluate 255.png 1.png {option}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data out", "has no result for b, c, d"),
        ("data/labels/b.nii.gz out", "No file in 'out'"),
        ("out out -m dise", "'dice'"),
        ("out out -o out/a.nii", "must end in .csv"),
        ("out out --report out/a.nii", "must end in .html"),
        ("out out --images data", "holds no images"),
    ],
)
def test_a_mistake_is_one_line(error_of, predicted, arguments, message):
    keep_only("a")
    assert message in error_of(f"evaluate {arguments}")
    assert not Path("scores.csv").exists()
