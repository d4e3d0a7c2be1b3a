"""The ANTsPy backend.

ANTs holds the GIL, and is reproducible only on one ITK thread, a number that is frozen once a
process makes its first image. So each calling thread has a worker process of its own.
"""

import os
import tempfile
import threading
from contextlib import chdir
from typing import Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from ..._formats import itk_geometry
from ..._runtime.extras import import_extra
from ...core import Image
from ._backend import RegistrationError
from ._field import DisplacementField
from ._geometry import apply_linear, make_affine
from ._itk import ras_to_lps
from ._linear import choose_start
from ._pyramid import Level, build_pyramid
from ._transform import Transform

_TRANSFORMS = {"rigid": "Rigid", "affine": "Affine", "deformable": "SyN"}
_METRICS: dict[str, dict[str, Any]] = {
    "auto": {},
    "mi": {},
    "cc": {"aff_metric": "GC", "syn_metric": "CC", "syn_sampling": 2},
    "ssd": {"aff_metric": "meansquares", "syn_metric": "meansquares"},
}
_IDLE_SECONDS = 20
_this_thread = threading.local()


def register_ants(
    fixed: Image, moving: Image, *, transform_type: str, metric: str, seed: int
) -> Transform:
    """Run ``ants.registration`` from the native backend's starting pose, leaving no files."""
    if transform_type not in _TRANSFORMS:
        raise ValueError(
            f"The ants backend offers transform_type {', '.join(_TRANSFORMS)}, not "
            f"{transform_type!r}. Choose one of these, or backend='native'."
        )
    # Standard levels also keep ANTs from sheared grids, whose warps it saves wrongly.
    pairs = build_pyramid(fixed, moving)
    target, source = pairs[-1]
    if min(*target.shape, *source.shape) < 4:
        raise RegistrationError("ANTs needs 4 voxels along each axis, unlike backend='native'")
    flip = ras_to_lps(fixed.ndim)
    start = flip @ choose_start(*pairs[0]) @ flip
    options = {"type_of_transform": _TRANSFORMS[transform_type], **_METRICS[metric]}
    with tempfile.TemporaryDirectory() as folder:  # made here, so that a crash leaves nothing
        matrix, vectors = _in_worker(target, source, start, options, seed, folder)
    field = None
    if vectors is not None:
        field = DisplacementField(apply_linear(flip, vectors), target.affine)
    return Transform(flip @ matrix @ flip, fixed.grid, moving.grid, field)


def _in_worker(*arguments: Any) -> tuple[np.ndarray, np.ndarray | None]:
    workers, process = vars(_this_thread), os.getpid()  # a forked child cannot use its parent's
    key = f"worker of {process}"
    if key not in workers:
        environment = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
        workers[key] = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=environment)
    try:
        return workers[key].submit(_run, *arguments).result()
    except BrokenProcessPool as error:
        del workers[key]
        # A RegistrationError would be cached as this pair's fault, and the atlas never tried again.
        raise RuntimeError("The ANTs process died, perhaps for lack of memory.") from error


def _run(
    fixed: Level, moving: Level, start: np.ndarray, options: dict[str, Any], seed: int, folder: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the matrix and the displacements that ANTs finds, in LPS coordinates."""
    ants = import_extra("ants", extra="ants", needed_for="backend='ants'")
    os.environ["ANTS_RANDOM_SEED"] = str(seed)  # the random_seed keyword is ignored
    ndim = len(fixed.shape)

    def convert(level: Level, voxels: np.ndarray) -> Any:
        return ants.from_numpy(voxels.astype(np.float32), *itk_geometry(level.affine))

    masks = {
        keyword: convert(level, level.mask > 0.5)
        for keyword, level in (("mask", fixed), ("moving_mask", moving))
        if level.mask.size > 1
    }
    with chdir(folder):  # ANTs misreads paths that hold commas or brackets
        initial = ants.create_ants_transform(
            dimension=ndim, matrix=start[:-1, :-1], translation=start[:-1, -1]
        )
        ants.write_transform(initial, "start.mat")
        try:
            *warps, linear = ants.registration(
                convert(fixed, fixed.voxels),
                convert(moving, moving.voxels),
                initial_transform="start.mat",
                outprefix="result",
                mask_all_stages=True,
                **masks,
                **options,
            )["fwdtransforms"]
        except RuntimeError as error:
            raise RegistrationError(f"ANTs gave up ({error})") from error
        found = ants.read_transform(linear)
        vectors = np.moveaxis(ants.image_read(warps[0]).numpy(), -1, 0).copy() if warps else None
    turn, centre = found.parameters[:-ndim].reshape(ndim, ndim), found.fixed_parameters
    return make_affine(turn, found.parameters[-ndim:] + centre - turn @ centre), vectors
