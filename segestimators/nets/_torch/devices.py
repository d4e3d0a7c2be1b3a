"""Where a net runs, in which precision and layout, and with which random numbers."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from ..._runtime.threads import available_cores

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_OUT_OF_MEMORY = re.compile("out of memory|DefaultCPUAllocator|STATUS_ALLOC_FAILED")
_random_numbers = threading.RLock()


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    """Store a batch of images, or a filter bank, in the layout that convolves fastest."""
    return tensor.to(memory_format=_CHANNELS_LAST.get(tensor.ndim, torch.preserve_format))


class Device:
    """Resolves the ``device`` and ``mixed_precision`` parameters on this machine."""

    def __init__(self, name: Any, mixed_precision: Any) -> None:
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
            raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}.")
        self.torch = torch.device(name)
        self.kind = self.torch.type
        if self.kind == "cuda" and (self.torch.index or 0) >= torch.cuda.device_count():
            raise ValueError(
                f"device={name!r}, but torch sees {torch.cuda.device_count()} GPU(s) here. "
                "Use set_params(device='auto'), which also works on a fitted net."
            )
        self.is_mixed = self._has_bfloat16() if mixed_precision == "auto" else bool(mixed_precision)

    def _has_bfloat16(self) -> bool:
        """Emulated bfloat16 is far slower than float32, so ask for the instructions."""
        if self.kind == "cuda":
            return torch.cuda.get_device_capability(self.torch)[0] >= 8
        return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))

    def place(self, module: Any) -> Any:
        """Move a module here, with its filters channels last."""
        for parameter in module.to(self.torch).parameters():
            parameter.data = channels_last(parameter.data)
        return module

    def apply(self, module: Any, inputs: torch.Tensor) -> Any:
        """Run a placed module. Of several outputs the first is returned, in float32."""
        try:
            with torch.autocast(self.kind, torch.bfloat16, enabled=self.is_mixed):
                outputs = module(channels_last(inputs.to(self.torch)))
        except (RuntimeError, ValueError) as error:
            error.add_note(
                f"The module was given a batch of shape {tuple(inputs.shape)}. If it needs other "
                "sizes, set patch_size, batch_size or depth."
            )
            raise
        outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
        return (outputs[0] if isinstance(outputs, list | tuple) else outputs).float()

    @contextmanager
    def running(self, *, lower: str) -> Iterator[None]:
        """Keep to the cores that the process was given, and explain running out of memory."""
        n_threads = torch.get_num_threads()
        torch.set_num_threads(min(n_threads, available_cores()))
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError(
                    f"The net ran out of memory on {self.torch}. Lower {lower}."
                ) from error
            raise
        finally:
            torch.set_num_threads(n_threads)


@contextmanager
def seeded(seed: int, device: Device) -> Iterator[float]:
    """Seed torch, and give its generators back unchanged.

    They belong to the whole process, so threads take turns. Yields the seconds spent waiting.
    """
    asked = time.monotonic()
    gpus = [device.torch] if device.kind == "cuda" else []
    with _random_numbers, torch.random.fork_rng(gpus):
        reseed(seed, device)
        yield time.monotonic() - asked


def reseed(seed: int, device: Device) -> None:
    """Seed the CPU's generator and the device's, but no other GPU's."""
    torch.default_generator.manual_seed(seed)
    if device.kind == "cuda":
        with torch.cuda.device(device.torch):
            torch.cuda.manual_seed(seed)
