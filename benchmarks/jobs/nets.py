"""Nets: accuracy for a time budget, and training and inference against MONAI."""

import shutil
import subprocess
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from segestimators import (
    FCN,
    ChannelUnion,
    FeatureExtractor,
    PixelClassifier,
    PretrainedFeatures,
    SegNet,
    UNet,
    dice_score,
    load_folder,
    make_phantoms,
    read_labels,
)

from .. import net_peers
from ..harness import Comparison, Trial, job
from ..splits import Split, load_split


def _hippocampus(data):
    return load_split(data, "hippocampus atlases")


def _chase(data):
    X, y = load_folder(data / "chase_db1")
    return Split(X[:16], y[:16], X[-4:], y[-4:])


def _training(net, split):
    def score(fitted):
        dice = fitted.score(split.X_test, split.y_test)
        return {"Dice": dice, "steps": fitted.history_[-1]["steps"]}

    return Trial(lambda: net.fit(split.X_train, split.y_train), score, warm_up=_import_torch)


def _import_torch():
    import skorch  # noqa: F401
    import torch._dynamo  # noqa: F401  (the first optimiser imports it)


def _training_dynunet(seconds, split):
    def score(predict):
        return {"Dice": dice_score(split.y_test, [predict(image) for image in split.X_test])}

    def warm_up():
        _import_torch()
        import monai  # noqa: F401

    run = partial(net_peers.train_dynunet, split.X_train, split.y_train, seconds)
    return Trial(run, score, warm_up)


def _on_cpu(kind, seconds, split):
    return partial(_training, kind(max_time=seconds, device="cpu"), split)


@job
def nets(data):
    for name, split in {"hippocampus": _hippocampus(data), "CHASE": _chase(data)}.items():
        yield Comparison(f"U-Net on {name}, 600 s", {"UNet": _on_cpu(UNet, 600, split)})
        contenders = {kind.__name__: _on_cpu(kind, 30, split) for kind in (UNet, SegNet, FCN)}
        yield Comparison(f"Architectures on {name}, 30 s", contenders)


@job
def nets_long(data):
    contenders = {"UNet": _on_cpu(UNet, 45 * 60, _hippocampus(data))}
    yield Comparison("U-Net on hippocampus, 45 minutes", contenders)


@job
def nets_race(data):
    """Each budget is a run of its own, since both decay their rate over the whole budget."""
    split = _hippocampus(data)
    for seconds in (30, 60, 120):
        yield Comparison(f"Hippocampus, ours, {seconds} s", {"UNet": _on_cpu(UNet, seconds, split)})
    for seconds in (180, 360):
        contenders = {"DynUNet, 16 to 128 filters": partial(_training_dynunet, seconds, split)}
        yield Comparison(f"Hippocampus, MONAI, {seconds} s", contenders)


def _inference(net, X):
    size = {"weights": sum(array.size for array in net.weights_.values())}
    run = partial(net.predict, X)
    return Trial(run, lambda _: size, warm_up=run, repeats=3)


def _inference_by_monai(make_module, net, X):
    """Use our patch size, overlap and batch size."""
    module = make_module(net)
    size = {"weights": sum(tensor.numel() for tensor in module.parameters())}

    def run():
        return [net_peers.predict(module, image, net.plan_["patch_size"]) for image in X]

    return Trial(run, lambda _: size, warm_up=run, repeats=3)


def _our_module(net):
    from segestimators.nets._torch import UNetModule

    return UNetModule(1, len(net.classes_), net.plan_, **net.module_params_)


def _dynunet_of_our_size(net):
    return net_peers.dynunet((16, 32, 64, 128), net.ndim_, len(net.classes_))


@job
def nets_inference(data):
    for shape in [(128, 128, 128), (960, 999)]:
        X, y = make_phantoms(1, shape)
        net = UNet(max_epochs=1, steps_per_epoch=2, batch_size=2, device="cpu").fit(X, y)
        yield Comparison(
            f"Sliding windows over {' x '.join(map(str, shape))}",
            {
                "UNet": partial(_inference, net, X),
                "MONAI, its DynUNet": partial(_inference_by_monai, _dynunet_of_our_size, net, X),
                "MONAI, our module": partial(_inference_by_monai, _our_module, net, X),
            },
        )


def _scribbled(features, photos):
    forest = RandomForestClassifier(30, min_samples_leaf=2)
    pipeline = make_pipeline(features, PixelClassifier(forest, n_samples=5000, class_weight=None))

    def run():
        return [
            pipeline.fit([image], [strokes]).predict([image])[0] for image, strokes, _ in photos
        ]

    def score(found):
        return {"Dice": dice_score([truth for *_, truth in photos], found)}

    return Trial(run, score, warm_up=_import_torch, scale=1 / len(photos))


@job
def nets_scribbles(data):
    folder = data / "grabcut"
    X, y = load_folder(folder, mapping={128: -1, 255: 1})
    paths = sorted((folder / "scribbles1").glob("*.png"))
    strokes = [read_labels(path, mapping={0: -1, 2: 0}) for path in paths]
    photos = list(zip(X, strokes, y, strict=True))[::5]
    contenders = {
        "filters": FeatureExtractor(),
        "filters and ResNet-50": ChannelUnion([FeatureExtractor(), PretrainedFeatures()]),
        "filters and DINOv2-small": ChannelUnion(
            [FeatureExtractor(), PretrainedFeatures("facebook/dinov2-small", stages=(6, 12))]
        ),
    }
    yield Comparison(
        "A forest on each photo's sparse scribbles, every fifth GrabCut photo, per photo",
        {name: partial(_scribbled, features, photos) for name, features in contenders.items()},
    )


def _training_on_gpu(split):
    """Report also how busy the GPU was, which shows whether the input pipeline keeps up."""
    trial = _training(UNet(max_time=180, device="cuda"), split)
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]

    def run():
        with subprocess.Popen([*query, "--id=0", "--loop=1"], stdout=subprocess.PIPE) as monitor:
            try:
                fitted = trial.run()
            finally:
                monitor.terminate()
            return fitted, np.median([float(line) for line in monitor.stdout])

    return Trial(
        run, lambda result: trial.score(result[0]) | {"GPU busy %": result[1]}, trial.warm_up
    )


@job
def nets_gpu(data):
    if shutil.which("nvidia-smi") is None:
        print("\nThere is no NVIDIA GPU here, so nets-gpu was not measured.")
        return
    contenders = {"UNet": partial(_training_on_gpu, _hippocampus(data))}
    yield Comparison("U-Net on hippocampus, 180 s on a GPU", contenders)
