"""The work of ``evaluate``."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..core import NO_LABEL, as_label_map
from ..io import part_of
from ..metrics import DEFAULT_METRICS, evaluate, get_metric
from ..plotting import write_report
from ._cases import files_by_name, listing
from ._files import prepare_file, write_table

_NUMBER_OR_DATE = re.compile(r"[\d\s.,:+-]+([eE][+-]?\d+)?")
_TITLE = "Segmentation report"
_COMPARED_IMAGES = 3


def evaluate_folders(
    truth: Path,
    predictions: Path,
    output: Path,
    report: Path,
    *,
    images: Path | None,
    mapping: Mapping[Any, int] | None,
    metrics: Sequence[str],
    labels: Sequence[int],
    skip_missing: bool,
    jobs: int | None,
) -> None:
    """Score the files that share a name, print the means, and write the table and the report."""
    # Both names have defaults, so the user may never have typed them.
    prepare_file(output, ".csv", mark=b'"image","label",')
    prepare_file(report, ".html", ".htm", mark=f"<title>{_TITLE}".encode())
    pairs = _pair(part_of(truth, "labels"), predictions, skip_missing)
    y_true = [as_label_map(file, mapping=mapping) for file, _ in pairs.values()]
    y_pred = [as_label_map(file) for _, file in pairs.values()]
    if images is None and part_of(truth, "images") != truth:
        images = part_of(truth, "images")
    X = images and _images(images, list(pairs))
    names = list(pairs)
    if any(map(_NUMBER_OR_DATE.fullmatch, names)):  # a spreadsheet would make 007 into 7
        names = [file.name for file, _ in pairs.values()]

    scores = evaluate(
        y_true,
        y_pred,
        metrics=metrics or DEFAULT_METRICS,
        labels=list(labels) or None,
        names=names,
        n_jobs=jobs,
    )
    write_table(scores, output)
    click.echo(_summary(scores))
    if not any(get_metric(name).scores_objects for name in metrics):
        _warn_if_ids_differ(y_true, y_pred)
    write_report(report, scores, y_true, y_pred, images=X, names=names, title=_TITLE)
    click.echo(f"Scored {len(pairs)} image(s). Wrote {output} and {report}")


def _pair(truth: Path, predictions: Path, skip_missing: bool) -> dict[str, tuple[Path, Path]]:
    expected, found = files_by_name([truth]), files_by_name([predictions])
    if truth.is_file() and predictions.is_file():
        return dict.fromkeys(expected, (truth, predictions))
    pairs = {name: (file, found[name]) for name, file in expected.items() if name in found}
    if not pairs:
        raise ValueError(f"No file in '{predictions}' has the name of one in '{truth}'.")
    # Leaving out the images on which a method failed would flatter it.
    if (missing := expected.keys() - found.keys()) and not skip_missing:
        raise ValueError(
            f"'{predictions}' has no result for {listing(missing)}. Predict them, or pass "
            "--skip-missing to score the rest."
        )
    if unpaired := expected.keys() ^ found.keys():
        warnings.warn(f"Not scored, for lack of a partner: {listing(unpaired)}.", stacklevel=2)
    return pairs


def _images(folder: Path, names: list[str]) -> list[Any]:
    files = files_by_name([folder])
    if folder.is_file() and len(names) == 1:
        return [folder]
    # Of a case in several channel files, the first is shown.
    found = {name: files.get(name, files.get(f"{name}_0000")) for name in names}
    if missing := [name for name in names if found[name] is None]:
        raise ValueError(f"'{folder}' has no image for {listing(missing)}.")
    return list(found.values())


def _warn_if_ids_differ(y_true: Sequence[Any], y_pred: Sequence[Any]) -> None:
    """Scores by label mean nothing where two maps number the same things differently."""
    n_shared = n_equal = 0
    for truth, predicted in zip(y_true[:_COMPARED_IMAGES], y_pred, strict=False):
        expected, found = np.asarray(truth), predicted.on(truth)
        shared = (expected > 0) & (found > 0)
        n_shared += shared.sum()
        n_equal += (shared & (expected == found)).sum()
    if n_equal < n_shared / 2:
        warnings.warn(
            "Where both maps have foreground, their labels mostly differ. If they number objects, "
            "pass -m instance_f1. If the truth stores other values, pass --mapping, as in 255:1.",
            stacklevel=2,
        )


def _summary(scores: Any) -> str:
    """Return the means by label, and over labels and then images, as ``dice_score`` takes them."""
    table = scores[scores["label"] != NO_LABEL].drop(columns="image").groupby("label").mean()
    table.loc["all"] = scores.drop(columns="label").groupby("image").mean().mean()
    return table.reset_index().to_string(index=False, float_format="{:.4f}".format)
