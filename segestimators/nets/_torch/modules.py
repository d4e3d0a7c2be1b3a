"""U-Net, SegNet and FCN, shaped by a plan."""

from typing import Any

import numpy as np
import torch
from torch import nn

from .._plan import Plan
from .devices import channels_last
from .layers import (
    LINEAR,
    MAX_POOL,
    MAX_UNPOOL,
    TRANSPOSED,
    Scores,
    Style,
    crop_like,
    pad_to_multiple,
)

WIDEST = 8  # times the first level's channels


class _Planned(nn.Module):
    """Reads the plan, and pads inputs to a size that every level divides."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.ndim = len(plan["patch_size"])
        self.strides, self.kernels = plan["strides"], plan["kernel_sizes"]
        self.widths = [plan["width"] * min(2**level, WIDEST) for level in range(plan["depth"])]
        self.lower_levels = range(1, plan["depth"])
        self.multiple = np.prod(self.strides, axis=0).tolist()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return crop_like(self.logits(pad_to_multiple(x, self.multiple)), x)

    def strided_encoder(self, in_channels: int, style: Style) -> Any:
        """The first level has one convolution only: full resolution costs the most."""
        levels = [style.stem(in_channels, self.widths[0], self.kernels[0])]
        for level in self.lower_levels:
            n_in, n = self.widths[level - 1 : level + 1]
            down = style.downsample(n_in, n, self.strides[level])
            block = style.refine(n, self.kernels[level])
            levels.append(nn.Sequential(down, block, style.drop(self.ndim)))
        return nn.ModuleList(levels)


def _encode(levels: Any, x: torch.Tensor) -> list[torch.Tensor]:
    return [x := level(x) for level in levels]


class UNetModule(_Planned):
    def __init__(self, in_channels: int, out_channels: int, plan: Plan, **options: Any) -> None:
        super().__init__(plan)
        style = Style(plan["block"], **options)
        self.encoder = self.strided_encoder(in_channels, style)
        self.upsample, self.decoder = nn.ModuleList(), nn.ModuleList()
        for level in reversed(self.lower_levels):
            n, n_in = self.widths[level - 1 : level + 1]
            stride = self.strides[level]
            self.upsample.append(TRANSPOSED[self.ndim](n_in, n, stride, stride, bias=False))
            self.decoder.append(style.refine(n, self.kernels[level - 1]))
        self.head = Scores(self.widths[0], out_channels)

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        *skips, x = _encode(self.encoder, x)
        for upsample, block in zip(self.upsample, self.decoder, strict=True):
            x = block(upsample(x).add_(skips.pop()))
        return self.head(x)


class SegNetModule(_Planned):
    def __init__(self, in_channels: int, out_channels: int, plan: Plan, **options: Any) -> None:
        super().__init__(plan)
        style = Style(plan["block"], **options)
        self.stem = style.stem(in_channels, self.widths[0], self.kernels[0])
        self.pool, self.encoder = nn.ModuleList(), nn.ModuleList()
        self.unpool, self.decoder = nn.ModuleList(), nn.ModuleList()
        for level in self.lower_levels:
            n_above, n = self.widths[level - 1 : level + 1]
            stride, kernel = self.strides[level], self.kernels[level]
            self.pool.append(MAX_POOL[self.ndim](stride, return_indices=True))
            widen = style.convolve(n_above, n, kernel)
            self.encoder.append(
                nn.Sequential(widen, style.refine(n, kernel), style.drop(self.ndim))
            )
            self.decoder.insert(0, style.convolve(n, n_above, kernel))
            self.unpool.insert(0, MAX_UNPOOL[self.ndim](stride))
        self.finish = style.refine(self.widths[0], self.kernels[0])
        self.head = Scores(self.widths[0], out_channels)

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        x, positions = self.stem(x), []
        for pool, level in zip(self.pool, self.encoder, strict=True):
            x, indices = pool(x)
            positions.append(indices)
            x = level(x)
        for level, unpool in zip(self.decoder, self.unpool, strict=True):
            x = channels_last(unpool(level(x), positions.pop()))
        return self.head(self.finish(x))


class FCNModule(_Planned):
    def __init__(self, in_channels: int, out_channels: int, plan: Plan, **options: Any) -> None:
        super().__init__(plan)
        self.encoder = self.strided_encoder(in_channels, Style(plan["block"], **options))
        self.head = Scores(self.widths[0], out_channels)
        self.skips = nn.ModuleList(Scores(n, out_channels, bias=False) for n in self.widths[1:])

    def logits(self, x: torch.Tensor) -> torch.Tensor:
        finest, *coarser = _encode(self.encoder, x)
        scores = [skip(level) for skip, level in zip(self.skips, coarser, strict=True)]
        return fuse([self.head(finest), *scores])


def fuse(scores: list[torch.Tensor]) -> torch.Tensor:
    """Sum class scores from the coarsest, the last, to the finest, interpolating on the way."""
    *finer, total = scores
    for level in reversed(finer):
        total = level + nn.functional.interpolate(
            total, level.shape[2:], mode=LINEAR[total.ndim - 2]
        )
    return total
