"""Train any torch module as a segmenter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ._segmenter import TINY, BaseNetSegmenter

_PREFIX = "module__"


@dataclass(repr=False, eq=False)
class NetSegmenter(BaseNetSegmenter):
    """Train a torch module on patches, and predict with sliding windows.

    It reads images, feature maps, or probability maps together with their images. Sizes left as
    None are planned from the data and the device. Values by axis are in world-axis order, which
    is array order for images that have no affine.

    Parameters
    ----------
    module : class or function
        Builds a ``torch.nn.Module`` from ``(batch, in_channels, *patch)`` to logits of shape
        ``(batch, out_channels, *patch)``. It is given those of ``in_channels``, ``out_channels``,
        ``ndim``, ``spatial_dims`` and ``plan`` that its signature names.
    module_params : dict, optional
        Its other arguments. Set or tune one as ``module__<name>``.
    max_time : float, optional
        Seconds for ``fit``. The learning rate reaches zero as they run out. Training gets at
        least half of them, so a fit overruns if reading and earlier steps take longer than that.
    max_epochs : int, optional
        With ``max_time``, the first to run out ends training. With neither, 40 epochs run.
    steps_per_epoch : int, default=50
        Batches between validations and checkpoints.
    learning_rate : float, default=0.01
        At the schedule's peak.
    normalize : "auto", "image", "dataset" or None, default="auto"
        See ``IntensityNormalizer``. "auto" is "dataset" for CT and features, else "image".
    spacing : float or sequence of float, optional
        The voxel size at which the net works.
    patch_size : int or sequence of int, optional
    batch_size : int, optional
    depth, width : int, optional
        The number of resolutions, and of channels at the finest. A module finds them in ``plan``.
    strides, kernel_sizes : sequence of int or of sequences of int, optional
        For each resolution, the downsampling that leads to it, and its filters' size.
    augmentation : float, default=1.0
        Scales the random rotations, zooms, bends and intensity changes. 0 turns them off.
    mirror : "auto", bool or sequence of int, default="auto"
        The axes to mirror at random. "auto" leaves out any along which a class keeps to one side.
    validation_fraction : float, default=0.0
        The share of images to hold out, for the history and for ``patience``.
    patience : int, optional
        Stop after this many epochs without a lower validation loss, and keep the best weights.
    init_from : fitted net or FrozenEstimator of one, optional
        Start from its weights and plan. The labels may differ.
    freeze : int, default=0
        How many of the first convolutions, with their normalisation, do not train.
    overlap : float, default=0.25
        The least share of a window that its neighbour also covers.
    test_time_augmentation : bool, default=False
        Average the predictions over all the mirrorings seen in training.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:1", say. "auto" takes CUDA if there is any, at each call.
    mixed_precision : "auto" or bool, default="auto"
        Compute in bfloat16. "auto" does so where the hardware has it.
    checkpoint_dir : path, optional
        Save there after each epoch. A fit with the same data and settings resumes from it.
    callbacks : list of skorch callbacks, optional
    memory : str, path or joblib.Memory, optional
        Caches the training and each image's result, for searches over later steps. With
        ``max_time``, later fits get the first one's weights. A net with ``callbacks``, or whose
        ``random_state`` is no integer, always trains.
    verbose : bool, default=False
        Print the history as it grows.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    plan_ : Plan
    classes_ : array of labels
    channel_names_ : tuple of str
    weights_ : dict of arrays
        The module's state, which needs neither torch nor a GPU to load.
    history_ : list of dict
        One row per epoch; see ``plot_history``.
    validation_indices_ : array of int
        The held-out images' places in ``X``.
    """

    module: Any
    module_params: Mapping[str, Any] | None = None

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(_one_convolution, **TINY)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with each of ``module_params`` as ``module__<name>``."""
        parameters = super().get_params(deep)
        if deep and isinstance(self.module_params, Mapping):
            parameters |= {_PREFIX + name: value for name, value in self.module_params.items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. ``module__<name>`` goes into ``module_params``."""
        names = [name for name in parameters if name.startswith(_PREFIX)]
        for_module = {name.removeprefix(_PREFIX): parameters.pop(name) for name in names}
        super().set_params(**parameters)
        if for_module:
            self.module_params = {**(self.module_params or {}), **for_module}
        return self

    def _module_class(self) -> Any:
        if not callable(self.module) or hasattr(type(self.module), "state_dict"):
            raise TypeError(
                f"module must be a class or function, got a {type(self.module).__name__}. "
                "An instance would carry its training from one fit into the next. Pass "
                "its class, with the arguments in module_params."
            )
        return self.module

    def _module_params(self) -> dict[str, Any]:
        return dict(self.module_params or {})


def _one_convolution(in_channels: int, out_channels: int, ndim: int) -> Any:
    from ._torch.layers import CONVOLUTION

    return CONVOLUTION[ndim](in_channels, out_channels, 3, padding=1)
