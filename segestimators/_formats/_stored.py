"""What a reader knows about an image before it decodes the voxels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stored:
    """An array's layout and geometry, with a function that returns its values."""

    shape: tuple[int, ...]  # of what ``read`` returns
    read: Callable[[], np.ndarray]
    has_channels: bool | None = False  # None if the source does not say
    spacing: tuple[float, ...] | None = None  # a reader may give one for the channel axis too
    affine: np.ndarray | None = None
    channel_axis: int = -1  # writers are always given channels last
    x_last: bool = False  # whether the array runs z, y, x for an image that ITK sees as x, y, z

    @property
    def ndim(self) -> int:
        """The number of spatial axes, if the source says which are channels."""
        return len(self.shape) - bool(self.has_channels)
