"""Refuse a graph that cannot fit, since running out of memory would end the process."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

# Asking the system takes longer than cutting a small graph.
ALWAYS_FITS = 2**26


def check_memory(needed: float, work: str, *, advice: str) -> None:
    """Raise ``MemoryError`` unless that many more bytes can be had."""
    if needed > ALWAYS_FITS and needed > (available := available_bytes()):
        raise MemoryError(
            f"{work} needs about {needed / 1e9:,.2f} GB, but {available / 1e9:,.2f} GB is "
            f"available. {advice}"
        )


def available_bytes() -> float:
    """Give the tightest limit that the system tells of, or infinity if it tells of none."""
    limits = [
        1024 * _read_number("/proc/meminfo", "MemAvailable:"),
        _read_number("/sys/fs/cgroup/memory.max", "^"),
        _read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "^"),
    ]
    address_space = _read_number("/proc/self/limits", "Max address space")
    if math.isfinite(address_space):
        limits.append(address_space - 1024 * _read_number("/proc/self/status", "VmSize:"))
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits)


def _read_number(path: str, after: str) -> float:
    with suppress(OSError):
        if match := re.search(rf"{after}\s*(\d+)", Path(path).read_text()):
            return int(match[1])
    return math.inf
