"""Build modules, and move their state to and from plain arrays."""

import inspect
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from .._plan import Plan
from .devices import Device, seeded
from .layers import Scores, Unit

Weights = dict[str, np.ndarray]
_restored: dict[tuple[int, Any], Any] = {}


def build_module(
    factory: Any, params: Mapping[str, Any], *, in_channels: int, out_channels: int, plan: Plan
) -> Any:
    """Call ``factory`` with ``params``, and with what its signature asks of the rest."""
    ndim = len(plan["patch_size"])
    offered = {
        "in_channels": in_channels,
        "out_channels": out_channels,
        "ndim": ndim,
        "spatial_dims": ndim,
        "plan": plan,
    }
    named = inspect.signature(factory).parameters
    return factory(**{name: value for name, value in offered.items() if name in named} | {**params})


def weights_of(module: Any) -> Weights:
    """Copy a module's state into C-ordered arrays."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def _load(module: Any, weights: Weights) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def restore(build: Callable[[], Any], weights: Weights, device: Device) -> Any:
    """Return a module ready to predict.

    Building one can take longer than a small image does, so it is kept as long as its weights
    are. It lives here because on the estimator it would be saved with it.
    """
    owner = next(iter(weights.values()))  # a dict takes no weak reference
    key = id(owner), device.torch
    if key in _restored:
        return _restored[key]
    with seeded(0, device):  # building draws initial weights from the caller's generator
        module = build()
    _load(module, weights)
    for unit in list(module.eval().modules()):
        if isinstance(unit, Unit):
            unit.fold()
    _restored[key] = device.place(module)
    weakref.finalize(owner, _restored.pop, key, None)
    return module


def start_from_prior(module: Any, class_sizes: np.ndarray) -> None:
    """Let a built-in head begin by predicting the classes' frequencies, not by learning them."""
    if isinstance(getattr(module, "head", None), Scores):
        shares = np.maximum(class_sizes / class_sizes.sum(), 1e-3)
        module.head.bias.data.copy_(torch.from_numpy(np.log(shares)))


def transfer(
    weights: Weights, old_classes: np.ndarray, module: Any, classes: np.ndarray, wider: Any
) -> None:
    """Load an earlier net's weights. Shared labels keep their scores; new ones start afresh.

    ``wider`` is the module with one more class, which shows the axes that count classes.
    """
    _, old_rows, rows = np.intersect1d(old_classes, classes, return_indices=True)
    state, wider_state = weights_of(module), wider.state_dict()
    are_new = not np.array_equal(old_classes, classes)
    unfit = set(state) ^ set(weights)
    for name in set(state) - unfit:
        by_class = np.not_equal(state[name].shape, wider_state[name].shape) & are_new
        if weights[name].shape != tuple(np.where(by_class, len(old_classes), state[name].shape)):
            unfit.add(name)
            continue
        axes = list(zip(by_class, state[name].shape, strict=True))
        new, old = (
            np.ix_(*[shared if counts else np.arange(length) for counts, length in axes])
            for shared in (rows, old_rows)
        )
        state[name][new] = weights[name][old]
    if unfit:
        raise ValueError(
            f"init_from has another architecture: {len(unfit)} weights differ, such as "
            f"{min(unfit)}. Use the same estimator, with the same parameters for its layers."
        )
    _load(module, state)


def freeze(module: Any, n_layers: int) -> None:
    """Stop the training of the first convolutional or linear layers and of their norms."""
    n_seen = 0
    for part in module.modules():
        own = list(part.parameters(recurse=False))
        n_seen += any(parameter.ndim > 1 for parameter in own)
        if not n_layers or n_seen > n_layers:
            return
        for parameter in own:
            parameter.requires_grad_(False)
    raise ValueError(f"freeze={n_layers} leaves nothing to train: the net has {n_seen} layers.")
