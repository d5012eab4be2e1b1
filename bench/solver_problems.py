"""The programs and the matrix that the solvers' benchmarks share."""

import importlib
from pathlib import Path
from typing import Any

sparse = importlib.import_module("scipy.sparse")

STENCIL = """!grid = tensor<?x?x?xf64>
func.func @laplacian(%u: !grid) -> !grid {
  %v = kc.stencil %u {offsets = [[0, 0, 0], [-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]],
                      weights = [-6.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]} : (!grid) -> !grid
  return %v : !grid
}"""

SPMV = """!vector = tensor<?xf64>
func.func @spmv(%a: !kc.sparse<?x?xf64>, %x: !vector) -> !vector {
  %y = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, !vector) -> !vector
  return %y : !vector
}"""

GEMV = """!matrix = tensor<?x?xf64>
func.func @gemv(%a: !matrix, %x: tensor<?x1xf64>) -> tensor<?x1xf64> {
  %y = kc.gemm %a, %x : (!matrix, tensor<?x1xf64>) -> tensor<?x1xf64>
  return %y : tensor<?x1xf64>
}"""

SUM = """func.func @sum(%x: tensor<?xf64>) -> tensor<f64> {
  %total = kc.reduce %x {kind = "sum"} : (tensor<?xf64>) -> tensor<f64>
  return %total : tensor<f64>
}"""


def laplacian(side: int) -> Any:
    """The 7-point matrix of a cube, which is positive definite."""
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sparse.kronsum(sparse.kronsum(line, line, "csr"), line, "csr")


def saved(matrix: Any, folder: Path) -> Path:
    sparse.save_npz(folder / "matrix.npz", matrix, compressed=False)
    return folder / "matrix.npz"
