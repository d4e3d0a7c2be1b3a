"""The kinds of map that flow through a pipeline, the input rules, and the base classes."""

from ._base_map import BaseMap, naming
from ._estimators import BaseImageEstimator, BaseImageTransformer, BaseSegmenter
from ._feature_map import FeatureMap, row_blocks
from ._grid import Grid
from ._image import Image, as_image
from ._label_map import LabelMap, as_label_map, sparse_labels
from ._label_pairs import (
    NOTHING_TO_SCORE,
    LabelPair,
    check_label_pairs,
    check_scored_labels,
    read_label_pairs,
)
from ._label_values import NO_LABEL, encode_labels, unique_labels
from ._layout import finest_spacing
from ._overlap import Overlap, count_overlap, count_overlaps, macro_average
from ._probability_map import ProbabilityMap, dense_classes
from ._samples import LazySequence, as_object_array, check_samples, check_targets, read_sample
from ._steps import leaf_steps
from ._training import check_any_labelled, check_same_channels, check_two_classes, source_of
from ._warped_atlases import WarpedAtlases

__all__ = [
    "NOTHING_TO_SCORE",
    "NO_LABEL",
    "BaseImageEstimator",
    "BaseImageTransformer",
    "BaseMap",
    "BaseSegmenter",
    "FeatureMap",
    "Grid",
    "Image",
    "LabelMap",
    "LabelPair",
    "LazySequence",
    "Overlap",
    "ProbabilityMap",
    "WarpedAtlases",
    "as_image",
    "as_label_map",
    "as_object_array",
    "check_any_labelled",
    "check_label_pairs",
    "check_same_channels",
    "check_samples",
    "check_scored_labels",
    "check_targets",
    "check_two_classes",
    "count_overlap",
    "count_overlaps",
    "dense_classes",
    "encode_labels",
    "finest_spacing",
    "leaf_steps",
    "macro_average",
    "naming",
    "read_label_pairs",
    "read_sample",
    "row_blocks",
    "source_of",
    "sparse_labels",
    "unique_labels",
]
