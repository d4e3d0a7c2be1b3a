"""Turn class probabilities into labels whose borders follow the image."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from .._runtime.parameters import check_number
from ..core import (
    NO_LABEL,
    BaseSegmenter,
    Overlap,
    ProbabilityMap,
    count_overlaps,
    encode_labels,
    macro_average,
)
from . import _moves
from ._contrast import contrast_edges
from ._data_costs import costs_from_probabilities
from ._edges import neighbour_steps
from ._label_costs import check_capacity, check_label_costs, check_method
from ._seeds import encode_seeds
from ._solvers import get_solver

STRENGTHS = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
STRENGTH_WITHOUT_LABELS = 0.5
DICE_MARGIN = 0.005
# The search reads training maps, which may be costly, until it reaches either limit.
TUNING_IMAGES, TUNING_VOXELS = 8, 1_500_000


class GraphCutRefiner(BaseSegmenter):
    """Smooth a probability map into labels, with borders drawn to the image's edges.

    Minimises ``-log p`` summed over voxels, plus ``smoothness * w(p, q) * label_costs[l(p),
    l(q)]`` summed over neighbours, where ``w = exp(-|f(p) - f(q)|² / 2σ²) / |p - q|`` and ``f``
    is the map's source image. The minimum is exact for two classes. Seeds keep their labels, and
    elsewhere a class of probability zero is never chosen.

    Parameters
    ----------
    smoothness : float or "auto", default="auto"
        The cost of a border between two neighbours of equal intensity, against ``-log p``. Zero
        returns the likeliest labels. "auto" takes the weakest strength, zero included, whose Dice
        on a few training images is close to the best; without ``y`` it takes 0.5.
    sigma : float, default=1.0
        The intensity step that counts as an edge, in units of each image's root-mean-square step
        between neighbours. ``np.inf`` ignores the image.
    diagonal : bool, default=False
        Join each voxel to 8 neighbours instead of 4 in 2-D, and to 26 instead of 6 in 3-D.
    label_costs : symmetric array of shape (n_classes, n_classes), default=None
        The relative cost of a border between two classes, in increasing order of label. None
        charges 1 for any two different classes.
    method : {"expansion", "swap"}, default="expansion"
        The moves for more than two classes. Expansion needs ``label_costs`` to be a metric.
    solver : {"grid", "pymaxflow"}, default="grid"
        Our Boykov-Kolmogorov solver for grids, or PyMaxflow (the ``[maxflow]`` extra).
    n_jobs : int, default=None
        How many images ``predict`` refines at a time.

    Attributes
    ----------
    smoothness_ : float
        The strength in use.
    smoothness_scores_ : dict
        The mean training Dice of each strength that "auto" tried; otherwise empty.

    See Also
    --------
    minimize_energy : The same optimiser, for costs given as arrays.

    References
    ----------
    Boykov and Funka-Lea, "Graph cuts and efficient N-D image segmentation", IJCV 70(2), 2006.

    Examples
    --------
    >>> p = np.array([[0.1, 0.6, 0.1, 0.9, 0.9]])
    >>> soft = [ProbabilityMap(np.stack([1 - p, p], axis=-1))]
    >>> np.asarray(GraphCutRefiner(smoothness=1).fit(soft).predict(soft)[0]).tolist()
    [[0, 0, 0, 1, 1]]
    """

    input_kinds = (ProbabilityMap,)

    def __init__(
        self,
        smoothness: float | str = "auto",
        *,
        sigma: float = 1.0,
        diagonal: bool = False,
        label_costs: ArrayLike | None = None,
        method: str = "expansion",
        solver: str = "grid",
        n_jobs: int | None = None,
    ) -> None:
        self.smoothness = smoothness
        self.sigma = sigma
        self.diagonal = diagonal
        self.label_costs = label_costs
        self.method = method
        self.solver = solver
        self.n_jobs = n_jobs

    def _fit(self, images: Any, labels: Any) -> None:
        self._check_parameters()
        self.smoothness_scores_: dict[float, float] = {}
        if self.smoothness != "auto":
            self.smoothness_ = float(self.smoothness)
            return
        unit = 1.0 if self.label_costs is None else _typical_border_cost(self.label_costs)
        self.smoothness_ = STRENGTH_WITHOUT_LABELS / unit
        if labels is not None and (examples := list(_tuning_examples(images, labels))):
            scores = self._try_strengths(examples, [strength / unit for strength in STRENGTHS])
            self.smoothness_scores_ = scores
            self.smoothness_ = _cautious_choice(scores)

    def _check_parameters(self) -> None:
        strength: Any = self.smoothness
        is_number = isinstance(strength, Real) and 0 <= float(strength) < math.inf
        if not (is_number or (isinstance(strength, str) and strength == "auto")):
            raise ValueError(f'smoothness must be "auto" or a number >= 0, not {strength!r}.')
        check_number(self.sigma, "sigma", most=math.inf, inclusive=False)
        check_scalar(self.diagonal, "diagonal", (bool, np.bool_))
        check_method(self.method)
        get_solver(self.solver)
        if self.label_costs is not None:
            costs = self._pairwise(len(np.atleast_1d(self.label_costs)))
            if not np.allclose(costs, costs.T):
                raise ValueError(
                    "label_costs must be symmetric, or labels would depend on the direction in "
                    "which a file stores its axes. Average it with its transpose."
                )

    def _pairwise(self, n_classes: int) -> NDArray:
        if self.label_costs is None:
            return 1 - np.eye(n_classes)
        return check_label_costs(self.label_costs, n_classes, self.method, name="label_costs")

    def _try_strengths(self, examples: list, strengths: list[float]) -> dict[float, float]:
        maps, truths = zip(*examples, strict=True)
        scores: dict[float, float] = {}
        for strength in strengths:
            guesses = [self._refine(probabilities, strength) for probabilities in maps]
            scores[strength] = macro_average(Overlap.dice, count_overlaps(truths, guesses))
            # Strong smoothing is slow, and Dice seldom recovers once it has fallen twice.
            if max(list(scores.values())[-2:]) < max(scores.values()):
                break
        return scores

    def _segment(self, image: ProbabilityMap) -> NDArray:
        return self._refine(image.compute(), self.smoothness_)

    def _refine(self, probabilities: ProbabilityMap, smoothness: float) -> NDArray:
        classes = probabilities.classes
        pairwise = smoothness * self._pairwise(len(classes))
        codes = _starting_codes(probabilities)
        if smoothness > 0:
            solver = get_solver(self.solver)
            n_steps = len(neighbour_steps(probabilities.ndim, diagonal=self.diagonal))
            move_bytes = _moves.estimate_bytes(codes.size, codes.size)
            solver.check_fits(probabilities.shape, n_steps, other_bytes=move_bytes)
            edges = contrast_edges(probabilities, sigma=self.sigma, diagonal=self.diagonal)
            check_capacity(edges, pairwise)
            # A label that costs more than all of a voxel's borders is in no minimum.
            leeway = edges.degrees() * float(np.ptp(pairwise))
            if probabilities.seeds is not None:
                leeway[probabilities.seeds.ravel() != NO_LABEL] = 0
            data = costs_from_probabilities(probabilities, codes.ravel(), leeway)
            del leeway
            codes = _moves.minimize_by_moves(
                data, edges, pairwise, method=self.method, solver=solver
            )
        return classes[codes]


def _starting_codes(probabilities: ProbabilityMap) -> NDArray[np.uint16]:
    """Give the index of each voxel's seed if it has one, and else of its likeliest class."""
    labels = np.asarray(probabilities.argmax())
    if probabilities.seeds is not None:
        classes, codes = encode_seeds(probabilities)
        labels = np.where(codes == NO_LABEL, labels, classes[codes])
    # Only masked voxels can hold a label that is no class, and they are zeroed later.
    return np.maximum(encode_labels(labels, probabilities.classes)[1], 0).astype(np.uint16)


def _cautious_choice(scores: dict[float, float]) -> float:
    """Take the weakest strength that is near the best and keeps at least half of its gain.

    Training maps are more confident than later ones, so they bear more smoothing.
    """
    best = max(scores.values())
    margin = min(DICE_MARGIN, (best - scores[0]) / 2)
    return min(strength for strength, score in scores.items() if score >= best - margin)


def _typical_border_cost(label_costs: ArrayLike) -> float:
    costs = np.asarray(label_costs, float)
    borders = costs[costs > costs.min()] - costs.min()
    return float(np.median(borders)) if borders.size else 1.0


def _tuning_examples(images: Any, labels: Any) -> Iterator[tuple[ProbabilityMap, NDArray]]:
    """Compute a few labelled maps from all over the list, which may be sorted by site."""
    stride = max(len(images) // TUNING_IMAGES, 1)
    n_images = n_voxels = 0
    for index in sorted(range(len(images)), key=lambda index: index % stride):
        truth = labels[index]
        if truth.max() != NO_LABEL:
            yield images[index].compute(), truth
            n_images, n_voxels = n_images + 1, n_voxels + truth.size
        if n_images == TUNING_IMAGES or n_voxels >= TUNING_VOXELS:
            return
