"""Train and run the nets of one scan, through the layer that all nets share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ...nets._torch import Device, Schedule, restore, seeded, train, weights_of
from .._tasks import Patches, Task
from .._warm_start import Weights
from .modules import EDSR, MaskedError

_TOO_LARGE = "batch_size, patch_size or width"


@dataclass
class _Batches:
    patches: Patches

    def draw(self, rng: np.random.Generator, number: int) -> Any:
        return self.patches.draw(rng, number)

    def finish(self, draw: Any, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, targets = (torch.from_numpy(array).to(device.torch) for array in draw)
        return inputs, targets


class Nets:
    """Nets of one size on one device. They come and go as plain weights."""

    def __init__(self, estimator: Any) -> None:
        self.device = Device(estimator.device, estimator.mixed_precision)
        self.estimator = estimator

    def _builder(self, task: Task) -> Callable[[], EDSR]:
        sizes = self.estimator.depth, self.estimator.width
        return partial(EDSR, self.estimator.n_channels_, task.factor, *sizes)

    def initial_weights(self, task: Task, seed: int) -> Weights:
        with seeded(seed, self.device):
            return weights_of(self._builder(task)())

    def trained(
        self, task: Task, weights: Weights, patches: Patches, seed: int, rate: float, **budget: Any
    ) -> tuple[Weights, list[dict[str, Any]]]:
        """Return new weights and the history. ``budget`` holds the arguments of a ``Schedule``."""
        with self.device.running(lower=_TOO_LARGE), seeded(seed, self.device) as waited:
            module = self._builder(task)()
            module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
            schedule = Schedule(patience=None, **budget)
            schedule.started += waited
            history = train(
                module,
                MaskedError(),
                _Batches(patches),
                schedule=schedule,
                learning_rate=rate,
                device=self.device,
                seed=seed,
                verbose=self.estimator.verbose,
            )
            return weights_of(module), history

    def run(self, task: Task, weights: Weights, planes: np.ndarray) -> np.ndarray:
        """Map (planes, channels, rows, columns) to what interpolating the rows misses."""
        module = restore(self._builder(task), weights, self.device)
        with self.device.running(lower="width"), torch.inference_mode():
            outputs = self.device.apply(module, torch.from_numpy(planes))
            rows = outputs.unflatten(1, (-1, task.factor)).transpose(2, 3).flatten(2, 3)
            return rows.cpu().numpy()
