"""Labels drawn over their image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..core import Grid, as_image, as_label_map, encode_labels, unique_labels
from ._slices import PALETTE, cut_plane, displayable

_MAX_LEGEND_ENTRIES = 10
_TRUTH_COLOUR = "yellow"


class _Layers(NamedTuple):
    picture: np.ndarray
    labels: np.ndarray
    truth: np.ndarray


def plot_segmentation(
    image: Any,
    labels: Any = None,
    truth: Any = None,
    *,
    index: Sequence[int] | None = None,
    alpha: float = 0.45,
    title: str | None = None,
    figure: FigureBase | None = None,
) -> FigureBase:
    """Draw labels in colour over an image, and outline the true labels.

    A volume is shown in three planes, in true proportions. One with an affine is turned so that
    the world's axes point right and up, whatever order its file chose.

    Parameters
    ----------
    image : image, array or path
    labels, truth : label map, probability map, array or path, optional
    index : three ints, optional
        The voxel at which a volume's planes meet. By default, the middle of the labels.
    alpha : float, default=0.45
        The opacity of the labels.
    title : str, optional
    figure : matplotlib Figure or SubFigure, optional
        Where to draw. By default, a new pyplot figure.

    Returns
    -------
    The figure.
    """
    image = as_image(image)
    maps = [
        np.zeros(image.shape, np.int8) if given is None else as_label_map(given).on(image)
        for given in (labels, truth)
    ]
    layers = _Layers(displayable(image.channels()), *maps)
    if image.ndim == 2:
        planes = [(layers, image.spacing)]
    else:
        planes = _three_planes(layers, image.grid, index)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=(3.5 * len(planes) + 2, 4.5), layout="constrained")

    classes = np.setdiff1d(unique_labels(layers.labels), [0])
    colours = PALETTE[np.arange(len(classes)) % len(PALETTE)]
    for axes, (plane, spacing) in zip(
        figure.subplots(1, len(planes), squeeze=False)[0], planes, strict=True
    ):
        _draw(axes, plane, spacing, classes, colours * [1, 1, 1, alpha])

    legend: list[Any] = []
    if len(classes) <= _MAX_LEGEND_ENTRIES:
        legend += [
            Patch(color=c, label=str(label)) for label, c in zip(classes, colours, strict=True)
        ]
    if truth is not None:
        legend.append(Line2D([], [], color=_TRUTH_COLOUR, label="truth"))
    if legend:
        axes.legend(handles=legend, loc="center left", bbox_to_anchor=(1, 0.5), facecolor="0.7")
    if title is not None:
        figure.suptitle(title, parse_math=False)
    return figure


def _three_planes(
    layers: _Layers, grid: Grid, index: Sequence[int] | None
) -> list[tuple[_Layers, tuple[float, ...]]]:
    if index is None:
        where = np.nonzero((layers.labels > 0) | (layers.truth > 0))
        index = [
            int(np.median(w)) if len(w) else n // 2 for w, n in zip(where, grid.shape, strict=True)
        ]
    if len(index) != 3 or not all(0 <= i < n for i, n in zip(index, grid.shape, strict=True)):
        raise ValueError(f"index must name a voxel of shape {grid.shape}, got {index}.")
    planes = [cut_plane(layers, grid, axis, int(index[axis])) for axis in grid.canonical_order]
    return [(_Layers(*shown), spacing) for shown, spacing in planes]


def _draw(
    axes: Axes, plane: _Layers, spacing: Sequence[float], classes: np.ndarray, colours: np.ndarray
) -> None:
    overlay = np.vstack([colours, np.zeros(4)])[encode_labels(plane.labels, classes)[1]]
    for layer in (plane.picture, overlay):
        axes.imshow(layer, aspect=spacing[0] / spacing[1], interpolation="nearest")
    axes.add_collection(LineCollection(_borders(plane.truth), colors=_TRUTH_COLOUR, linewidths=0.6))
    axes.set_axis_off()


def _borders(labels: np.ndarray) -> Any:
    """Return the pixel edges between different labels, as (x, y) segments."""
    segments = []
    for axis, ends in enumerate(([[-0.5, 0.5], [0.5, 0.5]], [[0.5, -0.5], [0.5, 0.5]])):
        pixels = np.argwhere(np.diff(labels, axis=axis))[:, ::-1]
        segments.append(pixels[:, None] + ends)
    return np.concatenate(segments)
