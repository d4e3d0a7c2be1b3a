"""The work of ``fit`` and ``tune``."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, KFold, ParameterGrid, RandomizedSearchCV

from ..core import BaseImageEstimator, as_label_map, leaf_steps
from ..io import is_model, pair_files, part_of, save_model
from ..metrics import get_scorer
from ._cases import Reading
from ._expressions import parse_candidates, suggestion
from ._files import prepare_file, write_table

DEFAULT_FOLDS = 5
_SHOWN_CANDIDATES = 20


def read_training_set(
    data: Path, labels: Path | None, mapping: Mapping[Any, int] | None, reading: Reading
) -> tuple[list[Any], list[Any] | None]:
    """Return lazy images, and their labels if there are any."""
    if labels is None and part_of(data, "labels") == data:
        return [reading.open(case) for case in reading.cases([part_of(data, "images")])], None
    paired = pair_files(part_of(data, "images"), labels or part_of(data, "labels"))
    cases = reading.with_extras({name: files for name, (files, _) in paired.items()})
    y = [as_label_map(file, mapping=mapping) for _, file in paired.values()]
    return [reading.open(case) for case in cases], y


def prepare_model_file(path: Path) -> None:
    """Fail before training, not after it."""
    if path.exists() and not is_model(path):
        raise ValueError(f"'{path}' exists and is not a saved model. Choose another --output.")
    prepare_file(path)


def _require_labels(y: Any, user: str) -> None:
    if y is None:
        raise ValueError(
            f"{user} needs labels. Give a folder with images/ and labels/, or add --labels FOLDER."
        )


def fit(pipeline: Any, X: list[Any], y: Any, output: Path, *, jobs: int | None) -> None:
    """Fit a pipeline and save it."""
    for step in leaf_steps(pipeline):
        if step.requires_y:
            _require_labels(y, type(step).__name__)
    _replace_setting(pipeline, "n_jobs", None, jobs)
    pipeline.fit(X, y)
    _replace_setting(pipeline, "n_jobs", jobs, None)  # the next machine may have fewer cores
    save_model(pipeline, output)
    click.echo(f"Fitted on {len(X)} image(s). Wrote {output}")


def _replace_setting(value: Any, name: str, old: Any, new: Any) -> None:
    """Change a parameter of each image step within ``value``, fitted copies included."""
    if isinstance(value, BaseImageEstimator) and vars(value).get(name, ...) == old:
        setattr(value, name, new)
    inner = vars(value) if isinstance(value, BaseEstimator) else value
    if isinstance(inner, dict | list | tuple):
        for item in inner.values() if isinstance(inner, dict) else inner:
            _replace_setting(item, name, old, new)


def parse_grid(entries: Sequence[str], pipeline: Any) -> dict[str, list[Any]]:
    """Read entries such as ``svc__C=[1, 10]``, ``SVC.C=1,10`` or ``C=1,10``."""
    known, grid = pipeline.get_params(), {}
    for entry in entries:
        written, _, text = entry.partition("=")
        if not text.strip():
            raise ValueError(f"Write --grid NAME=VALUES, as in 'svc__C=[1, 10]', not '{entry}'.")
        name = _parameter(written.strip(), known)
        if name in grid:
            raise ValueError(f"--grid has '{name}' twice. List all its values in one place.")
        grid[name] = parse_candidates(text, name.rpartition("__")[2])
        if not grid[name]:
            raise ValueError(f"--grid has no values for '{name}'.")
    return grid


def _parameter(written: str, known: Mapping[str, Any]) -> str:
    *steps, last = written.replace(".", "__").split("__")
    wanted = "__".join([*map(str.lower, steps), last])
    if wanted in known:
        return wanted
    matches = [name for name in known if name.endswith(f"__{wanted}")]
    if len(matches) > 1:
        raise ValueError(f"'{written}' could be {' or '.join(matches)}. Say which.")
    if not matches:
        choices = known if steps else {name.rpartition("__")[2] for name in known}
        hint = suggestion(wanted, choices) or " See: segestimators list ESTIMATOR"
        raise ValueError(f"The pipeline has no parameter '{written}'.{hint}")
    return matches[0]


@contextmanager
def cache_folder(given: Path | None, parent: Path | None) -> Iterator[str]:
    """Give the folder that was asked for, or else one in ``parent`` that is then removed."""
    if given is not None:
        given.mkdir(parents=True, exist_ok=True)
        yield str(given.absolute())
    else:
        with tempfile.TemporaryDirectory(prefix=".segestimators-", dir=parent) as folder:
            yield str(Path(folder).absolute())


def make_search(
    pipeline: Any,
    grid: dict[str, list[Any]],
    y: list[Any] | None,
    *,
    scoring: str | None,
    folds: int | None,
    candidates: int | None,
) -> Any:
    """Return the search. Folds are shuffled, since names often sort by site or diagnosis."""
    _require_labels(y, "tune")
    if not hasattr(pipeline, "predict"):
        raise ValueError("tune scores labels, so the pipeline must end in a segmenter.")
    n_images = len(y or ())
    folds = folds or max(min(DEFAULT_FOLDS, n_images), 2)
    if folds > n_images:
        raise ValueError(f"{folds} folds need as many labelled images, but there are {n_images}.")
    options = {
        "scoring": scoring and get_scorer(scoring),
        "cv": KFold(folds, shuffle=True, random_state=0),
        "error_score": "raise",
    }
    if candidates is None or candidates >= len(ParameterGrid(grid)):
        return GridSearchCV(pipeline, grid, **options)
    return RandomizedSearchCV(pipeline, grid, n_iter=candidates, random_state=0, **options)


def tune(search: Any, X: list[Any], y: Any, *, memory: str, jobs: int | None) -> None:
    """Run a search, with every step that can cache doing so."""
    _replace_setting(search, "memory", None, memory)
    search.set_params(n_jobs=jobs, verbose=2 if sys.stdout.isatty() else 0)  # a line per fit
    search.fit(X, y).set_params(n_jobs=None, verbose=0)


def report_search(search: Any, results: Path | None) -> None:
    """Print the candidates, the best first, and write them all to ``results`` if it is given."""
    found = search.cv_results_
    table = pd.DataFrame([{k: _shown(v) for k, v in row.items()} for row in found["params"]])
    table["mean"], table["std"] = found["mean_test_score"], found["std_test_score"]
    summary = table.sort_values("mean", ascending=False, kind="stable")
    click.echo(summary.head(_SHOWN_CANDIDATES).to_string(index=False, float_format="{:.4f}".format))
    best = ", ".join(f"{name}={_shown(value)}" for name, value in search.best_params_.items())
    click.echo(f"Best: {best} (score {search.best_score_:.4f})")
    if results is not None:
        folds = {f"fold{i}": found[f"split{i}_test_score"] for i in range(search.n_splits_)}
        write_table(table.assign(**folds).loc[summary.index], results)


def _shown(value: Any) -> str:
    return " ".join(repr(value).split())
