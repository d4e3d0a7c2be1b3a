"""Units, and the conversion between our RAS affines and ITK's LPS geometry."""

from typing import Any

import numpy as np

from ._stored import Stored

MILLIMETRES = {
    **{"pm": 1e-9, "nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3},
    **dict.fromkeys(["Å", "\\u00C5", "angstrom"], 1e-7),
    **dict.fromkeys(["um", "µm", "μm", "micron", "microns", "\\u00B5m", "\\u03BCm"], 1e-3),
    **dict.fromkeys(["in", "inch", "inches"], 25.4),
    **{
        prefix + ending: size
        for prefix, size in {"nano": 1e-6, "micro": 1e-3, "milli": 1, "centi": 10, "": 1e3}.items()
        for ending in ("meter", "meters", "metre", "metres")
    },
}


def affine_from_itk(origin: Any, spacing: Any, direction: Any) -> np.ndarray:
    """Return the affine of an array that runs x, y, z. A fourth axis is dropped."""
    ndim = min(len(origin), 3)
    linear = np.reshape(direction, (len(origin), -1)) * spacing
    affine = np.eye(ndim + 1)
    affine[:ndim, :ndim], affine[:ndim, ndim] = linear[:ndim, :ndim], origin[:ndim]
    affine[:2] *= -1
    return affine


def itk_geometry(affine: np.ndarray) -> tuple[list[float], list[float], np.ndarray]:
    """Return the origin, spacing and direction matrix by which ITK states ``affine``."""
    lps = affine[:-1].copy()
    lps[:2] *= -1
    spacing = np.linalg.norm(lps[:, :-1], axis=0)
    return lps[:, -1].tolist(), spacing.tolist(), lps[:, :-1] / spacing + 0.0


def reversed_axes(affine: np.ndarray, ndim: int) -> np.ndarray:
    """Return the affine of the same image with its ``ndim`` array axes in reverse order."""
    return affine[:, [*range(ndim)[::-1], *range(ndim, len(affine))]]


def affine_in_space(stored: Stored) -> np.ndarray:
    """Return an image's affine as an invertible 4 x 4 matrix, also for a 2-D image."""
    affine = stored.affine
    if affine is None:
        affine = np.diag([*(stored.spacing or [1.0] * stored.ndim), 1])
    if len(affine) == 3:
        planar, affine = affine, np.eye(4)
        affine[:2, [0, 1, 3]] = planar[:2]
    elif stored.ndim == 2 and np.linalg.matrix_rank(affine) < 4:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine = affine.copy()
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine
