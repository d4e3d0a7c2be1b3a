"""Super-resolution: sharp scans are given thick slices, restored, and compared with the truth.

Titles that start with "Full" have the default budget, and those with "Short" a smaller one.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from segestimators import EDSSR, SMORE, Image

from ..harness import Comparison, Trial, job
from ..splits import load_split
from .nets import _import_torch

FULL = 180  # seconds for each scan
FWHM = np.sqrt(8 * np.log(2))  # of a Gaussian, in standard deviations


@dataclass
class Case:
    """A scan whose last axis is acquired again, ``ratio`` times coarser."""

    scan: object
    ratio: float = 3
    thickness: float = 1  # in slice spacings
    is_box: bool = False

    def load(self):
        sharp = Image(self.scan)
        n_slices = int(sharp.shape[2] / self.ratio)
        n_slices -= n_slices * self.ratio % 1 > 0  # at 4.5x, so that both cover the same voxels
        truth = np.asarray(sharp, np.float32)[..., : round(n_slices * self.ratio)]
        width = self.thickness * self.ratio
        if self.is_box:
            blurred = ndimage.uniform_filter1d(truth, round(width))
        else:
            blurred = ndimage.gaussian_filter1d(truth, width / FWHM)
        centres = (np.arange(n_slices) + 0.5) * self.ratio - 0.5
        slices = _spline(blurred, centres).clip(0)
        return truth, Image(slices, spacing=np.multiply(sharp.spacing[2], (1, 1, self.ratio)))


def _spline(volume, positions):
    """Read a cubic B-spline along the last axis."""
    units = np.eye(volume.shape[2])
    weights = [ndimage.map_coordinates(unit, [positions], mode="reflect") for unit in units]
    return volume @ np.round(weights, 9).astype(np.float32)


def _psnr(truth, result):
    return peak_signal_noise_ratio(truth, np.asarray(result), data_range=truth.max())


def _scores(cases, loaded, with_ssim, results):
    psnr, gains = [], []
    for case, (truth, thick), result in zip(cases, loaded, results, strict=True):
        spline = _spline(np.asarray(thick), (np.arange(truth.shape[2]) + 0.5) / case.ratio - 0.5)
        psnr.append(_psnr(truth, result))
        gains.append(psnr[-1] - _psnr(truth, spline))
    scores = {"PSNR": np.mean(psnr), "dB over B-spline": np.mean(gains)}
    if len(cases) > 1:
        scores["least"] = min(gains)
    if with_ssim:
        scores["SSIM"] = structural_similarity(truth, np.asarray(result), data_range=truth.max())
    return scores


def _restoring(estimator, *cases, with_ssim=False):
    loaded = [case.load() for case in cases]
    return Trial(
        lambda: [estimator.fit_transform([thick])[0].compute() for _, thick in loaded],
        partial(_scores, cases, loaded, with_ssim),
        warm_up=_import_torch,
        scale=1 / len(cases),
    )


def _interpolating(case):
    truth, thick = loaded = case.load()
    steps, offset = np.diag([1, 1, 1 / case.ratio]), (0, 0, 0.5 / case.ratio - 0.5)
    resample = partial(ndimage.affine_transform, mode="reflect", output_shape=truth.shape)
    return Trial(
        lambda: [resample(np.asarray(thick), steps, offset)],
        partial(_scores, [case], [loaded], True),
    )


def _warm(earlier_case, earlier_seconds, seconds, case):
    earlier = SMORE(max_time=earlier_seconds, device="cpu").fit([earlier_case.load()[1]])
    return _restoring(SMORE(max_time=seconds, init_from=earlier, device="cpu"), case)


def _on_cpu(seconds, *cases, kind=SMORE, with_ssim=False, **parameters):
    estimator = kind(max_time=seconds, device="cpu", **parameters)
    return partial(_restoring, estimator, *cases, with_ssim=with_ssim)


@job
def superres(data):
    case = Case(data / "brain_mri_sr" / "chris_t1.nii.gz")
    yield Comparison(
        f"Full: chris_t1, 3x, {FULL} s",
        {"SMORE": _on_cpu(FULL, case, with_ssim=True), "B-spline": partial(_interpolating, case)},
    )
    cases = [Case(scan) for scan in load_split(data, "MICCAI", 5).X_test]
    for name, seconds in {"Full": FULL, "Short": 60}.items():
        title = f"{name}: five MICCAI scans, 3x, {seconds} s each"
        yield Comparison(title, {"SMORE": _on_cpu(seconds, *cases)})


@job
def superres_variants(data):
    (scan,) = load_split(data, "MICCAI", 1).X_test
    for name, seconds in {"Full": FULL, "Short": 30}.items():
        on = partial(_on_cpu, seconds)
        methods = {
            "SMORE": on(Case(scan)),
            "SMORE, two stages": on(Case(scan), n_stages=2),
            "EDSSR": on(Case(scan), kind=EDSSR),
        }
        ratios = {f"{ratio}x": on(Case(scan, ratio)) for ratio in (2, 4.5, 6)}
        profiles = {
            "box": on(Case(scan, is_box=True)),
            "Gaussian, 2 mm": on(Case(scan, thickness=2 / 3)),
            "Gaussian, 4 mm": on(Case(scan, thickness=4 / 3)),
        }
        yield Comparison(f"{name}: methods, one MICCAI scan, 3x, {seconds} s", methods)
        yield Comparison(f"{name}: ratios, SMORE, one MICCAI scan, {seconds} s", ratios)
        yield Comparison(f"{name}: true profiles unknown to SMORE, 3x, {seconds} s", profiles)


@job
def superres_warm_start(data):
    """The earlier fit is on another subject, has the cold start's budget, and is not timed."""
    split = load_split(data, "MICCAI", 1)
    earlier, case = Case(split.X_train[0]), Case(split.X_test[0])
    for name, seconds in {"Full": FULL, "Short": 60}.items():
        warm = partial(_warm, earlier, seconds, seconds / 4, case)
        title = f"{name}: a warm start with a quarter of {seconds} s"
        yield Comparison(title, {"warm": warm, "cold": _on_cpu(seconds, case)})
