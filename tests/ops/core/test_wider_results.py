"""A result that is wider than its operands has its own range and precision."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from runner import dynamic, normal, single_op, worst_error

BIG = 2.0**127
PATTERN = "!kc.sparse<?x?xi1>"


def sparse(element):
    return f"!kc.sparse<?x?x{element}>"


@pytest.mark.parametrize("element", [pytest.param("f32", marks=pytest.mark.quick("sm_90")), "bf16"])
def test_reductions(kc, element):
    x, result = dynamic(1, element), [dynamic(0, "f64")]
    total = single_op("kc.reduce", [x], result, 'kind = "sum"')
    assert kc.run(total, np.array([2.0**24, 1])) == 2**24 + 1
    assert kc.report["launches"] == 1
    assert kc.run(total, np.array([BIG, BIG])) == 2 * BIG
    assert kc.run(single_op("kc.reduce", [x], result, 'kind = "norm2"'), np.full(4, BIG)) == 2 * BIG
    dot = single_op("kc.dot", [x, x], result)
    assert kc.run(dot, np.array([BIG, 2.0**107]), np.array([BIG, 2.0**107])) == 2.0**254 + 2.0**214
    assert kc.run(dot, np.array([1 / BIG * 2]), np.array([1 / BIG * 2])) == 2.0**-252


@pytest.mark.parametrize(("element", "large"), [("f32", BIG), ("bf16", BIG), ("f16", 2.0**15), ("f8E5M2", 2.0**15)])
def test_a_product(kc, element, large):
    source = single_op("kc.gemm", [dynamic(2, element)] * 2, [dynamic(2, "f64")])
    a = np.array([[large, large / 2**20]])
    assert kc.run(source, a, a.T.copy(), flags=["--check"]) == large**2 * (1 + 2.0**-40)


@pytest.mark.only("cpu")
@pytest.mark.parametrize("flags", [["--fp64", "int64"], ["--fp64", "native", "--accuracy", "exact"]])
def test_a_default_that_cannot_serve_a_product_is_passed_over(kc, flags):
    source = single_op("kc.gemm", [dynamic(2, "f32")] * 2, [dynamic(2, "f64")])
    a = np.array([[2.0**20, 1]])
    assert kc.run(source, a, a.T.copy(), flags=flags) == 2**40 + 1
    assert 'so it takes "auto"' in kc.stderr
    assert f'"{flags[1]}"' in kc.refusal(source.replace("f32", "f64"), a, a.T.copy(), flags=flags)


def test_a_product_with_a_recipe_stays_in_fp8(kc, rng):
    source = single_op("kc.gemm", [dynamic(2, "f32")] * 2, [dynamic(2, "f64")])
    a, b = normal(rng, "f32", 2, 64, 64)
    assert 0.01 < worst_error(kc.run(source, a, b, flags=["--scaling", "mxfp8"]), a @ b) < 0.1


@pytest.mark.parametrize("element", ["f16", pytest.param("bf16", marks=pytest.mark.quick("sm_90"))])
def test_attention(kc, rng, element):
    heads = f"tensor<?x?x?x32x{element}>"
    q, k, v = normal(rng, element, 3, 1, 2, 70, 32)
    got = kc.run(single_op("kc.attention", [heads] * 3, ["tensor<?x?x?x32xf32>"], "scale = 0.25"), q, k, v)
    assert worst_error(got, scipy.special.softmax(q @ k.swapaxes(2, 3) / 4, axis=3) @ v) < 1e-5


def test_a_stencil(kc):
    attributes = "offsets = [[0], [1]], weights = [3.0, 0.1]"
    source = single_op("kc.stencil", [dynamic(1, "f32")], [dynamic(1, "f64")], attributes)
    np.testing.assert_allclose(kc.run(source, np.array([BIG, 0, 1])), [3 * BIG, 0.1, 3], rtol=1e-15)


def test_norms(kc, rng):
    x, (gamma, beta) = normal(rng, "f32", 5, 70), normal(rng, "f32", 2, 70)
    rows, row, result = dynamic(2, "f32"), dynamic(1, "f32"), [dynamic(2, "f64")]
    got = kc.run(single_op("kc.softmax", [rows], result), 64 * x)
    np.testing.assert_allclose(got, scipy.special.softmax(64 * x, axis=1), rtol=1e-12)
    want = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * gamma + beta
    assert worst_error(kc.run(single_op("kc.layer_norm", [rows, row, row], result), x, gamma, beta), want) < 1e-14
    want = x / np.sqrt((x**2).mean(axis=1, keepdims=True) + 1e-5) * gamma
    assert worst_error(kc.run(single_op("kc.rms_norm", [rows, row], result), x, gamma), want) < 1e-14


@pytest.mark.parametrize("features", [(), (5,)])
@pytest.mark.parametrize("element", ["f32", "i1"])
def test_a_sparse_product(kc, rng, element, features):
    a = normal(rng, "f32", 9, 30) * (rng.random((9, 30)) < 0.5)
    x = normal(rng, "f32", 30, *features) * 2.0**125
    source = single_op("kc.spmm", [sparse(element), dynamic(x.ndim, "f32")], [dynamic(x.ndim, "f64")])
    want = (a if element == "f32" else a != 0) @ x
    assert worst_error(kc.run(source, scipy.sparse.csr_array(a), x, flags=["--check"]), want) < 1e-14


def test_sparse_scores_and_their_softmax(kc, rng):
    mask, (q, k) = rng.random((9, 9)) < 0.7, normal(rng, "f32", 2, 9, 16)
    pattern, nodes = scipy.sparse.csr_array(mask), dynamic(2, "f32")
    got = kc.run(single_op("kc.sddmm", [PATTERN, nodes, nodes], [sparse("f64")]), pattern, q, k)
    assert worst_error(got, q @ k.T * mask) < 1e-14
    scores = q[:, :9] * mask
    got = kc.run(single_op("kc.softmax", [sparse("f32")], [sparse("f64")]), scipy.sparse.csr_array(scores))
    assert worst_error(got, scipy.special.softmax(np.where(mask, scores, -np.inf), axis=1)) < 1e-14


def test_sparse_attention(kc, rng):
    mask, (q, k, v) = rng.random((9, 9)) < 0.7, normal(rng, "f32", 3, 9, 16)
    bias, nodes, sums = normal(rng, "f32", 9, 9), dynamic(2, "f32"), dynamic(1, "f32")
    source = single_op("kc.sparse_attention", [PATTERN, nodes, nodes, nodes, sums], [dynamic(2, "f64"), sums])
    out, lse = kc.run(source, scipy.sparse.csr_array(mask), q, k, v, bias[mask], results=2)
    scores = np.where(mask, q @ k.T + bias, -np.inf)
    assert worst_error(out, scipy.special.softmax(scores, axis=1) @ v) < 1e-13
    np.testing.assert_array_equal(lse, scipy.special.logsumexp(scores, axis=1).astype(np.float32))
