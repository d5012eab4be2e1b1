"""What only the CPU's products and attention have: vector paths, cache blocks, threads, and pairs of bf16."""

from pathlib import Path

import numpy as np
import pytest
import test_matmul as matmul
from attention import test_attention as attention
from runner import normal, worst_error

pytestmark = pytest.mark.only("cpu")

NEEDS = {"portable": "", "avx2": "avx2", "avx512": "avx512_vnni"}


@pytest.fixture(params=NEEDS)
def on_path(request, kc):
    if NEEDS[request.param] not in Path("/proc/cpuinfo").read_text():
        pytest.skip("the processor lacks this path")
    kc.environment["KERNELC_CPU_PATH"] = request.param
    yield kc
    assert kc.steps("kernel")[-1].endswith(request.param)


@pytest.mark.parametrize(("element", "m"), [("f32", 7), ("f16", 41), ("bf16", 22)])
def test_each_path_takes_every_layout(on_path, rng, element, m):
    a, b = matmul.integers(rng, 2, m, 291), matmul.integers(rng, 2, 291, 77)
    for got in matmul.in_every_layout(on_path, element, a, b):
        np.testing.assert_array_equal(got, a @ b)


@pytest.mark.parametrize(("m", "turned"), [(3, False), (3, True), (19, False), (19, True)])
def test_each_path_applies_scales(on_path, rng, m, turned):
    factors = matmul.random_factors(rng, "weights_odd", m, 75, 300)
    assert worst_error(*matmul.run_form(on_path, "weights_odd", *factors, turned)) < matmul.F32_ERROR


@pytest.mark.parametrize("shape", [(4, 2, 230, 300, 40, 72), attention.DECODE])
def test_each_path_attends(on_path, rng, shape):
    q, k, v = attention.operands(rng, "f32", shape)
    got = on_path.run(attention.program("f32", "causal = true, window = 270"), q, k, v)
    assert worst_error(got, attention.reference(q, k, v, True, 270)) < attention.ERRORS["f32"]


def on_any_threads(kc, program, *inputs):
    alone, shared = (kc.run(program, *inputs, flags=["--threads", threads]) for threads in (1, 7))
    np.testing.assert_array_equal(alone, shared)
    return alone


@pytest.mark.parametrize(("m", "n", "k"), [(1170, 1200, 270), (100, 140, 2500), (5, 2100, 300), (1100, 2, 2100)])
def test_threads_change_no_bit_of_a_product(kc, rng, m, n, k):
    a, b = normal(rng, "f32", m, k), normal(rng, "f32", k, n)
    got = on_any_threads(kc, matmul.product_program("f32"), a, b)
    assert worst_error(got, a @ b, axis=None) < matmul.F32_ERROR


@pytest.mark.parametrize("shape", [(2, 1, 450, 600, 32, 32), (16, 1, 2, 2100, 32, 32)])
def test_threads_change_no_bit_of_attention(kc, rng, shape):
    q, k, v = attention.operands(rng, "f32", shape)
    got = on_any_threads(kc, attention.program("f32", "causal = true, window = 1500"), q, k, v)
    assert worst_error(got, attention.reference(q, k, v, True, 1500)) < attention.ERRORS["f32"]


@pytest.mark.parametrize(("left", "right"), [(0, 0), (-130, 100), (100, -130), (-68, -68), (-52, -52)])
def test_bf16_gives_the_bits_of_f32_down_to_subnormals(kc, rng, left, right):
    """The late terms of one row of each factor have those exponents, and its other terms are 0."""
    a, b = normal(rng, "bf16", 30, 601), normal(rng, "bf16", 601, 700)
    a[5, :300] = b[:300, 650] = 0
    a[5], b[:, 650] = matmul.integers(rng, 601) * (a[5] != 0) * 2.0**left, (b[:, 650] != 0) * 2.0**right
    narrow, wide = (kc.run(matmul.product_program(element), a, b) for element in ("bf16", "f32"))
    np.testing.assert_array_equal(narrow, wide)
    assert narrow[5, 650] == a[5] @ b[:, 650] != 0
