"""What a sparse argument means, in each of its forms."""

import pickle
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import kernelc
from kernelc._entries import CupyArrays

RNG = np.random.default_rng(0)
Q, K, V = RNG.standard_normal((4, 8)), RNG.standard_normal((6, 8)), RNG.standard_normal((6, 8))
# Unsorted, with a duplicate at (0, 1), a stored zero at (2, 5), and two entries that cancel at (1, 3).
ROWS, COLUMNS = np.array([3, 0, 2, 1, 0, 1, 2, 0, 1]), np.array([4, 1, 5, 3, 1, 3, 0, 0, 2])
VALUES = np.array([1.0, 2, 0, 3, 4, -3, 5, 6, 7])
DENSE = scipy.sparse.coo_array((VALUES, (ROWS, COLUMNS)), (4, 6)).toarray()


def attend(counts, bias=0.0):
    with np.errstate(divide="ignore"):
        return scipy.special.softmax(Q @ K.T / 8**0.5 + np.log(counts * 1.0) + bias, axis=1) @ V


def compressed(kind, major, minor, lines):
    order = np.argsort(major, kind="stable")
    return kind((VALUES[order], minor[order], np.searchsorted(major[order], np.arange(lines + 1))), (4, 6))


FORMS = {
    "coo": lambda: scipy.sparse.coo_array((VALUES, (ROWS, COLUMNS)), (4, 6)),
    "csr": lambda: compressed(scipy.sparse.csr_matrix, ROWS, COLUMNS, 4),
    "csc": lambda: compressed(scipy.sparse.csc_array, COLUMNS, ROWS, 6),
    "bool": lambda: scipy.sparse.coo_array(((VALUES != 0) & (COLUMNS != 3), (ROWS, COLUMNS)), (4, 6)),
    "bsr": lambda: scipy.sparse.bsr_array(DENSE, blocksize=(2, 3)),
    "dia": lambda: scipy.sparse.dia_array(DENSE),
    "lil": lambda: scipy.sparse.lil_array(DENSE),
    "dok": lambda: scipy.sparse.dok_array(DENSE),
}


@pytest.fixture(scope="module")
def scaled():
    return kernelc.compile("""!s = !kc.sparse<?x?xf64>
    func.func @scaled(%a: !s, %by: tensor<?xf64>) -> !s {
      %values = kc.values %a : (!s) -> tensor<?xf64>
      %new = arith.mulf %values, %by : tensor<?xf64>
      %b = kc.with_values %a, %new : (!s, tensor<?xf64>) -> !s
      return %b : !s
    }""")


def dense_of(result):
    arrays = (result.columns, result.rows) if result.compressed else ((result.rows, result.columns),)
    kind = scipy.sparse.csr_array if result.compressed else scipy.sparse.coo_array
    return kind((result.values, *arrays), result.shape).toarray()


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_means_its_dense_form_and_is_not_changed(form, scaled):
    matrix = FORMS[form]()
    before = pickle.dumps(matrix)
    assert_allclose(kernelc.sparse_attention(matrix, Q, K, V), attend(DENSE != 0))
    if form != "bool":
        assert_array_equal(dense_of(scaled(matrix, np.full(5, 2.0))), 2 * DENSE)
        assert_array_equal(dense_of(scaled.bind(a=matrix)(np.full(5, 2.0))), 2 * DENSE)
    assert pickle.dumps(matrix) == before


def test_a_change_between_calls_is_seen_whatever_the_flags_say():
    matrix = scipy.sparse.csr_array(np.ones((4, 6)))
    assert matrix.has_canonical_format
    assert_allclose(kernelc.sparse_attention(matrix, Q, K, V), attend(matrix.toarray()))
    matrix.data[7], matrix.indices[1] = 0, 0
    assert_allclose(kernelc.sparse_attention(matrix, Q, K, V), attend(matrix.toarray() != 0))


