"""The work of ``predict``: one task per image, which reads, segments and writes it."""

import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from .._caching import digest
from .._formats import list_folder
from .._runtime.progress import progress
from ..core import BaseMap, WarpedAtlases, leaf_steps
from ..io import load_model
from ._cases import Case, Reading, listing
from ._errors import one_line
from ._expressions import parse_pipeline
from ._files import prepare_file
from ._results import Result, file_digest, plan_targets, protect_inputs

WRITTEN, REPLACED, CURRENT, FAILED = "written", "replaced", "already done", "failed"


@dataclass(frozen=True)
class Model:
    """A saved model, or a pipeline to fit to each image. Workers are sent this, and load once."""

    file: Path | None
    identity: str  # the file's digest, or the pipeline's text
    trusted: tuple[str, ...] = ()

    @classmethod
    def named(cls, text: str, trusted: Sequence[str]) -> "Model":
        looks_like_pipeline = re.match(r"[\s(]*\w+\s*($|[(|])", text)
        if looks_like_pipeline and (len(text) > 200 or not Path(text).is_file()):
            return cls(None, text)
        file = Path(text).expanduser().absolute()
        return cls(file, file_digest(file), tuple(trusted))


@lru_cache(maxsize=1)
def _load(model: Model) -> Any:
    if model.file is None:
        return parse_pipeline(model.identity)
    loaded = load_model(model.file, trusted=model.trusted)
    if file_digest(model.file) != model.identity:
        raise ValueError(f"'{model.file}' changed during the run. Start again.")
    return loaded


def predict(
    model: Model,
    inputs: Sequence[Path],
    output: Path,
    reading: Reading,
    *,
    extension: str | None,
    overwrite: bool,
    jobs: int | None,
) -> None:
    """Write a result for each input. Failures are reported as they come, and raised at the end."""
    cases = reading.cases(inputs)
    estimator = _usable(model)
    reading, method = reading.for_input_of(estimator), _method(model, estimator)
    targets = plan_targets(cases, output, extension, labels=hasattr(estimator, "predict"))
    files = [file for case in cases for file in case.files]
    protect_inputs([*files, *([model.file] if model.file else [])], targets)
    prepare_file(targets[0])
    _warn_of_skipped(inputs, output)

    tasks = (
        delayed(_attempt)(model, method, reading, case, target, overwrite)
        for case, target in zip(cases, targets, strict=True)
    )
    outcomes = Parallel(jobs, return_as="generator_unordered", batch_size=1)(tasks)
    counts, failed = Counter[str](), []
    with progress("Predicting", len(cases)) as advance:
        for number, (name, outcome, reason) in enumerate(outcomes, start=1):
            counts[outcome] += 1
            failed += [name] * (outcome == FAILED)
            if reason or not sys.stderr.isatty():  # a terminal has the bar
                click.echo(f"[{number}/{len(cases)}] {name}: {outcome}{reason}", file=sys.stderr)
            advance()
    click.echo(f"{output}: " + ", ".join(f"{n} {outcome}" for outcome, n in counts.items()))
    if failed:
        raise click.ClickException(f"{len(failed)} of {len(cases)} failed: {listing(failed)}.")


def _usable(model: Model) -> Any:
    _load.cache_clear()  # plugins may have changed since this process last ran a command
    estimator = _load(model)
    steps = leaf_steps(estimator)
    if steps[-1].output_kind is WarpedAtlases:
        raise ValueError("Warped atlases cannot be saved. End the pipeline with LabelFuser.")
    for step in steps if model.file is None else ():
        if step.requires_y:
            raise ValueError(
                f"{type(step).__name__} learns from labels. Run 'segestimators fit' first, "
                "and give predict the model file."
            )
    return estimator


def _warn_of_skipped(inputs: Sequence[Path], output: Path) -> None:
    """Name what a folder holds besides images, or a cohort in part would look like a whole one."""
    others = [path for folder in inputs if folder.is_dir() for path in list_folder(folder)[1]]
    if skipped := [path.name for path in others if path.resolve() != output.resolve()]:
        warnings.warn(f"Skipped, as no images of a known format: {listing(skipped)}.", stacklevel=2)


def _method(model: Model, estimator: Any) -> str:
    """Digest the model, a plugin's code, and the files that a pipeline names, such as scenarios."""
    named = estimator.get_params().values() if model.file is None else ()
    files = [file_digest(Path(path)) for path in map(_as_path, named) if os.path.isfile(path)]
    steps = [clone(step) for step in leaf_steps(estimator)]
    return digest([version("segestimators"), model.identity, files, steps])


def _as_path(value: Any) -> str:
    return os.path.expanduser(value) if isinstance(value, str) else ""


def _attempt(
    model: Model, method: str, reading: Reading, case: Case, target: Path, overwrite: bool
) -> tuple[str, str, str]:
    """Return the case's name, its outcome, and the reason for a failure."""
    estimator, result = _load(model), None
    try:
        result = Result(target)
        if result.is_foreign and not overwrite:
            raise ValueError(
                f"'{target}' was edited, or was not written by predict. Move it, or pass "
                "--overwrite."
            )
        image = reading.open(case).compute()
        origin = _origin(method, image)
        if result.origin == origin:
            return case.name, CURRENT, ""
        outcome = REPLACED if target.exists() else WRITTEN
        fitted = estimator if model.file else clone(estimator).fit([image])
        apply = fitted.predict if hasattr(fitted, "predict") else fitted.transform
        kept = result.write(apply([image])[0], origin)
        return case.name, outcome, f". The unreadable file is now '{kept}'." if kept else ""
    except ImportError:  # a missing extra or plugin is no fault of this file
        raise
    except Exception as error:
        stale = f" '{target}' is from an earlier run." if result and result.origin else ""
        return case.name, FAILED, f". {one_line(error)}{stale}"


def _origin(method: str, image: BaseMap) -> str:
    """Digest all that decides a result. Dates would miss a restored or half-copied file."""
    grid = image.grid
    about = (method, grid.has_spacing, grid.has_position, grid.shape, grid.affine)
    return digest([*about, np.asarray(image), image.mask, image.seeds])
