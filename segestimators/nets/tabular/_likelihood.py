"""Normalising constants of Boltzmann machines, and the likelihood of a stack of RBMs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ._machine import Machine

MOST_ENUMERATED = 14  # units in the odd layers
N_CHAINS, N_TEMPERATURES = 64, 1000
N_IMPORTANCE_SAMPLES = 32


def log_partition(machine: Machine, rng: np.random.Generator) -> float:
    """Return ``log Z``: exactly for a small machine, else by annealed importance sampling."""
    sizes = [len(bias) for bias in machine.biases[1::2]]
    if sum(sizes) > MOST_ENUMERATED:
        return annealed_log_partition(machine, rng)
    bits = (np.arange(2 ** sum(sizes))[:, None] >> np.arange(sum(sizes))) & 1
    states: list[Any] = [None] * len(machine.biases)
    states[1::2] = np.split(bits.astype(float), np.cumsum(sizes)[:-1], axis=1)
    return float(logsumexp(_log_weight(machine, states)))


def annealed_log_partition(machine: Machine, rng: np.random.Generator) -> float:
    """Estimate ``log Z`` along a path from independent units (Salakhutdinov and Murray, 2008)."""
    path = (_tempered(machine, share) for share in np.linspace(0, 1, N_TEMPERATURES))
    states = machine.blank(N_CHAINS)
    n_odd_units = sum(len(bias) for bias in machine.biases[1::2])
    total = _log_weight(_tempered(machine, 0), states) + n_odd_units * np.log(2)
    for earlier, later in pairwise(path):
        states = earlier.gibbs(states, 1, rng)
        total += _log_weight(later, states) - _log_weight(earlier, states)
    return float(logsumexp(total) - np.log(N_CHAINS))


def _tempered(machine: Machine, share: float) -> Machine:
    return Machine(
        [share * weight for weight in machine.weights],
        [share * bias for bias in machine.biases],
        None if machine.precision is None else share * machine.precision + (1 - share),
    )


def _log_weight(machine: Machine, states: Sequence[Any]) -> Any:
    """Return the unnormalised log-probability of the odd layers, with the even ones summed out."""
    return sum(
        states[level] @ bias
        if level % 2
        else machine.log_normaliser(level, machine.field(level, states))
        for level, bias in enumerate(machine.biases)
    )


def stack_free_energy(rbms: Sequence[Machine], visible: np.ndarray, seed: int) -> np.ndarray:
    """Return ``-log(Z p(visible))`` of a deep belief network, whose ``Z`` is its top RBM's.

    The layers between are summed out by importance sampling from the upward pass. All rows share
    the random numbers, so that a row's result does not depend on the others.
    """
    *lower, top = rbms
    rng, log_weights = np.random.default_rng(seed), []
    for _ in range(N_IMPORTANCE_SAMPLES if lower else 1):
        below, total = visible, np.zeros(len(visible))
        for rbm in lower:
            means = rbm.mean(1, [below, None])
            states = [below, (rng.random(means.shape[1]) < means).astype(float)]
            total += rbm.log_conditional(0, states) - rbm.log_conditional(1, states)
            below = states[1]
        log_weights.append(total - top.free_energy(below))
    return np.log(len(log_weights)) - logsumexp(log_weights, axis=0)
