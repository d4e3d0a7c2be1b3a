"""Run with ``pytest -m gpu``. These need no network."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("skorch")

import torch
from skorch.callbacks import EarlyStopping

from segestimators import FCN, NetSegmenter, PretrainedFeatures, SegNet, UNet

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")]


@pytest.mark.parametrize("kind", [UNet, SegNet, FCN])
@pytest.mark.parametrize("shape", [(37, 53), (24, 27, 30)])
def test_a_gpu_learns_and_agrees_with_the_cpu(kind, shape, blobs):
    X, y = blobs(shape, shape, shape)
    net = kind(max_epochs=3, depth=2, validation_fraction=0.5).fit(X[:2], y[:2])
    assert net.score(X[2:], y[2:]) > 0.75
    on_gpu = net.predict(X[2:])[0]
    assert np.mean(np.equal(on_gpu, net.set_params(device="cpu").predict(X[2:])[0])) > 0.98


def test_a_gpu_fit_predicts_where_there_is_none(blobs):
    X, y = blobs((37, 53))
    code = (
        "import pickle, sys, torch; net, X, y = pickle.load(sys.stdin.buffer);"
        "assert not torch.cuda.is_available(); assert net.score(X, y) > 0.75"
    )
    saved = pickle.dumps((UNet(max_epochs=3).fit(X, y), X, y))
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code], input=saved, env=hidden, check=True)


def test_a_gpu_resumes_from_its_checkpoint(blobs, tmp_path):
    X, y = blobs((37, 53))
    stopper = EarlyStopping("train_loss", patience=1, threshold=9, threshold_mode="abs")
    net = UNet(max_epochs=3, checkpoint_dir=tmp_path, callbacks=[stopper])
    interrupted = net.fit(X, y).history_
    resumed = net.set_params(callbacks=None).fit(X, y).history_
    assert (len(interrupted), len(resumed)) == (2, 3)
    assert resumed[1]["seconds"] == interrupted[1]["seconds"]


def test_running_out_of_gpu_memory_names_what_to_lower(blobs):
    with pytest.raises(MemoryError, match=r"on cuda.*Lower batch_size"):
        NetSegmenter(lambda: torch.empty(2**40, device="cuda")).fit(*blobs((20, 20)))


def test_pretrained_features_agree_with_the_cpu(blobs):
    X, _ = blobs((37, 53))
    step = PretrainedFeatures.conformance_example().fit(X)
    on_gpu = np.asarray(step.transform(X)[0])
    assert_allclose(on_gpu, step.set_params(device="cpu").transform(X)[0], atol=0.02)
