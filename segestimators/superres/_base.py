"""Learning from a scan and applying what was learnt, shared by the super-resolution steps."""

import importlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import check_scalar

from .._caching import digest, is_seeded, open_memory, recall
from .._runtime.parameters import check_choice, check_number
from .._runtime.seeds import draw_seed
from ..core import BaseImageTransformer, BaseMap, Image, as_object_array, naming, read_sample
from ..nets._extra import torch_layer
from ..preprocessing import BiasFieldCorrector, move_labels
from ._budget import plan_budget
from ._bursts import check_power
from ._lines import PROFILES
from ._planes import ORIENTATIONS, upsample
from ._slice_model import SliceModel, estimate_thickness
from ._stack import Stack, has_thick_slices, isotropic_grid
from ._tasks import Patches, Task
from ._warm_start import adapted, earlier_weights

DEFAULT_EPOCHS = 80
WARM_RATE = 0.3  # of learning_rate; the whole would undo much of what an earlier scan taught
THICKEST = 3  # slice spacings; a larger slice_thickness is in other units
_COUNTS = ("steps_per_epoch", "patch_size", "batch_size", "depth", "width")
_NEW_GRID = "An anisotropic image comes back on a finer grid."

Lesson = dict[str, Any]  # what one scan taught, as plain values


