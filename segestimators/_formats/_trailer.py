"""Geometry for the formats that have no place for it, as a line of JSON after the file's content.

Without it, a saved prediction could not be reoriented to a truth that is stored in another axis
order, nor be measured in millimetres. Other readers stop before it, and an editor that rewrites
the file drops it, so it never describes other pixels.
"""

import json
from pathlib import Path

import numpy as np

from ._stored import Stored

_MARK = b"\nsegestimators geometry 1 "
_LONGEST = 1024


def append_geometry(path: Path, stored: Stored) -> None:
    """Record an image's layout and geometry at the end of its file."""
    fields = {
        "shape": stored.shape,
        "has_channels": stored.has_channels,
        "spacing": stored.spacing,
        "affine": None if stored.affine is None else stored.affine.tolist(),
        "x_last": stored.x_last,
    }
    with path.open("ab") as file:
        file.write(_MARK + json.dumps(fields).encode())


def with_appended_geometry(path: Path, stored: Stored) -> Stored:
    """Return the image as it was saved, or ``stored`` itself if the file records nothing."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _LONGEST, 0))
        _, mark, text = file.read().rpartition(_MARK)
    if not mark:
        return stored
    try:
        fields = json.loads(text)
    except ValueError:
        raise ValueError("the geometry at its end is truncated or damaged.") from None
    shape = tuple(fields["shape"])  # TIFF drops axes of length 1
    return Stored(
        shape,
        lambda: np.moveaxis(stored.read(), stored.channel_axis, -1).reshape(shape),
        fields["has_channels"],
        spacing=fields["spacing"] and tuple(fields["spacing"]),
        affine=fields["affine"] and np.array(fields["affine"]),
        x_last=fields["x_last"],
    )
