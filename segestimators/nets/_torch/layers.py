"""Building blocks, in 2-D and 3-D."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from .devices import channels_last

CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED = {2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
MAX_POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}
MAX_UNPOOL = {2: nn.MaxUnpool2d, 3: nn.MaxUnpool3d}
LINEAR = {2: "bilinear", 3: "trilinear"}
BATCH_NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
DROPOUT = {2: nn.Dropout2d, 3: nn.Dropout3d}


class InstanceNorm(nn.GroupNorm):
    """With one group per channel, this has the channels-last kernel that torch's own lacks."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # The parent would refuse a patch of one voxel.
        return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class MixedNorm(nn.Module):
    """Normalises half of the channels by patch, and half by batch (after Pan et al., 2018).

    The first half sees the same in any lighting. The second still sees absolute intensities.
    """

    def __init__(self, n: int, ndim: int) -> None:
        super().__init__()
        self.by_patch, self.by_batch = (
            _norm("instance", n // 2, ndim),
            _norm("batch", n - n // 2, ndim),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, second = x.split([self.by_patch.num_channels, self.by_batch.num_features], dim=1)
        return torch.cat(
            [self.by_patch(channels_last(first)), self.by_batch(channels_last(second))], 1
        )


def _norm(kind: str, n: int, ndim: int) -> Any:
    if kind == "mixed" and n > 1:
        return MixedNorm(n, ndim)
    return InstanceNorm(n, n) if kind == "instance" else BATCH_NORM[ndim](n)


class Unit(nn.Module):
    """A convolution and its normalisation."""

    def __init__(self, convolution: Any, norm: str) -> None:
        super().__init__()
        self.convolution = convolution
        self.norm = _norm(norm, convolution.out_channels, len(convolution.kernel_size))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.norm(self.convolution(x))

    def fold(self) -> None:
        """Merge a trained batch normalisation into the convolution, for prediction."""
        if type(self.norm) in BATCH_NORM.values():
            self.convolution = fuse_conv_bn_eval(self.convolution, self.norm)
            self.norm = nn.Identity()


class Residual(nn.Module):
    """Adds its input to its body's output."""

    def __init__(self, *body: Any) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.body(x) + x).relu_()


class Style(NamedTuple):
    """Makes layers with one kind of block, normalisation and dropout."""

    block: str
    norm: str
    dropout: float

    def _unit(self, n_in: int, n_out: int, kernel: Any, norm: str = "", **options: Any) -> Unit:
        convolution = CONVOLUTION[len(kernel)](n_in, n_out, kernel, bias=False, **options)
        return Unit(convolution, norm or self.norm.replace("mixed", "batch"))

    def stem(self, n_in: int, n_out: int, kernel: Sequence[int]) -> Any:
        """Return the first layer, the only one in which "mixed" differs from "batch"."""
        return self.convolve(n_in, n_out, kernel, self.norm)

    def convolve(self, n_in: int, n_out: int, kernel: Sequence[int], norm: str = "") -> Any:
        unit = self._unit(n_in, n_out, kernel, norm, padding=[side // 2 for side in kernel])
        return nn.Sequential(unit, nn.ReLU(inplace=True))

    def downsample(self, n_in: int, n_out: int, stride: Sequence[int]) -> Any:
        return nn.Sequential(self._unit(n_in, n_out, stride, stride=stride), nn.ReLU(inplace=True))

    def refine(self, n: int, kernel: Sequence[int]) -> Any:
        """Return one block, which keeps the number of channels."""
        first = self.convolve(n, n, kernel)
        return first if self.block == "plain" else Residual(first, self.convolve(n, n, kernel)[0])

    def drop(self, ndim: int) -> Any:
        return DROPOUT[ndim](self.dropout)


class Scores(nn.Linear):
    """Class scores at each voxel. With few classes, this is faster than a 1 x 1 convolution."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


def pad_to_multiple(x: torch.Tensor, multiple: Sequence[int]) -> torch.Tensor:
    """Add zeros after the end of each spatial axis."""
    missing = [-side % step for side, step in zip(x.shape[2:], multiple, strict=True)]
    if not any(missing):
        return x
    return nn.functional.pad(x, [amount for end in reversed(missing) for amount in (0, end)])


def crop_like(x: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Undo ``pad_to_multiple``."""
    return x if x.shape[2:] == like.shape[2:] else x[..., *map(slice, like.shape[2:])]
