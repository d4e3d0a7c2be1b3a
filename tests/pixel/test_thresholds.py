from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import filters

from segestimators import Image, load_folder
from segestimators.pixel import GlobalThreshold, LocalThreshold
from segestimators.pixel._histogram import Histogram
from segestimators.pixel.thresholds import _seeding, _windows
from segestimators.pixel.thresholds._parts import Parts

METHODS = ["seeded", "sauvola", "niblack"]
ALL = [GlobalThreshold(), GlobalThreshold(n_classes=3), *map(LocalThreshold, METHODS)]


def segment(estimator, image):
    return np.asarray(estimator.fit([image]).predict([image])[0])


def dice(found, truth):
    return 2 * np.sum((found > 0) & truth) / (np.sum(found > 0) + truth.sum())


def make_page(shape=(90, 120), contrast=0.6, shading=0.5, noise=3):
    """Return dark dashes on unevenly lit paper, and where they are."""
    indices = np.indices(shape)
    ink = np.all((indices[:-1] % 15 > 6) & (indices[:-1] % 15 < 11), axis=0) & (
        indices[-1] % 20 > 6
    )
    light = 220 * (1 - shading * indices[-1] / shape[-1])
    page = light * (1 - contrast * ink) + np.random.default_rng(0).normal(0, noise, shape)
    return np.rint(page).astype(np.uint8), ink


@pytest.mark.parametrize("seed", range(4))
def test_otsu_matches_scikit_image(seed):
    image = np.random.default_rng(seed).gamma(3, 15, (40, 50)).clip(0, 255).astype(np.uint8)
    expected = image > filters.threshold_otsu(image)
    assert_array_equal(segment(GlobalThreshold(), image), expected)
    assert_array_equal(segment(GlobalThreshold(objects="dark"), image), ~expected)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_multi_otsu_matches_brute_force(n_classes):
    image = np.random.default_rng(n_classes).integers(12, size=(9, 11)) ** 2

    def scatter(labels):
        return sum(image[labels == k].var() * np.sum(labels == k) for k in np.unique(labels))

    every_cut = combinations(np.unique(image)[1:], n_classes - 1)
    least = min(scatter(np.digitize(image, cuts)) for cuts in every_cut)
    assert_allclose(scatter(segment(GlobalThreshold(n_classes=n_classes), image)), least)


def test_given_thresholds_count_ties_as_darker():
    image = np.array([[1, 2, 3], [4, 5, 6]])
    assert segment(GlobalThreshold(2), image).tolist() == [[0, 0, 1], [1, 1, 1]]
    assert segment(GlobalThreshold([2, 4.5], objects="dark"), image).tolist() == [
        [2, 2, 1],
        [1, 0, 0],
    ]


@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("threshold", [-1e30, -0.5, 0, 2.5, 300, 1e30])
def test_integers_compare_exactly_with_any_threshold(dtype, threshold):
    image = np.array([[0, 1, 2], [3, 4, 255]], dtype)
    assert_array_equal(segment(GlobalThreshold(threshold), image), image / 1 > threshold)


@pytest.mark.parametrize("size", [1, 6, 7, 400])
def test_bytes_are_counted_like_other_values(size):
    values = np.random.default_rng(size).integers(256, size=(1, size))
    assert_array_equal(Histogram.of(values.astype(np.uint8)), Histogram.of(values))


def test_scope_chooses_between_own_and_pooled_thresholds():
    page, ink = make_page(shading=0)
    blank = make_page(shading=0, contrast=0)[0]
    own = GlobalThreshold(objects="dark").fit([page])
    assert_array_equal(own.predict([page / 10])[0], ink)
    assert_allclose(*np.multiply(own.find_thresholds([page, page / 10]), [[1], [10]]))
    pooled = GlobalThreshold(objects="dark", scope="dataset").fit([page, blank])
    assert 100 < pooled.thresholds_[0] < 200
    assert [np.sum(labels) for labels in pooled.predict([page, blank])] == [ink.sum(), 0]


@pytest.mark.parametrize("estimator", [GlobalThreshold(objects="dark"), LocalThreshold()])
def test_hot_and_dead_pixels_do_not_matter(estimator):
    page, ink = make_page(shading=0)
    page = page.astype(float)
    page[2, 3], page[60:62, 50:52], page[31, 7] = 1e9, 1e6, -1e7
    assert dice(segment(estimator, page), ink) > 0.99


@pytest.mark.parametrize("estimator", [GlobalThreshold(), LocalThreshold()])
def test_a_tiny_object_is_no_hot_pixel(estimator):
    truth = np.zeros((500, 500), bool)
    truth[301:305, 77:82] = True
    image = 300 * truth + np.random.default_rng(0).normal(100, 1, truth.shape)
    assert_array_equal(segment(estimator, image), truth)


