"""Perimeters and surfaces that converge to those of the shape behind the voxels.

Counting voxel faces overstates a circle by 27% and a sphere by 50% at any resolution. Here each
face counts by its projection onto the boundary's tangent plane, whose normal is the gradient of
the smoothed object.
"""

import math

import numpy as np

from .._runtime.jit import kernel
from .._runtime.threads import map_threads, split_range
from ._objects import Objects

LEAST_SIGMA = 0.6  # in voxels
GROWTH = 0.45  # these two balance the errors on digital balls and rotated boxes
CHORD_OF_UNIT_BALL = 1.4  # roughly, in 2-D and 3-D
OBJECTS_PER_TASK = 64


def boundary_sizes(objects: Objects, axes: np.ndarray) -> np.ndarray:
    """Return each perimeter or surface over the size of a voxel, whose edges are ``axes.T``."""
    missing = 3 - len(axes)  # a 2-D image is one slice, with no faces above or below
    codes = objects.codes[(None,) * missing]
    starts = np.pad(objects.starts, ((0, 0), (missing, 0)))
    stops = np.pad(objects.stops, ((0, 0), (missing, 0)), constant_values=1)
    sigmas = np.pad(_sigmas(objects, axes), ((0, 0), (missing, 0)))
    metric = np.pad(np.linalg.inv(axes.T @ axes), (missing, 0))
    sizes = np.zeros(len(objects))

    def measure(rows: slice) -> None:
        _measure(codes, starts, stops, sigmas, metric, rows.start, rows.stop, sizes)

    map_threads(measure, split_range(len(objects), OBJECTS_PER_TASK))
    return sizes


def _sigmas(objects: Objects, axes: np.ndarray) -> np.ndarray:
    """Choose each object's smoothing along each axis, in voxels.

    Smoothing must span the steps of the coarsest axis, but it rounds corners. Growing with the
    cube root of the radius makes both errors vanish as the voxels shrink.
    """
    spacing = np.linalg.norm(axes, axis=0)
    # The mean chord follows a thin or scattered object's detail, which its size would not.
    chords_per_length = sum(objects.count_runs(axis) / step for axis, step in enumerate(spacing))
    radii = len(axes) * objects.counts / chords_per_length / CHORD_OF_UNIT_BALL
    coarsest = spacing.max()
    widths = coarsest * np.maximum(GROWTH * np.cbrt(radii / coarsest), LEAST_SIGMA)
    widths = np.minimum(widths, radii / 4)  # thick slices must not blur away a small object
    return np.maximum(widths[:, None] / spacing, LEAST_SIGMA)


@kernel
def _measure(
    codes: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    sigmas: np.ndarray,
    metric: np.ndarray,
    first: int,
    last: int,
    sizes: np.ndarray,
) -> None:
    margins, strides = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for code in range(first, last):
        start, stop = starts[code], stops[code]
        length = 1
        for axis in range(2, -1, -1):
            # The margin keeps smoothing of the flat array from wrapping into the next row.
            margins[axis] = int(3 * sigmas[code, axis] + 0.5)
            strides[axis] = length if margins[axis] else 0
            length *= stop[axis] - start[axis] + 2 * margins[axis]
        origin = margins[0] * strides[0] + margins[1] * strides[1] + margins[2]
        inside = np.zeros(length, np.float32)
        for z in range(stop[0] - start[0]):
            for y in range(stop[1] - start[1]):
                row, at = (
                    codes[start[0] + z, start[1] + y],
                    origin + z * strides[0] + y * strides[1],
                )
                for x in range(stop[2] - start[2]):
                    inside[at + x] = row[start[2] + x] == code
        smooth = inside
        for axis in range(3):
            if margins[axis]:
                smooth = _smoothed(smooth, strides[axis], margins[axis], sigmas[code, axis])
        sizes[code] = _projected_faces(inside, smooth, strides, metric)


@kernel
def _smoothed(values: np.ndarray, stride: int, reach: int, sigma: float) -> np.ndarray:
    """Apply an unnormalised Gaussian along one axis; only its gradient's direction is used."""
    result = np.zeros(len(values), np.float32)
    for tap in range(-reach, reach + 1):
        weight = np.float32(math.exp(-0.5 * (tap / sigma) ** 2))
        source, target = values[max(tap * stride, 0) :], result[max(-tap * stride, 0) :]
        for at in range(min(len(source), len(target))):
            target[at] += weight * source[at]
    return result


@kernel
def _projected_faces(
    inside: np.ndarray, smooth: np.ndarray, strides: np.ndarray, metric: np.ndarray
) -> float:
    """Sum the faces' areas along the normal, in units of the voxel's volume."""
    total = 0.0
    slope = np.zeros(3)
    for axis in range(3):
        for low in range(len(inside) - strides[axis] if strides[axis] else 0):
            high = low + strides[axis]
            if inside[low] == inside[high]:
                continue
            for other in range(3):
                step = strides[other]
                ahead = smooth[low + step] + smooth[high + step]
                slope[other] = ahead - (smooth[low - step] + smooth[high - step])
            along = squared = 0.0
            for i in range(3):
                along += metric[axis, i] * slope[i]
                for j in range(3):
                    squared += slope[i] * metric[i, j] * slope[j]
            # Where smoothing leaves no direction, as in a checkerboard, the face counts whole.
            is_flat = squared < 1e-8 * metric[axis, axis] * smooth[low] ** 2
            total += math.sqrt(metric[axis, axis]) if is_flat else abs(along) / math.sqrt(squared)
    return total
