"""Plain, ImageJ and OME TIFF, through tifffile. Files are written as OME-TIFF."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ._geometry import MILLIMETRES
from ._stored import Stored

_JPEG = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG, tifffile.COMPRESSION.JPEG_LOSSY)


def open_image(path: Path, *, labels: bool) -> Stored:
    with tifffile.TiffFile(path) as tiff:
        _check_complete(tiff)
        first, page = tiff.series[0], tiff.pages.first
        axes, shape, n_series = first.axes, first.shape, len(_images(tiff))
        if n_series > 1:  # a stack written page by page
            if len(first.pages) > 1 or any(other.shape != shape for other in _images(tiff)):
                raise ValueError(f"it holds {n_series} different images. Save one per file.")
            axes, shape = "Z" + axes, (n_series, *shape)
        if labels and page.compression in _JPEG:
            raise ValueError("its JPEG compression alters label values. Save with LZW or zlib.")
        sizes = _voxel_sizes(tiff)
        is_plain = not (tiff.is_imagej or tiff.is_ome)
        use_colours = page.photometric == tifffile.PHOTOMETRIC.PALETTE and is_plain and not labels
        palette = page.colormap.T if use_colours else None

    if labels and axes in ("CYX", "SYX"):  # how tifffile tags a stack unless told otherwise
        axes = "ZYX"
    channels = [i for i, axis in enumerate(axes) if axis in "CS" and shape[i] > 1]
    kept = [i for i, axis in enumerate(axes) if axis in "YX" or shape[i] > 1]
    spatial = [i for i in kept if i not in channels]
    if len(channels) > 1 or len(spatial) > (3 if channels or "T" in axes else 4):
        raise ValueError(
            f"its axes {axes} {shape} are not one 2-D or 3-D image. Save one per file."
        )
    result = tuple(shape[i] for i in kept)

    def read() -> np.ndarray:
        with tifffile.TiffFile(path) as tiff:
            parts = [series.asarray() for series in _images(tiff)]
        values = (parts[0] if n_series == 1 else np.stack(parts)).reshape(result)
        return values if palette is None else palette[values]

    # Channels get the slices' step, since a stack is often tagged as channels and read as slices.
    spacing = tuple(sizes.get(axes[i], sizes["Z"]) for i in kept) if sizes else None
    if palette is not None:
        return Stored((*result, 3), read, True, spacing, x_last=True)
    axes_are_named = bool(channels) or not any(axes[i] in "QI" for i in spatial)
    has_channels = bool(channels) if axes_are_named else None
    channel_axis = kept.index(channels[0]) if channels else -1
    return Stored(result, read, has_channels, spacing, channel_axis=channel_axis, x_last=True)


def _check_complete(tiff: Any) -> None:
    """Refuse a file that lacks pages. tifffile returns those that it finds, or zeros."""
    series = tiff.series[0]
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    is_cut = tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
    if tiff.is_imagej:
        is_cut |= series.size < tiff.imagej_metadata.get("images", 1) * series.keyframe.size
    elif tiff.is_shaped and len(_images(tiff)) == 1:
        is_cut |= np.prod(tiff.shaped_metadata[0].get("shape") or series.shape) != series.size
    if is_cut:
        raise ValueError("it is truncated: some of its pages are missing.")
    if series.kind == "ome" and any(page is None for page in series.pages):
        raise ValueError("planes that its OME header lists are missing, or in a missing file.")


def _images(tiff: Any) -> list[Any]:
    """Return the file's series, without thumbnails."""
    return [tiff.series[0], *(s for s in tiff.series[1:] if not s.keyframe.is_reduced)]


def _voxel_sizes(tiff: Any) -> dict[str, float]:
    """Return the calibrated size by axis letter. A plain TIFF's resolution is only for printing."""
    sizes = {}
    if tiff.is_ome:
        for pixels in ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[:1]:
            for axis in "XYZ":
                if size := pixels.get(f"PhysicalSize{axis}"):
                    unit = pixels.get(f"PhysicalSize{axis}Unit", "µm")
                    sizes[axis] = float(size) * MILLIMETRES.get(unit, 1)
    elif tiff.is_imagej and {"unit", "spacing"} & set(tiff.imagej_metadata):
        metadata = tiff.imagej_metadata
        x, y = tiff.pages.first.resolution
        unit = metadata.get("unit")
        for axis, size in (("X", 1 / x), ("Y", 1 / y), ("Z", abs(metadata.get("spacing", 1)))):
            sizes[axis] = size * MILLIMETRES.get(metadata.get(f"{axis.lower()}unit", unit), 1)
    if "X" not in sizes:
        return {}
    return dict.fromkeys("YZ", sizes["X"]) | sizes


def write_image(path: Path, stored: Stored, *, labels: bool) -> None:
    values = stored.read()
    spatial = "ZYX"[bool(stored.has_channels) - values.ndim :]
    metadata: dict[str, Any] = {"axes": spatial}
    is_colour = stored.has_channels and values.shape[-1] == 3 and values.dtype == np.uint8
    if is_colour:
        metadata["axes"] += "S"
    elif stored.has_channels:
        values, metadata["axes"] = np.moveaxis(values, -1, 0), "C" + spatial
    for axis, size in zip(spatial, stored.spacing or (), strict=False):
        metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "mm"}
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:  # OME has no 64-bit integers
        if not np.array_equal(values, values.astype(np.int32)):
            raise ValueError("TIFF holds integers of up to 32 bits. Save as .nii.gz.")
        values = values.astype(np.int32)
    photometric = "rgb" if is_colour else "minisblack"
    tifffile.imwrite(
        path, values, ome=True, photometric=photometric, compression="zlib", metadata=metadata
    )
