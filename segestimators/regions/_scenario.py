"""The scenario format: reading, strict checking and writing."""

import json
import os
import reprlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._runtime.files import replacing

FORMAT, VERSION = "segestimators-scenario", 1
MAX_BYTES = 2**24
MAX_CHARACTERS = 200
MAX_REGIONS_PER_SPLIT = 64

Check = Callable[[Any, str], Any]  # takes a value and its place; returns it as plain Python


def _refuse(value: Any, where: str, expected: str) -> NoReturn:
    is_huge = isinstance(value, int) and abs(value) > 10**30  # Python may refuse to print it
    shown = "a huge integer" if is_huge else reprlib.repr(value)
    raise ValueError(f"{where} must be {expected}, got {shown}.")


def _number(kind: type, low: float, high: float, value: Any, where: str) -> Any:
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= number <= high:
        noun = "an integer" if kind is Integral else "a number"
        _refuse(value, where, f"{noun} from {low} to {high}")
    return int(number) if kind is Integral else float(number)


def _text(value: Any, where: str) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= MAX_CHARACTERS and value.isprintable()):
        _refuse(value, where, f"a string of 1 to {MAX_CHARACTERS} printable characters")
    return str(value)


def _texts(least: int, value: Any, where: str) -> list[str]:
    if not isinstance(value, list | tuple) or len(value) < least:
        _refuse(value, where, f"a list of {least} or more strings")
    texts = [_text(item, f"{where}[{index}]") for index, item in enumerate(value)]
    if len(set(texts)) < len(texts):
        _refuse(value, where, "free of repeats")
    return texts


def _one_of(choices: tuple[Any, ...], value: Any, where: str) -> Any:
    value = bool(value) if isinstance(value, np.bool_) else value
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        _refuse(value, where, " or ".join(map(json.dumps, choices)))
    return choices[choices.index(value)]


def _optional(check: Check, value: Any, where: str) -> Any:
    return None if value is None else check(value, where)


