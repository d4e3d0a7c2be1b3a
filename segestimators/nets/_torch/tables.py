"""Run the stages of a tabular network's fit through the one training loop."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..tabular._inference import hidden_means
from ..tabular._machine import Machine
from .devices import Device, seeded
from .schedule import Schedule
from .table_modules import (
    AutoencoderModule,
    BoltzmannModule,
    Chain,
    ClassifierModule,
    Dense,
    OwnLoss,
    arrays,
)
from .training import train

CENTRE_ROWS = 2048  # enough to tell a unit's mean activity
STEPS_PER_REPORT = 100
Layers = tuple[list[np.ndarray], list[np.ndarray]]


@dataclass
class RowBatches:
    """Rows drawn with replacement, so that a batch has one size however small the table is."""

    inputs: np.ndarray
    targets: np.ndarray
    batch_size: int

    def draw(self, rng: np.random.Generator, number: int) -> np.ndarray:
        return rng.integers(len(self.inputs), size=self.batch_size)

    def finish(self, draw: np.ndarray, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.from_numpy(self.inputs[draw]), torch.from_numpy(self.targets[draw])


@dataclass
class TableTrainer:
    """Takes float32 tables and numpy weights, and returns trained numpy weights."""

    batch_size: int
    learning_rate: float
    rng: np.random.Generator
    verbose: bool
    history: list[dict[str, Any]] = field(default_factory=list)

    def random_weights(self, n_inputs: int, n_outputs: int) -> np.ndarray:
        return self.rng.standard_normal((n_inputs, n_outputs), np.float32) / math.sqrt(n_inputs)

    def random_rbm(self, table: np.ndarray, size: int, is_gaussian: bool, gains: Any) -> Machine:
        """Return an RBM with weak weights, whose visible units have about the table's means."""
        weight, means = self.random_weights(table.shape[1], size) / 4, table.mean(axis=0)
        clipped = means.clip(0.01, 0.99)
        wanted = means if is_gaussian else np.log(clipped / (1 - clipped))
        biases = [wanted / (gains[0] if gains else 1) - weight.sum(axis=1) / 2, -means @ weight]
        return Machine([weight], biases, np.ones_like(means) if is_gaussian else None, gains)

    def boltzmann(
        self, stage: str, table: np.ndarray, start: Machine, *, n_steps: int, **options: Any
    ) -> Machine:
        states = start.posterior(self._some_rows(table), options.get("n_sweeps", 0))
        centres = [state.mean(axis=0) for state in states]
        module = BoltzmannModule(start, centres, self.rng, **options)
        self._train(stage, module, table, n_steps)
        return module.machines()[1]

    def autoencoder(
        self,
        stage: str,
        table: np.ndarray,
        weights: Sequence[np.ndarray],
        biases: Sequence[np.ndarray] | None,
        *,
        n_steps: int,
        is_frozen: bool = False,
        noise: float = 0,
        **options: Any,
    ) -> Layers:
        """Train an encoder's layers, unless frozen, followed by as many of a decoder."""
        rows = self._some_rows(table)
        if biases is None:  # one new layer each way, with fields near zero
            biases = [-rows.mean(axis=0) @ weights[0], -weights[1].sum(axis=0) / 2]
        module = AutoencoderModule(
            _dense_layers(rows, weights, biases, 0),
            len(weights) // 2 if is_frozen else 0,
            noise=noise * math.sqrt(rows.var(axis=0).mean()),
            **options,
        )
        self._train(stage, module, table, n_steps)
        return _layers_of(module)

    def classifier(
        self,
        table: np.ndarray,
        codes: np.ndarray,
        weights: Sequence[np.ndarray],
        biases: Sequence[np.ndarray],
        *,
        n_sweeps: int,
        is_frozen: bool,
        n_steps: int,
    ) -> Layers:
        """Add a softmax layer, which starts at the classes' frequencies, and train."""
        log_prior = np.log(np.bincount(codes) / len(codes))
        blank = np.zeros((len(biases[-1]), len(log_prior)))
        rows = self._some_rows(table)
        layers = _dense_layers(rows, [*weights, blank], [*biases, log_prior], n_sweeps)
        module = ClassifierModule(layers, len(weights) if is_frozen else 0, n_sweeps)
        self._train("classes", module, table, n_steps, codes.astype(np.int64))
        return _layers_of(module)

    def _some_rows(self, table: np.ndarray) -> np.ndarray:
        return table[self.rng.choice(len(table), min(len(table), CENTRE_ROWS), replace=False)]

    def _train(
        self, stage: str, module: Any, table: np.ndarray, n_steps: int, codes: Any = None
    ) -> None:
        if not n_steps:
            return
        seed, device = int(self.rng.integers(2**31)), Device("cpu", mixed_precision=False)
        criterion = OwnLoss() if codes is None else torch.nn.CrossEntropyLoss()
        targets = np.zeros(len(table), np.int8) if codes is None else codes
        per_epoch = n_steps if n_steps % STEPS_PER_REPORT else STEPS_PER_REPORT
        with device.running(lower="batch_size or hidden_layer_sizes"), seeded(seed, device):
            # Threads gain nothing on such small matrices, and would change the rounding.
            torch.set_num_threads(1)
            rows = train(
                module,
                criterion,
                RowBatches(table, targets, self.batch_size),
                schedule=Schedule(per_epoch, n_steps // per_epoch, None, None, time.monotonic()),
                learning_rate=self.learning_rate,
                device=device,
                seed=seed,
                verbose=self.verbose,
            )
        self.history += [
            {"stage": stage, "steps": row["steps"], "train_loss": row["train_loss"]} for row in rows
        ]


def _dense_layers(
    rows: np.ndarray, weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], n_sweeps: int
) -> list[Dense]:
    inputs = [rows, *hidden_means(rows, weights[:-1], biases[:-1], n_sweeps)]
    return list(map(Dense, weights, biases, (each.mean(axis=0) for each in inputs)))


def _layers_of(module: Chain) -> Layers:
    weights, biases = module.plain()
    return arrays(weights), arrays(biases)
