"""Pictures of results."""

from ._report import write_report
from ._scores import plot_scores
from ._segmentation import plot_segmentation

__all__ = ["plot_scores", "plot_segmentation", "write_report"]
