"""Segmenters that group voxels by their values, with no labels needed."""

from ._fuzzy import FuzzyCMeansSegmenter
from ._kmeans import KMeansSegmenter
from ._mixture import GaussianMixtureSegmenter

__all__ = ["FuzzyCMeansSegmenter", "GaussianMixtureSegmenter", "KMeansSegmenter"]
