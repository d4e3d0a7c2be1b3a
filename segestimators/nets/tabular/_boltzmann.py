"""The two generative models that are built from restricted Boltzmann machines (RBMs)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ..._runtime.parameters import check_choice
from ..._runtime.seeds import generator
from ..._runtime.threads import map_threads, split_range
from ._base import CHUNK_ROWS, BaseLayerwiseNet
from ._inputs import check_range
from ._likelihood import log_partition, stack_free_energy
from ._machine import Machine


@dataclass(eq=False, repr=False, kw_only=True)
class BaseBoltzmannNet(BaseLayerwiseNet):
    """Zero or more directed layers under an undirected machine, all kept in ``machines_``."""

    n_gibbs_steps: int = 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_scalar(self.n_gibbs_steps, "n_gibbs_steps", Integral, min_val=1)

    def _stack_rbms(
        self, trainer: Any, visible: np.ndarray, gains: Sequence[Any], **options: Any
    ) -> list[Machine]:
        """Train each RBM on the hidden means of the one below."""
        rbms, below = [], visible
        for level, size in enumerate(self._sizes()):
            is_gaussian = level == 0 and self.visible_ == "gaussian"
            rbm = trainer.boltzmann(
                f"layer {level + 1}",
                below,
                trainer.random_rbm(below, size, is_gaussian, gains[level]),
                n_gibbs_steps=self.n_gibbs_steps,
                **options,
            )
            rbms.append(rbm)
            below = rbm.mean(1, [below, None])
        return rbms

    def _keep(self, machines: Sequence[Machine]) -> tuple[list, list]:
        """Store the generative model as plain data, and return its hidden layers."""
        self.machines_ = [
            {"weights": each.weights, "biases": each.biases, "precision": each.precision}
            for each in machines
        ]
        weights = [weight for machine in machines for weight in machine.weights]
        return weights, [bias for machine in machines for bias in machine.biases[1:]]

    def _machines(self) -> list[Machine]:
        """Return the generative model in float64: log-probabilities are small differences."""
        return [
            Machine(
                [weight.astype(float) for weight in each["weights"]],
                [bias.astype(float) for bias in each["biases"]],
                None if each["precision"] is None else each["precision"].astype(float),
            )
            for each in self.machines_
        ]

    def _free_energy(self, machines: list[Machine], visible: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's log-likelihood, or log-density in the units of ``X``.

        With more than one hidden layer it is a lower bound (in expectation, for a belief
        network). The normalising constant is exact for small layers; otherwise each call
        estimates it by annealed importance sampling, which tends to flatter the model. Labels
        never change the result.
        """
        table, machines = self._checked(X), self._machines()
        check_range(table, self.visible_)
        energies = map_threads(
            lambda rows: self._free_energy(machines, self._to_visible(table[rows])),
            split_range(len(table), CHUNK_ROWS),
        )
        log_jacobian = -np.log(self.scale_).sum()
        if self.whitening_ is not None:
            log_jacobian += np.linalg.slogdet(self.whitening_)[1]
        log_z = log_partition(machines[-1], generator(self.seed_))
        return log_jacobian - np.concatenate(energies) - log_z

    def sample(
        self, n_samples: int = 1, *, n_gibbs_steps: int = 200, random_state: Any = 0
    ) -> np.ndarray:
        """Draw rows in the units of ``X``, each from a chain of ``n_gibbs_steps`` of its own."""
        check_is_fitted(self, "machines_")
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        check_scalar(n_gibbs_steps, "n_gibbs_steps", Integral, min_val=1)
        *lower, top = self._machines()
        rng = generator(random_state)
        drawn = top.gibbs(top.blank(n_samples), n_gibbs_steps, rng)[0]
        for rbm in reversed(lower):
            drawn = rbm.draw(0, [None, drawn], rng)
        return self._from_visible(drawn)


