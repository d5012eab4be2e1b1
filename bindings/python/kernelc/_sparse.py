"""Sparse arguments: bare index arrays count as they are, and a library's matrix means its dense form."""

import itertools
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kernelc import _entries
from kernelc._errors import ArgumentError
from kernelc._libraries import library_of

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Sparse:
    """CSR if `compressed`, and else COO. Entries may come in any order, and parallel ones count separately.

    `rows` holds CSR's offsets, or each entry's row. `values` is [entries], [entries, heads] or None.
    """

    shape: Shape
    rows: Any
    columns: Any
    values: Any = None
    compressed: bool = False

    @staticmethod
    def from_edge_index(edge_index: Any, shape: Shape, values: Any = None) -> "Sparse":
        """PyG's edges, [2, E], whose messages flow from row 0 to row 1. So `shape` is (targets, sources)."""
        if not is_edge_index(edge_index):
            raise ArgumentError("argument 'edge_index' must be an array of integers, of the shape [2, edges]")
        if hasattr(edge_index, "as_tensor"):  # PyG's EdgeIndex, whose rows would be wrappers with no memory
            edge_index = edge_index.as_tensor()
        if hasattr(edge_index, "__getitem__"):
            return Sparse(shape, edge_index[1], edge_index[0], values)
        sources, targets = library_of(edge_index, "edge_index").split(edge_index)
        return Sparse(shape, targets, sources, values)


@dataclass(frozen=True, eq=False)
class Reduced(Sparse):
    """What is left of a library's matrix that stores zeros or duplicates, sorted by row and then column."""

    stored: int = 0  # how many entries it stores
    origins: Any = None  # each entry's number among those, or None if some were added up
    places: Any = None  # each entry's place in the dense form

    def remark(self, name: str) -> str:
        return (
            f"'{name}' stores {self.stored} entries, but has {len(self.columns)} edges, since duplicates add up "
            "and zeros are none. Give one value for each edge, sorted by row and then column, or give the index "
            "arrays as a kernelc.Sparse, where every entry counts"
        )


# The matrices that had no zeros and no duplicates when they were last read, by their ids.
_found_plain: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def as_sparse(matrix: Any, name: str, shape: Shape | None = None) -> Sparse:
    """The entries of any sparse argument. `name` is the argument's, for errors.

    `shape` is only for an edge_index, which has none. Without it, the nodes end at the largest index, as in PyG.
    """
    if isinstance(matrix, Sparse):
        return matrix
    if is_edge_index(matrix):
        return Sparse.from_edge_index(matrix, shape or _span_of(matrix, name))
    stored, is_transposed = _stored_entries(matrix, name)
    if not library_of(stored.columns, name).is_capturing(stored.columns):
        entries = _dense_meaning(stored, is_transposed, name)
        if isinstance(entries, Reduced):
            _found_plain.pop(id(matrix), None)
        else:
            _found_plain[id(matrix)] = matrix
        return entries
    if id(matrix) not in _found_plain or is_transposed:
        raise ArgumentError(
            f"argument '{name}' can't be searched for zeros and duplicates during a capture; "
            "bind it first, or give its index arrays as a kernelc.Sparse"
        )
    return stored


def per_edge(matrix: Sparse, values: Any, name: str) -> Any:
    """Values for the entries that `as_sparse` gave, from those for each of them or for each stored one."""
    if not isinstance(matrix, Reduced) or tuple(getattr(values, "shape", ()))[:1] != (matrix.stored,):
        return values
    if matrix.origins is None:
        raise ArgumentError(f"argument '{name}' can't follow entries that are merged: {matrix.remark('pattern')}")
    return values[matrix.origins]


def require_in_step(matrices: Mapping[str, object]) -> None:
    """A program may pair their values, so those that stored as many entries must have kept the same ones."""
    reduced = [(name, each) for name, each in matrices.items() if isinstance(each, Reduced)]
    for (name, one), (other_name, other) in itertools.combinations(reduced, 2):
        # Where the counts of edges differ, the program's own check of sizes fails.
        if (one.shape, one.stored, len(one.columns)) != (other.shape, other.stored, len(other.columns)):
            continue
        if not (one.places == other.places).all():
            raise ArgumentError(
                f"arguments '{name}' and '{other_name}' store zeros or duplicates in different places, so their "
                "values don't line up; give each as a kernelc.Sparse, where every entry counts"
            )


def is_edge_index(array: Any) -> bool:
    is_dense = hasattr(array, "__dlpack__") and "sparse" not in str(getattr(array, "layout", ""))
    has_two_rows = is_dense and len(getattr(array, "shape", ())) == 2 and array.shape[0] == 2
    return has_two_rows and "int" in str(getattr(array.dtype, "name", array.dtype))


def _span_of(edge_index: Any, name: str) -> Shape:
    indices = library_of(edge_index, name).inspectable(edge_index)
    if indices is None:
        raise ArgumentError(f"argument '{name}' has no number of nodes; give it to kernelc.Sparse.from_edge_index")
    nodes = int(indices.max()) + 1 if indices.shape[1] > 0 else 0
    return nodes, nodes


