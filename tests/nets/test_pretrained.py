"""Pretrained encoders, with tiny models saved to a folder so that no network is needed."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

pytest.importorskip("skorch")
pytest.importorskip("transformers")

import torch
import transformers

from segestimators import FCN, Image, PretrainedFeatures

RGB = np.random.default_rng(0).normal(size=(32, 64, 3)).astype(np.float32)


@pytest.fixture
def resnet(tmp_path):
    """Save a classifier, as the hub holds them, and return its folder and its trunk."""
    torch.manual_seed(1)
    config = transformers.ResNetConfig(embedding_size=6, hidden_sizes=[8, 12], depths=[1, 1])
    model = transformers.ResNetForImageClassification(config).eval().requires_grad_(False)
    model.save_pretrained(tmp_path / "resnet")
    return tmp_path / "resnet", model.resnet


def features(step, image):
    return np.asarray(step.fit_transform([image])[0])


def test_features_are_the_models_activations_at_their_own_pixels(resnet):
    folder, trunk = resnet
    stages = trunk(torch.tensor(RGB).movedim(-1, 0)[None], output_hidden_states=True).hidden_states
    found = features(PretrainedFeatures(folder, n_components=None, normalize=None), RGB)
    assert_allclose(found[::4, ::4, :6], stages[0][0].movedim(0, -1), atol=1e-4)
    assert_allclose(found[::8, ::8, 14:], stages[2][0].movedim(0, -1), atol=1e-4)


def test_a_transformers_cells_are_centred_on_its_patches():
    config = {"model_type": "dinov2", "hidden_size": 8, "num_attention_heads": 1}
    config |= {"num_hidden_layers": 1, "patch_size": 7, "image_size": 28}
    image = np.zeros((30, 40))
    step = PretrainedFeatures(config, stages=[0], n_components=None, normalize=None)
    blank = features(step, image)
    image[7:14, 21:28] = 1
    change = np.linalg.norm(features(step, image) - blank, axis=-1)
    assert np.unravel_index(change.argmax(), change.shape) == (10, 24)


def test_components_match_scikit_learn(resnet):
    cells = features(PretrainedFeatures(resnet[0], stages=[1], n_components=None), RGB)[::4, ::4]
    step = PretrainedFeatures(resnet[0], stages=[1], n_components=3).fit([RGB])
    assert_allclose(step.components_[0].T, PCA(3).fit(cells.reshape(-1, 8)).components_, atol=1e-3)


def test_volumes_are_read_across_their_thick_axis_however_stored(resnet):
    volume = np.random.default_rng(0).normal(size=(21, 5, 30))
    step = PretrainedFeatures(resnet[0], n_components=None, normalize=None)
    affine = np.diag([1, 4.0, 1, 1])
    whole = features(step, Image(volume, affine=affine))
    assert_allclose(whole[:, 3], features(step, volume[:, 3]), atol=1e-4)
    turned = Image(
        volume.transpose(2, 0, 1)[::-1], affine=(affine * [1, 1, -1, 1])[:, [2, 0, 1, 3]]
    )
    assert_allclose(features(step, turned), whole.transpose(2, 0, 1, 3)[::-1], atol=1e-4)
    assert_allclose(step.transform([turned])[0].read(slice(7, 11)), features(step, turned)[7:11])


@pytest.mark.parametrize("n_slices", [1, 4])
def test_thin_stacks_are_read_slice_by_slice(n_slices, resnet):
    stack = np.random.default_rng(0).normal(size=(n_slices, 21, 30))
    step = PretrainedFeatures(resnet[0], stages=[1], n_components=None, normalize=None)
    assert_allclose(features(step, Image(stack))[-1], features(step, stack[-1]), atol=1e-4)


def test_a_saved_configuration_cannot_ask_for_code(resnet):
    step = PretrainedFeatures(resnet[0]).fit([RGB])
    changed = pickle.loads(pickle.dumps(step))
    extra = {"auto_map": {"AutoBackbone": "own.Model"}, "attn_implementation": "unknown"}
    changed.config_ = json.dumps(json.loads(step.config_) | extra)
    assert_array_equal(changed.transform([RGB])[0], step.transform([RGB])[0])
    changed = pickle.loads(pickle.dumps(step))
    changed.config_ = json.dumps({"model_type": "bert"})
    with pytest.raises(ValueError, match="not one of AutoBackbone's own"):
        changed.transform([RGB])[0].compute()


def test_fitted_steps_need_the_folder_no_more(resnet, quick, blobs):
    X, y = blobs((37, 53))
    steps = [PretrainedFeatures(resnet[0]).fit(X), FCN(encoder=resnet[0], **quick).fit(X, y)]
    shutil.rmtree(resnet[0])
    for step in steps:
        restored = pickle.loads(pickle.dumps(step))
        assert_array_equal(restored.transform(X)[0], step.transform(X)[0])


def test_an_fcn_starts_from_the_published_weights(resnet, quick, blobs):
    folder, trunk = resnet
    net = FCN(encoder=folder, freeze=2, **quick).fit(*blobs((37, 53)))
    name = "embedder.embedder.convolution.weight"
    assert_array_equal(net.weights_[f"encoder.model.{name}"], trunk.state_dict()[name])
    with pytest.raises(ValueError, match="reads 2-D images"):
        net.fit(*blobs((9, 9, 9)))


def test_unusable_models_are_explained(resnet, tmp_path):
    folder = resnet[0]
    with pytest.raises(ValueError, match="stages must be among 0 to 2"):
        PretrainedFeatures(folder, stages=[3]).fit([RGB])
    with pytest.raises(ValueError, match="AutoBackbone cannot load"):
        PretrainedFeatures({"model_type": "bert"}).fit([RGB])
    (folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match="Could not load the model"):
        PretrainedFeatures(folder).fit([RGB])
