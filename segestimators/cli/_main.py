"""Commands and their options. Each imports its work when it runs, so that help is instant."""

from pathlib import Path
from typing import Any

import click

from ._errors import OneLineErrors
from ._options import (
    EXISTING,
    FORMATS,
    NEW_FILE,
    make_reading,
    mapping_option,
    parallel_options,
    reading_options,
    running_on,
    training_options,
)


@click.group(cls=OneLineErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="segestimators")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Segment 2-D and 3-D images with scikit-learn estimators.

    \b
    A pipeline is written as steps joined by |:
      "FeatureExtractor(position=True) | SVC(C=10) | GraphCutRefiner"
    """


@main.command("list")
@click.argument("estimator", required=False)
def list_(estimator: str | None) -> None:
    """List the estimators and plugins, or describe one estimator."""
    from ._listing import describe, overview

    click.echo(overview() if estimator is None else describe(estimator))


@main.command()
@training_options
@reading_options
@parallel_options
def fit(
    pipeline: str,
    data: Path,
    output: Path,
    labels: Path | None,
    mapping: Any,
    jobs: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Train a pipeline and save it.

    DATA holds images/ and labels/, or imagesTr/ and labelsTr/, with files paired by name. For a
    pipeline that needs no labels, it may be a folder of images.

    \b
      segestimators fit "AtlasRegistrar | LabelFuser" data -o model.skops
    """
    from . import _training
    from ._expressions import parse_pipeline

    model = parse_pipeline(pipeline)
    how = make_reading(reading).for_input_of(model)
    X, y = _training.read_training_set(data, labels, mapping, how)
    _training.prepare_model_file(output)
    with running_on(scheduler):
        _training.fit(model, X, y, output, jobs=jobs)


@main.command()
@training_options
@click.option(
    "-g",
    "--grid",
    metavar="NAME=VALUES",
    multiple=True,
    required=True,
    help="Values to try, as in 'svc__C=[1, 10]' or C=1,10. Repeat it for each parameter.",
)
@click.option("--scoring", metavar="METRIC", help="Such as hd95. By default, the last step's own.")
@click.option("--folds", type=click.IntRange(2), help="Cross-validation folds.  [default: 5]")
@click.option("--candidates", type=click.IntRange(1), help="Try only so many, drawn at random.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep costly results here for later runs, not in a temporary folder.",
)
@click.option("--results", type=NEW_FILE, help="A CSV file for every candidate's scores.")
@reading_options
@parallel_options
def tune(
    pipeline: str,
    data: Path,
    output: Path,
    labels: Path | None,
    mapping: Any,
    grid: tuple[str, ...],
    scoring: str | None,
    folds: int | None,
    candidates: int | None,
    cache: Path | None,
    results: Path | None,
    jobs: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Cross-validate parameters, and save the best model.

    DATA is as for fit. Costly steps are cached, and the best candidate is refitted on all images.

    \b
      segestimators tune "FeatureExtractor | SVC | GraphCutRefiner" data \\
        -g C=1,10 -g smoothness=0,0.5,1 -o model.skops
    """
    from ..io import save_model
    from . import _training
    from ._expressions import parse_pipeline
    from ._files import prepare_file

    model = parse_pipeline(pipeline)
    values = _training.parse_grid(grid, model)
    how = make_reading(reading).for_input_of(model)
    X, y = _training.read_training_set(data, labels, mapping, how)
    search = _training.make_search(
        model, values, y, scoring=scoring, folds=folds, candidates=candidates
    )
    _training.prepare_model_file(output)
    if results is not None:
        prepare_file(results, ".csv")
    shared = output.parent if scheduler else None  # other machines do not see our temporary folder
    with _training.cache_folder(cache, shared) as memory, running_on(scheduler):
        _training.tune(search, X, y, memory=memory, jobs=jobs)
    _training.report_search(search, results)
    save_model(search, output)
    click.echo(f"Wrote {output}")


@main.command()
@click.argument("model")
@click.argument("inputs", nargs=-1, required=True, type=EXISTING)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    required=True,
    help="The folder for results, or a file for a single image.",
)
@click.option(
    "--format", "extension", type=click.Choice(FORMATS), help="By default, like the input."
)
@click.option("--overwrite", is_flag=True, help="Replace results that were edited, or are foreign.")
@click.option(
    "--trust", metavar="MODULE.NAME", multiple=True, help="Unregistered code that MODEL may use."
)
@reading_options
@parallel_options
def predict(
    model: str,
    inputs: tuple[Path, ...],
    output: Path,
    extension: str | None,
    overwrite: bool,
    trust: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Segment images, or folders of them.

    MODEL is a file from fit or tune, or a pipeline that needs no labels, which is fitted to each
    image alone. A bad file fails by itself. Run the same command again to resume.

    \b
      segestimators predict model.skops scans -o results
      segestimators predict "GlobalThreshold | ConnectedComponents" cells -o nuclei
    """
    from . import _predict

    source, how = _predict.Model.named(model, trust), make_reading(reading)
    with running_on(scheduler):
        _predict.predict(
            source, inputs, output, how, extension=extension, overwrite=overwrite, jobs=jobs
        )


@main.command()
@click.argument("truth", type=EXISTING)
@click.argument("predictions", type=EXISTING)
@click.option(
    "-o", "--output", type=NEW_FILE, default="scores.csv", show_default=True, help="The table."
)
@click.option("--report", type=NEW_FILE, help="The HTML file. By default, named like the table.")
@click.option("--images", type=EXISTING, help="The images, to show under the report's outlines.")
@mapping_option
@click.option(
    "-m",
    "--metric",
    "metrics",
    multiple=True,
    help="Such as hd95, or instance_f1 for objects. May be repeated.",
)
@click.option("--label", "labels", type=int, multiple=True, help="Score only these labels.")
@click.option("--skip-missing", is_flag=True, help="Leave out images that have no prediction.")
@parallel_options
def evaluate(
    truth: Path,
    predictions: Path,
    output: Path,
    report: Path | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Score predictions, as a CSV table and an HTML report.

    TRUTH is a folder of label files, or one with images/ and labels/. PREDICTIONS holds files of
    the same names. --mapping applies to TRUTH.

    \b
      segestimators evaluate test results -o scores.csv
    """
    from ._evaluate import evaluate_folders

    report = report or output.with_suffix(".html")
    with running_on(scheduler):
        evaluate_folders(truth, predictions, output, report, **options)


@main.command(short_help="Try both headline pipelines on generated brains.")
@click.option("--3d", "volumes", is_flag=True, help="Use volumes instead of slices.")
@click.option(
    "-o",
    "--output",
    default="segestimators-demo.png",
    show_default=True,
    type=NEW_FILE,
    help="Where to write the picture.",
)
def demo(volumes: bool, output: Path) -> None:
    """Train both headline pipelines on generated brains, print Dice and draw the results."""
    from .._runtime.files import replacing
    from ._demo import run_demo
    from ._files import prepare_file

    prepare_file(output, ".png", ".pdf", ".svg")
    figure = run_demo((40, 48, 40) if volumes else (128, 128))
    with replacing(output) as partial:
        figure.savefig(partial, dpi=110)
    click.echo(f"Wrote {output}")
