"""Watershed on real nuclei, and label operations against scikit-image, cc3d and edt."""

import csv
from functools import partial

import numpy as np
from scipy import ndimage
from skimage import feature, filters, measure, morphology, segmentation
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from segestimators import (
    SVC,
    BoundarySegmenter,
    ComponentFilter,
    ConnectedComponents,
    DistanceMap,
    FeatureExtractor,
    GlobalThreshold,
    LabelMap,
    Morphology,
    PixelClassifier,
    Skeletonizer,
    Watershed,
    instance_f1,
    read_image,
)
from segestimators.core import as_label_map

from ..harness import Comparison, Trial, job

N_LOOPED = 2  # labels on which a loop over whole volumes is timed


def load_nuclei(data, zoom=1):
    folder = data / "dsb2018_nuclei"
    with open(folder / "index.csv") as table:
        names = sorted(r["name"] for r in csv.DictReader(table) if r["kind"] == "fluorescence")
    X = [np.asarray(read_image(folder / "images" / f"{name}.png")) for name in names]
    y = [np.asarray(as_label_map(folder / "labels" / f"{name}.png")) for name in names]
    if zoom != 1:
        X = [ndimage.zoom(image, zoom, order=1, mode="nearest", grid_mode=True) for image in X]
        y = [labels.repeat(zoom, 0).repeat(zoom, 1) for labels in y]
    return X, y


def _scikit_image_watershed(X, **peaks):
    results = []
    for image in X:
        mask = ndimage.binary_fill_holes(image > filters.threshold_otsu(image))
        distances, markers = ndimage.distance_transform_edt(mask), np.zeros(image.shape, bool)
        markers[tuple(feature.peak_local_max(distances, labels=mask, **peaks).T)] = True
        results.append(segmentation.watershed(-distances, ndimage.label(markers)[0], mask=mask))
    return results


def _default_watershed(X):
    return make_pipeline(GlobalThreshold(), Watershed()).fit(X).predict(X)


def _unsupervised(data, zoom, function):
    X, y = load_nuclei(data, zoom)

    def score(found):
        parts = {"all": slice(60), "first 20": slice(20), "other 40": slice(20, 60)}
        scores = {f"F1 {name}": instance_f1(y[part], found[part]) for name, part in parts.items()}
        return scores | {"objects": sum(len(np.unique(labels)) - 1 for labels in found)}

    return Trial(lambda: function(X), score, lambda: function(X[:5]), scale=1 / len(X))


@job
def watershed(data):
    functions = {
        "GlobalThreshold, Watershed": _default_watershed,
        "scikit-image, min_distance=10": partial(
            _scikit_image_watershed, min_distance=10, exclude_border=False
        ),
        "scikit-image gallery": partial(_scikit_image_watershed, footprint=np.ones((3, 3))),
    }
    for zoom, count in ((1, 3), (2, 2)):
        yield Comparison(
            f"60 grey nuclei images at {zoom}x, per image",
            {
                name: partial(_unsupervised, data, zoom, function)
                for name, function in list(functions.items())[:count]
            },
        )


def _learnt(data, *steps):
    X, y = load_nuclei(data)
    model = make_pipeline(*steps, Watershed()).fit(X[:40], y[:40])
    return Trial(
        lambda: model.predict(X[40:]),
        lambda found: {"F1": instance_f1(y[40:], found)},
        lambda: model.predict(X[:1]),
        scale=1 / 20,
    )


@job
def learnt_watershed(data):
    network = MLPClassifier((64, 32), max_iter=15, learning_rate_init=3e-3, batch_size=500)
    segmenters = {"MLP": PixelClassifier(network, n_samples=200_000), "SVC": SVC()}
    yield Comparison(
        "Nuclei, first 40 / last 20, per image",
        {
            name: partial(_learnt, data, FeatureExtractor(), BoundarySegmenter(segmenter))
            for name, segmenter in segmenters.items()
        }
        | {"GlobalThreshold": partial(_learnt, data, GlobalThreshold())},
    )


