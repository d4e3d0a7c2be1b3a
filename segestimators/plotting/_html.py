"""Pieces of a page. Arguments are plain text, which is escaped here, unless named ``markup``."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from string import Template

import numpy as np
import PIL.Image
from matplotlib import rc_context
from matplotlib.figure import Figure

_LONGEST_SIDE = 800  # pixels; larger slices are reduced, so that the file stays small
_SHARP_SIDE = 300  # smaller ones are enlarged by the browser, without smoothing


def tag(name: str, text: object = "", *, markup: Iterable[str] = (), **attributes: object) -> str:
    """Return an element. In an attribute's name, ``_`` stands for ``-`` or, last, for nothing."""
    pairs = "".join(
        f' {attribute.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for attribute, value in attributes.items()
    )
    inside = "" if name == "img" else f"{escape(str(text))}{''.join(markup)}</{name}>"
    return f"<{name}{pairs}>{inside}"


def number(value: float) -> str:
    """Show three significant digits or more, without an exponent where that stays short."""
    if not np.isfinite(value):
        return "–"
    if value == 0:
        return "0"
    if abs(value) < 0.001:
        return f"{value:.1e}"
    decimals = 3 - int(np.clip(np.log10(abs(value)) + 1, 0, 3))
    return f"{value:,.{decimals}f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a sortable table whose first column names the rows."""
    head = [tag("th", markup=[tag("button", text)], scope="col") for text in headings]
    body = [
        tag("tr", markup=[tag("th", name, scope="row"), *map(_cell, rest)]) for name, *rest in rows
    ]
    parts = [tag("thead", markup=[tag("tr", markup=head)]), tag("tbody", markup=body)]
    return tag("div", markup=[tag("table", markup=parts)], class_="scroll")


def _cell(value: object) -> str:
    return tag("td", number(value) if isinstance(value, float) else value, data_value=value)


def key(title: str, colours: Mapping[str, str]) -> str:
    """Return a line of named colours."""
    swatches = [
        tag("span", markup=[tag("i", style=f"background:{colour}"), escape(name)])
        for name, colour in colours.items()
    ]
    return tag("p", markup=[tag("b", title), *swatches], class_="key")


def picture(pixels: np.ndarray, aspect: float, description: str) -> str:
    """Embed RGB pixels, shown with the given ratio of width to height."""
    image, file = PIL.Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "png")
    rendering = "pixelated" if min(image.size) < _SHARP_SIDE else "auto"
    style = f"aspect-ratio:{aspect:.4f};max-width:{440 * aspect:.0f}px;image-rendering:{rendering}"
    return tag("img", src=_address(file, "png"), alt=description, style=style)


def chart(figure: Figure, description: str) -> str:
    """Embed a figure as a vector drawing."""
    file = io.BytesIO()
    # Text stays text, for the browser's fonts, and equal scores give equal files.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "segestimators"}):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return tag("img", src=_address(file, "svg+xml"), alt=description, class_="chart")


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def page(title: str, markup: Iterable[str]) -> str:
    """Return the whole document."""
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.substitute(title=escape(title), body="\n".join(markup))
