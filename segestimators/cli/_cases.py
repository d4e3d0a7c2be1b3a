"""Find the files that make up each sample, and open them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core import NO_LABEL, Image, sparse_labels
from ..io import list_images, sample_name
from ..io._folders import _CHANNEL_FILE, _LAYOUTS, _open_case


def part_of(folder: Path, part: str) -> Path:
    """Return the "images" or "labels" folder of a data set, or any other folder as it is."""
    inside = (folder / name for layout in _LAYOUTS for name in layout if name.startswith(part))
    return next((path for path in inside if path.is_dir()), folder)


def files_by_name(paths: Iterable[Path]) -> dict[str, Path]:
    """Return the images that are, or lie in, ``paths``. Two of one name are an error."""
    files: dict[str, Path] = {}
    for path in paths:
        found = list_images(path) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"'{path}' holds no images. Sub-folders are not searched.")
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
    channels: Mapping[int, Path]
    extras: Mapping[str, Path | str] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        extras = (path for path in self.extras.values() if isinstance(path, Path))
        return [*self.channels.values(), *extras]


@dataclass(frozen=True)
class Reading:
    """The options that say how to read samples."""

    masks: Path | None = None
    seeds: Path | None = None
    seed_mapping: Mapping[Any, int] | None = None
    channel_axis: Any = "auto"
    channel_files: bool = False

    def cases(self, paths: Iterable[Path]) -> list[Case]:
        """List the samples that are, or lie in, ``paths``, without opening them."""
        grouped: dict[str, dict[int, Path]] = defaultdict(dict)
        for name, path in files_by_name(paths).items():
            if not self.channel_files:
                grouped[name][0] = path.absolute()
            elif match := _CHANNEL_FILE.fullmatch(name):
                grouped[match[1]][int(match[2])] = path.absolute()
            else:
                raise ValueError(f"With --channel-files, '{path}' must be named like case_0000.")
        pairs = zip(grouped.items(), self.extras(grouped), strict=True)
        return [Case(name, channels, extras) for (name, channels), extras in pairs]

    def extras(self, names: Iterable[str]) -> list[dict[str, Path | str]]:
        """Find the mask and seeds of each name."""
        folders = {"mask": self.masks, "seeds": self.seeds}
        found = {role: files_by_name([path.absolute()]) for role, path in folders.items() if path}
        return [
            {role: files.get(name, str(folders[role])) for role, files in found.items()}
            for name in names
        ]

    def open(self, case: Case) -> Image:
        """Return a case's lazy image."""
        channels = list(range(max(case.channels) + 1))
        image = _open_case(case.name, dict(case.channels), channels, self.channel_axis)
        return self.with_extras(image, case.name, case.extras)

    def with_extras(self, image: Image, name: str, extras: Mapping[str, Path | str]) -> Image:
        """Attach a mask and seeds, and leave the voxels on disk."""
        if not extras:
            return image
        for role, path in extras.items():
            if not isinstance(path, Path):
                raise ValueError(f"'{path}' holds no {role} for '{name}'. Add a file of that name.")
        seeds = self._seeds(extras["seeds"]) if "seeds" in extras else None
        marked = Image(image, mask=extras.get("mask"), seeds=seeds)
        return image._replace(mask=marked.mask, seeds=marked.seeds)

    def _seeds(self, path: Any) -> Any:
        """Read seeds. Unless the file marks them with -1, unpainted voxels are 0, or black."""
        mapping = self.seed_mapping or {}
        if any(isinstance(key, tuple) for key in mapping):
            return sparse_labels(path, unlabeled=(0, 0, 0), mapping=mapping)
        has_own = np.min(sparse_labels(path, unlabeled=NO_LABEL)) == NO_LABEL
        return sparse_labels(path, unlabeled=NO_LABEL if has_own else 0, mapping=mapping)
