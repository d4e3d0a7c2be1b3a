"""Choose which neighbouring regions ``RegionGraph.simplify`` joins."""

import heapq

import numpy as np

from ._partition import Partition


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare standardised mean features, along the last axis: 1 if equal, falling towards 0."""
    return np.exp(-0.5 * np.square(first - second).sum(axis=-1) / max(first.shape[-1], 1))


def groups_to_merge(
    partition: Partition, spreads: np.ndarray, min_size: float, min_similarity: float | None
) -> dict[int, list[int]]:
    """Return groups of two or more regions, each under the id of its largest member."""
    regions, n_features = partition.regions, len(spreads)
    # Ties go by place, so that the numbering of the regions does not matter.
    ids = sorted(regions, key=lambda region: regions[region].means[n_features:].tolist())
    groups = _Groups(partition, ids, spreads)
    while min_similarity is not None and groups.join_similar(min_similarity):
        pass
    groups.absorb_small(min_size / partition.voxel_volume * (1 - 1e-9))
    unions = ([ids[rank] for rank in sorted(ranks)] for ranks in groups.members.values())
    return {
        max(union, key=lambda region: regions[region].n_voxels): union
        for union in unions
        if len(union) > 1
    }


class _Groups:
    """A scratch copy of the graph without voxels. A group goes by a member's index in ``ids``."""

    def __init__(self, partition: Partition, ids: list[int], spreads: np.ndarray) -> None:
        nodes = [partition.regions[region] for region in ids]
        ranks = {region: rank for rank, region in enumerate(ids)}
        self.members = {rank: [rank] for rank in range(len(ids))}
        self.leaders = {rank: rank for rank in self.members}
        self.counts = {rank: node.n_voxels for rank, node in enumerate(nodes)}
        self.names = [node.name for node in nodes]
        self.means = [node.means[: len(spreads)] / spreads for node in nodes]
        self.contacts = {
            ranks[region]: {ranks[other]: area for other, area in areas.items()}
            for region, areas in partition.contacts.items()
        }

    def join_similar(self, least: float) -> bool:
        """Go once through the similar pairs, most similar first. Tell whether any were joined."""
        pairs = [(a, b) for a, others in self.contacts.items() for b in others if a < b]
        if not pairs:
            return False
        scores = similarity(*(np.array([self.means[p[end]] for p in pairs]) for end in (0, 1)))
        before = len(self.members)
        for _, pair in sorted((-s, p) for s, p in zip(scores, pairs, strict=True) if s >= least):
            one, other = (self.leaders[region] for region in pair)
            # Earlier joins have moved the means, so a slow ramp does not chain into one region.
            if self._may_join(one, other) and self._similarity(one, other) >= least:
                self._join(one, other)
        return len(self.members) < before

    def absorb_small(self, least_count: float) -> None:
        """Join each small group to its most similar neighbour, smallest first."""
        queue = sorted((n, group) for group, n in self.counts.items() if n < least_count)
        while queue:
            count, group = heapq.heappop(queue)
            if group not in self.members or count != self.counts[group]:
                continue
            choices = [
                (self._similarity(group, other), area, -other)
                for other, area in self.contacts[group].items()
                if self._may_join(group, other)
            ]
            if choices:
                group = self._join(group, -max(choices)[-1])
                if self.counts[group] < least_count:
                    heapq.heappush(queue, (self.counts[group], group))

    def _similarity(self, one: int, other: int) -> float:
        return float(similarity(self.means[one], self.means[other]))

    def _may_join(self, one: int, other: int) -> bool:
        return one != other and len({self.names[one], self.names[other]} - {None}) < 2

    def _join(self, kept: int, gone: int) -> int:
        if self.counts[kept] < self.counts[gone]:  # moving the smaller keeps the work near linear
            kept, gone = gone, kept
        count = self.counts.pop(gone)
        self.counts[kept] += count
        self.means[kept] += (self.means[gone] - self.means[kept]) * (count / self.counts[kept])
        self.names[kept] = self.names[kept] or self.names[gone]
        self.leaders |= dict.fromkeys(self.members[gone], kept)
        self.members[kept] += self.members.pop(gone)
        for other, area in self.contacts.pop(gone).items():
            del self.contacts[other][gone]
            if other != kept:
                total = self.contacts[kept].get(other, 0) + area
                self.contacts[kept][other] = self.contacts[other][kept] = total
        return kept
