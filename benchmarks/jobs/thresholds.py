"""Thresholds against doxapy and scikit-image, on the ten pages of DIBCO 2009."""

from functools import partial

import numpy as np
import PIL.Image

from segestimators import GlobalThreshold, LocalThreshold, dice_score

from ..harness import Comparison, Trial, job

TUNING_PAGES = [0, 3, 5, 8]  # two handwritten and two printed, on which defaults were chosen


def ours(estimator, pages):
    return estimator.fit(pages).predict(pages)


def with_doxapy(algorithm, parameters, pages):
    import doxapy

    results = []
    for page in pages:
        binarization = doxapy.Binarization(getattr(doxapy.Binarization.Algorithms, algorithm))
        binarization.initialize(page)
        results.append(np.empty_like(page))
        binarization.to_binary(results[-1], parameters)
    return [result == 0 for result in results]


def with_scikit_image(method, arguments, pages):
    from skimage import filters

    find = getattr(filters, f"threshold_{method}")
    if method == "multiotsu":
        return [np.digitize(page, find(page, *arguments)[::-1], right=True) for page in pages]
    return [page <= find(page, *arguments) for page in pages]


def _trial(function, data, *, ink=1, repeats=9):
    pages, truth = (
        [np.array(PIL.Image.open(path).convert("L")) for path in sorted(folder.iterdir())]
        for folder in (data / "dibco2009/images", data / "dibco2009/labels")
    )

    def score(found):
        scores = [
            100 * dice_score([labels == 0], [np.asarray(result) >= ink])
            for labels, result in zip(truth, found, strict=True)
        ]
        others = np.delete(scores, TUNING_PAGES)
        return {"F": np.mean(scores), "F on the 6 other pages": others.mean(), "worst": min(scores)}

    run = partial(function, pages)
    return Trial(run, score, warm_up=run, repeats=repeats, scale=1 / len(pages))


@job
def thresholds(data):
    def compare(title, contenders, **settings):
        return Comparison(
            f"{title}, DIBCO 2009, per page",
            {name: partial(_trial, f, data, **settings) for name, f in contenders.items()},
        )

    yield compare(
        "Best default for documents",
        {
            "segestimators": partial(ours, LocalThreshold()),
            "doxapy ISauvola": partial(with_doxapy, "ISAUVOLA", {}),
        },
    )
    textbook = LocalThreshold("sauvola", window=51, objects="dark", intensity_range=(0, 255))
    yield compare(
        "Sauvola",
        {
            "segestimators, window 51, range 0 to 255": partial(ours, textbook),
            "segestimators, defaults": partial(ours, LocalThreshold("sauvola")),
            "doxapy, window 51": partial(with_doxapy, "SAUVOLA", {"window": 51, "k": 0.2}),
            "scikit-image, window 51": partial(with_scikit_image, "sauvola", [51]),
        },
    )
    yield compare(
        "Otsu",
        {
            "segestimators": partial(ours, GlobalThreshold(objects="dark")),
            "scikit-image": partial(with_scikit_image, "otsu", []),
        },
    )
    yield compare(
        "Multi-Otsu with the darkest two of four classes as ink",
        {
            "segestimators": partial(ours, GlobalThreshold(n_classes=4, objects="dark")),
            "scikit-image": partial(with_scikit_image, "multiotsu", [4]),
        },
        ink=2,
        repeats=3,
    )
