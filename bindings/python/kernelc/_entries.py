"""Finds and merges the stored entries of a sparse matrix that its dense form doesn't have: zeros and duplicates.

The work is done in the matrix's own library, and so on its device. Nothing here writes to its arguments.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from kernelc._libraries import Cupy, Torch, library_of


class Arrays:
    """The few operations that the libraries spell differently. `xp` is the library's module, for the others."""

    xp: Any = np

    def all(self, flags: Any) -> bool:
        # On a small array, NumPy's own `all` takes several times as long.
        return int(self.xp.count_nonzero(flags)) == len(flags)

    def arange(self, count: int) -> Any:
        return self.xp.arange(count)

    def wide(self, array: Any) -> Any:
        return array.astype(np.int64, copy=False)

    def sort(self, array: Any) -> Any:
        return self.xp.sort(array)

    def stable_order(self, array: Any) -> Any:
        return self.xp.argsort(array, kind="stable")

    def flags(self, count: int) -> Any:
        return self.xp.ones(count, bool)

    def repeat(self, array: Any, counts: Any) -> Any:
        return self.xp.repeat(array, counts)

    def add_at(self, sums: Any, places: Any, values: Any) -> Any:
        self.xp.add.at(sums, places, values)
        return sums


class CupyArrays(Arrays):
    def __init__(self) -> None:
        self.xp = sys.modules["cupy"]

    def repeat(self, array: Any, counts: Any) -> Any:
        # CuPy's own takes its counts from the host.
        return array[self.xp.searchsorted(self.xp.cumsum(counts), self.arange(int(counts.sum())), side="right")]

    def add_at(self, sums: Any, places: Any, values: Any) -> Any:
        # CuPy adds with atomics, which bool lacks.
        if sums.dtype == bool:
            return super().add_at(sums.astype(np.int32), places, values.astype(np.int32)) != 0
        return super().add_at(sums, places, values)


class TorchArrays(Arrays):
    def __init__(self, device: Any) -> None:
        self.xp = sys.modules["torch"]
        self._device = device

    def arange(self, count: int) -> Any:
        return self.xp.arange(count, device=self._device)

    def wide(self, array: Any) -> Any:
        return array.long()

    def sort(self, array: Any) -> Any:
        return array.sort().values

    def stable_order(self, array: Any) -> Any:
        return array.argsort(stable=True)

    def flags(self, count: int) -> Any:
        return self.xp.ones(count, dtype=self.xp.bool, device=self._device)

    def repeat(self, array: Any, counts: Any) -> Any:
        return array.repeat_interleave(counts)

    def add_at(self, sums: Any, places: Any, values: Any) -> Any:
        return sums.index_put_((places,), values, accumulate=True)


def arrays_like(array: Any, name: str) -> Arrays:
    library = library_of(array, name)
    if isinstance(library, Torch):
        return TorchArrays(array.device)
    return CupyArrays() if isinstance(library, Cupy) else Arrays()


def are_offsets(arrays: Arrays, offsets: Any, rows: int, entries: int) -> bool:
    if len(offsets) != rows + 1 or offsets[0] != 0 or offsets[-1] != entries:
        return False
    return arrays.all(offsets[1:] >= offsets[:-1])


def expand(arrays: Arrays, offsets: Any) -> Any:
    """Each entry's row."""
    return arrays.repeat(arrays.arange(len(offsets) - 1), offsets[1:] - offsets[:-1])


def is_nonzero(values: Any) -> Any:
    """For each entry. One that has heads is zero only if they all are."""
    nonzero = values != 0
    return nonzero if values.ndim == 1 else nonzero.any(1)


def is_strictly_sorted(arrays: Arrays, rows: Any, columns: Any, compressed: bool) -> bool:
    """By row and then column, which shows in one pass that there are no duplicates."""
    rises = columns[1:] > columns[:-1]
    if not compressed:
        return arrays.all((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & rises))
    in_order = arrays.flags(len(columns) + 1)
    in_order[1:-1] = rises
    in_order[rows] = True
    return arrays.all(in_order)


def places_of(arrays: Arrays, rows: Any, columns: Any, width: int) -> Any:
    """Each entry's place in the dense form."""
    return arrays.wide(rows) * width + columns


def are_distinct(arrays: Arrays, places: Any) -> bool:
    places = arrays.sort(places)
    return arrays.all(places[1:] != places[:-1])


class Merged(NamedTuple):
    origins: Any  # for each entry, the first stored one at its place
    values: Any
    had_duplicates: bool


def merge(arrays: Arrays, places: Any, values: Any) -> Merged:
    """The dense form's entries, sorted by place. Duplicates are added in their stored order, and in their type."""
    order = arrays.stable_order(places)
    places = places[order]
    is_first = arrays.flags(len(places))
    is_first[1:] = places[1:] != places[:-1]
    origins = order[is_first]
    sums = values[origins]
    had_duplicates = len(origins) < len(order)
    if had_duplicates:
        sums = arrays.add_at(sums, (is_first.cumsum(0) - 1)[~is_first], values[order[~is_first]])
    kept = is_nonzero(sums)
    return Merged(origins[kept], sums[kept], had_duplicates)
