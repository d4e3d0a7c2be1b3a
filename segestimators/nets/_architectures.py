"""The built-in nets. Their modules are in ``_torch``."""

import os
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from sklearn.utils import check_scalar

from .._runtime.parameters import check_choice
from ._extra import torch_layer
from ._segmenter import BaseNetSegmenter


@dataclass(kw_only=True, repr=False, eq=False)
class _ConvolutionalNet(BaseNetSegmenter):
    block: Literal["plain", "residual"] | None = None
    norm: Literal["mixed", "batch", "instance"] = "mixed"
    dropout: float = 0.0

    def _module_params(self) -> dict[str, Any]:
        check_choice(self.block, "block", ("plain", "residual", None))
        check_choice(self.norm, "norm", ("mixed", "batch", "instance"))
        check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")
        return {"norm": self.norm, "dropout": float(self.dropout)}


class UNet(_ConvolutionalNet):
    """A 2-D or 3-D U-Net (Ronneberger et al., 2015), sized from the data as in nnU-Net.

    Skip connections are added, not concatenated, which halves the decoder's work. The other
    parameters, and the attributes, are those of ``NetSegmenter``.

    Parameters
    ----------
    max_time : float, optional
        Seconds for ``fit``. The learning rate reaches zero as they run out.
    device : str, default="auto"
    block : "plain" or "residual", optional
        Each block is one convolution, or two with a shortcut around them. By default, two
        unless ``max_time`` is short.
    norm : "mixed", "batch" or "instance", default="mixed"
        Batch normalisation is free at prediction. Instance normalisation adapts to each patch's
        lighting, but loses absolute intensities. "mixed" is batch normalisation, except in half
        of the first layer's channels.
    dropout : float, default=0.0
        The chance of dropping a channel after each level of the encoder but the first.
    """

    def _module_class(self) -> Any:
        return torch_layer(self).UNetModule


class SegNet(_ConvolutionalNet):
    """SegNet (Badrinarayanan et al., 2017): the decoder unpools to where the maxima were.

    It passes only those positions across, no features. The parameters are those of ``UNet``.
    """

    def _module_class(self) -> Any:
        return torch_layer(self).SegNetModule


@dataclass(kw_only=True, repr=False, eq=False)
class FCN(_ConvolutionalNet):
    """A fully convolutional net (Long et al., 2015): class scores summed over resolutions.

    It has no decoder. The other parameters are those of ``UNet``.

    Parameters
    ----------
    encoder : str, path or dict, optional
        A pretrained encoder for 2-D images; see ``model`` in ``PretrainedFeatures``. It replaces
        ``depth``, ``width``, ``block``, ``norm`` and ``dropout``. The fitted net holds its weights.
    """

    encoder: str | os.PathLike[str] | dict[str, Any] | None = None

    def _module_class(self) -> Any:
        layer = torch_layer(self)
        return layer.BackboneFCNModule if "config" in self.module_params_ else layer.FCNModule

    def _module_params(self) -> dict[str, Any]:
        if self.encoder is None:
            return super()._module_params()
        if self.ndim_ != 2:
            raise ValueError(
                "A pretrained encoder reads 2-D images. For volumes, leave encoder=None, or put "
                "PretrainedFeatures before the net."
            )
        return {"config": torch_layer(self).backbone_config(self.encoder, None)}

    def _load_pretrained(self, module: Any) -> None:
        if self.encoder is not None:
            module.encoder.load_pretrained(self.encoder)
