"""Where voxels lie in physical space."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE_IN_VOXELS = 0.01


class Grid:
    """The shape and geometry of a 2-D or 3-D image.

    Parameters
    ----------
    shape : tuple of int
        Voxels along each spatial axis.
    spacing : float or sequence of float, optional
        Voxel size in array-axis order. One if neither this nor ``affine`` is given.
    affine : array of shape (ndim + 1, ndim + 1) or (4, 4), optional
        Maps voxel indices to world coordinates (RAS, for medical images).
    x_last : bool, default=False
        Whether the image came as pictures and SimpleITK's arrays do, with ITK's first axis last.
        This moves nothing. It lets ``to_simpleitk`` and ``to_ants`` return the layout that they
        were given, and ``align`` notice a picture that may be transposed.

    Attributes
    ----------
    has_spacing, has_position : bool
        Whether a voxel size, and a full affine, were stated. Only what two grids both state is
        compared, so a plain PNG mask fits a calibrated TIFF.
    """

    x_last = False

    def __init__(
        self,
        shape: Sequence[int],
        *,
        spacing: ArrayLike | None = None,
        affine: ArrayLike | None = None,
        x_last: bool = False,
    ) -> None:
        self.x_last = x_last
        self.shape = tuple(int(length) for length in shape)
        if self.ndim not in (2, 3) or 0 in self.shape:
            raise ValueError(
                f"Expected 2 or 3 non-empty spatial axes, got shape {self.shape}. "
                "If one axis holds channels, say which with Image(data, channel_axis=...)."
            )
        self.has_position = affine is not None
        self.has_spacing = self.has_position or spacing is not None
        sizes = np.asarray(1.0 if spacing is None else spacing, dtype=float)
        if sizes.shape not in ((), (self.ndim,)) or not np.all((sizes > 0) & (sizes < np.inf)):
            raise ValueError(f"spacing must be 1 or {self.ndim} positive numbers, got {spacing!r}.")
        if affine is None:
            self.spacing = tuple((sizes * np.ones(self.ndim)).tolist())
            self._affine = np.diag([*self.spacing, 1])
            return
        self._affine = np.array(affine, dtype=float)
        if self._affine.shape not in ((self.ndim + 1,) * 2, (4, 4)):
            raise ValueError(
                f"The affine of a {self.ndim}-D image must have {self.ndim + 1} rows and columns, "
                f"got shape {self._affine.shape}."
            )
        if not np.isfinite(self._affine).all() or np.linalg.matrix_rank(self._axes) < self.ndim:
            raise ValueError(f"The affine is singular or not finite: {self._affine.tolist()}.")
        self.spacing = tuple(np.linalg.norm(self._axes, axis=0).tolist())
        if spacing is not None and not np.allclose(sizes, self.spacing, rtol=1e-4, atol=0):
            raise ValueError(
                f"spacing={spacing} contradicts the affine's {self.spacing}. Give only one."
            )

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of voxels."""
        return math.prod(self.shape)

    @property
    def affine(self) -> np.ndarray:
        """The index-to-world matrix, as it was given."""
        return self._affine.copy()

    @property
    def index_to_world(self) -> np.ndarray:
        """The affine as an ``ndim + 1`` square; a slice in 3-D space drops its normal's axis."""
        if len(self._affine) == self.ndim + 1:
            return self.affine
        normal = np.argmax(np.abs(np.cross(*self._axes.T)))
        in_plane = np.delete(np.eye(3), normal, axis=1)
        # The orthonormal basis of the slice that lies closest to those two world axes.
        u, _, vt = np.linalg.svd(self._axes @ np.linalg.pinv(self._axes) @ in_plane, False)
        return np.vstack([(u @ vt).T @ self._affine[:3, [0, 1, 3]], [0, 0, 1]])

    @property
    def _axes(self) -> np.ndarray:
        """The step in 3-D space along each array axis, as columns."""
        return np.pad(self._affine[:-1, : self.ndim], ((0, 4 - len(self._affine)), (0, 0)))

    @property
    def _origin(self) -> np.ndarray:
        return np.pad(self._affine[:-1, -1], (0, 4 - len(self._affine)))

    @property
    def canonical_order(self) -> tuple[int, ...]:
        """The array axis that lies closest to each world axis."""
        closeness = np.abs(self.index_to_world[:-1, :-1]) / self.spacing
        world = range(self.ndim)
        return max(itertools.permutations(world), key=lambda order: closeness[world, order].sum())

    @property
    def canonical_spacing(self) -> np.ndarray:
        """The voxel size along the axes of ``canonical``'s views."""
        return np.take(self.spacing, self.canonical_order)

    def canonical(self, array: np.ndarray) -> np.ndarray:
        """View ``array`` with its axes closest to the world's, whatever order a file chose."""
        order = self.canonical_order
        return _permute(array, order, self.index_to_world[range(self.ndim), order] < 0)

    def align(self, array: np.ndarray, grid: "Grid", *, name: str, owner: str) -> np.ndarray:
        """View ``array``, stored on ``grid``, in this grid's axis order; refuse any other grid."""
        if _may_be_transposed(self, grid) or _may_be_transposed(grid, self):
            raise ValueError(
                f"{name} of shape {grid.shape} may be transposed against {owner} of shape "
                f"{self.shape}: one is a picture or TIFF stack, which ends in y, x and states no "
                "orientation, and the other starts with x, y. Pass the labels as an array: "
                "np.squeeze(read_labels(path)), with .T if a viewer or ITK wrote either file."
            )
        if self.has_position and grid.has_position and self.ndim != grid.ndim:
            # ITK-based tools store a slice that lies in 3-D space as a volume one voxel thick.
            if grid.shape[2:] == (1,):
                flat = Grid(grid.shape[:2], affine=grid.affine)
                return self.align(array[:, :, 0], flat, name=name, owner=owner)
            if self.shape[2:] == (1,):
                flat = Grid(self.shape[:2], affine=self.affine)
                return flat.align(array, grid, name=name, owner=owner)[:, :, None]
        order: Any = range(self.ndim)
        flips: Any = np.zeros(self.ndim, dtype=bool)
        located = self.has_position and grid.has_position and self.ndim == grid.ndim
        if located:
            steps = np.linalg.pinv(grid._axes) @ self._axes
            closest = np.argmax(np.abs(steps), axis=0)
            if len(set(closest)) == self.ndim:
                order, flips = closest, steps[closest, range(self.ndim)] < 0

        problem = ""
        if self.ndim != grid.ndim or tuple(grid.shape[axis] for axis in order) != self.shape:
            problem = f"has shape {grid.shape} but {owner} has shape {self.shape}"
            if grid.shape[:-1] == self.shape:
                turn = ", and add .T if it runs x, y" if grid.has_position else ""
                raise ValueError(
                    f"{name} {problem}. Drop its last axis, as in labels[..., 0]{turn}."
                )
        elif self.has_spacing and grid.has_spacing:
            if not np.allclose(np.take(grid.spacing, order), self.spacing, rtol=1e-3, atol=0):
                problem = f"has spacing {grid.spacing} but {owner} has spacing {self.spacing}"
            elif located:
                last = np.subtract(self.shape, 1)
                corners = np.array(list(itertools.product([0, 1], repeat=self.ndim))) * last
                theirs = np.where(flips, last - corners, corners) @ grid._axes[:, order].T
                offsets = theirs + grid._origin - corners @ self._axes.T - self._origin
                distance = np.linalg.norm(offsets, axis=1).max()
                if distance > TOLERANCE_IN_VOXELS * min(self.spacing):
                    problem = f"lies up to {distance:.3g} physical units away from {owner}"
        if problem:
            raise ValueError(
                f"{name} {problem}. Check that they belong together; "
                "if so, resample it onto that grid or correct its header."
            )
        return _permute(array, order, flips)

    def __repr__(self) -> str:
        spacing = ", ".join(f"{size:.4g}" for size in self.spacing)
        return f"Grid(shape={self.shape}, spacing=({spacing}))"


def _may_be_transposed(picture: Grid, other: Grid) -> bool:
    """Tell whether a picture fits a located image when reversed, as viewers would lay it."""
    if picture.has_position or not picture.x_last or not other.has_position:
        return False
    shape = other.shape[:2] if picture.ndim == 2 and other.shape[2:] == (1,) else other.shape
    # This affine is what a saved array gets, from us or from nibabel's users. It keeps its order.
    unplaced = np.diag([*other.spacing, 0])[:3, : other.ndim]
    is_saved_array = np.allclose(
        np.column_stack([other._axes - unplaced, other._origin]),
        0,
        atol=TOLERANCE_IN_VOXELS * min(other.spacing),
    )
    ends_in_x = other.canonical_order == tuple(range(other.ndim))[::-1]
    keeps_order = shape == other.shape and (is_saved_array or ends_in_x)
    return shape[::-1] == picture.shape and not keeps_order


def _permute(array: np.ndarray, order: Any, flips: np.ndarray) -> np.ndarray:
    moved = array.transpose(*order, *range(len(flips), array.ndim))
    return moved[tuple(slice(None, None, -1 if flip else 1) for flip in flips)]
