"""Write single files for the user."""

import csv
import os
from pathlib import Path
from typing import Any

from .._runtime.files import replacing

_FORMULA = r"^(?=\s*[=+@-]|[\t\r])(?!-[\d.]+$)"  # a negative number is none


def prepare_file(path: Path, *suffixes: str) -> None:
    """Make the file's folder, and fail now if it cannot be written.

    A required suffix keeps a slip of the hand from replacing an image or a model.
    """
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"'{path}' must end in {' or '.join(suffixes)}.")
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
