"""Image versions of scikit-learn's checks. Each takes an unfitted clone, which it may change."""

import pickle
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.utils import get_tags

from ..core import NO_LABEL, Image, LabelMap, ProbabilityMap, leaf_steps
from ..io import reloaded
from ..metrics import dice_score, dice_scorer
from ._harness import fitted, in_pipeline, make_data, raises, require, require_equal, values

AGREEMENT = 0.98  # the share of voxels that must keep their label when only storage changes
LEAST_DICE = 0.3
ODD_LABELS = np.array([0, 8, 2035, 16777217, 614454277])
CHECKS: list[Callable[[Any], None]] = []


def check(function: Callable[[Any], None]) -> Callable[[Any], None]:
    CHECKS.append(function)
    return function


def _require_maps(results: Any, X: list[Any], kind: type) -> None:
    is_object_array = isinstance(results, np.ndarray) and results.dtype == object
    require(is_object_array and results.shape == (len(X),), "Expected a 1-D object array.")
    for result, image in zip(results, X, strict=True):
        require(isinstance(result, kind), f"Expected {kind.__name__}, got {type(result).__name__}.")
        array = np.asarray(result)
        require(array.shape[: result.ndim] == image.shape, "A result is not on its image's grid.")
        require(np.isfinite(array).all(), "A result holds NaN or infinite values.")


def _require_results(estimator: Any, X: list[Any], y: list[Any]) -> None:
    pipeline = fitted(estimator, X, y)
    _require_maps(pipeline.transform(X), X, leaf_steps(estimator)[-1].output_kind)
    if hasattr(pipeline, "predict"):
        _require_maps(pipeline.predict(X), X, LabelMap)


def _require_agreement(first: Any, second: Any, change: str) -> None:
    share = np.mean(np.asarray(first) == np.asarray(second))
    require(share >= AGREEMENT, f"Only {share:.1%} of the voxels keep their label after {change}.")


@check
def check_not_a_classifier(estimator: Any) -> None:
    require(
        get_tags(estimator).estimator_type is None,
        "An estimator type makes scikit-learn stratify by y, which fails on label images.",
    )


@check
def check_unfitted_error(estimator: Any) -> None:
    with raises(NotFittedError, "not fitted", "an unfitted estimator"):
        values(estimator.transform(make_data()[0]))


@check
def check_fit_keeps_parameters(estimator: Any) -> None:
    X, y = make_data()
    earlier = in_pipeline(estimator)[:-1]
    X = earlier.fit_transform(X, y) if len(earlier) else X
    before = joblib.hash(clone(estimator))
    require(estimator.fit(X, y) is estimator, "fit must return self.")
    require(joblib.hash(clone(estimator)) == before, "fit changed a parameter.")


@check
def check_ragged_2d(estimator: Any) -> None:
    _require_results(estimator, *make_data(2))


@check
def check_ragged_3d(estimator: Any) -> None:
    _require_results(estimator, *make_data(3))


@check
def check_colour(estimator: Any) -> None:
    X, y = make_data()
    colour = [Image(np.stack([x, np.sqrt(x), x**2], axis=-1), channel_axis=-1) for x in X]
    _require_results(estimator, colour, y)


@check
def check_constant_image(estimator: Any) -> None:
    pipeline, flat = fitted(estimator, *make_data()), [np.full((36, 40), 7.0)]
    try:
        _require_maps(pipeline.transform(flat), flat, leaf_steps(estimator)[-1].output_kind)
    except (ValueError, RuntimeError) as error:
        require("constant" in str(error), f"A constant image gave an unclear error: {error}")


@check
def check_deterministic(estimator: Any) -> None:
    X, y = make_data()
    first = fitted(clone(estimator), X, y)
    expected = values(first.transform(X))
    require_equal(expected, first.transform(X), "A second call gives another result.")
    require_equal(expected[:1], first.transform(X[:1]), "A result depends on the other samples.")
    jobs = [name for name in estimator.get_params() if name.endswith("n_jobs")]
    with joblib.parallel_config("threading"):
        second = fitted(estimator.set_params(**dict.fromkeys(jobs, 2)), X, y)
        require_equal(expected, second.transform(X), "A clone gives another result.")
        if hasattr(first, "predict"):
            require_equal(first.predict(X), second.predict(X), "n_jobs changes the labels.")


@check
def check_saved_model(estimator: Any) -> None:
    """Workers get a model as a pickle, and other people as a file from ``save_model``."""
    X, y = make_data()
    pipeline = fitted(estimator, X, y)
    lazy = pipeline.transform(X[:2])
    expected, restored = values(lazy), pickle.loads(pickle.dumps(pipeline))
    require_equal(expected, restored.transform(X[:2]), "Pickling changes the estimator.")
    require_equal(expected, pickle.loads(pickle.dumps(lazy)), "Pickling changes a lazy map.")
    require_equal(expected, reloaded(pipeline).transform(X[:2]), "Saving changes the estimator.")


