"""Steps that are built from other steps or pipelines."""

from ._base import BaseWrapper
from ._boundaries import BoundarySegmenter
from ._cross_fitted import CrossFitted
from ._ensemble import Ensemble
from ._other_grid import image_on_grid
from ._resampled import Resampled
from ._union import ChannelUnion

__all__ = [
    "BaseWrapper",
    "BoundarySegmenter",
    "ChannelUnion",
    "CrossFitted",
    "Ensemble",
    "Resampled",
    "image_on_grid",
]
