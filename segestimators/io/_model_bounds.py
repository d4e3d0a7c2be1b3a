"""Check the indices that compiled code follows without looking, in objects read from a file."""

from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.svm import SVC, NuSVC

TREE = "sklearn.tree._tree.Tree"


def check_bounds(loaded: Any, name: str) -> None:
    """Refuse an object, saved under ``name``, whose prediction would read outside its arrays."""
    state = getattr(loaded, "__dict__", {})
    if "tree_" in state and is_tree(state["tree_"]):
        _require(state.get("n_features_in_") == loaded.tree_.n_features, "a tree's features")
    if isinstance(loaded, GradientBoostingClassifier | GradientBoostingRegressor):
        _check_stages(state)
    if name.startswith("sklearn:HistGradientBoosting"):
        for predictor in np.ravel(state.get("_predictors", [])):
            _check_histogram_tree(predictor, loaded.n_features_in_)
    if isinstance(loaded, SVC | NuSVC) and "support_" in state:
        _check_support_vectors(loaded)
    if name == "segestimators:KernelSums":
        _check_kernel_sums(loaded)


def is_tree(value: Any) -> bool:
    """Tell whether this is the compiled node table of a scikit-learn tree."""
    return f"{type(value).__module__}.{type(value).__name__}" == TREE


def check_tree(tree: Any) -> None:
    """Refuse a node table whose children or features do not exist."""
    _require(0 < tree.node_count <= tree.capacity and tree.n_outputs > 0, "a tree's size")
    splits = tree.children_left != -1
    _check_nodes(splits, tree.children_left, tree.children_right, tree.feature, tree.n_features)
    _require(tree.compute_node_depths().max() - 1 <= tree.max_depth, "a tree's depth")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"an index is out of bounds in {what}")


def _within(indices: np.ndarray, low: Any, end: int) -> bool:
    return bool(np.all((indices >= low) & (indices < end)))


def _check_nodes(splits: Any, left: Any, right: Any, features: Any, n_features: int) -> None:
    later = np.flatnonzero(splits) + 1  # children follow their parent, which rules out loops
    for children in (left, right):
        _require(len(splits) and _within(children[splits], later, len(splits)), "a tree's children")
    _require(_within(features[splits], 0, n_features), "a tree's features")


def _check_stages(state: dict[str, Any]) -> None:
    """Boosting checks the input against its first tree only."""
    if "estimators_" in state:
        widths = {stage.tree_.n_features for stage in state["estimators_"].flat}
        _require(widths == {state["n_features_in_"]}, "the boosted trees' features")
        n_trees = state["estimators_"].shape[1]
        _require(n_trees == state["n_trees_per_iteration_"], "the boosted trees' classes")


def _check_histogram_tree(predictor: Any, n_features: int) -> None:
    nodes = predictor.nodes
    splits = nodes["is_leaf"] == 0
    _check_nodes(splits, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
    bitsets = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    _require(_within(bitsets, 0, len(predictor.raw_left_cat_bitsets)), "a tree's categories")


def _check_support_vectors(machine: Any) -> None:
    counts, n_vectors = machine.n_support_, len(machine.support_)
    n_pairs = len(counts) * (len(counts) - 1) // 2
    state = vars(machine)
    fits = counts.min() >= 0 and counts.sum() == n_vectors
    fits &= all(
        state[name].shape == shape
        for name, shape in {
            "_dual_coef_": (len(counts) - 1, n_vectors),
            "_intercept_": (n_pairs,),
        }.items()
        if name in state
    )
    if machine.kernel != "precomputed" and not callable(machine.kernel):
        fits &= machine.support_vectors_.shape == (n_vectors, machine.n_features_in_)
    _require(fits, "an SVM's support vectors")


def _check_kernel_sums(sums: Any) -> None:
    (n_groups, _, width), n_terms = sums.vectors.shape, sums.outputs.shape[1]
    fits = sums.weights.shape == (n_groups, n_terms, width) and len(sums.outputs) == n_groups
    in_range = sums.outputs.dtype.kind == "i" and _within(sums.outputs, 0, len(sums.intercepts))
    _require(fits and width == 6 and in_range, "an SVM's kernel sums")
