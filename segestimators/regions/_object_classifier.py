"""Label whole objects with a tabular classifier."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import check_scalar

from .._runtime.seeds import generator, seeded_clone
from ..core import NO_LABEL, BaseSegmenter, LabelMap, read_sample
from ..preprocessing import fit_moments, standardize
from ._labeling import Runs
from ._object_features import GRIDS, expand_features, object_features
from ._objects import Objects

MASK_PIECES_PER_LABEL = 2  # fewer may be objects of which a few were drawn in two parts
_NUMBER_THEM = "Put ConnectedComponents or Watershed before ObjectClassifier."


class ObjectClassifier(BaseSegmenter):
    """Give each object of a label map one class, with any scikit-learn classifier.

    Put it after ``ConnectedComponents`` or ``Watershed``. ``y`` holds a class for each voxel, and
    an object trains with the class that covers most of it (on a tie, the lowest). Voxels of -1
    do not count, so one marked voxel labels an object, and unmarked objects are left out. Objects
    that lie mostly on 0 teach the classifier what to erase.

    Parameters
    ----------
    classifier : scikit-learn classifier
        Cloned in ``fit``. Tune it as ``classifier__<parameter>``.
    features : str or sequence of str, default="measurements"
        - "measurements": size, shape and intensity, none of which depends on place or rotation;
        - any one measurement of ``measure_objects``, such as "elongation" or "centroid";
        - "zoning": the share that the object fills of each block of a grid;
        - "pixels": the mean intensity in each block, which is the object's picture resized.

        The grid covers the smallest square or cube around the object's box, so it keeps
        proportions and drops size.
    grid_size : int, default=8
        Blocks along each axis, for "zoning" and "pixels".
    normalize : "image", "dataset" or None, default="image"
        How intensities are scaled first; see ``IntensityNormalizer``.
    random_state : int, RandomState or None, default=0
        Seeds the classifier if its own ``random_state`` is None.
    n_jobs : int, optional
        Images to predict at once.

    Attributes
    ----------
    classifier_ : the fitted classifier. Its classes are indices into ``classes_``.
    classes_ : array
        The classes of the training objects.
    connected_ : bool
        Whether each training object was one piece. If so, maps whose labels average two pieces or
        more are refused, as masks whose objects have not been numbered.
    feature_names_ : tuple of str
        The columns that the classifier sees.
    centre_, spread_ : arrays with one entry per column
        They standardise the columns. The blocks of one grid share a spread.

    Examples
    --------
    >>> objects = np.array([[1, 0, 2, 2, 2, 0, 3]])
    >>> marks = np.array([[5, -1, -1, 9, -1, -1, -1]])
    >>> model = ObjectClassifier(KNeighborsClassifier(1), features="size").fit([objects], [marks])
    >>> np.asarray(model.predict([objects])[0]).tolist()
    [[5, 0, 9, 9, 9, 0, 5]]
    """

    input_kinds = (LabelMap,)
    requires_y = True

    def __init__(
        self,
        classifier: Any,
        *,
        features: str | Sequence[str] = "measurements",
        grid_size: int = 8,
        normalize: Literal["image", "dataset"] | None = "image",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.features = features
        self.grid_size = grid_size
        self.normalize = normalize
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def conformance_example(cls) -> Self:
        return cls(KNeighborsClassifier(1), features=["size", "intensity"])

    def _fit(self, images: Any, labels: Any) -> None:
        if isinstance(self.classifier, type) or not (
            hasattr(self.classifier, "fit") and is_classifier(self.classifier)
        ):
            raise TypeError(
                "classifier must be an instance of a scikit-learn classifier, such as "
                f"KNeighborsClassifier(), got {self.classifier!r}."
            )
        check_scalar(self.grid_size, "grid_size", Integral, min_val=1, max_val=128)
        has_images = all(sample.source is not None for sample in images.items)
        self.features_ = expand_features(self.features, self.ndim_, has_images=has_images)
        sources = (read_sample(sample.source) for sample in images.items)
        self.moments_ = fit_moments(sources, self.normalize) if has_images else None

        tables, targets, self.connected_ = [], [], True
        for sample, truth in zip(images, labels, strict=True):
            objects = Objects(np.asarray(sample))
            classes = _commonest_classes(objects, truth)
            pieces = Runs.of(objects.labels, sample.ndim)
            self.connected_ &= pieces.n_components == len(objects)
            if len(objects) == 1 and pieces.n_components > 1:
                _check_one_class(Objects(pieces.paint()), truth, sample)
            table = self._describe(objects, sample)
            tables.append(table.to_numpy()[classes != NO_LABEL])
            targets.append(classes[classes != NO_LABEL])
        self.feature_names_ = tuple(table.columns)
        self.classes_, codes = np.unique(np.concatenate(targets), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                f"The {len(codes)} labelled training objects have the classes "
                f"{self.classes_.tolist()}, and two are needed. Put ConnectedComponents before "
                "ObjectClassifier, and mark voxels of unknown class with -1 rather than 0."
            )
        rows = np.concatenate(tables)
        self.centre_, self.spread_ = rows.mean(axis=0), _spreads(rows, self.feature_names_)
        classifier = seeded_clone(self.classifier, generator(self.random_state))
        self.classifier_ = classifier.fit(self._scaled(rows), codes)

    def _describe(self, objects: Objects, sample: LabelMap) -> pd.DataFrame:
        channels = None
        if {"intensity", "pixels"} & set(self.features_):
            if sample.source is None:
                raise ValueError(
                    f"{sample.name} has no image, but the features include intensities. "
                    "Make it with LabelMap(labels, like=image)."
                )
            channels = standardize(sample.source, self.moments_)
        return object_features(objects, sample.grid, channels, self.features_, self.grid_size)

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.centre_) / self.spread_

    def _segment(self, sample: LabelMap) -> np.ndarray:
        objects = Objects(np.asarray(sample))
        classes = self._classify(objects, sample, probabilities=False)["class"].to_numpy()
        return np.append(classes, 0)[objects.codes]  # the spare last entry answers for -1

    def classify_objects(self, X: Any) -> list[pd.DataFrame]:
        """Return a table for each label map, indexed like that of ``measure_objects``.

        Its columns are "class" and, if the classifier has them, "probability_<class>".
        """
        return [
            self._classify(Objects(np.asarray(sample)), sample, probabilities=True)
            for sample in map(read_sample, self._check(X, copy=False))
        ]

    def _classify(self, objects: Objects, sample: LabelMap, *, probabilities: bool) -> pd.DataFrame:
        if self.connected_:
            n_pieces = Runs.of(objects.labels, sample.ndim).n_components
            if n_pieces >= MASK_PIECES_PER_LABEL * max(len(objects), 1):
                raise ValueError(
                    f"{sample.name} has {len(objects)} label(s) in {n_pieces} separate pieces, but "
                    f"each training object was one piece. {_NUMBER_THEM}"
                )
        rows = self._scaled(self._describe(objects, sample).to_numpy())
        codes = self.classifier_.predict(rows) if len(rows) else []
        table = {"class": self.classes_[np.asarray(codes, int)]}
        if probabilities and hasattr(self.classifier_, "predict_proba"):
            empty = np.zeros((0, len(self.classes_)))
            shares = self.classifier_.predict_proba(rows) if len(rows) else empty
            table |= {f"probability_{c}": p for c, p in zip(self.classes_, shares.T, strict=True)}
        return pd.DataFrame(table, index=pd.Index(objects.ids, name="label"))


def _commonest_classes(objects: Objects, truth: np.ndarray) -> np.ndarray:
    """Return the class that covers most of each object, or -1 if none of it is labelled."""
    known = (objects.codes >= 0) & (truth != NO_LABEL)
    pairs = pd.DataFrame({"object": objects.codes[known], "class": truth[known]})
    votes = pairs.groupby(["object", "class"]).size().sort_values(ascending=False, kind="stable")
    winners = votes.index.to_frame(index=False).drop_duplicates("object")
    classes = np.full(len(objects), NO_LABEL, np.int64)
    classes[winners["object"]] = winners["class"]
    return classes


def _check_one_class(pieces: Objects, truth: np.ndarray, sample: LabelMap) -> None:
    """Refuse a mask of many objects, which would train as one."""
    classes = np.unique(_commonest_classes(pieces, truth))
    if len(classes := classes[classes > 0]) > 1:
        raise ValueError(
            f"{sample.name} has one label, and so one object, but its {len(pieces)} separate "
            f"pieces have the classes {classes.tolist()}. {_NUMBER_THEM}"
        )


def _spreads(rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    variances = rows.var(axis=0)
    for grid in GRIDS:
        # Scaled one by one, corners that are nearly always empty would outweigh the rest.
        if (blocks := np.char.startswith(names, grid)).any():
            variances[blocks] = variances[blocks].mean()
    is_constant = variances <= 1e-12 * np.maximum(np.mean(rows**2, axis=0), 1e-12)
    return np.where(is_constant, 1.0, np.sqrt(variances))
