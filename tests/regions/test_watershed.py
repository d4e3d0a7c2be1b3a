import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from segestimators import (
    BoundarySegmenter,
    GlobalThreshold,
    Image,
    LabelMap,
    PixelClassifier,
    ProbabilityMap,
    Watershed,
    instance_f1,
)
from segestimators.core import BaseImageTransformer, FeatureMap
from segestimators.regions._watershed import BOUNDARY


def balls(shape, centres, radii, spacing=1):
    """Number overlapping balls; each voxel goes to the nearest surface."""
    points = np.moveaxis(np.indices(shape), 0, -1) * spacing
    depths = radii - np.linalg.norm(points[..., None, :] - centres, axis=-1)
    return (depths.argmax(axis=-1) + 1) * (depths.max(axis=-1) > 0)


def split(sample, **parameters):
    return np.asarray(Watershed(**parameters).fit([sample]).predict([sample])[0])


PAIR = balls((30, 50), [(15, 15), (15, 32)], 10)


@pytest.mark.parametrize("zoom", [0.5, 1, 4])
def test_a_clump_is_split_at_any_magnification(zoom):
    centres = [(15, 15), (15, 33), (31, 24), (47, 27), (20, 60)]
    truth = balls((int(60 * zoom), int(75 * zoom)), centres, [10, 10, 10, 8, 5], 1 / zoom)
    found = split(truth > 0)
    assert instance_f1([truth], [found], iou=0.85) == 1


def test_thick_slices_are_split_in_physical_space():
    spacing = (3, 1, 1)
    truth = balls((16, 26, 26), [(13, 13, 13), (30, 13, 13)], 10, spacing)
    assert instance_f1([truth], [split(LabelMap(truth > 0, spacing=spacing))], iou=0.85) == 1


@pytest.mark.parametrize("angle", [0, 0.1, 0.4, 0.8])
@pytest.mark.parametrize("half_width", [3, 8])
def test_rods_and_ellipses_stay_whole(angle, half_width):
    y, x = np.mgrid[-50:50, -50:50]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    assert split((abs(along) < 40) & (abs(across) < half_width)).max() == 1
    assert split(np.hypot(along / 40, across / half_width) < 1).max() == 1


def test_holes_are_filled_but_gaps_among_objects_are_not():
    pierced = (PAIR > 0) & (np.random.default_rng(0).random(PAIR.shape) > 0.05)
    assert instance_f1([PAIR], [split(pierced)], iou=0.8) == 1
    assert_array_equal(split(pierced, fill_holes=False, min_size=0) > 0, pierced)
    square = balls((50, 50), [(15, 15), (15, 33), (33, 15), (33, 33)], 10)
    found = split(square > 0)
    assert found[24, 24] == 0
    assert instance_f1([square], [found], iou=0.9) == 1


def test_one_giant_does_not_make_specks_of_the_rest():
    centres = [(50, 50), *((10 + 12 * row, 110) for row in range(8))]
    truth = balls((110, 120), centres, [30, *[4] * 8])
    assert split(truth > 0).max() == 9


def test_small_cells_among_large_ones_are_kept_and_split():
    large = [(35, 35 + 70 * column) for column in range(4)]
    pairs = [(80, 20 + 40 * column + shift) for column in range(3) for shift in (0, 8)]
    truth = balls((90, 280), large + pairs, [30] * 4 + [5] * 6)
    assert instance_f1([truth], [split(truth > 0)], iou=0.8) == 1


def test_specks_are_judged_within_their_label():
    puncta = balls((30, 50), [(2, 2), (27, 47)], 1.5) > 0
    assert split((PAIR > 0) + puncta).max() == 2
    assert split((PAIR > 0) + 614454277 * puncta).max() == 4


def test_the_steps_of_thick_slices_do_not_cut_a_rod():
    points = np.moveaxis(np.indices((16, 20, 70)), 0, -1) * (3, 1, 1) - (25, 10, 35)
    direction = np.array([np.sin(0.3), 0, np.cos(0.3)])
    along = points @ direction
    rod = (abs(along) < 30) & (np.linalg.norm(points - along[..., None] * direction, axis=-1) < 6)
    assert split(LabelMap(rod, spacing=(3, 1, 1))).max() == 1


@pytest.mark.parametrize("thickness", [0.01, 10])
def test_the_thickness_of_a_single_slice_does_not_matter(thickness):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 60)), 2) > 0.5
    assert_array_equal(split(LabelMap(blobs[None], spacing=(thickness, 1, 1)))[0], split(blobs))


def test_specks_go_unless_min_size_keeps_them():
    mask = PAIR > 0
    mask[0, 0] = True
    assert (split(mask).max(), split(mask, min_size=0).max()) == (2, 3)


