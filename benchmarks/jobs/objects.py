"""Object measurements against scikit-image, and region graphs on whole brains."""

import csv
from functools import partial

import numpy as np

from segestimators import Image, RegionGraph, ScenarioSegmenter, dice_score, measure_objects

from ..harness import Comparison, Trial, job
from ..splits import load_split

TISSUES = {"CSF": 1, "GM": 2, "WM": 3}
SHARED = ["size", "centroid", "box", "axes", "intensity"]
THEIRS = ["area", "centroid", "bbox", "axis_major_length", "axis_minor_length"]
THEIRS += [f"intensity_{name}" for name in ("mean", "std", "min", "max")]


def balls(counts, cell):
    """Return a lattice of balls of random radius and place, an image, and the radii."""
    rng, ndim = np.random.default_rng(0), len(counts)
    labels = np.arange(1, np.prod(counts) + 1, dtype=np.int32).reshape(counts)
    labels = np.kron(labels, np.ones((cell,) * ndim, np.int32))
    radii = rng.uniform(0.25, 0.42, labels.max() + 1) * cell
    centres = rng.uniform(-0.5, 0.5, (ndim, len(radii))) + (cell - 1) / 2
    within = np.ix_(*(np.arange(length) % cell for length in labels.shape))
    squared = sum((at - centre[labels]) ** 2 for at, centre in zip(within, centres, strict=True))
    return labels * (squared < radii[labels] ** 2), rng.random(labels.shape, np.float32), radii[1:]


def _ours(labels, image, measurements):
    return measure_objects(labels, image, measurements=measurements)


def _theirs(labels, image, properties):
    from skimage.measure import regionprops_table

    return regionprops_table(labels, image, properties)


def _measuring(function, names, counts, cell):
    labels, image, radii = balls(counts, cell)
    truth = 2 * np.pi * radii if len(counts) == 2 else 4 * np.pi * radii**2
    corner = (slice(cell),) * len(counts)

    def score(table):
        found = [
            table[key] for key in ("perimeter", "perimeter_crofton", "surface") if key in table
        ]
        return {"mean boundary error": np.mean(abs(found[0] / truth - 1))} if found else {}

    return Trial(
        run=lambda: function(labels, image, names),
        score=score,
        warm_up=lambda: function(labels[corner], image[corner], names),
        repeats=3 if function is _ours else 1,
    )


@job
def measurements(data):
    planar = {
        "segestimators": (_ours, [*SHARED, "perimeter"]),
        "scikit-image": (_theirs, [*THEIRS, "perimeter"]),
        "scikit-image, Crofton perimeter": (_theirs, [*THEIRS, "perimeter_crofton"]),
    }
    solid = {"segestimators": (_ours, SHARED), "scikit-image": (_theirs, THEIRS)}
    basic = {"segestimators": (_ours, ["size", "box"]), "scikit-image": (_theirs, ["area", "bbox"])}
    everything = {"segestimators, every measurement": (_ours, None)}
    for title, contenders, layout in (
        ("10,000 discs in 2000², with perimeter", planar | everything, ((100, 100), 20)),
        ("10,000 discs in 2000², size and box only", basic, ((100, 100), 20)),
        ("10,000 balls in 240 x 240 x 300", solid | everything, ((20, 20, 25), 12)),
    ):
        yield Comparison(
            title, {name: partial(_measuring, *how, *layout) for name, how in contenders.items()}
        )


def _editing(scan, prepare):
    """``prepare`` returns a graph and the operation to time on it."""
    image, labels = scan
    graph, operation = prepare(Image(image), labels)

    def run():
        operation()
        graph.undo()

    return Trial(run=run, warm_up=run, repeats=3)


def _split(image, labels, n_regions, **options):
    graph = RegionGraph(image, features=["intensity", "gaussian", "gradient_magnitude"])
    return graph, partial(graph.split, 1, n_regions, **options)


def _merge_tissues(image, labels):
    graph = RegionGraph(image)
    return graph, partial(graph.merge, *graph.split(1, 3))


def _merge_structures(image, labels):
    graph = RegionGraph(image, labels)
    return graph, partial(graph.merge, *graph.nodes["size"].nlargest(2).index)


@job
def region_graph(data):
    split = load_split(data, "MICCAI")
    operations = {
        "split in 3 by intensity": partial(_split, n_regions=3, features="intensity"),
        "split in 8 by intensity": partial(_split, n_regions=8, features="intensity"),
        "split in 3 by three features": partial(_split, n_regions=3),
        "split in 3 by intensity, into connected pieces": partial(
            _split, n_regions=3, features="intensity", connected=True
        ),
        "merge three regions that fill the scan": _merge_tissues,
        "merge the two largest labelled structures": _merge_structures,
    }
    scan = split.X_train[0], split.y_train[0]
    yield Comparison(
        "An operation on a whole scan, and its undoing",
        {name: partial(_editing, scan, prepare) for name, prepare in operations.items()},
    )


def tissue_graph(image):
    """Find white and grey matter by brightness, and ventricles as dark voxels deep inside."""
    graph = RegionGraph(image, features=["intensity", "gaussian"], sigma=8)
    dark, grey, white = graph.split(1, 3, features="intensity")
    graph.name(white, "white matter", label=TISSUES["WM"])
    darkest, *rest = graph.split(grey, 5, features="intensity")
    graph.name(graph.merge(*rest), "grey matter", label=TISSUES["GM"])
    _, inner = graph.split(graph.merge(dark, darkest), 2, features="gaussian")
    graph.name(graph.split(inner, 5, features="gaussian")[-1], "fluid", label=TISSUES["CSF"])
    return graph


def _replaying(scenario, image, labels, tissue_of):
    images, truth = [Image(image)], [tissue_of[np.asarray(labels)]]
    segmenter = ScenarioSegmenter(scenario).fit(images)

    def score(found):
        dice = {name: dice_score(truth, found, labels=[label]) for name, label in TISSUES.items()}
        agreement = dice_score([tissue_graph(image).segmentation], found)
        return dice | {"mean": np.mean([*dice.values()]), "against direct calls": agreement}

    return Trial(run=lambda: segmenter.predict(images), score=score)


@job
def scenario(data):
    split, tissue_of = load_split(data, "MICCAI", n_test=5), np.zeros(256, np.int8)
    with open(data / "miccai2012" / "label_names.csv") as table:
        for row in csv.DictReader(table):
            tissue_of[int(row["Label Number"])] = TISSUES.get(row["Class"], 0)
    recorded = tissue_graph(split.X_train[0]).scenario
    scans = {"the recorded scan": (split.X_train[0], split.y_train[0])}
    for number, scan in enumerate(zip(split.X_test, split.y_test, strict=True), 1):
        scans[f"test scan {number}"] = scan
    yield Comparison(
        "Tissue Dice of a scenario recorded on the first MICCAI training scan",
        {
            name: partial(_replaying, recorded, image, labels, tissue_of)
            for name, (image, labels) in scans.items()
        },
    )
