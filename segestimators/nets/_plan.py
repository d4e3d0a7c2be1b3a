"""Choose spacing, patch size, depth and the like from the training data."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ..core import NO_LABEL, FeatureMap
from ._inputs import Case, signal
from ._parameters import mirror_axes, per_axis, per_level

ANISOTROPY = 2  # an axis this many times coarser than the finest is neither filtered nor halved
SMALLEST_SIDE = 4  # of the deepest feature map
SIDEDNESS = 0.5  # a class this many of its own deviations off centre is tied to that side


class Plan(TypedDict):
    """What a net chose for its data. Entries by axis are in world-axis order.

    Attributes
    ----------
    normalize : "image", "dataset" or None
    spacing : tuple of float
        The voxel size at which the net works.
    patch_size : tuple of int
    batch_size : int
    depth : int
        The number of resolutions.
    width : int
        Channels at full resolution.
    block : "plain" or "residual"
    strides, kernel_sizes : tuple of tuple of int
        For each resolution, the downsampling that leads to it, and its filters' size.
    mirror : tuple of int
        The axes along which patches are mirrored at random.
    """

    normalize: str | None
    spacing: tuple[float, ...]
    patch_size: tuple[int, ...]
    batch_size: int
    depth: int
    width: int
    block: str
    strides: tuple[tuple[int, ...], ...]
    kernel_sizes: tuple[tuple[int, ...], ...]
    mirror: tuple[int, ...]


class Capacity(NamedTuple):
    """The size of problem that suits a kind of device."""

    patch_voxels: int
    batch_voxels: int
    depth: int
    width: int


CAPACITIES = {
    ("cpu", 2): Capacity(128**2, 4 * 128**2, 4, 16),
    ("cpu", 3): Capacity(2**16, 2**17, 4, 16),
    ("cuda", 2): Capacity(256**2, 16 * 256**2, 6, 32),
    ("cuda", 3): Capacity(96**3, 96**3, 5, 32),
}
BATCH_SIZES = (2, 16)
SHORT_SECONDS = 180  # with less on a CPU, more steps of a smaller net teach more


def plan_input(net: Any, samples: Sequence[Any], inherited: Any) -> dict[str, Any]:
    """Plan what a net reads. Its parameters come first, then a fine-tuned net's plan."""
    normalize = inherited.get("normalize", "auto") if net.normalize == "auto" else net.normalize
    if normalize == "auto":  # features and CT have a scale worth keeping
        is_calibrated = isinstance(samples[0], FeatureMap) or all(map(_looks_like_ct, samples))
        normalize = "dataset" if is_calibrated else "image"
    spacing = inherited.get("spacing") if net.spacing is None else net.spacing
    spacing = _typical_spacing(samples) if spacing is None else spacing
    spacing = per_axis(spacing, "spacing", net.ndim_, "iuf")
    return {"normalize": normalize, "spacing": tuple(spacing.astype(float).tolist())}


def _looks_like_ct(sample: Any) -> bool:
    """Air is -1000 Hounsfield units, and scanners pad with values down to -3024."""
    values = np.asarray(signal(sample))
    return values.ndim == sample.ndim and -3100 <= values.min() <= -900


def _typical_spacing(samples: Sequence[Any]) -> np.ndarray:
    """Take the median, except across thick slices, where it would waste the finer scans."""
    spacings = [sample.grid.canonical_spacing for sample in samples]
    median = np.median(spacings, axis=0)
    finer = np.maximum(np.percentile(spacings, 10, axis=0), median.min())
    return np.where(median > 3 * median.min(), finer, median)


def _largest_patch(cases: Sequence[Case], spacing: Sequence[float], n_voxels: int) -> np.ndarray:
    """Shorten the physically longest side of the median image until it has ``n_voxels``."""
    patch = np.median([case.codes.shape for case in cases], axis=0).astype(int)
    while patch.prod() > n_voxels:
        patch[np.argmax(patch * spacing * (patch > 1))] -= 1
    return patch


