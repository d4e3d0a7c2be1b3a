"""The net and its loss."""

import torch
from torch import nn

RESIDUAL_SCALE = 0.5
OUTPUT_SCALE = 0.1


class EDSR(nn.Module):
    """Residual blocks without normalisation (Lim et al., 2017), on the grid of the thick slices.

    For each input row it gives ``factor`` rows, as channels, of what interpolation misses.
    """

    # At the rate that suits the blocks' filters, the parameters that Adam moves would diverge.
    parameter_groups = (
        ("*.bias", {"factor": 0.2}),
        ("head.*", {"factor": 0.4}),
        ("tail.*", {"muon": False}),
    )

    def __init__(self, n_channels: int, factor: int, depth: int, width: int) -> None:
        super().__init__()
        self.head = nn.Conv2d(n_channels, width, (3, 5), padding=(1, 2))
        self.blocks = nn.ModuleList(
            nn.Sequential(_convolution(width, width), nn.ReLU(True), _convolution(width, width))
            for _ in range(depth)
        )
        self.tail = _convolution(width, n_channels * factor)
        for parameter in self.tail.parameters():  # so an untrained net interpolates
            nn.init.zeros_(parameter)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        features = self.head(rows)
        for block in self.blocks:
            features = features.add(block(features), alpha=RESIDUAL_SCALE)
        return OUTPUT_SCALE * self.tail(features)


def _convolution(n_inputs: int, n_outputs: int) -> nn.Conv2d:
    return nn.Conv2d(n_inputs, n_outputs, 3, padding=1)


class MaskedError(nn.Module):
    """The mean squared error where the targets' last channel is 1."""

    def forward(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return ((outputs - targets[:, :-1]).square() * targets[:, -1:]).mean()
