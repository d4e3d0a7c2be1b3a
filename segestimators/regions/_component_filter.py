"""Remove connected pieces by size, rank or place."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import BaseSegmenter, LabelMap
from ._contacts import absorb, contacts, group_ranks
from ._holes import on_border
from ._label_step import check_amount, check_chosen, label_array, label_map
from ._labeling import Runs, check_connectivity

SPECK_WIDTH = 3  # voxels


class ComponentFilter(BaseSegmenter):
    """Remove connected pieces of each label, without leaving holes.

    A piece that is too small, or not among the largest, takes the label with which it shares the
    most boundary: background counts, and a tie goes to the smallest. One that is too large or on
    the border becomes background. With no criterion given, it removes specks: pieces smaller
    than a square or cube 3 voxels wide, other than their label's largest. A numbered object is its
    label's largest, so give ``min_size`` to filter those.

    Parameters
    ----------
    min_size, max_size : float, optional
        The range of physical areas or volumes to keep, ends included.
    keep_largest : bool or int, default=False
        Keep only each label's largest piece, or that many, of those that pass the other criteria.
        A tie goes to the first along the world axes.
    remove_border : bool, default=False
        Remove pieces that touch the image's edge.
    connectivity : int, optional
        As in ``ConnectedComponents``.
    absorb : bool, default=True
        If False, every removed piece becomes background.
    labels : sequence of int, optional
        The labels to filter; by default all but 0.

    Examples
    --------
    >>> cleaned = ComponentFilter(keep_largest=True).fit_transform([[[5, 5, 0, 8, 5, 8, 8]]])
    >>> np.asarray(cleaned[0]).tolist()
    [[5, 5, 0, 0, 8, 8, 8]]
    """

    input_kinds = (LabelMap,)
    connectivity_: int
    labels_: np.ndarray | None

    def __init__(
        self,
        min_size: float | None = None,
        max_size: float | None = None,
        *,
        keep_largest: bool | int = False,
        remove_border: bool = False,
        connectivity: int | None = None,
        absorb: bool = True,
        labels: ArrayLike | None = None,
    ) -> None:
        self.min_size = min_size
        self.max_size = max_size
        self.keep_largest = keep_largest
        self.remove_border = remove_border
        self.connectivity = connectivity
        self.absorb = absorb
        self.labels = labels

    def _fit(self, images: Any, labels: Any) -> None:
        check_amount(self.min_size, "min_size")
        check_amount(self.max_size, "max_size")
        if self.max_size is not None and (self.min_size or 0) > self.max_size:
            raise ValueError(f"min_size={self.min_size} exceeds max_size={self.max_size}.")
        if not isinstance(self.keep_largest, Integral | np.bool_) or self.keep_largest < 0:
            raise ValueError(
                f"keep_largest must be a boolean or a number of pieces, got {self.keep_largest!r}."
            )
        self.connectivity_ = check_connectivity(self.connectivity, self.ndim_)
        self.labels_ = check_chosen(self.labels)

    def _segment(self, sample: LabelMap) -> LabelMap:
        labels = label_array(sample)
        runs = Runs.of(labels, self.connectivity_, sample.grid)
        components, values = runs.paint(), runs.values(labels)
        islands, cleared = self._rejected(components, values, runs.sizes(), sample)
        values[islands | cleared] = 0
        if self.absorb and islands.any():
            absorb(values, islands, *contacts(components, islands, sample.spacing, sample.mask))
        return label_map(runs.paint(values), like=sample)

    def _rejected(
        self, components: np.ndarray, values: np.ndarray, counts: np.ndarray, sample: LabelMap
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mark the components that a neighbour may absorb, and those that become background."""
        sizes = counts * math.prod(sample.spacing)
        cleared = sizes * (1 - 1e-6) > (np.inf if self.max_size is None else self.max_size)
        if self.remove_border:
            cleared |= on_border(components, len(values) - 1)
        islands = sizes * (1 + 1e-6) < (self.min_size or 0)
        ranks = group_ranks(values, counts * ~cleared)
        if self.keep_largest:
            islands |= ranks >= self.keep_largest
        elif self.min_size is None and self.max_size is None and not self.remove_border:
            islands = (counts < np.minimum(sample.shape, SPECK_WIDTH).prod()) & (ranks > 0)
        chosen = values > 0 if self.labels_ is None else np.isin(values, self.labels_)
        return islands & ~cleared & chosen, cleared & chosen
