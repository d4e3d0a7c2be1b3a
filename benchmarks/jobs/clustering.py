"""Unsupervised brain tissue segmentation against ANTs Atropos and scikit-learn."""

import csv
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from segestimators import (
    FuzzyCMeansSegmenter,
    GaussianMixtureSegmenter,
    Image,
    KMeansSegmenter,
    dice_score,
    read_image,
)

from ..harness import Comparison, Trial, job

SCANS = ("1003", "1107", "1125")  # test scans of people aged 29, 38 and 83
TISSUES = {"CSF": 1, "GM": 2, "WM": 3}


def ours(estimator, voxels):
    X = [Image(voxels, mask=voxels > 0)]
    return np.asarray(estimator.fit(X).predict(X)[0])


def with_atropos(voxels):
    """Use ANTsPy's defaults."""
    import ants

    image, mask = (ants.from_numpy(np.float32(array)) for array in (voxels, voxels > 0))
    result = ants.atropos(image, mask, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
    return result["segmentation"].numpy().astype(int)


def with_scikit_learn(estimator, voxels):
    labels, mask = np.zeros(voxels.shape, int), voxels > 0
    clusters = estimator.fit_predict(np.float32(voxels[mask])[:, None])
    centers = estimator.means_ if hasattr(estimator, "means_") else estimator.cluster_centers_
    labels[mask] = 1 + centers.ravel().argsort().argsort()[clusters]
    return labels


def _trial(function, folder):
    with open(folder / "label_names.csv") as table:
        rows = list(csv.DictReader(table))
    tissue_of = np.zeros(max(int(row["Label Number"]) for row in rows) + 1, int)
    for row in rows:
        tissue_of[int(row["Label Number"])] = TISSUES.get(row["Class"], 0)
    scans, labels = (
        [np.asarray(read_image(folder / part / f"{name}.nii.gz")) for name in SCANS]
        for part in ("images", "labels")
    )
    truth = [tissue_of[own.astype(int)] for own in labels]

    def score(found):
        scores = {name: dice_score(truth, found, labels=[code]) for name, code in TISSUES.items()}
        # The fluid in the sulci is inside the mask but has no label.
        labelled = [np.where(own > 0, own, -1) for own in truth]
        mean = np.mean(list(scores.values()))
        return scores | {"mean": mean, "mean on labelled voxels": dice_score(labelled, found)}

    return Trial(
        run=lambda: [function(voxels) for voxels in scans],
        score=score,
        warm_up=lambda: function(scans[0][60:90, 60:90, 60:90]),
        scale=1 / len(scans),
    )


@job
def tissues(data):
    comparisons = {
        "Hidden-MRF mixture": {
            "segestimators": partial(ours, GaussianMixtureSegmenter()),
            "ANTs Atropos": with_atropos,
        },
        "Plain mixture": {
            "segestimators": partial(ours, GaussianMixtureSegmenter(smoothness=0)),
            "scikit-learn": partial(
                with_scikit_learn, GaussianMixture(3, covariance_type="tied", random_state=0)
            ),
        },
        "k-means": {
            "segestimators": partial(ours, KMeansSegmenter()),
            "scikit-learn": partial(with_scikit_learn, KMeans(3, random_state=0)),
            "segestimators, fuzzy c-means": partial(ours, FuzzyCMeansSegmenter()),
        },
    }
    for title, contenders in comparisons.items():
        yield Comparison(
            f"{title}, {len(SCANS)} MICCAI 2012 test scans, per scan",
            {name: partial(_trial, f, data / "miccai2012") for name, f in contenders.items()},
        )
