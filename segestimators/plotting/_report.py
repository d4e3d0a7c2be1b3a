"""One self-contained HTML page about a set of predictions."""

import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.utils import check_scalar

from .._runtime.files import replacing
from ..core import NO_LABEL, Image, LabelPair, check_label_pairs, check_samples
from ..metrics import name_images
from . import _html
from ._errors import KINDS, ErrorView, view_errors
from ._html import number, tag
from ._score_tables import Column, by_image, label_text, score_columns, worst_first
from ._scores import BoxPlots
from ._slices import PALETTE

_FEW_LABELS = 4  # with more, a case also gets a close view of its worst label
_MOST_PLOTTED_LABELS = 300


def write_report(
    path: str | os.PathLike[str],
    scores: pd.DataFrame,
    y_true: Any,
    y_pred: Any,
    *,
    images: Any = None,
    n_worst: int = 5,
    names: Sequence[Any] | None = None,
    label_names: Mapping[int, str] | None = None,
    title: str = "Segmentation report",
) -> None:
    """Write summary scores, pictures of the worst cases, box plots and tables to one HTML file.

    The page needs no other file and no network. It is written atomically, and only the worst
    cases are decoded.

    Parameters
    ----------
    path : str or path
    scores : DataFrame
        From ``evaluate``, or some of its rows. Its first metric ranks the cases.
    y_true, y_pred : lists of label maps, arrays or paths
        As given to ``evaluate``.
    images : list of images, arrays or paths, optional
        Drawn under the labels.
    n_worst : int, default=5
        How many cases to draw, each on a slice through its errors.
    names : list, optional
        The entry in the column "image" for each of ``y_true``, if not ``evaluate``'s default.
    label_names : dict of label to str, optional
    title : str, default="Segmentation report"
    """
    check_scalar(n_worst, "n_worst", Integral, min_val=0)
    report = _Report(scores, label_names)
    pairs = check_label_pairs(y_true, y_pred)
    samples = [None] * len(pairs) if images is None else check_samples(images, step="The report")
    names = name_images(pairs) if names is None else list(names)
    for argument, given in (("images", samples), ("names", names)):
        if len(given) != len(pairs):
            raise ValueError(f"y_true has {len(pairs)} label maps but {argument} has {len(given)}.")
    places = {str(name): place for place, name in enumerate(names)}
    if unknown := [name for name in report.images.index if str(name) not in places]:
        raise ValueError(
            f"scores has an image {unknown[0]!r}, but y_true's are called {names[0]!r} and so on. "
            "Pass the maps that were scored, and names= if the table calls them otherwise."
        )

    sections = {}
    if worst := report.ranking[:n_worst]:
        cases = report.explain_cases()
        for name in worst:
            place = places[str(name)]
            cases.append(report.case(name, LabelPair(*pairs[place]), samples[place]))
        sections["Worst cases"] = cases
    sections["Spread over images"] = report.box_plots()
    if len(report.labels) > 1:
        sections["By label"] = report.label_table()
    sections["By image"] = report.image_table()

    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = [tag("a", heading, href=f"#{anchor}") for heading, anchor in anchors.items()]
    body = [tag("p", report.subject()), tag("nav", markup=links), *report.summary()]
    for heading, markup in sections.items():
        body.append(tag("section", markup=[tag("h2", heading), *markup], id=anchors[heading]))
    with replacing(path) as file:
        file.write_text(_html.page(title, body), "utf-8", errors="replace")


