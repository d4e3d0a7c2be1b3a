import numpy as np
import pytest
from sklearn import metrics

from segestimators import LabelMap
from segestimators.metrics import dice_score, iou_score, precision_score, recall_score, volume_error

EMPTY, FULL = np.zeros((3, 3), int), np.ones((3, 3), int)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (dice_score, metrics.f1_score),
        (iou_score, metrics.jaccard_score),
        (precision_score, metrics.precision_score),
        (recall_score, metrics.recall_score),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_scores_match_scikit_learn(ours, theirs, seed):
    rng = np.random.default_rng(seed)
    ids = [0, 8, 16777217, 614454277]
    truths = [rng.choice([-1, *ids], size=shape) for shape in [(20, 30), (7, 8, 9)]]
    guesses = [
        np.where(rng.random(t.shape) < 0.5, t.clip(0), rng.choice(ids, t.shape)) for t in truths
    ]
    expected = np.array(
        [
            theirs(truth[truth >= 0], guess[truth >= 0], labels=ids[1:], average=None)
            for truth, guess in zip(truths, guesses, strict=True)
        ]
    )
    assert ours(truths, guesses) == pytest.approx(expected.mean())
    assert ours(truths, guesses, labels=ids[:0:-2]) == pytest.approx(expected[:, ::2].mean())
    per_label = ours(truths, guesses, average=None)
    assert per_label.to_dict() == pytest.approx(dict(zip(ids[1:], expected.mean(0), strict=True)))


@pytest.mark.parametrize("labels", [None, [1]])
@pytest.mark.parametrize(
    ("truth", "guess", "score"),
    [(EMPTY, EMPTY, 1), (EMPTY, FULL, 0), (FULL, EMPTY, 0), (FULL, FULL, 1)],
)
def test_empty_maps(truth, guess, score, labels):
    for metric in (dice_score, iou_score, precision_score, recall_score):
        assert metric([truth], [guess], labels=labels) == score
    assert volume_error([truth], [guess], labels=labels) == 9 * (1 - score)
    assert volume_error([truth], [guess], labels=labels, relative=True) == 1 - score


def test_many_labels_in_any_layout_are_counted_exactly():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 200, (250, 300))  # more pairs than the table holds, in several chunks
    guess = np.where(rng.random(truth.shape) < 0.3, truth, rng.integers(1, 200, truth.shape))
    expected = metrics.f1_score(truth.ravel(), guess.ravel(), average=None)
    for first, second in [
        (truth, guess),
        (np.asfortranarray(truth, ">i2"), guess.astype(np.uint8)),
        (truth.astype(np.int32)[::-1, ::-1], guess.astype(np.int32)[::-1, ::-1]),
        (truth.astype(np.uint64), guess + 0.01),
        (truth * 2**40, guess * 2**40),
    ]:
        assert dice_score([first], [second], average=None).to_numpy() == pytest.approx(expected)
    assert dice_score([truth > 0], [truth > 0]) == 1


def test_volumes_are_physical_whichever_map_has_the_spacing():
    small, large = np.zeros((2, 4, 5, 6), int)
    small[0, 0, :2], large[0, 0, :5] = 7, 7
    assert volume_error([LabelMap(small, spacing=(1, 2, 0.25))], [large]) == pytest.approx(1.5)
    assert volume_error([small], [LabelMap(large, spacing=(1, 2, 0.25))]) == pytest.approx(1.5)
    assert volume_error([small], [large], relative=True) == 1.5
    assert volume_error([large], [small], relative=True) == 0.6


def test_a_prediction_cannot_abstain():
    assert dice_score([np.array([[1, 2]])], [np.array([[1, -1]])]) == 0.5


def test_an_unlabelled_image_does_not_count_as_perfect():
    assert dice_score([-FULL, FULL], [FULL, EMPTY]) == 0
    with pytest.raises(ValueError, match="nothing to score"):
        dice_score([-FULL], [FULL])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((FULL, FULL), {}, r"Pass \[y_true\]"),
        (([FULL], [FULL, FULL]), {}, "y_pred has 2"),
        (([FULL], [FULL[:2]]), {}, r"y_pred\[0\] has shape"),
        (([FULL], [FULL * -2]), {}, r"y_pred\[0\].*non-negative"),
        (([FULL], [FULL]), {"average": "mean"}, "'macro' or None"),
        (([FULL], [FULL]), {"labels": []}, "labels must list"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dice_score(*arguments, **options)
