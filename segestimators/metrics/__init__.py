"""Scores that compare lists of label maps."""

from ._evaluate import DEFAULT_METRICS, evaluate, name_images
from ._instances import instance_f1, match_objects
from ._names import (
    Metric,
    dice_scorer,
    get_metric,
    get_metric_names,
    get_scorer,
    hausdorff_scorer,
    hd95_scorer,
    instance_f1_scorer,
    iou_scorer,
    mean_surface_distance_scorer,
    precision_scorer,
    recall_scorer,
    surface_dice_scorer,
    volume_error_scorer,
)
from ._overlap import dice_score, iou_score, precision_score, recall_score, volume_error
from ._surface import hausdorff_distance, mean_surface_distance, surface_dice

__all__ = [
    "DEFAULT_METRICS",
    "Metric",
    "dice_score",
    "dice_scorer",
    "evaluate",
    "get_metric",
    "get_metric_names",
    "get_scorer",
    "hausdorff_distance",
    "hausdorff_scorer",
    "hd95_scorer",
    "instance_f1",
    "instance_f1_scorer",
    "iou_score",
    "iou_scorer",
    "match_objects",
    "mean_surface_distance",
    "mean_surface_distance_scorer",
    "name_images",
    "precision_score",
    "precision_scorer",
    "recall_score",
    "recall_scorer",
    "surface_dice",
    "surface_dice_scorer",
    "volume_error",
    "volume_error_scorer",
]
