"""Planning, training and prediction, shared by every segmentation net."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._caching import CachedResultsMixin, is_seeded, recall
from .._runtime.seeds import draw_seed
from ..core import (
    NO_LABEL,
    BaseSegmenter,
    FeatureMap,
    Image,
    ProbabilityMap,
    check_any_labelled,
    check_same_channels,
    check_two_classes,
    dense_classes,
    encode_labels,
    unique_labels,
)
from ..preprocessing import fit_moments, move_labels
from ._assembly import assemble
from ._extra import torch_layer
from ._history import plot_history
from ._inputs import (
    Case,
    channel_names,
    count_intensities,
    net_input,
    signal,
    working_grid,
)
from ._parameters import check_parameters
from ._patches import PatchSampler
from ._plan import plan_input, plan_mirror, plan_sizes

DEFAULT_EPOCHS = 40
# Small and short enough for a conformance run.
TINY: dict[str, Any] = {
    "max_epochs": 1,
    "steps_per_epoch": 15,
    "learning_rate": 0.1,
    "batch_size": 2,
    "depth": 2,
    "width": 8,
    "mixed_precision": False,
}
# Besides the plan, the data and the initial weights, these decide what a net learns.
_TRAINING_SETTINGS = (
    "max_time",
    "max_epochs",
    "steps_per_epoch",
    "learning_rate",
    "augmentation",
    "validation_fraction",
    "patience",
    "freeze",
    "mixed_precision",
)


# A dataclass writes the explicit __init__ that scikit-learn needs, with inherited parameters.
@dataclass(kw_only=True, repr=False, eq=False)
class BaseNetSegmenter(CachedResultsMixin, BaseSegmenter):
    """Base class of nets that label patches. ``NetSegmenter`` documents the parameters.

    A subclass defines ``_module_class()``, and ``_module_params()`` if the module has any.
    """

    max_time: float | None = None
    max_epochs: int | None = None
    steps_per_epoch: int = 50
    learning_rate: float = 0.01
    normalize: Literal["auto", "image", "dataset"] | None = "auto"
    spacing: ArrayLike | None = None
    patch_size: ArrayLike | None = None
    batch_size: int | None = None
    depth: int | None = None
    width: int | None = None
    strides: Sequence[ArrayLike] | None = None
    kernel_sizes: Sequence[ArrayLike] | None = None
    augmentation: float = 1.0
    mirror: Literal["auto"] | bool | Sequence[int] = "auto"
    validation_fraction: float = 0.0
    patience: int | None = None
    init_from: Any = None
    freeze: int = 0
    overlap: float = 0.25
    test_time_augmentation: bool = False
    device: str = "auto"
    mixed_precision: Literal["auto"] | bool = "auto"
    checkpoint_dir: str | os.PathLike[str] | None = None
    callbacks: Sequence[Any] | None = None
    memory: Any = None
    verbose: bool = False
    random_state: Any = 0

    input_kinds = (Image, FeatureMap, ProbabilityMap)
    requires_y = True
    _not_deciding_results = ("callbacks", "history_")  # for caches, which see the weights

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(**TINY)

    def _module_class(self) -> Any:
        """Return what builds the torch module."""
        raise NotImplementedError

    def _module_params(self) -> dict[str, Any]:
        """Check and return the module's own arguments, as plain values."""
        return {}

    def _fit(self, images: Any, labels: Any) -> None:
        started = time.monotonic()
        check_parameters(self)
        layer = torch_layer(self)
        device = layer.Device(self.device, self.mixed_precision)
        seed = draw_seed(self.random_state)
        self.module_params_ = self._module_params()
        earlier = self._earlier_net()
        cases = self._read_and_plan(images, labels, earlier, device.kind)
        training, validation = self._batches(cases, np.random.default_rng(seed))

        with (
            device.running(lower="batch_size, patch_size or width"),
            layer.seeded(seed, device) as waited,
        ):
            module = self._initial_module(earlier, training.sampler.sizes.sum(axis=0))

            def train() -> tuple[Any, Any]:
                checkpoint = None
                if self.checkpoint_dir is not None:
                    key = self._checkpoint_key(cases, seed, module)
                    checkpoint = layer.Checkpoint(self.checkpoint_dir, key)
                history = layer.train(
                    module,
                    layer.DiceCrossEntropy(self.classes_ != 0),
                    training,
                    validation=validation,
                    schedule=layer.Schedule(
                        steps_per_epoch=self.steps_per_epoch,
                        max_epochs=self.max_epochs or (None if self.max_time else DEFAULT_EPOCHS),
                        max_time=self.max_time,
                        patience=self.patience,
                        started=started + waited,
                    ),
                    learning_rate=self.learning_rate,
                    device=device,
                    seed=seed,
                    checkpoint=checkpoint,
                    callbacks=[layer.ValidationDice(), *(self.callbacks or [])],
                    verbose=self.verbose,
                )
                return history, layer.weights_of(module)

            # Callbacks are there for their side effects, which a recalled fit would skip.
            if self.memory is None or self.callbacks or not is_seeded(self):
                self.history_, self.weights_ = train()
            else:
                key = self._cache_key(cases, seed, module, device)
                self.history_, self.weights_ = recall(self.memory, key, train)

    def _earlier_net(self) -> Any:
        """Return the fitted net to fine-tune, if any."""
        net = self.init_from
        net = net.estimator if isinstance(net, FrozenEstimator) else net
        if net is not None and not (isinstance(net, BaseNetSegmenter) and hasattr(net, "weights_")):
            raise ValueError(
                f"init_from must be a fitted net, got {net!r}. Searches and wrappers clone their "
                "parameters, which unfits them: there, pass FrozenEstimator(net)."
            )
        if net is not None and net.ndim_ != self.ndim_:
            raise ValueError(
                f"init_from is a {net.ndim_}-D net, but the images are {self.ndim_}-D."
            )
        return net

    def _read_and_plan(
        self, images: Any, labels: Any, earlier: Any, device_kind: str
    ) -> dict[int, Case]:
        """Read each labelled image once, and return it as the net sees it, by its index in X."""
        targets = {i: target for i, target in enumerate(labels) if target.max() != NO_LABEL}
        check_any_labelled(targets)
        self.classes_ = np.unique(np.concatenate([unique_labels(y) for y in targets.values()]))
        check_two_classes(self.classes_)
        samples = [images[index].compute() for index in targets]
        self.channel_names_ = earlier.channel_names_ if earlier else channel_names(samples[0])
        for sample in samples:
            check_same_channels(sample, channel_names(sample), self.channel_names_)

        inherited = earlier.plan_ if earlier else {}
        self.plan_: Any = plan_input(self, samples, inherited)
        self.moments_ = fit_moments(map(signal, samples), self.plan_["normalize"])
        if earlier and inherited["normalize"] == self.plan_["normalize"]:
            self.moments_ = earlier.moments_
        cases = {
            index: self._case(sample, target)
            for sample, (index, target) in zip(samples, targets.items(), strict=True)
        }
        self.plan_ |= plan_sizes(self, list(cases.values()), device_kind, inherited)
        self.plan_["mirror"] = plan_mirror(self, list(cases.values()), samples[0])
        return cases

    def _case(self, sample: Any, labels: np.ndarray) -> Case:
        grid = working_grid(sample, self.plan_["spacing"])
        codes = encode_labels(labels, self.classes_)[1]
        if grid is not sample.grid:
            codes = move_labels(codes, sample.grid, grid)
        channels = net_input(sample, self.moments_, grid)
        return Case(channels, np.ascontiguousarray(grid.canonical(codes)))

    def _batches(self, cases: dict[int, Case], rng: np.random.Generator) -> tuple[Any, Any]:
        """Split by image, and return the sources of training and validation batches."""
        n_held_out = math.ceil(self.validation_fraction * len(cases))
        if n_held_out >= len(cases):
            raise ValueError(
                f"validation_fraction={self.validation_fraction} leaves none of the {len(cases)} "
                "labelled image(s) to train on. Lower it, or label more images."
            )
        self.validation_indices_ = np.sort(rng.permutation(list(cases))[:n_held_out])

        def batches(indices: np.ndarray, **augmentation: Any) -> Any:
            sampler = PatchSampler([cases[i] for i in indices], self.classes_, self.plan_, rng)
            return torch_layer(self).PatchBatches(sampler, **augmentation)

        training = batches(
            np.setdiff1d(list(cases), self.validation_indices_),
            strength=self.augmentation,
            mirror=self.plan_["mirror"],
            n_intensities=count_intensities(self.channel_names_),
        )
        return training, batches(self.validation_indices_) if n_held_out else None

    def _build(self, n_classes: int) -> Any:
        return torch_layer(self).build_module(
            self._module_class(),
            self.module_params_,
            in_channels=len(self.channel_names_),
            out_channels=n_classes,
            plan=self.plan_,
        )

    def _initial_module(self, earlier: Any, class_sizes: np.ndarray) -> Any:
        layer, module = torch_layer(self), self._build(len(self.classes_))
        layer.start_from_prior(module, class_sizes)
        if earlier:
            wider = self._build(len(self.classes_) + 1)
            layer.transfer(earlier.weights_, earlier.classes_, module, self.classes_, wider)
        else:
            self._load_pretrained(module)
        layer.freeze(module, self.freeze)
        return module

    def _load_pretrained(self, module: Any) -> None:
        """Put any published weights into a new module."""

    def _course(self, seed: int, module: Any) -> list[Any]:
        """List the plain values that decide training, besides the cases and the initial weights."""
        settings = [getattr(self, name) for name in _TRAINING_SETTINGS]
        meanings = self.classes_.tolist(), self.channel_names_  # the cases hold only indices
        return [settings, meanings, self.plan_, seed, torch_layer(self).describe_layers(module)]

    def _checkpoint_key(self, cases: dict[int, Case], seed: int, module: Any) -> str:
        """Digest all that decides the course of training, so that no other fit resumes it."""
        data = [joblib.hash(case) for case in cases.values()]
        start = joblib.hash((self.module_params_, torch_layer(self).weights_of(module)))
        return joblib.hash(repr((self._course(seed, module), data, start)))

    def _cache_key(self, cases: dict[int, Case], seed: int, module: Any, device: Any) -> Any:
        """Also cover the code and the device, which may change when a checkpoint is resumed."""
        start = self.module_params_, torch_layer(self).weights_of(module), self.checkpoint_dir
        code = type(self), self._module_class(), [type(part) for part in module.modules()]
        return self._course(seed, module), cases, start, code, device.kind, device.is_mixed

    def _probabilities(self, sample: Any) -> ProbabilityMap:
        check_parameters(self)
        layer = torch_layer(self)
        sample = sample.compute()
        check_same_channels(sample, channel_names(sample), self.channel_names_)
        grid = working_grid(sample, self.plan_["spacing"])
        channels = net_input(sample, self.moments_, grid)
        device = layer.Device(self.device, self.mixed_precision)
        with device.running(lower="batch_size with set_params, or set device='cpu'"):
            pieces = layer.slide(
                layer.restore(partial(self._build, len(self.classes_)), self.weights_, device),
                channels,
                window=self.plan_["patch_size"],
                overlap=self.overlap,
                batch_size=self.batch_size or self.plan_["batch_size"],
                mirror=self.plan_["mirror"] if self.test_time_augmentation else (),
                n_kept=dense_classes(len(self.classes_), grid.size),
                device=device,
            )
            return assemble(pieces, self.classes_, grid, sample)

    def plot_history(self, ax: Any = None) -> Any:
        """Draw the losses by epoch, and any validation Dice, and return the matplotlib axes."""
        check_is_fitted(self, "history_")
        return plot_history(self.history_, ax)
