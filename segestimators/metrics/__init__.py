"""Scores that compare lists of label maps."""

from ._instances import instance_f1, instance_f1_scorer
from ._overlap import dice_score, dice_scorer, iou_score

__all__ = ["dice_score", "dice_scorer", "instance_f1", "instance_f1_scorer", "iou_score"]
