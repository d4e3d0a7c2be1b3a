import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from segestimators import (
    DeepBeliefNetwork,
    DeepBoltzmannMachine,
    StackedAutoencoder,
    load_model,
    make_phantoms,
    save_model,
)
from segestimators.cli._expressions import parse_pipeline

pytest.importorskip("skorch")

NETS = [StackedAutoencoder, DeepBeliefNetwork, DeepBoltzmannMachine]
QUICK = {"pretrain_steps": 5, "fine_tune_steps": 5, "batch_size": 32}
TABLE = np.random.default_rng(0).normal(size=(60, 4))
LABELS = np.where(TABLE[:, 0] > 0, 3, 7)


@pytest.mark.parametrize("net", NETS)
def test_scikit_learns_checks(net):
    steps = {"pretrain_steps": 1, "fine_tune_steps": 8}
    check_estimator(net(8, batch_size=64, learning_rate=0.3, **steps), on_skip=None)


def test_only_fitting_needs_torch():
    net = DeepBoltzmannMachine((4, 3), **QUICK).fit(TABLE, LABELS)
    code = """
import pickle, sys, segestimators as seg
seg.StackedAutoencoder(), seg.DeepBeliefNetwork()
assert pickle.load(sys.stdin.buffer).predict([[0, 1, 2, 3]])[0] in (3, 7)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(net), check=True)


@pytest.mark.parametrize(
    "net",
    [
        DeepBeliefNetwork(4),
        DeepBeliefNetwork((4, 3), persistent=True),
        DeepBoltzmannMachine((4, 3)),
    ],
    ids=str,
)
def test_binary_likelihood_nears_the_sources(net):
    rng = np.random.default_rng(0)
    prototypes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]])
    table = prototypes[rng.integers(2, size=2000)] ^ (rng.random((2000, 6)) < 0.1)
    states = np.array(list(product([0, 1], repeat=6)))
    truth = np.where(states[:, None] == prototypes, 0.9, 0.1).prod(axis=2).mean(axis=1)
    net.set_params(pretrain_steps=150, learning_rate=0.08, n_gibbs_steps=2).fit(table)
    found = net.score_samples(states)
    assert truth @ (np.log(truth) - found) < 0.15  # independent bits lose 1.2
    assert logsumexp(found) == pytest.approx(0, abs=0.1)
    assert np.abs(np.cov(net.sample(2000, n_gibbs_steps=50).T) - np.cov(table.T)).max() < 0.05


def test_gaussian_density_is_in_the_tables_units():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 2)) + 5 * rng.integers(2, size=(2000, 1))
    table = table * [100, 0.1] + [5000, 0]
    net = DeepBeliefNetwork(4, pretrain_steps=200, learning_rate=0.08).fit(table)
    lattice = np.array(list(product(np.arange(4000, 6500, 25), np.arange(-1, 1.5, 0.025))))
    assert np.exp(net.score_samples(lattice)).sum() * 25 * 0.025 == pytest.approx(1, abs=1e-3)
    one_gaussian = stats.multivariate_normal(table.mean(axis=0), np.cov(table.T))
    assert net.score_samples(table).mean() > one_gaussian.logpdf(table).mean() + 0.3
    assert_allclose(net.sample(2000).std(axis=0), table.std(axis=0), rtol=0.15)


def test_an_undercomplete_autoencoder_nears_pca_and_its_decoder_follows_fine_tuning():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 8)) + rng.normal(50, 0.3, (500, 8))
    pca = PCA(2).fit(table)
    net = StackedAutoencoder((8, 2), noise=0, pretrain_steps=120, learning_rate=0.05).fit(table)
    tuned = clone(net).set_params(fine_tune_steps=50).fit(table, table[:, 0] > 50)

    def error(encoder, decoder):
        return np.mean((decoder.inverse_transform(encoder.transform(table)) - table) ** 2)

    assert error(net, net) < 1.6 * error(pca, pca)
    assert error(tuned, tuned) < 0.8 * error(tuned, net)


def test_sparsity_sets_the_mean_activity():
    net = StackedAutoencoder(12, sparsity=0.1, pretrain_steps=100, learning_rate=0.1)
    assert_allclose(net.fit_transform(TABLE).mean(axis=0), 0.1, atol=0.04)


@pytest.mark.parametrize("net", NETS)
def test_fine_tuning_learns_a_curved_boundary_from_part_of_the_labels(net):
    table, labels = make_circles(400, noise=0.05, factor=0.4, random_state=0)
    partial = np.where(np.arange(400) < 100, labels, -1)
    net = net((16, 8), pretrain_steps=20, fine_tune_steps=120, learning_rate=0.1, batch_size=64)
    assert net.fit(table, partial).classes_.tolist() == [0, 1]
    assert net.score(table[100:], labels[100:]) > 0.95


@pytest.mark.parametrize("net", NETS)
def test_labels_change_only_what_they_should(net):
    net = net((5, 4, 3), **QUICK)
    plain = net.fit_transform(TABLE)
    density = net.score_samples(TABLE) if hasattr(net, "score_samples") else None
    assert not np.allclose(net.fit_transform(TABLE, LABELS), plain)
    if density is not None:
        assert_array_equal(net.score_samples(TABLE), density)
    assert_array_equal(net.set_params(fine_tune=False).fit_transform(TABLE, LABELS), plain)
    assert_array_equal(net.fit_transform(TABLE, np.full(60, -1)), plain)
    with pytest.raises(NotFittedError, match="fit with labels"):
        net.predict(TABLE)


@pytest.mark.parametrize("net", NETS)
def test_units_precision_and_threads_do_not_matter(net):
    table = np.c_[TABLE, np.ones(60)]
    net = net((5, 3), **QUICK)
    rescaled = table * [1e-9, 1, 1e9, 3, 2] + [0, 1000, 0, 0, 5]
    expected = net.fit(rescaled, LABELS).predict_proba(rescaled)
    assert_allclose(net.fit(table, LABELS).predict_proba(table), expected, atol=1e-4)
    many = np.tile(table, (30, 1)).astype(np.float32)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(net.predict_proba, [many] * 3):
            assert found.dtype == np.float32
            assert_allclose(found, np.tile(expected, (30, 1)), atol=1e-4)
    assert np.isfinite(net.transform(1e6 * table)).all()


@pytest.mark.parametrize("names", [[0, 1], ["grey", "white"]])
def test_unlabelled_rows_are_no_class_and_are_not_scored(names):
    few = [names[int(row[0] > 0)] for row in TABLE[:20]] + [-1] * 40
    net = DeepBeliefNetwork(4, **QUICK).fit(TABLE, few)
    assert net.classes_.tolist() == names
    right, weights = net.predict(TABLE[:20]) == few[:20], np.arange(60)
    assert net.score(TABLE, few) == pytest.approx(right.mean())
    assert net.score(TABLE, few, weights) == pytest.approx(np.average(right, weights=weights[:20]))
    with pytest.raises(ValueError, match="no label to score"):
        net.score(TABLE[20:], few[20:])


def test_a_class_of_minus_one_is_scored():
    signs = np.where(TABLE[:, 0] > 0, 1, -1)
    net = DeepBeliefNetwork(4, **QUICK).fit(TABLE, signs)
    assert net.classes_.tolist() == [-1, 1]
    assert net.score(TABLE, np.full(60, -1)) == pytest.approx(np.mean(net.predict(TABLE) == -1))


def test_binary_units_give_no_likelihood_to_other_values():
    net = DeepBeliefNetwork(4, **QUICK).fit(TABLE > 0)
    with pytest.raises(ValueError, match="X runs from 0 to 255"):
        net.score_samples(255 * (TABLE > 0))


def test_the_attributes_describe_the_layers():
    net = DeepBeliefNetwork((5, 3), **QUICK).fit(TABLE)
    below = (TABLE - net.mean_) / net.scale_ @ net.whitening_
    for found, *layer in zip(net.transform_layers(TABLE), net.coefs_, net.intercepts_, strict=True):
        below = expit(below @ layer[0] + layer[1])
        assert_allclose(found, below)
    assert [row["stage"] for row in net.history_] == ["layer 1", "layer 2"]


@pytest.mark.parametrize("net", NETS)
def test_named_in_a_pipeline_it_segments_and_is_saved(net, tmp_path):
    X, y = make_phantoms(3, (32, 32))
    name = net.__name__
    y = [np.asarray(labels) > 0 for labels in y]
    step = f"{name}(12, pretrain_steps=10, fine_tune_steps=30, learning_rate=0.05)"
    text = f"FeatureExtractor(1, 'patch') | PixelTransformer({step}) | PixelClassifier({step})"
    pipeline = parse_pipeline(text).fit(X[1:], y[1:])
    assert pipeline.score(X[:1], y[:1]) > 0.85
    save_model(pipeline, tmp_path / "model.seg")
    loaded = load_model(tmp_path / "model.seg")
    assert_array_equal(loaded.predict_proba(X[:1])[0], pipeline.predict_proba(X[:1])[0])
    with pytest.raises(ValueError, match=rf"Write PixelClassifier\({name}\)"):
        parse_pipeline(f"FeatureExtractor | {name}")


@pytest.mark.parametrize(
    ("net", "labels", "message"),
    [
        (StackedAutoencoder(()), None, "hidden_layer_sizes must be"),
        (StackedAutoencoder((4, 0)), None, "hidden_layer_sizes must be"),
        (StackedAutoencoder(sparsity=2), None, "sparsity must be"),
        (StackedAutoencoder(learning_rate=np.nan), None, "learning_rate must be"),
        (DeepBeliefNetwork(visible="bernoulli"), None, "needs values from 0 to 1"),
        (DeepBeliefNetwork(), np.arange(60) % 2 - 1, "only one class, 0"),
        (DeepBoltzmannMachine(n_sweeps=0), None, "n_sweeps == 0"),
    ],
)
def test_bad_input(net, labels, message):
    with pytest.raises(ValueError, match=message):
        net.fit(TABLE, labels)
