"""Dice and HD95 of a whole brain, against SimpleITK, MONAI and MedPy."""

from functools import partial

import numpy as np
from scipy import ndimage

from segestimators import (
    AtlasRegistrar,
    LabelFuser,
    LabelMap,
    dice_score,
    evaluate,
    hausdorff_distance,
)
from segestimators.metrics import get_metric_names

from ..harness import Comparison, Trial, job
from ..splits import load_split


def _trial(function, name, repeats):
    return Trial(function, lambda scores: {name: float(np.mean(scores))}, function, repeats)


def dice(truth, guess, labels):
    return _trial(lambda: dice_score([truth], [guess], labels=labels), "Dice", 9)


def dice_of_arrays(truth, guess, labels):
    return dice(*(np.asfortranarray(maps, np.int16) for maps in (truth, guess)), labels)


def dice_by_simpleitk(truth, guess, labels):
    import SimpleITK as sitk

    images = [sitk.GetImageFromArray(np.asarray(maps, np.uint8)) for maps in (truth, guess)]

    def run():
        measures = sitk.LabelOverlapMeasuresImageFilter()
        measures.Execute(*images)
        return [measures.GetDiceCoefficient(label) for label in labels.tolist()]

    return _trial(run, "Dice", 9)


def hd95(truth, guess, labels):
    run = partial(hausdorff_distance, [truth], [guess], labels=labels, percentile=95)
    return _trial(run, "HD95", 3)


def all_metrics(truth, guess, labels):
    names = [name for name in get_metric_names() if name != "instance_f1"]
    return _trial(lambda: evaluate([truth], [guess], metrics=names, labels=labels).hd95, "HD95", 3)


def _label_loop(score_label, labels):
    return Trial(
        run=lambda: [score_label(label) for label in labels.tolist()],
        score=lambda scores: {"HD95": float(np.mean(scores))},
        warm_up=lambda: score_label(int(labels[0])),
    )


def hd95_by_monai(truth, guess, labels):
    """Go label by label: one-hot maps of all labels would take 1.5 GB."""
    import torch
    from monai.metrics import compute_hausdorff_distance

    tensors = [torch.tensor(np.asarray(maps, np.uint8))[None, None] for maps in (guess, truth)]
    options = {"include_background": True, "percentile": 95, "spacing": list(truth.spacing)}
    return _label_loop(
        lambda label: compute_hausdorff_distance(*(t == label for t in tensors), **options).item(),
        labels,
    )


def hd95_by_medpy(truth, guess, labels):
    """Crop to each label's box. Finding the boxes is not timed."""
    from medpy.metric.binary import hd95

    arrays = [np.asarray(maps, np.uint8) for maps in (guess, truth)]
    boxes = [ndimage.find_objects(array) for array in arrays]

    def score_label(label):
        sides = zip(*(found[label - 1] for found in boxes), strict=True)
        box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in sides)
        return hd95(*(array[box] == label for array in arrays), truth.spacing)

    return _label_loop(score_label, labels)


@job
def metrics(data):
    split = load_split(data, "MICCAI", n_test=1)
    truth, labels = split.y_train[0].compute(), split.scored_labels
    warped = AtlasRegistrar().fit(split.X_test, split.y_test).transform(split.X_train[:1])
    guesses = {
        "a shift of 2 voxels": LabelMap(np.roll(truth, 2, axis=0), like=truth),
        "one registered atlas": LabelFuser("majority").fit(warped).predict(warped)[0],
    }
    contenders = {
        "Dice": {
            "segestimators": dice,
            "segestimators, arrays as nibabel gives them": dice_of_arrays,
            "SimpleITK": dice_by_simpleitk,
        },
        "HD95": {
            "segestimators": hd95,
            "segestimators, with nine more metrics": all_metrics,
            "MONAI": hd95_by_monai,
            "MedPy, cropped to each label": hd95_by_medpy,
        },
    }
    for metric, tools in contenders.items():
        for case, guess in guesses.items():
            yield Comparison(
                f"{metric} of {len(labels)} labels of a whole brain, against {case}",
                {name: partial(tool, truth, guess, labels) for name, tool in tools.items()},
            )
