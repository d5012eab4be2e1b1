"""PyTorch's tensors, in the package's plain calls."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import kernelc
import kernelc.torch

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
EXAMPLES = Path(__file__).parents[2] / "examples"
A, B = torch.arange(12.0).double().view(3, 4), torch.arange(8.0).double().view(4, 2)
# A duplicate at (0, 1), a stored zero at (2, 5), and two entries that cancel at (1, 3).
INDICES = torch.tensor([[3, 0, 2, 1, 0, 1, 2, 0, 1], [4, 1, 5, 3, 1, 3, 0, 0, 2]])
VALUES = torch.tensor([1.0, 2, 0, 3, 4, -3, 5, 6, 7])
Q, K = torch.randn(10, 8, generator=torch.Generator().manual_seed(0)).split([4, 6])


def uncoalesced(values=VALUES):
    return torch.sparse_coo_tensor(INDICES, values, (4, 6, *values.shape[1:]))


DENSE = uncoalesced().to_dense()
FORMS = {
    "uncoalesced": uncoalesced,
    "coalesced": lambda: uncoalesced().coalesce(),
    "bool": lambda: uncoalesced((VALUES != 0) & (INDICES[1] != 3)),
    "heads": lambda: uncoalesced(torch.stack([0 * VALUES, VALUES], 1)),
    "learnt": lambda: uncoalesced(VALUES.clone().requires_grad_()),
    "csr": lambda: uncoalesced().to_sparse_csr(),
    "csc": lambda: uncoalesced().to_sparse_csc(),
    "plain csc": DENSE.to_sparse_csc,
    "bsr": lambda: DENSE.to_sparse_bsr((2, 3)),
    "bsc": lambda: DENSE.to_sparse_bsc((2, 3)),
}


def attend(bias):
    return torch.nn.functional.scaled_dot_product_attention(Q, K, K, bias)


@pytest.mark.parametrize("form", FORMS)
def test_a_sparse_tensor_means_its_dense_form(form):
    matrix = FORMS[form]()
    before = repr(matrix)
    assert_close(kernelc.sparse_attention(matrix, Q, K, K), attend(DENSE != 0))
    assert repr(matrix) == before


@pytest.mark.parametrize("form", ["uncoalesced", "csr", "csc", "plain csc", "bsr", "bsc"])
def test_its_values_add_up(form):
    product = kernelc.compile("""!s = !kc.sparse<?x?xf32>
    func.func @product(%a: !s, %x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = kc.spmm %a, %x : (!s, tensor<?x?xf32>) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }""")
    assert_close(product(FORMS[form](), K), DENSE @ K)
    with pytest.raises(kernelc.ArgumentError, match="requires a gradient"):
        product(FORMS[form]().requires_grad_(), K)


def test_an_edge_index_keeps_its_parallel_edges():
    edge_index = INDICES.flip(0).T.contiguous().T
    assert_close(kernelc.sparse_attention(edge_index, Q, K, K), attend(uncoalesced(torch.ones(9)).to_dense().log()))


def test_a_capture_takes_only_a_matrix_that_was_found_plain(monkeypatch):
    known, merged = DENSE.to_sparse_csr(), uncoalesced()
    want = kernelc.sparse_attention(merged, Q, K, K)
    kernelc.sparse_attention(known, Q, K, K)
    monkeypatch.setattr(kernelc._libraries.Torch, "is_capturing", lambda *_: True)
    assert_close(kernelc.sparse_attention(known, Q, K, K), want)
    for matrix in (merged, DENSE.to_sparse_csr()):
        with pytest.raises(kernelc.ArgumentError, match="during a capture"):
            kernelc.sparse_attention(matrix, Q, K, K)


def unaligned(x):
    return torch.frombuffer(bytearray(x.nbytes + 1), dtype=x.dtype, offset=1).view(x.shape).copy_(x)


def negated(x):
    return torch.complex(x, -x).conj().imag


@pytest.mark.parametrize("awkward", [unaligned, negated])
def test_a_tensor_that_needs_a_copy_is_read_and_written(awkward):
    out = awkward(torch.zeros(3, 2).double())
    assert kernelc.matmul(awkward(A), awkward(B), out=out) is out
    assert_close(out, A @ B)
    assert kernelc.compile(EXAMPLES / "residual.ir")(A, 3 * B, out) is out
    assert_close(out, -2 * A @ B)


def test_unaligned_results_that_overlap_are_refused():
    both = kernelc.compile(
        "!v = tensor<?xf64>\nfunc.func @both(%x: !v, %y: !v) -> (!v, !v) { return %x, %y : !v, !v }"
    )
    out = unaligned(torch.zeros(4).double())
    both(B[0], B[1], out=(out[::2], out[1::2]))
    assert out.tolist() == [0, 2, 1, 3]
    with pytest.raises(kernelc.ArgumentError, match="overlap"):
        both(B[0], B[1], out=(out[:2], out[1:3]))


def test_a_parameter_is_taken_where_no_gradient_would_be_lost():
    weight = torch.nn.Parameter(unaligned(B))
    with torch.no_grad():
        assert_close(kernelc.matmul(A, weight), A @ B)
    with pytest.raises(kernelc.ArgumentError, match="requires a gradient"):
        kernelc.matmul(A, weight)


def test_a_prepared_function_is_copied_with_its_library():
    prepared = kernelc.compile(EXAMPLES / "gemm.ir").bind(b=B).prepare(A)
    for again in (copy.deepcopy(prepared), pickle.loads(pickle.dumps(prepared))):
        assert_close(again(A), A @ B)


def test_a_lazy_conjugate_is_never_dropped():
    a, b = torch.complex(A, A.flip(0)), torch.complex(B, -2 * B)
    assert_close(kernelc.matmul(a.conj(), b), a.conj() @ b)
    held = torch.zeros(3, 2, dtype=a.dtype)
    kernelc.matmul(a, b, out=held.conj())
    assert_close(held.conj(), a @ b)
    text = """!m = tensor<?x?xcomplex<f64>>
    func.func @main(%a: !m, %b: !m) -> !m {
      %y = kc.gemm %a, %b : (!m, !m) -> !m
      return %y : !m
    }"""
    assert_close(kernelc.compile(text).bind(b=b.conj())(a), a @ b.conj())
    assert_close(kernelc.compile(text).prepare(a, b)(a.conj(), b), a.conj() @ b)


@pytest.mark.parametrize(
    "dtypes", [(torch.cdouble,) * 2, (torch.double, torch.cdouble), (torch.cdouble, torch.double)]
)
def test_the_gradients_of_a_complex_product(dtypes):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randn(3, 3, dtype=dtype, generator=generator, requires_grad=True) for dtype in dtypes)
    assert torch.autograd.gradcheck(lambda a, b: kernelc.torch.matmul(a.mH, b, fp64="native"), (a, b))


def test_autocast_leaves_the_real_factor_of_a_complex_product():
    a, b = torch.complex(A, -A).to(torch.complex64), B.float() + 2**-10
    with torch.autocast("cpu"):
        assert_close(kernelc.torch.matmul(a, b), a @ b.to(a.dtype))
