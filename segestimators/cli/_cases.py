"""Find the files that make up each sample, and open them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core import NO_LABEL, Image, LabelMap, as_label_map, leaf_steps, sparse_labels
from ..io import case_and_channel, gather_channels, list_images, open_case, part_of, sample_name


def files_by_name(paths: Iterable[Path]) -> dict[str, Path]:
    """Return the images that are, or lie in, ``paths``. Two of one name are an error."""
    files: dict[str, Path] = {}
    for path in paths:
        found = list_images(path) if path.is_dir() else [path]
        if not found:
            inner = part_of(path, "images")
            hint = "" if inner == path else f" Give one, such as '{inner}'."
            raise ValueError(f"'{path}' holds no images. Sub-folders are not searched.{hint}")
        for file in found:
            # Some file systems take names that differ only in case for one name.
            other = files.setdefault(sample_name(file).casefold(), file)
            if other.absolute() != file.absolute():
                raise ValueError(f"'{other}' and '{file}' have the same name. Rename one.")
    return {sample_name(file): file for file in files.values()}


def listing(names: Iterable[str]) -> str:
    """Name the first few."""
    names = sorted(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


@dataclass(frozen=True)
class Case:
    """One sample's files. ``extras`` has the mask and seeds, or the folder that lacks them."""

    name: str
    channels: Mapping[int, Path | None]
    extras: Mapping[str, Path | str]

    @property
    def files(self) -> list[Path]:
        places = (*self.channels.values(), *self.extras.values())
        return [path for path in places if isinstance(path, Path)]


@dataclass(frozen=True)
class Reading:
    """The options that say how to read samples."""

    masks: Path | None = None
    seeds: Path | None = None
    seed_mapping: Mapping[Any, int] | None = None
    channel_axis: Any = "auto"
    channel_files: bool = False
    as_labels: bool = False

    def for_input_of(self, estimator: Any) -> Self:
        """Read label maps if the first step, such as ``Watershed``, takes no images."""
        kinds = leaf_steps(estimator)[0].input_kinds
        return replace(self, as_labels=LabelMap in kinds and Image not in kinds)

    def cases(self, paths: Iterable[Path]) -> list[Case]:
        """List the samples that are, or lie in, ``paths``, without opening them."""
        places = {}
        for name, path in files_by_name(paths).items():
            case, channel = case_and_channel(name) if self.channel_files else (name, 0)
            if self.channel_files and case == name:
                raise ValueError(f"With --channel-files, '{path}' must be named like case_0000.")
            places[case, channel] = path.absolute()
        return self.with_extras(gather_channels(places))

    def with_extras(self, cases: Mapping[str, Mapping[int, Path | None]]) -> list[Case]:
        """Find the mask and seeds that go with each case's image files."""
        folders = {"mask": self.masks, "seeds": self.seeds}
        found = {role: files_by_name([path.absolute()]) for role, path in folders.items() if path}
        return [
            Case(name, files, {role: found[role].get(name, str(folders[role])) for role in found})
            for name, files in cases.items()
        ]

    def open(self, case: Case) -> Image | LabelMap:
        """Return a case's sample with its mask and seeds, and leave its voxels on disk."""
        sample: Image | LabelMap
        if self.as_labels and len(case.channels) == 1:
            sample = as_label_map(case.files[0])
        else:
            sample = open_case(case.name, case.channels, self.channel_axis)
        if not case.extras:
            return sample
        for role, path in case.extras.items():
            if not isinstance(path, Path):
                raise ValueError(
                    f"'{path}' holds no {role} for '{case.name}'. Add a file of that name."
                )
        seeds = self._seeds(case.extras["seeds"]) if "seeds" in case.extras else None
        marked = Image(sample, mask=case.extras.get("mask"), seeds=seeds)
        return sample._replace(mask=marked.mask, seeds=marked.seeds)

    def _seeds(self, path: Any) -> Any:
        """Read seeds. Unless the file marks them with -1, unpainted voxels are 0, or black."""
        mapping = self.seed_mapping or {}
        if any(isinstance(key, tuple) for key in mapping):
            return sparse_labels(path, unlabeled=(0, 0, 0), mapping=mapping)
        has_own = np.min(sparse_labels(path, unlabeled=NO_LABEL)) == NO_LABEL
        return sparse_labels(path, unlabeled=NO_LABEL if has_own else 0, mapping=mapping)
