"""Label each voxel by the seed that a random walk from it most likely reaches first."""

import warnings
from numbers import Integral

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from .._runtime.parameters import check_number
from ..core import NO_LABEL, BaseMap, ProbabilityMap
from ._colours import Colours
from ._contrast import divide_by_length
from ._dirichlet import Dirichlet, check_fits
from ._edges import GridEdges
from ._seeds import BaseSeededSegmenter, encode_seeds, seed_islands, warn_of_lone_label

# Added to every weight, so that no region is cut off and float64 still resolves the weakest edge.
FLOOR = 1e-10


class RandomWalker(BaseSeededSegmenter):
    """Give the probability that a random walk from each voxel reaches each label's seeds first.

    The walk steps along the axes with weight ``(exp(-beta * Δ²) + 1e-10) / h²``. ``Δ`` is the step
    in colour, or in features after a feature step, over the image's root-mean-square step
    (padding and outliers aside), and ``h`` is its length in the finest spacing. Ties go to the
    smallest label. A part of the mask that holds no seed takes the label of the nearest one.

    Parameters
    ----------
    beta : float, default=10.0
        How strongly edges stop the walk. Zero ignores the image.
    denoising_steps : int, default=6
        Sweeps of edge-preserving diffusion before ``Δ`` is measured. Zero takes the raw steps.
    prior_weight : float, default=0.1
        After a step that gives probabilities, the weight with which the walk ends at each voxel
        and draws its label from them. Seeds are then optional. Priors are averaged over about
        ``1 / sqrt(prior_weight)`` voxels.
    tol : float, default=1e-3
        The largest error to allow in any probability.
    max_iter : int, default=200
        Iterations for each label. If they do not suffice, a ``ConvergenceWarning`` says so.
    n_jobs : int, default=None
        How many images ``predict`` segments at a time.

    Attributes
    ----------
    classes_ : ndarray
        The labels among the seeds seen in ``fit``. A map has these classes and its own image's.

    References
    ----------
    Grady, "Random walks for image segmentation", IEEE TPAMI 28(11), 2006.

    Examples
    --------
    >>> from segestimators import Image
    >>> X = [Image(np.ones((1, 5)), seeds=[[3, -1, -1, -1, 7]])]
    >>> RandomWalker().fit(X).predict_proba(X)[0].probability(7).tolist()
    [[0.0, 0.25, 0.5, 0.75, 1.0]]
    """

    def __init__(
        self,
        beta: float = 10.0,
        *,
        denoising_steps: int = 6,
        prior_weight: float = 0.1,
        tol: float = 1e-3,
        max_iter: int = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.beta = beta
        self.denoising_steps = denoising_steps
        self.prior_weight = prior_weight
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_number(self.beta, "beta")
        check_scalar(self.denoising_steps, "denoising_steps", Integral, min_val=0)
        check_number(self.prior_weight, "prior_weight", inclusive=False)
        check_number(self.tol, "tol", inclusive=False, most=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)

    def _edges(self, sample: BaseMap) -> GridEdges:
        edges = Colours(sample).contrast(self.denoising_steps)
        for _, weights in edges:
            weights *= -self.beta
            np.maximum(weights, -60, out=weights)  # subnormal numbers are slow
            np.exp(weights, out=weights)
            weights += FLOOR
        return divide_by_length(edges, sample.spacing, sample.mask, power=2)

    def _probabilities(self, image: BaseMap) -> ProbabilityMap:
        prior = image.compute() if isinstance(image, ProbabilityMap) else None
        classes, codes = encode_seeds(prior or image)
        check_fits(image.shape, classes.size)
        if prior is None:
            warn_of_lone_label(classes, image)
            codes = seed_islands(codes, image)
        free = codes == NO_LABEL if image.mask is None else (codes == NO_LABEL) & image.mask
        problem = Dirichlet(self._edges(image), codes, free, self.prior_weight if prior else 0.0)
        table, error = problem.solve(
            classes.size,
            None if prior is None else lambda code: prior.probability(classes[code]),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        if not error <= self.tol:
            warnings.warn(
                f"RandomWalker did not converge on {image.name}: probabilities may be off by "
                f"{min(error, 1):.2g}, and tol is {self.tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._widen(table, classes, image)
