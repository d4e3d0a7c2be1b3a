"""Activations of a pretrained image model as features."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_scalar

from .._kernels.resampling import resample
from ..core import BaseImageTransformer, FeatureMap, Grid, Image
from ..preprocessing import fit_moments, standardize
from ._extra import torch_layer

FITTED_IMAGES = 8  # evenly spread over the training set; more barely move the components
BATCH_PIXELS = 2**18
_COSTLY = "the image size (with Resampled) or the number of stages"


class PretrainedFeatures(BaseImageTransformer):
    """Describe each voxel by the activations of a pretrained 2-D model.

    Volumes are read slice by slice across their coarsest axis. Three channels are taken as RGB,
    and any other number are averaged. Each stage is reduced to its principal components, and
    interpolated back to the image's grid.

    Parameters
    ----------
    model : str, path or dict, default="microsoft/resnet-50"
        A Hugging Face name or folder that ``AutoBackbone`` loads, with safetensors weights.
        A dict is a configuration with a "model_type", and gives random weights, as a control.
    stages : sequence of int, default=(0, 1, 2)
        The stages to read. 0 is the stem; later ones are coarser and more abstract.
    n_components : int or None, default=16
        Channels to keep of each stage. None keeps the activations as they are.
    normalize : "image", "dataset" or None, default="image"
        See ``IntensityNormalizer``.
    device : str, default="auto"

    Attributes
    ----------
    config_ : str
        The model's configuration, as JSON.
    weights_ : dict of arrays
        Its weights, so that the fitted step needs neither the hub nor the folder.
    components_ : list of arrays of shape (n_activations, n_components), or None
    """

    output_kind = FeatureMap

    def __init__(
        self,
        model: str | os.PathLike[str] | dict[str, Any] = "microsoft/resnet-50",
        *,
        stages: Sequence[int] = (0, 1, 2),
        n_components: int | None = 16,
        normalize: Literal["image", "dataset"] | None = "image",
        device: str = "auto",
    ) -> None:
        self.model = model
        self.stages = stages
        self.n_components = n_components
        self.normalize = normalize
        self.device = device

    @classmethod
    def conformance_example(cls) -> Self:
        tiny = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8], "depths": [1]}
        return cls(tiny, stages=(0, 1), n_components=4)

    def _fit(self, images: Any, labels: Any) -> None:
        if self.n_components is not None:
            check_scalar(self.n_components, "n_components", Integral, min_val=1)
        layer = torch_layer(self)
        self.moments_ = fit_moments(images, self.normalize)
        self.stages_ = tuple(np.unique(self.stages).tolist())
        self.config_ = layer.backbone_config(self.model, self.stages_)
        with layer.seeded(0, layer.Device("cpu", False)):
            backbone = layer.Backbone(self.config_)
            backbone.load_pretrained(self.model)
        self.weights_ = layer.weights_of(backbone)
        self.components_ = None
        if self.n_components is not None:
            chosen = np.unique(np.linspace(0, len(images) - 1, FITTED_IMAGES).astype(int))
            batches = (batch for index in chosen for batch in self._activations(images[index]))
            self.components_ = _principal_components(batches, self.n_components)

    def _activations(self, image: Image) -> Iterator[list[Any]]:
        """Yield, for each batch of slices, the ``Stage`` objects of the model."""
        layer = torch_layer(self)
        voxels = np.moveaxis(standardize(image, self.moments_), 0, -1)
        if image.n_channels != 3:
            voxels = voxels.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
        voxels = image.grid.canonical(voxels)
        slices = voxels[None] if image.ndim == 2 else np.moveaxis(voxels, _slice_axis(image), 0)
        device = layer.Device(self.device, False)
        step = max(BATCH_PIXELS // (slices.shape[1] * slices.shape[2]), 1)
        for start in range(0, len(slices), step):
            with device.running(lower=_COSTLY):
                backbone = layer.restore(
                    partial(layer.Backbone, self.config_), self.weights_, device
                )
                stages = backbone.describe(slices[start : start + step], device)
            yield stages

    def _transform(self, image: Image) -> FeatureMap:
        batches = [self._reduced(batch) for batch in self._activations(image)]
        sources, names = [], []
        for number, parts in zip(self.stages_, zip(*batches, strict=True), strict=True):
            cells = np.concatenate([part.values for part in parts])
            cells = np.moveaxis(cells[0] if image.ndim == 2 else cells, -1, 0)
            sources.append((np.ascontiguousarray(cells), _to_cells(image, parts[0])))
            names += [f"stage{number}[{index}]" for index in range(len(cells))]
        return FeatureMap(partial(_interpolate, sources, image.shape), names, like=image)

    def _reduced(self, stages: list[Any]) -> list[Any]:
        if self.components_ is None:
            return stages
        pairs = zip(stages, self.components_, strict=True)
        return [stage._replace(values=stage.values @ components) for stage, components in pairs]


def _principal_components(batches: Iterator[list[Any]], n_components: int) -> list[np.ndarray]:
    """Return each stage's leading components, from moments summed batch by batch."""
    moments: dict[int, Any] = {}
    for stages in batches:
        for index, stage in enumerate(stages):
            table = stage.values.reshape(-1, stage.values.shape[-1])
            table = np.column_stack([np.ones(len(table)), table])
            moments[index] = moments.get(index, 0) + table.T @ table
    components = []
    for sums in moments.values():
        scatter = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:]) / sums[0, 0]
        leading = np.linalg.eigh(scatter)[1][:, ::-1][:, :n_components]
        largest = leading[np.abs(leading).argmax(axis=0), range(leading.shape[1])]
        components.append((leading * np.sign(largest)).astype(np.float32))
    return components


def _slice_axis(image: Image) -> int:
    """Return the coarsest world axis; on a tie a much shorter one, or else the last (axial)."""
    lengths = np.take(image.shape, image.grid.canonical_order)
    spacing = np.where(lengths == 1, np.inf, image.grid.canonical_spacing)
    coarsest = np.flatnonzero(spacing >= 0.99 * spacing.max())
    return int(coarsest[lengths[coarsest] < 2 * lengths[coarsest].min()][-1])


def _to_cells(image: Image, stage: Any) -> np.ndarray:
    """Return the matrix from voxel indices to a stage's (slice, row, column) indices."""
    matrix = _to_world_order(image.grid)
    if image.ndim == 3:
        across = _slice_axis(image)
        matrix = matrix[[across, *np.delete(range(4), across)]]
    matrix[-3:-1, -1] -= stage.offset
    matrix[-3:-1] /= stage.stride
    return matrix


def _to_world_order(grid: Grid) -> np.ndarray:
    """Return the matrix from voxel indices to indices into ``grid.canonical``'s views."""
    matrix = np.eye(grid.ndim + 1)[[*grid.canonical_order, -1]]
    for row, axis in enumerate(grid.canonical_order):
        if grid.index_to_world[row, axis] < 0:
            matrix[row, [axis, -1]] = -1, grid.shape[axis] - 1
    return matrix


def _interpolate(sources: list[Any], shape: tuple[int, ...], rows: slice) -> np.ndarray:
    from_block = np.eye(len(shape) + 1)
    from_block[0, -1] = rows.start
    block = (rows.stop - rows.start, *shape[1:])
    channels = [resample(cells, matrix @ from_block, block) for cells, matrix in sources]
    return np.moveaxis(np.concatenate(channels), 0, -1)
