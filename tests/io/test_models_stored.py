"""A file that an earlier release wrote still opens, and predicts as it did.

Never write a released format's file again to make these tests pass: users hold files like it. When
fitted state changes, convert the old state in the class's ``__setstate__``. When the format number
rises, ``python tests/io/test_models_stored.py`` adds a file beside the old ones. Until that format
is released, ``--replace`` writes it again.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators.core import leaf_steps
from segestimators.io._models import FORMAT

STORED = Path(__file__).with_name("stored")
INPUTS = ("image", "seeds")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored_arrays(number):
    with np.load(STORED / f"format{number}.npz") as arrays:
        return dict(arrays)


@cache
def stored_models(number):
    return seg.load_model(STORED / f"format{number}.skops").members_


def spacing_for(model):
    return (1, 2) if getattr(model[0], "upsampler", None) else None


def predict(model, arrays):
    is_seeded = any(step.requires_seeds for step in leaf_steps(model))
    seeds = arrays["seeds"] if is_seeded else None
    image = seg.Image(arrays["image"], spacing=spacing_for(model), seeds=seeds)
    return np.asarray(model.predict([image])[0])


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        found = [(n, name) for n in range(1, FORMAT + 1) for name in stored_arrays(n)]
        metafunc.parametrize(("number", "name"), [pair for pair in found if pair[1] not in INPUTS])


def test_predictions_are_as_they_were(number, name):
    if name in ("net", "super-resolution"):
        pytest.importorskip("skorch")
    arrays = stored_arrays(number)
    result = predict(stored_models(number)[name], arrays)
    assert len(np.unique(arrays[name])) > 1
    assert np.mean(result == arrays[name]) > 0.99  # rounding differs between machines


def test_a_net_names_its_extra_where_that_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "skorch", None)
    with pytest.raises(ImportError, match=r"UNet needs the \[deep\] extra"):
        predict(stored_models(1)["net"], stored_arrays(1))


def small_models():
    def features():
        return seg.FeatureExtractor([1], ["intensity", "gaussian"])

    def bayes():
        return make_pipeline(features(), seg.PixelClassifier(GaussianNB(), n_samples=300))

    forest = seg.PixelClassifier(RandomForestClassifier(2, max_depth=4), n_samples=300)
    union = seg.ChannelUnion([features(), seg.FeatureExtractor([2], ["gradient_magnitude"])])

    def learnt(kind):
        network = kind((4, 3), pretrain_steps=30, fine_tune_steps=30)
        return [features(), seg.PixelTransformer(network), bayes()[-1]]

    steps = {
        "pixels": [seg.FeatureExtractor([1]), seg.SVC(n_samples=300), seg.GraphCutRefiner()],
        "forest": [union, seg.PixelTransformer(PCA(2)), forest],
        "atlas": [seg.AtlasRegistrar(n_atlases=2), seg.LabelFuser()],
        "prior": [seg.ProbabilisticAtlas(n_iter=1)],
        "net": [seg.UNet(depth=2, width=4, max_epochs=2, mixed_precision=False)],
        "autoencoder": learnt(seg.StackedAutoencoder),
        "belief-network": learnt(seg.DeepBeliefNetwork),
        "boltzmann-machine": learnt(seg.DeepBoltzmannMachine),
        "super-resolution": [seg.Resampled(bayes(), upsampler=seg.SMORE.conformance_example())],
        "composites": [seg.Ensemble([seg.Resampled(seg.CrossFitted(bayes(), cv=2), spacing=2)])],
        "global-threshold": [
            seg.BiasFieldCorrector(n_levels=1),
            seg.IntensityNormalizer(normalize="dataset"),
            seg.GlobalThreshold(n_classes=3, scope="dataset"),
        ],
        "local-threshold": [seg.MRFDenoiser(), seg.LocalThreshold(), seg.Skeletonizer()],
        "k-means": [seg.KMeansSegmenter()],
        "fuzzy-c-means": [seg.FuzzyCMeansSegmenter()],
        "mixture": [seg.GaussianMixtureSegmenter()],
        "seeded-cut": [seg.SeededGraphCut()],
        "random-walker": [seg.RandomWalker()],
        "connectedness": [seg.FuzzyConnectedness()],
        "components": [bayes(), seg.Morphology(), seg.ComponentFilter(), seg.ConnectedComponents()],
        "objects": [bayes(), seg.ConnectedComponents(), seg.ObjectClassifier(GaussianNB())],
        "distances": [seg.GlobalThreshold(), seg.DistanceMap(), bayes()[-1]],
        "boundaries": [seg.BoundarySegmenter(bayes()), seg.Watershed()],
        "scenario": [seg.ScenarioSegmenter.conformance_example()],
    }
    return {name: make_pipeline(*pipeline) for name, pipeline in steps.items()}


def write_current_format(*, replace):
    stem = STORED / f"format{FORMAT}"
    if stem.with_suffix(".skops").exists() and not replace:
        sys.exit(f"{stem}.skops exists. If no release has had this format, pass --replace.")
    X, y = ([np.asarray(each) for each in maps] for maps in seg.make_phantoms(4, (32, 32)))
    marked = np.random.default_rng(0).random(y[0].shape) < 0.1
    inputs = {"image": X[0], "seeds": np.where(marked, y[0].astype(np.int8), -1)}
    carrier = seg.IntensityNormalizer().fit(X)  # a file holds one estimator
    carrier.members_ = small_models()
    for model in carrier.members_.values():
        # An upsampler keeps a net for each scan that it was fitted on, so it must see the first.
        used = slice(2) if spacing_for(model) else slice(1, None)
        model.fit([seg.Image(x, spacing=spacing_for(model)) for x in X[used]], y[used])
    expected = {name: predict(model, inputs) for name, model in carrier.members_.items()}
    seg.save_model(carrier, f"{stem}.skops")
    np.savez_compressed(f"{stem}.npz", **inputs, **expected)


if __name__ == "__main__":
    write_current_format(replace="--replace" in sys.argv)
