"""Methods that treat each voxel as a row of a table."""

from ._classifier import PixelClassifier
from ._svc import SVC
from ._transformer import PixelTransformer
from .thresholds import GlobalThreshold, LocalThreshold

__all__ = ["SVC", "GlobalThreshold", "LocalThreshold", "PixelClassifier", "PixelTransformer"]
