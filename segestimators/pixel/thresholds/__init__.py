"""Segmenters that compare each voxel's brightness with a threshold."""

from ._global import GlobalThreshold

__all__ = ["GlobalThreshold"]
