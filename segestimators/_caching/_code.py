"""Identify classes and functions, so that editing one does not bring back its old results."""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import cache, partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..registry import catalogue

_CONSTANTS = (Number, str, bytes, tuple, frozenset, np.ndarray, FunctionType, partial, type)


def _digest_source(folder: Path) -> str:
    sources = sorted(folder.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


_OWN_SOURCE = _digest_source(Path(__file__).parents[1])  # now, before any upgrade under our feet


def describe_code(code: Any, *, whole_closure: bool = False) -> list[Any]:
    """Return what identifies a class or function: a library's version, or else the code itself.

    Code includes the constants and helpers that it names. Lists, dicts and other objects may be
    mere bookkeeping, so they count only in the closure of a function that was passed as a value.
    """
    if isinstance(code, type):
        name = [code.__module__, code.__qualname__]
    else:  # a wrapper may have taken the name of the function inside it
        name = [code.__globals__.get("__name__", ""), code.__code__.co_qualname]
    if (release := _release(name[0].partition(".")[0])) and "<" not in name[1]:
        return [*name, release]
    if isinstance(code, type):
        members = [_describe_member(*member) for member in vars(code).items()]
        return [*name, code.__bases__, [member for member in members if member]]

    instructions = list(_instructions(code.__code__))
    read = {step.argval for step in instructions if step.opname == "LOAD_GLOBAL"}
    counters = {s.argval for s in instructions if s.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    cells = zip(code.__code__.co_freevars, code.__closure__ or (), strict=True)
    closure = {key: cell.cell_contents for key, cell in cells}
    named = {key: code.__globals__.get(key) for key in sorted(read)} | closure
    constants = {
        key: value
        for key, value in named.items()
        if key not in counters
        and (isinstance(value, _CONSTANTS) or (whole_closure and key in closure))
    }
    return [*name, code.__code__, code.__defaults__, code.__kwdefaults__, vars(code), constants]


def describe_name(name: str) -> list[Any]:
    """Return the code of the features, backends and fusion rules that go by a name."""
    found = []
    for kind in ("features", "registration_backends", "fusion_rules"):
        offered = catalogue(kind)
        if name in offered and len(offered.plugins(name)) == 1:
            target = offered[name]
            found.append(describe_code(target) if isinstance(target, FunctionType) else target)
    return found


@cache
def _release(package: str) -> str | None:
    """Return the version of a package that changes only by being upgraded."""
    if package == "segestimators":  # installs from different commits share a version number
        return _OWN_SOURCE
    if package in sys.stdlib_module_names:
        return "standard library"
    module = sys.modules.get(package)
    folders = Path(getattr(module, "__file__", None) or "").parts
    is_installed = "site-packages" in folders or "dist-packages" in folders
    return getattr(module, "__version__", None) if is_installed else None


def _describe_member(name: str, member: Any) -> tuple[str, Any] | None:
    """Describe a method or a constant of a class."""
    function = getattr(member, "__func__", getattr(member, "fget", member))
    if isinstance(function, FunctionType):
        return name, describe_code(function)
    return (name, member) if isinstance(member, _CONSTANTS) and not name.startswith("__") else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
