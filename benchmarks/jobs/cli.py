"""The command line over a cohort, and saved models."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators.cli import main
from segestimators.io import list_images

from ..harness import Comparison, Trial, job
from ..splits import load_split


def _predict(model, files, output):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main(["predict", str(model), *map(str, files), "-o", str(output)], standalone_mode=False)


def _cohort_trial(model, files, output):
    return Trial(
        partial(_predict, model, files, output),
        warm_up=partial(_predict, model, files[:2], output.with_name("warm-up") / output.name),
        scale=1 / len(files),
    )


def _pixel_model(data):
    split = load_split(data, "hippocampus")
    steps = seg.FeatureExtractor(position=True), seg.SVC(), seg.GraphCutRefiner()
    return make_pipeline(*steps).fit(split.X_train[:10], split.y_train[:10])


@job
def cohort(data):
    files = list_images(data / "hippocampus" / "images")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seg.save_model(_pixel_model(data), folder / "model.skops")
        trial = partial(_cohort_trial, folder / "model.skops")
        yield Comparison(
            "segestimators predict on hippocampus files, per image",
            {
                "20 images": partial(trial, files[-20:], folder / "20"),
                "200 images": partial(trial, files[-200:], folder / "200"),
                "200 images, all done before": partial(trial, files[-200:], folder / "200"),
            },
        )


def _atlas_model(data):
    split = load_split(data, "hippocampus atlases")
    return make_pipeline(seg.AtlasRegistrar(), seg.LabelFuser()).fit(split.X_train, split.y_train)


def _saving_trial(data, path):
    return Trial(
        partial(seg.save_model, _atlas_model(data), path),
        score=lambda _: {"MB": path.stat().st_size / 2**20},
    )


def _loading_trial(path):
    return Trial(partial(seg.load_model, path))


@job
def saved_model(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.skops")
        yield Comparison(
            "A model of 168 hippocampus atlases",
            {
                "save_model": partial(_saving_trial, data, path),
                "load_model": partial(_loading_trial, path),
            },
        )
