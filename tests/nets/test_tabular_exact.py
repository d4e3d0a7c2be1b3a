"""Boltzmann machines small enough to list every state of."""

from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit, logsumexp, softmax
from sklearn.neural_network import BernoulliRBM

from segestimators.nets.tabular import _likelihood
from segestimators.nets.tabular._likelihood import (
    annealed_log_partition,
    log_partition,
    stack_free_energy,
)
from segestimators.nets.tabular._machine import Machine

STEP = 0.4  # of the lattice that stands in for Gaussian units; such sums converge very fast
SHAPES = [((3, 4), False), ((2, 3), True), ((3, 3, 2), False), ((2, 2, 2, 2), True)]


def random_machine(sizes, is_gaussian, scale=0.8, seed=0):
    rng = np.random.default_rng(seed)
    return Machine(
        [rng.normal(0, scale, pair) for pair in pairwise(sizes)],
        [rng.normal(0, 0.5, size) for size in sizes],
        rng.uniform(1, 2, sizes[0]) if is_gaussian else None,
    )


class Enumeration:
    """The joint distribution, as a table of visible by hidden states."""

    def __init__(self, machine):
        sizes = [len(bias) for bias in machine.biases]
        is_gaussian = machine.precision is not None
        values = np.arange(-8, 8, STEP) if is_gaussian else [0.0, 1.0]
        self.visible = np.array(list(product(values, repeat=sizes[0])))
        self.hidden = np.array(list(product([0.0, 1.0], repeat=sum(sizes[1:]))))
        layers = [self.visible[:, None], *np.split(self.hidden[None], np.cumsum(sizes[1:-1]), 2)]
        layers = layers[: len(sizes)]
        logits = sum(layer @ bias for layer, bias in zip(layers, machine.biases, strict=True))
        for (lower, upper), weight in zip(pairwise(layers), machine.weights, strict=True):
            logits = logits + np.einsum("...i,ij,...j", lower, weight, upper)
        if is_gaussian:
            logits = logits - layers[0] ** 2 @ machine.precision / 2
        self.layers, self.logits = layers, logits
        self.log_z = logsumexp(logits) + is_gaussian * sizes[0] * np.log(STEP)
        self.log_likelihood = logsumexp(logits, axis=1) - self.log_z
        self.joint, self.posterior = softmax(logits), softmax(logits, axis=1)


@pytest.mark.parametrize("shape", SHAPES)
def test_partition_functions(shape):
    machine, rng = random_machine(*shape), np.random.default_rng(0)
    truth = Enumeration(machine).log_z
    assert log_partition(machine, rng) == pytest.approx(truth, abs=1e-4)
    assert annealed_log_partition(machine, rng) == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_an_rbms_likelihood_and_posterior_are_exact(shape):
    machine = random_machine(*shape)
    truth = Enumeration(machine)
    assert_allclose(-machine.free_energy(truth.visible) - truth.log_z, truth.log_likelihood)
    assert_allclose(machine.posterior(truth.visible, 0)[1], truth.posterior @ truth.hidden)


def test_an_rbm_is_scikit_learns():
    visible = np.random.default_rng(0).integers(2, size=(20, 4)).astype(float)
    peer = BernoulliRBM(3, n_iter=2, random_state=0).fit(visible)
    machine = Machine([peer.components_.T], [peer.intercept_visible_, peer.intercept_hidden_])
    assert_allclose(machine.posterior(visible, 0)[1], peer.transform(visible))


@pytest.mark.parametrize("shape", SHAPES[2:])
def test_mean_field_tightens_its_bound_and_nears_the_posterior(shape):
    machine = random_machine(*shape, scale=0.4)
    truth = Enumeration(machine)
    bounds = [-machine.free_energy(truth.visible, n) - truth.log_z for n in (1, 2, 3, 30)]
    assert np.all(np.diff([*bounds, truth.log_likelihood], axis=0) > -1e-9)

    means = np.hstack(machine.posterior(truth.visible, 30)[1:])
    assert_allclose(means, truth.posterior @ truth.hidden, atol=0.02)
    q = np.where(truth.hidden, means[:, None], 1 - means[:, None]).prod(axis=2)
    assert_allclose(bounds[-1], (q * truth.logits + entr(q)).sum(axis=1) - truth.log_z)


@pytest.mark.parametrize("shape", SHAPES)
def test_chains_reach_the_models_distribution(shape):
    machine = random_machine(*shape)
    truth = Enumeration(machine)
    states = machine.gibbs(machine.blank(10_000), 15, np.random.default_rng(0))
    visible, hidden = states[0], np.hstack(states[1:])
    assert_allclose(hidden.mean(axis=0), truth.joint.sum(axis=0) @ truth.hidden, atol=0.02)
    assert_allclose((visible**2).mean(axis=0), truth.joint.sum(1) @ truth.visible**2, rtol=0.05)


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_a_belief_networks_likelihood(is_gaussian, monkeypatch):
    monkeypatch.setattr(_likelihood, "N_IMPORTANCE_SAMPLES", 2000)
    shapes = ((2, 3), is_gaussian), ((3, 4), False), ((4, 2), False)
    rbms = [random_machine(*shape, scale=0.4) for shape in shapes]
    first, second, top = map(Enumeration, rbms)
    downward = softmax(second.logits, axis=0) @ np.exp(top.log_likelihood)
    truth = softmax(first.logits, axis=0) @ downward
    likely = truth > 0.01
    found = np.exp(-stack_free_energy(rbms, first.visible[likely], 0) - top.log_z)
    assert_allclose(found * (STEP**2 if is_gaussian else 1), truth[likely], rtol=0.06)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_surrogate_loss_has_the_likelihoods_gradient(shape):
    """For a deep machine the objective is the bound, which enumeration confirms above."""
    torch = pytest.importorskip("torch")
    pytest.importorskip("skorch")
    from segestimators.nets._torch.table_modules import BoltzmannModule

    start, rng = random_machine(*shape, scale=0.5), np.random.default_rng(0)
    rows = (rng.normal if shape[1] else lambda size: rng.integers(2, size=size))(
        size=(5, shape[0][0])
    )
    centres = [rng.random(size) for size in shape[0]]
    module = BoltzmannModule(start, centres, rng, n_gibbs_steps=5, persistent=True, n_sweeps=10)
    assert_allclose(np.hstack(module.machines()[1].biases), np.hstack(start.biases), atol=1e-6)
    batch = torch.tensor(np.tile(rows, (4000, 1)), dtype=torch.float32)
    module(batch)  # the chains burn in
    module(batch).backward()

    def objective():
        machine = module.machines()[1]
        return machine.free_energy(rows.astype(float), 10).mean() + Enumeration(machine).log_z

    for parameter in module.parameters():
        values = parameter.detach().numpy().reshape(-1)
        for index, (value, found) in enumerate(
            zip(values.copy(), parameter.grad.ravel(), strict=True)
        ):
            ends = []
            for values[index] in value + np.array([0.01, -0.01, 0]):
                ends.append(objective())
            assert found.item() == pytest.approx((ends[0] - ends[1]) / 0.02, abs=0.03)


def test_gains_double_what_a_layer_hears():
    machine = random_machine((3, 2), False)._replace(gains=(1, 2))
    visible = np.eye(3)
    expected = expit(2 * (machine.weights[0] + machine.biases[1]))
    assert_allclose(machine.posterior(visible, 0)[1], expected)