def test_depth_decides_and_different_labels_stay_apart():
    assert split(PAIR > 0, depth=0.6).max() == 1
    assert_array_equal(split(PAIR * 2**28, depth=1), PAIR)


def test_empty_and_full_images():
    assert not split(np.zeros((5, 6))).any()
    assert_array_equal(split(np.ones((5, 6))), 1)


def test_seeds_keep_their_ids_and_other_pieces_follow():
    mask, seeds = np.hstack([PAIR, PAIR]) > 0, np.full((30, 100), -1)
    seeds[15, [15, 32]] = 614454277, 7
    sample = LabelMap(mask, like=Image(mask, seeds=seeds))
    assert split(sample)[15, [10, 37, 65, 82]].tolist() == [614454277, 7, 614454278, 614454279]
    assert split(sample, use_seeds=False).max() == 4


def test_seeds_of_one_id_mark_one_object_each():
    mask, seeds = np.pad(np.ones((9, 40)), 2), np.full((13, 44), -1)
    seeds[6, [10, 33]] = seeds[0, 0] = 1  # the stray click takes no number
    found = split(LabelMap(mask, like=Image(mask, seeds=seeds)))
    assert found[6, [2, 20, 23, 41]].tolist() == [1, 1, 2, 2]


def soft(first, second, last_class):
    """Two discs, each with its probabilities of class 1 and of ``last_class``."""
    chances = np.array([[0.1, 0], first, second])[balls((30, 60), [(15, 15), (15, 45)], [10, 8])]
    return ProbabilityMap(np.dstack([1 - chances.sum(axis=-1), chances]), [0, 1, last_class])


def test_doubtful_objects_are_dropped_only_beside_confident_ones():
    assert split(soft([0.95, 0], [0.6, 0], BOUNDARY)).max() == 1
    assert split(soft([0.95, 0], [0.6, 0], BOUNDARY), min_confidence=0).max() == 2
    assert split(soft([0.6, 0], [0.6, 0], BOUNDARY)).max() == 2


def test_without_boundaries_doubt_counts_only_on_request_and_within_a_label():
    assert split(soft([0.95, 0], [0.6, 0], 2)).max() == 2
    assert split(soft([0.95, 0], [0.6, 0], 2), min_confidence=0.7).max() == 1
    assert split(soft([0.95, 0], [0, 0.6], 2), min_confidence=0.7).max() == 2


def test_a_hard_boundary_class_cuts_where_there_is_no_neck():
    labels = np.pad(np.ones((12, 30), int), 2)
    labels[2:-2, 16:18] = 2
    found = split(labels, boundary_label=2)
    assert_array_equal(found, (labels > 0) * np.where(np.arange(34) < 17, 1, 2))


class Brightness(BaseImageTransformer):
    output_kind = FeatureMap

    def _transform(self, image):
        return np.asarray(image)[..., None]


def bricks(seam):
    truth = np.pad(np.where(np.arange(40) < seam, 614454277, 8) * np.ones((14, 1), int), 3)
    image = (truth > 0) * np.where(abs(np.arange(46) - seam - 2.5) < 2, 0.5, 1.0)
    return image + np.random.default_rng(seam).normal(0, 0.03, image.shape), truth


def learner():
    return BoundarySegmenter(PixelClassifier(LinearDiscriminantAnalysis()))


def test_a_pipeline_learns_from_instances_and_is_tuned_by_instance_f1():
    X, y = zip(*map(bricks, [14, 18, 22, 25]), strict=True)
    model = make_pipeline(Brightness(), learner(), Watershed())
    search = GridSearchCV(model, {"watershed__depth": [1, None]}, cv=2).fit(X, y)
    assert search.best_params_ == {"watershed__depth": None}
    assert search.best_score_ == 1
    assert search.best_estimator_[1].classes_.tolist() == [0, 1, BOUNDARY]
    assert search.best_estimator_[:2].score(X, y) > 0.99


def test_objects_that_never_touch_give_two_classes():
    image, truth = bricks(40)
    truth[0] = -1
    model = make_pipeline(Brightness(), learner(), Watershed()).fit([image], [truth])
    assert model[1].classes_.tolist() == [0, 1]
    assert model.score([image], [truth]) == 1


@pytest.mark.parametrize(
    "parameters", [{"depth": 2}, {"smoothing": -1}, {"min_size": "auto"}, {"boundary_label": 0}]
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        split(PAIR, **parameters)


def test_real_nuclei_are_not_shattered(data):
    folder = data / "dsb2018_nuclei"
    with open(folder / "index.csv") as table:
        names = [row["name"] for row in csv.DictReader(table) if row["kind"] == "fluorescence"]
    X, y = ([folder / kind / f"{name}.png" for name in names[:20]] for kind in ("images", "labels"))
    found = make_pipeline(GlobalThreshold(), Watershed()).fit(X).predict(X)
    assert instance_f1(y, found) > 0.85
