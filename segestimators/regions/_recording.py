"""Turn a ``RegionGraph``'s history into a scenario."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ._attributes import Family
from ._partition import Change
from ._scenario import FORMAT, VERSION, check_scenario, handles_used


class Entry(NamedTuple):
    """One operation: its step with region ids, how to undo it, and the regions to find again."""

    step: dict[str, Any]
    change: Change | None
    family: Family | None = None


def scenario_of(settings: dict[str, Any], history: Sequence[Entry]) -> dict[str, Any]:
    """Replace ids by handles, and describe each region at the step that made it."""
    steps = []
    needed: set[int] = set()  # by later steps
    for recorded, _, family in reversed(history):
        step = dict(recorded)
        if family is not None:
            described = family.describe(needed)
            step["finds"] = {_handle(region): found for region, found in described.items()}
            needed -= described.keys()
        needed.update(handles_used(step))
        step |= {key: _handle(step[key]) for key in ("region", "into") if key in step}
        if "regions" in step:
            step["regions"] = [_handle(region) for region in step["regions"]]
        steps.append(step)
    return check_scenario({"format": FORMAT, "version": VERSION, **settings, "steps": steps[::-1]})


def _handle(region: int) -> str:
    return f"r{region}"
