"""The tabular networks as torch modules, made from numpy weights and read back as such.

Each learns its biases relative to the mean activity of its inputs. A step in a weight then leaves
the mean field alone, which logistic units need in order to learn (Montavon and Müller, 2012).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..tabular._inference import hidden_means
from ..tabular._machine import Machine

MOST_LOG_PRECISION = 4.0  # a constant column's would grow for ever
HIDDEN_RATE = 0.3  # of the softmax layer's, while fine-tuning
JOINT_RATE = 0.1  # persistent chains fall behind a machine that changes quickly


def arrays(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """View tensors as numpy arrays."""
    return [tensor.detach().numpy() for tensor in tensors]


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)


class Dense(nn.Module):
    """Weights and a bias, for inputs whose mean is ``centre``."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, centre: np.ndarray) -> None:
        super().__init__()
        self.weight = nn.Parameter(_tensor(weight))
        self.shift = nn.Parameter(_tensor(bias + centre @ weight))
        self.centre = _tensor(centre)


class Chain(nn.Module):
    """Layers, of which the first ``n_frozen`` do not learn."""

    def __init__(self, layers: Sequence[Dense], n_frozen: int) -> None:
        super().__init__()
        self.lower, self.last = nn.ModuleList(layers[:-1]), layers[-1]
        self.lower[:n_frozen].requires_grad_(False)

    def plain(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Return the weights, and the biases for inputs that are not centred."""
        layers = [*self.lower, self.last]
        biases = [layer.shift - layer.centre @ layer.weight for layer in layers]
        return [layer.weight for layer in layers], biases

    def run(self, inputs: torch.Tensor, n_sweeps: int = 0) -> tuple[list[Any], torch.Tensor]:
        """Return the hidden means, and the last layer's field."""
        weights, biases = self.plain()
        means = hidden_means(inputs, weights[:-1], biases[:-1], n_sweeps, torch.sigmoid)
        return means, torch.addmm(biases[-1], means[-1], weights[-1])


class ClassifierModule(Chain):
    """Gives class scores."""

    parameter_groups = (("lower.*", {"factor": HIDDEN_RATE}),)

    def __init__(self, layers: Sequence[Dense], n_frozen: int, n_sweeps: int) -> None:
        super().__init__(layers, n_frozen)
        self.n_sweeps = n_sweeps

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.run(inputs, self.n_sweeps)[1]


class AutoencoderModule(Chain):
    """Gives its own loss: the mean cost of reconstructing a row, and any cost of activity."""

    def __init__(
        self,
        layers: Sequence[Dense],
        n_frozen: int,
        *,
        is_gaussian: bool,
        noise: float,
        sparsity: float | None = None,
        sparsity_weight: float = 0,
    ) -> None:
        super().__init__(layers, n_frozen)
        self.is_gaussian, self.noise = is_gaussian, noise
        self.sparsity, self.sparsity_weight = sparsity, sparsity_weight

    def forward(self, clean: torch.Tensor) -> torch.Tensor:
        means, field = self.run(
            clean + self.noise * torch.randn_like(clean) if self.noise else clean
        )
        if self.is_gaussian:
            loss = functional.mse_loss(field, clean, reduction="sum") / 2
        else:
            loss = functional.binary_cross_entropy_with_logits(field, clean, reduction="sum")
        loss = loss / len(clean)
        if self.sparsity is None:
            return loss
        activity = torch.cat([mean.mean(0) for mean in means[: len(means) // 2 + 1]])
        target = torch.full_like(activity, self.sparsity)
        cross_entropy = functional.binary_cross_entropy(activity, target, reduction="sum")
        entropy = functional.binary_cross_entropy(target, target, reduction="sum")
        return loss + self.sparsity_weight * (cross_entropy - entropy)


class BoltzmannModule(nn.Module):
    """Gives its own loss: the mean energy of the data, less that of the chains.

    Both sets of states are constants to autograd. The gradient is therefore the usual estimate of
    that of the negative log-likelihood, or of its mean-field bound.
    """

    def __init__(
        self,
        start: Machine,
        centres: Sequence[np.ndarray],
        rng: np.random.Generator,
        *,
        n_gibbs_steps: int,
        persistent: bool,
        n_sweeps: int = 0,
    ) -> None:
        super().__init__()
        self.gains, self.rng, self.persistent = start.gains, rng, persistent
        self.n_gibbs_steps, self.n_sweeps = n_gibbs_steps, n_sweeps
        self.parameter_groups = (("*", {"factor": JOINT_RATE}),) if n_sweeps else ()
        self.chains: list[np.ndarray] | None = None
        self.centres = [_tensor(centre) for centre in centres]
        self.weights = nn.ParameterList(map(_tensor, start.weights))
        ungained = start._replace(gains=None)
        self.shifts = nn.ParameterList(
            _tensor(ungained.field(level, centres)) for level in range(len(centres))
        )
        is_gaussian = start.precision is not None
        self.log_precision = nn.Parameter(_tensor(np.log(start.precision))) if is_gaussian else None

    def machines(self) -> tuple[Machine, Machine]:
        """Return the machine as tensors, and as views of them for numpy."""
        weights, biases = list(self.weights), list(self.shifts)
        for level, weight in enumerate(weights):
            biases[level] = biases[level] - weight @ self.centres[level + 1]
            biases[level + 1] = biases[level + 1] - self.centres[level] @ weight
        precision = view = None
        if self.log_precision is not None:
            precision = self.log_precision.clamp(max=MOST_LOG_PRECISION).exp()
            (view,) = arrays([precision])
        views = Machine(arrays(weights), arrays(biases), view, self.gains)
        return Machine(weights, biases, precision), views

    def forward(self, visible: torch.Tensor) -> torch.Tensor:
        tensors, machine = self.machines()
        data = machine.posterior(visible.numpy(), self.n_sweeps)
        start = self.chains if self.persistent and self.chains else data
        self.chains = machine.gibbs(start, self.n_gibbs_steps, self.rng)
        pairs = zip(data, machine.with_odd_means(self.chains), strict=True)
        energies = tensors.energy([torch.from_numpy(np.concatenate(pair)) for pair in pairs])
        return energies[: len(visible)].mean() - energies[len(visible) :].mean()


class OwnLoss(nn.Module):
    """The criterion of a module that computes its loss itself."""

    def forward(self, loss: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return loss
