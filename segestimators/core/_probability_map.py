"""Class probabilities on a grid, stored densely or sparsely."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._runtime.arrays import read_only
from .._runtime.threads import map_threads
from ._base_map import BaseMap
from ._feature_map import row_blocks
from ._label_map import LabelMap
from ._label_values import as_labels

DENSE_BYTES = 2**29  # the most that from_rows stores densely
SPARSE_CLASSES = 8
SPARSE_FLOOR = 1e-3  # relative to the likeliest class


def dense_classes(n_classes: int, n_voxels: int) -> int:
    """Return how many probabilities of each voxel are kept in memory."""
    return n_classes if 4 * n_classes * n_voxels <= DENSE_BYTES else min(n_classes, SPARSE_CLASSES)


class _Probabilities(NamedTuple):
    table: Any  # (n_voxels, n_classes): a column-major or CSR array, or a function of rows
    classes: np.ndarray


class ProbabilityMap(BaseMap):
    """The probability of each class at each voxel.

    Parameters
    ----------
    probabilities : array of shape (*shape, n_classes), or sparse array (n_voxels, n_classes)
        Each voxel's values sum to 1. Sparse rows are voxels in C order, and need ``like``.
    classes : increasing labels, optional
        By default 0, 1, 2 and so on.
    like : map, optional
        Gives the geometry, seeds, mask and source. Outside its mask, label 0 has probability 1
        and all other classes have 0.

    Examples
    --------
    >>> soft = ProbabilityMap([[[0.9, 0.1], [0.2, 0.8]]], classes=[0, 7])
    >>> np.asarray(soft.argmax()).tolist()
    [[0, 7]]
    """

    advice = (
        "Put a segmenter with probabilities, such as SVC or LabelFuser, before it in the "
        "pipeline, or wrap your own probabilities in ProbabilityMap(...)."
    )

    def __init__(
        self, probabilities: Any, classes: ArrayLike | None = None, *, like: BaseMap | None = None
    ) -> None:
        if sparse.issparse(probabilities):
            if like is None or probabilities.shape[0] != like.grid.size:
                raise ValueError("Sparse probabilities need like=, and one row per voxel of it.")
            self._inherit(like, like.shape)
            table = sparse.csr_array(probabilities, dtype=np.float32, copy=True)
            table.sum_duplicates()
        else:
            dense = np.asarray(probabilities)
            self._inherit(like, dense.shape[:-1])
            table = np.array(dense.reshape(-1, dense.shape[-1]), dtype=np.float32, order="F")
        self._adopt(table, np.arange(table.shape[1]) if classes is None else classes)

    @classmethod
    def from_rows(
        cls, function: Callable[[slice], np.ndarray], classes: ArrayLike, *, like: BaseMap
    ) -> "ProbabilityMap":
        """Build a map block by block, in threads, in bounded memory.

        ``function`` takes a slice of the first axis and returns those voxels' probabilities,
        classes last. A map that would exceed 512 MiB keeps the function instead. Reading it by
        blocks is then exact, and ``compute`` keeps each voxel's 8 likeliest classes.
        """
        made = cls.__new__(cls)
        made._inherit(like, like.shape)
        n_classes = np.size(classes)
        if dense_classes(n_classes, like.grid.size) < n_classes:
            made._content = _Probabilities(function, as_labels(np.asarray(classes)))
            return made
        table = np.empty((like.grid.size, n_classes), np.float32, order="F")

        def fill(rows: slice) -> None:
            table[made._voxels(rows)] = function(rows).reshape(-1, n_classes)

        map_threads(fill, row_blocks(like.shape))
        made._adopt(table, classes)
        return made

    def compute(self) -> Self:
        """Return a map that holds its probabilities in memory."""
        opened = self._open()
        if not callable(opened._content.table):
            return opened
        blocks = map_threads(lambda rows: _likeliest(opened.read(rows)), row_blocks(self.shape))
        stored = opened._replace()
        stored._adopt(sparse.vstack(blocks), opened.classes)
        return stored

    @property
    def is_lazy(self) -> bool:
        """Whether reading the values computes them."""
        return self._recipe is not None or callable(self._content.table)

    def _adopt(self, table: Any, classes: ArrayLike) -> None:
        classes = as_labels(np.asarray(classes))
        if classes.shape != table.shape[1:] or classes[0] < 0 or np.any(np.diff(classes) <= 0):
            raise ValueError(
                f"classes must be {table.shape[1]} increasing labels, got {classes.tolist()}."
            )
        inside: Any = True
        if self._mask is not None:
            inside = self._mask.ravel()
            table = _blank_outside(table, inside, has_background=classes[0] == 0)
        error = np.abs(table.sum(axis=1) - 1).max(where=inside, initial=0)
        if not (error < 0.01 and table.min() >= 0):
            raise ValueError(
                f"The probabilities of {self.name} must be finite, non-negative, and sum to 1 "
                "over the last axis. Normalise scores first, for example with a softmax."
            )
        self._content = _Probabilities(table, classes)

    @property
    def classes(self) -> np.ndarray:
        """The label of each class, in increasing order."""
        return read_only(self._open()._content.classes)

    @property
    def is_sparse(self) -> bool:
        """Whether only nonzero probabilities are stored, once the map is computed."""
        return not isinstance(self._open()._content.table, np.ndarray)

    def argmax(self) -> LabelMap:
        """Return the likeliest label of each voxel. Ties go to the smallest."""
        opened = self.compute()
        table, classes = opened._content
        if sparse.issparse(table):
            filled = np.flatnonzero(np.diff(table.indptr))
            starts, counts = table.indptr[filled], np.diff(table.indptr)[filled]
            is_best = table.data == np.repeat(np.maximum.reduceat(table.data, starts), counts)
            best = np.zeros(table.shape[0], np.int32)
            best[filled] = np.minimum.reduceat(
                np.where(is_best, table.indices, len(classes)), starts
            )
            labels = classes[best]
        else:  # np.argmax is slow across columns
            labels, highest = np.full(len(table), classes[0]), table[:, 0].copy()
            for label, column in zip(classes[1:], table.T[1:], strict=True):
                np.putmask(labels, column > highest, label)
                np.maximum(highest, column, out=highest)
        return LabelMap(labels.reshape(self.shape), like=opened)

    def probability(self, label: int) -> np.ndarray:
        """Return one label's probability at every voxel."""
        table, classes = self.compute()._content
        if label not in classes:
            raise ValueError(f"Label {label} is not among the classes {classes.tolist()}.")
        index = int(np.searchsorted(classes, label))
        column = table[:, [index]].toarray() if sparse.issparse(table) else table[:, index]
        return read_only(column.reshape(self.shape))

    def read(self, rows: slice) -> np.ndarray:
        """Return the probabilities of some rows of the first axis, classes last."""
        table, classes = self._open()._content
        if callable(table):
            part = np.asarray(table(slice(*rows.indices(self.shape[0]))), np.float32)
            part = part.reshape(-1, len(classes))
            if self._mask is not None:
                inside = self._mask[rows].ravel()
                part = _blank_outside(part.copy(), inside, has_background=classes[0] == 0)
        else:
            part = table[self._voxels(rows)]
            part = part.toarray() if sparse.issparse(part) else part
        return read_only(part.reshape(-1, *self.shape[1:], part.shape[1]))

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ``(rows, probabilities)`` for each block in turn."""
        opened = self._open()
        return ((rows, opened.read(rows)) for rows in row_blocks(self.shape))

    def to_sparse(self) -> sparse.csr_array:
        """Return a read-only CSR array of shape (n_voxels, n_classes), voxels in C order."""
        table = sparse.csr_array(self.compute()._content.table)
        parts = tuple(read_only(part) for part in (table.data, table.indices, table.indptr))
        return sparse.csr_array(parts, shape=table.shape)

    def _voxels(self, rows: slice) -> slice:
        start, stop, _ = rows.indices(self.shape[0])
        per_row = self._grid.size // self.shape[0]
        return slice(start * per_row, stop * per_row)

    def _dense(self) -> np.ndarray:
        return self.read(slice(None))

    def _channel_shape(self) -> tuple[int, ...]:
        return self.classes.shape


def _likeliest(block: np.ndarray) -> sparse.csr_array:
    table = np.ascontiguousarray(block.reshape(-1, block.shape[-1]))
    kept = table >= SPARSE_FLOOR * table.max(axis=1, keepdims=True)
    crowded = np.flatnonzero(kept.sum(axis=1) > SPARSE_CLASSES)
    ranking = np.argsort(-table[crowded], axis=1, kind="stable")
    kept[crowded[:, None], ranking[:, SPARSE_CLASSES:]] = False
    table = table * kept
    return sparse.csr_array(table / np.maximum(table.sum(axis=1, keepdims=True), 1e-30))


def _blank_outside(table: Any, inside: np.ndarray, *, has_background: bool) -> Any:
    outside = np.flatnonzero(~inside).astype(np.int32 if inside.size < 2**31 else np.int64)
    if not sparse.issparse(table):
        table[outside] = 0
        table[outside, 0] = has_background
        return table
    table.data[np.repeat(~inside, np.diff(table.indptr))] = 0
    ones = np.full(len(outside), has_background, np.float32)
    return table + sparse.csr_array((ones, (outside, np.zeros_like(outside))), shape=table.shape)
