"""The estimators. MONAI and torch are imported only by ``fit`` and by prediction."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from segestimators.nets import BaseNetSegmenter
from sklearn.utils import check_scalar


# A dataclass writes the explicit __init__ that scikit-learn needs, with inherited parameters.
@dataclass(kw_only=True, repr=False, eq=False)
class SegResNet(BaseNetSegmenter):
    """MONAI's SegResNet (Myronenko, 2018), without its variational branch.

    Each of the ``depth`` levels halves every axis, so prefer ``DynUNet`` for thick slices. The
    other parameters, and the attributes, are those of ``segestimators.NetSegmenter``.

    Parameters
    ----------
    n_blocks : int, default=2
        Residual blocks at each level of the encoder but the first, which has one.
    dropout : float, default=0.0
        The chance of dropping a channel after the first convolution.
    """

    n_blocks: int = 2
    dropout: float = 0.0

    def _module_class(self) -> Any:
        from .modules import build_segresnet

        return build_segresnet

    def _module_params(self) -> dict[str, Any]:
        check_scalar(self.n_blocks, "n_blocks", Integral, min_val=1)
        return {"n_blocks": int(self.n_blocks), "dropout": _checked_dropout(self.dropout)}


@dataclass(kw_only=True, repr=False, eq=False)
class DynUNet(BaseNetSegmenter):
    """MONAI's DynUNet, the net of nnU-Net (Isensee et al., 2021), without deep supervision.

    Its strides and kernel sizes follow the plan, so thick slices are neither halved nor filtered
    across until the other axes have caught up. The other parameters, and the attributes, are
    those of ``segestimators.NetSegmenter``.

    Parameters
    ----------
    residual : bool, default=False
        Put a shortcut around each block of the encoder.
    dropout : float, default=0.0
        The chance of dropping a value after each convolution.
    """

    residual: bool = False
    dropout: float = 0.0

    def _module_class(self) -> Any:
        from .modules import build_dynunet

        return build_dynunet

    def _module_params(self) -> dict[str, Any]:
        check_scalar(self.residual, "residual", bool)
        return {"residual": self.residual, "dropout": _checked_dropout(self.dropout)}


def _checked_dropout(dropout: float) -> float:
    check_scalar(dropout, "dropout", Real, min_val=0, max_val=1, include_boundaries="left")
    return float(dropout)
