"""Describe regions so that their counterparts can be found in another image."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ._partition import Partition

LEAST_LOG_SIZE_SPREAD = 0.5  # regions of nearly equal size are not told apart by size
# Place and size vary from image to image more than appearance does. A share is at most 1.
POSITION_WEIGHT, SIZE_WEIGHT, SHARE_WEIGHT = 0.6, 0.5, 5.0
UNSPLIT_WEIGHT = 0.3  # a further factor on attributes that a split did not go by
TIE_WEIGHT = 1e-4  # the same for a split by one column, whose clusters have an order to keep
MAX_RIVALS = 256
CLEARLY_FARTHER = 1.5  # a ratio of distances
LEAST_COSINE = 0.7  # 45 degrees
_BARRED = 1e30


class Family:
    """The regions that one step made, each described relative to the others.

    Features, position and log size are z-scores in a mix of equal shares of the regions. So they
    are free of units, and hardly depend on how much background surrounds the subject. They do
    depend on the number of specks, so arcsinh damps them, and "share" of all the voxels is added.

    Parameters
    ----------
    partition : Partition
    ids : the regions
    clustered_by : list of int, optional
        The feature columns, if the regions are the clusters of a split.
    with_names : bool, default=False
        Whether a counterpart must bear the same name.
    """

    def __init__(
        self,
        partition: Partition,
        ids: Collection[int],
        *,
        clustered_by: Sequence[int] | None = None,
        with_names: bool = False,
    ) -> None:
        self.ids, self.features, self.clustered_by = sorted(ids), partition.features, clustered_by
        regions = [partition.regions[region] for region in self.ids]
        self.names = [region.name if with_names else None for region in regions]
        self.columns = [*self.features.names, "size", "share"]
        self.scores = np.zeros((0, len(self.columns)))
        if regions:
            counts = np.array([region.n_voxels for region in regions])
            values = np.column_stack([[region.means for region in regions], np.log(counts)])
            within = np.mean([region.variances for region in regions], axis=0)
            spreads = np.sqrt(values.var(axis=0) + np.append(within, LEAST_LOG_SIZE_SPREAD**2))
            spreads[:-1][spreads[:-1] <= self.features.noise] = np.inf
            scores = np.arcsinh((values - values.mean(axis=0)) / spreads)
            self.scores = np.column_stack([scores, counts / counts.sum()])

    def describe(self, needed: Collection[int]) -> dict[int, dict[str, Any]]:
        """Return the attributes of the needed regions, and of the largest others as rivals."""
        rows = {row for row, region in enumerate(self.ids) if region in needed}
        if rows or self.clustered_by:
            rows.update(np.argsort(-self.scores[:, -1], kind="stable")[:MAX_RIVALS].tolist())
        return {
            self.ids[row]: dict(
                zip(self.columns, (self.scores[row].round(6) + 0.0).tolist(), strict=True)
            )
            | ({} if self.names[row] is None else {"name": self.names[row]})
            for row in sorted(rows)
        }

    def match(
        self, described: Mapping[str, Mapping[str, Any]], fates: Mapping[str, Hashable]
    ) -> tuple[dict[str, int], dict[str, str]]:
        """Pair handles with regions one to one, at the least sum of squared differences.

        ``fates`` says what later steps do to each handle that they use. Mixing up two regions of
        one fate does no harm. Returns the region of each used handle that is sure, and the
        reason for each that is not.
        """
        handles, weights = list(described), self._weights()
        wanted, scores = self._rows(described.values()) * weights, self.scores * weights
        names = np.array(self.names, object)
        costs = np.empty((len(handles), len(self.ids)))
        for row, handle in enumerate(handles):
            costs[row] = np.nansum((scores - wanted[row]) ** 2, axis=1)
            is_barred = names != described[handle].get("name")
            # If a rival's naming was skipped, any region may be that rival.
            if handle in fates or not is_barred.all():
                costs[row, is_barred] = _BARRED
        kinds: dict[Hashable, int] = {None: 0}
        fate = np.array([kinds.setdefault(fates.get(h), len(kinds)) for h in handles], int)

        if self.clustered_by and len(handles) > len(self.ids):
            reason = f"it gives {len(self.ids)} of {len(handles)} clusters, as if it were constant"
            return {}, dict.fromkeys(sorted(fates), reason)
        if self.clustered_by and len(handles) == len(self.ids) and costs.max() < _BARRED:
            pairs = _assign(costs, np.arange(len(handles)))
            doubts = _cluster_doubts(wanted, scores[list(pairs.values())], fate)
        else:
            pairs = _assign(costs, np.flatnonzero(fate))
            doubts = _doubts(costs, pairs, fate)
        used = np.flatnonzero(fate).tolist()
        return (
            {handles[row]: self.ids[pairs[row]] for row in used if row not in doubts},
            {handles[row]: doubts[row] for row in used if row in doubts},
        )

    def _weights(self) -> np.ndarray:
        weights = np.append(np.ones(len(self.features.names)), [SIZE_WEIGHT, SHARE_WEIGHT])
        weights[len(self.features.channels) : -2] = POSITION_WEIGHT
        if self.clustered_by:
            weights[-1] = 0  # a cluster's share follows the field of view
            weights *= UNSPLIT_WEIGHT if len(self.clustered_by) > 1 else TIE_WEIGHT
            weights[list(self.clustered_by)] = 1
        return weights

    def _rows(self, descriptions: Collection[Mapping[str, Any]]) -> np.ndarray:
        """Return a row like those of ``scores`` for each, with NaN for what it leaves open."""
        rows = np.full((len(descriptions), len(self.columns)), np.nan)
        own = {"size": [-2], "share": [-1], "name": []}
        for row, attributes in zip(rows, descriptions, strict=True):
            for key, value in attributes.items():
                for column in own[key] if key in own else self.features.find(key):
                    row[column] = value
        return rows


def _assign(costs: np.ndarray, rows: np.ndarray) -> dict[int, int]:
    """Return a column for each of ``rows`` that can have one."""
    chosen = costs[rows]
    is_barred = chosen == _BARRED
    # Dearer than all the rest together, yet small enough not to round them away.
    chosen[is_barred] = 1 + len(rows) * chosen.max(initial=0, where=~is_barred)
    pairs = zip(*linear_sum_assignment(chosen), strict=True)
    return {int(rows[row]): int(column) for row, column in pairs if not is_barred[row, column]}


def _doubts(costs: np.ndarray, pairs: dict[int, int], fate: np.ndarray) -> dict[int, str]:
    """Check each pair against the other recorded regions, and against the unpaired new ones."""
    doubts = {}
    is_spare = costs.min(axis=0) < _BARRED
    is_spare[list(pairs.values())] = False
    likeliest = fate[costs.argmin(axis=0)]
    for row in np.flatnonzero(fate).tolist():
        if row not in pairs:
            doubts[row] = "no region is left for it"
            continue
        is_alike, to_recorded = fate == fate[row], costs[:, pairs[row]]
        limit = CLEARLY_FARTHER**2 * to_recorded[is_alike].min()
        if (to_recorded[~is_alike] <= limit).any():
            doubts[row] = "the nearest region looks as much like another recorded one"
        elif is_alike.sum() > 1 and (is_spare & (likeliest == fate[row])).any():
            doubts[row] = "there are more regions of its kind than were recorded"
        elif is_alike.sum() == 1 and (costs[row, is_spare] <= limit).any():
            doubts[row] = "several regions fit it about equally"
    return doubts


def _cluster_doubts(wanted: np.ndarray, found: np.ndarray, fate: np.ndarray) -> dict[int, str]:
    """Check that clusters differ from each other in the direction that the recorded ones did."""
    is_given = ~np.isnan(wanted)
    wanted = np.nan_to_num(wanted)
    before = wanted[:, None] - wanted
    after = (found[:, None] - found) * (is_given[:, None] | is_given)
    lengths = np.linalg.norm(before, axis=-1) * np.linalg.norm(after, axis=-1)
    has_turned = np.sum(before * after, axis=-1) <= LEAST_COSINE * lengths
    rows = np.flatnonzero((has_turned & (fate[:, None] != fate)).any(axis=1))
    return dict.fromkeys(rows.tolist(), "k-means divides this image in another way")
