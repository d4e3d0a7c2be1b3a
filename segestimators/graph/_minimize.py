"""Minimise a pairwise energy given as arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _moves
from ._data_costs import costs_from_array
from ._edges import GridEdges, neighbour_steps
from ._label_costs import check_capacity, check_label_costs, check_method
from ._solvers import Network, get_solver
from ._two_labels import cut_two_labels


def minimize_energy(
    unary: ArrayLike,
    pairwise: ArrayLike,
    *,
    weights: Sequence[ArrayLike] | None = None,
    method: str = "expansion",
    solver: str = "grid",
) -> NDArray[np.intp]:
    """Label a grid so as to minimise a sum of data and smoothness costs, by graph cuts.

    The energy is the sum of ``unary[p, l(p)]`` over voxels, plus ``w(p, q) * pairwise[l(p),
    l(q)]`` wherever ``q`` follows ``p`` along an axis. With two labels the minimum is exact, and
    ties go to label 0. With more, moves start from the cheapest labels and go on until none lowers
    the energy. Cuts are computed in float32, after taking differences of ``unary``.

    Parameters
    ----------
    unary : array of shape (*shape, n_labels)
        Cost of each label at each voxel. ``inf`` forbids a label.
    pairwise : array of shape (n_labels, n_labels)
        Cost of each pair of neighbouring labels.
    weights : sequence of arrays, default=None
        For each axis, the non-negative weights of its edges, shaped like ``np.diff`` along it or
        given as one number. None weighs all edges by 1.
    method : {"expansion", "swap"}, default="expansion"
        Expansion lets any voxels take one label at a time, and needs ``pairwise`` to obey the
        triangle inequality. Swap exchanges two labels at a time, and only needs equal labels to
        be cheaper than different ones.
    solver : {"grid", "pymaxflow"}, default="grid"
        Our Boykov-Kolmogorov solver for grids, or PyMaxflow (the ``[maxflow]`` extra).

    Returns
    -------
    labels : integer array of shape ``shape``

    Raises
    ------
    MemoryError
        Before building a graph that would not fit, with the estimate.

    References
    ----------
    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", IEEE TPAMI
    23(11), 2001.

    Examples
    --------
    >>> import numpy as np
    >>> noisy = np.array([0, 0, 1, 0, 2, 2, 2])
    >>> potts = 1 - np.eye(3)
    >>> minimize_energy(potts[noisy], 0.75 * potts)
    array([0, 0, 0, 0, 2, 2, 2])
    """
    unary = np.asarray(unary)
    if unary.ndim < 2 or unary.shape[-1] == 0 or unary.dtype.kind not in "biuf":
        raise ValueError(
            f"unary has shape {unary.shape} and dtype {unary.dtype}. It needs real numbers of "
            "shape (*grid_shape, n_labels), with the labels last."
        )
    shape, n_labels = unary.shape[:-1], unary.shape[-1]
    check_method(method)
    pairwise = check_label_costs(pairwise, n_labels, method, name="pairwise")
    network = get_solver(solver)
    if unary.size == 0:
        return np.zeros(shape, np.intp)
    move_bytes = _moves.estimate_bytes(unary[..., 0].size, unary.size) if n_labels != 2 else 0
    network.check_fits(shape, len(shape), other_bytes=move_bytes)
    _check_unary(unary)
    edges = _axis_edges(shape, weights)
    labels = minimize_on_edges(unary, edges, pairwise, method=method, solver=network)
    return labels.astype(np.intp)


def minimize_on_edges(
    unary: NDArray, edges: GridEdges, pairwise: NDArray, *, method: str, solver: type[Network]
) -> NDArray:
    """Do the work of ``minimize_energy`` on checked costs. The labels are unsigned."""
    check_capacity(edges, pairwise)
    if len(pairwise) == 2:
        return cut_two_labels(unary, edges, pairwise, solver=solver).view(np.uint8)
    data = costs_from_array(unary)
    return _moves.minimize_by_moves(data, edges, pairwise, method=method, solver=solver)


def _check_unary(unary: NDArray) -> None:
    if np.isfinite(unary).all():
        return
    if (broken := ~np.isfinite(unary.min(axis=-1))).any():
        voxel = tuple(np.argwhere(broken)[0].tolist())
        raise ValueError(
            f"unary holds {unary[voxel]} at voxel {voxel}. Each voxel needs a finite cost for at "
            "least one label, and no NaN or -inf."
        )


def _axis_edges(shape: tuple[int, ...], weights: Sequence[ArrayLike] | None) -> GridEdges:
    if weights is None:
        weights = [1] * len(shape)
    if not hasattr(weights, "__len__") or len(weights) != len(shape):
        raise ValueError(f"weights must list one array for each axis of the grid {shape}.")
    edges = GridEdges(shape, neighbour_steps(len(shape), diagonal=False))
    for axis, (_, target) in enumerate(edges):
        given = np.asarray(weights[axis])
        if given.ndim and given.shape != target.shape:
            raise ValueError(
                f"weights[{axis}] has shape {given.shape}, but the edges along that axis of the "
                f"grid {shape} have shape {target.shape}, like np.diff(image, axis={axis})."
            )
        with np.errstate(over="ignore"):
            target[...] = given
        if not edges.weights[axis].min() >= 0:
            raise ValueError(f"weights[{axis}] holds negative or NaN values. Weights must be >= 0.")
    return edges
