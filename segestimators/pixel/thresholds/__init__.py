"""Segmenters that compare each voxel's brightness with a threshold."""

from ._global import GlobalThreshold
from ._local import LocalThreshold

__all__ = ["GlobalThreshold", "LocalThreshold"]
