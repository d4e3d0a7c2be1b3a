"""Draw a table of training pixels, one image at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtime.progress import progress
from .._runtime.threads import map_threads
from ..core import NO_LABEL, FeatureMap, Grid, check_any_labelled, encode_labels
from ._tables import check_channels, check_finite

MIN_PIXELS_PER_CLASS = 32


class Pixels(NamedTuple):
    """Sampled pixels in random order."""

    features: np.ndarray  # (n_pixels, n_channels)
    codes: np.ndarray  # indices into ``classes``
    classes: np.ndarray
    class_sizes: np.ndarray  # of the population, not of the sample
    channel_names: tuple[str, ...]

    def take(self, rows: Any) -> "Pixels":
        return self._replace(features=self.features[rows], codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.classes))


def sample_pixels(
    maps: Sequence[FeatureMap],
    labels: Sequence[np.ndarray],
    n_pixels: int,
    rng: np.random.Generator,
) -> Pixels:
    """Draw about ``n_pixels`` labelled pixels, each class's share the square root of its size.

    Proportional shares would miss small structures, and equal ones would leave the varied
    background poorly described.
    """
    sizes: Counter[int] = Counter()
    for image_labels in labels:
        present, codes = encode_labels(image_labels)
        counts = np.bincount(codes[codes != NO_LABEL], minlength=len(present))
        sizes.update(dict(zip(present.tolist(), counts.tolist(), strict=True)))
    check_any_labelled(sizes)
    classes = np.array(sorted(sizes))
    class_sizes = np.array([sizes[label] for label in classes])
    shares = np.sqrt(class_sizes) / np.sqrt(class_sizes).sum()
    quotas = np.maximum(n_pixels * shares, 2 * MIN_PIXELS_PER_CLASS).astype(int)
    if class_sizes.sum() <= n_pixels:
        quotas = class_sizes
    # Each drawn pixel is known by its rank among its class's pixels in all the images.
    ranks = [
        np.sort(rng.choice(size, min(size, quota), replace=False))
        for size, quota in zip(class_sizes, quotas, strict=True)
    ]

    tables, drawn_codes, names = [], [], None
    with progress("Sampling pixels", len(labels)) as advance:
        for index, image_labels in enumerate(labels):
            codes = encode_labels(image_labels, classes)[1]
            if codes.max() != NO_LABEL:
                features = maps[index]
                names = check_channels(features, names)
                where, ranks = _locate(codes, features.grid, ranks)
                tables.append(_gather(features, where))
                drawn_codes.append(codes[where])
            advance()
    assert names is not None
    pixels = Pixels(
        np.concatenate(tables), np.concatenate(drawn_codes), classes, class_sizes, names
    )
    return pixels.take(rng.permutation(len(pixels.codes)))


def _locate(
    codes: np.ndarray, grid: Grid, ranks: list[np.ndarray]
) -> tuple[tuple[np.ndarray, ...], list[np.ndarray]]:
    """Return the indices of the ranks that fall in this image, and the ranks left for the rest."""
    # Counting in world order draws the same pixels however a file stores its axes.
    canonical = grid.canonical(codes)
    flat = canonical.ravel()
    order = np.argsort(flat, kind="stable")
    bounds = np.searchsorted(flat[order], np.arange(len(ranks) + 1, dtype=flat.dtype))
    found, left = [], []
    for wanted, start, size in zip(ranks, bounds[:-1], np.diff(bounds), strict=True):
        found.append(order[start + wanted[wanted < size]])
        left.append(wanted[wanted >= size] - size)
    where = np.unravel_index(np.concatenate(found), canonical.shape)
    axes = np.indices(grid.shape, sparse=True)
    return tuple(grid.canonical(np.broadcast_to(axis, grid.shape))[where] for axis in axes), left


def _gather(features: FeatureMap, where: tuple[np.ndarray, ...]) -> np.ndarray:
    table = np.empty((len(where[0]), len(features.channel_names)), np.float32)

    def fill(rows: slice) -> None:
        inside = (where[0] >= rows.start) & (where[0] < rows.stop)
        if inside.any():
            first, *rest = (index[inside] for index in where)
            table[inside] = features.read(rows)[(first - rows.start, *rest)]

    map_threads(fill, features.row_blocks())
    return check_finite(table, features)


def repeat_rare(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Repeat the pixels of tiny classes, which leaf sizes and neighbour counts would drown."""
    rows = [np.flatnonzero(pixels.codes == code) for code in range(len(pixels.classes))]
    repeated = [np.resize(own, max(len(own), MIN_PIXELS_PER_CLASS)) for own in rows]
    return pixels.take(rng.permutation(np.concatenate(repeated)))


def hold_out(pixels: Pixels, n_training: int, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Split into training and held-out pixels. A class too small to split is in both."""
    fraction = min(n_training / len(pixels.codes), 0.8)
    training, held_out = [], []
    for code in range(len(pixels.classes)):
        rows = np.flatnonzero(pixels.codes == code)
        cut = max(round(fraction * len(rows)), MIN_PIXELS_PER_CLASS)
        can_split = len(rows) >= 2 * MIN_PIXELS_PER_CLASS
        training.append(rows[:cut] if can_split else rows)
        held_out.append(rows[cut:] if can_split else rows)
    return (
        repeat_rare(pixels.take(np.concatenate(training)), rng),
        pixels.take(np.sort(np.concatenate(held_out))),
    )


def first_of_each_class(pixels: Pixels, n_pixels: int) -> Pixels:
    """Keep about ``n_pixels``, in the same proportions but with every class present."""
    keep = np.arange(len(pixels.codes)) < n_pixels
    for code in range(len(pixels.classes)):
        keep[np.flatnonzero(pixels.codes == code)[:MIN_PIXELS_PER_CLASS]] = True
    return pixels.take(keep)
