"""PNG, JPEG and BMP, through Pillow. Files are turned as their EXIF tag says; dpi is ignored."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ._stored import Stored

_LOSSY = "JPEG compression alters label values. Use PNG, TIFF or NIfTI for labels."
# EXIF orientation: (swap rows and columns, then row step, column step)
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def open_image(path: Path, *, labels: bool) -> Stored:
    with Image.open(path) as picture:
        if labels and picture.format not in ("PNG", "BMP"):
            raise ValueError(_LOSSY)
        if picture.format == "PNG" and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it is an animation. Save the frames as a TIFF stack.")
        exif = picture.getexif() if "exif" in picture.info else Image.Exif()
        swap, row_step, column_step = _TURNS.get(
            exif.get(ExifTags.Base.Orientation, 1), (False, 1, 1)
        )
        size = picture.size if swap else picture.size[::-1]
        raw_mode, mode = str(picture.tile[0].args), _wanted_mode(picture, labels=labels)
    is_deep_colour = mode.startswith("RGB") and raw_mode.endswith(";16B")
    n_channels = _count_channels("LA" if raw_mode.startswith("LA") else mode, labels=labels)

    def read() -> np.ndarray:
        values: Any
        if is_deep_colour:  # Pillow would reduce it to 8 bits
            import imagecodecs

            values = imagecodecs.png_decode(path.read_bytes())
        else:
            with Image.open(path) as picture:
                values = _bmp_indices(path, picture)
                if values is None:
                    values = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        if labels and raw_mode in ("L;2", "L;4"):  # Pillow stretches these to 0-255
            values = values // (255 // (2 ** int(raw_mode[-1]) - 1))
        values = _first_channels(values, n_channels)
        return (values.swapaxes(0, 1) if swap else values)[::row_step, ::column_step]

    shape = (*size, n_channels) if n_channels > 1 else size
    return Stored(shape, read, n_channels > 1, x_last=True)


def _bmp_indices(path: Path, picture: Any) -> np.ndarray | None:
    """Decode a BMP with a grey palette. Pillow drops that, and then mistakes the bit depth."""
    is_grey_bmp = picture.format == "BMP" and picture.mode in ("1", "L")
    if not is_grey_bmp or picture.tile[0].codec_name != "raw":
        return None
    content, tile = path.read_bytes(), picture.tile[0]
    has_short_header = content[14] == 12
    layout = {1: "P;1", 4: "P;4", 8: "P"}[content[24 if has_short_header else 28]]
    indices = Image.frombytes(
        "P", picture.size, content[tile.offset :], "raw", layout, *tile.args[1:]
    )
    return np.asarray(indices)


def from_pillow(picture: Image.Image, *, labels: bool) -> Stored:
    """Describe a Pillow image as its file would be read, but without turning it."""
    mode = _wanted_mode(picture, labels=labels)
    values = np.asarray(picture if picture.mode == mode else picture.convert(mode))
    values = _first_channels(values, _count_channels(mode, labels=labels))
    return Stored(values.shape, lambda: values, values.ndim == 3, x_last=True)


def _wanted_mode(picture: Image.Image, *, labels: bool) -> str:
    """Return the mode to convert to. A palette's indices are labels, but not intensities."""
    if picture.palette and picture.mode in ("P", "PA") and not labels:
        layout, entries = picture.palette.getdata()
        palette = np.frombuffer(entries, np.uint8).reshape(-1, len(layout.partition(";")[0]))
        return "RGB" if np.ptp(palette[:, :3], axis=1).any() else "L"
    return "RGB" if picture.mode == "CMYK" else picture.mode


def _count_channels(mode: str, *, labels: bool) -> int:
    n_bands = Image.getmodebands(mode)
    has_alpha = n_bands in (2, 4)  # which is not an intensity, but tells colours of labels apart
    return n_bands - (has_alpha and not labels)


def _first_channels(values: np.ndarray, n_channels: int) -> np.ndarray:
    if values.ndim == 2:
        return values
    return values[..., :n_channels] if n_channels > 1 else values[..., 0]


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    values = stored.read()
    is_png = path.suffix == ".png"
    if labels and path.suffix in (".jpg", ".jpeg"):
        raise ValueError(_LOSSY)
    is_picture = values.shape[2:] == ((3,) if stored.has_channels else ())
    dtypes = ("uint8", "uint16") if is_png else ("uint8",)
    if not is_picture or values.dtype.name not in dtypes:
        raise ValueError(
            f"the format holds 2-D grey or RGB pictures of {' or '.join(dtypes)}, not "
            f"{values.dtype} of shape {values.shape}. Save as .tif or .nii.gz."
        )
    if is_png:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    else:
        Image.fromarray(values).save(path, quality=95)
