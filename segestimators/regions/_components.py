"""Number the connected pieces of a segmentation."""

from typing import Any

import numpy as np

from ..core import LabelMap
from ._label_step import InstanceSegmenter, label_map
from ._labeling import check_connectivity, label_components


class ConnectedComponents(InstanceSegmenter):
    """Give each connected piece of each label a number of its own.

    Different labels stay apart where they touch. Numbers run from 1 in the order of the pieces'
    first voxels along the world axes, so they do not depend on how a file stores its axes.

    Parameters
    ----------
    connectivity : int, optional
        The number of neighbours: 4 or 8 in 2-D, and 6, 18 or 26 in 3-D. Or, as in scikit-image,
        1 for shared faces up to ``ndim`` for shared corners. By default a corner suffices.

    Examples
    --------
    >>> masks = [[[1, 0, 1], [0, 1, 0]]]
    >>> np.asarray(ConnectedComponents(4).fit_transform(masks)[0]).tolist()
    [[1, 0, 2], [0, 3, 0]]
    """

    def __init__(self, connectivity: int | None = None) -> None:
        self.connectivity = connectivity

    def _fit(self, images: Any, labels: Any) -> None:
        self.connectivity_ = check_connectivity(self.connectivity, self.ndim_)

    def _segment(self, labels: LabelMap) -> LabelMap:
        components, _ = label_components(np.asarray(labels), self.connectivity_, grid=labels.grid)
        return label_map(components, like=labels)
