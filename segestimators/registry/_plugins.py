"""Discover plugins, so that a broken one costs only its own names."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from typing import Any

import pluggy

from . import _hooks


class PluginWarning(UserWarning):
    """A plugin could not be loaded, and was left out."""


def _report(plugin: str, error: BaseException) -> None:
    warnings.warn(
        f"Plugin '{plugin}' is broken and was left out ({type(error).__name__}: {error}). "
        "Repair or uninstall it.",
        PluginWarning,
        stacklevel=2,
    )


_discovered: list[pluggy.PluginManager] = []


def _manager() -> pluggy.PluginManager:
    if _discovered:
        return _discovered[0]
    manager, is_complete = pluggy.PluginManager("segestimators"), True
    manager.add_hookspecs(_hooks)
    # Not load_setuptools_entrypoints: it stops at the first plugin that fails to import.
    for entry in entry_points(group="segestimators"):
        name = f"{entry.dist.name}:{entry.name}" if entry.dist else entry.name
        try:
            plugin = entry.load()
            manager.register(plugin, name)
            manager.check_pending()  # catches a misspelt hook
            if getattr(getattr(plugin, "__spec__", None), "_initializing", False):
                is_complete = False  # it looks a name up as it is imported; its hooks may follow
            elif not manager.get_hookcallers(plugin):
                raise TypeError(f"{entry.value} has no function that is marked with @hookimpl")
        except (Exception, SystemExit) as error:
            if manager.has_plugin(name):
                manager.unregister(name=name)
            _report(name, error)
    if is_complete:
        _discovered.append(manager)
    return manager


def claims(kind: str) -> dict[str, dict[str, Any]]:
    """Return, for each name of a kind, what each plugin offers under it."""
    found: dict[str, dict[str, Any]] = {}
    for hook in getattr(_manager().hook, f"segestimators_{kind}").get_hookimpls():
        try:
            offered = hook.function()
            if not isinstance(offered, Mapping) or not all(isinstance(key, str) for key in offered):
                raise TypeError(f"segestimators_{kind} must return a dict keyed by name")
        except Exception as error:
            _report(hook.plugin_name, error)
            continue
        for name, target in offered.items():
            found.setdefault(name, {})[hook.plugin_name] = target
    return found


@contextmanager
def temporary_plugin(plugin: object, name: str = "temporary") -> Iterator[None]:
    """Register an object's hooks in this process for the length of a ``with`` block."""
    _manager().register(plugin, name)
    try:
        yield
    finally:
        _manager().unregister(name=name)
