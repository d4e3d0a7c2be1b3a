"""Pretrained 2-D encoders from Hugging Face."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ..._runtime.extras import import_extra
from .devices import Device, channels_last
from .layers import Scores, crop_like, pad_to_multiple
from .modules import fuse

CONVOLUTIONAL_STRIDE = 32  # of the last stage of the usual encoders
MOST_FUSED_STAGES = 5
_FETCHES = re.compile("auto_map|implementation|use_pretrained|kernels$")


class Stage(NamedTuple):
    """Activations. Cell ``i`` is centred on pixel ``offset + stride * i``."""

    values: np.ndarray  # (slice, row, column, channel)
    stride: float
    offset: float


def _transformers() -> Any:
    return import_extra("transformers", extra="deep", needed_for="A pretrained model")


@contextmanager
def _loading(model: Any) -> Iterator[None]:
    """Explain a failure, and hide the report that the classification head goes unused."""
    logging = _transformers().logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Could not load the model {model!r}. Give a Hugging Face name, or a folder with "
            f"config.json and safetensors weights. {error}"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def backbone_config(model: Any, stages: Sequence[int] | None) -> str:
    """Return the JSON configuration of a model that outputs ``stages``, by default a spread."""
    auto = _transformers().AutoConfig
    with _loading(model):
        if isinstance(model, Mapping):
            config = auto.for_model(**model)
        else:
            config = auto.from_pretrained(os.fspath(model), trust_remote_code=False)
    n_stages = len(getattr(config, "stage_names", ()))
    if not n_stages:
        raise ValueError(
            f"{model!r} is a {config.model_type} model, which AutoBackbone cannot load. "
            "Try 'microsoft/resnet-50' or 'facebook/dinov2-small'."
        )
    if stages is None:
        stages = np.unique(np.linspace(0, n_stages - 1, MOST_FUSED_STAGES).astype(int)).tolist()
    if not stages or not set(stages) <= set(range(n_stages)):
        raise ValueError(f"stages must be among 0 to {n_stages - 1} for {model!r}, got {stages}.")
    # The default label names are a thousand lines of ImageNet classes.
    dropped = ("id2label", "label2id", "out_features", "_name_or_path")
    settings = {key: value for key, value in config.to_dict().items() if key not in dropped}
    if config.model_type == "resnet":  # the stages after the last one read would be wasted work
        n_run = max(*stages, 1)
        settings |= {name: settings[name][:n_run] for name in ("depths", "hidden_sizes")}
        del settings["stage_names"]
    return json.dumps(settings | {"out_indices": list(stages)})


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop what would make transformers fetch code: a saved model's settings are not trusted."""
    return {key: value for key, value in settings.items() if not _FETCHES.search(key)}


class Backbone(nn.Module):
    """Maps RGB images of any size to a list of feature maps. Building one reads no file."""

    def __init__(self, config: str) -> None:
        super().__init__()
        settings = json.loads(config, object_hook=_without_code)
        kind = settings["model_type"]
        known = import_module("transformers.models.auto.modeling_auto")
        # The configurations of other types, and timm's wrapper, may ask the hub for a model.
        if kind not in known.MODEL_FOR_BACKBONE_MAPPING_NAMES or kind == "timm_backbone":
            raise ValueError(f"A {kind} model is not one of AutoBackbone's own. Try a ResNet.")
        self.config = _transformers().AutoConfig.for_model(**settings)
        self.model = _transformers().AutoBackbone.from_config(self.config, trust_remote_code=False)
        patch = getattr(self.config, "patch_size", None)
        self.cuts_patches = patch is not None
        has_pyramid = hasattr(self.config, "depths")
        self.multiple = CONVOLUTIONAL_STRIDE if has_pyramid or patch is None else patch

    def load_pretrained(self, model: Any) -> None:
        """Read the published weights; a configuration has none."""
        if isinstance(model, Mapping):
            return
        # AutoBackbone.from_pretrained would ask the hub even about a folder.
        with _loading(model):
            published, report = type(self.model).from_pretrained(
                os.fspath(model), config=self.config, use_safetensors=True, output_loading_info=True
            )
        found = set(published.state_dict()) - set(report["missing_keys"])
        if len(found) < len(report["missing_keys"]):
            raise ValueError(f"The weights of {model!r} do not belong to its config.json.")
        self.model.load_state_dict(published.state_dict())

    def pad(self, x: torch.Tensor) -> torch.Tensor:
        return pad_to_multiple(x, [self.multiple] * 2)

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return list(self.model(x).feature_maps)

    def describe(self, slices: np.ndarray, device: Device) -> list[Stage]:
        """Return the stages of an array of shape (slice, row, column, 3)."""
        x = self.pad(torch.from_numpy(slices.copy()).movedim(-1, 1).to(device.torch))
        with torch.inference_mode():
            maps = self(channels_last(x))
        stages = []
        for values in maps:
            stride = x.shape[2] / values.shape[2]
            # A padded convolution centres a cell on its first pixel; cutting patches does not.
            offset = (stride - 1) / 2 if self.cuts_patches else 0
            rows, columns = np.ceil(np.divide(slices.shape[1:3], stride)).astype(int)
            values = values[..., :rows, :columns].movedim(1, -1)
            stages.append(Stage(values.cpu().numpy(), stride, offset))
        return stages


class BackboneFCNModule(nn.Module):
    """An FCN on a pretrained encoder."""

    # The full rate would wipe out what the encoder has learnt, and its banks are too big for Muon.
    parameter_groups = (("encoder.*", {"factor": 0.01, "muon": False}),)

    def __init__(self, in_channels: int, out_channels: int, config: str) -> None:
        super().__init__()
        self.to_rgb = nn.Identity()
        if in_channels != 3:
            self.to_rgb = nn.Conv2d(in_channels, 3, 1, bias=False)
            nn.init.constant_(self.to_rgb.weight, 1 / in_channels)
        self.encoder = Backbone(config)
        self.head = Scores(in_channels, out_channels)
        widths = self.encoder.model.channels
        self.skips = nn.ModuleList(Scores(n, out_channels, bias=False) for n in widths)
        for scores in (self.head, *self.skips):  # random ones would send noise into the encoder
            nn.init.zeros_(scores.weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        padded = self.encoder.pad(x)
        levels = zip(self.skips, self.encoder(self.to_rgb(padded)), strict=True)
        # Without the division, each step would move a wide stage's scores far more than others'.
        scores = [skip(level) / skip.in_features**0.5 for skip, level in levels]
        return crop_like(fuse([self.head(padded), *scores]), x)
