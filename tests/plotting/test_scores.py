import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from segestimators import plot_scores

TABLE = pd.DataFrame(
    {
        "image": [0, 0, 1, 1, 2, 2],
        "label": [3, 7] * 3,
        "dice": [0.1, 0.5, 0.2, 0.8, 0.6, 0.9],
        "hd95": [1, 2, 1, 2, 1, 300],
    }
)


def medians(axes):
    lines = [lines for lines in axes.collections if lines.get_gid() == "medians"]
    return [[round(line[0, 0], 6) for line in method.get_segments()] for method in lines]


def test_methods_stand_side_by_side_under_their_own_names():
    methods = {"_a $\\x$": TABLE, "b": TABLE[TABLE.label == 7].drop(columns="hd95")}
    figure = plot_scores(methods, label_names={3: "$\\y$"}, title="$\\z$", figure=Figure())
    dice, hd95 = figure.axes
    assert medians(dice) == [[0.5, 0.2, 0.8], [0.8, 0.8]]
    assert medians(hd95) == [[1.5, 1, 2]]
    assert [dice.get_xscale(), hd95.get_xscale()] == ["linear", "symlog"]
    assert [text.get_text() for text in dice.get_yticklabels()] == ["All labels", "3 $\\y$", "7"]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == list(methods)
    figure.savefig(io.BytesIO(), format="svg")  # mathtext would fail on these names


def test_one_table_with_methods_and_a_column_of_the_users():
    table = pd.concat([TABLE.assign(method="a", time=2), TABLE.assign(method="b", time=np.nan)])
    (axes,) = plot_scores(table, "time", by_label=False, figure=Figure()).axes
    assert medians(axes) == [[2]]


@pytest.mark.parametrize(
    ("scores", "metrics", "message"),
    [(TABLE, "iou", "no column 'iou'"), (TABLE[:0], None, "no row"), (0.5, None, "from evaluate")],
)
def test_bad_input(scores, metrics, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot_scores(scores, metrics, figure=Figure())
