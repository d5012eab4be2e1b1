"""A sparse file means what its dense form means."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

# (0, 1) is a stored zero, (1, 0) is minus zero, and the three at (1, 1) cancel in f32.
ROWS, COLUMNS = [0, 0, 1, 1, 1, 1, 2, 3, 3], [0, 1, 0, 1, 1, 1, 3, 2, 2]
VALUES = np.array([2, 0, -0.0, 0.1, 0.2, -0.3, np.nan, 1, 1], np.float32)


def edges(kernelc, word, element):
    """The places that have a weight after a softmax."""
    Path("softmax.ir").write_text(f"""!g = !kc.sparse<?x?x{element}>
    func.func @main(%g: !g) -> !kc.sparse<?x?xf32> {{
      %weights = kc.softmax %g : (!g) -> !kc.sparse<?x?xf32>
      return %weights : !kc.sparse<?x?xf32>
    }}""")
    kernelc("run", "softmax.ir", word, "-o", "weights.npz")
    return np.transpose(scipy.sparse.load_npz("weights.npz").tocoo().coords).tolist()


@pytest.mark.parametrize("element", ["i1", "f32"])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "dia", "dense"])
def test_a_zero_is_no_entry(kernelc, layout, element):
    matrix = scipy.sparse.coo_array((VALUES, (ROWS, COLUMNS)), (4, 4))
    # On its way to DIA, SciPy adds duplicates in another order than for the dense form.
    stored = matrix.tocsr() if layout == "dia" else matrix
    if layout == "dense":
        np.savez("g.npz", matrix.toarray())
    else:
        scipy.sparse.save_npz("g.npz", matrix.tobsr((2, 2)) if layout == "bsr" else stored.asformat(layout))
    assert edges(kernelc, "g.npz", element) == [[0, 0], [2, 3], [3, 2]]


def test_nor_is_false_or_a_zero_in_a_matrix_market_file(kernelc):
    scipy.sparse.save_npz("g.npz", scipy.sparse.coo_array(([False, True, False], ([0, 1, 1], [0, 1, 1]))))
    Path("g.mtx").write_text(
        "%%MatrixMarket matrix coordinate integer symmetric\n2 2 4\n2 1 0\n1 1 3\n1 1 -3\n2 2 1"
    )
    assert edges(kernelc, "g.npz", "i1") == edges(kernelc, "g.mtx", "i1") == [[1, 1]]


def test_a_value_that_only_its_own_type_can_hold_is_an_edge(kernelc):
    np.save("g.npy", np.diag([np.finfo(np.longdouble).tiny, 0]))
    assert edges(kernelc, "g.npy", "i1") == [[0, 0]]


def test_an_entry_with_heads_needs_one_that_is_not_zero(kernelc):
    scipy.sparse.save_npz("g.npz", scipy.sparse.coo_array(([0.0, 0, 5], ([0, 1, 1], [0, 1, 1], [0, 0, 1]))))
    assert "1 entry" in kernelc("run", kernelc.identity("!kc.sparse<?x?x2xf32>"), "g.npz").stdout


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_indices_of_mixed_widths(kernelc, layout):
    arrays = {"data": [1.0, 2, 3], "indices": np.array([1, 0, 1], "i2"), "indptr": np.array([0, 1, 3], "u8")}
    np.savez("g.npz", format=layout, shape=[2, 2], **arrays)
    want = np.array([[0, 1], [2, 3]])
    assert_array_equal(kernelc.read("g.npz", "!kc.sparse<?x?xf64>"), want if layout == "csr" else want.T)