def test_a_canonical_matrix_is_not_copied(scaled):
    matrix = scipy.sparse.csr_array(np.ones((400, 500)))
    by, out = np.ones(matrix.nnz), np.empty(matrix.nnz)
    scaled(matrix, by, out=out)
    tracemalloc.start()
    result = scaled(matrix, by, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.columns is matrix.indices and result.rows is matrix.indptr
    assert peak < matrix.indices.nbytes


@pytest.mark.parametrize("form", ["csc", "unsorted"])
def test_values_for_each_entry_are_in_the_order_of_the_matrixs_own(form):
    matrix = scipy.sparse.csc_array(DENSE)
    matrix = matrix if form == "csc" else matrix.tocoo()
    assert_allclose(kernelc.sparse_attention(matrix, Q, K, V, bias=matrix.data), attend(DENSE != 0, DENSE))


def test_a_bias_follows_its_entries_or_is_refused(scaled):
    want = attend(DENSE != 0, DENSE)
    with_zeros = FORMS["csc"]()
    with_zeros.sum_duplicates()
    assert_allclose(kernelc.sparse_attention(with_zeros, Q, K, V, bias=with_zeros.data), want)
    assert_allclose(kernelc.sparse_attention(FORMS["coo"](), Q, K, V, bias=DENSE[DENSE != 0]), want)
    with pytest.raises(kernelc.ArgumentError, match="'bias' can't follow .* stores 9 entries, but has 5 edges"):
        kernelc.sparse_attention(FORMS["coo"](), Q, K, V, bias=VALUES)
    with pytest.raises(kernelc.ArgumentError, match="'a' stores 9 entries, but has 5 edges"):
        scaled(FORMS["coo"](), VALUES)


def test_two_matrices_that_lose_different_entries_are_not_paired():
    times = kernelc.compile("""!s = !kc.sparse<?x?xf64>
    func.func @times(%a: !s, %b: !s) -> tensor<?xf64> {
      %x = kc.values %a : (!s) -> tensor<?xf64>
      %y = kc.values %b : (!s) -> tensor<?xf64>
      %z = arith.mulf %x, %y : tensor<?xf64>
      return %z : tensor<?xf64>
    }""")
    a, b = (scipy.sparse.csr_array((values, [0, 1, 2], [0, 3])) for values in ([0.0, 2, 3], [1.0, 0, 3]))
    assert times(a, a).tolist() == [4, 9]
    with pytest.raises(kernelc.ArgumentError, match="'a' and 'b' store zeros or duplicates in different places"):
        times.bind(a=a)(b)


PAIRS = np.stack([COLUMNS, ROWS], axis=1)


@pytest.mark.parametrize(
    "graph",
    [
        kernelc.Sparse((4, 6), PAIRS[:, 1], PAIRS[:, 0]),
        kernelc.Sparse((4, 6), ROWS.astype("i4"), COLUMNS),
        kernelc.Sparse((4, 6), ROWS.astype("u1"), COLUMNS.astype(">i2")),
        kernelc.Sparse((4, 6), *(kernelc.to_device(each, "cpu") for each in (ROWS.astype("i4"), COLUMNS))),
        kernelc.Sparse.from_edge_index(PAIRS.T, (4, 6)),
        PAIRS.T,
        PAIRS.T.astype(">i4"),
        kernelc.to_device(PAIRS.T, "cpu"),
    ],
)
def test_bare_indices_keep_their_order_and_parallel_edges(graph):
    counts = np.zeros((4, 6))
    np.add.at(counts, (ROWS, COLUMNS), np.exp(VALUES))
    assert_allclose(kernelc.sparse_attention(graph, Q, K, V, bias=VALUES), attend(counts))


def test_the_weights_of_an_edge_index_do_not_count_its_nodes():
    total = kernelc.compile("""!g = !kc.sparse<?x?xi1>
    !v = tensor<?xf64>
    func.func @total(%graph: !g, %weights: !v, %x: !v) -> !v {
      %a = kc.with_values %graph, %weights : (!g, !v) -> !kc.sparse<?x?xf64>
      %y = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, !v) -> !v
      return %y : !v
    }""")
    edges, weights, x = np.array([[0, 0, 1], [2, 2, 0]]), np.array([1.0, 2, 3]), np.array([1.0, 10, 100, 1000])
    assert_array_equal(total(edges, weights, x), [30, 0, 3, 0])
    assert_array_equal(total(edges, weights, x[:3]), [30, 0, 3])


def test_an_edge_index_sends_from_its_first_row_and_has_the_nodes_of_the_features():
    total = kernelc.compile("""!g = !kc.sparse<?x?xi1>
    func.func @total(%graph: !g, %x: tensor<?xf64>) -> tensor<?xf64> {
      %y = kc.spmm %graph, %x : (!g, tensor<?xf64>) -> tensor<?xf64>
      return %y : tensor<?xf64>
    }""")
    edges, x = np.array([[0, 0, 1], [2, 2, 0]]), np.array([1.0, 10, 100, 1000])
    assert_array_equal(total(edges, x), [10, 0, 2, 0])
    assert_array_equal(total.bind(graph=edges)(x[:3]), [10, 0, 2])


def test_a_bad_index_is_not_merged_away():
    matrix = scipy.sparse.coo_array((np.ones(2), ([1, 0], [0, 1])), (4, 6))
    matrix.col[1] = 6
    with pytest.raises(kernelc.ArgumentError, match="'pattern' has an index out of range, at entry 1"):
        kernelc.sparse_attention(matrix, Q, K, V)
    matrix = scipy.sparse.csr_array(DENSE)
    matrix.indptr[1] = 99
    with pytest.raises(kernelc.ArgumentError, match="'pattern' must have 5 offsets that rise from 0 to 5"):
        kernelc.sparse_attention(matrix, Q, K, V)


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_a_matrix_with_no_edges(form):
    for stored in (0, 1):
        matrix = scipy.sparse.coo_array((np.zeros(stored), np.zeros((2, stored), int)), (4, 6)).asformat(form)
        assert_array_equal(kernelc.sparse_attention(matrix, Q, K, V), np.zeros((4, 8)))


def test_the_operations_that_cupy_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", np)
    assert CupyArrays().repeat(np.arange(4), np.array([0, 2, 0, 1])).tolist() == [1, 1, 3]
    assert CupyArrays().add_at(np.zeros(2, bool), np.array([1, 1]), np.ones(2, bool)).tolist() == [False, True]
