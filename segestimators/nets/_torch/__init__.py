"""All that needs torch. Reach it through ``torch_layer``, so that importing the nets is light."""

from .backbones import Backbone, BackboneFCNModule, backbone_config
from .batches import PatchBatches
from .checkpoints import Checkpoint, describe_layers
from .devices import Device, seeded
from .losses import DiceCrossEntropy, ValidationDice
from .modules import FCNModule, SegNetModule, UNetModule
from .schedule import Schedule
from .tables import TableTrainer
from .training import train
from .weights import build_module, freeze, restore, start_from_prior, transfer, weights_of
from .windows import slide

__all__ = [
    "Backbone",
    "BackboneFCNModule",
    "Checkpoint",
    "Device",
    "DiceCrossEntropy",
    "FCNModule",
    "PatchBatches",
    "Schedule",
    "SegNetModule",
    "TableTrainer",
    "UNetModule",
    "ValidationDice",
    "backbone_config",
    "build_module",
    "describe_layers",
    "freeze",
    "restore",
    "seeded",
    "slide",
    "start_from_prior",
    "train",
    "transfer",
    "weights_of",
]
