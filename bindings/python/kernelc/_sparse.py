"""Sparse matrices, as views of other libraries' arrays."""

from dataclasses import dataclass
from typing import Any

from kernelc._errors import ArgumentError


@dataclass(frozen=True, eq=False)
class Sparse:
    """CSR if `compressed`, and else COO. Entries may come in any order, and parallel ones count separately.

    `rows` holds CSR's offsets, or each entry's row. `values` is [entries], [entries, heads] or None.
    """

    shape: tuple[int, int]
    rows: Any
    columns: Any
    values: Any = None
    compressed: bool = False


def as_sparse(matrix: Any, name: str) -> Sparse:
    """Views a matrix of SciPy, CuPy or PyTorch. `name` is the argument's, for errors."""
    if isinstance(matrix, Sparse):
        return matrix
    form = str(getattr(matrix, "layout", getattr(matrix, "format", None)))
    if form in ("csr", "coo") and len(matrix.shape) == 2:
        rows, columns = (matrix.indptr, matrix.indices) if form == "csr" else (matrix.row, matrix.col)
        return Sparse(matrix.shape, rows, columns, matrix.data, form == "csr")
    if form == "torch.sparse_csr" and matrix.crow_indices().ndim == 1:
        return Sparse(tuple(matrix.shape[:2]), matrix.crow_indices(), matrix.col_indices(), matrix.values(), True)
    if form == "torch.sparse_coo" and matrix.sparse_dim() == 2:
        # Only a coalesced tensor gives values that still say whether they need a gradient.
        values = (
            matrix.values()
            if matrix.is_coalesced()
            else matrix._values().detach().requires_grad_(matrix.requires_grad)
        )
        return Sparse(tuple(matrix.shape[:2]), matrix._indices()[0], matrix._indices()[1], values)
    raise ArgumentError(
        f"argument '{name}' must be a sparse matrix in CSR or COO form, or a kernelc.Sparse, "
        f"but is a {type(matrix).__name__}"
    )
