import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn.pipeline import make_pipeline

from benchmarks.jobs import denoising
from benchmarks.jobs.graph import energy
from segestimators import GlobalThreshold, Image, MRFDenoiser
from segestimators.graph._noise import estimate_noise


def restore(image, *arguments, **parameters):
    return np.asarray(MRFDenoiser(*arguments, **parameters).fit_transform([image])[0])


def energies(candidates, image, penalty, truncation, smoothness):
    """The documented energy at noise 1, for images stacked along a first axis."""
    known = True if image.mask is None else image.mask
    total = (known * (candidates - np.asarray(image)) ** 2 / 2).sum(axis=(1, 2))
    power = 2 if penalty == "quadratic" else 1
    for axis, spacing in enumerate(image.spacing):
        steps = np.abs(np.diff(candidates, axis=axis + 1))
        costs = steps > 0 if penalty == "potts" else np.minimum(steps, truncation) ** power
        total += smoothness * costs.sum(axis=(1, 2)) * (min(image.spacing) / spacing) ** power
    return total


def drawing(shape=(40, 48)):
    clean = np.zeros(shape)
    clean[..., 8:30, 6:25], clean[..., 15:36, 28:44] = 1, 0.5
    return clean, clean + 0.1 * np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("penalty", ["linear", "quadratic"])
@pytest.mark.parametrize("seed", range(4))
def test_convex_energies_reach_the_minimum(penalty, seed):
    rng = np.random.default_rng(seed)
    image = Image(rng.uniform(0, 6, (2, 4)), mask=rng.random((2, 4)) < 0.8, spacing=(1, 1.5))
    levels = 2.0 * np.arange(4)
    everything = levels[np.indices((4,) * 8).reshape(8, -1).T].reshape(-1, 2, 4)
    found = restore(image, 0.6, penalty=penalty, truncation=np.inf, noise=1, levels=levels)
    reached, least = (
        energies(x, image, penalty, np.inf, 0.6).min() for x in (found[None], everything)
    )
    assert reached == pytest.approx(least)


@pytest.mark.parametrize("penalty", ["linear", "potts"])
@pytest.mark.parametrize("method", ["auto", "expansion"])
def test_no_expansion_improves_a_metric_result(penalty, method):
    takers = np.array(list(itertools.product([False, True], repeat=9))).reshape(-1, 3, 3)
    for seed in range(5):
        image = Image(np.random.default_rng(seed).uniform(0, 7, (3, 3)))
        found = restore(
            image, 1.2, penalty=penalty, truncation=2, noise=1, levels=range(8), method=method
        )
        moves = np.concatenate([np.where(takers, level, found) for level in range(8)])
        scores = energies(moves, image, penalty, 2, 1.2)
        assert scores.min() == pytest.approx(scores[0])


def test_a_truncated_quadratic_does_no_worse_than_swap_and_expansion_refuses_it():
    image = Image(10 * drawing()[1][:20, :24])
    options = {"penalty": "quadratic", "truncation": 2, "noise": 1, "levels": 12}
    results = np.stack([restore(image, 1, method=name, **options) for name in ("auto", "swap")])
    auto, swap = energies(results, image, "quadratic", 2, 1)
    assert auto < 1.005 * swap
    with pytest.raises(ValueError, match=r"not a metric.*swap"):
        restore(image, penalty="quadratic", levels=40, method="expansion")


def test_fine_levels_approach_the_continuous_solution():
    signal = np.random.default_rng(0).normal(0, 3, 12)

    def cost(x):
        return np.sum((x - signal) ** 2) / 2 + 2 * np.sum(np.diff(x) ** 2)

    found = restore(signal[None], 2, penalty="quadratic", truncation=np.inf, noise=1, levels=1000)
    assert_allclose(found[0], optimize.minimize(cost, signal).x, atol=0.04)


@pytest.mark.parametrize("penalty", ["linear", "quadratic", "potts"])
@pytest.mark.parametrize("shape", [(40, 48), (3, 40, 48)])
def test_defaults_remove_noise_at_any_intensity_scale(penalty, shape):
    clean, noisy = drawing(shape)
    found = restore(Image(noisy), penalty=penalty)
    assert np.std(found - clean) < 0.06
    assert np.std(restore(Image(1000 * noisy - 7), penalty=penalty) / 1000 - found) < 0.005


