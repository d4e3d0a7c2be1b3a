"""Write single files for the user."""

import csv
import os
from pathlib import Path
from typing import Any

from .._runtime.files import replacing

_FORMULA = r"^(?=\s*[=+@-]|[\t\r])(?!-[\d.]+$)"  # a negative number is none


def prepare_file(path: Path, *suffixes: str, mark: bytes = b"") -> None:
    """Make the file's folder, and fail now if it cannot be written.

    A required suffix keeps a slip of the hand from replacing an image or a model. With
    ``mark``, only a file that has those bytes near its start may be replaced.
    """
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"'{path}' must end in {' or '.join(suffixes)}.")
    if mark and path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if mark not in file.read(1000):
                raise ValueError(
                    f"'{path}' exists and was not written by this command. Move it, or choose "
                    "another name."
                )
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write '{path}': its folder is read-only.")


def write_table(table: Any, path: Path) -> None:
    """Write a DataFrame as CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    texts = table.select_dtypes(exclude="number")
    guarded = {name: texts[name].str.replace(_FORMULA, "'", regex=True) for name in texts}
    with replacing(path) as partial:
        table.assign(**guarded).to_csv(
            partial, index=False, quoting=csv.QUOTE_NONNUMERIC, errors="backslashreplace"
        )
