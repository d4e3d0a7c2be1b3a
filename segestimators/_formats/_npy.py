"""NumPy's ``.npy``: a bare array, with neither geometry nor named axes. Never unpickled."""

from pathlib import Path

import numpy as np

from ._stored import Stored


def open_image(path: Path, *, labels: bool) -> Stored:
    with path.open("rb") as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        if is_first_version:
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code. Save a numeric array.")
    return Stored(shape, lambda: np.load(path, allow_pickle=False), has_channels=None)


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    np.save(path, stored.read(), allow_pickle=False)
