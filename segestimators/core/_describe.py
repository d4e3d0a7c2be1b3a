"""One view of whatever users pass as a sample: a path, an array or another library's image."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from .._formats import Stored, from_object, open_file, sample_files
from ._base_map import BaseMap
from ._grid import Grid


def is_path(sample: Any) -> bool:
    return isinstance(sample, str | os.PathLike)


def pinned(sample: Any) -> Any:
    """Make a path absolute, so that a lazy map survives a change of folder."""
    return Path(sample).expanduser().absolute() if is_path(sample) else sample


def file_version(sample: Any) -> tuple[int, ...]:
    """Return numbers that change when a sample's files do."""
    if not is_path(sample):
        return ()
    statuses = [file.stat() for file in sample_files(pinned(sample))]
    return tuple(n for s in statuses for n in (s.st_size, s.st_mtime_ns, s.st_ctime_ns))


def describe(sample: Any, *, labels: bool) -> Stored:
    """Return a sample's layout without decoding it."""
    if is_path(sample):
        return open_file(pinned(sample), labels=labels)
    if isinstance(sample, BaseMap):
        return sample._describe()
    if (stored := from_object(sample, labels=labels)) is not None:
        return stored
    values = np.asarray(sample)
    if values.dtype.kind not in "biuf":
        raise TypeError(
            "Expected a path, an array of real numbers, or a segestimators, nibabel, SimpleITK, "
            f"ANTs or Pillow image, got {type(sample).__name__} (dtype {values.dtype})."
        )
    return Stored(values.shape, lambda: values, has_channels=None)


def grid_of(stored: Stored, channel_axis: int | None, spacing: Any, affine: Any) -> Grid:
    """Build a sample's grid. The user's spacing or affine replaces the stored geometry."""
    shape = stored.shape if channel_axis is None else np.delete(stored.shape, channel_axis).tolist()
    if spacing is None and affine is None:
        spacing = stored.spacing or ()
        if channel_axis is not None and len(spacing) == len(stored.shape):
            spacing = np.delete(spacing, channel_axis)
        spacing = spacing if len(spacing) == len(shape) else None
        return Grid(shape, spacing=spacing, affine=stored.affine, x_last=stored.x_last)
    grid = Grid(shape, spacing=spacing, affine=affine, x_last=stored.x_last and affine is None)
    if affine is None and stored.affine is not None:  # a new voxel size keeps the orientation
        old = Grid(shape, affine=stored.affine)
        rescaled = old.affine
        rescaled[:-1, : old.ndim] *= np.divide(grid.spacing, old.spacing)
        return Grid(shape, affine=rescaled, x_last=stored.x_last)
    return grid


def reread(
    sample: Any, shape: tuple[int, ...], channel_axis: int | None, *, labels: bool
) -> np.ndarray:
    """Decode a sample that was described earlier, and put its channels last."""
    stored = describe(sample, labels=labels)
    if stored.shape != shape:
        raise ValueError(f"Its shape changed from {shape} to {stored.shape}. Load it again.")
    return stored.read() if channel_axis is None else np.moveaxis(stored.read(), channel_axis, -1)
