"""Values that a saved model holds as a tag and plain data, and rebuilds by public constructors.

Tags and their fields are part of the file format. Add to them, but change none.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from sklearn.utils import Bunch

from ..core import BaseMap, Grid, Image, LabelMap, ProbabilityMap, as_object_array


class Record(NamedTuple):
    """How to recognise a value, take it apart, and put it together."""

    matches: Callable[[Any], bool]
    take_apart: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]


def _exactly(kind: type) -> Callable[[Any], bool]:
    return lambda value: type(value) is kind


def _any(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kinds)


def _pairs(mapping: Any) -> list[Any]:
    return [list(pair) for pair in mapping.items()]


def _geometry(grid: Grid) -> dict[str, Any]:
    if grid.has_position:
        return {"affine": grid.affine}
    return {"spacing": list(grid.spacing)} if grid.has_spacing else {}


def _map_fields(sample: BaseMap) -> dict[str, Any]:
    sample = sample.compute()
    fields: dict[str, Any] = {
        "shape": list(sample.shape),
        "geometry": _geometry(sample.grid),
        "seeds": sample.seeds,
        "mask": sample.mask,
        "name": sample.name,
        "source": None if isinstance(sample, Image) else sample.source,
    }
    if not isinstance(sample, ProbabilityMap):
        return fields | {"values": np.asarray(sample)}
    table = sample._content.table
    values = table if sparse.issparse(table) else np.asarray(sample)
    return fields | {"values": values, "classes": sample.classes}


def _only(value: Any, *kinds: Any) -> Any:
    """Refuse any other stand-in for a map's part. Given a string, a map would open that file."""
    if not isinstance(value, kinds):
        raise ValueError(f"a map holds a {type(value).__name__} in place of its voxels")
    return value


def _image(fields: dict[str, Any]) -> Image:
    values = _only(fields["values"], np.ndarray)
    return Image(
        values,
        channel_axis=-1 if values.ndim > len(fields["shape"]) else None,
        seeds=_only(fields["seeds"], np.ndarray | None),
        mask=_only(fields["mask"], np.ndarray | None),
        **fields["geometry"],
    )._replace(name=fields["name"])


def _derived_map(kind: Any, fields: dict[str, Any]) -> BaseMap:
    frame = _image(fields | {"values": np.zeros(fields["shape"], np.uint8)})
    classes = [fields["classes"]] if kind is ProbabilityMap else []
    values = _only(fields["values"], np.ndarray, sparse.sparray, sparse.spmatrix)
    return kind(values, *classes, like=frame)._replace(source=_only(fields["source"], Image | None))


def _sparse_fields(matrix: Any) -> dict[str, Any]:
    rows = matrix.tocsr()
    return {
        "parts": [rows.data, rows.indices, rows.indptr],
        "shape": list(matrix.shape),
        "format": matrix.format,
        "is_array": isinstance(matrix, sparse.sparray),
    }


def _sparse(fields: dict[str, Any]) -> Any:
    kind = sparse.csr_array if fields["is_array"] else sparse.csr_matrix
    rows = kind(tuple(fields["parts"]), shape=tuple(fields["shape"]))
    rows.check_format(full_check=True)
    if fields["format"] not in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil"):
        raise ValueError(f"{fields['format']!r} is no sparse format")
    return rows.asformat(fields["format"])


def _scipy_family(name: Any) -> Any:
    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def _is_distribution(value: Any) -> bool:
    if not isinstance(value, stats.distributions.rv_frozen):
        return False
    return type(_scipy_family(value.dist.name)) is type(value.dist)


RECORDS = {
    "tuple": Record(_exactly(tuple), list, tuple),
    "set": Record(_exactly(set), list, set),
    "frozenset": Record(_exactly(frozenset), list, frozenset),
    "pairs": Record(_exactly(dict), _pairs, dict),  # skops confuses keys that are not strings
    "ordered pairs": Record(_exactly(OrderedDict), _pairs, OrderedDict),
    "bunch": Record(_exactly(Bunch), dict, lambda items: Bunch(**items)),
    "range": Record(_exactly(range), lambda r: [r.start, r.stop, r.step], lambda f: range(*f)),
    "slice": Record(_exactly(slice), lambda s: [s.start, s.stop, s.step], lambda f: slice(*f)),
    "path": Record(_any(PurePath), PurePath.as_posix, Path),
    "partial": Record(
        _exactly(partial),
        lambda bound: {"func": bound.func, "args": list(bound.args), "keywords": bound.keywords},
        lambda fields: partial(fields["func"], *fields["args"], **fields["keywords"]),
    ),
    "masked array": Record(
        _exactly(np.ma.MaskedArray),
        lambda array: {"data": array.data, "mask": np.ma.getmaskarray(array)},
        lambda fields: np.ma.MaskedArray(fields["data"], fields["mask"]),
    ),
    "object array": Record(
        lambda value: type(value) is np.ndarray and value.dtype == object,
        lambda array: {"items": list(array.flat), "shape": list(array.shape)},
        lambda fields: as_object_array(fields["items"]).reshape(fields["shape"]),
    ),
    "sparse": Record(sparse.issparse, _sparse_fields, _sparse),
    "distribution family": Record(
        lambda value: isinstance(value, stats.rv_continuous) and _scipy_family(value.name) is value,
        lambda family: family.name,
        _scipy_family,
    ),
    "distribution": Record(
        _is_distribution,
        lambda frozen: {"name": frozen.dist.name, "args": list(frozen.args), "kwds": frozen.kwds},
        lambda fields: _scipy_family(fields["name"])(*fields["args"], **fields["kwds"]),
    ),
    "grid": Record(
        _exactly(Grid),
        lambda grid: {"shape": list(grid.shape), "geometry": _geometry(grid)},
        lambda fields: Grid(fields["shape"], **fields["geometry"]),
    ),
    "image": Record(_exactly(Image), _map_fields, _image),
    "label map": Record(_exactly(LabelMap), _map_fields, partial(_derived_map, LabelMap)),
    "probability map": Record(
        _exactly(ProbabilityMap), _map_fields, partial(_derived_map, ProbabilityMap)
    ),
}