def _brain(data):
    labels = as_label_map(data / "miccai2012/labels/1000.nii.gz").compute()
    scored = np.loadtxt(data / "miccai2012/scored_labels.txt", int)
    return LabelMap(np.asarray(labels) * np.isin(labels, scored), like=labels)


def _balls(shape, radius):
    """Return 10,000 numbered balls at random places, which often touch."""
    centres = np.zeros(shape, np.int32)
    centres.flat[np.random.default_rng(0).choice(centres.size, 10_000, False)] = range(1, 10_001)
    return LabelMap(segmentation.expand_labels(centres, radius))


def _ours(step, load, repeats=3):
    X = [load()]
    step.fit(X)

    def run():
        return np.asarray(step.transform(X)[0])

    return Trial(run, warm_up=run, repeats=repeats)


def _peer(function, load, repeats=3):
    labels = np.array(load())
    return Trial(lambda: function(labels), repeats=repeats)


def _loop(function, load, *, cropped):
    labels = np.array(load())
    ids = np.unique(labels)[1:]
    timed = ids if cropped else ids[:: len(ids) // N_LOOPED][:N_LOOPED]

    def run():
        result = np.zeros_like(labels)
        boxes = ndimage.find_objects(labels) if cropped else None
        for label in timed:
            box = ...
            if cropped:
                box = tuple(slice(max(s.start - 3, 0), s.stop + 3) for s in boxes[label - 1])
            result[box][function(labels[box] == label)] = label

    return Trial(run, scale=len(ids) / len(timed))


def _largest_piece(mask):
    pieces = measure.label(mask)
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()


@job
def label_morphology(data):
    load, ball = partial(_brain, data), morphology.ball(2)
    cases = {
        f"{name.capitalize()}, radius 2": (
            Morphology(name, 2),
            partial(getattr(morphology, name), footprint=ball),
        )
        for name in ("erosion", "dilation", "opening", "closing")
    }
    cases["Filling holes"] = Morphology("fill_holes"), ndimage.binary_fill_holes
    cases["Largest piece"] = ComponentFilter(keep_largest=True), _largest_piece
    for title, (step, function) in cases.items():
        contenders = {
            "segestimators": partial(_ours, step, load),
            f"loop (from {N_LOOPED} labels)": partial(_loop, function, load, cropped=False),
            "loop over boxes": partial(_loop, function, load, cropped=True),
        }
        if title.startswith("Opening"):
            contenders["segestimators, radius 10"] = partial(_ours, Morphology("opening", 10), load)
        yield Comparison(f"{title}, 134 labels of a brain", contenders)


def _cc3d(labels, connectivity):
    import cc3d

    return cc3d.connected_components(labels, connectivity=connectivity)


def _edt(labels):
    import edt

    return edt.edt(labels)


@job
def components_and_distances(data):
    for title, load, connectivities in (
        ("10,000 discs in 2048²", partial(_balls, (2048, 2048), 7), (4, 8)),
        ("10,000 balls in 160³", partial(_balls, (160, 160, 160), 3), (6, 26)),
        ("134 labels of a brain", partial(_brain, data), (6, 26)),
    ):
        for count in connectivities:
            yield Comparison(
                f"Components, {count} neighbours, {title}",
                {
                    "segestimators": partial(_ours, ConnectedComponents(count), load, 15),
                    "cc3d": partial(_peer, partial(_cc3d, connectivity=count), load, 15),
                },
            )
        yield Comparison(
            f"Distance map, {title}",
            {
                "segestimators": partial(_ours, DistanceMap(), load),
                "edt": partial(_peer, _edt, load),
            },
        )


def _vessels(data):
    return as_label_map(min((data / "chase_db1/labels").iterdir())).compute()


def _white_matter(data):
    return LabelMap(ndimage.binary_fill_holes(np.isin(_brain(data), [44, 45])))


@job
def skeletons(data):
    for title, load in (("retinal vessels", _vessels), ("white matter", _white_matter)):
        yield Comparison(
            f"Skeleton of {title}",
            {
                "segestimators": partial(_ours, Skeletonizer(), partial(load, data), 1),
                "scikit-image, unpruned": partial(
                    _peer, morphology.skeletonize, partial(load, data), 1
                ),
            },
        )