@dataclass(kw_only=True, repr=False, eq=False)
class BaseSuperResolver(BaseImageTransformer):
    """Base class of steps that learn from a scan to thin its slices. ``SMORE`` has the parameters.

    A subclass defines ``_tasks(model)``: the jobs of the nets, in the order in which they run.
    """

    max_time: float | None = None
    max_epochs: int | None = None
    steps_per_epoch: int = 50
    slice_thickness: float | None = None
    slice_profile: Literal["gaussian", "box", "sinc"] = "gaussian"
    correct_bias: bool = False
    init_from: Any = None
    n_orientations: int = 2
    burst_power: float = 11
    learning_rate: float = 0.014
    patch_size: int = 24
    batch_size: int = 6
    depth: int = 4
    width: int = 32
    device: str = "auto"
    mixed_precision: Literal["auto"] | bool = "auto"
    memory: Any = None
    verbose: bool = False
    random_state: Any = 0

    conformance_exemptions = dict.fromkeys(("check_geometry", "check_axis_order"), _NEW_GRID)
    _not_deciding_results = ("history_",)  # for caches, which see the weights

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(max_epochs=1, steps_per_epoch=2, batch_size=2, depth=1, width=4)

    def _tasks(self, model: SliceModel) -> list[Task]:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        for name in _COUNTS + ("max_epochs",) * (self.max_epochs is not None):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("max_time", "slice_thickness"):
            if getattr(self, name) is not None:
                check_number(getattr(self, name), name, inclusive=False)
        check_number(self.learning_rate, "learning_rate", inclusive=False)
        check_scalar(
            self.n_orientations, "n_orientations", Integral, min_val=1, max_val=len(ORIENTATIONS)
        )
        check_power(self.burst_power, "burst_power")
        check_choice(self.slice_profile, "slice_profile", PROFILES)
        check_choice(self.correct_bias, "correct_bias", (True, False))
        check_choice(self.mixed_precision, "mixed_precision", ("auto", True, False))
        open_memory(self.memory)

    def _fit(self, images: Any, labels: Any) -> None:
        self._check_parameters()
        self.seed_ = draw_seed(self.random_state)
        self.initial_weights_ = earlier_weights(self)
        self.scans_: list[Lesson] = []
        for sample in images.items:
            if has_thick_slices(sample.grid):
                self._run(self._study, Image, sample)
        self.history_ = [lesson.pop("history") for lesson in self.scans_]

    def _study(self, image: Image) -> None:
        started, key, stack = time.monotonic(), _key(image), self._stack(image)
        if stack.detailed.any() and self._known(key) is None:
            self.scans_.append(self._lesson(key, stack, started))

    def _defer(self, samples: Sequence[BaseMap], method: str, kind: type[BaseMap]) -> np.ndarray:
        """Put each lazy result on its isotropic grid."""
        results = super()._defer(samples, method, kind)
        return as_object_array(map(_on_isotropic_grid, results))

    @staticmethod
    def _run(function: Any, kind: Any, sample: BaseMap) -> Any:
        """Unlike other steps' results, this one need not fit the sample's grid."""
        image = read_sample(sample)
        with naming(sample.name):
            return function(image)

    def _transform(self, image: Image) -> Image:
        started, blank = time.monotonic(), _on_isotropic_grid(image)
        if blank is image:
            return self._corrected(image)
        key, stack = _key(image), self._stack(image)
        if not has_thick_slices(image.grid) or not stack.detailed.any():
            return read_sample(blank.with_channels(stack.channels_from(stack.interpolated())))
        lesson, nets = self._known(key) or self._lesson(key, stack, started), self._nets()
        tasks = self._tasks(self._model(stack, lesson["slice_thickness"]))
        runs = [partial(nets.run, *pair) for pair in zip(tasks, lesson["weights"], strict=True)]
        thin = upsample(stack, tasks, runs, lesson["n_orientations"], self.burst_power)
        return read_sample(blank.with_channels(stack.channels_from(thin)))

    def _corrected(self, image: Image) -> Image:
        if not self.correct_bias:
            return image
        return BiasFieldCorrector().fit_transform([image])[0].compute()

    def _stack(self, image: Image) -> Stack:
        return Stack.of(self._corrected(image))

    def _known(self, key: str) -> Lesson | None:
        return next((lesson for lesson in self.scans_ if lesson["digest"] == key), None)

    def _nets(self) -> Any:
        torch_layer(self)  # names the extra, if it is missing
        return importlib.import_module("._torch", __package__).Nets(self)

    def _model(self, stack: Stack, thickness: float) -> SliceModel:
        return SliceModel(self.slice_profile, thickness / stack.pixel_size, stack.ratio)

    def _thickness(self, stack: Stack) -> float:
        if self.slice_thickness is None:
            return estimate_thickness(stack, self.slice_profile) * stack.pixel_size
        if self.slice_thickness > THICKEST * (spacing := stack.ratio * stack.pixel_size):
            raise ValueError(
                f"slice_thickness={self.slice_thickness}, but the slices are {spacing:.4g} apart. "
                "Give it in the image's units, or leave it out."
            )
        return float(self.slice_thickness)

    def _lesson(self, key: str, stack: Stack, started: float) -> Lesson:
        settings = self.get_params(deep=False) | {"init_from": None, "memory": None, "verbose": 0}
        inputs = type(self), settings, self.initial_weights_, key
        learn = partial(self._learn, stack, started, time.monotonic() - started)
        return {"digest": key} | recall(self.memory if is_seeded(self) else None, inputs, learn)

    def _learn(self, stack: Stack, started: float, preparation: float) -> Lesson:
        thickness, nets = self._thickness(stack), self._nets()
        tasks = self._tasks(self._model(stack, thickness))
        weights = [nets.initial_weights(task, self.seed_) for task in tasks]
        if self.initial_weights_:
            pairs = zip(self.initial_weights_, weights, strict=True)
            weights = [adapted(earlier, fresh, self.n_channels_) for earlier, fresh in pairs]
        runs = [partial(nets.run, *pair) for pair in zip(tasks, weights, strict=True)]
        n_orientations, deadline = plan_budget(self, stack, tasks, runs, started, preparation)
        histories = []
        for index, task in enumerate(tasks):
            patches = Patches(stack, task, self.patch_size, self.batch_size, self.seed_)
            now = time.monotonic()
            weights[index], history = nets.trained(
                task,
                weights[index],
                patches,
                self.seed_,
                self.learning_rate * (WARM_RATE if self.initial_weights_ else 1),
                steps_per_epoch=self.steps_per_epoch,
                max_epochs=self.max_epochs or (None if self.max_time else DEFAULT_EPOCHS),
                max_time=deadline and max((deadline - now) / (len(tasks) - index), 1e-3),
                started=now,
            )
            histories.append(history)
        return {
            "slice_thickness": thickness,
            "n_orientations": n_orientations,
            "weights": weights,
            "history": histories,
        }


def _key(image: Image) -> str:
    return digest([np.asarray(image), image.mask, image.affine])


def _on_isotropic_grid(image: Image) -> Image:
    """Move an image's geometry, mask and seeds. The caller sees to its voxels."""
    grid = isotropic_grid(image.grid)
    if grid is image.grid:
        return image
    move = partial(move_labels, source=image.grid, output=grid)
    return image._replace(
        grid=grid,
        seeds=None if image.seeds is None else move(image.seeds),
        mask=None if image.mask is None else move(image.mask.astype(np.int8)) > 0,
    )
