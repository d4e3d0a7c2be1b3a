"""How long a new process takes. Memory is not measured here, as the work is in a child process."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from ..harness import Comparison, Trial, job

COMMAND = ["-m", "segestimators"]
DEMO = [*COMMAND, "demo"]


def _trial(arguments, *, cold=False):
    def run():
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

    return Trial(run, warm_up=None if cold else run, repeats=1 if cold else 3)


@job
def start_up(data):
    yield Comparison(
        "Start-up",
        {
            "import segestimators": partial(_trial, ["-c", "import segestimators"]),
            "demo, compiling": partial(_trial, DEMO, cold=True),
            "demo, compiled": partial(_trial, DEMO),
        },
    )


@job
def command_start_up(data):
    yield Comparison(
        "Start-up of the command",
        {name: partial(_trial, [*COMMAND, name]) for name in ("--help", "list")},
    )