def _stored_entries(matrix: Any, name: str) -> tuple[Sparse, bool]:
    """In the order of the matrix's own values, and whether they are those of its transpose."""
    if hasattr(matrix, "tocoo") and len(matrix.shape) == 2:
        if matrix.format not in ("csr", "csc"):
            matrix = matrix if matrix.format == "coo" else matrix.tocoo()
            return Sparse(matrix.shape, matrix.row, matrix.col, matrix.data), False
        is_transposed = matrix.format == "csc"
        shape = matrix.shape[::-1] if is_transposed else matrix.shape
        return Sparse(shape, matrix.indptr, matrix.indices, matrix.data, True), is_transposed
    layout = str(getattr(matrix, "layout", ""))
    if layout.startswith("torch.sparse") and matrix.ndim - matrix.dense_dim() == 2 and matrix.dense_dim() < 2:
        return _stored_by_torch(matrix, layout.removeprefix("torch.sparse_"), name)
    raise ArgumentError(
        f"argument '{name}' must be a sparse matrix, an edge_index or a kernelc.Sparse, "
        f"but is a {type(matrix).__name__}"
        + (f" of the shape {tuple(matrix.shape)}" if hasattr(matrix, "shape") else "")
    )


def _stored_by_torch(matrix: Any, layout: str, name: str) -> tuple[Sparse, bool]:
    shape: Shape = matrix.shape[0], matrix.shape[1]
    if layout == "coo":
        # Only a coalesced tensor gives values that still say whether they need a gradient.
        values = (
            matrix.values()
            if matrix.is_coalesced()
            else matrix._values().detach().requires_grad_(matrix.requires_grad)
        )
        return Sparse(shape, matrix._indices()[0], matrix._indices()[1], values), False
    is_transposed = layout in ("csc", "bsc")
    offsets = matrix.ccol_indices() if is_transposed else matrix.crow_indices()
    indices, values = matrix.row_indices() if is_transposed else matrix.col_indices(), matrix.values()
    if layout in ("csr", "csc"):
        return Sparse(shape[::-1] if is_transposed else shape, offsets, indices, values, True), is_transposed

    arrays = _entries.arrays_like(indices, name)
    if library_of(indices, name).is_capturing(indices):
        raise ArgumentError(f"argument '{name}' is stored in blocks, which a capture can't unpack; bind it first")
    height, width = values.shape[1:3]
    _require_offsets(
        arrays, offsets, shape[1] // width if is_transposed else shape[0] // height, len(indices), name
    )
    corners = _entries.expand(arrays, offsets), arrays.wide(indices)
    tops, lefts = (each[:, None, None] for each in (corners[::-1] if is_transposed else corners))
    rows, columns = arrays.xp.broadcast_tensors(
        tops * height + arrays.arange(height)[:, None], lefts * width + arrays.arange(width)
    )
    return Sparse(shape, rows.flatten(), columns.flatten(), values.flatten(end_dim=2)), False


def _require_offsets(arrays: _entries.Arrays, offsets: Any, lines: int, entries: int, name: str) -> None:
    if not _entries.are_offsets(arrays, offsets, lines, entries):
        raise ArgumentError(f"argument '{name}' must have {lines + 1} offsets that rise from 0 to {entries}")


def _dense_meaning(stored: Sparse, is_transposed: bool, name: str) -> Sparse:
    """The matrix is read in every call: its owner may have changed it, and its own flags may be stale."""
    shape, rows, columns, values = stored.shape, stored.rows, stored.columns, stored.values
    arrays = _entries.arrays_like(columns, name)
    if stored.compressed:
        # SciPy allows spare room after the last entry.
        if len(rows) > 0 and 0 <= (end := int(rows[-1])) < len(columns):
            columns, values = columns[:end], values[:end]
            stored = Sparse(shape, rows, columns, values, True)
        _require_offsets(arrays, rows, shape[0], len(columns), name)
    if len(values) != len(columns) or not (stored.compressed or len(rows) == len(columns)):
        raise ArgumentError(f"argument '{name}' has arrays of indices and values that differ in length")
    has_zeros = not arrays.all(_entries.is_nonzero(values))
    is_plain = not has_zeros and _entries.is_strictly_sorted(arrays, rows, columns, stored.compressed)
    unchanged = stored
    if is_plain and not is_transposed:
        return unchanged

    if stored.compressed:
        rows = _entries.expand(arrays, rows)
    if is_transposed:
        shape, rows, columns = (shape[1], shape[0]), columns, rows
        unchanged = Sparse(shape, rows, columns, values)
    if is_plain:
        return unchanged
    # A bad index would take another entry's place, and vanish in the merging.
    is_bad = (rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])
    if is_bad.any():
        first = int(arrays.arange(len(is_bad))[is_bad][0])
        raise ArgumentError(f"the sparse matrix '{name}' has an index out of range, at entry {first}")
    places = _entries.places_of(arrays, rows, columns, shape[1])
    if not has_zeros and _entries.are_distinct(arrays, places):
        return unchanged

    origins, values, had_duplicates = _entries.merge(arrays, places, values)
    rows, columns = arrays.wide(rows[origins]), arrays.wide(columns[origins])
    if unchanged.compressed:
        rows = arrays.xp.searchsorted(rows, arrays.arange(shape[0] + 1))
    history = len(places), None if had_duplicates else origins, places[origins]
    return Reduced(shape, rows, columns, values, unchanged.compressed, *history)