@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_dtype_scale_and_offset_do_not_matter(estimator):
    page = make_page()[0]
    expected = segment(estimator, page)
    for other in (page / 255, page * 1000.0, page * np.float32(1e-9), page.astype("i2") - 1000):
        assert np.mean(segment(estimator, other) != expected) < 1e-3
    assert_array_equal(segment(estimator, np.dstack([page] * 3)), expected)


@pytest.mark.parametrize("estimator", ALL, ids=repr)
def test_constant_masked_and_broken_images(estimator):
    page = make_page()[0].astype(float)
    for shape in [(1, 1), (1, 9), (20, 20), (5, 6, 7)]:
        assert not segment(estimator, np.full(shape, 7.3)).any()
    assert not segment(estimator, Image(page, mask=page < 0)).any()
    page[5, 5] = np.inf
    with pytest.raises(ValueError, match=r"X\[0\]"):
        segment(estimator, page)
    assert segment(estimator, Image(page, mask=np.isfinite(page))).any()


@pytest.mark.parametrize("shape", [(40, 50), (14, 17, 15)])
def test_textbook_rules_match_scikit_image(shape):
    image = np.random.default_rng(0).integers(256, size=shape).astype(np.uint8)
    settings = {"window": 7, "k": 0.3, "objects": "dark", "intensity_range": (0, 255)}
    inner = (slice(3, -3),) * len(shape)  # scikit-image mirrors the border
    for method in ("sauvola", "niblack"):
        expected = image < getattr(filters, f"threshold_{method}")(image, 7, 0.3)
        found = segment(LocalThreshold(method, **settings), image)
        assert_array_equal(found[inner], expected[inner])


@pytest.mark.parametrize("radii", [(1, 2), (9, 40), (1, 0, 2), (0, 3, 1)])
def test_windows_skip_the_outside_in_any_blocks(radii, monkeypatch):
    monkeypatch.setattr(_windows, "BLOCK_VOXELS", 1)
    rng = np.random.default_rng(0)
    levels = rng.integers(_windows.WHITE, size=(19, 7, 6)[: len(radii)]).astype(np.int16)
    inside = rng.random(levels.shape) < 0.7
    size, values = 2 * np.array(radii) + 1, np.where(inside, levels, np.nan)

    def threshold(window):
        window = window[~np.isnan(window)]
        return window.mean() - 0.3 * window.std() if len(window) else np.inf

    expected = levels < ndimage.generic_filter(
        values, threshold, size, mode="constant", cval=np.nan
    )
    counted = np.where(inside, levels, _windows.SKIPPED)
    found = _windows.darker_than_window(levels, radii, counted=counted, niblack=0.3)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("method", ["seeded", "sauvola"])
@pytest.mark.parametrize(
    "settings", [{}, {"contrast": 0.1, "shading": 0.05, "noise": 1}, {"shape": (30, 30, 60)}]
)
def test_finds_dark_and_bright_objects_in_uneven_light(method, settings):
    page, ink = make_page(**settings)
    found = segment(LocalThreshold(method), page)
    assert dice(found, ink) > 0.97
    assert np.mean(segment(LocalThreshold(method), 255 - page) != found) < 1e-3


@pytest.mark.parametrize("method", ["seeded", "sauvola"])
@pytest.mark.parametrize("shading", [0, 0.5])
def test_a_blank_page_stays_blank(method, shading):
    assert segment(LocalThreshold(method), make_page(contrast=0, shading=shading)[0]).mean() < 1e-3


@pytest.mark.parametrize("method", ["seeded", "sauvola"])
@pytest.mark.parametrize(("blur", "deviation"), [(0, 0.2), (0, 0.4), (1, 3), (1.5, 3)])
def test_grain_and_rounding_are_no_ink(method, blur, deviation):
    ink = make_page()[1]
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=ink.shape), blur)
    paper = np.rint(200 + deviation * grain / grain.std())
    assert segment(LocalThreshold(method), paper).mean() < 5e-3
    assert dice(segment(LocalThreshold(method), paper - 30 * ink), ink) > 0.97


@pytest.mark.parametrize("offset", [-1000, 300, 32768])
def test_dense_texture_is_no_grain(offset):
    texture = 128 + 200 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 90)), 2)
    estimator = LocalThreshold(objects="dark")
    expected = segment(estimator, texture)
    assert expected.mean() > 0.05
    assert np.mean(segment(estimator, texture + offset) != expected) < 1e-3


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (13, 17), (5, 1, 6), (6, 7, 2), (6, 7, 8)])
def test_parts_match_scipy(shape, diagonal):
    for seed, share in enumerate([0, 0.1, 0.3, 0.5, 1]):
        region = np.random.default_rng(seed).random(shape) < share
        expected, count = ndimage.label(region, np.ones((3,) * len(shape)) if diagonal else None)
        parts, voxels = Parts(region, diagonal=diagonal), np.arange(0, region.size, 3)
        assert parts.count == count
        assert_array_equal(parts.paint(np.arange(count + 1)), expected)
        assert_array_equal(parts.at(voxels), expected.flat[voxels])


