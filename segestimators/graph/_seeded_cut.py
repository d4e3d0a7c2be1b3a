"""Cut out objects by the colours under a few strokes."""

import math
from numbers import Integral

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.utils import check_scalar

from .._runtime.parameters import check_number
from .._runtime.threads import map_threads
from ..core import NO_LABEL, BaseMap, ProbabilityMap, encode_labels
from . import _moves
from ._appearance import Appearance
from ._colours import Colours
from ._contrast import contrast_edges, count_axes, divide_by_length, step_lengths
from ._edges import neighbour_steps
from ._minimize import minimize_on_edges
from ._paths import shortest_distances
from ._seeds import BaseSeededSegmenter, encode_seeds, fill_from_nearest, warn_of_lone_label
from ._solvers import get_solver

SMOOTHNESS = {2: 15.0, 3: 4.0}
# Strokes miss most of an object's colours, so no colour may speak against a label more than this.
MAX_APPEARANCE_COST = 3.0
FLAT_STEP = 0.05  # the geodesic length of a step over even colour, in root-mean-square steps
DENOISING_STEPS = 6
UNREACHABLE = 1e9
LEAST_PRIOR = 1e-6


class SeededGraphCut(BaseSeededSegmenter):
    """Learn each label's appearance from an image's seeds, and draw borders along its edges.

    Minimises the sum of three costs: each voxel's colour under its label's Gaussian mixture;
    ``locality * log(1 + d)``, where ``d`` is its geodesic distance to that label's seeds; and
    ``smoothness * w(p, q)`` for each border, with ``w`` as in ``GraphCutRefiner``. Seeds keep
    their labels. Each cut is exact for two labels, with ties going to the smaller, and uses
    expansion moves for more. After a feature step, the features stand in for colour.

    After a step that gives probabilities, seeds are optional. ``-log p`` then replaces the
    distances, appearance is first learnt from the likeliest labels, and ``connected`` is ignored.

    Parameters
    ----------
    smoothness : float, default=None
        The cost of a border between two neighbours of equal colour. None takes 15 in 2-D, and 4
        in 3-D, where objects have far more surface for their size.
    locality : float, default=1.5
        The pull of nearby seeds. Zero leaves the choice to appearance alone.
    n_iter : int, default=3
        The most cuts to make. After each, appearance is learnt again from all voxels, as in
        GrabCut; 1 learns it from the seeds only.
    connected : bool, default=True
        Give each piece of an object that holds none of its seeds to its surroundings. Label 0 may
        have such pieces, as background shows through holes. Set False to find unmarked objects.
    n_components : int, default=8
        The most Gaussians for each label. Few seeds get fewer.
    sigma : float, default=1.0
        The step that counts as an edge, in root-mean-square steps between neighbours.
    diagonal : bool, default=False
        Join each voxel to 8 neighbours instead of 4 in 2-D, and to 26 instead of 6 in 3-D.
    prior_weight : float, default=10.0
        The weight of ``-log p`` from an earlier step.
    solver : {"grid", "pymaxflow"}, default="grid"
        Our Boykov-Kolmogorov solver for grids, or PyMaxflow (the ``[maxflow]`` extra).
    n_jobs : int, default=None
        How many images ``predict`` segments at a time.

    Attributes
    ----------
    classes_ : ndarray
        The labels among the seeds seen in ``fit``. Other images may use other labels.

    References
    ----------
    Boykov and Funka-Lea, "Graph cuts and efficient N-D image segmentation", IJCV 70(2), 2006.
    Rother, Kolmogorov and Blake, "GrabCut", SIGGRAPH 2004.

    Examples
    --------
    >>> from segestimators import Image
    >>> X = [Image([[1, 2, 1, 8, 9, 8]], seeds=[[0, -1, -1, -1, -1, 4]])]
    >>> np.asarray(SeededGraphCut().fit(X).predict(X)[0]).tolist()
    [[0, 0, 0, 4, 4, 4]]
    """

    def __init__(
        self,
        smoothness: float | None = None,
        *,
        locality: float = 1.5,
        n_iter: int = 3,
        connected: bool = True,
        n_components: int = 8,
        sigma: float = 1.0,
        diagonal: bool = False,
        prior_weight: float = 10.0,
        solver: str = "grid",
        n_jobs: int | None = None,
    ) -> None:
        self.smoothness = smoothness
        self.locality = locality
        self.n_iter = n_iter
        self.connected = connected
        self.n_components = n_components
        self.sigma = sigma
        self.diagonal = diagonal
        self.prior_weight = prior_weight
        self.solver = solver
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        if self.smoothness is not None:
            check_number(self.smoothness, "smoothness")
        for name in "locality", "prior_weight":
            check_number(getattr(self, name), name)
        for name in "n_iter", "n_components":
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in "connected", "diagonal":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        check_number(self.sigma, "sigma", inclusive=False, most=math.inf)
        get_solver(self.solver)

    def _segment(self, image: BaseMap) -> NDArray:
        sample = image.compute()
        classes, seeds = encode_seeds(sample)
        if classes.size == 1:
            warn_of_lone_label(classes, sample)
            return np.full(sample.shape, classes[0])
        solver, n_entries = get_solver(self.solver), seeds.size * classes.size
        solver.check_fits(
            sample.shape,
            len(neighbour_steps(sample.ndim, diagonal=self.diagonal)),
            other_bytes=8 * n_entries + _moves.estimate_bytes(seeds.size, n_entries),
        )
        colours = Colours(sample)
        placement, codes = self._placement(sample, colours, seeds, classes)
        colours.denoise(1)  # or a few seeds would teach their noise
        appearance = Appearance(colours.scores)
        edges = contrast_edges(
            sample, sigma=self.sigma, diagonal=self.diagonal, typical=colours.typical
        )
        default = SMOOTHNESS[count_axes(sample.shape)]
        smoothness = default if self.smoothness is None else self.smoothness
        pairwise = smoothness * (1 - np.eye(classes.size))
        inside = True if sample.mask is None else sample.mask

        for _ in range(self.n_iter):
            learnt_from = codes
            costs = appearance.costs(
                np.where(inside, codes, NO_LABEL), classes.size, self.n_components
            )
            costs -= costs.min(axis=0)
            np.minimum(costs, MAX_APPEARANCE_COST, out=costs)
            costs += placement
            unary = np.moveaxis(costs, 0, -1)
            codes = minimize_on_edges(unary, edges, pairwise, method="expansion", solver=solver)
            codes = codes.astype(seeds.dtype)
            if self.connected and not isinstance(sample, ProbabilityMap):
                codes = self._drop_strays(codes, seeds, classes, sample)
            if np.array_equal(codes, learnt_from):
                break
        return classes[codes]

    def _placement(
        self, sample: BaseMap, colours: Colours, seeds: NDArray, classes: NDArray
    ) -> tuple[NDArray[np.float32], NDArray]:
        """Give the costs that do not depend on appearance, and the codes to learn that from."""
        costs, codes = np.zeros((classes.size, *sample.shape), np.float32), seeds
        if isinstance(sample, ProbabilityMap):
            for out, label in zip(costs, classes, strict=True):
                out -= self.prior_weight * np.log(
                    np.maximum(sample.probability(label), LEAST_PRIOR)
                )
            _, likeliest = encode_labels(np.asarray(sample.argmax()), classes)
            codes = np.where(seeds == NO_LABEL, likeliest, seeds)
        elif self.locality > 0:
            lengths = colours.contrast(DENOISING_STEPS)
            for (_, weights), length in zip(
                lengths, step_lengths(lengths, sample.spacing), strict=True
            ):
                weights[...] = np.sqrt(weights) + np.float32(FLAT_STEP * length)
            divide_by_length(lengths, sample.spacing, sample.mask, power=0)

            def measure(code: int) -> None:
                distances = shortest_distances(lengths, seeds == code).reshape(sample.shape)
                costs[code] = self.locality * np.log1p(np.minimum(distances, UNREACHABLE))

            map_threads(measure, range(classes.size))
        for code, out in enumerate(costs):
            out[(seeds != code) & (seeds != NO_LABEL)] = np.inf
        return costs, codes

    def _drop_strays(
        self, codes: NDArray, seeds: NDArray, classes: NDArray, sample: BaseMap
    ) -> NDArray:
        inside = np.ones(sample.shape, bool) if sample.mask is None else sample.mask
        touching = np.ones((3,) * sample.ndim, bool)
        kept = np.zeros(sample.shape, bool)
        for code, label in enumerate(classes):
            region = (codes == code) & inside
            if label != 0:
                pieces, n_pieces = ndimage.label(region, touching)
                is_marked = np.zeros(n_pieces + 1, bool)
                is_marked[pieces[seeds == code]] = True
                region = is_marked[pieces]
            kept |= region
        if np.array_equal(kept, inside):
            return codes
        if classes.size == 2 and classes[0] == 0:
            return codes * kept
        return fill_from_nearest(codes, ~kept, sample.spacing)
