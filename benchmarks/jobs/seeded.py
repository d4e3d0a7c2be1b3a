"""Segmentation from strokes, against scikit-image's random walker and OpenCV's GrabCut."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image as Picture
from scipy import ndimage

from ..harness import Comparison, Trial, job

TUNING_IMAGES = 15
PEER_BETA = 130  # scikit-image's default
# For each number of axes, the tolerance that brings its probabilities to about our 1e-3.
PEER_TOL = {"cg_mg": {2: 2e-5, 3: 5e-4}, "cg_j": {3: 1e-4}}


def blob_problem(shape):
    """Three noisy grey levels, and 20 straight strokes that carry the true labels."""
    rng = np.random.default_rng(0)
    coarse = ndimage.gaussian_filter(rng.standard_normal((32,) * len(shape)), 2)
    field = ndimage.zoom(coarse.astype(np.float32), np.divide(shape, 32), order=1)
    truth = np.digitize(field, np.quantile(field, [1 / 3, 2 / 3]))
    seeds = np.full(shape, -1)
    for stroke in range(20):
        at, axis = list((rng.random(len(shape)) * shape).astype(int)), stroke % len(shape)
        at[axis] = slice(at[axis], at[axis] + shape[axis] // 4)
        seeds[tuple(at)] = truth[tuple(at)]
    return truth / 2 + 0.1 * rng.standard_normal(shape), seeds


def same_weights_as_peer(image, peer_beta=PEER_BETA):
    """Give the parameters with which we solve scikit-image's linear system."""
    squares = [np.square(np.diff(image, axis=axis)) for axis in range(image.ndim)]
    mean_square = sum(map(np.sum, squares)) / sum(map(np.size, squares))
    return {"beta": peer_beta * mean_square / (10 * image.std()), "denoising_steps": 0}


def our_walker(image, seeds, **parameters):
    from segestimators import Image, RandomWalker

    X = [Image(image, seeds=seeds)]
    return np.asarray(RandomWalker(**parameters).fit(X).predict_proba(X)[0])


def peer_walker(image, seeds, **parameters):
    from skimage.segmentation import random_walker

    with warnings.catch_warnings(action="ignore"):  # the error column tells the same
        soft = random_walker(image, seeds + 1, return_full_prob=True, **parameters)
    return np.moveaxis(soft, 0, -1)


def _walker_trial(walker, shape, reference, **parameters):
    problem = blob_problem(shape)
    return Trial(
        run=lambda: walker(*problem, **parameters),
        score=lambda soft: (
            {"largest error": float(np.abs(soft - np.load(reference)).max())} if reference else {}
        ),
        warm_up=lambda: walker(
            *blob_problem((48, 48) if len(shape) == 2 else (16,) * 3), **parameters
        ),
    )


def _walker_comparison(shape, modes):
    image, seeds = blob_problem(shape)
    same = same_weights_as_peer(image)
    with tempfile.TemporaryDirectory() as folder:
        # A direct solve is out of reach at most sizes. The rows of "bf" check this reference.
        reference = Path(folder) / "reference.npy"
        np.save(reference, our_walker(image, seeds, tol=2e-5, **same))
        contenders = {"segestimators": partial(_walker_trial, our_walker, shape, reference, **same)}
        for mode in modes:
            options = {} if mode == "default" else {"mode": mode}
            if mode in PEER_TOL:
                options["tol"] = PEER_TOL[mode][len(shape)]
            trial = partial(_walker_trial, peer_walker, shape, reference, **options)
            contenders[f"scikit-image {mode}"] = trial
        contenders["segestimators, own defaults"] = partial(_walker_trial, our_walker, shape, None)
        yield Comparison(f"Random walker, three labels, {' x '.join(map(str, shape))}", contenders)


@job
def random_walker(data):
    yield from _walker_comparison((512, 512), ["cg_mg", "bf", "default"])
    yield from _walker_comparison((1024, 1024), ["cg_mg"])
    yield from _walker_comparison((64, 64, 64), ["cg_mg", "cg_j", "default"])


@job
def random_walker_large(data):
    yield from _walker_comparison((2048, 2048), ["cg_mg"])
    yield from _walker_comparison((192, 192, 192), ["cg_mg"])


def read_photographs(data, scribbles, part=slice(None)):
    """List (colours, seeds, truth), with -1 where nothing is marked or pixels are mixed."""
    folder, samples = data / "grabcut", []
    for path in sorted((folder / "images").iterdir())[part]:
        painted = np.asarray(Picture.open(folder / f"scribbles{scribbles}" / f"{path.stem}.png"))
        grey = np.asarray(Picture.open(folder / "labels" / f"{path.stem}.png").convert("L"))
        seeds, truth = np.int8([-1, 1, 0])[painted], np.where(grey == 128, -1, grey > 128)
        samples.append((np.asarray(Picture.open(path)), seeds, truth))
    return samples


def ours(name, colours, seeds):
    import segestimators

    X = [segestimators.Image(colours, channel_axis=-1, seeds=seeds)]
    return np.asarray(getattr(segestimators, name)().fit(X).predict(X)[0])


def opencv(colours, seeds):
    import cv2

    cv2.setNumThreads(1)
    marks = np.uint8([cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD])[seeds + 1]
    cv2.grabCut(colours, marks, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    return marks & 1


def _photograph_trial(segment, data, scribbles, part):
    from segestimators import dice_score

    samples = read_photographs(data, scribbles, part)

    def score(results):
        dice = [dice_score([s[2]], [found]) for s, found in zip(samples, results, strict=True)]
        held_out = {"last 35": np.mean(dice[TUNING_IMAGES:])} if part == slice(None) else {}
        return {"Dice": np.mean(dice), **held_out}

    return Trial(
        run=lambda: [segment(colours, seeds) for colours, seeds, _ in samples],
        score=score,
        warm_up=lambda: segment(*(np.ascontiguousarray(a[::3, ::3]) for a in samples[0][:2])),
        scale=1 / len(samples),
    )


def _photograph_comparisons(data, tools, part, which):
    for scribbles in 1, 2:
        yield Comparison(
            f"GrabCut set, scribbles {scribbles}, {which}, per image",
            {
                tool: partial(_photograph_trial, segment, data, scribbles, part)
                for tool, segment in tools.items()
            },
        )


@job
def scribbles(data):
    names = "SeededGraphCut", "RandomWalker", "FuzzyConnectedness"
    tools = {name: partial(ours, name) for name in names}
    yield from _photograph_comparisons(data, tools, slice(None), "all 50")


@job
def grabcut(data):
    tools = {"SeededGraphCut": partial(ours, "SeededGraphCut"), "OpenCV": opencv}
    yield from _photograph_comparisons(data, tools, slice(None, None, 5), "every fifth")
