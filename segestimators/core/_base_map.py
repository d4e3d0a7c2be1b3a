"""What every kind of map shares: geometry, seeds, mask, source and laziness."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .._formats import Stored, to_ants, to_nibabel, to_simpleitk, write_file
from .._runtime.arrays import read_only
from ._grid import Grid

if TYPE_CHECKING:
    from ._image import Image


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a sample's name before the message of any input error that lacks it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if name not in str(error):
            error.args = (f"{name}: {error}",)
        raise


class BaseMap:
    """An immutable value for each voxel of a grid.

    A lazy map knows its geometry but holds only a recipe for its values. The recipe runs each
    time that values are read, so call ``compute`` once and keep the result.
    """

    advice: ClassVar[str]  # how to get this kind, for a step that was given another
    _holds_labels: ClassVar[bool] = False

    _grid: Grid
    _content: Any = None
    _recipe: Callable[[], "BaseMap"] | None = None
    _source: "Image | None" = None
    _seeds: np.ndarray | None = None
    _mask: np.ndarray | None = None
    _name = "the image"
    _n_jobs: int | None = None
    _file_version: tuple[int, ...] = ()  # only for hashes, so that caches notice a changed file

    @classmethod
    def lazy(cls, recipe: Callable[[], "BaseMap"], *, like: "BaseMap") -> Self:
        """Make a map on ``like``'s grid whose values come from a picklable ``recipe``."""
        made = cls.__new__(cls)
        made._inherit(like, like.shape)
        made._recipe = recipe
        return made

    def _inherit(self, like: "BaseMap | None", shape: tuple[int, ...]) -> None:
        if like is None:
            self._grid = Grid(shape)
            return
        if shape != like.shape:
            raise ValueError(
                f"A {type(self).__name__} of shape {shape} does not fit {like.name}, "
                f"which has shape {like.shape}."
            )
        self._grid, self._seeds, self._mask = like._grid, like._seeds, like._mask
        self._source, self._name, self._n_jobs = like.source, like._name, like._n_jobs

    def _replace(self, **private: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update({f"_{key}": value for key, value in private.items()})
        return changed

    def _open(self) -> Self:
        """Run the recipe. Unlike ``compute``, this leaves a FeatureMap to be read by blocks."""
        if self._recipe is None:
            return self
        with naming(self.name):
            made = self._recipe()._open()
        return self._replace(recipe=None, content=made._content, source=made._source)

    def _dense(self) -> np.ndarray:
        """Return all the values of an opened map, channels or classes last."""
        return self._content

    def compute(self) -> Self:
        """Return a map that holds its values in memory."""
        return self._open()

    @property
    def is_lazy(self) -> bool:
        """Whether reading the values runs a recipe."""
        return self._recipe is not None

    @property
    def grid(self) -> Grid:
        """The shape and geometry."""
        return self._grid

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape, without channels or classes."""
        return self._grid.shape

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return self._grid.ndim

    @property
    def spacing(self) -> tuple[float, ...]:
        """The voxel size, in array-axis order."""
        return self._grid.spacing

    @property
    def affine(self) -> np.ndarray:
        """The matrix from voxel indices to world coordinates."""
        return self._grid.affine

    @property
    def seeds(self) -> np.ndarray | None:
        """Labels that the user fixed, and -1 elsewhere."""
        return None if self._seeds is None else read_only(self._seeds)

    @property
    def mask(self) -> np.ndarray | None:
        """Booleans. Outside them nothing trains, and predictions are 0."""
        return None if self._mask is None else read_only(self._mask)

    @property
    def source(self) -> "Image | None":
        """The latest intensity image that this map derives from."""
        return self._source

    @property
    def name(self) -> str:
        """What error messages call this sample, such as ``X[3] ('scan.nii.gz')``."""
        return self._name

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format of its extension, atomically. Labels are never scaled.

        Read back, every format gives the same geometry. Other programs see the affine in NIfTI,
        MGZ, NRRD and ``.mha``, the spacing in TIFF, and only the values in the rest.
        """
        write_file(Path(path), self._export(), labels=self._holds_labels)

    def to_nibabel(self) -> Any:
        """Return a ``nibabel.Nifti1Image`` of the same array and affine."""
        return to_nibabel(self._export())

    def to_simpleitk(self) -> Any:
        """Return a ``SimpleITK.Image`` on the grid that SimpleITK sees in this map's origin."""
        return to_simpleitk(self._export())

    def to_ants(self) -> Any:
        """Return an ``ANTsImage`` on the grid that ANTs sees in this map's origin."""
        return to_ants(self._export(), labels=self._holds_labels)

    def _export(self) -> Stored:
        """Describe the values as files and other libraries should get them."""
        return self._open()._describe()

    def _describe(self) -> Stored:
        channels = self._channel_shape()
        return Stored(
            self.shape + channels,
            lambda: np.asarray(self),
            has_channels=bool(channels),
            spacing=self.spacing if self._grid.has_spacing else None,
            affine=self.affine if self._grid.has_position else None,
            x_last=self._grid.x_last,
        )

    def _channel_shape(self) -> tuple[int, ...]:
        """Return the length of the axis that ``np.asarray`` adds to ``shape``, if any."""
        return ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(read_only(self._open()._dense()), dtype=dtype, copy=copy)

    def __float__(self) -> float:
        # Reached when scikit-learn tries to turn an array of maps into a table.
        raise TypeError(
            f"A {type(self).__name__} is a whole image, not a number. To use a scikit-learn "
            "estimator on pixels, wrap it: PixelClassifier(classifier) or "
            "PixelTransformer(transformer)."
        )

    def __repr__(self) -> str:
        geometry = repr(self._grid).removeprefix("Grid(").removesuffix(")")
        return f"{type(self).__name__}({geometry}{', lazy' if self.is_lazy else ''})"
