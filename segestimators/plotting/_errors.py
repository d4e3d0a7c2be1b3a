"""Pictures of where a prediction goes wrong."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage

from ..core import NO_LABEL, Grid, Image, LabelPair, encode_labels, unique_labels
from ..metrics import match_objects
from ._slices import PALETTE, cut_plane, displayable

# Brighter than the labels' colours, and of three different lightnesses.
KINDS = {
    "missed": "#12d2f2",
    "extra": "#f2207a",
    "wrong label": "#ffe83d",
    "correct": "#c4c9cf",
    "not scored": "#4b3a63",
}
_KIND_OPACITIES = (0.9, 0.9, 0.9, 0.35, 0.6)
_LABEL_OPACITY, _LONE_LABEL_OPACITY = 0.55, 0.9
_MOST_PIXELS = 2**22  # larger slices are thinned out before they are coloured
_DIMMING, _NO_IMAGE = 0.7, 0.08
_WEIGHT_OF_SEEING_BOTH = 3
_MARGIN, _LEAST_MARGIN_IN_VOXELS = 0.15, 10


class ErrorView(NamedTuple):
    """RGB pictures of one slice, its width over its height, and its place in the volume."""

    pictures: dict[str, np.ndarray]
    aspect: float
    place: str


def view_errors(
    pair: LabelPair,
    image: Image | None,
    classes: np.ndarray,
    matching: dict[str, Any] | None = None,
    only: int | None = None,
) -> ErrorView:
    """Show both maps and their differences, for the sorted ``classes``, or ``only`` one.

    A volume is cut through its errors, and the picture is cropped to the labels. With
    ``matching``, the options of ``match_objects``, all ids are drawn, and partners in one colour.
    """
    grid, truth, guess = pair.grid, pair.truth, pair.guess
    if matching is not None:
        truth, guess, classes = _number_alike(pair, matching)
    shown = classes if only is None else np.array([only])
    layers = [truth, guess, _kinds(truth, guess, shown)]
    if image is not None:
        channels = np.moveaxis(image.channels(), 0, -1)
        layers.append(grid.align(channels, image.grid, name=image.name, owner="its label map"))
        grid = image.grid if image.grid.has_spacing and not grid.has_position else grid

    spacing, place = grid.spacing, ""
    if grid.ndim == 3:
        axis, index = _worst_slice(layers[2], grid)
        layers, spacing = cut_plane(layers, grid, axis, index)
        place = f"slice {index} of axis {axis}"
    box = _around(_is_labelled(layers[2]), spacing)
    step = int(np.ceil(np.sqrt(layers[2][box].size / _MOST_PIXELS)))
    truth, guess, kinds, *intensities = (layer[box][::step, ::step] for layer in layers)

    if intensities:
        backdrop = displayable(np.moveaxis(intensities[0], -1, 0))
        opacity = _LABEL_OPACITY if only is None else _LONE_LABEL_OPACITY
    else:
        backdrop, opacity = np.full((*kinds.shape, 3), _NO_IMAGE), 1
    pictures = {"Image": backdrop} if intensities else {}
    dimmed = _DIMMING * backdrop  # or pale labels would vanish on bright tissue
    for title, labels in (("Truth", truth), ("Prediction", guess)):
        colours = PALETTE[encode_labels(labels, classes)[1] % len(PALETTE), :3]
        pictures[title] = _blend(dimmed, colours, opacity * np.isin(labels, shown))
    colours = np.array([*map(to_rgb, KINDS.values()), (0, 0, 0)])[kinds]
    grey = dimmed.mean(axis=-1, keepdims=True)
    pictures["Errors"] = _blend(grey, colours, np.array([*_KIND_OPACITIES, 0])[kinds])
    height, width = np.multiply(kinds.shape, spacing)
    return ErrorView(
        {t: np.rint(255 * p).astype(np.uint8) for t, p in pictures.items()}, width / height, place
    )


def _number_alike(pair: LabelPair, matching: dict[str, Any]) -> tuple[np.ndarray, ...]:
    """Give predicted objects their partners' ids, or else unused ones. Also return all the ids."""
    true_ids, partners = match_objects(pair, **matching)
    found, codes = encode_labels(pair.guess)
    renamed = np.where(found > 0, np.arange(1, len(found) + 1) + int(pair.truth.max()), 0)
    renamed[np.searchsorted(found, partners)] = true_ids
    classes = np.union1d(unique_labels(pair.truth), renamed)
    return pair.truth, np.append(renamed, 0)[codes], classes[classes > 0]


def _kinds(truth: np.ndarray, guess: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each voxel's place in ``KINDS``, or -1 for the background."""
    true, predicted = (encode_labels(labels, classes)[1] != NO_LABEL for labels in (truth, guess))
    kinds = np.full(truth.shape, -1, np.int8)
    both = true & predicted
    for kind, where in enumerate(
        (true, predicted, both, both & (truth == guess), truth == NO_LABEL)
    ):
        kinds[where] = kind
    return kinds


def _is_labelled(kinds: np.ndarray) -> np.ndarray:
    return (kinds >= 0) & (kinds < list(KINDS).index("not scored"))


def _worst_slice(kinds: np.ndarray, grid: Grid) -> tuple[int, int]:
    """Return the axis and index of the slice with most wrong voxels, or else most labelled ones.

    A slice that shows both maps is preferred, since a shift across it would look like a loss.
    """
    masks = [kinds == kind for kind in range(4)]
    candidates = []
    for axis in grid.canonical_order[::-1]:
        others = tuple(other for other in range(3) if other != axis)
        missed, extra, confused, correct = (np.count_nonzero(mask, others) for mask in masks)
        shows_both = np.minimum(missed, extra) + confused + correct > 0
        wrong = (missed + extra + confused) * np.where(shows_both, _WEIGHT_OF_SEEING_BOTH, 1)
        length = grid.shape[axis]
        for index in range(length):
            rank = wrong[index], correct[index], -length, -abs(2 * index + 1 - length)
            candidates.append((rank, (axis, index)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _around(labelled: np.ndarray, spacing: tuple[float, ...]) -> tuple[slice, ...]:
    """Return a box with a margin around the labels, as near to a square as the image allows."""
    if not labelled.any():
        return (slice(None),) * 2
    (tight,) = ndimage.find_objects(labelled.astype(np.int8))
    extent = max((side.stop - side.start) * size for side, size in zip(tight, spacing, strict=True))
    extent += 2 * max(_MARGIN * extent, _LEAST_MARGIN_IN_VOXELS * min(spacing))
    box = []
    for side, size, limit in zip(tight, spacing, labelled.shape, strict=True):
        length = min(int(np.ceil(extent / size)), limit)
        start = int(np.clip((side.start + side.stop - length) // 2, 0, limit - length))
        box.append(slice(start, start + length))
    return tuple(box)


def _blend(backdrop: np.ndarray, colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return backdrop + opacity[..., None] * (colours - backdrop)
