"""PNG and JPEG, through Pillow. Pictures are turned as their EXIF tag says; dpi is ignored."""

from pathlib import Path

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
        if labels and picture.format != "PNG":
            raise ValueError(_LOSSY)
        if picture.format == "PNG" and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it is an animation. Save the frames as a TIFF stack.")
        exif = picture.getexif() if "exif" in picture.info else Image.Exif()
        swap, row_step, column_step = _TURNS.get(
            exif.get(ExifTags.Base.Orientation, 1), (False, 1, 1)
        )
        size = picture.size if swap else picture.size[::-1]
        mode, raw_mode = picture.mode, str(picture.tile[0].args)
        if picture.palette and mode == "P" and not labels:
            palette = np.reshape(np.frombuffer(picture.palette.getdata()[1], np.uint8), (-1, 3))
            mode = "RGB" if np.ptp(palette, axis=1).any() else "L"
    if mode == "CMYK":
        mode = "RGB"
    is_deep_colour = mode.startswith("RGB") and raw_mode.endswith(";16B")
    n_channels = 2 if raw_mode.startswith("LA") else Image.getmodebands(mode)
    if n_channels in (2, 4) and not labels:
        n_channels -= 1  # transparency is not an intensity

    def read() -> np.ndarray:
        if is_deep_colour:  # Pillow would reduce it to 8 bits
            import imagecodecs

            values = imagecodecs.png_decode(path.read_bytes())
        else:
            with Image.open(path) as picture:
                values = np.asarray(picture if picture.mode == mode else picture.convert(mode))
        if labels and raw_mode in ("L;2", "L;4"):  # Pillow stretches these to 0-255
            values = values // (255 // (2 ** int(raw_mode[-1]) - 1))
        if values.ndim == 3:
            values = values[..., :n_channels] if n_channels > 1 else values[..., 0]
        return (values.swapaxes(0, 1) if swap else values)[::row_step, ::column_step]

    return Stored((*size, n_channels) if n_channels > 1 else size, read, n_channels > 1)


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    values = stored.read()
    is_png = path.suffix.lower() == ".png"
    if labels and not is_png:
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
