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


def pymaxflow(max_cycles, noisy, known, name):
    """Its expansion accepts these costs, though they are no metric.

    Its swap would suit them, but needs 32,640 cuts of the whole grid for each of many cycles.
    """
    from maxflow import fastmin

    return fastmin.aexpansion_grid(*costs(noisy, known, name)[:2], max_cycles=max_cycles)


def _trial(restore, data, name):
    noisy, known = read_problem(data, name)
    return Trial(
        run=lambda: restore(noisy, known, name),
        score=lambda labels: {"energy": energy(labels, *costs(noisy, known, name))},
        warm_up=lambda: restore(noisy[:8, :8], np.ones((8, 8), bool), name),
    )


@job
def denoising(data):
    for name, cycles in ("penguin", 8), ("house", 3):
        tools = {
            "segestimators": ours,
            f"PyMaxflow expansion, at most {cycles} cycles": partial(pymaxflow, cycles),
        }
        yield Comparison(
            f"Middlebury {name}, 256 levels",
            {tool: partial(_trial, restore, data, name) for tool, restore in tools.items()},
        )
