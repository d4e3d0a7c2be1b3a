"""Box plots of scores."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import boxplot_stats
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch
from matplotlib.ticker import SymmetricalLogLocator

from ..core import NO_LABEL
from ._score_tables import Column, by_image, label_text, score_columns
from ._slices import PALETTE

_INK = "0.2"
_MANY_ROWS = 20
_FAR_OUTLIER = 10  # times the upper quartile; on a linear axis it would flatten every box


def plot_scores(
    scores: pd.DataFrame | Mapping[str, pd.DataFrame],
    metrics: str | Sequence[str] | None = None,
    *,
    by_label: bool = True,
    label_names: Mapping[int, str] | None = None,
    title: str | None = None,
    figure: FigureBase | None = None,
) -> FigureBase:
    """Draw box plots of scores over images, with a panel for each metric.

    A box spans the quartiles, and its whiskers the scores within 1.5 box lengths of it. An axis of
    errors turns logarithmic when a few lie far out, as those of missed labels do.

    Parameters
    ----------
    scores : DataFrame, or dict of method name to DataFrame
        From ``evaluate``. One table can also hold several methods, in a column "method".
    metrics : str or list of str, optional
        The columns to draw. By default, all.
    by_label : bool, default=True
        Draw a row for each label, below the row of each image's mean over its labels.
    label_names : dict of label to str, optional
    title : str, optional
    figure : matplotlib Figure or SubFigure, optional
        Where to draw. By default, a new pyplot figure that grows with the number of boxes.

    Returns
    -------
    The figure.
    """
    plot = BoxPlots(scores, metrics, by_label=by_label, label_names=label_names)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=plot.inches, layout="constrained")
    plot.draw(figure)
    if title is not None:
        figure.suptitle(title, parse_math=False)
    return figure


class BoxPlots:
    """Scores arranged by method and row. See ``plot_scores`` for the parameters."""

    def __init__(
        self,
        scores: Any,
        metrics: str | Sequence[str] | None = None,
        *,
        by_label: bool = True,
        label_names: Mapping[int, str] | None = None,
    ) -> None:
        if isinstance(scores, pd.DataFrame) and "method" in scores and not scores.empty:
            scores = dict(iter(scores.groupby("method", sort=False)))
        tables = dict(scores) if isinstance(scores, Mapping) and scores else {"": scores}
        self.methods = [str(method) for method in tables]
        described = [score_columns(table, metrics) for table in tables.values()]
        self.columns = list({c.name: c for columns in described for c in columns}.values())

        labels = sorted({int(label) for t in tables.values() for label in t["label"]} - {NO_LABEL})
        labels = labels if by_label and len(labels) > 1 else []
        self.row_names = ["All labels", *(label_text(label, label_names) for label in labels)]
        self.rows = []  # for each method, a table for each row
        for table, columns in zip(tables.values(), described, strict=True):
            groups = dict(iter(table.groupby("label")))
            by_row = [groups.get(label, table[:0]) for label in labels]
            self.rows.append([by_image(table, columns), *by_row])

    @property
    def inches(self) -> tuple[float, float]:
        """A width and height at which every box and name can be read."""
        n_rows, n_methods = len(self.row_names), len(self.methods)
        row = 0.06 + 0.12 * n_methods if n_rows > _MANY_ROWS else 0.15 + 0.25 * n_methods
        names = 0.075 * max(map(len, self.row_names))
        return 0.4 + names + 2.6 * len(self.columns), 1 + 0.3 * (n_methods > 1) + row * n_rows

    def draw(self, figure: FigureBase) -> None:
        """Fill an empty figure."""
        n_rows, n_methods = len(self.row_names), len(self.methods)
        colours = PALETTE[np.arange(n_methods) % len(PALETTE)] * [1, 1, 1, 0.6]
        panels = figure.subplots(1, len(self.columns), squeeze=False, gridspec_kw={"wspace": 0.05})[
            0
        ]
        for axes, column in zip(panels, self.columns, strict=True):
            drawn = []
            for place, (tables, colour) in enumerate(zip(self.rows, colours, strict=True)):
                samples = [np.asarray(table.get(column.name, []), float) for table in tables]
                samples = [values[np.isfinite(values)] for values in samples]
                offset = 0.8 * ((place + 0.5) / n_methods - 0.5)
                _draw_boxes(axes, samples, offset, 0.65 / n_methods, colour)
                drawn += samples
            _style(axes, column, np.concatenate(drawn), n_rows)
        size = 8 if n_rows > _MANY_ROWS else 10
        panels[0].set_yticks(range(n_rows), self.row_names, parse_math=False, size=size)
        if n_methods > 1:
            handles = [Patch(facecolor=colour, edgecolor=_INK) for colour in colours]
            makes_room = cast(Figure, figure).get_constrained_layout()  # a SubFigure has it too
            where: Any = "outside lower center" if makes_room else "lower center"
            legend = figure.legend(
                handles, [""] * n_methods, loc=where, ncols=min(n_methods, len(panels) * 2)
            )
            legend.set_frame_on(False)
            # Set afterwards, since a legend may drop names that start with an underscore.
            for text, method in zip(legend.get_texts(), self.methods, strict=True):
                text.set(text=method, parse_math=False)


def _draw_boxes(
    axes: Axes, samples: list[np.ndarray], offset: float, height: float, colour: np.ndarray
) -> None:
    """Draw as a few collections. ``Axes.boxplot`` makes seven artists for each box."""
    rows = [row for row, values in enumerate(samples) if values.size]
    if not rows:
        return
    boxes = pd.DataFrame([boxplot_stats(samples[row])[0] for row in rows])
    y = np.add(rows, offset)
    line: dict[str, Any] = {"color": _INK, "linewidth": 0.7}
    axes.hlines([*y, *y], [*boxes.whislo, *boxes.q3], [*boxes.q1, *boxes.whishi], **line)
    axes.barh(y, boxes.iqr, height, boxes.q1, facecolor=colour, edgecolor=_INK, linewidth=0.7)
    axes.vlines(boxes.med, y - height / 2, y + height / 2, color=_INK, linewidth=1.6, gid="medians")
    outliers = np.concatenate(boxes.fliers), np.repeat(y, boxes.fliers.map(len))
    axes.scatter(*outliers, s=9, facecolor=colour, edgecolor=_INK, linewidth=0.5)


def _style(axes: Axes, column: Column, values: np.ndarray, n_rows: int) -> None:
    direction = {True: "higher is better", False: "lower is better", None: ""}
    axes.set_title(column.title.replace(" (", "\n("), parse_math=False, size=11)
    axes.set_xlabel(direction[column.greater_is_better], size=8, color="0.4")
    axes.use_sticky_edges = False
    errors = values[values > 0]
    if column.greater_is_better is False and errors.size:
        typical = np.percentile(errors, 75)
        if errors.max() > _FAR_OUTLIER * typical:
            linear = 10 ** np.floor(np.log10(np.median(errors)))
            axes.set_xscale("symlog", linthresh=linear, linscale=0.7)
            axes.xaxis.set_major_locator(SymmetricalLogLocator(linthresh=linear, base=10))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xlabel(f"{axes.get_xlabel()}; logarithmic above {linear:g}")
            axes.set_xlim(-0.1 * linear, 1.5 * errors.max())
    axes.set(ylim=(n_rows - 0.5, -0.5), yticks=[], axisbelow=True)
    for row in range(0, n_rows * (n_rows > 1), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.grid(axis="x", color="0.85", linewidth=0.6)
    axes.tick_params(length=0, labelsize=9, labeltop=n_rows > _MANY_ROWS)
    axes.spines[:].set_color("0.8")
