"""Walk the elements of a DICOM file, for what SimpleITK does not tell.

It shows no tag inside a sequence, and may spend seconds and gigabytes on a truncated file.
"""

import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

POSITION, ORIENTATION, PIXEL_SPACING = "0020|0032", "0020|0037", "0028|0030"
INTERCEPT, SLOPE = "0028|1052", "0028|1053"
BIG_ENDIAN, RUN_LENGTH = "1.2.840.10008.1.2.2", "1.2.840.10008.1.2.5"

# The sequence in which an enhanced multi-frame file keeps each of those tags.
_GROUP_OF = {
    POSITION: "0020|9113",
    ORIENTATION: "0020|9116",
    PIXEL_SPACING: "0028|9110",
    INTERCEPT: "0028|9145",
    SLOPE: "0028|9145",
}
_ENTERED = {"5200|9229", "5200|9230", *_GROUP_OF.values()}
_PIXELS = ("7fe0|0008", "7fe0|0009", "7fe0|0010")
_SYNTAX, _ITEM, _SEQUENCE_END = "0002|0010", "fffe|e000", "fffe|e0dd"
_DEFLATED = "1.2.840.10008.1.2.1.99"
_LONG_TYPES = b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split()
_UNDEFINED = 0xFFFFFFFF
_LARGEST_INFLATED = 2**32


@dataclass
class Elements:
    """The transfer syntax, the size of uncompressed pixels, and the frames' own tags as text."""

    syntax: str = ""
    n_pixel_bytes: int | None = None
    by_frame: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def read_elements(path: Path) -> Elements:
    """Read up to the end of the pixels, and refuse a file that ends sooner."""
    found, size = Elements(), path.stat().st_size
    with path.open("rb") as file:
        if file.read(132)[128:] != b"DICM":  # older files have no preamble
            file.seek(0)
            if file.peek(2)[:2] not in (b"\x02\0", b"\x08\0"):
                return found  # GDCM guesses the encoding of those
        while file.peek(2)[:2] == b"\x02\0":
            tag, length = _next_element(file, "<", explicit=True)
            value = file.read(min(length, size))
            found.syntax = _text(value) if tag == _SYNTAX else found.syntax
        if found.syntax != _DEFLATED:
            _walk(file, size, found)
            return found
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        content = inflater.decompress(file.read(), _LARGEST_INFLATED)
    if not inflater.eof:
        raise ValueError("it is truncated, or inflates to over 4 GiB.")
    _walk(BufferedReader(BytesIO(content)), len(content), found)
    return found


def _walk(file: Any, size: int, found: Elements) -> None:
    # Some writers state one syntax and use the other, so look at the first element.
    order, explicit = ">" if found.syntax == BIG_ENDIAN else "<", _is_type(file.peek(6)[4:6])
    depth, sequence = 0, ""
    while True:
        tag, length = _next_element(file, order, explicit=explicit)
        if length == _UNDEFINED and tag in _PIXELS:
            while (fragment := _next_element(file, order, explicit=False))[0] == _ITEM:
                file.seek(fragment[1], 1)
        elif tag.startswith("fffe"):
            depth -= tag == _SEQUENCE_END
        elif length == _UNDEFINED or tag in _ENTERED:
            depth, sequence = depth + (length == _UNDEFINED), tag
        elif file.tell() + length > size:
            raise ValueError("it is truncated.")
        elif _GROUP_OF.get(tag) == sequence:
            found.by_frame[tag].append(_text(file.read(length)))
        else:
            file.seek(length, 1)
        if tag in _PIXELS and depth <= 0:  # deeper ones are icons
            found.n_pixel_bytes = None if length == _UNDEFINED else length
            return


def _next_element(file: Any, order: str, *, explicit: bool) -> tuple[str, int]:
    try:
        group, number, rest = struct.unpack(f"{order}HH4s", file.read(8))
        if not explicit or group == 0xFFFE or not _is_type(rest[:2]):
            (length,) = struct.unpack(f"{order}I", rest)
        elif rest[:2] in _LONG_TYPES:
            (length,) = struct.unpack(f"{order}I", file.read(4))
        else:
            (length,) = struct.unpack(f"{order}H", rest[2:])
    except struct.error:
        raise ValueError("it is truncated, or holds no pixels.") from None
    return f"{group:04x}|{number:04x}", length


def _is_type(code: bytes) -> bool:
    return code.isalpha() and code.isupper()


def _text(value: bytes) -> str:
    return value.decode("latin-1").strip(" \0")