def _object(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        _refuse(value, where, "an object")
    return {_text(key, f"each key of {where}"): item for key, item in value.items()}


def _finds(value: Any, where: str) -> dict[str, dict[str, Any]]:
    score = partial(_number, Real, -1e6, 1e6)
    return {
        handle: {
            key: (_text if key == "name" else score)(item, f"{where}.{handle}.{key}")
            for key, item in _object(attributes, f"{where}.{handle}").items()
        }
        for handle, attributes in _object(value, where).items()
    }


def _fields(checks: Mapping[str, Check], value: Any, where: str) -> dict[str, Any]:
    fields = _object(value, where or "the top level")
    for problem, keys in (("lacks", checks - fields.keys()), ("has", fields.keys() - checks)):
        if keys:
            raise ValueError(
                f"{where or 'the top level'} {problem} the key {min(keys)!r}; "
                f"its keys must be {', '.join(checks)}."
            )
    return {key: check(fields[key], f"{where}.{key}".lstrip(".")) for key, check in checks.items()}


OPERATIONS: dict[str, dict[str, Check]] = {
    "start": {"from": partial(_one_of, ("image", "labels")), "finds": _finds},
    "split": {
        "region": _text,
        "n_regions": partial(_number, Integral, 1, MAX_REGIONS_PER_SPLIT),
        "features": partial(_texts, 1),
        "connected": partial(_one_of, (False, True)),
        "finds": _finds,
    },
    "merge": {"regions": partial(_texts, 2), "into": _text},
    "name": {
        "regions": partial(_texts, 1),
        "name": _text,
        "label": partial(_number, Integral, 0, 2**62),
    },
    "delete": {"regions": partial(_texts, 1)},
    "simplify": {
        "min_size": partial(_number, Real, 0, 1e100),
        "min_similarity": partial(_optional, partial(_number, Real, 0, 1)),
        "finds": _finds,
    },
}


def _step(value: Any, where: str) -> dict[str, Any]:
    named = _object(value, where).get("operation")
    operation = _one_of(tuple(OPERATIONS), named, f"{where}.operation")
    return _fields({"operation": _text, **OPERATIONS[operation]}, value, where)


def _steps(value: Any, where: str) -> list[dict[str, Any]]:
    """Check each step, and that it refers only to regions that exist by then."""
    if not isinstance(value, list | tuple) or not value:
        _refuse(value, where, "a list of steps")
    steps = [_step(item, f"{where}[{index}]") for index, item in enumerate(value)]
    live: set[str] = set()
    labels: dict[str, int] = {}
    for index, step in enumerate(steps):
        here, operation = f"{where}[{index}]", step["operation"]
        if (operation == "start") != (index == 0):
            raise ValueError(f'{here} is "{operation}", but the first step alone must be "start".')
        if unknown := set(handles_used(step)) - live:
            raise ValueError(
                f"{here} refers to {min(unknown)!r}, which no step has found, or which an earlier "
                "step has used up."
            )
        if operation == "name":
            check_one_label(labels, step["name"], step["label"], f"{here}.label")
        else:
            live -= set(live if operation == "simplify" else handles_used(step))
        made = {step["into"]} if operation == "merge" else set(step.get("finds", ()))
        if taken := made & live:
            raise ValueError(f"{here} reuses {min(taken)!r}, which still stands for a region.")
        live |= made
    return steps


SETTINGS: dict[str, Check] = {
    "ndim": partial(_optional, partial(_number, Integral, 2, 3)),
    "n_channels": partial(_optional, partial(_number, Integral, 0, 2**31)),
    "features": partial(_texts, 0),
    "sigma": partial(_optional, partial(_number, Real, 1e-30, 1e30)),
}


def check_arguments(checks: Mapping[str, Check], **arguments: Any) -> dict[str, Any]:
    """Hold an operation's arguments to the format, so that what is recorded can be replayed."""
    return {name: checks[name](value, name) for name, value in arguments.items()}


def check_one_label(labels: dict[str, int], name: str, label: int, where: str) -> None:
    """Enter a name's label in ``labels``, unless it has another."""
    if labels.setdefault(name, label) != label:
        _refuse(label, where, f"{labels[name]}, which {name!r} already has")


def handles_used(step: Mapping[str, Any]) -> list[Any]:
    """Return the regions on which a step works."""
    return [step["region"]] if "region" in step else list(step.get("regions", ()))


def fates_of(steps: Sequence[Mapping[str, Any]]) -> list[dict[str, tuple[Any, ...]]]:
    """Return for each step what later ones do to the handles that it finds, if anything."""
    fates: list[dict[str, tuple[Any, ...]]] = [{} for _ in steps]
    finders: dict[str, int] = {}
    for index, step in enumerate(steps):
        # Regions may stand in for each other if they get one name, or are deleted or merged.
        action = step["operation"], step.get("name", step["operation"] == "delete" or index)
        for handle in finders.keys() & handles_used(step):
            fate = fates[finders[handle]]
            fate[handle] = (*fate.get(handle, ()), action)
        finders.pop(step.get("into", ""), None)
        finders |= dict.fromkeys(step.get("finds", ()), index)
    return fates


def check_scenario(scenario: Any) -> dict[str, Any]:
    """Return a checked copy, made of plain values. Every fault is a ``ValueError``."""
    top = _object(scenario, "the top level")
    # These two come first: whatever else is wrong follows from them.
    _one_of((FORMAT,), top.get("format"), "format")
    if type(top.get("version")) is not int or top["version"] != VERSION:
        _refuse(top.get("version"), "version", f"{VERSION} (a later one needs a later release)")
    return _fields(
        {"format": _text, "version": lambda *_: VERSION, **SETTINGS, "steps": _steps}, top, ""
    )


def load_scenario(source: Any) -> dict[str, Any]:
    """Return the checked scenario in a dict or a JSON file."""
    is_file = isinstance(source, str | os.PathLike)
    if not is_file and not isinstance(source, Mapping):
        raise TypeError(
            "scenario must be the path of a JSON file, or a dict such as a RegionGraph's "
            f"`scenario`, got {type(source).__name__}."
        )
    try:
        return check_scenario(_parse(Path(source).expanduser()) if is_file else source)
    except ValueError as error:
        subject = f"'{source}' is not a valid scenario" if is_file else "The scenario is not valid"
        raise ValueError(f"{subject}: {error}") from error


def _parse(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it exceeds the limit of {MAX_BYTES:,} bytes.")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {reprlib.repr(key)} is repeated.")
    return fields


def save_scenario(scenario: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write JSON atomically."""
    content = (json.dumps(scenario, indent=1, ensure_ascii=False) + "\n").encode()
    if len(content) > MAX_BYTES:
        raise ValueError(f"The scenario exceeds the limit of {MAX_BYTES:,} bytes for its file.")
    with replacing(path) as partial_file:
        partial_file.write_bytes(content)
