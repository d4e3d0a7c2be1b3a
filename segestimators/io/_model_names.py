"""Lasting names for the classes and functions in a saved model, and which of them are trusted.

A name is ``<namespace>:<name>``. Only the namespace ``import`` holds a module path, and only
what the user trusts is imported from there.
"""

import contextlib
import importlib
import inspect
import pkgutil
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, get_args

import numpy as np
import sklearn
from sklearn import feature_selection, metrics
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.gaussian_process import kernels

from ..registry import Kind, catalogue

BUILT_IN = "segestimators:builtin"
KINDS = get_args(Kind)

# Files hold the keys, which must never change. When a class moves, change its value.
HELPERS = {
    "AtlasRanker": "segestimators.atlas._selection:AtlasRanker",
    "DisplacementField": "segestimators.atlas.registration._field:DisplacementField",
    "KernelSums": "segestimators.pixel._kernel_sums:KernelSums",
    "Layout": "segestimators.core._layout:Layout",
    "OneConvolution": "segestimators.nets._custom:_one_convolution",
    "PairCalibration": "segestimators.pixel._pairwise:Calibration",
    "PyramidLevel": "segestimators.atlas.registration._pyramid:Level",
    "RegistrationMethod": "segestimators.atlas.registration._register:Method",
    "Scaling": "segestimators.pixel._scaling:Scaling",
    "Transform": "segestimators.atlas.registration._transform:Transform",
}
# What fitted scikit-learn estimators hold besides other estimators. All are plain data.
_SCIKIT_LEARN_PARTS = {
    "_loss.link": "HalfLogitLink IdentityLink Interval LogitLink LogLink MultinomialLogit",
    "_loss.loss": "AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HuberLoss "
    "HalfMultinomialLoss HalfPoissonLoss HalfSquaredError HalfTweedieLoss PinballLoss",
    "calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "ensemble._hist_gradient_boosting.binning": "_BinMapper",
    "ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "metrics._scorer": "_MultimetricScorer _PassthroughScorer _Scorer",
    "model_selection._split": "_CVIterableWrapper",
    "multiclass": "_ConstantPredictor",
    "neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
}
_NUMPY = {name: getattr(np, name) for name in ("max", "mean", "median", "min", "std", "sum")}
_TYPES = {
    kind.__name__: kind
    for kind in (float, int, np.float32, np.float64, np.int32, np.int64, np.uint8)
}


@cache
def scikit_learn_classes() -> dict[str, type]:
    """Return scikit-learn's estimators, splitters and Gaussian-process kernels by name."""
    # Its own all_estimators() walks into a module that imports torch, which takes seconds.
    modules = filter(inspect.ismodule, (getattr(sklearn, name) for name in sklearn.__all__))
    return {
        name: member
        for module in (*modules, kernels)
        for name, member in inspect.getmembers(module, inspect.isclass)
        if hasattr(member, "get_n_splits") or issubclass(member, BaseEstimator | kernels.Kernel)
        if member.__module__.startswith("sklearn.") and not name.startswith("_")
        if not name.endswith("Vectorizer")  # these can be set to open files
    }


@cache
def _scikit_learn() -> dict[str, Any]:
    found: dict[str, Any] = dict(scikit_learn_classes())
    for module, names in _SCIKIT_LEARN_PARTS.items():
        members = vars(importlib.import_module(f"sklearn.{module}"))
        found |= {name: members[name] for name in names.split() if name in members}
    endings = ("_score", "_error", "_loss", "_kernel", "_classif", "chi2")
    for package in (metrics, metrics.pairwise, feature_selection):
        functions = inspect.getmembers(package, inspect.isfunction)
        found |= {name: function for name, function in functions if name.endswith(endings)}
    return found


def _ours(name: str) -> Any:
    if name in HELPERS:
        return pkgutil.resolve_name(HELPERS[name])
    package = importlib.import_module("segestimators")
    found = getattr(package, name) if name in package.__all__ else None
    return found if inspect.isclass(found) and issubclass(found, BaseEstimator) else None


def _metric(name: str) -> Any:
    package = importlib.import_module("segestimators.metrics")
    found = getattr(package, name) if name in package.__all__ else None
    is_metric = inspect.isfunction(found) and "y_pred" in inspect.signature(found).parameters
    return found if is_metric else None


_NAMESPACES: dict[str, Any] = {
    "segestimators": _ours,
    "metric": _metric,
    "sklearn": lambda name: _scikit_learn().get(name),
    "numpy": _NUMPY.get,
    "type": _TYPES.get,
}


def _import_path(target: Any) -> str:
    return f"{getattr(target, '__module__', '')}:{getattr(target, '__qualname__', '')}"


def name_of(target: Any) -> tuple[str, str]:
    """Return the name of a class or function, and the plugin that offers it, if any."""
    path, short = _import_path(target), getattr(target, "__name__", "")
    short = next((name for name, place in HELPERS.items() if place == path), short)
    for namespace, look_up in _NAMESPACES.items():
        if look_up(short) is target:
            return f"{namespace}:{short}", ""
    for kind in KINDS:
        offered = catalogue(kind)
        # Asking for a name imports it, so the likeliest goes first.
        for name in sorted(offered, key=lambda name: name != short):
            with contextlib.suppress(ImportError, ValueError):  # broken, or claimed twice
                if offered[name] is target:
                    return f"{kind}:{name}", offered.plugins(name)[0]
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        if pkgutil.resolve_name(path) is target:
            return f"import:{path}", ""
    raise TypeError(
        f"{path.replace(':', '.')} cannot be imported by that name. Define it with def or class, "
        "at the top level of a module"
    )


def resolve_names(names: Mapping[str, str], trusted: Iterable[Any]) -> dict[str, Any]:
    """Return the object for each name, given with its plugin. Nothing untrusted is imported."""
    allowed = {
        (item if isinstance(item, str) else _import_path(item)).replace(":", "."): item
        for item in trusted
    }
    dotted = {name: name.removeprefix("import:").replace(":", ".") for name in names}
    foreign = [name for name in names if name.startswith("import:")]
    if untrusted := sorted({dotted[name] for name in foreign} - allowed.keys()):
        raise ValueError(
            f"it uses {', '.join(untrusted)}, which no plugin registers. If you trust that code, "
            f"pass trusted={untrusted} to load_model, or --trust on the command line."
        )
    found = {name: _registered(name, names[name]) for name in names if name not in foreign}
    for name in foreign:
        item = allowed[dotted[name]]
        found[name] = _imported(name.removeprefix("import:")) if isinstance(item, str) else item
    return found


def _imported(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ImportError(f"it uses {path}, which cannot be imported here ({error}).") from error


def _registered(reference: str, plugin: str) -> Any:
    namespace, _, name = reference.partition(":")
    if namespace in KINDS and plugin != BUILT_IN:
        offered = catalogue(namespace)  # type: ignore[arg-type]
        if name not in offered:
            raise ImportError(
                f"it needs '{name}' from the plugin '{plugin}'. "
                f"Install the package {plugin.partition(':')[0]}."
            )
        if plugin not in (now := offered.plugins(name)):
            warnings.warn(
                f"The model was saved with '{name}' from the plugin '{plugin}', but here that "
                f"name comes from '{now[0]}'.",
                stacklevel=2,
            )
        return offered[name]
    look_up = catalogue(namespace).get if namespace in KINDS else _NAMESPACES.get(namespace)  # type: ignore[arg-type]
    if look_up is None or (found := look_up(name)) is None:
        raise ImportError(f"it uses '{reference}', which is unknown here. Try upgrading.")
    return found
