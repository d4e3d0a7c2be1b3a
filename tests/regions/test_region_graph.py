import xml.etree.ElementTree as ET
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.cluster import KMeans

from segestimators import Image, LabelMap, RegionGraph


def state(graph):
    return graph.nodes, graph.edges, np.asarray(graph.labels), graph.scenario


def assert_describes(graph, image):
    """Recompute the nodes and edges from the voxels."""
    labels, values, nodes = np.asarray(graph.labels), np.asarray(image), graph.nodes
    assert_array_equal(nodes.index, np.setdiff1d(labels, [0]))
    for region, node in nodes.iterrows():
        inside = labels == region
        centroid = np.argwhere(inside).mean(axis=0) * image.spacing
        expected = [inside.sum() * np.prod(image.spacing), *centroid, values[inside].mean()]
        assert_allclose(node.drop("name").astype(float), expected, rtol=1e-6, atol=1e-9)
    areas = Counter()
    for axis, step in enumerate(image.spacing):
        rows = np.moveaxis(labels, axis, 0)
        for pair in zip(rows[1:].ravel(), rows[:-1].ravel(), strict=True):
            if 0 < min(pair) < max(pair):
                areas[min(pair), max(pair)] += np.prod(image.spacing) / step
    assert graph.edges["contact_area"].to_dict() == pytest.approx(areas)


@pytest.mark.parametrize(("shape", "spacing"), [((9, 11), (0.5, 2)), ((4, 5, 6), (3, 1, 0.5))])
@pytest.mark.parametrize("ids", [[1], [-1, 0, 8, 2035, 2**31 - 1, 2**40]])
def test_random_operations_match_the_voxels_and_undo_exactly(shape, spacing, ids):
    rng = np.random.default_rng(len(shape) + len(ids))
    image = Image(rng.random(shape), spacing=spacing)
    graph = RegionGraph(image, rng.choice(ids, shape))
    operations = [
        lambda a, b: graph.split(a, 3),
        lambda a, b: graph.split(a, 2, features=["position", "intensity"], connected=True),
        lambda a, b: graph.name(a, "kept"),
        lambda a, b: graph.merge(a, b),
        lambda a, b: graph.delete(a),
        lambda a, b: graph.simplify(min_size=6, min_similarity=0.999),
    ]
    states = []
    for operation in operations + operations[:2]:
        states.append(state(graph))
        operation(*np.resize(rng.permutation(graph.nodes.index), 2))
        assert_describes(graph, image)
    for nodes, edges, labels, scenario in reversed(states):
        graph.undo()
        assert_frame_equal(graph.nodes, nodes)
        assert_frame_equal(graph.edges, edges)
        assert_array_equal(graph.labels, labels)
        assert graph.scenario == scenario
    with pytest.raises(ValueError, match="nothing to undo"):
        graph.undo()


def test_distance_and_similarity():
    image = np.array([[0.0, 2, 4, 10]])
    edge = RegionGraph(Image(image, spacing=(3, 2)), [[1, 1, 1, 5]]).edges.loc[1, 5]
    assert_allclose(edge, [3, 4, np.exp(-0.5 * 8**2 / image.var())])


def test_a_split_is_k_means_on_standardised_features():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [1, 3000], [2, 0]])
    image = centres[rng.integers(3, size=(20, 20))] + rng.normal(0, [0.2, 400], (20, 20, 2))
    graph = RegionGraph(Image(image, channel_axis=-1))
    parts = graph.split(1, 3)
    table = image.reshape(-1, 2) / image.std(axis=(0, 1))
    expected = KMeans(3, init=centres / image.std(axis=(0, 1))).fit_predict(table)
    assert_array_equal(np.ravel(graph.labels), np.take(parts, expected))


def test_a_split_by_position_is_physical():
    graph = RegionGraph(Image(np.ones((6, 12)), spacing=(10, 1)))
    graph.split(1, features="position")
    assert_array_equal(np.asarray(graph.labels)[:, 0], [2, 2, 2, 3, 3, 3])


def test_a_split_finds_lone_voxels_and_no_more_regions_than_values():
    image = np.zeros((500, 500))
    image[7, 9], image[400, 2] = 5, 9
    graph = RegionGraph(image)
    assert graph.nodes.loc[1, "size"] == image.size
    parts = graph.split(1, 5)
    assert graph.nodes.loc[parts, "intensity"].tolist() == [0, 5, 9]
    assert len(graph.split(parts[0])) == 1


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_values_too_close_for_k_means_give_fewer_regions():
    image = Image(np.repeat([[0, 0, 65534, 65535, 30000, 30000.002]], 5, axis=0))
    graph = RegionGraph(image)
    assert graph.split(1, 5) == graph.nodes.index.tolist()
    assert_describes(graph, image)
    graph.undo()
    assert_array_equal(graph.labels, np.ones(image.shape))


def test_similarity_cannot_simplify_without_an_image():
    with pytest.raises(ValueError, match="needs features"):
        RegionGraph(labels=[[1, 2, 3]]).simplify(min_similarity=0.99)


