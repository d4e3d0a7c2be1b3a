import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from segestimators import BaseSegmenter, hookimpl, make_phantoms
from segestimators.cli import main
from segestimators.registry import temporary_plugin


class Brighter(BaseSegmenter):
    """Marks what is brighter than a quantile, and obeys seeds."""

    seen = []  # noqa: RUF012

    def __init__(self, quantile=0.5, memory=None, n_jobs=None):
        self.quantile = quantile
        self.memory = memory
        self.n_jobs = n_jobs

    def _fit(self, images, labels):
        self.seen.append((self.memory, self.n_jobs, images[0]))

    def _segment(self, image):
        values = image.channels()[-1]
        labels = values > np.quantile(values, self.quantile)
        return labels if image.seeds is None else np.where(image.seeds < 0, labels, image.seeds)


@pytest.fixture
def brighter():
    Brighter.seen.clear()
    hook = hookimpl(lambda: {"Brighter": Brighter})
    with temporary_plugin(SimpleNamespace(segestimators_estimators=hook), "lab:plugin"):
        yield Brighter


@pytest.fixture
def phantoms(tmp_path, monkeypatch, brighter):
    """Work in a folder with data/images and data/labels, of the cases a to d."""
    monkeypatch.chdir(tmp_path)
    X, y = make_phantoms(4, (28, 30))
    for part, maps in (("images", X), ("labels", y)):
        Path("data", part).mkdir(parents=True)
        for name, saved in zip("abcd", maps, strict=True):
            saved.save(f"data/{part}/{name}.nii.gz")
    return X, y


@pytest.fixture
def run():
    """Run a command line that must succeed, and return all that it printed."""

    def run(line, *, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def error_of(run):
    """Run a command line that must fail with a single line, and return that."""

    def error_of(line, *, status=1):
        (message,) = run(line, status=status).splitlines()
        return message

    return error_of
