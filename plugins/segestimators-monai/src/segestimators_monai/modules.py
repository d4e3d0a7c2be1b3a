"""Build MONAI's modules to a plan."""

import math
from collections.abc import Sequence

import torch
from monai.networks.nets import DynUNet, SegResNet
from segestimators.nets import Plan

MOST_CHANNELS = 320
FEWEST_DYNUNET_LEVELS = 3


class Padded(torch.nn.Module):
    """Let a net take any patch, although it needs sides that its strides divide."""

    def __init__(self, net: torch.nn.Module, multiples: Sequence[int]) -> None:
        super().__init__()
        self.net, self.multiples = net, multiples

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        shape = patches.shape[2:]
        extra = [-side % multiple for side, multiple in zip(shape, self.multiples, strict=True)]
        if all(side <= multiple for side, multiple in zip(shape, self.multiples, strict=True)):
            extra[-1] += self.multiples[-1]  # the deepest level needs two voxels to normalise
        padding = [amount for after in reversed(extra) for amount in (0, after)]
        scores = self.net(torch.nn.functional.pad(patches, padding) if any(extra) else patches)
        return scores[(..., *map(slice, shape))]


def build_segresnet(
    in_channels: int, out_channels: int, ndim: int, plan: Plan, n_blocks: int, dropout: float
) -> Padded:
    n_halvings = plan["depth"] - 1
    net = SegResNet(
        spatial_dims=ndim,
        init_filters=plan["width"],
        in_channels=in_channels,
        out_channels=out_channels,
        dropout_prob=dropout or None,
        norm=("group", {"num_groups": math.gcd(8, plan["width"])}),
        blocks_down=(1, *[n_blocks] * n_halvings),
        blocks_up=(1,) * n_halvings,
    )
    return Padded(net, [2**n_halvings] * ndim)


def build_dynunet(
    in_channels: int, out_channels: int, ndim: int, plan: Plan, residual: bool, dropout: float
) -> Padded:
    n_added = max(FEWEST_DYNUNET_LEVELS - plan["depth"], 0)  # these keep the last resolution
    strides = [*plan["strides"], *[(1,) * ndim] * n_added]
    widths = [min(plan["width"] * 2**level, MOST_CHANNELS) for level in range(plan["depth"])]
    net = DynUNet(
        spatial_dims=ndim,
        in_channels=in_channels,
        out_channels=out_channels,
        kernel_size=[*plan["kernel_sizes"], *plan["kernel_sizes"][-1:] * n_added],
        strides=strides,
        upsample_kernel_size=strides[1:],
        filters=widths + widths[-1:] * n_added,
        dropout=dropout or None,
        res_block=residual,
    )
    return Padded(net, [math.prod(steps) for steps in zip(*strides, strict=True)])
