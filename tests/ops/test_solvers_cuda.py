"""The quality of the compiled kernels for stencils, SpMV, thin products and reductions."""

import numpy as np
import pytest
from runner import ROOT
from test_reduce import EXACT, dot, reduce
from test_spmv import spmv
from test_stencil import BOX, SEVEN, stencil
from test_thin import gemm

pytestmark = pytest.mark.only("sim:")


def together(*programs):
    return "\n".join(program.replace("@main", f"@f{i}") for i, program in enumerate(programs))


@pytest.mark.parametrize("method", ["native", "int64", "int8", "fp8"])
def test_no_sweep_spills(kc, rng, method):
    stencils = [stencil(3, "f64", taps, rng.uniform(0.1, 1, len(taps)).round(5)) for taps in (SEVEN, BOX)]
    kc.assert_nothing_spills(together(*stencils, spmv(), *[gemm()] * (method != "int64")), "--fp64", method)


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
