"""Draw training patches, favouring small structures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import expm

from ..core import NO_LABEL
from ._inputs import Case
from ._plan import Plan, are_fine

FOREGROUND_SHARE = 1 / 3  # of patches, each centred on a class drawn without regard to its size
ANCHORS_PER_CLASS = 2000
OVERHANG = 0.1  # of a patch's side, so that patches as large as the image still shift
# Warping slows learning, and pays only once the net could learn its images by heart.
WARPED_SHARES = (0.15, 0.7)
WARPED_PASSES = 20  # over the data, after which the higher share is reached
THINNEST_TILTED = 1 / 3  # of the patch's longest side
LARGEST_ANGLE = np.radians(15)
LARGEST_LOG_ZOOM = 0.15
LARGEST_LOG_STRETCH = 0.1
BEND = 0.08  # the deviation of a smooth displacement, in distances between its knots
KNOT_DISTANCE = 12  # voxels


class Crops(NamedTuple):
    """A batch of boxes, each large enough to hold its patch after warping."""

    channels: np.ndarray  # (batch, n_channels, *box)
    codes: np.ndarray  # (batch, *box)
    warps: np.ndarray  # (batch, ndim, ndim): from offsets in the patch to offsets in the box
    bends: np.ndarray  # (batch, ndim, *knots): voxels added to those offsets


def crop(array: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """Copy into ``out`` the part of the box at ``start`` that lies inside ``array``."""
    ndim = len(start)
    low = np.maximum(start, 0)
    high = np.maximum(np.minimum(start + out.shape[-ndim:], array.shape[-ndim:]), low)
    target: Any = (..., *map(slice, low - start, high - start))
    source: Any = (..., *map(slice, low, high))
    out[target] = array[source]


class PatchSampler:
    """Cuts batches out of the cases. Padding has intensity 0 and no label."""

    def __init__(
        self, cases: Sequence[Case], classes: np.ndarray, plan: Plan, rng: np.random.Generator
    ) -> None:
        self.cases, self.plan = cases, plan
        self.patch = np.array(plan["patch_size"])
        spacing = np.array(plan["spacing"])
        # Warping across thick slices would smear them, and would tilt a thin slab out of its image.
        is_long = self.patch * spacing >= THINNEST_TILTED * max(self.patch * spacing)
        self.is_warped = are_fine(spacing, self.patch) & is_long
        n_voxels = sum(case.codes.size for case in cases)
        self.batches_per_pass = n_voxels / (plan["batch_size"] * self.patch.prod())
        self.anchors = [_anchors(case.codes, rng) for case in cases]
        self.sizes = np.array(
            [
                np.bincount(case.codes[case.codes != NO_LABEL], minlength=len(classes))
                for case in cases
            ]
        )
        self.foreground = np.flatnonzero(self.sizes.any(axis=0) & (classes != 0))

    def draw(
        self, rng: np.random.Generator, number: int, strength: float, mirror: Sequence[int]
    ) -> Crops:
        """Return batch ``number``, with rotations, zooms and bends of the given strength."""
        share = np.interp(number / self.batches_per_pass, (0, WARPED_PASSES), WARPED_SHARES)
        size = self.plan["batch_size"]
        strengths = strength * (rng.random(size) < share)
        warps = np.array([self._warp(rng, each, mirror) for each in strengths])
        bends = np.array([self._bend(rng, each) for each in strengths], np.float32)
        reach = (np.abs(warps) @ (self.patch - 1)).max(axis=0)
        bent = np.abs(bends).reshape(size, len(reach), -1).max(axis=(0, 2))
        margin = np.ceil((reach - (self.patch - 1)) / 2 + bent).clip(0).astype(int)
        box = self.patch + 2 * margin
        channels = np.zeros((size, len(self.cases[0].channels), *box), np.float32)
        codes = np.full((size, *box), NO_LABEL, self.cases[0].codes.dtype)
        for index in range(size):
            case, start = self._place(rng)
            crop(case.channels, start - margin, channels[index])
            crop(case.codes, start - margin, codes[index])
        return Crops(channels, codes, warps, bends)

    def _place(self, rng: np.random.Generator) -> tuple[Case, np.ndarray]:
        """Choose a case, and the start of a patch that holds a labelled voxel of it."""
        if len(self.foreground) and rng.random() < FOREGROUND_SHARE:
            code = rng.choice(self.foreground)
            index = rng.choice(np.flatnonzero(self.sizes[:, code]))
        else:
            index = rng.integers(len(self.cases))
            code = rng.choice(self.sizes.shape[1], p=self.sizes[index] / self.sizes[index].sum())
        case = self.cases[index]
        anchor = np.array(np.unravel_index(rng.choice(self.anchors[index][code]), case.codes.shape))
        room = case.codes.shape - self.patch
        start = np.where(room < 0, room // 2, np.clip(anchor - self.patch // 2, 0, room))
        overhang = np.ceil(OVERHANG * self.patch).astype(int)
        start += rng.integers(-overhang, overhang + 1)
        return case, np.clip(start, anchor - self.patch + 1, anchor)

    def _warp(self, rng: np.random.Generator, strength: float, mirror: Sequence[int]) -> np.ndarray:
        spacing = np.array(self.plan["spacing"])
        signs = np.ones(len(spacing))
        signs[list(mirror)] = rng.choice([-1, 1], len(mirror))
        if not strength:
            return np.diag(signs)
        angles = np.triu(rng.uniform(-1, 1, (len(spacing),) * 2), 1) * LARGEST_ANGLE
        stretch = rng.uniform(-1, 1, len(spacing)) * LARGEST_LOG_STRETCH
        zoom = np.diag(stretch + rng.uniform(-1, 1) * LARGEST_LOG_ZOOM)
        free = np.outer(self.is_warped, self.is_warped)
        physical = expm(strength * (angles - angles.T + zoom) * free)
        return physical * signs * spacing / spacing[:, None]

    def _bend(self, rng: np.random.Generator, strength: float) -> np.ndarray:
        knots = self.patch // KNOT_DISTANCE + 1
        deviations = strength * BEND * KNOT_DISTANCE * self.is_warped
        return np.moveaxis(rng.standard_normal((*knots, len(knots))) * deviations, -1, 0)


def _anchors(codes: np.ndarray, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Return the flat indices of a sample of each class's voxels."""
    flat = codes.ravel()
    order = np.argsort(flat, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(flat[order])) + 1)
    return {
        int(flat[group[0]]): rng.choice(group, min(len(group), ANCHORS_PER_CLASS), replace=False)
        for group in groups
    }