@check
def check_refit(estimator: Any) -> None:
    (X, y), (other_X, other_y) = make_data(), make_data(seed=1)
    other_X, other_y = [x**2 for x in other_X], [np.minimum(labels, 2) for labels in other_y]
    fresh = fitted(clone(estimator), other_X, other_y)
    pipeline = fitted(estimator, X, y)
    lazy = pipeline.transform(X[:1])
    before = values(lazy)
    pipeline.fit(other_X, other_y)
    require_equal(before, lazy, "Fitting again changed an earlier lazy map.")
    probe = other_X[:1]
    require_equal(pipeline.transform(probe), fresh.transform(probe), "A fit remembers the last.")


@check
def check_transform_is_lazy(estimator: Any) -> None:
    X, y = make_data()
    results = fitted(estimator, X, y).transform(X[:1])
    require(results[0].is_lazy, "transform must return lazy maps.")
    require(not results[0].compute().is_lazy, "compute() must return a concrete map.")
    require(results[0].is_lazy, "A lazy map must not keep its values.")


@check
def check_inputs_untouched(estimator: Any) -> None:
    X, y = make_data()
    before = joblib.hash((X, y))
    pipeline = fitted(estimator, X, y)
    expected = values(pipeline.transform(X[:1]))
    require(joblib.hash((X, y)) == before, "The input was written to.")
    for array in (*X, *y):
        array[...] = 0
    fresh = make_data()[0][:1]
    require_equal(expected, pipeline.transform(fresh), "The fit shares memory with its input.")


@check
def check_odd_label_ids(estimator: Any) -> None:
    X, y = make_data()
    odd = fitted(clone(estimator), X, [ODD_LABELS[labels] for labels in y], to_labels=True)
    (plain,) = values(fitted(clone(estimator), X, y, to_labels=True).predict(X[:1]))
    (result,) = values(odd.predict(X[:1]))
    # A method that needs no labels, such as a threshold, may ignore their ids altogether.
    if any(step.requires_y for step in leaf_steps(odd)) or not np.array_equal(result, plain):
        require(np.isin(result, ODD_LABELS).all(), "Predicted labels are not those of y.")
        _require_agreement(result, ODD_LABELS[plain], "renumbering")


@check
def check_learns(estimator: Any) -> None:
    X, y = make_data()
    if any(step.requires_y or step.requires_seeds for step in leaf_steps(estimator)):
        score = fitted(estimator, X, y, to_labels=True).score(X, y)
        require(score > LEAST_DICE, f"The Dice on its own easy training images is {score:.2f}.")


@check
def check_unlabelled_voxels(estimator: Any) -> None:
    X, y = make_data()
    rng = np.random.default_rng(0)
    hidden = [(labels > 0) & (rng.random(labels.shape) < 0.4) for labels in y]
    unknown, zeroed = (
        fitted(
            clone(estimator),
            X,
            [np.where(where, fill, labels) for where, labels in zip(hidden, y, strict=True)],
            to_labels=True,
        )
        for fill in (NO_LABEL, 0)
    )
    require(
        all(result.min() >= 0 for result in values(unknown.predict(X[:2]))),
        "-1 means no label, and must never be predicted.",
    )
    if any(step.requires_y for step in leaf_steps(estimator)):
        (first,), (second,) = (values(model.predict(X[:1])) for model in (unknown, zeroed))
        require(not np.array_equal(first, second), "-1 trains as if it were background.")


@check
def check_values_outside_the_mask(estimator: Any) -> None:
    X, y = make_data()
    masks = [np.broadcast_to(np.arange(x.shape[1]) < 28, x.shape) for x in X]
    results = []
    for fill in (np.nan, -1e5):
        masked = [Image(np.where(m, x, fill), mask=m) for x, m in zip(X, masks, strict=True)]
        results += list(fitted(clone(estimator), masked, y).transform(masked[:1]))
    require_equal(results[:1], results[1:], "Values outside the mask change the result.")


