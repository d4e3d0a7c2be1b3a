"""The fields of an NRRD or MetaImage header that SimpleITK hides or fails to check."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TextHeader:
    """A header's fields, by lower-case name without spaces, and where its voxels start."""

    fields: dict[str, str]
    data_file: Path | None  # None if there are several
    offset: int


def read_text_header(path: Path) -> TextHeader:
    """Read up to the blank line that ends an NRRD header, or MetaImage's last field."""
    fields = {}
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        offset, is_nrrd = 0, file.read(4) == "NRRD"
        file.seek(0)
        while line := file.readline(2**20):
            offset += len(line.encode(errors="surrogateescape"))
            if match := re.match(r"([\w ]+)(?:: |=)(.*)", line):
                fields[match[1].replace(" ", "").lower()] = match[2].strip()
            if (is_nrrd and not line.strip()) or "elementdatafile" in fields or "\0" in line:
                break
    name = fields.get("datafile" if is_nrrd else "elementdatafile", "LOCAL")
    if name.upper() == "LOCAL":
        return TextHeader(fields, path, offset)
    is_several = re.search(r"^LIST\b|%\d*d" if is_nrrd else r"^LIST|%", name)
    return TextHeader(fields, None if is_several else path.parent / name, 0)
