"""The built-in methods, registered like any other plugin."""

from .registry import hookimpl


def _from(package: str, *names: str) -> dict[str, str]:
    return {name: f"segestimators.{package}:{name}" for name in names}


@hookimpl
def segestimators_estimators() -> dict[str, str]:
    return {
        **_from("preprocessing", "BiasFieldCorrector", "IntensityNormalizer"),
        **_from("features", "FeatureExtractor"),
        **_from("pixel", "PixelClassifier", "PixelTransformer", "SVC"),
        **_from("pixel", "GlobalThreshold", "LocalThreshold"),
        **_from("pixel", "FuzzyCMeansSegmenter", "GaussianMixtureSegmenter", "KMeansSegmenter"),
        **_from("compose", "ChannelUnion", "CrossFitted", "Ensemble", "Resampled"),
        **_from("compose", "BoundarySegmenter"),
        **_from("superres", "EDSSR", "SMORE"),
        **_from("graph", "GraphCutRefiner", "MRFDenoiser"),
        **_from("graph", "FuzzyConnectedness", "RandomWalker", "SeededGraphCut"),
        **_from("regions", "ComponentFilter", "ConnectedComponents", "DistanceMap", "Morphology"),
        **_from("regions", "ObjectClassifier", "ScenarioSegmenter", "Skeletonizer", "Watershed"),
        **_from("atlas", "AtlasRegistrar", "LabelFuser", "ProbabilisticAtlas"),
        **_from("nets", "FCN", "NetSegmenter", "PretrainedFeatures", "SegNet", "UNet"),
        **_from("nets", "DeepBeliefNetwork", "DeepBoltzmannMachine", "StackedAutoencoder"),
    }


@hookimpl
def segestimators_features() -> dict[str, str]:
    return _from(
        "features._filters",
        "intensity",
        "gaussian",
        "gradient",
        "gradient_magnitude",
        "laplacian",
        "difference_of_gaussians",
        "hessian",
        "structure_tensor",
        "patch",
    )


@hookimpl
def segestimators_registration_backends() -> dict[str, str]:
    return {
        "native": "segestimators.atlas.registration._native:register_native",
        "ants": "segestimators.atlas.registration._ants:register_ants",
    }


@hookimpl
def segestimators_fusion_rules() -> dict[str, str]:
    return {
        "majority": "segestimators.atlas.fusion._voting:majority",
        "global": "segestimators.atlas.fusion._voting:globally_weighted",
        "local": "segestimators.atlas.fusion._voting:locally_weighted",
        "generative": "segestimators.atlas.fusion._generative:generative",
        "staple": "segestimators.atlas.fusion._staple:staple",
        "joint": "segestimators.atlas.fusion._joint:joint",
    }