class _Report:
    """The parts of the page, as markup."""

    def __init__(self, scores: pd.DataFrame, label_names: Mapping[int, str] | None) -> None:
        self.columns = score_columns(scores)
        if scores.duplicated(["image", "label"]).any():
            raise ValueError(
                "scores has several rows for one image and label. A report covers one method; "
                "compare several with plot_scores."
            )
        self.scores, self.label_names = scores, label_names
        self.labelled = scores[scores["label"] != NO_LABEL]
        self.labels = np.unique(self.labelled["label"])
        self.images = by_image(scores, self.columns)
        self.lead = self.columns[0]
        self.ranking = worst_first(self.images[self.lead.name], self.lead).index.tolist()
        self.drawn = self.labels[self.labels > 0]
        self.matching = next((c.matching for c in self.columns if c.matching is not None), None)

    def subject(self) -> str:
        images = _count(len(self.images), "image")
        if self.matching is not None:
            return f"{images} of objects. Scores other than instance F1 are of the foreground."
        return f"{images}, {_count(len(self.labels), 'label')}."

    def summary(self) -> list[str]:
        note = "Means over labels and then over images."
        if any(column.greater_is_better is False for column in self.columns):
            note += (
                " Distances and volumes are in the images' physical units, or else in voxels. A "
                "label that only one map holds has the image's diagonal as its distance."
            )
        if "dice" in self.scores and (n_lost := int((self.labelled["dice"] == 0).sum())):
            note += f" In {n_lost:,} of {len(self.labelled):,} comparisons there is no overlap."
        return [tag("div", markup=map(self._card, self.columns), class_="cards"), tag("p", note)]

    def _card(self, column: Column) -> str:
        values = self.images[column.name]
        low, median, high = map(number, values.quantile([0.25, 0.5, 0.75]))
        parts = [tag("strong", number(values.mean()))]
        if len(values) > 1:
            parts += [tag("small", f"median {median}"), tag("small", f"quartiles {low} – {high}")]
        return tag("div", column.title, markup=parts, class_="card")

    def explain_cases(self) -> list[str]:
        note = f"Ranked by {self.lead.title}. Volumes are cut through their errors."
        keys = [_html.key("Errors", KINDS)]
        if self.matching is not None:
            note += (
                " Matched objects share a colour; where unmatched ones overlap, the label is wrong."
            )
        elif 0 < len(self.drawn) <= len(PALETTE):
            texts = [label_text(label, self.label_names) for label in self.drawn]
            keys.insert(
                0, _html.key("Labels", dict(zip(texts, map(to_hex, PALETTE), strict=False)))
            )
        return [tag("p", note), *keys]

    def case(self, name: Any, pair: LabelPair, image: Image | None) -> str:
        image = None if image is None else image.compute()
        rows = self.labelled[self.labelled["image"] == name].set_index("label")
        parts = [tag("h3", name), tag("p", self._listing(self.images.loc[name]))]
        view = view_errors(pair, image, self.drawn, self.matching)
        parts += _panels(view, "All labels" if len(rows) > _FEW_LABELS else "")
        if len(rows) > _FEW_LABELS:
            label = worst_first(rows[self.lead.name], self.lead).index[0]
            caption = f"Worst label, {label_text(label, self.label_names)}"
            view = view_errors(pair, image, self.drawn, only=label)
            parts += _panels(view, caption, self._listing(rows.loc[label]))
        return tag("article", markup=parts)

    def _listing(self, row: pd.Series) -> str:
        return " · ".join(f"{column.title} {number(row[column.name])}" for column in self.columns)

    def box_plots(self) -> list[str]:
        by_label = len(self.labels) <= _MOST_PLOTTED_LABELS
        plots = BoxPlots(self.scores, by_label=by_label, label_names=self.label_names)
        figure = Figure(plots.inches, layout="constrained")
        plots.draw(figure)
        note = "Boxes span the quartiles, bars are medians, and dots are images that lie far out."
        chart = _html.chart(figure, "Box plots of each metric over the images")
        return [tag("p", note), tag("div", markup=[chart], class_="plots")]

    def label_table(self) -> list[str]:
        groups = self.labelled.groupby("label")
        means, sizes = groups[[column.name for column in self.columns]].mean(), groups.size()
        order = worst_first(means[self.lead.name], self.lead).index
        rows = (
            [
                label_text(label, self.label_names),
                int(sizes[label]),
                *means.loc[label].astype(float),
            ]
            for label in order
        )
        return self._table(["Label", "Images"], rows, "Means over images")

    def image_table(self) -> list[str]:
        rows = ([name, *self.images.loc[name]] for name in self.ranking)
        return self._table(["Image"], rows, "Means over labels")

    def _table(self, first: list[str], rows: Iterator[list[Any]], what: str) -> list[str]:
        headings = [*first, *(column.title for column in self.columns)]
        return [
            tag("p", f"{what}, worst first. Click a heading to sort."),
            _html.table(headings, rows),
        ]


def _panels(view: ErrorView, subject: str, scores: str = "") -> list[str]:
    caption = ", ".join(filter(None, [subject, view.place])) + (f": {scores}" if scores else "")
    figures = [
        tag("figure", markup=[_html.picture(pixels, view.aspect, title), tag("figcaption", title)])
        for title, pixels in view.pictures.items()
    ]
    return [tag("p", caption[:1].upper() + caption[1:]), tag("div", markup=figures, class_="views")]


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
