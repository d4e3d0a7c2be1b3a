"""Options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ._cases import Reading

FORMATS = ("nii.gz", "nii", "nrrd", "mha", "mgz", "tif", "png", "npy")
EXISTING = click.Path(exists=True, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _mapping(context: Any, parameter: Any, text: str | None) -> Any:
    if text is None:
        return None
    from ._expressions import parse_mapping

    return parse_mapping(text)


def _channel_axis(context: Any, parameter: Any, text: str) -> Any:
    return {"auto": "auto", "none": None, "first": 0, "last": -1}[text]


def _jobs(context: Any, parameter: Any, jobs: int | None) -> int | None:
    if jobs == 0:
        raise click.BadParameter("give 1 or more, or -1 for one per core.")
    return jobs


mapping_option = click.option(
    "--mapping",
    metavar="PAIRS",
    callback=_mapping,
    help="Stored value or colour to label: '255:1,128:-1' or '(255,0,0):1'. -1 is no label.",
)
training_options = _together(
    click.argument("pipeline"),
    click.argument("data", type=FOLDER),
    click.option("-o", "--output", type=NEW_FILE, required=True, help="The model file to write."),
    click.option("--labels", type=FOLDER, help="Label files, if DATA holds only images."),
    mapping_option,
)
# A command gathers these with **, for make_reading.
reading_options = _together(
    click.option("--masks", type=FOLDER, help="A mask for each image, of the same name."),
    click.option("--seeds", type=FOLDER, help="Scribbles for each image, of the same name."),
    click.option(
        "--seed-mapping",
        metavar="PAIRS",
        callback=_mapping,
        help="Painted value to label: '2:0' if 2 marks background. 0 is unpainted.",
    ),
    click.option(
        "--channel-axis",
        type=click.Choice(["auto", "none", "first", "last"]),
        default="auto",
        callback=_channel_axis,
        help="Which axis holds channels, where files do not say.",
    ),
    click.option(
        "--channel-files", is_flag=True, help="case_0000, case_0001, ... are one case's channels."
    ),
)
parallel_options = _together(
    click.option(
        "-j", "--jobs", type=int, callback=_jobs, help="Worker processes; -1 for one per core."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
)


def make_reading(options: dict[str, Any]) -> "Reading":
    from ._cases import Reading

    if options["seed_mapping"] and not options["seeds"]:
        raise click.UsageError("--seed-mapping needs --seeds.")
    return Reading(**options)


def running_on(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from .._runtime.cluster import on_cluster

    return on_cluster(scheduler)
