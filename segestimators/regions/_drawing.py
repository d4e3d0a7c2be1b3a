"""Draw a ``RegionGraph``: its regions over the image, beside its nodes and edges."""

import io
import textwrap
import warnings
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Patch

from ..core import encode_labels

if TYPE_CHECKING:
    from ._region_graph import RegionGraph

MAX_NODES = 18
LEGEND_WIDTH = 48  # characters
_SIZE = (10, 4.2)
_COLOURS = matplotlib.colormaps["tab20"]([0, 2, 4, 6, 8, 10, 12, 16, 18, *range(1, 14, 2), 17, 19])


def as_svg(graph: "RegionGraph") -> str:
    """Return the drawing with its text as escaped text, which the browser sets in its own fonts."""
    figure, stream = Figure(_SIZE, layout="constrained"), io.StringIO()
    settings: Any = {"svg.fonttype": "none", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(graph, figure)
        figure.savefig(stream, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return stream.getvalue()


def draw(graph: "RegionGraph", figure: FigureBase | None) -> FigureBase:
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=_SIZE, layout="constrained")
    nodes = graph.nodes
    # Named regions come first, and then large ones.
    ranked = nodes.index[np.lexsort([-nodes["size"], nodes["name"].isna()])]
    shown = nodes.loc[ranked[:MAX_NODES].sort_values()]
    colours = _COLOURS[np.arange(len(nodes)) % len(_COLOURS)]
    colours[:, 3] = 0.2
    colours[nodes.index.get_indexer(shown.index)] = _COLOURS[: len(shown)] * [1, 1, 1, 0.6]
    halves: Any = figure.subfigures(1, 2, width_ratios=[2, 3])
    _draw_regions(halves[0], graph, nodes.index.to_numpy(), colours)
    axes = halves[1].subplots()
    _draw_network(axes, shown, graph.edges)
    if len(shown) < len(nodes):
        axes.set_title(f"{len(shown)} of {len(nodes)} regions", fontsize=9)
    return figure


def _draw_regions(figure: Any, graph: "RegionGraph", ids: np.ndarray, colours: np.ndarray) -> None:
    """Show an image, or three planes through the middle of a volume's regions."""
    owners, grid = graph._partition.owners, graph._like.grid
    spacing = grid.canonical_spacing
    source = graph._like.source
    grey = np.zeros(owners.shape, bool) if source is None else grid.canonical(source.channels()[0])
    planes: list[Any] = [(..., spacing)]
    if grid.ndim == 3:
        planes = []
        for axis in range(3):
            profile = np.count_nonzero(owners, axis=tuple({0, 1, 2} - {axis})).cumsum()
            middle = int(np.searchsorted(profile, profile[-1] / 2))
            planes.append(((slice(None),) * axis + (middle,), np.delete(spacing, axis)))
    for place, (cut, steps) in enumerate(planes, 1):
        axes = figure.add_subplot(grid.ndim - 1, grid.ndim - 1, place)
        layers = [grey[cut], np.vstack([colours, np.zeros(4)])[encode_labels(owners[cut], ids)[1]]]
        if grid.has_position:  # the world's axes point right and up
            layers, steps = [layer.swapaxes(0, 1)[::-1] for layer in layers], steps[::-1]
        for layer in layers:
            axes.imshow(layer, cmap="gray", aspect=steps[0] / steps[1], interpolation="nearest")
        axes.set_axis_off()


def _draw_network(axes: Axes, nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
    """Put the nodes on a circle: nested regions share a centroid, which would hide them."""
    axes.set(xlim=(-1.5, 1.5), ylim=(-1.4, 1.4), aspect="equal")
    axes.set_axis_off()
    if nodes.empty:
        return
    angles = 2 * np.pi * (np.arange(len(nodes)) + 0.25) / len(nodes)
    places = np.column_stack([np.sin(angles), np.cos(angles)])
    ends = np.column_stack(
        [nodes.index.get_indexer(edges.index.get_level_values(end)) for end in (0, 1)]
    )
    is_shown = (ends >= 0).all(axis=1)
    edges = edges[is_shown]
    widths = 0.5 + 5 * np.sqrt(edges["contact_area"] / edges["contact_area"].max())
    shades = matplotlib.colormaps["Greys"](0.3 + 0.6 * edges["similarity"].to_numpy())
    axes.add_collection(LineCollection(places[ends[is_shown]], linewidths=widths, colors=shades))
    areas = 60 + 540 * nodes["size"] / nodes["size"].max()
    x, y = places.T
    axes.scatter(x, y, s=areas, c=_COLOURS[: len(nodes)], edgecolors="white", zorder=3)
    for place, region, area in zip(places, nodes.index, areas, strict=True):
        offset = place * (np.sqrt(area) / 2 + 6 + np.array([2.5 * len(str(region)), 2]))
        axes.annotate(
            str(region), place, offset, textcoords="offset points", ha="center", va="center"
        )
    # A legend makes room for names of any length.
    named = [
        Patch(color=colour, label=textwrap.fill(f"{region}: {name}", LEGEND_WIDTH))
        for (region, name), colour in zip(nodes["name"].items(), _COLOURS, strict=False)
        if name is not None
    ]
    if named:
        legend = axes.legend(
            handles=named, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9
        )
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
