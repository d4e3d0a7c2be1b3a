"""Which region owns each voxel, which regions touch, and how to take a change back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._measure import voxel_volume
from ._objects import Objects, box_slices
from ._region_features import RegionFeatures


class Region(NamedTuple):
    """A node. ``means`` and ``variances`` list the features, and then the position."""

    n_voxels: int
    start: np.ndarray
    stop: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    name: str | None = None

    @property
    def box(self) -> tuple[slice, ...]:
        return box_slices(self.start, self.stop)


def pooled(parts: Sequence[Region]) -> Region:
    """Describe a union from its parts alone. It takes the first name among them."""
    counts, starts, stops, means, variances, names = zip(*parts, strict=True)
    weights = np.divide(counts, sum(counts))
    mean = weights @ means
    variance = weights @ (variances + (means - mean) ** 2)
    name = next(filter(None, names), None)
    return Region(sum(counts), np.min(starts, axis=0), np.max(stops, axis=0), mean, variance, name)


class Change(NamedTuple):
    """What an operation replaced."""

    regions: dict[int, Region]
    contacts: dict[int, dict[int, float]]
    masks: dict[int, np.ndarray]  # packed bits of each region's box, if voxels changed hands
    added: Sequence[int]
    next_id: int


class Partition:
    """Regions of an array with its axes in canonical order. Voxels of no region hold 0.

    Operations read and write only the boxes of the regions that they are given.
    """

    def __init__(self, labels: np.ndarray, features: RegionFeatures) -> None:
        self.features = features
        self.next_id = max(int(labels.max()), 0) + 1
        self.owners = np.maximum(labels, 0).astype(
            np.int32 if self.next_id < 2**30 else np.int64, order="C"
        )
        self.regions: dict[int, Region] = {}
        self.contacts: dict[int, dict[int, float]] = {}
        edges = features.affine[:-1, :-1]
        self.voxel_volume = voxel_volume(edges)
        self._face_areas = self.voxel_volume * np.linalg.norm(np.linalg.inv(edges), axis=1)
        corner = np.zeros(labels.ndim, int)
        self._add_regions(Objects(self.owners), corner, None)
        self._add_contacts(corner, corner + labels.shape, 1)

    def mask(self, region: int) -> np.ndarray:
        """Return which voxels of its box a region owns."""
        return self.owners[self.regions[region].box] == region

    def feature_spreads(self) -> np.ndarray:
        """Return each feature's deviation over all the regions, or infinity if it is constant."""
        columns = list(range(len(self.features.channels)))
        if not self.regions:
            return np.ones(len(columns))
        return self.features.spreads(pooled(list(self.regions.values())).variances, columns)

    def node_table(self) -> pd.DataFrame:
        index = pd.Index(sorted(self.regions), np.int64, name="region")
        nodes, n_features = [self.regions[region] for region in index], len(self.features.channels)
        means = self._means(index).T
        columns = {
            "name": pd.Series([node.name for node in nodes], index, object),
            "size": np.array([node.n_voxels for node in nodes]) * self.voxel_volume,
            **{f"centroid_{axis}": values for axis, values in enumerate(means[n_features:])},
            **dict(zip(self.features.names[:n_features], means, strict=False)),
        }
        return pd.DataFrame(columns, index)

    def edge_table(self) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return the contact areas, and the means at either end of each edge."""
        pairs = sorted((a, b) for a, others in self.contacts.items() for b in others if a < b)
        ends = np.array(pairs, np.int64).reshape(-1, 2).T
        index = pd.MultiIndex.from_arrays(ends, names=["region", "neighbour"])
        areas = np.array([self.contacts[a][b] for a, b in pairs], float)
        first, second = (self._means(end.tolist()) for end in ends)
        return pd.DataFrame({"contact_area": areas}, index), first, second

    def _means(self, regions: Iterable[int]) -> np.ndarray:
        means = [self.regions[region].means for region in regions]
        return np.reshape(means, (-1, len(self.features.names)))

    def split(self, region: int, parts: np.ndarray) -> Change:
        """Replace a region by ``parts``, which numbers its voxels from 1 within its box."""
        old, first_id = self.regions[region], self.next_id
        objects = Objects(parts)
        objects.ids = objects.ids + (first_id - 1)  # with gaps, if k-means left a cluster empty
        change = self._remove([region], objects.ids.tolist())
        ids = np.add(parts, first_id - 1, dtype=self.owners.dtype)
        np.copyto(self.owners[old.box], ids, where=parts > 0)
        self._add_regions(objects, old.start, old.name)
        self._add_contacts(np.maximum(old.start - 1, 0), old.stop + 1, first_id)
        return change

    def merge(self, unions: Mapping[int, Sequence[int]]) -> Change:
        """Replace groups of regions by their unions, under a new id or that of a member."""
        change = self._remove([region for group in unions.values() for region in group], [*unions])
        heirs = {region: new for new, group in unions.items() for region in group}
        for new, group in unions.items():
            self.regions[new] = pooled([change.regions[region] for region in group])
            self.contacts[new] = {}
        for region, new in heirs.items():
            self._paint(change, region, new)
            for other, area in change.contacts[region].items():
                # A contact between two replaced regions is listed by both.
                if (other not in heirs or other > region) and heirs.get(other) != new:
                    self._touch(new, heirs.get(other, other), area)
        return change

    def delete(self, regions: Sequence[int]) -> Change:
        change = self._remove(regions, ())
        for region in regions:
            self._paint(change, region, 0)
        return change

    def rename(self, regions: Sequence[int], name: str) -> Change:
        old = {region: self.regions[region] for region in regions}
        self.regions |= {region: node._replace(name=name) for region, node in old.items()}
        return Change(old, {}, {}, (), self.next_id)

    def revert(self, change: Change) -> None:
        """Take back the latest change that still stands."""
        self._unlink(change.added)
        self.regions |= change.regions
        self.next_id = change.next_id
        for region, contacts in change.contacts.items():
            self._paint(change, region, region)
            for other, area in contacts.items():
                self.contacts.setdefault(other, {})[region] = area
            self.contacts[region] = dict(contacts)

    def _remove(self, regions: Sequence[int], added: Sequence[int]) -> Change:
        change = Change(
            {region: self.regions[region] for region in regions},
            {region: dict(self.contacts[region]) for region in regions},
            {region: np.packbits(self.mask(region)) for region in regions},
            added,
            self.next_id,
        )
        self._unlink(regions)
        self.next_id = max(self.next_id, max(added, default=0) + 1)
        return change

    def _unlink(self, regions: Iterable[int]) -> None:
        for region in regions:
            del self.regions[region]
            for other in self.contacts.pop(region):
                del self.contacts[other][region]

    def _paint(self, change: Change, region: int, owner: int) -> None:
        owners = self.owners[change.regions[region].box]
        mask = np.unpackbits(change.masks[region], count=owners.size).view(bool)
        np.copyto(owners, owner, where=mask.reshape(owners.shape))

    def _add_regions(self, objects: Objects, corner: np.ndarray, name: str | None) -> None:
        means, variances = self.features.moments(objects, corner)
        rows = zip(
            objects.counts.tolist(),
            objects.starts + corner,
            objects.stops + corner,
            means,
            variances,
            strict=True,
        )
        for region, row in zip(objects.ids.tolist(), rows, strict=True):
            self.regions[region], self.contacts[region] = Region(*row, name), {}

    def _add_contacts(self, start: np.ndarray, stop: np.ndarray, first_id: int) -> None:
        """Add up the faces within a box that regions from ``first_id`` on share with others."""
        owners = self.owners[box_slices(start, stop)]
        for axis, face_area in enumerate(self._face_areas.tolist()):
            before = (slice(None),) * axis
            here, there = owners[(*before, slice(-1))], owners[(*before, slice(1, None))]
            differs = here != there
            here, there = here[differs], there[differs]
            low, high = np.minimum(here, there), np.maximum(here, there)
            is_new = (low > 0) & (high >= first_id)
            for (one, other), count in _count_pairs(low[is_new], high[is_new]).items():
                self._touch(one, other, count * face_area)

    def _touch(self, one: int, other: int, area: float) -> None:
        total = self.contacts[one].get(other, 0) + area
        self.contacts[one][other] = self.contacts[other][one] = total


def _count_pairs(first: np.ndarray, second: np.ndarray) -> Mapping[tuple[int, int], int]:
    return pd.DataFrame({"first": first, "second": second}).value_counts(sort=False).to_dict()
