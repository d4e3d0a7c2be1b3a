import copy
import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from segestimators import Image, LabelMap, RegionGraph, ScenarioSegmenter
from segestimators.regions._scenario import MAX_BYTES, load_scenario


def scene(zoom=1, margin=0, seed=0):
    """Return a noisy image and its classes: two bright squares on a grey plate."""
    truth = np.zeros((16, 24), int)
    truth[2:14, 2:22], truth[5:11, 4:9], truth[5:11, 14:20] = 1, 2, 3
    truth = np.pad(np.kron(truth, np.ones((zoom, zoom), int)), margin)
    noise = np.random.default_rng(seed).normal(0, 0.02, truth.shape)
    return np.array([0, 0.5, 1, 1])[truth] + noise, truth


@pytest.fixture(scope="module")
def graph():
    graph = RegionGraph(scene()[0])
    dark, grey, bright = graph.split(1, 3)
    graph.delete(dark)
    graph.name(graph.merge(*graph.split(grey)), "plate")
    right, left = graph.split(bright, 1, connected=True)
    graph.name(left, "left")
    graph.simplify(min_size=3)
    graph.name(right, "right ✓")
    return graph


def replay(scenario, sample, **options):
    return np.asarray(ScenarioSegmenter(scenario, **options).fit([sample]).predict([sample])[0])


def test_replay_on_the_recorded_image_is_exact(graph):
    assert_array_equal(graph.segmentation, scene()[1])
    assert_array_equal(replay(graph.scenario, scene()[0]), graph.segmentation)


@pytest.mark.parametrize(("zoom", "margin", "gain"), [(3, 0, 1e-4), (1, 15, 1000)])
def test_replay_is_free_of_intensity_scale_and_image_size(graph, zoom, margin, gain):
    image, truth = scene(zoom, margin, seed=1)
    assert_array_equal(replay(graph.scenario, gain * (image - 3)), truth)


def test_regions_are_found_by_attributes_rather_than_number():
    image, truth = scene()
    graph = RegionGraph(image, truth + 1)
    for label in (1, 2, 3):
        graph.name(label + 1, f"class {label}")
    image, truth = scene(zoom=2, seed=1)
    renumbered = LabelMap(np.array([70, 9, 2**40, 4])[truth], like=Image(image))
    assert_array_equal(replay(graph.scenario, renumbered), truth)


def test_the_order_and_spelling_of_handles_mean_nothing(graph):
    scenario = json.loads(
        re.sub(r'"r(\d+)"', lambda m: f'"{99 - int(m[1])}"', json.dumps(graph.scenario))
    )
    for step in scenario["steps"]:
        if "finds" in step:
            step["finds"] = dict(reversed(step["finds"].items()))
    assert_array_equal(replay(scenario, scene()[0]), scene()[1])


def test_filters_are_recorded_with_their_scale():
    image = scene()[0]
    graph = RegionGraph(image, features=["intensity", "gaussian"], sigma=3)
    graph.split(1, 3, features="gaussian")
    assert_array_equal(replay(graph.scenario, image), graph.segmentation)


def test_a_fitted_segmenter_no_longer_needs_the_file(graph, tmp_path):
    path, (image, truth) = tmp_path / "plate.json", scene()
    graph.save_scenario(path)
    model = ScenarioSegmenter(path).fit([image])
    path.unlink()
    assert model.scenario_ == graph.scenario
    assert model.names_ == {"plate": 1, "left": 2, "right ✓": 3}
    assert_array_equal(model.predict([image])[0], truth)


