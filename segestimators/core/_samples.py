"""The input rules: what ``X`` and ``y`` may be, checked in one place."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import partial
from typing import Any

import numpy as np

from .._formats import from_object
from ._base_map import BaseMap, naming
from ._describe import is_path
from ._image import Image, as_image
from ._label_map import LabelMap, as_label_map
from ._label_values import NO_LABEL
from ._probability_map import ProbabilityMap


class LazySequence(Sequence[Any]):
    """``function(item)`` for each of ``items``, computed at each access and never kept."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.function = function
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return map(self.function, self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazySequence(self.function, self.items[index])
        return self.function(self.items[index])


def as_object_array(maps: Iterable[Any]) -> np.ndarray:
    """Return a 1-D object array; ``np.array`` would stack maps of equal shape."""
    return np.fromiter(maps, dtype=object)


def _as_list(collection: Any, argument: str) -> list[Any]:
    if is_path(collection) or isinstance(collection, BaseMap) or from_object(collection):
        raise TypeError(
            f"{argument} must be a list with one entry per image, got a lone "
            f"{type(collection).__name__}. Pass [{argument}], or use load_folder for a folder."
        )
    is_numeric = hasattr(collection, "__array__") and np.asarray(collection).dtype.kind in "biufc"
    if is_numeric or getattr(collection, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must be a list with one entry per image, got an array of shape "
            f"{np.shape(collection)}. Pass [{argument}] for one image, or list({argument}) for a "
            "stack of images."
        )
    if not isinstance(collection, Iterable) or isinstance(collection, Mapping | AbstractSet):
        raise TypeError(
            f"{argument} must be a list with one entry per image, got {type(collection).__name__}."
        )
    items = list(collection)
    if not items:
        raise ValueError(f"{argument} is empty. Pass at least one image.")
    return items


def _named(sample: BaseMap, position: str) -> Any:
    """Name a sample by position and file. A derived map keeps the name of its origin."""
    if sample.name.startswith(position[: position.index("[") + 1]) and sample.is_lazy:
        return sample
    file = sample.name[sample.name.find("'") : sample.name.rfind("'") + 1]
    return sample._replace(name=f"{position} ({file})" if file else position)


def check_samples(
    X: Any,
    kinds: tuple[type[BaseMap], ...] = (Image,),
    *,
    step: str = "This step",
    copy: bool = False,
) -> list[Any]:
    """Return ``X`` as named maps of the given kinds, computing none of them.

    With ``copy``, samples in the caller's memory are copied, so that later edits go unseen.
    """
    samples = []
    for index, item in enumerate(_as_list(X, "X")):
        sample = item
        if not isinstance(item, BaseMap):
            with naming(f"X[{index}]"):
                if Image not in kinds and LabelMap not in kinds:
                    raise TypeError(f"{step} reads {kinds[0].__name__} samples. {kinds[0].advice}")
                wants_labels = LabelMap in kinds and Image not in kinds
                sample = as_label_map(item) if wants_labels else as_image(item)
                sample = sample.compute() if copy and not is_path(item) else sample
        sample = _named(sample, f"X[{index}]")
        if not isinstance(sample, kinds):
            if not (isinstance(sample, ProbabilityMap) and LabelMap in kinds):
                raise TypeError(
                    f"{step} reads {' or '.join(kind.__name__ for kind in kinds)} samples, but "
                    f"{sample.name} is {'an' if isinstance(sample, Image) else 'a'} "
                    f"{type(sample).__name__}. {kinds[0].advice}"
                )
            sample = as_label_map(sample)
        samples.append(sample)
    return samples


def check_label_maps(y: Any, argument: str) -> list[LabelMap]:
    """Return ``y`` as named label maps, decoding none of them."""
    maps = []
    for index, item in enumerate(_as_list(y, argument)):
        with naming(f"{argument}[{index}]"):
            maps.append(_named(as_label_map(item), f"{argument}[{index}]"))
    return maps


def check_targets(y: Any, samples: Sequence[BaseMap]) -> LazySequence:
    """Check that ``y`` fits ``samples``. Each entry is an array, with -1 outside the mask."""
    maps = check_label_maps(y, "y")
    if len(maps) != len(samples):
        raise ValueError(f"Got {len(samples)} images but {len(maps)} label maps in y.")
    aligned = []
    for labels, sample in zip(maps, samples, strict=True):
        placeholder = np.broadcast_to(0, labels.shape)
        sample.grid.align(placeholder, labels.grid, name=labels.name, owner=sample.name)
        recipe = partial(_training_labels, labels, sample)
        aligned.append(labels._replace(grid=sample.grid, recipe=recipe, seeds=None, mask=None))
    return LazySequence(np.asarray, aligned)


def _training_labels(labels: LabelMap, sample: BaseMap) -> LabelMap:
    values = labels.on(sample)
    values = values if sample.mask is None else np.where(sample.mask, values, NO_LABEL)
    return labels._replace(grid=sample.grid, recipe=None, content=values)


def read_sample(sample: Any) -> Any:
    """Run a sample's recipe once, check its intensities, and blank those outside its mask."""
    opened = sample._open()
    if opened.source is None:
        return opened
    source = _usable(opened.source.compute(), sample.name)
    return source if isinstance(opened, Image) else opened._replace(source=source)


def _usable(image: Image, name: str) -> Image:
    values, mask = np.asarray(image), image.mask
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        wrong = ~finite.reshape(*image.shape, -1).all(axis=-1) & (True if mask is None else mask)
        if wrong.any():
            raise ValueError(
                f"{name} has {wrong.sum()} NaN or infinite voxels, the first at "
                f"{tuple(np.argwhere(wrong)[0].tolist())}. Replace them, or exclude them with "
                "Image(data, mask=...)."
            )
    if mask is None or mask.all():
        return image
    # Filters reach across the mask's edge. What lies there must not matter, and the mean makes
    # the mildest step.
    blanked = values.astype(np.result_type(values.dtype, np.float32))
    blanked[~mask] = values[mask].mean(axis=0, dtype=float) if mask.any() else 0
    return image.with_values(blanked)