@check
def check_geometry(estimator: Any) -> None:
    X, y = make_data()
    affine = np.array([[0.0, -1.25, 7], [0.8, 0, -3], [0, 0, 1]])
    mask, seeds = np.ones(X[0].shape, bool), np.full(X[0].shape, NO_LABEL)
    mask[:, 26:], seeds[10:20, 20], seeds[0] = False, y[0][10:20, 20], 0
    image = Image(np.where(mask, X[0], np.nan), affine=affine, seeds=seeds, mask=mask)
    pipeline = fitted(estimator, [Image(x, affine=affine) for x in X], y)
    results = [pipeline.transform([image])[0]]
    results += [results[0].compute()]
    results += list(pipeline.predict([image])) if hasattr(pipeline, "predict") else []
    for result in results:
        require(np.array_equal(result.affine, affine), "The affine was lost.")
        require(np.array_equal(result.seeds, seeds), "The seeds were lost.")
        require(np.array_equal(result.mask, mask), "The mask was lost.")
        require(result.source is not None and result.source.shape == image.shape, "No source.")
        if isinstance(result, LabelMap):
            require(not np.asarray(result)[~mask].any(), "Labels outside the mask must be 0.")


@check
def check_probabilities(estimator: Any) -> None:
    X, y = make_data()
    pipeline = fitted(estimator, X, y)
    if hasattr(pipeline, "predict_proba"):
        soft = pipeline.predict_proba(X[:2])
        _require_maps(soft, X[:2], ProbabilityMap)
        require(np.allclose(np.sum(soft[0], axis=-1), 1, atol=1e-4), "They must sum to 1.")
        likeliest = [probabilities.argmax() for probabilities in soft]
        require_equal(likeliest, pipeline.predict(X[:2]), "predict is not their argmax.")


@check
def check_dtype_and_intensity_scale(estimator: Any) -> None:
    X, y = make_data()
    X = [np.rint(255 * x / x.max()).astype(np.uint8) for x in X]
    expected = fitted(clone(estimator), X[1:], y[1:], to_labels=True).predict(X[:1])[0]
    X = [(1000.0 * x).astype(">f8") for x in X]
    result = fitted(estimator, X[1:], y[1:], to_labels=True).predict(X[:1])[0]
    _require_agreement(expected, result, "multiplying all images by 1000")


@check
def check_axis_order(estimator: Any) -> None:
    for ndim in (2, 3):
        X, y = make_data(ndim)
        affine = np.diag([*(0.8, 1.25, 1)[:ndim], 1])
        pipeline = fitted(
            estimator, [Image(x, affine=affine) for x in X[1:]], y[1:], to_labels=True
        )
        turn = np.eye(ndim + 1)[[*range(ndim)[::-1], ndim]]
        turn[ndim - 1, [0, ndim]] = -1, X[0].shape[-1] - 1
        stored = [Image(X[0], affine=affine), Image(X[0].T[::-1], affine=affine @ turn)]
        expected, turned = pipeline.predict(stored)
        _require_agreement(expected, turned.on(expected), f"reordering the {ndim} axes in storage")


@check
def check_bad_input_errors(estimator: Any) -> None:
    X, y = make_data()
    pipeline = fitted(estimator, X, y)
    with raises((TypeError, ValueError), "[X]", "a bare array as X"):
        pipeline.transform(X[0])
    with raises(ValueError, "X[1]", "NaN voxels"):
        values(pipeline.transform([X[0], X[1] * np.nan]))
    with raises(ValueError, "X[0]", "a 3-D image after a 2-D fit"):
        values(pipeline.transform(make_data(3)[0]))
    with raises(ValueError, "y[0]", "labels of another shape"):
        pipeline.fit(X, y[::-1])


@check
def check_pipeline_score(estimator: Any) -> None:
    X, y = make_data()
    pipeline = fitted(estimator, X[1:], y[1:], to_labels=True)
    expected = dice_score(y[:1], pipeline.predict(X[:1]))
    require(np.isclose(pipeline.score(X[:1], y[:1]), expected), "score is not the mean Dice.")


@check
def check_grid_search(estimator: Any) -> None:
    X, y = make_data()
    pipeline = fitted(estimator, X, y, to_labels=True)
    grid = {f"step__{name}": [value] for name, value in estimator.get_params(deep=False).items()}
    search = GridSearchCV(pipeline, grid, scoring=dice_scorer, cv=2, error_score="raise").fit(X, y)
    require(0 <= search.best_score_ <= 1, f"The search scored {search.best_score_}.")
    require_equal(search.predict(X[:1]), pipeline.predict(X[:1]), "The refitted search differs.")


@check
def check_cross_val_predict(estimator: Any) -> None:
    X, y = make_data()
    first_fold = fitted(estimator, X[2:], y[2:], to_labels=True)
    results = cross_val_predict(first_fold, X, y, cv=KFold(2))
    _require_maps(results, X, LabelMap)
    require_equal(results[:2], first_fold.predict(X[:2]), "Out-of-fold labels differ.")