def test_a_failed_save_keeps_the_old_file(graph, tmp_path, monkeypatch):
    def fill_disk(path, content):
        path.write_text("{")
        raise OSError(28, "No space left on device")

    path = tmp_path / "plate.json"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(OSError, match="No space"):
        graph.save_scenario(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_blank_image_is_refused_unless_missing_regions_may_be_skipped(graph):
    blank = np.ones((9, 9))
    with pytest.raises(ValueError, match=r"X\[0\]: steps\[1\].*1 of 3 clusters.*on_missing"):
        replay(graph.scenario, blank)
    assert not replay(graph.scenario, blank, on_missing="skip").any()
    with pytest.raises(ValueError, match="on_missing must be"):
        replay(graph.scenario, blank, on_missing="ignore")


def well(*objects):
    """Return a row of numbered squares, each given by its side and brightness."""
    labels, image = np.zeros((2, 22, 22 * len(objects)))
    for place, (side, brightness) in enumerate(objects):
        box = np.s_[:side, 22 * place : 22 * place + side]
        labels[box], image[box] = place + 1, brightness
    return LabelMap(labels, like=Image(image))


CELL, DEBRIS = (4, 1), (20, 5)


@pytest.mark.parametrize("n_cells", [2, 4, 9])
def test_a_cell_is_not_deleted_in_place_of_absent_debris(n_cells):
    graph = RegionGraph(well(CELL, CELL, DEBRIS, CELL, CELL))
    graph.delete(3)
    dirty, clean = well(DEBRIS, *[CELL] * n_cells), well(*[CELL] * n_cells)
    assert np.count_nonzero(replay(graph.scenario, dirty)) == 16 * n_cells
    with pytest.raises(ValueError, match="cannot find the region 'r3'"):
        replay(graph.scenario, clean)
    assert_array_equal(replay(graph.scenario, clean, on_missing="skip"), clean)


@pytest.mark.parametrize(("n_cells", "message"), [(2, "no region is left"), (4, "more regions")])
def test_regions_of_one_name_are_interchangeable_but_must_be_as_many(n_cells, message):
    graph = RegionGraph(well(CELL, CELL, CELL))
    for region in (1, 2, 3):
        graph.name(region, "cell")
    other = well((5, 1), (3, 2), CELL)
    assert_array_equal(replay(graph.scenario, other), np.asarray(other) > 0)
    with pytest.raises(ValueError, match=message):
        replay(graph.scenario, well(*[CELL] * n_cells))


@pytest.mark.parametrize(("before", "after"), [(0, 40), (1, 40), (40, 1), (40, 0)])
def test_the_main_piece_is_found_among_any_number_of_specks(before, after):
    def organ(n_specks):
        image = np.zeros((30, 110))
        image[5:25, 5:25] = image[3, 30 : 30 + 2 * n_specks : 2] = 1
        return image

    graph = RegionGraph(organ(before))
    graph.name(graph.split(graph.split(1)[1], 1, connected=True)[0], "organ")
    assert_array_equal(replay(graph.scenario, organ(after)), organ(0))


def test_clusters_of_one_feature_keep_their_order_whatever_their_size_and_place():
    graph = RegionGraph(np.repeat([[0, 1, 100]], [90, 5, 5], axis=1))
    graph.name(graph.split(1, 3)[1], "dim")
    image = np.repeat([[1, 0, 100]], [90, 5, 5], axis=1)
    assert_array_equal(replay(graph.scenario, image), image == 1)


def test_a_split_that_falls_another_way_is_refused():
    graph = RegionGraph(np.ones((4, 12)))
    graph.name(graph.split(1, features="position")[0], "left")
    with pytest.raises(ValueError, match="in another way"):
        replay(graph.scenario, np.ones((12, 4)))


def test_descriptions_that_single_out_no_region_are_refused():
    scenario = copy.deepcopy(ScenarioSegmenter.conformance_example().scenario)
    for finds, message in [
        ({"bright": {}}, "several regions fit"),
        ({"bright": {"intensity": 1, "name": "absent"}}, "no region is left"),
        ({"bright": {"intensity": 1, "name": "absent"}, "dark": {}}, "no region is left"),
        ({"bright": {"intensity": 1}, "dark": {"intensity": 1}}, "cannot find"),
        ({"bright": {"intensty": 1}}, "not among the features"),
    ]:
        scenario["steps"][1]["finds"] = finds
        with pytest.raises(ValueError, match=message):
            replay(scenario, np.eye(5))


@pytest.mark.parametrize("shape", [(9, 11), (4, 5, 6)])
def test_random_operations_replay_exactly_on_the_image_stored_another_way(shape):
    rng, ndim = np.random.default_rng(0), len(shape)
    values, affine = rng.random((*shape, 2)), np.diag([*rng.uniform(0.5, 2, ndim), 1])
    flip = np.eye(ndim + 1)
    flip[0, [0, -1]] = -1, shape[0] - 1
    graph = RegionGraph(Image(values, affine=affine, channel_axis=-1))
    operations = [
        lambda ids: graph.split(ids[0], 3),
        lambda ids: graph.split(ids[0], 2, features="intensity_c1", connected=np.True_),
        lambda ids: graph.name(ids[0], rng.choice(["one", "other"])),
        lambda ids: len(ids) > 2 and graph.merge(*ids[:2]),
        lambda ids: len(ids) > 2 and graph.delete(ids[0]),
        lambda ids: graph.simplify(min_size=3),
        lambda ids: (graph.split(ids[0]), graph.undo()),
    ]
    for operation in rng.choice(operations, 30):
        operation(rng.permutation(graph.nodes.index))
    flipped = Image(values[::-1], affine=affine @ flip, channel_axis=-1)
    assert_array_equal(replay(graph.scenario, flipped)[::-1], graph.segmentation)


def test_samples_of_another_kind_are_refused(graph):
    from_labels = RegionGraph(scene()[0], scene()[1]).scenario
    for scenario, sample, message in [
        (graph.scenario, np.ones((6, 6, 6)), "ndim=3"),
        (graph.scenario, np.ones((6, 6, 3)), "n_channels=3"),
        (graph.scenario, LabelMap(np.eye(6)), "starts from a whole image"),
        (from_labels, np.eye(6), "starts from labels"),
        (from_labels, LabelMap(np.eye(6)), "n_channels=0"),
        (graph, np.eye(6), "got RegionGraph"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ScenarioSegmenter(scenario).fit([sample])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "later release"),
        ('"version": 1', '"version": true', "version must be 1"),
        ('"segestimators-scenario"', '"other"', "format must be"),
        ('"sigma": null', '"sigma": NaN', "sigma must be a number"),
        ('"sigma": null', '"sigma": null, "sigma": 1', "'sigma' is repeated"),
        ('"sigma": null', '"sigma": null, "extra": 1', "has the key 'extra'"),
        ('"sigma": null', '"sigma": ' + "[" * 10**5, "nested too deeply"),
        ('"sigma": null', '"sigma": ' + "9" * 400, "a huge integer"),
        ('"sigma": null,', "", "lacks the key 'sigma'"),
        ('"n_regions": 3', '"n_regions": 3.0', r"steps\[1\].n_regions must be an integer"),
        ('"connected": false', '"connected": 0', "false or true"),
        ('"delete"', '"erase"', r"steps\[2\].operation must be"),
        ('"region": "r3"', '"region": "r2"', r"steps\[3\] refers to 'r2'"),
        ('"into": "r7"', '"into": "r4"', "reuses 'r4'"),
        ('"plate"', r'"\ud800"', "printable"),
        ('"name": "left", "label"', '"name": "plate", "label"', "'plate' already has"),
        ("{", " " * MAX_BYTES + "{", "exceeds the limit"),
        ("}", "", "line 1 column"),
    ],
    ids=lambda text: text[:20],
)
def test_faulty_files_are_refused_with_the_place(graph, tmp_path, old, new, message):
    path = tmp_path / "faulty.json"
    path.write_text(json.dumps(graph.scenario).replace(old, new, 1))
    with pytest.raises(ValueError, match=f"faulty.json' is not a valid scenario: .*{message}"):
        ScenarioSegmenter(path).fit([np.eye(5)])


