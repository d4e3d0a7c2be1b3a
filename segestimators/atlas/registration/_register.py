"""Register one pair of images."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from sklearn.utils import check_random_state

from ..._runtime.parameters import check_choice
from ...core import Image, as_image, read_sample
from ...registry import catalogue
from ._backend import RegistrationBackend, RegistrationError, RegistrationWarning
from ._images import extent, is_constant, single_channel
from ._landmarks import fit_thin_plate
from ._quality import checked_similarity, is_doubtful
from ._transform import Transform

TRANSFORM_TYPES = ("rigid", "affine", "bspline", "deformable")
_METRICS = ("auto", "cc", "mi", "ssd")
_MOST_SIZE_RATIO = 20
ADVICE = (
    "Check that the images show the same anatomy, and that their headers give the right voxel "
    "size and orientation."
)


def register_images(
    fixed: Any,
    moving: Any,
    *,
    transform_type: str = "deformable",
    metric: str = "auto",
    backend: str | RegistrationBackend = "native",
    landmarks: Any = None,
    random_state: Any = 0,
) -> Transform:
    """Align a moving image with a fixed one, in physical space.

    Parameters
    ----------
    fixed, moving : Image, path, array or another library's image
        Both 2-D or both 3-D. Shapes, voxel sizes, axis orders and intensity scales may differ.
        Only voxels inside both images' masks pull on the transform.
    transform_type : {"deformable", "bspline", "affine", "rigid", "thin_plate"}
        ``"deformable"`` (dense) and ``"bspline"`` follow an affine stage. ``"thin_plate"``
        interpolates ``landmarks`` and ignores the intensities.
    metric : {"auto", "cc", "mi", "ssd"}, default="auto"
        Local cross-correlation, mutual information, or the sum of squared differences of the
        rescaled intensities. ``"auto"`` is ``"cc"`` for the native backend and ``"mi"`` for ANTs.
    backend : str or RegistrationBackend, default="native"
        ``"native"``, ``"ants"``, a plugin's name, or a function.
    landmarks : pair of arrays of shape (n_points, ndim), optional
        Matching world points in the fixed and in the moving image, for ``"thin_plate"``.
    random_state : int, RandomState or None, default=0
        Seeds a backend that samples voxels. The native backend does not.

    Returns
    -------
    Transform

    Raises
    ------
    RegistrationError
        If the result is implausible: mirrored, stretched, barely overlapping or dissimilar.

    Warns
    -----
    RegistrationWarning
        If a deformation matches so poorly that it should be looked at.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.ndimage import gaussian_filter
    >>> scene = gaussian_filter(np.random.default_rng(0).random((70, 70)), 2)
    >>> transform = register_images(scene[3:, :-2], scene[:-3, 2:], transform_type="rigid")
    >>> transform.map_points([30, 30]).round(1).tolist()
    [33.0, 28.0]
    """
    fixed, moving = _read(fixed, "fixed"), _read(moving, "moving")
    if fixed.ndim != moving.ndim:
        raise ValueError(
            f"{fixed.name} is {fixed.ndim}-D but {moving.name} is {moving.ndim}-D. If an axis "
            "holds channels, say which with Image(data, channel_axis=...)."
        )
    if (transform_type == "thin_plate") != (landmarks is not None):
        raise ValueError("Pass transform_type='thin_plate' and landmarks together, or neither.")
    if landmarks is not None:
        return fit_thin_plate(landmarks, fixed.grid, moving.grid)
    method = Method(backend, transform_type, metric, draw_seed(random_state))
    try:
        transform = method.register(single_channel(fixed), single_channel(moving))
    except RegistrationError as error:
        raise RegistrationError(
            f"Registering {moving.name} to {fixed.name} failed: {error}. {ADVICE}"
        ) from error
    if is_doubtful(transform):
        warnings.warn(
            f"Registering {moving.name} to {fixed.name} may have failed: the similarity is only "
            f"{transform.similarity:.2f}. {ADVICE}",
            RegistrationWarning,
            stacklevel=2,
        )
    return transform


@dataclass(frozen=True)
class Method:
    """Checked settings: all that decides a transform, apart from the two images."""

    backend: str | RegistrationBackend
    transform_type: str
    metric: str
    seed: int

    def __post_init__(self) -> None:
        catalogue("registration_backends").resolve(self.backend)
        check_choice(self.transform_type, "transform_type", TRANSFORM_TYPES)
        check_choice(self.metric, "metric", _METRICS)

    def register(self, fixed: Image, moving: Image) -> Transform:
        """Run the backend on two results of ``single_channel``, and check its answer."""
        for role, image in (("fixed", fixed), ("moving", moving)):
            if is_constant(image):
                raise RegistrationError(f"the {role} image is constant or wholly masked")
        ratio = max(extent(fixed) / extent(moving), extent(moving) / extent(fixed))
        if ratio > _MOST_SIZE_RATIO:
            raise RegistrationError(f"one image is {ratio:.0f} times as wide as the other")
        backend = catalogue("registration_backends").resolve(self.backend)
        transform = backend(
            fixed, moving, transform_type=self.transform_type, metric=self.metric, seed=self.seed
        )
        if not isinstance(transform, Transform):
            raise TypeError(f"The backend must return a Transform, got {type(transform).__name__}.")
        return replace(transform, similarity=checked_similarity(transform, fixed, moving))


def draw_seed(random_state: Any) -> int:
    """Return a seed that ANTs accepts: it takes 0 for none, and reads 32 signed bits."""
    return int(check_random_state(random_state).randint(1, 2**31 - 1))


def _read(sample: Any, role: str) -> Image:
    image = as_image(sample)
    file = image.name if image.name.startswith("'") else ""
    return read_sample(image._replace(name=f"the {role} image {file}".strip()))
