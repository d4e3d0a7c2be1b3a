"""What ``memory`` saves in a grid search."""

import tempfile
import time
from functools import partial

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from segestimators import SVC, FeatureExtractor, GraphCutRefiner, dice_scorer, make_phantoms

from ..harness import Comparison, Trial, job
from ..splits import load_split

C_VALUES, SMOOTHNESS = [1, 3, 10], [0.25, 0.5, 1, 2]
N_IMAGES = {"hippocampus": 20, "CHASE": 4}


def _search_trial(data, name, strengths, cached):
    split, cuts, refine = load_split(data, name), [], GraphCutRefiner._refine
    X, y = split.X_train[: N_IMAGES[name]], split.y_train[: N_IMAGES[name]]

    def timed_refine(*arguments):
        start = time.perf_counter()
        labels = refine(*arguments)
        cuts.append(time.perf_counter() - start)
        return labels

    GraphCutRefiner._refine = timed_refine  # each trial has a process of its own

    def pipeline(memory):
        extractor = FeatureExtractor(position=name == "hippocampus")
        return make_pipeline(extractor, SVC(n_samples=8000, memory=memory), GraphCutRefiner(1))

    def warm_up():
        images, labels = make_phantoms(1, (24,) * X[0].ndim)
        pipeline(None).fit(images, labels).predict(images)
        cuts.clear()

    def run():
        start = time.perf_counter()
        grid = {"svc__C": C_VALUES, "graphcutrefiner__smoothness": strengths}
        with tempfile.TemporaryDirectory() as empty:
            model = pipeline(empty if cached else None)
            search = GridSearchCV(
                model, grid, scoring=dice_scorer, cv=2, refit=False, error_score="raise"
            )
            results = search.fit(X, y).cv_results_
        is_shared = results["param_graphcutrefiner__smoothness"] == 1
        return {
            "seconds without cuts": round(time.perf_counter() - start - sum(cuts), 1),
            "mean Dice at smoothness 1": results["mean_test_score"][is_shared].mean(),
        }

    return Trial(run=run, score=dict, warm_up=warm_up)


@job
def caching(data):
    for name, n_images in N_IMAGES.items():
        trial = partial(_search_trial, data, name)
        yield Comparison(
            f"Two-fold grid search on {n_images} {name} images, SVC(n_samples=8000)",
            {
                "3 C, no cache": partial(trial, [1], cached=False),
                "3 C, empty cache": partial(trial, [1], cached=True),
                "3 C x 4 smoothness, empty cache": partial(trial, SMOOTHNESS, cached=True),
            },
        )
