"""Thin slices from thick ones. Torch is imported only when a net trains or runs."""

from ._bursts import fourier_burst_accumulation
from ._estimators import EDSSR, SMORE

__all__ = ["EDSSR", "SMORE", "fourier_burst_accumulation"]