def places(value):
    """Yield every container in a scenario with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_a_mutated_scenario_replays_or_raises_a_value_error(graph):
    odd = [
        None,
        True,
        -1,
        0,
        7,
        2**62,
        10**5000,
        1e-30,
        float("inf"),
        "",
        "r4",
        "os:system",
        [],
        {},
    ]
    odd += [["r4", "r4"], ["("], {"r1": {"size": 1e6}}, {1: 2}, "position", "start", b"r4"]
    rng, original, image = np.random.default_rng(0), graph.scenario, scene()[0][::2, ::2]
    accepted = 0
    for _ in range(150):
        scenario = copy.deepcopy(original)
        choices = list(places(scenario))
        container, key = choices[rng.integers(len(choices))]
        if rng.random() < 0.1:
            del container[key]
        else:
            container[key] = odd[rng.integers(len(odd))]
        with suppress(ValueError):
            assert replay(scenario, image).shape == image.shape
            accepted += 1
    assert 0 < accepted < 40


def test_damaged_bytes_load_or_raise_a_value_error(graph, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "damaged.json"
    content = json.dumps(graph.scenario).encode()
    for at in rng.integers(len(content), size=40):
        path.write_bytes(content[:at])
        with pytest.raises(ValueError, match="not a valid scenario"):
            load_scenario(path)
        path.write_bytes(content[:at] + rng.bytes(1) + content[at + 1 :])
        with suppress(ValueError):
            assert load_scenario(path)["version"] == 1
