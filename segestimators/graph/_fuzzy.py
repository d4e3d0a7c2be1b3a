"""Label each voxel by the seed to which its weakest link is strongest."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from .._runtime.parameters import check_number
from .._runtime.threads import map_threads
from ..core import NO_LABEL, BaseMap, ProbabilityMap
from ._colours import Colours
from ._contrast import divide_by_length, step_lengths
from ._paths import lowest_barriers
from ._seeds import BaseSeededSegmenter, encode_seeds, seed_islands, warn_of_lone_label

TIE_BREAK = 1e-5  # the winner's lead, relative, which must survive float32


class FuzzyConnectedness(BaseSeededSegmenter):
    """Give each voxel the label to whose seeds it is most strongly connected.

    Neighbours along the axes have affinity ``1 / (1 + beta * |Δ|)``, with ``Δ`` as in
    ``RandomWalker``. A path is as strong as its weakest link, and a label as strong as its best
    path. Probabilities are the labels' strengths over their sum; seeds have probability 1.

    Where labels are equally strong, because their paths share the weakest link, a voxel follows
    the label that wins that link (a maximum spanning forest), and among equal links the nearer
    seed. A part of the mask that holds no seed takes the label of the nearest one.

    Parameters
    ----------
    beta : float, default=1.0
        How fast affinity falls. Between seeds alone, any positive value gives the same labels.
    denoising_steps : int, default=6
        Sweeps of edge-preserving diffusion before ``Δ`` is measured. Zero takes the raw steps.
    min_strength : float, default=0.0
        The strength that label 0 has everywhere. Above zero, objects need no background seeds,
        and end where their strength falls to this.
    prior_weight : float, default=3.0
        After a step that gives probabilities, each voxel is also a source of each class. Its
        strength is that probability, with the odds multiplied by this. Seeds are then optional.
    n_jobs : int, default=None
        How many images ``predict`` segments at a time.

    Attributes
    ----------
    classes_ : ndarray
        The labels among the seeds seen in ``fit``. A map has these classes and its own image's.

    References
    ----------
    Udupa and Samarasekera, "Fuzzy connectedness and object definition", Graphical Models and
    Image Processing 58(3), 1996.

    Examples
    --------
    >>> from segestimators import Image
    >>> X = [Image([[0, 1, 2, 3, 9]], seeds=[[4, -1, -1, -1, 5]])]
    >>> np.asarray(FuzzyConnectedness().fit(X).predict(X)[0]).tolist()
    [[4, 4, 4, 4, 5]]
    """

    def __init__(
        self,
        beta: float = 1.0,
        *,
        denoising_steps: int = 6,
        min_strength: float = 0.0,
        prior_weight: float = 3.0,
        n_jobs: int | None = None,
    ) -> None:
        self.beta = beta
        self.denoising_steps = denoising_steps
        self.min_strength = min_strength
        self.prior_weight = prior_weight
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_number(self.beta, "beta", inclusive=False)
        check_scalar(self.denoising_steps, "denoising_steps", Integral, min_val=0)
        check_number(self.min_strength, "min_strength", most=1)
        check_number(self.prior_weight, "prior_weight", inclusive=False)

    def _segment(self, image: BaseMap) -> NDArray:
        paths = _Paths(self, image)
        return paths.classes[paths.winners()].reshape(image.shape)

    def _probabilities(self, image: BaseMap) -> ProbabilityMap:
        paths = _Paths(self, image)
        table = np.stack(map_threads(paths.strength, range(paths.classes.size)))
        table[:, paths.codes != NO_LABEL] = 0
        lead = np.where(table.any(axis=0), table.max(axis=0) * (1 + TIE_BREAK), 1)
        np.put_along_axis(table, paths.winners()[None], lead[None], axis=0)
        return self._widen(table / table.sum(axis=0), paths.classes, image)


class _Paths:
    """One image's links and sources, as barriers: strength is ``1 / (1 + beta * barrier)``."""

    def __init__(self, model: FuzzyConnectedness, sample: BaseMap) -> None:
        self.model = model
        self.prior = sample.compute() if isinstance(sample, ProbabilityMap) else None
        self.classes, codes = encode_seeds(self.prior or sample)
        if model.min_strength > 0 and self.classes[0] != 0:
            self.classes, codes = np.append(0, self.classes), codes + (codes != NO_LABEL)
        if self.prior is None and model.min_strength == 0:
            warn_of_lone_label(self.classes, sample)
            codes = seed_islands(codes, sample)
        self.codes = codes.ravel()

        self.edges = Colours(sample).contrast(model.denoising_steps)
        for _, weights in self.edges:
            np.sqrt(weights, out=weights)
            weights += 1e-20  # zero would mean no edge
        divide_by_length(self.edges, sample.spacing, sample.mask, power=0)
        self.lengths = step_lengths(self.edges, sample.spacing)

    def winners(self) -> NDArray:
        """Give the index of each voxel's label."""
        start, owners = self._start(0), np.zeros(self.codes.size, np.int32)
        for code in range(1, self.classes.size):
            own = self._start(code)
            owners[own < start] = code
            np.minimum(start, own, out=start)
        np.copyto(owners, self.codes, where=self.codes != NO_LABEL)
        return lowest_barriers(self.edges, self.lengths, start, owners)[1]

    def strength(self, code: int) -> NDArray[np.float32]:
        """Give the strength of each voxel's best path to one label."""
        owners = np.zeros(self.codes.size, np.int32)
        barriers, _ = lowest_barriers(self.edges, self.lengths, self._start(code), owners)
        return 1 / (1 + np.float32(self.model.beta) * barriers)

    def _start(self, code: int) -> NDArray[np.float32]:
        label = self.classes[code]
        strength = np.full(self.codes.size, self.model.min_strength * (label == 0), np.float32)
        if self.prior is not None and label in self.prior.classes:
            chance = np.minimum(self.prior.probability(label).ravel(), 1)
            odds = self.model.prior_weight * chance
            np.maximum(strength, odds / (odds + (1 - chance)), out=strength)
        with np.errstate(divide="ignore", over="ignore"):
            barriers = np.maximum((1 / strength - 1) / self.model.beta, 1e-20)  # after any seed
        barriers[self.codes == code] = 0
        return barriers
