"""The one training loop: skorch's, fed with batches and ended by a schedule."""

import copy
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, PrintLog
from skorch.history import History

from ..._runtime.progress import progress
from .checkpoints import Checkpoint
from .devices import Device, reseed
from .optimizer import MuonAdamW
from .schedule import Schedule, epochs_since_best, norm_momentum

VALIDATION_SHARE = 0.3  # validation batches for each training batch
_TRAINING, _VALIDATION, _TORCH = range(3)  # independent streams of random numbers


class Batches(Protocol):
    """A source of batches, in two halves so that the first can run ahead of the device."""

    def draw(self, rng: np.random.Generator, number: int) -> Any:
        """Pick batch ``number``, using only ``rng`` for chance. Runs in a background thread."""

    def finish(self, draw: Any, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the inputs and targets of a ``draw``, on the device."""


def train(
    module: Any,
    criterion: Any,
    batches: Batches,
    *,
    schedule: Schedule,
    learning_rate: float,
    device: Device,
    seed: int,
    validation: Batches | None = None,
    checkpoint: Checkpoint | None = None,
    callbacks: Sequence[Any] = (),
    verbose: bool = False,
) -> list[dict[str, Any]]:
    """Train ``module`` in place, and return one row of plain values per epoch.

    Call it inside ``seeded`` and ``device.running``. Nothing here is particular to segmentation.
    A module's ``parameter_groups`` pair name patterns with a rate ``factor`` and a ``muon`` switch.
    """
    with progress("Training", 100) as advance:
        run = _Run(batches, validation, schedule, device, seed, checkpoint, advance)
        net = _Net(
            device.place(module),
            criterion,
            optimizer=MuonAdamW,
            optimizer__param_groups=getattr(module, "parameter_groups", ()),
            lr=learning_rate,
            max_epochs=sys.maxsize,
            batch_size=1,  # what callbacks count as a data set's items are whole batches
            device=device.torch,
            # Callbacks keep state on themselves, and fit must not change a parameter.
            callbacks=[*map(_own_copy, callbacks), run],
            verbose=verbose,
            callbacks__print_log=PrintLog(keys_ignored=["steps"]) if verbose else None,
        )
        net.run = run
        with torch.enable_grad():
            net.initialize().train_to_the_end()
    if schedule.ran_out_in_warm_up(run.step):
        message = f"Time ran out after {run.step} step(s), too few to learn. Raise max_time."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return _plain(net.history)


def _own_copy(callback: Any) -> Any:
    """Copy a callback, or a named one, but share its writers and open files."""
    return tuple(map(copy.copy, callback)) if isinstance(callback, tuple) else copy.copy(callback)


class _OverError(Exception):
    """Leaves skorch's loop over epochs."""


class _Net(NeuralNet):
    """Takes its batches from a ``_Run``."""

    run: "_Run"

    def train_to_the_end(self) -> None:
        """Replace ``partial_fit``, which would swallow Ctrl-C and return a half-trained net."""
        self.notify("on_train_begin", X=None, y=None)
        try:
            with suppress(_OverError):
                self.fit_loop(None)
        except KeyboardInterrupt:  # which is also how skorch's EarlyStopping ends a fit
            stoppers = [each for _, each in self.callbacks_ if isinstance(each, EarlyStopping)]
            if not any(stopper.misses_ == stopper.patience for stopper in stoppers):
                raise
            self.run.on_epoch_end(self)
        self.notify("on_train_end", X=None, y=None)

    def get_split_datasets(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        run = self.run
        training = _EachEpoch(run.training_batches, run.schedule.steps_per_epoch)
        validation = _EachEpoch(run.validation_batches, run.n_validation_batches)
        return training, validation if run.validation else None

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        return dataset

    def on_epoch_begin(self, net: Any, **arguments: Any) -> None:
        if self.run.schedule.is_over(self.run.step) or self.run.schedule.has_stalled(self.history):
            raise _OverError
        super().on_epoch_begin(net, **arguments)

    def infer(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.run.frozen:  # or a frozen batch normalisation would still adapt
            layer.training = False
        return self.run.device.apply(self.module_, x)


class _EachEpoch:
    def __init__(self, start: Callable[[], Iterator[Any]], length: int) -> None:
        self.start, self.length = start, length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return self.start()


class _Run(Callback):
    """Feeds a fit, sets its rate, watches its loss, and saves and restores its state."""

    def __init__(
        self,
        batches: Batches,
        validation: Batches | None,
        schedule: Schedule,
        device: Device,
        seed: int,
        checkpoint: Checkpoint | None,
        advance: Callable[[], None],
    ) -> None:
        self.batches, self.validation, self.schedule = batches, validation, schedule
        self.device, self.seed, self.checkpoint, self.advance = device, seed, checkpoint, advance
        self.step = self.percent = 0
        self.n_validation_batches = math.ceil(VALIDATION_SHARE * schedule.steps_per_epoch)
        self.best: Any = None

    def _stream(self, source: Any, stream: int, numbers: range) -> Iterator[Any]:
        """Each batch depends only on its number, so a resumed fit sees the same ones."""

        def draw(number: int) -> Any:
            return source.draw(np.random.default_rng([self.seed, stream, number]), number)

        with ThreadPoolExecutor(1) as background:
            coming = background.submit(draw, numbers.start)
            for number in numbers:
                drawn = coming.result()
                if number + 1 in numbers:
                    coming = background.submit(draw, number + 1)
                yield source.finish(drawn, self.device)

    def training_batches(self) -> Iterator[Any]:
        entropy = np.random.SeedSequence([self.seed, _TORCH, self.step])
        reseed(int(entropy.generate_state(1)[0]), self.device)
        steps = range(self.step, self.step + self.schedule.steps_per_epoch)
        for batch in self._stream(self.batches, _TRAINING, steps):
            yield batch
            self.step += 1
            if self.schedule.is_over(self.step):
                break
        self.steps_ended = self.schedule.elapsed()

    def validation_batches(self) -> Iterator[Any]:
        return self._stream(self.validation, _VALIDATION, range(self.n_validation_batches))

    def on_train_begin(self, net: Any, **_: Any) -> None:
        self.frozen = [layer for layer in net.module_.modules() if _is_frozen(layer)]
        self.norms = [layer for layer in net.module_.modules() if hasattr(layer, "running_mean")]
        self.schedule.begin()
        if self.checkpoint and (state := self.checkpoint.load()):
            net.module_.load_state_dict(state["module"])
            net.optimizer_.load_state_dict(state["optimizer"])
            net.history = History(row | {"batches": []} for row in state["history"])
            self.best, self.step = state["best"], net.history[-1, "steps"]
            self.schedule.started -= net.history[-1, "seconds"]

    def on_batch_begin(self, net: Any, training: bool, **_: Any) -> None:
        if training:
            for group in net.optimizer_.param_groups:
                group["lr"] = net.lr * self.schedule.rate(self.step) * group.get("factor", 1)
            for norm in self.norms:
                norm.momentum = norm_momentum(self.step)

    def on_batch_end(self, net: Any, loss: torch.Tensor, **_: Any) -> None:
        if not math.isfinite(loss.item()):
            raise FloatingPointError(
                f"The loss became {loss.item()} at step {self.step + 1}. Lower learning_rate, "
                "normalise the input, or set mixed_precision=False."
            )
        while self.percent < 100 * min(self.schedule.spent(self.step), 1):
            self.percent += 1
            self.advance()

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        net.history.record("steps", self.step)
        net.history.record("learning_rate", net.optimizer_.param_groups[-1]["lr"])
        net.history.record("seconds", self.schedule.elapsed())
        if self.schedule.patience and not epochs_since_best(net.history):
            self.best = copy.deepcopy(net.module_.state_dict())
        if self.checkpoint:
            state = {"module": net.module_.state_dict(), "optimizer": net.optimizer_.state_dict()}
            self.checkpoint.save(state | {"history": _plain(net.history), "best": self.best})
        # It never shrinks, or a schedule that had ended could start another epoch.
        overhead = self.schedule.elapsed() - self.steps_ended
        self.schedule.reserve = max(self.schedule.reserve, overhead)

    def on_train_end(self, net: Any, **_: Any) -> None:
        if self.best is not None:
            net.module_.load_state_dict(self.best)


def _is_frozen(layer: Any) -> bool:
    own = list(layer.parameters(recurse=False))
    return bool(own) and not any(parameter.requires_grad for parameter in own)


def _plain(history: Any) -> list[dict[str, Any]]:
    """Keep each epoch's numbers and text, as Python's own types."""
    return [
        {key: np.asarray(value).item() for key, value in row.items() if np.isscalar(value)}
        for row in history
    ]
