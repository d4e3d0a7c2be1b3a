"""Run a step at another voxel size."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..core import Grid, Image, LabelMap, WarpedAtlases, as_object_array, leaf_steps, read_sample
from ..preprocessing import grid_with_spacing, move_intensities, move_labels, move_mask, move_result
from ._base import BaseWrapper, apply, fit_transform
from ._examples import example_segmenter
from ._other_grid import image_on_grid


class Resampled(BaseWrapper):
    """Run a step or pipeline at another voxel size, and return its result on the input's grid.

    Use it to make thick slices isotropic, to bring a cohort to one resolution, or to save time
    on a coarser grid. Intensities and probabilities are interpolated linearly; labels, seeds and
    masks gain no new values.

    Parameters
    ----------
    estimator : step or pipeline that reads images
    spacing : float or sequence of float, optional
        The working voxel size, in physical units and the first training image's axis order. By
        default isotropic, at the training images' finest spacing.
    upsampler : transformer, optional
        Applied to each image first, such as a super-resolution step. It may change the grid.

    Attributes
    ----------
    estimator_, upsampler_ : the fitted clones
    spacing_ : ndarray
        The working voxel size along the world's axes.
    """

    input_kinds = (Image,)

    def __init__(
        self, estimator: Any, spacing: ArrayLike | None = None, upsampler: Any = None
    ) -> None:
        self.estimator = estimator
        self.spacing = spacing
        self.upsampler = upsampler

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(example_segmenter(), spacing=0.8)

    def _fit(self, images: Any, labels: Any) -> None:
        X, y = self._prepare(images, labels)
        self.estimator_.fit(X, y)

    def _fit_transform(self, images: Any, labels: Any) -> np.ndarray:
        X, y = self._prepare(images, labels)
        outputs = fit_transform(self.estimator_, X, y)
        return as_object_array(
            self.output_kind.lazy(partial(_move_back, result, image), like=image)
            for result, image in zip(outputs, images.items, strict=True)
        )

    def _prepare(self, images: Any, labels: Any) -> tuple[list[Image], list[LabelMap] | None]:
        if leaf_steps(self.estimator)[-1].output_kind is WarpedAtlases:
            raise TypeError("Put LabelFuser inside Resampled too, after AtlasRegistrar.")
        self.estimator_ = clone(self.estimator)
        first = images.items[0].grid
        wanted = Grid(
            first.shape, spacing=self.voxel_size_ if self.spacing is None else self.spacing
        )
        self.spacing_ = np.take(wanted.spacing, first.canonical_order)
        self.upsampler_ = (
            None if self.upsampler is None else clone(self.upsampler).fit(images.items)
        )
        X = [self._working_image(image) for image in images.items]
        if labels is None:
            return X, None
        pairs = zip(labels.items, X, strict=True)
        return X, [LabelMap.lazy(partial(_working_labels, *pair), like=pair[1]) for pair in pairs]

    def _working_image(self, image: Image) -> Image:
        grid = grid_with_spacing(image.grid, self.spacing_[np.argsort(image.grid.canonical_order)])
        finer = image if self.upsampler_ is None else self.upsampler_.transform([image])[0]
        return image_on_grid(
            image,
            grid,
            partial(_move_there, finer),
            seeds=None if image.seeds is None else move_labels(image.seeds, image.grid, grid),
            mask=None if image.mask is None else move_mask(image.mask, image.grid, grid),
        )

    def _transform(self, image: Image) -> Any:
        return move_result(apply(self.estimator_, self._working_image(image)), image)


def _move_there(image: Image, like: Image) -> Image:
    return move_intensities(read_sample(image), like)


def _move_back(result: Any, image: Image) -> Any:
    return move_result(read_sample(result), read_sample(image))


def _working_labels(labels: LabelMap, image: Image) -> LabelMap:
    return LabelMap(move_labels(np.asarray(labels), labels.grid, image.grid))