def are_fine(spacing: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Tell along which axes neighbouring voxels are close enough to be mixed."""
    return (sides > 1) & (
        spacing <= ANISOTROPY * spacing.min(where=sides > 1, initial=spacing.max())
    )


def _levels(
    patch: Any, spacing: Sequence[float], max_depth: int, smallest_side: int
) -> tuple[Any, Any]:
    """Return each level's strides and kernel sizes. Coarse axes wait for the others."""
    sides, sizes = np.array(patch, float), np.array(spacing)
    step = np.ones(len(sides), int)
    is_filtered = np.zeros(len(sides), bool)
    strides, kernel_sizes = [], []
    for _ in range(max_depth):
        sides, sizes = sides / step, sizes * step
        strides.append(tuple(step.tolist()))
        is_filtered |= are_fine(sizes, sides)
        kernel_sizes.append(tuple(np.where(is_filtered, 3, 1).tolist()))
        can_halve = sides >= 2 * smallest_side
        if not can_halve.any():
            break
        step = 1 + (can_halve & (sizes < ANISOTROPY * sizes[can_halve].min()))
    return tuple(strides), tuple(kernel_sizes)


def plan_sizes(net: Any, cases: Sequence[Case], device_kind: str, inherited: Any) -> dict[str, Any]:
    """Plan the patches, and the levels of a net that suits them."""
    capacity, spacing = CAPACITIES[device_kind, net.ndim_], net.plan_["spacing"]
    if net.patch_size is None:
        patch = _largest_patch(cases, spacing, capacity.patch_voxels)
    else:
        patch = per_axis(net.patch_size, "patch_size", net.ndim_, "iu").astype(int)
    if net.strides is not None:
        strides = per_level(net.strides, "strides", net.ndim_, net.depth)
        kernel_sizes = ((3,) * net.ndim_,) * len(strides)
        if max(strides[0]) > 1:
            raise ValueError(f"The first of strides must be 1, got {net.strides!r}.")
    elif inherited and net.depth in (None, inherited["depth"]):
        strides, kernel_sizes = inherited["strides"], inherited["kernel_sizes"]
    elif net.depth is None:
        strides, kernel_sizes = _levels(patch, spacing, capacity.depth, SMALLEST_SIDE)
    else:
        strides, kernel_sizes = _levels(patch, spacing, net.depth, 1)
        if len(strides) < net.depth:
            raise ValueError(
                f"Patches of size {patch.tolist()} allow a depth of {len(strides)}, "
                f"not {net.depth}. Lower depth, or raise patch_size."
            )
    if net.kernel_sizes is not None:
        kernel_sizes = per_level(net.kernel_sizes, "kernel_sizes", net.ndim_, len(strides))
        if not np.all(np.mod(kernel_sizes, 2)):
            raise ValueError(f"kernel_sizes must be odd, got {net.kernel_sizes!r}.")
    # The built-in modules pad what does not divide, but the padding would be wasted work.
    if net.patch_size is None:
        multiple = np.prod(strides, axis=0)
        patch = np.maximum(patch // multiple, 1) * multiple
    fitting = np.clip(capacity.batch_voxels // patch.prod(), *BATCH_SIZES)
    is_short = (
        device_kind == "cpu" and not net.max_epochs and (net.max_time or np.inf) < SHORT_SECONDS
    )
    width = inherited.get("width", capacity.width // 2 if is_short else capacity.width)
    block = inherited.get("block", "plain" if is_short else "residual")
    return {
        "patch_size": tuple(patch.tolist()),
        "batch_size": int(net.batch_size or fitting),
        "depth": len(strides),
        "width": int(net.width or width),
        "block": getattr(net, "block", None) or block,
        "strides": strides,
        "kernel_sizes": kernel_sizes,
    }


def plan_mirror(net: Any, cases: Sequence[Case], sample: Any) -> tuple[int, ...]:
    """Return the axes along which a mirrored example is still a correct one."""
    if not (isinstance(net.mirror, str) and net.mirror == "auto"):
        return mirror_axes(net.mirror, net.ndim_)
    if isinstance(sample, FeatureMap):  # channels such as a gradient would need a new sign
        return ()
    # A scan's header fixes up and front, so only left to right is worth mirroring.
    axes = range(1 if sample.ndim == 3 and sample.grid.has_position else sample.ndim)
    return tuple(axis for axis in axes if not _has_sided_class(cases, net.classes_, axis))


def _has_sided_class(cases: Sequence[Case], classes: np.ndarray, axis: int) -> bool:
    """Tell whether a class keeps to one side of the image, of all structures, or of another."""
    moments = 0.0  # of the offsets from each of those origins to each class: (power, origin, class)
    for case in cases:
        counts = np.array(
            [
                np.bincount(plane[plane != NO_LABEL], minlength=len(classes))[classes != 0]
                for plane in np.moveaxis(case.codes, axis, 0)
            ]
        )
        position, sizes = np.linspace(-1, 1, len(counts)), counts.sum(axis=0)
        centres = position @ counts / np.maximum(sizes, 1)
        origins = np.r_[0, centres @ sizes / max(sizes.sum(), 1), centres]
        powers = (position - origins[:, None]) ** np.arange(3)[:, None, None]
        moments += powers @ counts * (np.r_[1, 1, sizes] > 0)[:, None]
    count, total, squares = np.asarray(moments)
    mean, square = total / np.maximum(count, 1), squares / np.maximum(count, 1)
    return bool(np.any(mean**2 > SIDEDNESS**2 * (square - mean**2) + 1e-12))
