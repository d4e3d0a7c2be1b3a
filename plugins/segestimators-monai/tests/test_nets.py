import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from monai.networks import nets
from numpy.testing import assert_array_equal
from segestimators import (
    Image,
    get_estimator,
    load_folder,
    load_model,
    make_phantoms,
    parametrize_with_checks,
)
from segestimators.cli import main

from segestimators_monai.modules import build_dynunet, build_segresnet

NAMES = ["DynUNet", "SegResNet"]


def barely_trained(name, **settings):
    return get_estimator(name).conformance_example().set_params(steps_per_epoch=1, **settings)


@parametrize_with_checks(NAMES)
def test_conformance(estimator, check, request):
    # One step exercises all the code. Only these checks need a net that has learnt something.
    learns = any(name in request.node.name for name in ("learns", "unlabelled"))
    check(estimator.set_params(steps_per_epoch=25 if learns else 1, width=8 if learns else 4))


def test_the_modules_are_monais_and_follow_the_plan():
    thick_slices = [
        Image(np.asarray(x), spacing=(5, 1, 1)) for x in make_phantoms(1, (6, 16, 16))[0]
    ]
    labels = [np.asarray(thick_slices[0]) > np.mean(thick_slices[0])]
    plan = barely_trained("DynUNet", depth=3).fit(thick_slices, labels).plan_
    dynunet = build_dynunet(1, 2, 3, plan, residual=False, dropout=0).net
    assert isinstance(dynunet, nets.DynUNet)
    assert dynunet.downsamples[0].conv1.conv.stride == (1, 2, 2)
    assert dynunet.input_block.conv1.conv.kernel_size == (1, 3, 3)
    segresnet = build_segresnet(1, 2, 3, plan, n_blocks=3, dropout=0).net
    assert isinstance(segresnet, nets.SegResNet)
    assert segresnet.blocks_down == (1, 3, 3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "settings", [{"patch_size": (13, 19), "depth": 3}, {"patch_size": 4, "depth": 3}, {"depth": 1}]
)
def test_any_patch_size_and_depth_work(name, settings):
    X, y = make_phantoms(2, (21, 23))
    model = barely_trained(name, width=6, dropout=0.1, **settings).fit(X, y)
    assert model.predict(X[:1])[0].shape == (21, 23)


def test_the_command_line_saves_a_net_that_loads_without_being_trusted(tmp_path):
    X, y = make_phantoms(1, (24, 24))
    for folder, (item,) in (("images", X), ("labels", y)):
        (tmp_path / folder).mkdir()
        item.save(tmp_path / folder / "only.nii")
    net, file = "DynUNet(max_epochs=1, steps_per_epoch=2, width=4)", tmp_path / "model.skops"
    run = CliRunner().invoke(main, ["fit", net, str(tmp_path), "-o", str(file)])
    assert run.exit_code == 0, run.output
    X, y = load_folder(tmp_path)
    here = get_estimator("DynUNet")(max_epochs=1, steps_per_epoch=2, width=4).fit(X, y)
    assert_array_equal(load_model(file).transform(X)[0], here.transform(X)[0])


def test_listing_imports_neither_monai_nor_torch():
    code = "import sys, segestimators; print(*segestimators.all_estimators(), *sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert words >= set(NAMES)
    assert not words & {"monai", "torch"}
