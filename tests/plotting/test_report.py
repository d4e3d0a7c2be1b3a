import base64
import io
import re
from html import unescape

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from matplotlib.colors import to_rgb

from segestimators import Image, LabelMap, evaluate
from segestimators.plotting import write_report
from segestimators.plotting._errors import KINDS

CUBE = np.pad(np.ones((4, 4, 4), int), 4)


@pytest.fixture
def report(tmp_path):
    def write(y_true, y_pred, metrics="dice", names=None, **options):
        scores = evaluate(y_true, y_pred, metrics=metrics, names=names)
        write_report(tmp_path / "report.html", scores, y_true, y_pred, names=names, **options)
        assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
        return (tmp_path / "report.html").read_text("utf-8")

    return write


def texts(page, element):
    return [unescape(text) for text in re.findall(f"<{element}>(.*?)</{element}>", page)]


def pictures(page, title):
    found = re.findall(f'src="data:image/png;base64,([^"]*)" alt="{title}"', page)
    return [np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(png)))) for png in found]


def count(picture, kind):
    return int((np.abs(picture / 255 - to_rgb(KINDS[kind])).max(axis=-1) < 0.11).sum())


def test_the_worst_cases_are_drawn_where_they_go_wrong(report):
    holed, specked = CUBE.copy(), CUBE.copy()
    holed[6, 4:7, 4:7], specked[0, 0, 0] = 0, 1
    maps = [CUBE] * 3, [CUBE, specked, holed]
    page = report(*maps, images=[CUBE] * 3, n_worst=2)
    assert texts(page, "h3") == ["2", "1"]
    assert texts(page, "strong") == [f"{(1 + 128 / 129 + 110 / 119) / 3:.3f}"]
    assert "Slice 6 of axis 0" in page
    errors = pictures(page, "Errors")
    assert [(count(e, "missed"), count(e, "extra")) for e in errors] == [(9, 0), (0, 1)]
    assert texts(report(*maps, metrics=["hausdorff", "dice"], n_worst=1), "h3") == ["1"]


def test_names_stay_text_and_nothing_is_fetched(report):
    text = '<b>"é" & $\\x$ $title'
    truth = np.arange(36).reshape(6, 6) // 6
    guess = np.where(truth == 4, 0, truth)
    page = report([truth], [guess], names=[text], label_names={4: text}, title=text)
    assert texts(page, "h1") == texts(page, "h3") == [text]
    assert '<b>"' not in page
    assert f"Worst label, 4 {text}: Dice 0" in texts(page, "p")
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))
    assert not pictures(page, "Image")


def test_an_image_is_turned_to_fit_its_labels(report):
    truth = np.triu(np.ones((5, 7), int))
    stored = Image(truth[::-1], affine=[[-1, 0, 4], [0, 1, 0], [0, 0, 1]])
    page = report([LabelMap(truth, affine=np.eye(3))], [truth], images=[stored])
    assert (pictures(page, "Image")[0][..., 0] == 255 * truth).all()


def test_unmatched_objects_are_marked(report):
    truth, guess = np.array([[1, 1, 0, 2, 3, 4]]), np.array([[7, 7, 0, 1, 1, 1]])
    (errors,) = pictures(report([truth], [guess], "instance_f1"), "Errors")
    assert (count(errors, "wrong label"), count(errors[:, :3], "wrong label")) == (3, 0)


def test_empty_volumes_can_be_reported(report):
    assert texts(report([0 * CUBE], [0 * CUBE], "hd95"), "strong") == ["0"]


def test_a_failure_keeps_the_old_report(tmp_path):
    path, scores = tmp_path / "report.html", evaluate([CUBE], [CUBE], metrics="dice")
    path.write_text("old")
    for table, options, message in [
        (scores, {"images": [CUBE] * 2}, "images has 2"),
        (scores, {"images": [CUBE[1:]]}, "has shape"),
        (scores.assign(image="other"), {}, "names="),
        (pd.concat([scores] * 2), {}, "covers one method"),
    ]:
        with pytest.raises(ValueError, match=message):
            write_report(path, table, [CUBE], [CUBE], **options)
    assert path.read_text() == "old"
