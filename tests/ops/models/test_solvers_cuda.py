"""The CUDA kernels for stencils, SpMV, thin products and reductions: their values at sizes that fill the GPU, and
their quality."""

import math

import numpy as np
import pytest
import scipy.sparse
from core.test_reduce import EXACT, dot, reduce
from fp64_reference import U
from gpu import DEVICE_SCALE, DEVICE_SIDE
from linear.test_thin import by_vectors, gemm
from runner import ROOT
from sparse.test_spmv import spmv
from stencil.test_stencil import BOX, SEVEN, stencil

pytestmark = pytest.mark.only("sim:", "cuda")


fills_the_gpu = pytest.mark.only("sm_90", "cuda")


def whole_numbers(rng, bits, *shape):
    """With few enough bits, NumPy's own sums of their products are exact, so a large reference is cheap."""
    return rng.integers(-(2**bits), 2**bits, shape).astype(np.float64)


def assert_within_bound(got, linear, a, x, terms):
    assert np.all(abs(got - linear(a, x)) <= (terms + 2) * U * linear(abs(a), abs(x)))


@fills_the_gpu
@pytest.mark.parametrize("method", ["native", "int64", "int8", "fp8"])
def test_a_stencil_on_many_ragged_tiles(kc, rng, method):
    def periodic(weights, u):
        return sum(w * np.roll(u, np.negative(at), (0, 1, 2)) for w, at in zip(weights, SEVEN, strict=True))

    u, weights = whole_numbers(rng, 44, 19, 24 * DEVICE_SIDE + 1, 64 * DEVICE_SIDE + 3), np.arange(1.0, 15, 2)
    got = kc.run(stencil(3, "f64", SEVEN, weights, "periodic"), u, flags=["--fp64", method])
    assert_within_bound(got, periodic, weights, u, len(SEVEN))


@fills_the_gpu
@pytest.mark.parametrize("flag", ["--fp64=native", "--fp64=int64", "--fp64=int8", "--fp64=fp8", "--accuracy=exact"])
def test_spmv_on_many_rows_with_hubs(kc, rng, flag):
    size = 3000 * DEVICE_SCALE + 1
    rows = np.repeat(np.arange(size), np.minimum(rng.zipf(1.7, size) - 1, 2000))
    a = scipy.sparse.csr_array(
        (whole_numbers(rng, 19, len(rows)), (rows, rng.integers(0, size, len(rows)))), (size, size)
    )
    x = whole_numbers(rng, 19, size)
    got = kc.run(spmv(), a, x, flags=[flag])
    assert_within_bound(got, lambda a, x: a @ x, a, x, np.diff(a.indptr))
    assert "exact" not in flag or np.array_equal(got, a @ x)


@fills_the_gpu
@pytest.mark.parametrize("method", ["native", "int8", "fp8"])
def test_thin_products_of_many_rows_or_many_terms(kc, rng, method):
    for m, n, k, bits in [(1100 * DEVICE_SCALE + 3, 3, 261, 21), (5, 1, 30000 * DEVICE_SCALE + 7, 15)]:
        a, b = whole_numbers(rng, bits, m, k), whole_numbers(rng, bits, k, n)
        assert_within_bound(kc.run(gemm(), a, b, flags=["--fp64", method]), np.matmul, a, b, k)
        assert kc.steps("op") == ["thin_product"]


@fills_the_gpu
@pytest.mark.parametrize("axes", [[0], [1], [0, 1]])
def test_sums_along_each_axis_of_a_large_matrix(kc, rng, axes):
    x = whole_numbers(rng, 24, 200 * DEVICE_SIDE + 1, 400 * DEVICE_SIDE + 3)
    np.testing.assert_array_equal(kc.run(reduce(2, "sum", axes), x), x.sum(tuple(axes)))


@fills_the_gpu
def test_an_exact_sum_of_many_terms(kc, rng):
    x = rng.standard_normal(2**17 * DEVICE_SCALE + 5)
    assert kc.run(reduce(1, "sum", more=EXACT), x) == math.fsum(x)


def together(*programs):
    return "\n".join(program.replace("@main", f"@f{i}") for i, program in enumerate(programs))


@pytest.mark.parametrize("method", ["native", "int64", "int8", "fp8"])
def test_no_sweep_spills(kc, rng, method):
    stencils = [stencil(3, "f64", taps, rng.uniform(0.1, 1, len(taps)).round(5)) for taps in (SEVEN, BOX)]
    kc.assert_nothing_spills(together(*stencils, spmv(), by_vectors(8)), "--fp64", method)


def test_no_reduction_spills(kc):
    sums = [reduce(2, "sum", [0]), reduce(1, "norm2"), reduce(2, "max", [1], "f32"), dot("f32")]
    exact = [reduce(1, "sum", more=EXACT), dot(attributes=EXACT[2:]), spmv(attributes=EXACT[2:])]
    kc.assert_nothing_spills(together(*sums, *exact))


@pytest.mark.parametrize("example", ["heat", "conjugate_gradients"])
def test_no_example_spills(kc, example):
    kc.assert_nothing_spills(ROOT / f"examples/{example}.ir")


@pytest.mark.parametrize("more", ["", EXACT])
def test_a_sum_reads_each_term_once(kc, rng, more):
    x = rng.standard_normal(1 << 17)
    counters = kc.counted(reduce(1, "sum", more=more), x).values()
    sectors = sum(kernel["global_load_sectors"] + kernel["global_store_sectors"] for kernel in counters)
    assert x.nbytes <= 32 * sectors <= 1.1 * x.nbytes


def test_a_thin_product_by_slices_needs_almost_no_fp64(kc, rng):
    a, b = rng.standard_normal((64, 2048)), rng.standard_normal((2048, 1))
    counts = [kernel["instructions"] for kernel in kc.counted(gemm(), a, b, flags=["--fp64", "int8"]).values()]
    assert sum(count["tensor_fp64"] for count in counts) == 0
    assert 32 * sum(count["fp64"] for count in counts) < np.size(a) / 8
