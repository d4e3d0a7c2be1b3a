"""The two published methods."""

from dataclasses import dataclass

from .._runtime.parameters import check_choice
from ._base import BaseSuperResolver
from ._slice_model import SliceModel
from ._tasks import Task


@dataclass(kw_only=True, repr=False, eq=False)
class SMORE(BaseSuperResolver):
    """Make thick slices thin, with a net that learns from the scan itself (Zhao et al., 2021).

    Thick slices are simulated within the scan's own, sharp slices, and a net learns to undo their
    blur and aliasing. It is then run across the real slices, and its result is made to agree with
    them. ``fit`` trains on each scan that it is given, and ``transform`` on each other one.

    The result is a float32 ``Image`` in the scan's units, over the same field of view, isotropic
    at the finest spacing. If no voxel was negative, none is. Isotropic input comes back unchanged,
    and an axis less than 1.1 times coarser than the finest is only interpolated.

    Parameters
    ----------
    max_time : float, optional
        Seconds for each scan, covering training and one application. Without ``max_epochs``,
        orientations are dropped if they would take more than half of it.
    max_epochs : int, optional
        For each net. With neither limit, 80. Results are repeatable if this ends training.
    steps_per_epoch : int, default=50
    slice_thickness : float, optional
        The profile's full width at half maximum, in physical units. By default it is the slice
        spacing, unless the scan is clearly sharper than that implies, as with gaps between slices.
    slice_profile : {"gaussian", "box", "sinc"}, default="gaussian"
        Excited 2-D slices are nearly Gaussian, averaged thin slices a box, and the partitions of a
        3-D acquisition a sinc, for which the thickness is the distance to its first zero.
    n_stages : {1, 2}, default=1
        2 is the paper's: one net removes aliasing, and a second, slower one removes blur.
    correct_bias : bool, default=False
        Run ``BiasFieldCorrector`` first. The result stays corrected.
    init_from : fitted estimator, optional
        Start each scan from the last nets of this one, which needs the same ``depth``, ``width``
        and ``n_stages``, but not the same spacing. Inside ``Resampled`` or a search, wrap it in
        ``FrozenEstimator``.
    n_orientations : int, default=2
        Up to 8. The first two are the two kinds of plane across the slices; the rest mirror them.
    burst_power : float, default=11
        The ``power`` of ``fourier_burst_accumulation``, which merges the orientations.
    learning_rate : float, default=0.014
    patch_size : int, default=24
        Slices and pixels along the sides of a training patch.
    batch_size : int, default=6
    depth, width : int, default=4, 32
        Residual blocks, and their channels.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    mixed_precision : "auto" or bool, default="auto"
        Compute in bfloat16; by default where the hardware has it.
    memory : str, path or joblib.Memory, optional
        Caches each scan's nets, so that a search trains on it once for all folds.
    verbose : bool, default=False
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    scans_ : list of dict
        For each distinct training scan with thick slices: the ``slice_thickness`` and
        ``n_orientations`` that it gets, and each net's ``weights``.
    history_ : list
        For each of those scans and each net, one row of figures per epoch.

    Examples
    --------
    >>> import numpy as np
    >>> from segestimators import Image
    >>> flat = Image(np.ones((8, 8, 6)), spacing=(1, 1, 2.5))
    >>> SMORE(max_time=180).fit_transform([flat])[0]
    Image(shape=(8, 8, 15), spacing=(1, 1, 1), lazy)
    """

    n_stages: int = 1

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.n_stages, "n_stages", (1, 2))

    def _tasks(self, model: SliceModel) -> list[Task]:
        factor = Task.factor_for(model.spacing)
        if self.n_stages == 1:
            return [Task(model, model.spacing, factor)]
        anti_aliasing = Task(model, model.spacing, factor, sharpens=False)
        return [anti_aliasing, Task(model, model.spacing / factor, 1)]


@dataclass(kw_only=True, repr=False, eq=False)
class EDSSR(BaseSuperResolver):
    """Make thick slices thin, with a net that learns to undo their blur (Zhao et al., 2018).

    This is ``SMORE``'s forerunner. Its training patches are blurred but never aliased, so it
    sharpens, but leaves the stair steps of oblique edges. ``slice_profile="sinc"`` gives the
    paper's blur, which only cuts k-space.

    The parameters and attributes are those of ``SMORE``, without ``n_stages``, and with
    ``patch_size=32`` and ``batch_size=4``.
    """

    patch_size: int = 32
    batch_size: int = 4

    def _tasks(self, model: SliceModel) -> list[Task]:
        return [Task(model, model.spacing, Task.factor_for(model.spacing), is_aliased=False)]
