"""Distances to the edges of a segmentation."""

from typing import Any, Literal

import numpy as np

from .._runtime.parameters import check_choice
from ..core import BaseImageTransformer, FeatureMap, LabelMap
from ._distances import Side, distances
from ._label_step import label_array

_SIDES: dict[str, Side] = {"inside": "inside", "outside": "outside", "signed": "both"}


class DistanceMap(BaseImageTransformer):
    """Give each voxel its exact Euclidean distance to the nearest voxel of another label.

    Distances run between voxel centres, in physical units. A label ends where it touches another,
    as well as at the background. The result is a ``FeatureMap`` with the one channel "distance".
    If the image holds only one value, its diagonal stands in for the distance.

    Parameters
    ----------
    side : "inside", "outside" or "signed", default="inside"
        "inside" measures in the nonzero labels, and "outside" in the background; the other voxels
        get 0. "signed" measures both, and is negative inside.
    closed_border : bool, default=False
        Whether background lies beyond the image's edge. By default objects continue there. An axis
        of length 1 has no edge.

    Examples
    --------
    >>> maps = DistanceMap("signed").fit_transform([[[0, 0, 4, 4, 4, 9]]])
    >>> np.asarray(maps[0])[..., 0].tolist()
    [[2.0, 1.0, -1.0, -2.0, -1.0, -1.0]]
    """

    input_kinds = (LabelMap,)
    output_kind = FeatureMap

    def __init__(
        self,
        side: Literal["inside", "outside", "signed"] = "inside",
        *,
        closed_border: bool = False,
    ) -> None:
        self.side = side
        self.closed_border = closed_border

    def _fit(self, images: Any, labels: Any) -> None:
        check_choice(self.side, "side", _SIDES)

    def _transform(self, sample: LabelMap) -> FeatureMap:
        labels, side = label_array(sample), _SIDES[self.side]
        if self.closed_border:
            padding = (np.array(labels.shape) > 1).astype(int)
            inner = tuple(map(slice, padding, padding + labels.shape))
            lengths = distances(np.pad(labels, padding[:, None]), sample.spacing, side)[inner]
        else:
            lengths = distances(labels, sample.spacing, side)
        if self.side == "signed":
            np.negative(lengths, out=lengths, where=labels > 0)
        return FeatureMap(lengths[..., None], ["distance"], like=sample)
