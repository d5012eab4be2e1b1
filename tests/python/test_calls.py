"""The direct calls, on NumPy's and SciPy's arrays."""

import math
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import kernelc

RNG = np.random.default_rng(0)
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda x: x.repeat(2, 0).repeat(3, 1)[::2, ::3],
}


def test_an_exact_product_is_rounded_once():
    a = np.ldexp(RNG.standard_normal((5, 300)), RNG.integers(-200, 200, (5, 300)))
    assert kernelc.matmul(a, np.ones((300, 1)), accuracy="exact")[:, 0].tolist() == list(map(math.fsum, a))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_strides_are_honoured(dtype, layout):
    a, b = RNG.integers(-2, 3, (19, 23)), RNG.integers(-2, 3, (23, 11))
    got = kernelc.matmul(layout(a.astype(dtype)), layout(b.astype(dtype)))
    assert got.dtype == (dtype if np.dtype(dtype).itemsize > 1 else np.float32)
    assert_array_equal(got.astype(int), a @ b)
    out = layout(np.zeros_like(got))
    assert kernelc.matmul(a.astype(dtype), b.astype(dtype), out=out) is out
    assert_array_equal(out.astype(int), a @ b)


def test_nothing_is_copied():
    a, b, out = np.broadcast_to(np.arange(600.0), (500, 600)), np.ones((700, 600)).T, np.empty((500, 700))
    kernelc.matmul(a, b, out=out)
    tracemalloc.start()
    kernelc.matmul(a, b, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000
    assert_array_equal(out, 599 * 300)


def test_batches_and_empty_matrices():
    a, b = RNG.standard_normal((2, 3, 9, 9))
    assert_allclose(kernelc.matmul(a, b, fp64="int8"), a @ b, atol=1e-14)
    assert_array_equal(kernelc.matmul(np.ones((2, 0)), np.ones((0, 3))), np.zeros((2, 3)))
    assert kernelc.matmul(np.ones((0, 2)), np.ones((2, 3))).shape == (0, 3)


def test_attention():
    q, (k, v) = RNG.standard_normal((2, 4, 30, 16), "f4"), RNG.standard_normal((2, 2, 2, 30, 16), "f4")
    scores = q @ k.repeat(2, 1).swapaxes(2, 3) / 4
    for options, seen in [
        ({"causal": True}, np.tri(30)),
        ({"lengths": np.array([30, 7])}, np.arange(30) < np.reshape([30, 7], (2, 1, 1, 1))),
    ]:
        expected = scipy.special.softmax(np.where(seen, scores, -np.inf), axis=3) @ v.repeat(2, 1)
        assert_allclose(kernelc.attention(q, k, v, **options), expected, atol=1e-5)


@pytest.mark.parametrize("extra", ["none", "mask", "bias", "lengths", "first", "pages"])
def test_alibi_counts_from_each_querys_own_key(extra):
    q, (k, v) = RNG.standard_normal((2, 2, 5, 16), "f4"), RNG.standard_normal((2, 2, 2, 12, 16), "f4")
    slopes, table = np.float32([0.5, 0.125]), np.array([[1, 0], [0, 0]])
    options, shifts = {
        "none": ({}, [7, 7]),
        "mask": ({"bias": RNG.random((5, 12)) < 0.7}, [7, 7]),
        "bias": ({"bias": RNG.standard_normal((5, 12), "f4")}, [7, 7]),
        "lengths": ({"lengths": np.array([9, 2]), "query_lengths": np.array([3, 5])}, [6, 0]),
        "first": ({"align": "first"}, [0, 0]),
        "pages": ({"page_table": table}, [19, 19]),
    }[extra]
    own = np.arange(5) + np.reshape(shifts, (2, 1))
    alibi = -slopes[:, None, None] * abs(np.arange(24 if extra == "pages" else 12) - own[:, None, :, None]).astype(
        "f4"
    )
    given = options.get("bias", np.float32(0))
    bias = np.where(given, alibi, -np.inf) if given.dtype == bool else alibi + given
    expected = kernelc.attention(q, k, v, **options | {"bias": bias})
    assert_allclose(kernelc.attention(q, k, v, slopes=slopes, **options), expected, atol=1e-5)
    assert_allclose(kernelc.attention(q, k, v, slopes=slopes, positions=own, **options), expected, atol=1e-5)


def test_alibi_on_packed_sequences_needs_positions():
    x = np.zeros((1, 1, 4, 8), "f4")
    with pytest.raises(kernelc.ArgumentError, match="'slopes' needs 'positions'"):
        kernelc.attention(x, x, x, slopes=np.ones(1, "f4"), query_offsets=np.array([0, 4]))


def test_padded_queries_give_zeros_and_change_no_real_one():
    q, k, v = RNG.standard_normal((3, 1, 2, 8, 16), "f4")
    for real, options in [(6, {}), (2, {"query_lengths": np.array([2], "i4")})]:
        got = kernelc.attention(q, k, v, causal=True, lengths=np.array([6]), **options)
        scores = q[:, :, :real] @ k[:, :, :6].swapaxes(2, 3) / 4
        expected = scipy.special.softmax(np.where(np.tri(real, 6, 6 - real), scores, -np.inf), axis=3) @ v[:, :, :6]
        assert_allclose(got[:, :, :real], expected, atol=1e-5)
        assert not got[:, :, real:].any()


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_sparse_attention(form):
    seen = (RNG.random((40, 50)) < 0.2) | np.eye(40, 50, dtype=bool)
    q, k, v, bias = (RNG.standard_normal(shape) for shape in [(40, 16), (50, 16), (50, 8), seen.shape])
    expected = scipy.special.softmax(np.where(seen, q @ k.T / 4 + bias, -np.inf), axis=1) @ v
    assert_allclose(kernelc.sparse_attention(form(seen), q, k, v, bias=bias[seen]), expected, atol=1e-13)


class Elsewhere:
    """An array that says it is on a GPU."""

    shape, dtype = (3, 3), np.dtype(float)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        return kernelc._native.wrap(self, 256, (2, 0), (2, 64), self.shape, (3, 1), True, False)


@pytest.mark.parametrize(
    ("b", "options", "cause"),
    [
        (np.ones((3, 3), "f4"), {}, "argument 'b' is f32, but must be f64"),
        (np.ones((3, 3), np.clongdouble), {}, "argument 'b' is complex256"),
        (np.ones(3), {}, "argument 'b' has rank 1"),
        (np.ones((4, 3)), {}, "a is 3x3 and b is 4x3"),
        (Elsewhere(), {}, "argument 'b' is in CUDA device 0, but must be in host memory"),
        ([[1.0]], {}, "argument 'b' is a list"),
        (np.ma.ones((3, 3)), {}, "argument 'b' can't be shared through DLPack: its mask"),
        (scipy.sparse.eye_array(3), {}, "argument 'b' is a dia_array"),
        (np.ones((3, 3)), {"out": np.ones((2, 3))}, "result 'out' is 2x3"),
        (np.ones((3, 3)), {"out": np.broadcast_to(1.0, (3, 3))}, "result 'out' would be written to a read-only"),
    ],
)
def test_an_error_names_the_argument(b, options, cause):
    with pytest.raises(kernelc.ArgumentError, match=cause):
        kernelc.matmul(np.ones((3, 3)), b, **options)


def test_a_wrong_option_or_index_is_named():
    x = np.ones((3, 4))
    with pytest.raises(kernelc.Error, match="accuracy"):
        kernelc.matmul(x, x.T, accuracy="perfect")
    with pytest.raises(kernelc.ArgumentError, match="history every direct call would share"):
        kernelc.matmul(x.astype("f4"), x.T.astype("f4"), scaling="delayed")
    with pytest.raises(kernelc.ArgumentError, match="'pattern' has the shape"):
        kernelc.sparse_attention(kernelc.Sparse((3.0, 3), np.array([0]), np.array([0])), x, x, x)
    with pytest.raises(kernelc.ArgumentError, match="'pattern' has an index out of range, at entry 1"):
        kernelc.sparse_attention(kernelc.Sparse((3, 3), np.array([0, 1]), np.array([0, 3])), x, x, x)


def test_it_neither_links_nor_imports_another_framework():
    assert "torch" not in subprocess.check_output(["ldd", kernelc._native.__file__], text=True)
    script = "import sys, kernelc; print({'torch', 'scipy', 'cupy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
