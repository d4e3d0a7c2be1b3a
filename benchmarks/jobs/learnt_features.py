"""What unsupervised pretraining adds when labels are few, and how fast it is."""

import time
from copy import copy
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from segestimators import (
    DeepBeliefNetwork,
    DeepBoltzmannMachine,
    FeatureExtractor,
    StackedAutoencoder,
)

from ..harness import Comparison, Trial, job
from ..splits import load_split

SIGMAS = {"ISBI": (1, 2, 4, 8, 16), "CHASE": (2, 6)}  # 125 and 150 values in a patch
LABEL_COUNTS, N_DRAWS, N_ROWS = (100, 1000), 5, 20_000
# name: features, transformer, and whether labels fine-tune it
METHODS = {
    "default filters": (None, FunctionTransformer(), False),
    "default filters, DeepBeliefNetwork": (None, DeepBeliefNetwork(), True),
    "default filters, no pretraining": (None, DeepBeliefNetwork(pretrain_steps=0), True),
    "raw patches": ("patch", FunctionTransformer(), False),
    "PCA of patches": ("patch", PCA(32, random_state=0), False),
    "patches, no pretraining": ("patch", DeepBeliefNetwork(pretrain_steps=0), True),
    "StackedAutoencoder": ("patch", StackedAutoencoder(), True),
    "StackedAutoencoder, sparsity=0.1": ("patch", StackedAutoencoder(sparsity=0.1), True),
    "DeepBeliefNetwork": ("patch", DeepBeliefNetwork(), True),
    "DeepBoltzmannMachine": ("patch", DeepBoltzmannMachine(), True),
}


def pixel_tables(data, name, features):
    """Return the features and labels of uniform samples of two training and two test images."""
    split, rng, tables = load_split(data, name), np.random.default_rng(0), []
    extractor = FeatureExtractor(SIGMAS[name] if features else None, features)
    extractor.fit(split.X_train[:1])
    for X, y in (split.X_train, split.y_train), (split.X_test, split.y_test):
        rows, labels = [], []
        for index in (0, -1):
            truth = np.asarray(y[index])
            drawn = rng.choice(truth.size, N_ROWS // 2, replace=False)
            where = np.unravel_index(drawn, truth.shape)
            rows.append(np.asarray(extractor.transform([X[index]])[0])[where])
            labels.append(truth[where])
        tables += [np.concatenate(rows), np.concatenate(labels)]
    return tables


def _best_dice(truth, scores):
    precision, recall, _ = precision_recall_curve(truth, scores)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


def _fine_tuned(net, table, labels):
    """Do the labelled half of ``fit`` on a copy, so that every draw shares one pretraining."""
    from segestimators.nets._torch import TableTrainer

    tuned = copy(net)
    trainer = TableTrainer(net.batch_size, net.learning_rate, np.random.default_rng(0), False)
    tuned.classes_ = np.unique(labels)
    visible = net._to_visible(table).astype(np.float32)
    tuned._learn_classes(trainer, visible, np.arange(len(table)), labels)
    return tuned


def few_label_scores(model, is_tuned, table, labels, test_table, test_labels):
    """Average over draws of equally many labelled pixels from each class."""
    train, test, scores = model.transform(table), model.transform(test_table), {}
    for count in LABEL_COUNTS:
        found = {"frozen": [], "tuned": []} if is_tuned else {"frozen": []}
        for seed in range(N_DRAWS):
            draw = partial(np.random.default_rng(seed).choice, size=count // 2, replace=False)
            rows = np.concatenate([draw(np.flatnonzero(labels == label)) for label in (0, 1)])
            probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
            found["frozen"].append(probe.fit(train[rows], labels[rows]).decision_function(test))
            if is_tuned:
                tuned = _fine_tuned(model, table[rows], labels[rows])
                found["tuned"].append(tuned.predict_proba(test_table)[:, 1])
        for kind, draws in found.items():
            for name, metric in ("AP", average_precision_score), ("Dice", _best_dice):
                scores[f"{kind} {count} {name}"] = np.mean([metric(test_labels, d) for d in draws])
    return scores


def _few_label_trial(data, name, method):
    features, model, is_tuned = METHODS[method]
    tables = pixel_tables(data, name, features)
    return Trial(
        run=lambda: model.fit(tables[0]),
        score=lambda fitted: few_label_scores(fitted, is_tuned, *tables),
        warm_up=lambda: is_tuned and DeepBeliefNetwork(1, pretrain_steps=1).fit(np.eye(2)),
    )


@job
def learnt_features(data):
    for name in SIGMAS:
        yield Comparison(
            f"Fit on {N_ROWS:,} unlabelled {name} pixels, then learn from few labels",
            {method: partial(_few_label_trial, data, name, method) for method in METHODS},
        )


RBMS = {
    "segestimators": DeepBeliefNetwork(128, persistent=True),
    "segestimators, 200 steps": DeepBeliefNetwork(128, persistent=True, pretrain_steps=200),
    "scikit-learn": BernoulliRBM(128, random_state=0),
    "scikit-learn, batches of 128": BernoulliRBM(128, batch_size=128, random_state=0),
}


def rbm_scores(rbm, table):
    """Judge both libraries' weights by one pseudo-likelihood, and time their inference."""
    judge = rbm
    if isinstance(rbm, DeepBeliefNetwork):
        judge, (machine,) = BernoulliRBM(random_state=0), rbm.machines_
        judge.components_ = machine["weights"][0].T
        judge.intercept_visible_, judge.intercept_hidden_ = machine["biases"]
    start = time.process_time()
    for _ in range(10):
        rbm.transform(table)
    microseconds = (time.process_time() - start) / 10 / len(table) * 1e6
    return {"pseudo-likelihood": judge.score_samples(table).mean(), "µs per row": microseconds}


def binary_patches(data):
    table, _, test_table, _ = pixel_tables(data, "ISBI", "patch")
    return (table > 0).astype(np.float32), (test_table > 0).astype(np.float32)


def _rbm_trial(data, tool):
    table, test_table = binary_patches(data)
    return Trial(
        run=lambda: RBMS[tool].fit(table),
        score=lambda rbm: rbm_scores(rbm, test_table),
        warm_up=lambda: RBMS[tool].fit(table[:20]),
    )


@job
def rbm(data):
    yield Comparison(
        f"An RBM of 128 units on {N_ROWS:,} thresholded ISBI patches",
        {tool: partial(_rbm_trial, data, tool) for tool in RBMS},
    )