def test_the_mask_and_the_storage_order_are_respected():
    image = np.random.default_rng(0).random((8, 10))
    image[:2] = np.nan
    affine, turned = np.diag([1, 2, 1]), [[0, 1, 0], [-2, 0, 18], [0, 0, 1]]
    graphs = [
        RegionGraph(Image(values, affine=matrix, mask=np.isfinite(values)))
        for values, matrix in ((image, affine), (image.T[::-1], turned))
    ]
    for graph in graphs:
        graph.split(1, 3, features=["intensity", "position_1"], connected=True)
    assert_array_equal(np.asarray(graphs[0].labels) > 0, np.isfinite(image))
    assert_array_equal(graphs[1].labels.on(graphs[0].labels), graphs[0].labels)
    assert_frame_equal(graphs[0].nodes, graphs[1].nodes)


def test_simplify_merges_by_similarity_and_size_but_keeps_names_apart():
    image, labels = [[0, 0, 1, 1, 40, 50, 50, 51, 51]], [[1, 1, 2, 2, 3, 4, 4, 5, 5]]
    graph = RegionGraph(image, labels)
    graph.simplify(min_similarity=0.99)
    assert_array_equal(graph.labels, [[1, 1, 1, 1, 3, 4, 4, 4, 4]])
    graph.undo()
    graph.name(4, "one")
    graph.name(5, "other")
    graph.simplify(min_size=2, min_similarity=0.99)
    assert_array_equal(graph.labels, [[1, 1, 1, 1, 4, 4, 4, 5, 5]])
    assert graph.nodes["name"].tolist() == [None, "one", "other"]


def test_simplify_does_not_depend_on_the_numbering():
    rng = np.random.default_rng(0)
    image, results = rng.random((9, 9)), []
    for labels in (np.arange(81), rng.permutation(81)):
        graph = RegionGraph(image, labels.reshape(9, 9) + 1)
        graph.simplify(min_size=5, min_similarity=0.9)
        results.append(pd.factorize(np.ravel(graph.labels))[0])
    assert_array_equal(*results)
    assert 1 < results[0].max() < 16


def test_faint_contrast_on_a_large_offset_is_split():
    assert len(RegionGraph(np.eye(9) + 1e6).split(1)) == 2


def test_names_give_the_segmentation():
    graph = RegionGraph(labels=[[3, 5, 7, 9, 0]])
    assert_array_equal(graph.segmentation, [[1, 2, 3, 4, 0]])
    graph.name(9, "cell", label=20)
    graph.name(3, "cell")
    graph.name(5, "debris")
    assert graph.names == {"cell": 20, "debris": 21}
    assert_array_equal(graph.segmentation, [[20, 21, 0, 20, 0]])
    graph.merge("cell", "debris")
    assert_array_equal(graph.segmentation, [[20, 20, 0, 20, 0]])
    graph.delete("cell", 7)
    assert graph.nodes.empty
    assert graph.edges.empty
    assert_array_equal(graph.segmentation, np.zeros((1, 5)))
    assert "<svg" in graph._repr_svg_()


def test_a_predicted_label_map_brings_its_image():
    labels = LabelMap([[1, 1, 2]], like=Image([[2, 4, 9]]))
    assert RegionGraph(labels).nodes["intensity"].tolist() == [3, 9]


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda graph: graph.split(7), "no region 7"),
        (lambda graph: graph.split("cell"), "id of one"),
        (lambda graph: graph.split(1, 0), "n_regions must be an integer from 1 to 64"),
        (lambda graph: graph.split(1, features="hessian"), "not among the features: intensity"),
        (lambda graph: graph.merge(1, 1), "two or more"),
        (lambda graph: graph.merge([1, 2]), "Unpack"),
        (lambda graph: graph.delete(), "at least one"),
        (lambda graph: graph.delete(1, "absent"), "no region 'absent'"),
        (lambda graph: graph.name(1, "a\0b"), "printable"),
        (lambda graph: graph.name(1, "cell", label=5), "'cell' already has"),
        (lambda graph: graph.simplify(min_similarity=2), "from 0 to 1"),
    ],
)
def test_a_refused_operation_changes_nothing(operation, message):
    graph = RegionGraph([[0, 1, 2, 3]], [[1, 1, 2, 2]])
    graph.name(1, "cell")
    graph.name(2, "cell")
    before = graph.scenario
    with pytest.raises((TypeError, ValueError), match=message):
        operation(graph)
    assert graph.scenario == before
    assert_array_equal(graph.labels, [[1, 1, 2, 2]])


def test_the_drawing_keeps_names_as_text():
    names = ["<script>alert(1)</script>", r"$\frac{ & 5$", "白质 --> ]]>"]
    graph = RegionGraph(labels=np.arange(1, 31).reshape(2, 3, 5))
    for region, name in enumerate(names, 28):
        graph.name(region, name)
    drawing = ET.fromstring(graph._repr_svg_())
    texts = {element.text for element in drawing.iterfind(".//{*}text")}
    assert {f"{region}: {name}" for region, name in enumerate(names, 28)} <= texts
    assert "18 of 30 regions" in texts
    assert drawing.find(".//{*}script") is None