@pytest.mark.parametrize("weights", [(1, 1), (1, 0.5), (0.25, 1, 1)])
def test_steps_span_each_voxel_and_its_neighbours(weights):
    white, shape = _windows.WHITE, (5, 7, 40)[-len(weights) :]
    levels = np.random.default_rng(0).integers(white, size=shape).astype(np.int16)
    around = [
        levels + weight * (ndimage.correlate1d(levels, side, axis, mode="nearest") - levels)
        for axis, weight in enumerate(weights)
        for side in ([1, 0, 0], [0, 1, 0], [0, 0, 1])
    ]
    lowest, highest = np.min(around, axis=0) / 1, np.max(around, axis=0) / 1
    contrast, outline = _seeding._steps(levels, np.array(weights))
    assert_allclose(outline, 0.3 * lowest + 0.7 * highest, atol=2)
    assert_allclose(contrast, 510 * (highest - lowest) / (highest + white), atol=1.1)


def test_the_window_follows_the_resolution():
    page, ink = (np.kron(part, np.ones((8, 8), part.dtype)) for part in make_page((45, 60)))
    assert dice(segment(LocalThreshold("sauvola"), page), ink) > 0.97
    assert dice(segment(LocalThreshold("sauvola", window=15), page), ink) < 0.8


def test_the_window_is_physical():
    page = make_page()[0]
    expected = segment(LocalThreshold("niblack", window=21), page)
    found = segment(LocalThreshold("niblack", window=2.1), Image(page, spacing=0.1))
    assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="single voxel"):
        segment(LocalThreshold(window=15), Image(page, spacing=100))


def test_seeds_drop_stains_and_fill_wide_objects():
    page, ink = make_page((240, 240), shading=0)
    page[120:], ink[120:] = make_page((120, 240), contrast=0, shading=0)[0], False
    page[135:225, 15:105], ink[135:225, 15:105] = 88, True
    stain = np.exp(-np.sum((np.indices(page.shape) - 180) ** 2, axis=0) / 80)
    page = page * (1 - 0.5 * stain)
    plain, seeded = (segment(LocalThreshold(method), page) for method in ("sauvola", "seeded"))
    assert (plain[180, 180], plain[180, 60]) == (1, 0)
    assert (seeded[180, 180], seeded[180, 60]) == (0, 1)
    assert dice(seeded, ink) > 0.99


def test_one_very_bright_object_does_not_hide_the_rest():
    page, ink = make_page(contrast=0.2, shading=0, noise=1)
    image = 220.0 - page
    image[7:11, 7:20] = 400
    assert dice(segment(LocalThreshold(), image), ink) > 0.97


@pytest.mark.parametrize("sign", [1, -1])
def test_one_word_on_a_shaded_page(sign):
    page, ink = make_page((200, 300), shading=0.3)
    blank = make_page((200, 300), contrast=0, shading=0.3)[0]
    word = np.zeros_like(ink)
    word[90:120, 100:160] = True
    grain = 25 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=ink.shape), 2)
    image = sign * (np.where(word, page, blank) + grain)
    assert dice(segment(LocalThreshold(), image), ink & word) > 0.95


def test_ink_in_deep_shadow_is_kept():
    page, ink = make_page((90, 300), contrast=0.7, shading=0.8, noise=1)
    assert dice(segment(LocalThreshold(), page), ink) > 0.98


def test_a_page_on_a_dark_table_still_has_dark_ink():
    page, ink = make_page(shading=0.1)
    found = segment(LocalThreshold(), np.pad(page, 30, constant_values=30))
    assert dice(found[30:-30, 30:-30], ink) > 0.95


def test_the_edge_of_a_mask_is_no_object():
    page, ink = make_page()
    mask = np.hypot(*(np.indices(page.shape) - 45)) < 40
    assert dice(segment(LocalThreshold(), Image(page * mask, mask=mask)), ink & mask) > 0.97


def test_channel_picks_one_stain():
    page, ink = make_page(shading=0)
    colour = np.dstack([page[::-1], page[::-1], page])
    assert_array_equal(segment(GlobalThreshold(objects="dark", channel=2), colour), ink)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (GlobalThreshold, "threshold", "li"),
        (GlobalThreshold, "threshold", [3, 2]),
        (GlobalThreshold, "threshold", np.nan),
        (GlobalThreshold, "n_classes", 1),
        (GlobalThreshold, "channel", 1),
        (LocalThreshold, "method", "wolf"),
        (LocalThreshold, "objects", "light"),
        (LocalThreshold, "window", np.nan),
        (LocalThreshold, "k", -0.2),
        (LocalThreshold, "intensity_range", (255, 0)),
    ],
)
def test_bad_parameters_are_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit([np.eye(5)])


def test_real_documents(data):
    X, y = load_folder(data / "dibco2009", mapping={0: 1, 255: 0})
    scores = [LocalThreshold().fit([x]).score([x], [ink]) for x, ink in zip(X, y, strict=True)]
    assert np.mean(scores) > 0.895
