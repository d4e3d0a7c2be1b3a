"""The distance map that ``Watershed`` floods, and the object size that it reveals."""

from typing import NamedTuple

import numpy as np

from ._basins import find_basins
from ._contacts import contacts
from ._distances import distances
from ._holes import fill_holes
from ._labeling import label_components

PLAIN_DEPTH = 0.2  # necks this deep need no smoothing to be trusted
GAP_NEIGHBOURS = 3
FULL_SIZE = 0.6  # three basins this large, relative to a ball, do not fit in it


def weighted_medians(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each entry, the median of the entries in its group."""
    order = np.lexsort((values, groups))
    totals = np.concatenate([[0], np.cumsum(weights[order], dtype=float)])
    starts, stops = (np.searchsorted(groups[order], groups, side) for side in ("left", "right"))
    middles = np.searchsorted(totals[1:], (totals[starts] + totals[stops]) / 2)
    return values[order][np.maximum(middles, starts)]


def per_object(objects: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Return the value that ``array`` has throughout each object, after a 0 for the background."""
    inside, values = objects > 0, np.zeros(objects.max() + 1, array.dtype)
    values[objects[inside]] = array[inside]
    return values


class Landscape(NamedTuple):
    """Labelled regions, the distances to their edges, and a first rough split."""

    regions: np.ndarray
    distances: np.ndarray
    basins: np.ndarray

    @classmethod
    def of(cls, regions: np.ndarray, steps: np.ndarray) -> "Landscape":
        heights = distances(regions, steps)
        return cls(regions, heights, find_basins(heights, regions, steps, PLAIN_DEPTH))

    def without_holes(self, steps: np.ndarray, mask: np.ndarray | None) -> "Landscape":
        """Fill holes, which would shatter their objects, but not the gaps among several objects."""
        filled = fill_holes(self.regions)
        if mask is not None:
            filled *= mask
        holes, n_holes = label_components(filled != self.regions, 1)
        if n_holes == 0:
            return self
        solid = Landscape.of(filled, steps)
        is_gap = self._gaps(holes, n_holes, solid, steps)
        return Landscape.of(filled * ~is_gap[holes], steps) if is_gap.any() else solid

    def _gaps(
        self, holes: np.ndarray, n_holes: int, solid: "Landscape", steps: np.ndarray
    ) -> np.ndarray:
        """Mark the holes that several basins surround."""
        pieces = np.where(self.basins > 0, self.basins + n_holes, holes)
        is_hole = np.zeros(pieces.max() + 1, bool)
        is_hole[1 : n_holes + 1] = True
        hole, piece = np.unique(contacts(pieces, is_hole, steps)[:2], axis=1)
        # Pinholes are mostly noise. The basins among them are then far smaller than their object.
        is_pinhole = np.bincount(holes.ravel()) <= 2**holes.ndim
        least = np.zeros(n_holes + 1, np.float32)
        np.maximum.at(least, holes[holes > 0], FULL_SIZE * solid._radii()[solid.basins[holes > 0]])
        counts = ~is_pinhole[hole] | (self._radii()[piece - n_holes] >= least[hole])
        return np.bincount(hole[counts], minlength=n_holes + 1) >= GAP_NEIGHBOURS

    def _radii(self) -> np.ndarray:
        """Return the inscribed radius of each basin, after a 0 for the background."""
        inside, radii = self.basins > 0, np.zeros(self.basins.max() + 1, np.float32)
        np.maximum.at(radii, self.basins[inside], self.distances[inside])
        return radii

    def typical_sizes(self, labels: np.ndarray) -> np.ndarray:
        """Return, for each region, the median number of voxels in the objects of its label.

        Weighting by radius lets neither many specks nor one giant decide.
        """
        owners, sizes = per_object(self.basins, self.regions), np.zeros(len(labels))
        counts = np.bincount(self.basins.ravel())
        sizes[owners] = weighted_medians(counts, self._radii(), labels[owners])
        return sizes

    def scales(self) -> np.ndarray:
        """Return the typical inscribed radius for each region, halved until the region suits it."""
        radii = self._radii()
        typical = float(weighted_medians(radii, radii, np.zeros(len(radii)))[0])
        own = np.ones(self.regions.max() + 1)
        np.maximum.at(own, per_object(self.basins, self.regions), radii)
        return typical / 2 ** np.log2(typical / own).round().clip(0)
