"""The energy and the conditional distributions of a layered Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from ._inference import hidden_means, sigmoid_in_place


class Machine(NamedTuple):
    """Layers of units ``s[0], s[1], ...``, the first visible. With two, it is an RBM.

    The energy is ``precision @ s[0]**2 / 2 - sum(biases[k] @ s[k] + s[k] @ weights[k] @ s[k+1])``.
    Hidden units are binary. Visible ones are Gaussian, or binary if ``precision`` is None.
    """

    weights: Sequence[Any]
    biases: Sequence[Any]
    precision: Any = None
    gains: Sequence[float] | None = None  # a factor on each layer's field, for pretraining a DBM

    def energy(self, states: Sequence[Any]) -> Any:
        """Return each row's energy, for arrays or tensors. Independent bits may be their means."""
        total = -(states[0] @ self.biases[0])
        for k, weight in enumerate(self.weights):
            total = total - ((states[k] @ weight + self.biases[k + 1]) * states[k + 1]).sum(1)
        return total if self.precision is None else total + states[0] ** 2 @ self.precision / 2

    def is_gaussian(self, level: int) -> bool:
        return level == 0 and self.precision is not None

    def field(self, level: int, states: Sequence[Any]) -> np.ndarray:
        """Return what a layer hears from its neighbours and its bias."""
        field = self.biases[level]
        if level > 0:
            field = field + states[level - 1] @ self.weights[level - 1]
        if level < len(self.weights):
            field = field + states[level + 1] @ self.weights[level].T
        return field * self.gains[level] if self.gains else field

    def mean(self, level: int, states: Sequence[Any]) -> np.ndarray:
        """Return a layer's mean, given its neighbours."""
        field = self.field(level, states)
        return field / self.precision if self.is_gaussian(level) else sigmoid_in_place(field)

    def draw(self, level: int, states: Sequence[Any], rng: np.random.Generator) -> np.ndarray:
        """Sample a layer, given its neighbours."""
        mean = self.mean(level, states)
        if self.is_gaussian(level):
            return mean + rng.standard_normal(mean.shape, mean.dtype) / np.sqrt(self.precision)
        return (rng.random(mean.shape, mean.dtype) < mean).astype(mean.dtype)

    def gibbs(self, states: Sequence[Any], n_steps: int, rng: np.random.Generator) -> list[Any]:
        """Resample the odd layers and then the even ones, which alone need a starting state."""
        states, count = list(states), len(states)
        for _ in range(n_steps):
            for level in (*range(1, count, 2), *range(0, count, 2)):
                states[level] = self.draw(level, states, rng)
        return states

    def with_odd_means(self, states: Sequence[Any]) -> list[Any]:
        """Replace the odd layers by their means: the same expected energy, with less noise."""
        return [self.mean(k, states) if k % 2 else state for k, state in enumerate(states)]

    def posterior(self, visible: np.ndarray, n_sweeps: int) -> list[np.ndarray]:
        """Return the visible layer and the hidden means: exact for an RBM, else by mean field."""
        if len(self.weights) == 1:
            return self.with_odd_means([visible, None])
        return [visible, *hidden_means(visible, self.weights, self.biases[1:], n_sweeps)]

    def log_normaliser(self, level: int, field: np.ndarray) -> np.ndarray:
        """Sum or integrate a layer out, given its field."""
        if self.is_gaussian(level):
            return (field**2 / self.precision + np.log(2 * np.pi / self.precision)).sum(1) / 2
        return (np.maximum(field, 0) + np.log1p(np.exp(-np.abs(field)))).sum(1)

    def log_conditional(self, level: int, states: Sequence[Any]) -> np.ndarray:
        """Return the log-probability, or density, of a layer's state given its neighbours."""
        field, state = self.field(level, states), states[level]
        result = (field * state).sum(1) - self.log_normaliser(level, field)
        return result - state**2 @ self.precision / 2 if self.is_gaussian(level) else result

    def free_energy(self, visible: np.ndarray, n_sweeps: int = 0) -> np.ndarray:
        """Return ``-log(Z p(visible))``: exact for an RBM, else mean field's upper bound."""
        states = self.posterior(visible, n_sweeps)
        entropy = sum((entr(mean) + entr(1 - mean)).sum(1) for mean in states[1:])
        return self.energy(states) - entropy

    def blank(self, n_rows: int) -> list[np.ndarray]:
        """Return states from which to start chains."""
        return [np.zeros((n_rows, len(bias)), bias.dtype) for bias in self.biases]
