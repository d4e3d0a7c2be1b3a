"""MRFDenoiser against PyMaxflow on the Middlebury restoration problems."""

from functools import partial

import numpy as np
from PIL import Image as Picture

from ..harness import Comparison, Trial, job
from .graph import energy

LEVELS = np.arange(256.0)
# The weight of a squared step, and where that square is capped (Szeliski et al., 2008).
PROBLEMS = {"penguin": (25, 200), "house": (5, np.inf)}


def read_problem(data, name):
    folder = data / "middlebury_mrf" / "images"
    noisy, mask = (Picture.open(folder / f"{name}-{part}.png") for part in ("input", "mask"))
    return np.asarray(noisy.convert("L")), np.asarray(mask.convert("L")) > 0


def costs(noisy, known, name):
    weight, cap = PROBLEMS[name]
    unary = (noisy[..., None] - LEVELS) ** 2 * known[..., None]
    return unary, weight * np.minimum((LEVELS[:, None] - LEVELS) ** 2, cap), [1, 1]


def ours(noisy, known, name):
    from segestimators import Image, MRFDenoiser

    weight, cap = PROBLEMS[name]
    denoiser = MRFDenoiser(
        weight / 2, penalty="quadratic", truncation=cap**0.5, noise=1, levels=LEVELS
    )
    return np.asarray(denoiser.fit_transform([Image(noisy, mask=known)])[0]).astype(int)


def pymaxflow(method, max_cycles, noisy, known, name):
    """Only swap is meant for these costs, but its expansion accepts them and is much faster."""
    from maxflow import fastmin

    minimize = fastmin.aexpansion_grid if method == "expansion" else fastmin.abswap_grid
    return minimize(*costs(noisy, known, name)[:2], max_cycles=max_cycles)


def _trial(restore, data, name, window):
    noisy, known = (array[window] for array in read_problem(data, name))
    return Trial(
        run=lambda: restore(noisy, known, name),
        score=lambda labels: {"energy": energy(labels, *costs(noisy, known, name))},
        warm_up=lambda: ours(noisy[:8, :8], np.ones((8, 8), bool), name),
    )


def _comparison(title, data, name, cycles, window=np.s_[:]):
    tools = {"segestimators": ours}
    for method, limit in cycles.items():
        until = "to convergence" if limit is None else f"stopped after cycle {limit}"
        tools[f"PyMaxflow {method}, {until}"] = partial(pymaxflow, method, limit)
    trials = {tool: partial(_trial, run, data, name, window) for tool, run in tools.items()}
    return Comparison(f"Middlebury {title}, 256 levels", trials)


@job
def denoising(data):
    # One cycle of swaps is 32,640 cuts, so only a window is run to the end.
    window = np.s_[80:112, 45:77]
    yield _comparison("Penguin, 32 x 32 window", data, "penguin", {"swap": None}, window)
    yield _comparison("Penguin", data, "penguin", {"expansion": None, "swap": 1})
    yield _comparison("House", data, "house", {"expansion": 2, "swap": 1})
