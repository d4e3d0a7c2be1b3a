"""Augment whole batches on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample, interpolate

from ...core import NO_LABEL
from .._patches import Crops, PatchSampler
from .devices import Device
from .layers import LINEAR

# Deviations at strength 1, in units of the standardised intensities.
LOG_GAIN, OFFSET, NOISE = 0.1, 0.1, 0.05
NOISY_SHARE = 0.3  # instance normalisation must also meet patches that are truly flat


class Draw(NamedTuple):
    crops: Crops
    gains: np.ndarray
    offsets: np.ndarray
    noises: np.ndarray


@dataclass
class PatchBatches:
    """The batches of a segmentation net. The defaults change nothing in them."""

    sampler: PatchSampler
    strength: float = 0
    mirror: Sequence[int] = ()
    n_intensities: int = 0

    def draw(self, rng: np.random.Generator, number: int) -> Draw:
        crops = self.sampler.draw(rng, number, self.strength, self.mirror)
        shape = (len(crops.codes), self.n_intensities, *[1] * len(self.sampler.patch))
        gains, offsets, noises = self.strength * rng.standard_normal((3, *shape), np.float32)
        noises *= rng.random(shape) < NOISY_SHARE
        return Draw(crops, np.exp(LOG_GAIN * gains), OFFSET * offsets, NOISE * noises)

    def finish(self, draw: Draw, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
        channels, codes = _warp(draw.crops, self.sampler.patch, device)
        gains, offsets, noises = (torch.from_numpy(array).to(device.torch) for array in draw[1:])
        if self.strength:
            intensities = channels[:, : self.n_intensities]
            intensities.mul_(gains).add_(offsets).addcmul_(torch.randn_like(intensities), noises)
        return channels, codes.long()


def _warp(crops: Crops, patch: np.ndarray, device: Device) -> tuple[torch.Tensor, torch.Tensor]:
    """Cut each patch out of the middle of its box, through its warp and bend."""
    channels, codes = (torch.from_numpy(array).to(device.torch) for array in crops[:2])
    warps = crops.warps
    box = np.array(codes.shape[1:])
    if np.array_equal(box, patch) and np.all(warps == np.eye(len(box))) and not crops.bends.any():
        return channels, codes
    # Torch's grids run from -1 to 1, and list the axes backwards.
    linear = (warps * patch / box[:, None])[:, ::-1, ::-1]
    matrices = torch.tensor(np.pad(linear, ((0, 0), (0, 0), (0, 1)))).to(channels)
    grid = affine_grid(matrices, [len(codes), 1, *patch.tolist()], align_corners=False)
    knots = torch.tensor((2 * np.moveaxis(crops.bends, 1, -1) / box)[..., ::-1].copy()).to(grid)
    grid += interpolate(knots.movedim(-1, 1), patch.tolist(), mode=LINEAR[len(box)]).movedim(1, -1)
    # The shift makes the zeros from outside the box mean "no label".
    shifted = grid_sample(codes[:, None].float() - NO_LABEL, grid, "nearest", align_corners=False)
    return grid_sample(channels, grid, align_corners=False), shifted[:, 0] + NO_LABEL
