"""Neural networks. Torch is imported only by ``fit`` and by prediction."""

from ._architectures import FCN, SegNet, UNet
from ._custom import NetSegmenter
from ._plan import Plan
from ._pretrained_features import PretrainedFeatures
from ._segmenter import BaseNetSegmenter
from .tabular import DeepBeliefNetwork, DeepBoltzmannMachine, StackedAutoencoder

__all__ = [
    "FCN",
    "BaseNetSegmenter",
    "DeepBeliefNetwork",
    "DeepBoltzmannMachine",
    "NetSegmenter",
    "Plan",
    "PretrainedFeatures",
    "SegNet",
    "StackedAutoencoder",
    "UNet",
]
