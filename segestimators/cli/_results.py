"""Where results go, and the receipts that let a run resume.

Each result has a receipt in a hidden folder beside it: a digest of all that it was computed from,
and one of the file itself. A file that matches no receipt is somebody's work, and is kept.
"""

import contextlib
import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._formats import image_stem, open_file, sample_files
from .._runtime.files import replacing
from ._cases import Case
from ._options import FORMATS

RECEIPTS = ".segestimators"
_NEAREST = {
    **dict.fromkeys(["tiff", "ome.tif", "ome.tiff"], "tif"),
    **dict.fromkeys(["jpg", "jpeg", "bmp"], "png"),
    **dict.fromkeys(["nhdr", "seg.nrrd"], "nrrd"),
    "mhd": "mha",
    "mgh": "mgz",
}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _extension(path: Path) -> str:
    return path.name[len(image_stem(path)) + 1 :].lower()


def _default_format(case: Case, *, labels: bool) -> str:
    """Return the input's format, or the nearest that keeps exact values in one file."""
    own = _extension(case.files[0])
    chosen = own if own in FORMATS else _NEAREST.get(own, "nii.gz")
    return "tif" if chosen == "png" and not labels else chosen


def plan_targets(
    cases: Sequence[Case], output: Path, extension: str | None, *, labels: bool
) -> list[Path]:
    """Return each case's result file. ``output`` is their folder, or one case's file."""
    if _extension(output) and not output.is_dir():
        if len(cases) > 1:
            raise ValueError(f"'{output}' names one file, but there are {len(cases)} images.")
        if extension not in (None, _extension(output)):
            raise ValueError(f"--format {extension} contradicts '{output}'. Give only one.")
        return [output.absolute()]
    if output.is_file():
        raise ValueError(f"'{output}' is a file. Give a folder as --output.")
    for path in (path for case in cases for path in case.files):
        if output.exists() and (
            output.samefile(path.parent) or (path.is_dir() and output.samefile(path))
        ):
            raise ValueError(f"'{output}' holds the input '{path.name}'. Choose another --output.")
    return [
        output.absolute() / f"{case.name}.{extension or _default_format(case, labels=labels)}"
        for case in cases
    ]


def protect_inputs(inputs: Sequence[Path], targets: Sequence[Path]) -> None:
    """Refuse a target that is an input under any name, be it through a link."""
    existing = {_identity(target): target for target in targets if target.exists()}
    for sample in inputs if existing else ():
        files = [sample]
        with contextlib.suppress(OSError, ValueError):  # a bad input fails when its turn comes
            files = sample_files(sample)
        for file in filter(Path.exists, files):
            if target := existing.get(_identity(file)):
                raise ValueError(f"'{target}' is the input '{file}'. Choose another --output.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


class Result:
    """One result file and its receipt."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._receipt = path.parent / RECEIPTS / f"{path.name}.json"
        self._digest = file_digest(path) if path.is_file() else None
        try:
            self._origins = dict(json.loads(self._receipt.read_text()))  # by the file's digest
        except (OSError, ValueError, TypeError):
            self._origins = {}

    @property
    def origin(self) -> str | None:
        """The digest of what the file was computed from, if it is as ``write`` left it."""
        return self._origins.get(self._digest)

    @property
    def is_foreign(self) -> bool:
        """Whether something else wrote the file, or has edited it. A damaged result is not."""
        if self.origin is not None or not os.path.lexists(self.path):
            return False
        try:
            if self._origins:  # only decoded: an edit may leave axes or values that Image refuses
                open_file(self.path, labels=True).read()
        except ValueError:
            return False
        return True

    def write(self, result: Any, origin: str) -> Path | None:
        """Save a map. The receipt comes first and lists both files, so a kill can come anywhere.

        A file that cannot be decoded may yet be another program's edit. It is moved beside the
        receipts, and its new path returned.
        """
        is_damaged = self._digest is not None and self.origin is None and not self.is_foreign
        kept = self._receipt.with_name(f"{self._digest}"[:8] + f"-{self.path.name}")
        self._receipt.parent.mkdir(exist_ok=True)
        # A folder of its own, since the workers of a killed run may still be writing.
        with tempfile.TemporaryDirectory(dir=self._receipt.parent) as folder:
            staged = Path(folder, self.path.name)
            try:
                result.save(staged)
            except ValueError as error:
                raise ValueError(str(error).replace(str(staged), str(self.path))) from error
            origins = {self._digest: self.origin} if self.origin else {}
            with replacing(self._receipt) as partial:
                partial.write_text(json.dumps(origins | {file_digest(staged): origin}))
            if is_damaged:
                self.path.replace(kept)
            staged.replace(self.path)
        return kept if is_damaged else None
