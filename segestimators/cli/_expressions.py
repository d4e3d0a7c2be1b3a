"""Read pipelines and values from the command line. The text is parsed and never evaluated."""

import ast
import difflib
import inspect
import math
from collections.abc import Iterable
from typing import Any

from sklearn.pipeline import make_pipeline

from ..core import leaf_steps
from ..io import scikit_learn_classes
from ..registry import all_estimators

MOST_CHARACTERS = 10_000
MOST_DEPTH = 30
# These parameters take a tabular estimator, so there SVC means scikit-learn's.
_TABULAR_PARAMETERS = ("classifier", "transformer")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" if a choice is close to ``word``, whatever its case."""
    by_lower = {choice.lower(): choice for choice in choices}
    completions = sorted(choice for choice in by_lower if choice.startswith(word.lower()))
    close = completions or difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[close[0]]}'?" if close else ""


def parse_pipeline(text: str) -> Any:
    """Return the ``Pipeline`` that ``text`` describes.

    Examples
    --------
    >>> parse_pipeline("FeatureExtractor(position=True) | SVC(C=10)")[-1].C
    10
    """
    pipeline = _pipeline(_syntax(text), 0, tabular=False)
    for _, step in pipeline.steps:
        try:
            leaf_steps(step)
        except TypeError:
            name = type(step).__name__
            raise ValueError(
                f"{name} works on tables, not images. Write PixelClassifier({name}) or "
                f"PixelTransformer({name})."
            ) from None
    return pipeline


def parse_value(text: str) -> Any:
    """Return a literal, an estimator or a pipeline, or a list, tuple or dict of those."""
    return _value(_syntax(text), 0, tabular=False)


def parse_candidates(text: str, parameter: str) -> list[Any]:
    """Return the values to try for a parameter. Words need no quotes, which a shell would strip.

    Examples
    --------
    >>> parse_candidates("joint, 'local', None", "method")
    ['joint', 'local', None]
    """
    whole = _syntax(text)
    nodes = whole.elts if isinstance(whole, ast.List | ast.Tuple) else [whole]
    tabular = parameter in _TABULAR_PARAMETERS
    return [
        node.id
        if isinstance(node, ast.Name) and _is_word(node.id)
        else _value(node, 1, tabular=tabular)
        for node in nodes
    ]


def _is_word(name: str) -> bool:
    is_value = name.lower() in ("inf", "true", "false", "none") or name in all_estimators()
    return name[0].islower() and not is_value


def _syntax(text: str) -> ast.expr:
    if len(text) > MOST_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}."
        )
    text = " ".join(text.splitlines()).strip()
    try:
        return ast.parse(text, mode="eval").body
    except SyntaxError as error:
        place = f" at character {error.offset}" if error.offset else ""
        raise ValueError(f"Cannot read {_excerpt(text)}: {error.msg}{place}.") from None
    except (MemoryError, RecursionError):
        raise ValueError("The text is nested too deeply.") from None


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def _is_pipe(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)


def _pipeline(node: ast.expr, depth: int, *, tabular: bool) -> Any:
    steps, pending = [], [node]
    while pending:
        part: Any = pending.pop()
        if _is_pipe(part):
            pending += [part.right, part.left]
        else:
            steps.append(_estimator(part, depth, tabular=tabular))
    return make_pipeline(*steps)


def _value(node: ast.expr, depth: int, *, tabular: bool) -> Any:
    if depth > MOST_DEPTH:
        raise ValueError(f"The text is nested more than {MOST_DEPTH} deep.")

    def values(nodes: Iterable[Any]) -> list[Any]:
        return [_value(item, depth + 1, tabular=tabular) for item in nodes]

    match node:
        case ast.Constant(value=int() | float() | str() | None):
            return node.value
        case ast.Name(id="inf"):
            return math.inf
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            (number,) = values([node.operand])
            if isinstance(number, int | float):
                return -number if isinstance(node.op, ast.USub) else number
        case ast.List():
            return values(node.elts)
        case ast.Tuple():
            return tuple(values(node.elts))
        case ast.Dict() if None not in node.keys:
            return dict(zip(values(node.keys), values(node.values), strict=True))
        case ast.Name(id=word) if word.title() in ("True", "False", "None"):
            raise ValueError(f"Write {word.title()}, not {word}.")
        case ast.Name(id=word) if _is_word(word):
            raise ValueError(f"Put quotes around text, as in '{word}'.")
    if _is_pipe(node):
        return _pipeline(node, depth, tabular=tabular)
    return _estimator(node, depth, tabular=tabular)


def _estimator(node: ast.expr, depth: int, *, tabular: bool) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    kind = _class(call.func, tabular=tabular)
    signature = inspect.signature(kind)
    names = list(signature.parameters)
    given = [*zip(names, call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
    if len(call.args) > sum(
        p.kind is p.POSITIONAL_OR_KEYWORD for p in signature.parameters.values()
    ):
        raise ValueError(f"{kind.__name__} needs its values by name: {', '.join(names) or 'none'}.")
    arguments: dict[str, Any] = {}
    for name, value in given:
        if name is None:
            raise _not_allowed(call)
        if name not in names:
            hint = suggestion(name, names) or f" It has: {', '.join(names) or 'none'}."
            raise ValueError(f"{kind.__name__} has no parameter '{name}'.{hint}")
        if name in arguments:
            raise ValueError(f"{kind.__name__} is given '{name}' twice.")
        arguments[name] = _value(value, depth + 1, tabular=tabular or name in _TABULAR_PARAMETERS)
    for name, parameter in signature.parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise ValueError(f"{kind.__name__} needs a value for '{name}'.")
    return kind(**arguments)


def _class(node: ast.expr, *, tabular: bool) -> type:
    registered = all_estimators()
    match node:
        case ast.Name(id=name):
            if name in registered and not (tabular and name in scikit_learn_classes()):
                return registered[name]
        case (
            ast.Attribute(value=ast.Name(id="sklearn"), attr=name)
            | ast.Attribute(value=ast.Attribute(value=ast.Name(id="sklearn")), attr=name)
        ):
            pass
        case _:
            raise _not_allowed(node)
    theirs = scikit_learn_classes()
    if name not in theirs:
        hint = suggestion(name, theirs if tabular else registered) or suggestion(name, theirs)
        raise ValueError(f"No estimator is called '{name}'.{hint or ' See: segestimators list'}")
    return theirs[name]


def _not_allowed(node: ast.expr) -> ValueError:
    return ValueError(
        f"The text at character {node.col_offset + 1} is not allowed. Write estimators joined by "
        "|, with numbers, quoted text, lists, dicts or other estimators as their values."
    )


def parse_mapping(text: str) -> dict[Any, int]:
    """Read pairs of a stored value or colour and its label.

    Examples
    --------
    >>> parse_mapping("255: 1, (0, 0, 255): -1")
    {255: 1, (0, 0, 255): -1}
    """
    try:
        mapping = parse_value("{" + text.strip().strip("{}").replace("=", ":") + "}")
        numbers = [n for key in mapping for n in (key if isinstance(key, tuple) else [key])]
        if all(type(number) is int for number in (*numbers, *mapping.values())):
            return mapping
    except (ValueError, TypeError):
        pass
    raise ValueError(
        f"Cannot read the mapping {_excerpt(text)}. Write whole numbers, as in '255:1,128:-1' "
        "or, for colours, '(0,0,0):0,(255,0,0):1'."
    )
