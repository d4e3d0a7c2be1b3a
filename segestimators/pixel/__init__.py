"""Methods that label each voxel from its own values: classifiers, clustering and thresholds."""

from ._classifier import PixelClassifier
from ._svc import SVC
from ._transformer import PixelTransformer
from .clustering import FuzzyCMeansSegmenter, GaussianMixtureSegmenter, KMeansSegmenter
from .thresholds import GlobalThreshold, LocalThreshold

__all__ = [
    "SVC",
    "FuzzyCMeansSegmenter",
    "GaussianMixtureSegmenter",
    "GlobalThreshold",
    "KMeansSegmenter",
    "LocalThreshold",
    "PixelClassifier",
    "PixelTransformer",
]
