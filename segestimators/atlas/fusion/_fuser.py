"""The estimator that applies a fusion rule."""

import inspect
import math
from functools import partial
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar

from ..._caching import CachedResultsMixin
from ...core import BaseSegmenter, ProbabilityMap, WarpedAtlases
from ...registry import catalogue
from ._ballot import Ballot, FusionRule


class LabelFuser(CachedResultsMixin, BaseSegmenter):
    """Combine aligned atlases into one segmentation, with probabilities.

    Where the atlases agree, their label has probability 1. Elsewhere the rule chooses among the
    labels that they hold at that voxel. Ties go to the smallest label, and a voxel at which every
    atlas holds -1 is background. ``fit`` learns nothing and reads no atlas.

    Parameters
    ----------
    method : str or FusionRule, default="joint"
        - "majority": one vote per atlas.
        - "global": one weight per atlas, from its squared difference from the target.
        - "local": one weight per atlas and patch, after a search for the best-matching patch.
        - "generative": the semi-local model of Sabuncu et al. (2010).
        - "staple": weights from each atlas's estimated confusion matrix (Warfield et al., 2004).
        - "joint": as "local", but atlases that err alike share a weight (Wang et al., 2013).

        "majority" and "staple" need no intensities. Plugins add other names.
    patch_radius : float, optional
        Half the width of the patches of "local" and "joint", in physical units. By default the
        least that holds 25 of the target's voxels: 3 x 3 x 3, or 5 x 5 in 2-D.
    search_radius : float, optional
        How far along each axis those rules look for a matching patch, in physical units. The
        default is that of ``patch_radius``. Raise both for noisy or loosely aligned images.
    beta : float, optional
        The power to which "global", "local" and "joint" raise errors. Larger values favour the
        best atlases more. By default 1 for "joint", and otherwise 2.
    alpha : float, optional
        The ridge of "joint". Larger values give more even weights. By default, 0.1.
    memory : str, path or joblib.Memory, optional
        Caches each target's result, for searches over later steps.
    n_jobs : int, optional
        Targets to fuse at once in ``predict``. By default one at a time, on all cores.

    Examples
    --------
    >>> import numpy as np
    >>> raters = WarpedAtlases(np.array([[[0, 7, 7]], [[0, 7, 9]], [[7, 7, 9]]]))
    >>> fused = LabelFuser("majority").fit([raters]).predict([raters])
    >>> np.asarray(fused[0]).tolist()
    [[0, 7, 9]]
    """

    input_kinds = (WarpedAtlases,)

    def __init__(
        self,
        method: str | FusionRule = "joint",
        *,
        patch_radius: float | None = None,
        search_radius: float | None = None,
        beta: float | None = None,
        alpha: float | None = None,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.patch_radius = patch_radius
        self.search_radius = search_radius
        self.beta = beta
        self.alpha = alpha
        self.memory = memory
        self.n_jobs = n_jobs

    def _fit(self, images: Any, labels: Any) -> None:
        self._rule()  # reading the samples would register every atlas to every other

    def _probabilities(self, atlases: WarpedAtlases) -> ProbabilityMap:
        return Ballot(atlases).decide(self._rule())

    def _rule(self) -> FusionRule:
        """Bind the rule to those settings that it takes and that the user set."""
        rule = catalogue("fusion_rules").resolve(self.method)
        accepted = inspect.signature(rule).parameters
        settings = {}
        for name in ("patch_radius", "search_radius", "beta", "alpha"):
            if (value := getattr(self, name)) is None:
                continue
            zero: Any = "left" if name == "search_radius" else "neither"
            check_scalar(value, name, Real, min_val=0, max_val=math.inf, include_boundaries=zero)
            if math.isnan(value):
                raise ValueError(f"{name} is NaN. Give a number, or None for the default.")
            if name in accepted:
                settings[name] = value
        return partial(rule, **settings)