@dataclass(eq=False, repr=False, kw_only=True)
class DeepBeliefNetwork(BaseBoltzmannNet):
    """Learn features of a table with stacked RBMs, and optionally classify its rows.

    Each RBM learns the hidden activities of the one below by contrastive divergence (Hinton,
    Osindero and Teh, 2006). With one layer it is the RBM. Gaussian visible units learn their own
    variances. It reaches images through ``PixelTransformer`` and ``PixelClassifier``.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128, 64)
        Binary units in each layer, lowest first. ``transform`` gives the means of the last.
    visible, whiten, pretrain_steps, fine_tune, fine_tune_steps
        See ``StackedAutoencoder``.
    batch_size, learning_rate, random_state, verbose
        See ``StackedAutoencoder``.
    n_gibbs_steps : int, default=1
        Gibbs steps for each update.
    persistent : bool, default=False
        Keep the chains between updates (Tieleman, 2008), and do not restart them at the data.

    Attributes
    ----------
    machines_ : list of dict
        Each RBM's ``weights``, ``biases`` and visible ``precision``, before any fine-tuning.
    coefs_, intercepts_, visible_, classes_, history_
        See ``StackedAutoencoder``. The loss without labels is a gap in energy, not a likelihood.

    Examples
    --------
    >>> DeepBeliefNetwork(32, persistent=True)
    DeepBeliefNetwork(hidden_layer_sizes=32, persistent=True)
    """

    persistent: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.persistent, "persistent", (True, False))

    def _pretrain(self, trainer: Any, visible: np.ndarray, n_steps: int) -> tuple[list, list]:
        gains = [None] * len(self._sizes())
        return self._keep(
            self._stack_rbms(trainer, visible, gains, persistent=self.persistent, n_steps=n_steps)
        )

    def _free_energy(self, machines: list[Machine], visible: np.ndarray) -> np.ndarray:
        return stack_free_energy(machines, visible, self.seed_)


@dataclass(eq=False, repr=False, kw_only=True)
class DeepBoltzmannMachine(BaseBoltzmannNet):
    """Learn features of a table with undirected layers, and optionally classify its rows.

    A layer hears both of its neighbours, so inference is by mean field. Stacked RBMs give the
    start, and then all layers learn together against persistent chains (Salakhutdinov and Hinton,
    2009). Fine-tuning differentiates through the mean-field sweeps. It reaches images through
    ``PixelTransformer`` and ``PixelClassifier``.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128, 64)
        Binary units in each layer, lowest first. ``transform`` gives the means of the last.
    visible, whiten, pretrain_steps, fine_tune, fine_tune_steps
        See ``StackedAutoencoder``.
    batch_size, learning_rate, random_state, verbose
        See ``StackedAutoencoder``. There are ``batch_size`` chains.
    n_gibbs_steps : int, default=1
        Gibbs steps for each update.
    n_sweeps : int, default=5
        Mean-field updates of every layer, in training and prediction.

    Attributes
    ----------
    machines_ : list of one dict
        The ``weights``, ``biases`` and visible ``precision``, before any fine-tuning.
    coefs_, intercepts_, visible_, classes_, history_
        See ``StackedAutoencoder``. The loss without labels is a gap in energy, not a likelihood.

    Examples
    --------
    >>> DeepBoltzmannMachine(n_sweeps=10)
    DeepBoltzmannMachine(n_sweeps=10)
    """

    n_sweeps: int = 5

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._n_sweeps()

    def _n_sweeps(self) -> int:
        return check_scalar(self.n_sweeps, "n_sweeps", Integral, min_val=1)

    def _pretrain(self, trainer: Any, visible: np.ndarray, n_steps: int) -> tuple[list, list]:
        # An inner layer will hear two neighbours. In an RBM it hears one, which counts double.
        gains = list(pairwise([1, *[2] * (len(self._sizes()) - 1), 1]))
        rbms = self._stack_rbms(trainer, visible, gains, persistent=False, n_steps=n_steps)
        inner = [lower.biases[1] + upper.biases[0] for lower, upper in pairwise(rbms)]
        joined = Machine(
            [rbm.weights[0] for rbm in rbms],
            [rbms[0].biases[0], *inner, rbms[-1].biases[1]],
            rbms[0].precision,
        )
        machine = trainer.boltzmann(
            "joint",
            visible,
            joined,
            n_gibbs_steps=self.n_gibbs_steps,
            n_sweeps=self.n_sweeps,
            persistent=True,
            n_steps=n_steps,
        )
        return self._keep([machine])

    def _free_energy(self, machines: list[Machine], visible: np.ndarray) -> np.ndarray:
        return machines[0].free_energy(visible, self._n_sweeps())
