"""Count the pairs of values in two label arrays."""

from typing import Any

import numpy as np

from .._runtime.jit import kernel

_CHUNK = 2**15  # voxels that are converted at a time, so that they stay in the processor's cache
_SLOTS = 2**13
_OPERAND_FLAGS: Any = ["readonly", "contig", "aligned"]  # one layout, so one compilation


def tally_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return rows of (first value, second value, count), in which a pair may recur.

    The arrays have one shape, and any integer dtype that fits int64. Neither is copied whole.
    """
    narrow = np.can_cast(np.result_type(first, second), np.int32)
    table = np.zeros((_SLOTS, 3), np.int64)
    evicted = np.empty((_CHUNK, 3), np.int64)
    chunks = np.nditer(
        [first, second],
        ["external_loop", "buffered"],
        [_OPERAND_FLAGS] * 2,
        op_dtypes=[np.int32 if narrow else np.int64] * 2,
        buffersize=_CHUNK,
    )
    rows = [evicted[: _tally(*chunk, table, evicted)].copy() for chunk in chunks]
    return np.concatenate([*rows, table[table[:, 2] > 0]])


@kernel
def _tally(first: np.ndarray, second: np.ndarray, table: np.ndarray, evicted: np.ndarray) -> int:
    """Add each run of equal pairs to a hash table, and return how many rows that pushed out.

    A colliding pair takes over the slot, so the table's size suits any number of labels.
    """
    n_evicted, size = 0, np.uintp(len(first))
    start = stop = np.uintp(0)  # unsigned, which spares the check for negative indices
    while start < size:
        one, other = first[start], second[start]
        while stop < size and first[stop] == one and second[stop] == other:
            stop += np.uintp(1)
        slot = ((one * 40503 + other) * 2654435761 >> 12) & (_SLOTS - 1)
        if table[slot, 0] != one or table[slot, 1] != other:
            for column in range(3):
                evicted[n_evicted, column] = table[slot, column]
            n_evicted += table[slot, 2] > 0
            table[slot, 0], table[slot, 1], table[slot, 2] = one, other, 0
        table[slot, 2] += np.int64(stop - start)
        start = stop
    return n_evicted
