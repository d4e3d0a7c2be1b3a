"""Dice plus cross-entropy, over the labelled voxels only."""

from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from torch import nn

from ...core import NO_LABEL


def _by_class(codes: torch.Tensor, values: torch.Tensor, n_classes: int) -> torch.Tensor:
    """Sum ``values`` by class, without the one-hot array that many classes would make huge."""
    # One running sum over a whole batch would drift in float32, and serialise a GPU.
    rows = codes.flatten(0, 1).flatten(1)
    sums = values.new_zeros(len(rows), n_classes).scatter_add(1, rows, values.reshape(rows.shape))
    return sums.sum(dim=0)


class DiceCrossEntropy(nn.Module):
    """Cross-entropy, plus one minus the mean soft Dice of the batch's foreground classes."""

    def __init__(self, is_foreground: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("is_foreground", torch.tensor(is_foreground))

    def forward(self, logits: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        n_classes = len(self.is_foreground)
        expected = (len(codes), n_classes, *codes.shape[1:])
        if logits.shape != expected:
            raise ValueError(
                f"The module returned shape {tuple(logits.shape)}, not {expected}. It must keep "
                "the patch's size, and take the number of classes as out_channels."
            )
        labelled = (codes != NO_LABEL).flatten(1)[:, None].float()
        codes = codes.clamp_min(0)
        log_probabilities = logits.flatten(2).log_softmax(dim=1)
        log_truth = log_probabilities.gather(1, codes.flatten(1)[:, None])
        entropy = -(log_truth * labelled).sum() / labelled.sum().clamp_min(1)

        true = _by_class(codes, labelled, n_classes)
        shared = _by_class(codes, log_truth.exp() * labelled, n_classes)
        predicted = (log_probabilities.exp() * labelled).sum(dim=(0, 2))
        dice = (2 * shared + 1) / (true + predicted + 1)
        scored = self.is_foreground & (true > 0)
        return entropy + ((1 - dice) * scored).sum() / scored.sum().clamp_min(1)


class ValidationDice(Callback):
    """Records ``valid_dice``: the foreground classes' mean Dice over all validation patches."""

    def on_epoch_begin(self, net: Any, **_: Any) -> None:
        self.counts_: Any = None

    def on_batch_end(self, net: Any, batch: Any, training: bool, y_pred: Any, **_: Any) -> None:
        if not training:
            labelled = batch[1] != NO_LABEL
            truth, guess = batch[1][labelled], y_pred.argmax(dim=1)[labelled]
            parts = truth[truth == guess], torch.cat([truth, guess])
            counts = torch.stack([part.bincount(minlength=y_pred.shape[1]) for part in parts])
            self.counts_ = counts if self.counts_ is None else self.counts_ + counts

    def on_epoch_end(self, net: Any, **_: Any) -> None:
        if self.counts_ is not None:
            shared, total = self.counts_[:, net.criterion_.is_foreground & (self.counts_[1] > 0)]
            net.history.record("valid_dice", (2 * shared / total).mean().nan_to_num(1).item())
