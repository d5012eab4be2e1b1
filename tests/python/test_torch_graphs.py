"""Each form of a graph through `kernelc.torch.sparse_attention`, with a bias and its gradient."""

import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import kernelc
import kernelc.torch as kt

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
SHAPE = (4, 6)
# In no order, and with no symmetry, so that a transpose or a sorted bias would show.
ROWS, COLUMNS = torch.tensor([[2, 0, 3, 1, 0, 2, 1, 3, 0], [5, 4, 0, 1, 0, 2, 3, 4, 2]])


def by_edges(rows, columns, q, k, v, bias):
    weights = ((q[rows] * k[columns]).sum(1) / q.shape[1] ** 0.5 + bias).exp()
    sums = q.new_zeros(len(q)).index_add(0, rows, weights)
    return torch.zeros_like(q).index_add(0, rows, (weights / sums[rows])[:, None] * v[columns])


def check(pattern, rows, columns, kept=slice(None), function=kt.sparse_attention):
    """The bias has a value for each of `rows` and `columns`, of which those in `kept` are edges."""
    torch.manual_seed(0)
    shapes = (SHAPE[0], 8), (SHAPE[1], 8), (SHAPE[1], 8), (len(rows),)
    *nodes, bias = inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    got, want = function(pattern, *nodes, bias=bias), by_edges(rows[kept], columns[kept], *nodes, bias[kept])
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (got, want)))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("form", ["edge_index", "transposed pairs", "strided", "mixed widths"])
def test_bare_indices_keep_their_order_and_their_parallel_edges(form, compiles):
    rows, columns = torch.cat([ROWS, ROWS[:2]]), torch.cat([COLUMNS, COLUMNS[:2]])
    pairs = torch.stack([columns, rows], 1)
    pattern = {
        "edge_index": torch.stack([columns, rows]),
        "transposed pairs": pairs.T,
        "strided": kernelc.Sparse(SHAPE, pairs[:, 1], pairs[:, 0]),
        "mixed widths": kernelc.Sparse(SHAPE, rows.int(), columns),
    }[form]
    compiled = torch.compile(kt.sparse_attention, fullgraph=True, backend="aot_eager")
    check(pattern, rows, columns, function=compiled if compiles else kt.sparse_attention)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("library", ["torch", "scipy"])
def test_a_bias_follows_a_matrixs_stored_entries(library, layout, has_zeros):
    values = torch.tensor([1.0, 0, 1, 0, 1, 1, 1, 1, 1]) if has_zeros else torch.ones(9)
    if library == "scipy":
        matrix = scipy.sparse.coo_array((values.numpy(), (ROWS.numpy(), COLUMNS.numpy())), SHAPE).asformat(layout)
    else:
        matrix = torch.sparse_coo_tensor(torch.stack([ROWS, COLUMNS]), values, SHAPE)
        matrix = matrix if layout == "coo" else matrix.to_sparse(layout=getattr(torch, f"sparse_{layout}"))
    order = {"coo": torch.arange(9), "csr": ROWS * 6 + COLUMNS, "csc": COLUMNS * 4 + ROWS}[layout].argsort()
    check(matrix, ROWS[order], COLUMNS[order], values[order] != 0)


@pytest.mark.parametrize("compiles", [False, True])
def test_duplicates_add_up_and_take_one_bias(compiles):
    indices = torch.stack([torch.cat([ROWS, ROWS[:2]]), torch.cat([COLUMNS, COLUMNS[:2]])])
    matrix = torch.sparse_coo_tensor(indices, torch.tensor([1.0] * 10 + [-1]), SHAPE)
    function = torch.compile(kt.sparse_attention, backend="aot_eager") if compiles else kt.sparse_attention
    check(matrix, *matrix.to_dense().nonzero().T, function=function)
    with pytest.raises(kernelc.ArgumentError, match="'bias' can't follow entries that are merged"):
        check(matrix, *indices)
    assert not matrix.is_coalesced() and matrix._nnz() == 11
