"""One value per voxel, for methods that need no more."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from ..core import Image

LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def is_colour(image: Image) -> bool:
    """Tell whether an image is 2-D with three channels, or a fourth as constant as alpha."""
    has_alpha = image.n_channels == 4 and np.ptp(image.channels()[3]) == 0
    return image.ndim == 2 and (image.n_channels == 3 or bool(has_alpha))


def brightness(image: Image, channel: int | None = None) -> np.ndarray:
    """Return one channel, or else the luma of a colour picture, or else the channels' mean."""
    channels = image.channels()
    if channel is not None or len(channels) == 1:
        return channels[channel or 0]
    weights = LUMA if is_colour(image) else np.full(len(channels), 1 / len(channels))
    # Adding differences keeps the exact value of a grey that is stored as colour.
    first = channels[0].astype(np.result_type(channels.dtype, np.float32))
    result = first.copy()
    for weight, values in zip(weights[1:], channels[1:], strict=False):
        result += float(weight) * (values - first)
    return result


def check_channel(channel: int | None, n_channels: int) -> None:
    """Check a ``channel`` parameter against the training images."""
    if channel is not None:
        check_scalar(channel, "channel", Integral, min_val=-n_channels, max_val=n_channels - 1)
