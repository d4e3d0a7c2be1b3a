"""Autoencoders, stacked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, check_is_fitted

from ..._runtime.parameters import check_number
from ._base import FLOATS, BaseLayerwiseNet
from ._inference import hidden_means, sigmoid_in_place


@dataclass(eq=False, repr=False, kw_only=True)
class StackedAutoencoder(BaseLayerwiseNet):
    """Learn features of a table by reconstructing its rows, and optionally classify them.

    Each layer learns to reconstruct the one below, and then all learn together to reconstruct
    the data. With one layer it is the plain autoencoder: undercomplete if that is narrower than
    the table, sparse with ``sparsity``. It reaches images through ``PixelTransformer`` and
    ``PixelClassifier``.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(128, 64)
        Logistic units in each layer, lowest first. ``transform`` gives the last.
    visible : "auto", "gaussian" or "bernoulli", default="auto"
        "gaussian" takes any real values, and standardises each column. "bernoulli" takes values
        from 0 to 1 as they are. "auto" chooses it only if every value is 0 or 1.
    whiten : bool, default=True
        Also shrink the strongest correlations among Gaussian columns, or a patch's brightness
        would drown its pattern.
    pretrain_steps : int, optional
        Steps of each stage without labels. By default 20 passes over the rows, within 100 to
        1,000 steps. Zero leaves the weights random.
    fine_tune : bool, default=True
        Let labels change the hidden layers. If False, they train only the softmax layer on top.
    fine_tune_steps : int, optional
        Steps on the labelled rows, with the same default.
    batch_size : int, default=128
    learning_rate : float, default=0.01
        AdamW's peak rate.
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False
        Print the losses.
    sparsity : float, optional
        The mean activity, between 0 and 1, towards which each unit is pulled.
    sparsity_weight : float, default=1
        The factor on that pull, a Kullback-Leibler divergence summed over the units.
    noise : float, default=0.5
        Gaussian noise to remove from the input (Vincent et al., 2010), in standard deviations.

    Attributes
    ----------
    coefs_, intercepts_ : lists of arrays
        The hidden layers. They read ``(X - mean_) / scale_``, times any ``whitening_``.
    decoder_coefs_, decoder_intercepts_ : lists of arrays
        The way back, top layer first.
    visible_ : "gaussian" or "bernoulli"
    classes_, class_coef_, class_intercept_ : arrays
        The softmax layer, if ``fit`` had labels.
    history_ : list of dict
        The ``stage``, ``steps`` and ``train_loss`` as training went.

    Examples
    --------
    >>> StackedAutoencoder((64, 16), sparsity=0.1)
    StackedAutoencoder(hidden_layer_sizes=(64, 16), sparsity=0.1)
    """

    sparsity: float | None = None
    sparsity_weight: float = 1.0
    noise: float = 0.5

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.sparsity is not None:
            check_number(self.sparsity, "sparsity", most=1, inclusive=False)
        check_number(self.sparsity_weight, "sparsity_weight")
        check_number(self.noise, "noise")

    def _pretrain(self, trainer: Any, visible: np.ndarray, n_steps: int) -> tuple[list, list]:
        options = {
            "sparsity": self.sparsity,
            "sparsity_weight": self.sparsity_weight,
            "noise": self.noise,
            "n_steps": n_steps,
        }
        weights: list[np.ndarray] = []
        biases: list[np.ndarray] = []
        below, is_gaussian = visible, self.visible_ == "gaussian"
        for level, size in enumerate(self._sizes()):
            width = below.shape[1]
            pair, offsets = trainer.autoencoder(
                f"layer {level + 1}",
                below,
                [trainer.random_weights(width, size), trainer.random_weights(size, width)],
                None,
                is_gaussian=is_gaussian and level == 0,
                **options,
            )
            weights[level:level], biases[level:level] = pair, offsets  # unrolled around the code
            (below,) = hidden_means(below, pair[:1], offsets[:1])
        if len(weights) > 2:
            weights, biases = trainer.autoencoder(
                "joint", visible, weights, biases, is_gaussian=is_gaussian, **options
            )
        return self._keep_decoder(weights, biases)

    def _keep_decoder(self, weights: list, biases: list) -> tuple[list, list]:
        """Store the second half of the unrolled layers, and return the first."""
        depth = len(weights) // 2
        self.decoder_coefs_, self.decoder_intercepts_ = weights[depth:], biases[depth:]
        return weights[:depth], biases[:depth]

    def _learn_classes(
        self, trainer: Any, visible: np.ndarray, labelled: np.ndarray, codes: np.ndarray
    ) -> None:
        super()._learn_classes(trainer, visible, labelled, codes)
        if self.fine_tune:  # which moved the codes from under the decoder
            unrolled = trainer.autoencoder(
                "decoder",
                visible,
                self.coefs_ + self.decoder_coefs_,
                self.intercepts_ + self.decoder_intercepts_,
                is_gaussian=self.visible_ == "gaussian",
                is_frozen=True,
                n_steps=self._steps(self.fine_tune_steps, len(labelled)),
            )
            self._keep_decoder(*unrolled)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the rows, in their own units, that the top layer's activities describe."""
        check_is_fitted(self, "decoder_coefs_")
        codes = check_array(X, dtype=FLOATS)
        if codes.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but the top layer has {self._n_features_out} "
                "units. Pass the result of transform."
            )
        *weights, last_weight = self.decoder_coefs_
        *biases, last_bias = self.decoder_intercepts_
        lowest = hidden_means(codes, weights, biases)[-1] if weights else codes
        field = lowest @ last_weight + last_bias
        visible = field if self.visible_ == "gaussian" else sigmoid_in_place(field)
        return self._from_visible(visible).astype(codes.dtype, copy=False)
