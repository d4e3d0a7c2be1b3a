import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from sklearn.exceptions import ConvergenceWarning

from benchmarks.jobs.seeded import blob_problem, our_walker, peer_walker, same_weights_as_peer
from segestimators import Image, ProbabilityMap, RandomWalker
from segestimators.graph import _dirichlet, _memory


def walk(sample, **parameters):
    return np.asarray(RandomWalker(**parameters).fit([sample]).predict_proba([sample])[0])


def direct_solve(image, beta, prior=None, prior_weight=0):
    """The documented system for raw steps, assembled and factorised by scipy."""
    values, seeds = np.asarray(image), image.seeds.ravel()
    inside = np.ones(seeds.size, bool) if image.mask is None else image.mask.ravel()
    index = np.arange(seeds.size).reshape(image.shape)
    p, q = (
        np.concatenate([np.delete(index, end, axis).ravel() for axis in range(image.ndim)])
        for end in (-1, 0)
    )
    sizes = [np.delete(index, 0, axis).size for axis in range(image.ndim)]
    lengths = np.repeat(np.divide(image.spacing, min(image.spacing)), sizes)
    p, q, lengths = (part[inside[p] & inside[q]] for part in (p, q, lengths))
    squares = (values.flat[p] - values.flat[q]) ** 2
    weights = (np.exp(-beta * squares / squares.mean()) + 1e-10) / lengths**2
    links = sparse.csr_array((weights, (p, q)), (seeds.size,) * 2)
    links += links.T
    laplacian = (sparse.diags_array(links.sum(axis=1) + prior_weight) - links).tocsr()
    free = inside & (seeds < 0)
    result = (seeds[:, None] == np.arange(seeds.max() + 1)).astype(float)
    source = links @ result + (0 if prior is None else prior_weight * prior.reshape(result.shape))
    options = {"SymmetricMode": True}
    factors = splu(laplacian[free][:, free].tocsc(), "MMD_AT_PLUS_A", 0, options=options)
    result[free] = factors.solve(source[free])
    # At large beta even a direct solve is off, unless it is refined with residuals from fluxes.
    for _ in range(3):
        flux = weights[:, None] * (result[q] - result[p])
        residual = np.zeros(result.shape) if prior is None else prior.reshape(result.shape) - result
        residual *= prior_weight
        np.add.at(residual, p, flux)
        np.add.at(residual, q, -flux)
        result[free] += factors.solve(residual[free])
    result[~inside] = np.eye(result.shape[1])[0]
    return result.reshape(*image.shape, -1)


def smoothed_noise(shape, n_labels=3, seed=0, width=2, **options):
    rng = np.random.default_rng(seed)
    seeds = np.full(shape, -1)
    seeds.flat[rng.choice(seeds.size, 3 * n_labels, replace=False)] = np.arange(n_labels)
    return Image(ndimage.gaussian_filter(rng.standard_normal(shape), width), seeds=seeds, **options)


@pytest.mark.parametrize("beta", [0, 1, 30, 1e3, 1e6])
@pytest.mark.parametrize(
    ("shape", "spacing"), [((110, 90), 1), ((70, 80), (3, 0.5)), ((15, 16, 17), (1, 1, 4))]
)
def test_probabilities_match_a_direct_solve(shape, spacing, beta):
    image = smoothed_noise(shape, spacing=spacing)
    assert_allclose(walk(image, beta=beta, denoising_steps=0), direct_solve(image, beta), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 5000), (30, 300)])
def test_rounding_does_not_outweigh_long_series_of_walls(shape):
    image = smoothed_noise(shape, n_labels=2, width=4)
    image = image.with_values(np.round(np.asarray(image) / np.std(image)))
    found = walk(image, beta=500, denoising_steps=0, tol=1e-5)
    assert_allclose(found, direct_solve(image, 500), atol=2e-5)


def test_nothing_is_left_to_solve_if_the_mask_holds_only_seeds():
    image = Image([[1, 2, 3]], seeds=[[0, -1, 1]], mask=[[True, False, True]])
    assert walk(image)[0, :, 1].tolist() == [0, 0, 1]


def test_many_labels_and_a_tighter_tolerance():
    image = smoothed_noise((60, 70), n_labels=12)
    expected = direct_solve(image, 5)
    assert_allclose(walk(image, beta=5, denoising_steps=0), expected, atol=1e-3)
    assert_allclose(walk(image, beta=5, denoising_steps=0, tol=1e-5), expected, atol=2e-5)


def test_a_large_volume_at_very_large_beta():
    # Factorising this one takes too long, so the smaller volumes above vouch for the tight solve.
    image = smoothed_noise((48, 48, 48))
    soft = walk(image, beta=1e4)
    assert soft.min() >= 0
    assert soft.max() <= 1
    assert_allclose(soft.sum(axis=-1), 1, atol=1e-6)
    assert_allclose(soft, walk(image, beta=1e4, tol=1e-6), atol=1e-3)


def test_a_walled_off_region_converges_although_its_residual_is_tiny():
    values, seeds = np.zeros((80, 80)), np.full((80, 80), -1)
    values[20:50, 10:40], seeds[:, 0], seeds[:, -1] = 1, 0, 1
    image = Image(values, seeds=seeds)
    expected = direct_solve(image, 10)
    assert 0.1 < expected[30, 30, 1] < 0.9
    assert_allclose(walk(image, denoising_steps=0), expected, atol=1e-3)


def test_it_matches_scikit_image():
    image, seeds = blob_problem((56, 64))
    found = our_walker(image, seeds, **same_weights_as_peer(image))
    assert_allclose(found, peer_walker(image, seeds, mode="bf"), atol=1e-3)


def test_masks_and_priors_match_a_direct_solve():
    mask = np.ones((60, 64), bool)
    mask[20:24, :50] = False
    image = smoothed_noise(mask.shape, mask=mask, seed=1)
    assert mask[image.seeds >= 0].all()
    assert_allclose(walk(image, denoising_steps=0), direct_solve(image, 10), atol=1e-3)
    prior = np.random.default_rng(0).dirichlet(np.ones(3), mask.shape)
    for weight in 1e-4, 100:  # at 100, smoothing alone solves it and no coarse graph is left
        found = walk(ProbabilityMap(prior, like=image), denoising_steps=0, prior_weight=weight)
        assert_allclose(found, direct_solve(image, 10, prior, weight), atol=1e-3)


def test_the_walk_spreads_evenly_in_physical_space():
    rows, columns = np.ogrid[-20:21, -60:61]
    radius = np.hypot(3 * rows, columns)
    seeds = np.select([radius <= 12, radius >= 57], [1, 0], -1)
    soft = walk(Image(np.ones(seeds.shape), seeds=seeds, spacing=(3, 1)))[..., 1]
    expected = np.log(57 / radius.clip(12, 57)) / np.log(57 / 12)
    assert_allclose(soft, expected, atol=0.08)


def test_it_says_when_it_has_not_converged():
    with pytest.warns(ConvergenceWarning, match=r"X\[0\].*max_iter"):
        soft = walk(smoothed_noise((60, 60)), max_iter=1)
    assert_allclose(soft.sum(axis=-1), 1, atol=1e-6)


def test_threads_do_not_change_the_result(monkeypatch):
    image, results = smoothed_noise((60, 60), n_labels=5), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        results.append(walk(image))
    assert_array_equal(*results)


def test_a_walk_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"135 classes.*GB"):
        _dirichlet.check_fits((256, 256, 256), 135)
