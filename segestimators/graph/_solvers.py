"""A flow network on a grid, and the solvers that cut it."""

import math
from abc import ABC, abstractmethod
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from .._runtime.extras import import_extra
from .._runtime.parameters import check_choice
from ._boykov_kolmogorov import (
    OUTSIDE,
    SINK,
    SOURCE,
    Graph,
    Search,
    grow_trees,
    level_neighbours,
    plant_trees,
)
from ._memory import check_memory

MAX_VOXELS = 2**31 - 1


class Network(ABC):
    """Room for a graph on any subset of a grid's voxels, to be filled and cut many times.

    Attributes
    ----------
    offsets : int64 array of shape (n_arcs,)
        As in ``GridEdges``.
    residual : float32 array of shape (n_voxels, n_arcs)
        Capacity of the arc from ``p`` to ``p + offsets[a]``; read only between nodes.
    terminal : float32 array of shape (n_voxels,)
        Capacity from the source if positive, to the sink if negative.
    tree : uint8 array of shape (n_voxels,)
        ``OUTSIDE`` for every voxel that is not a node.
    returns_flow : bool
        Whether a cut leaves its flow in ``residual`` and ``terminal``, for the next to start from.
    """

    returns_flow: bool

    def __init__(self, n_voxels: int, offsets: NDArray[np.int64]) -> None:
        self.offsets = offsets
        self.residual = np.zeros((n_voxels, offsets.size), np.float32)
        self.terminal = np.zeros(n_voxels, np.float32)
        self.tree = np.zeros(n_voxels, np.uint8)

    @staticmethod
    @abstractmethod
    def bytes_per_voxel(n_steps: int) -> int:
        """Estimate the memory that a cut of the whole grid takes."""

    @abstractmethod
    def cut(self, nodes: NDArray[np.uint32]) -> None:
        """Make ``tree == SOURCE`` the smallest source side of a minimum cut."""

    @classmethod
    def check_fits(cls, shape: tuple[int, ...], n_steps: int, *, other_bytes: int = 0) -> None:
        """Raise ``MemoryError`` unless there is room for a network, its weights and the rest."""
        n_voxels = math.prod(shape)
        check_memory(
            n_voxels * (cls.bytes_per_voxel(n_steps) + 4 * n_steps) + other_bytes,
            f"A graph cut on a grid of shape {shape}",
            advice="Crop or downsample the image, or use fewer neighbours; solver='grid' needs "
            "far less than solver='pymaxflow'.",
        )
        if n_voxels > MAX_VOXELS:
            raise MemoryError(
                f"A grid of shape {shape} has more than the {MAX_VOXELS:,} voxels that a graph "
                "cut can index. Crop or downsample the image."
            )


class GridNetwork(Network):
    """Cuts in place, with our Boykov-Kolmogorov kernel."""

    returns_flow = True

    def __init__(self, n_voxels: int, offsets: NDArray[np.int64]) -> None:
        super().__init__(n_voxels, offsets)
        self._search = Search(
            parent=np.empty(n_voxels, np.uint8),
            marks=np.empty((n_voxels, 2), np.int32),
            queued=np.zeros(n_voxels, np.bool_),
            active=np.empty(n_voxels + 1, np.uint32),
            orphans=np.empty(n_voxels + 1, np.uint32),
        )

    @staticmethod
    def bytes_per_voxel(n_steps: int) -> int:
        return 27 + 8 * n_steps

    def cut(self, nodes: NDArray[np.uint32]) -> None:
        graph = Graph(self.offsets, self.residual, self.terminal, self.tree)
        level_neighbours(nodes, graph)
        grow_trees(nodes, graph, self._search, plant_trees(nodes, graph, self._search))


class PyMaxflowNetwork(Network):
    """Copies each graph to PyMaxflow."""

    returns_flow = False

    @staticmethod
    def bytes_per_voxel(n_steps: int) -> int:
        return 130 + 72 * n_steps

    def cut(self, nodes: NDArray[np.uint32]) -> None:
        graph = _import_pymaxflow().GraphFloat(nodes.size, nodes.size * self.offsets.size // 2)
        ids = graph.add_grid_nodes(nodes.size)
        id_of = np.empty(self.tree.size, np.int32)
        id_of[nodes] = ids
        # PyMaxflow gives ties to its source, so it gets the reversed graph.
        for arc in range(0, self.offsets.size, 2):
            ends = nodes + self.offsets[arc]
            joined = (ends >= 0) & (ends < self.tree.size)
            joined[joined] = self.tree[ends[joined]] != OUTSIDE
            starts, ends = nodes[joined], ends[joined]
            forward, backward = self.residual[starts, arc], self.residual[ends, arc + 1]
            used = (forward > 0) | (backward > 0)
            graph.add_edges(id_of[starts[used]], id_of[ends[used]], backward[used], forward[used])
        # Infinite terminals could hang it.
        terminal = np.nan_to_num(self.terminal[nodes]).astype(np.float64)
        graph.add_grid_tedges(ids, np.maximum(-terminal, 0), np.maximum(terminal, 0))
        graph.maxflow()
        self.tree[nodes] = np.where(graph.get_grid_segments(ids), SOURCE, SINK)


def _import_pymaxflow() -> ModuleType:
    return import_extra("maxflow", extra="maxflow", needed_for="solver='pymaxflow'")


SOLVERS: dict[str, type[Network]] = {"grid": GridNetwork, "pymaxflow": PyMaxflowNetwork}


def get_solver(name: str) -> type[Network]:
    """Look a solver up by name."""
    check_choice(name, "solver", SOLVERS)
    if name == "pymaxflow":
        _import_pymaxflow()  # now, rather than after a long fit
    return SOLVERS[name]
