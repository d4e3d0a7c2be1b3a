"""Replay the operations of a ``RegionGraph`` on other images."""

from typing import Any, Literal, Self

from ..core import BaseSegmenter, Image, LabelMap
from ..registry import catalogue
from ._region_graph import RegionGraph
from ._scenario import FORMAT, VERSION, fates_of, handles_used, load_scenario


class ScenarioSegmenter(BaseSegmenter):
    """Segment each image by replaying what was done to one in a ``RegionGraph``.

    Splits run k-means anew. The regions that a step makes are paired one to one with the recorded
    ones by their mean features, position and size, each relative to the others from that step.
    So neither region ids, intensity scale nor image size matter.

    The result is the graph's ``segmentation``. A scenario that started from labels goes after the
    step that makes them. ``fit`` only reads and checks the scenario, and ignores ``y``.

    Parameters
    ----------
    scenario : path or dict
        A file from ``RegionGraph.save_scenario``, or a ``RegionGraph.scenario``.
    on_missing : "raise" or "skip", default="raise"
        What to do if a region that the scenario works on has no clear counterpart in an image.
        "skip" leaves out what is done to that region.
    n_jobs : int, optional
        Images to predict at once.

    Attributes
    ----------
    scenario_ : dict
        The checked scenario. The file is not read again.
    names_ : dict
        The label of each name.

    Examples
    --------
    >>> import numpy as np
    >>> graph = RegionGraph(np.array([[1, 2, 8, 9]]))
    >>> graph.name(graph.split(1)[1], "bright", label=7)
    >>> X = [np.array([[900, 800, 950, 100, 200]])]
    >>> np.asarray(ScenarioSegmenter(graph.scenario).fit(X).predict(X)[0]).tolist()
    [[7, 7, 7, 0, 0]]
    """

    input_kinds = (Image, LabelMap)

    def __init__(
        self,
        scenario: Any,
        *,
        on_missing: Literal["raise", "skip"] = "raise",
        n_jobs: int | None = None,
    ) -> None:
        self.scenario = scenario
        self.on_missing = on_missing
        self.n_jobs = n_jobs

    @classmethod
    def conformance_example(cls) -> Self:
        parts = {"dark": {"intensity": -1}, "bright": {"intensity": 1}}
        split = {"n_regions": 2, "features": ["intensity"], "connected": False, "finds": parts}
        steps = [
            {"operation": "start", "from": "image", "finds": {"all": {}}},
            {"operation": "split", "region": "all", **split},
            {"operation": "name", "regions": ["bright"], "name": "tissue", "label": 2},
        ]
        settings = {"ndim": None, "n_channels": None, "features": ["intensity"], "sigma": None}
        return cls({"format": FORMAT, "version": VERSION, **settings, "steps": steps})

    def _fit(self, images: Any, labels: Any) -> None:
        if self.on_missing not in ("raise", "skip"):
            raise ValueError(f"on_missing must be 'raise' or 'skip', got {self.on_missing!r}.")
        self.scenario_ = load_scenario(self.scenario)
        steps = self.scenario_["steps"]
        self.names_ = {step["name"]: step["label"] for step in steps if "name" in step}
        for feature in self.scenario_["features"]:
            catalogue("features").resolve(feature)
        for sample in images.items:
            self._check_suits(sample)

    def _check_suits(self, sample: Image | LabelMap) -> None:
        scenario = self.scenario_
        if scenario["steps"][0]["from"] == "labels" and isinstance(sample, Image):
            raise TypeError(
                f"The scenario starts from labels, but {sample.name} is an Image. Put the step "
                "that makes them before ScenarioSegmenter, or pass LabelMap(labels, like=image)."
            )
        if scenario["steps"][0]["from"] == "image" and not isinstance(sample, Image):
            raise TypeError(
                f"The scenario starts from a whole image, but {sample.name} is a LabelMap. "
                "Move ScenarioSegmenter earlier in the pipeline."
            )
        n_channels = 0 if sample.source is None else sample.source.n_channels
        expected = [("ndim", sample.ndim)] + [("n_channels", n_channels)] * bool(
            scenario["features"]
        )
        for key, value in expected:
            if scenario[key] not in (None, value):
                raise ValueError(
                    f"{sample.name} has {key}={value}, but the scenario was recorded with "
                    f"{key}={scenario[key]}. Record one on an image of this kind."
                )

    def _segment(self, sample: Image | LabelMap) -> LabelMap:
        self._check_suits(sample)
        scenario = self.scenario_
        graph = RegionGraph(sample, features=scenario["features"], sigma=scenario["sigma"])
        steps, found = scenario["steps"], dict[str, int]()
        for index, (step, fates) in enumerate(zip(steps, fates_of(steps), strict=True)):
            try:
                doubts = _replay(step, fates, graph, found)
            except ValueError as error:
                raise ValueError(f"steps[{index}] of the scenario failed: {error}") from error
            if doubts and self.on_missing == "raise":
                handle, reason = next(iter(doubts.items()))
                raise ValueError(
                    f"steps[{index}] ({step['operation']}) of the scenario cannot find the region "
                    f"{handle!r}: {reason}. Record on an image more like this one, or pass "
                    "on_missing='skip' to leave out what the scenario does to such regions."
                )
        return graph._segmentation(self.names_)


def _replay(
    step: dict[str, Any], fates: dict[str, Any], graph: RegionGraph, found: dict[str, int]
) -> dict[str, str]:
    """Run a step and update the handles in ``found``. Return why it missed any that are needed."""
    operation, handles = step["operation"], handles_used(step)
    take = found.get if operation == "name" else found.pop
    regions = [take(handle, 0) for handle in handles if handle in found]
    if handles and not regions:
        return {}
    match operation:
        case "split":
            options = {key: step[key] for key in ("n_regions", "features", "connected")}
            graph.split(regions[0], **options)
        case "merge":
            found[step["into"]] = graph.merge(*regions) if len(regions) > 1 else regions[0]
        case "name":
            for region in regions:
                graph.name(region, step["name"], label=step["label"])
        case "delete":
            graph.delete(*regions)
        case "simplify":
            graph.simplify(min_size=step["min_size"], min_similarity=step["min_similarity"])
            found.clear()
    if not fates or (family := graph._history[-1].family) is None:
        return {}
    sure, doubts = family.match(step["finds"], fates)
    found |= sure
    return doubts