@pytest.mark.parametrize(
    ("outlier", "method"), [(300, "auto"), (-99999, "auto"), (300, "expansion")]
)
def test_an_outlier_does_not_coarsen_the_levels(outlier, method):
    clean, noisy = drawing()
    clean[2, 2] = noisy[2, 2] = outlier
    assert np.std(restore(noisy, method=method) - clean) < 0.05


def test_rounding_error_is_not_taken_for_noise():
    bowl = np.hypot(*np.indices((40, 40))) ** 2
    assert_allclose(restore(bowl), bowl, atol=0.005 * bowl.max())


def test_a_single_slice_is_restored_like_a_picture():
    noisy = drawing()[1]
    assert_allclose(restore(Image(noisy[None], spacing=(0.05, 1, 1)))[0], restore(noisy))


def test_noise_is_removed_when_every_other_row_is_missing():
    clean, noisy = drawing()
    known = np.indices(clean.shape)[0] % 2 == 0
    assert np.std((restore(Image(noisy, mask=known)) - clean)[known]) < 0.05


def test_an_untruncated_quadratic_continues_shading_across_a_gap():
    ramp, known = np.add.outer(np.arange(20), 2 * np.arange(20)), np.ones((20, 20), bool)
    known[6:13, 7:14] = False
    found = restore(Image(ramp, mask=known), penalty="quadratic", truncation=np.inf)
    assert_allclose(found[~known], ramp[~known], atol=0.2)


@pytest.mark.parametrize("keep_mask", [False, True])
def test_later_steps_see_the_filled_voxels_unless_the_mask_is_kept(keep_mask):
    clean, noisy = drawing()
    known, seeds = np.ones(clean.shape, bool), np.where(clean == 1, 1, -1)
    known[14:18, 10:20] = False
    X = [Image(noisy, affine=[[0, -2, 7], [2, 0, 3], [0, 0, 1]], mask=known, seeds=seeds)]
    model = make_pipeline(MRFDenoiser(keep_mask=keep_mask), GlobalThreshold(0.75)).fit(X)
    assert_array_equal(model.predict(X)[0], (clean == 1) & (known | (not keep_mask)))
    lazy = model[0].transform(X)[0]
    for restored in lazy, lazy.compute():
        assert_array_equal(restored.mask, known if keep_mask else None)
        assert_array_equal(restored.affine, X[0].affine)
        assert_array_equal(restored.seeds, seeds)


def test_clean_and_constant_images_are_left_alone():
    clean, _ = drawing()
    assert_allclose(restore(clean), clean, atol=1e-3)
    assert_array_equal(restore(np.full((5, 6), 7, np.uint8)), 7)


def test_masked_pixels_are_inpainted_in_every_channel():
    clean, noisy = drawing()
    known = np.ones(clean.shape, bool)
    known[18:22, 10:40] = False
    channels = np.where(known[..., None], np.stack([noisy, -50 * noisy], axis=-1), np.nan)
    found = restore(Image(channels, channel_axis=-1, mask=known)) / [1, -50]
    assert np.abs(found - clean[..., None])[~known].mean() < 0.08
    with pytest.raises(ValueError, match=r"mask.*empty"):
        restore(Image(noisy, mask=known & False))


def test_padding_does_not_hide_the_noise():
    assert estimate_noise(np.pad(drawing()[1], 40), None) == pytest.approx(0.1, rel=0.15)


def test_both_solvers_agree():
    pytest.importorskip("maxflow")
    noisy = drawing()[1][:16, :16]
    assert_allclose(restore(noisy, solver="pymaxflow"), restore(noisy), atol=0.03)


@pytest.mark.parametrize(
    "parameters",
    [{"levels": 1}, {"levels": [2, 1]}, {"penalty": "huber"}, {"noise": 0}, {"truncation": np.nan}],
    ids=str,
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        restore(np.eye(4), **parameters)


def test_the_house_meets_its_published_lower_bound(data):
    # From https://vision.middlebury.edu/MRF/results/denoise/houseM/
    problem = *denoising.read_problem(data, "house"), "house"
    assert 0 <= energy(denoising.ours(*problem), *denoising.costs(*problem)) - 37_580_519.6 < 2


def test_a_window_of_the_penguin_beats_pymaxflow(data):
    pytest.importorskip("maxflow")
    problem = (
        *(array[80:104, 45:69] for array in denoising.read_problem(data, "penguin")),
        "penguin",
    )
    ours, theirs = denoising.ours(*problem), denoising.pymaxflow(5, *problem)
    assert energy(ours, *denoising.costs(*problem)) <= energy(theirs, *denoising.costs(*problem))
