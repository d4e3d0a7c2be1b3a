"""What a net learns to undo, and the patches that it learns from."""

import math
from dataclasses import dataclass

import numpy as np

from ._lines import centred, interpolation
from ._slice_model import SliceModel
from ._stack import Stack

N_CENTRES = 2**17  # drawn once, and shared by all batches


@dataclass(frozen=True)
class Task:
    """A net's job: read rows ``step`` pixels apart, and write ``factor`` rows for each."""

    model: SliceModel
    step: float
    factor: int
    is_aliased: bool = True  # whether the input keeps the frequencies that its rows cannot hold
    sharpens: bool = True  # or else the output keeps the slice profile's blur

    @staticmethod
    def factor_for(ratio: float) -> int:
        """Return the fewest rows per slice that are no further apart than pixels."""
        return math.ceil(ratio - 0.01)

    def upsampling(self, n_rows: int) -> np.ndarray:
        """Return the interpolation to which the net adds its output."""
        return interpolation(centred(n_rows * self.factor, 1 / self.factor, n_rows), n_rows)

    def matrices(self, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return what turns a sharp patch into the net's input, and into its wanted output."""
        margin = math.ceil(max(self.model.thickness, self.model.spacing))
        length = round(n_rows * self.step) + 2 * margin
        coarse = centred(n_rows, self.step, length)
        fine = centred(n_rows * self.factor, self.step / self.factor, length)
        degrade = self.model.matrix(coarse, length, aliased=self.is_aliased)
        restore = interpolation(fine, length) if self.sharpens else self.model.matrix(fine, length)
        return degrade, restore - self.upsampling(n_rows) @ degrade


class Patches:
    """Draws patches of the measured slices, mostly where they have detail, and degrades them."""

    def __init__(self, stack: Stack, task: Task, size: int, count: int, seed: int) -> None:
        self.slices, self.inside, self.axes = stack.slices, stack.inside, stack.sharp_axes
        if stack.slices.shape[3] == 1:  # a 2-D image is its own only slice
            nearest = np.rint(stack.thin_positions).clip(0, stack.n_slices - 1).astype(int)
            self.slices, self.inside = stack.interpolated().swapaxes(1, 3), stack.inside[nearest].T
        self.count, self.n_columns = count, size
        self.degrade, self.residual = task.matrices(size)
        self.rows = np.rint(centred(size, task.step, self.degrade.shape[1])).astype(int)

        detail = sum(
            np.abs(np.diff(self.slices, axis=axis, prepend=self.slices.take([0], axis))).sum(axis=0)
            for axis in np.add(self.axes, 2)
        )
        totals = np.cumsum((detail + 1e-9) * self.inside, dtype=float)
        chosen = np.sort(np.random.default_rng(seed).random(N_CENTRES)) * totals[-1]
        self.centres = np.unravel_index(totals.searchsorted(chosen), self.inside.shape)

    def draw(self, rng: np.random.Generator, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Return inputs, and targets whose last channel is 1 inside the mask."""
        chosen = rng.integers(N_CENTRES, size=self.count)
        axis = self.axes[number % len(self.axes)]
        where = [centre[chosen, None, None] for centre in self.centres]
        runs = np.arange(self.degrade.shape[1])[:, None], np.arange(self.n_columns)
        for index, run in zip((axis + 1, 2 - axis), runs, strict=True):
            directions = rng.choice([-1, 1], (self.count, 1, 1))
            indices = where[index] + directions * (run - len(run) // 2)
            where[index] = _mirrored(indices, self.inside.shape[index])
        sharp = self.slices[:, *where].swapaxes(0, 1)
        inputs = self.degrade @ sharp
        # Each of the rows that an input row becomes is a channel of the output.
        targets = (self.residual @ sharp).reshape(*inputs.shape[:3], -1, self.n_columns)
        targets = targets.swapaxes(2, 3).reshape(self.count, -1, *inputs.shape[2:])
        inside = self.inside[*where][:, None, self.rows]
        return inputs, np.concatenate([targets, inside], axis=1)


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    folded = indices % (2 * length)
    return np.minimum(folded, 2 * length - 1 - folded)
