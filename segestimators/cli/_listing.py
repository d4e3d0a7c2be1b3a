"""The work of ``list``. The overview imports no estimator."""

import inspect
import textwrap
from collections import defaultdict
from typing import get_args

from ..registry import Kind, all_estimators, catalogue


def overview() -> str:
    """Return each registered name, by kind and plugin."""
    lines = []
    for kind in get_args(Kind):
        offered, by_plugin = catalogue(kind), defaultdict(list)
        for name in offered:
            plugins = offered.plugins(name)
            heading = plugins[0] if len(plugins) == 1 else f"Clash of {' and '.join(plugins)}"
            by_plugin["" if heading == "segestimators:builtin" else f"[{heading}] "].append(name)
        lines.append(f"{kind.replace('_', ' ').capitalize()}:")
        for heading, names in sorted(by_plugin.items()):
            text = heading + ", ".join(names)
            lines += textwrap.wrap(
                text, 80, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
            )
    return "\n".join(lines)


def describe(name: str) -> str:
    """Return an estimator's parameters, with their defaults, and its documentation."""
    kind = all_estimators().resolve(name)
    parameters = inspect.signature(kind).parameters.values()
    shown = ", ".join(str(p.replace(annotation=p.empty)) for p in parameters)
    signature = textwrap.fill(f"{name}({shown})", 100, subsequent_indent="    ")
    return f"{signature}\n\n{inspect.getdoc(kind)}"
