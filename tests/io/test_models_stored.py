"""A file that an earlier release wrote still opens, and predicts as it did.

Never write ``format1.skops`` again to make these tests pass: users hold files like it. When fitted
state changes, convert the old state in the class's ``__setstate__``. When the format number rises,
run this module to add a file beside the old ones.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

import segestimators as seg
from segestimators.io._models import FORMAT

STORED = Path(__file__).with_name("stored")
MEMBERS = ("pixels", "forest", "atlas", "prior", "net")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def stored(request):
    stem = STORED / f"format{request.param}"
    with np.load(f"{stem}.npz") as arrays:
        return seg.load_model(f"{stem}.skops").members_, dict(arrays)


@pytest.mark.parametrize("name", MEMBERS)
def test_predictions_are_as_they_were(stored, name):
    if name == "net":
        pytest.importorskip("skorch")
    members, arrays = stored
    (result,) = members[name].predict([arrays["image"]])
    assert len(np.unique(arrays[name])) > 2
    assert np.mean(np.asarray(result) == arrays[name]) > 0.99  # rounding differs between machines


def test_a_net_names_its_extra_where_that_is_missing(stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "skorch", None)
    with pytest.raises(ImportError, match=r"UNet needs the \[deep\] extra"):
        stored[0]["net"].predict([stored[1]["image"]])


def write_current_format():
    stem = STORED / f"format{FORMAT}"
    X, y = seg.make_phantoms(5, (32, 32))
    X, y = [np.asarray(x) for x in X], [np.asarray(labels) for labels in y]
    forest = seg.PixelClassifier(RandomForestClassifier(2, max_depth=4), n_samples=300)
    members = [
        make_pipeline(seg.FeatureExtractor([1]), seg.SVC(n_samples=300), seg.GraphCutRefiner()),
        make_pipeline(seg.FeatureExtractor([1]), forest),
        make_pipeline(seg.AtlasRegistrar(n_atlases=3), seg.LabelFuser()),
        seg.ProbabilisticAtlas(n_iter=1),
        seg.UNet(depth=2, width=4, max_epochs=2, mixed_precision=False),
    ]
    model = seg.Ensemble(list(zip(MEMBERS, members, strict=True))).fit(X[1:], y[1:])
    expected = {name: np.asarray(m.predict(X[:1])[0]) for name, m in model.members_.items()}
    with open(f"{stem}.npz", "xb") as file:  # refuses to replace a stored format
        np.savez_compressed(file, image=X[0], **expected)
    seg.save_model(model, f"{stem}.skops")


if __name__ == "__main__":
    write_current_format()
