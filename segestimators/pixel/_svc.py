"""A support vector machine that is fast enough for whole images."""

from typing import Any, Literal

import numpy as np
from sklearn import svm
from threadpoolctl import threadpool_limits

from .._runtime.parameters import check_choice
from .._runtime.threads import map_threads, split_range
from ._classifier import BasePixelClassifier
from ._kernel_sums import KERNELS, KernelSums
from ._pairwise import Calibration, approximate_sums, decision_sums
from ._sampling import Pixels
from ._scaling import Scaling

SCREEN_VECTORS = (96, 480)
SCREEN_TOLERANCE = 0.1  # how far screening may move a probability
SCREEN_EXCEPTIONS = 0.001  # the share of held-out voxels that it may move further
SCREEN_MIN_PIXELS = 4000  # fewer held-out voxels cannot vouch for the approximation
MAX_CLASSES = 32


class SVC(BasePixelClassifier):
    """Label each voxel of a ``FeatureMap`` with a support vector machine.

    scikit-learn trains it on a sample of the labelled voxels. Other voxels calibrate its
    probabilities, and the predicted label is always their argmax. Its cost grows with the square
    of the number of classes, so beyond 32 use ``PixelClassifier``.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, max_iter
        As in ``sklearn.svm.SVC``, on the scaled features. ``kernel`` is "rbf", "linear", "poly"
        or "sigmoid".
    class_weight : "dice", "balanced", dict or None, default="dice"
        Factors on the calibrated probabilities; see ``PixelClassifier``.
    n_samples : int, default=32_000
        About how many voxels to train on. Training time grows with its square.
    scaling : "auto", "learnt" or "standard", default="auto"
        "learnt" compresses long tails, stretches the directions that tell classes apart and drops
        the others. "standard" gives each channel zero mean and unit variance. "auto" is "learnt"
        unless some channels are an earlier step's probabilities.
    screening : bool, default=True
        Skip the full kernel sum at voxels of which a short approximation is sure. The bar is set
        in ``fit`` so that no held-out voxel changes its label, and at most one in a thousand
        changes a probability by over 0.1.
    random_state : int, RandomState or None, default=0
    memory : str, path or joblib.Memory, optional
        Caches fits and each image's result; see ``PixelClassifier``.
    n_jobs : int, optional
        Images to predict at once.

    Attributes
    ----------
    svc_ : sklearn.svm.SVC
        Fitted on the points that ``scaling_`` gives, with indices into ``classes_`` as labels.
    classes_, class_weight_ : arrays with one entry per label
    channel_names_ : tuple of str
    """

    def __init__(
        self,
        *,
        C: float = 3.0,
        kernel: Literal["rbf", "linear", "poly", "sigmoid"] = "rbf",
        degree: int = 3,
        gamma: float | Literal["scale", "auto"] = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        class_weight: Any = "dice",
        n_samples: int = 32_000,
        scaling: Literal["auto", "learnt", "standard"] = "auto",
        screening: bool = True,
        random_state: Any = 0,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_samples = n_samples
        self.scaling = scaling
        self.screening = screening
        self.random_state = random_state
        self.memory = memory
        self.n_jobs = n_jobs

    def _fit(self, images: Any, labels: Any) -> None:
        check_choice(self.kernel, "kernel", KERNELS)
        if self.scaling not in ("auto", "learnt", "standard"):
            raise ValueError(
                f"scaling must be 'auto', 'learnt' or 'standard', got {self.scaling!r}."
            )
        with threadpool_limits(1, user_api="blas"):  # its rounding depends on the thread count
            super()._fit(images, labels)

    def _learn(self, training: Pixels, held_out: Pixels, rng: np.random.Generator) -> None:
        n_classes = len(self.classes_)
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"y has {n_classes} labels, and SVC handles up to {MAX_CLASSES}. If they number "
                "objects, merge them into classes (y > 0); otherwise use PixelClassifier."
            )
        # Probabilities would take all the weight, from the very channels that could correct them.
        corrects = any("probability_" in name for name in self.channel_names_)
        is_learnt = self.scaling == "learnt" or (self.scaling == "auto" and not corrects)
        self.scaling_ = Scaling.learnt(training, rng) if is_learnt else Scaling.standard(training)
        self.svc_ = self._train(self.scaling_(training.features).T.astype(float), training.codes)
        self.sums_ = decision_sums(self.svc_)

        points = self.scaling_(held_out.features)
        chunks = split_range(points.shape[1], 4096)
        decisions = np.hstack(map_threads(lambda chunk: self.sums_(points[:, chunk]), chunks))
        self.calibration_ = Calibration.fit(decisions, held_out.codes, n_classes)
        self._fit_correction(self.calibration_(decisions), held_out.counts(), held_out)

        can_screen = self.kernel != "linear" and len(held_out.codes) >= SCREEN_MIN_PIXELS
        self.screens_ = [
            self._fit_screen(n_vectors, points, decisions)
            for n_vectors in SCREEN_VECTORS
            if self.screening and can_screen and 2 * n_vectors < len(self.svc_.support_)
        ]

    def _train(self, points: np.ndarray, codes: np.ndarray) -> svm.SVC:
        names = ("C", "kernel", "degree", "coef0", "shrinking", "tol", "cache_size", "max_iter")
        named = {"auto": 1 / points.shape[1], "scale": 1 / (points.shape[1] * points.var() or 1)}
        gamma = named.get(self.gamma, self.gamma) if isinstance(self.gamma, str) else self.gamma
        settings = {name: getattr(self, name) for name in names}
        return svm.SVC(gamma=gamma, decision_function_shape="ovo", **settings).fit(points, codes)

    def _fit_screen(
        self, n_vectors: int, points: np.ndarray, decisions: np.ndarray
    ) -> tuple[KernelSums, float]:
        """Return a short approximation, and the lead beyond which it is trusted."""
        table = points.T[::3].astype(float)
        centres = self.svc_.support_vectors_
        centres = centres[np.linspace(0, len(centres) - 1, n_vectors * 2 // 3).astype(int)]
        centres = np.vstack([centres, table[: n_vectors // 3]])
        screen = approximate_sums(self.svc_, centres, table, decisions.T[::3])
        rough, exact = self._from_decisions(screen(points)), self._from_decisions(decisions)
        lead = _lead(rough)
        is_off = np.abs(rough - exact).max(axis=1) > SCREEN_TOLERANCE
        is_wrong = rough.argmax(axis=1) != exact.argmax(axis=1)
        bar = np.quantile(np.where(is_off, lead, 0), 1 - SCREEN_EXCEPTIONS)
        return screen, float(max(bar, lead[is_wrong].max(initial=2 * SCREEN_TOLERANCE)))

    def _from_decisions(self, decisions: np.ndarray) -> np.ndarray:
        return self._corrected(self.calibration_(decisions))

    def _classify(self, table: np.ndarray) -> np.ndarray:
        return self._cascade(self.scaling_(table), self.screens_)

    def _cascade(self, points: np.ndarray, screens: list[tuple[KernelSums, float]]) -> np.ndarray:
        if not screens:
            return self._from_decisions(self.sums_(points))
        (screen, bar), *finer = screens
        probabilities = self._from_decisions(screen(points))
        unsure = np.flatnonzero(_lead(probabilities) <= bar)
        probabilities[unsure] = self._cascade(points.take(unsure, axis=1), finer)
        return probabilities


def _lead(probabilities: np.ndarray) -> np.ndarray:
    """Return how far each row's likeliest class is ahead of all the others together."""
    return 2 * probabilities.max(axis=1) - 1
