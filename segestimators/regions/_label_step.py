"""What the steps that read label maps have in common."""

from typing import Any

import numpy as np

from ..core import BaseSegmenter, LabelMap


def label_array(labels: LabelMap) -> np.ndarray:
    """Return a map's labels, with -1 (no label) read as background."""
    array = np.asarray(labels)
    return np.maximum(array, 0) if array.min() < 0 else array


def label_map(array: np.ndarray, *, like: LabelMap) -> LabelMap:
    """Wrap valid labels that nothing else holds, without the constructor's copy and checks."""
    array = np.ascontiguousarray(array if like.mask is None else array * like.mask)
    return like._replace(content=array)


class InstanceSegmenter(BaseSegmenter):
    """Base class of steps that give each object a number of its own."""

    input_kinds: Any = (LabelMap,)
    conformance_exemptions = {  # noqa: RUF012
        "check_pipeline_score": "Objects are numbered freely, so score is instance_f1, not Dice."
    }

    def score(self, X: Any, y: Any) -> float:
        """Return ``instance_f1``: objects match one to one where their IoU is at least 0.5."""
        from ..metrics import instance_f1

        return instance_f1(y, self.predict(X))
