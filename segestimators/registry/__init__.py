"""Find estimators, features, registration backends and fusion rules by name.

Built-in methods and other packages register alike, through the ``segestimators`` entry-point
group. This package imports nothing heavy.
"""

from ._hooks import hookimpl
from ._lookup import Catalogue, Kind, all_estimators, catalogue, get_estimator
from ._plugins import PluginWarning, temporary_plugin

__all__ = [
    "Catalogue",
    "Kind",
    "PluginWarning",
    "all_estimators",
    "catalogue",
    "get_estimator",
    "hookimpl",
    "temporary_plugin",
]
