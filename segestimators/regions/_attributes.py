"""Describe regions so that their counterparts can be found in another image."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ._partition import Partition

LEAST_LOG_SIZE_SPREAD = 0.5  # regions of nearly equal size are not told apart by size
# Place and size vary from image to image more than appearance does.
SIZE_WEIGHT, POSITION_WEIGHT = 0.5, 0.3
UNSPLIT_WEIGHT = 0.3  # a further factor on attributes that a split did not go by


class Family:
    """The regions that one step made, each described relative to the others.

    An attribute is a z-score in a mix of equal shares of the regions. So it is free of the units
    of intensity and length, and hardly depends on how much background surrounds the subject.
    """

    def __init__(self, partition: Partition, ids: Collection[int]) -> None:
        self.ids, self.features = sorted(ids), partition.features
        regions = [partition.regions[region] for region in self.ids]
        self.names = [region.name for region in regions]
        self.scores = np.zeros((0, len(self.features.names) + 1))
        if regions:
            values = np.array([[*region.means, np.log(region.n_voxels)] for region in regions])
            within = np.mean([region.variances for region in regions], axis=0)
            spreads = np.sqrt(values.var(axis=0) + np.append(within, LEAST_LOG_SIZE_SPREAD**2))
            spreads[:-1][spreads[:-1] <= self.features.noise] = np.inf
            self.scores = (values - values.mean(axis=0)) / spreads

    def describe(self, ids: Collection[int]) -> dict[int, dict[str, Any]]:
        """Return the attributes of those of ``ids`` that belong here."""
        columns = [*self.features.names, "size"]
        return {
            region: dict(zip(columns, (scores.round(4) + 0.0).tolist(), strict=True))
            | ({} if name is None else {"name": name})
            for region, scores, name in zip(self.ids, self.scores, self.names, strict=True)
            if region in ids
        }

    def match(
        self, wanted: Mapping[str, Mapping[str, Any]], split_by: Sequence[str] | None = None
    ) -> dict[str, int]:
        """Pair descriptions with regions, one to one, at the least sum of squared differences."""
        weights = np.append(np.ones(len(self.features.names)), SIZE_WEIGHT)
        weights[len(self.features.channels) : -1] = POSITION_WEIGHT
        if split_by is not None:
            weights *= UNSPLIT_WEIGHT
            weights[[column for name in split_by for column in self.features.find(name)]] = 1
        names = np.array(self.names, object)
        costs = np.zeros((len(wanted), len(self.ids)))
        for row, attributes in zip(costs, wanted.values(), strict=True):
            for key, value in attributes.items():
                if key != "name":
                    columns = [-1] if key == "size" else self.features.find(key)
                    gaps = self.scores[:, columns].mean(axis=1) - value
                    row += (weights[columns[0]] * gaps) ** 2
        costs /= 2 * max(len(costs), 1) * costs.max(initial=1)  # so that a name outweighs them all
        for row, attributes in zip(costs, wanted.values(), strict=True):
            row += names != attributes.get("name")
        handles = list(wanted)
        pairs = zip(*linear_sum_assignment(costs), strict=True)
        return {handles[row]: self.ids[column] for row, column in pairs}
