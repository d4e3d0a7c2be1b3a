import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from skimage import measure

from segestimators import ConnectedComponents, LabelMap, ProbabilityMap
from segestimators.regions._labeling import label_components


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1, 9), (9, 1), (17, 23), (9, 64), (3, 4, 131), (6, 1, 7), (5, 4, 1), (7, 8, 9)],
)
@pytest.mark.parametrize("n_labels", [1, 3])
def test_components_match_scikit_image(shape, n_labels):
    rng = np.random.default_rng(0)
    for density, connectivity in itertools.product((0.2, 0.5, 0.9), range(1, len(shape) + 1)):
        labels = rng.integers(1, n_labels + 1, shape) * (rng.random(shape) < density)
        expected, count = measure.label(labels, connectivity=connectivity, return_num=True)
        found, n_found = label_components(labels * 2**40, connectivity)
        assert_array_equal(found > 0, labels > 0)
        assert len(set(zip(found[labels > 0], expected[labels > 0], strict=True))) == count
        assert pd.unique(found[labels > 0]).tolist() == list(range(1, count + 1))
        assert n_found == count


@pytest.mark.parametrize(("neighbours", "count"), [(6, 3), (18, 2), (26, 1), (None, 1), (1, 3)])
def test_connectivity_counts_neighbours(neighbours, count):
    labels = np.zeros((3, 3, 3), int)
    labels[0, 0, 0] = labels[0, 1, 1] = labels[1, 2, 2] = 1
    assert np.max(ConnectedComponents(neighbours).fit_transform([labels])[0]) == count


def test_connectivity_must_suit_the_dimension():
    with pytest.raises(ValueError, match=r"\[1, 2, 4, 8\] for 2-D"):
        ConnectedComponents(26).fit([np.eye(3)])


def test_numbers_do_not_depend_on_storage():
    labels = np.random.default_rng(0).integers(3, size=(4, 5, 6))
    plain, step = LabelMap(labels, affine=np.eye(4)), ConnectedComponents(6).fit([labels])
    for order, flipped in itertools.product(itertools.permutations(range(3)), range(3)):
        affine = np.eye(4)[:, [*order, 3]]
        affine[order[flipped], [flipped, 3]] = -1, labels.shape[order[flipped]] - 1
        stored = LabelMap(np.flip(labels.transpose(order), flipped), affine=affine)
        assert_array_equal(step.predict([stored])[0].on(plain), measure.label(labels, 0, False, 1))


def test_reads_files_probabilities_and_unlabelled_voxels(tmp_path):
    labels = np.array([[7, 0, 7], [0, 0, 0]])
    LabelMap(labels).save(tmp_path / "labels.png")
    soft = ProbabilityMap(np.stack([labels == 0, labels == 7], axis=-1))
    X = [tmp_path / "labels.png", soft, np.where(labels, labels, -1)]
    for found in ConnectedComponents().fit_transform(X):
        assert np.asarray(found).tolist() == [[1, 0, 2], [0, 0, 0]]
