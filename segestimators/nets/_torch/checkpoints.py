"""Save a fit's state after each epoch."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..._runtime.files import replacing


class Checkpoint:
    """One file, named by a digest of a fit's data and settings so that no other fit finds it."""

    def __init__(self, folder: str | os.PathLike[str], key: str) -> None:
        self.path = Path(folder).expanduser() / f"{key}.pt"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, if any. Reading it runs no code from the file."""
        if not self.path.exists():
            return None
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"The checkpoint '{self.path}' cannot be read. Delete it to train from the start."
            ) from error

    def save(self, state: dict[str, Any]) -> None:
        """Replace the file in one step, so that a kill leaves the previous epoch intact."""
        with replacing(self.path) as unfinished:
            torch.save(state, unfinished)


def describe_layers(module: Any) -> list[Any]:
    """List each layer's class and settings, which tell modules of equal weights apart."""
    return [
        (type(layer).__qualname__, [(name, _setting(value)) for name, value in vars(layer).items()])
        for layer in module.modules()
    ]


def _setting(value: Any) -> Any:
    """Leave out what would read differently in another process, such as an address."""
    if isinstance(value, list | tuple):
        return [_setting(item) for item in value]
    return value if np.isscalar(value) else getattr(value, "__qualname__", None)
