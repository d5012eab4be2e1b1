"""Formulas on attention's scores: a soft cap, ALiBi, and any element-wise work that a program writes out."""

import numpy as np
import pytest
import scipy.special
from attention_reference import DECODE, ERRORS, PREFILL, attend, operands, reference
from runner import dynamic, normal, rounded, worst_error


@pytest.mark.parametrize("element", ERRORS)
@pytest.mark.parametrize("shape", [PREFILL, DECODE])
def test_a_soft_cap(kc, rng, element, shape):
    q, k, v = operands(rng, element, shape)
    got = attend(kc, element, q, k, v, softcap=1.5, scale=0.3, causal=True)
    assert worst_error(got, reference(q, k, v, softcap=1.5, scale=0.3, causal=True)) < ERRORS[element]


ALIBI = """
!x = tensor<?x?x?x?xf16>
!plane = tensor<?x?xf32>
!bias = tensor<?x?x?xf32>
func.func @main(%q: !x, %k: !x, %v: !x, %slopes: tensor<?x1x1xf32>) -> !x {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %heads = tensor.dim %q, %c1 : !x
  %queries = tensor.dim %q, %c2 : !x
  %keys = tensor.dim %k, %c2 : !x
  %query = kc.iota %queries, %keys {axis = 0} : (index, index) -> !plane
  %key = kc.iota %queries, %keys {axis = 1} : (index, index) -> !plane
  %ahead = arith.subf %key, %query : !plane
  %distance = math.absf %ahead : !plane
  %distances = kc.broadcast %distance, %heads, %queries, %keys : (!plane, index, index, index) -> !bias
  %each = kc.broadcast %slopes, %distances : (tensor<?x1x1xf32>, !bias) -> !bias
  %bias = arith.mulf %distances, %each : !bias
  %out = kc.attention %q, %k, %v, %bias {with = ["bias"]} : (!x, !x, !x, !bias) -> !x
  return %out : !x
}"""


@pytest.mark.parametrize(
    "shape", [pytest.param((4, 2, 150, 300, 64, 64), marks=pytest.mark.quick("sm_90")), DECODE]
)
def test_alibi_is_computed_for_each_score(kc, rng, shape):
    q, k, v = operands(rng, "f16", shape, batch=2)
    slopes = -(0.25 ** np.arange(1, 5))[:, None, None]
    bias = slopes * np.abs(np.arange(shape[3]) - np.arange(shape[2])[:, None])
    assert worst_error(kc.run(ALIBI, q, k, v, slopes), reference(q, k, v, bias=bias)) < ERRORS["f16"]
    attention = next(line for line in kc.emit(ALIBI, "ir", "cpu").splitlines() if "kcl.fused_attention" in line)
    assert "absf" in attention
    assert "with = []" in attention


def written_out(element, work, size="64"):
    """`work` makes %scores of %s and %term."""
    x, s = f"tensor<?x?x?x{size}x{element}>", dynamic(4, element)
    return f"""
    !s = {s}
    func.func @main(%q: {x}, %k: {x}, %v: {x}, %given: !s) -> {x} {{
      %s = kc.gemm %q, %k {{trans_b = true, alpha = 0.125}} : ({x}, {x}) -> !s
      %term = kc.broadcast %given, %s : (!s, !s) -> !s
      {work}
      %p = kc.softmax %scores : (!s) -> !s
      %out = kc.gemm %p, %v : (!s, {x}) -> {x}
      return %out : {x}
    }}"""


@pytest.mark.parametrize("element", ["f32", pytest.param("bf16", marks=pytest.mark.quick("sm_100"))])
def test_any_work_on_the_scores(kc, rng, element):
    work = """%sine = math.sin %s : !s
              %product = arith.mulf %sine, %term : !s
              %scores = arith.maximumf %product, %s : !s"""
    q, k, v = operands(rng, element, (2, 2, 70, 150, 64, 64), batch=2)
    term = normal(rng, element, 2, 1, 70, 1)
    got = kc.run(written_out(element, work), q, k, v, term, flags=["--check"])
    assert kc.steps("op") == ["attention"]
    s = q @ k.swapaxes(2, 3) / 8
    want = scipy.special.softmax(np.maximum(np.sin(s) * term, s), axis=3) @ v
    assert worst_error(got, want) < 2 * ERRORS[element]


def test_a_sum_in_16_bits_keeps_its_rounding(kc, rng):
    """The lowest f16 swallows a score, so a row of it has even weights."""
    q, k, v = operands(rng, "f16", (1, 1, 20, 50, 64, 64))
    bias = rounded(np.full((1, 1, 1, 50), -65504), "f16")
    got = kc.run(written_out("f16", "%scores = arith.addf %s, %term : !s"), q, k, v, bias)
    assert kc.steps("op") == ["attention"]
    assert worst_error(got, reference(0 * q, k, v)) < ERRORS["f16"]


@pytest.mark.parametrize(("size", "is_fused"), [(256, True), (257, False)])
def test_a_head_size_that_the_call_decides(kc, rng, size, is_fused):
    q, k, v = operands(rng, "f32", (2, 2, 9, 30, size, size))
    bias = normal(rng, "f32", 1, 2, 1, 30)
    got = kc.run(written_out("f32", "%scores = arith.addf %s, %term : !s", "?"), q, k, v, bias)
    assert ("attention" in kc.steps("op")) == is_fused
    assert worst_error(got, reference(q, k, v, scale=0.125, bias=bias)) < ERRORS["f32"]


@pytest.mark.only("cpu")
def test_products_with_four_bit_weights_stay(kc):
    source = """
    !x = tensor<64x64xf32>
    func.func @main(%x: !x, %first: !x, %second: !x) -> !x {
      %s = kc.gemm %x, %first {trans_b = true, scaling = "mxfp4"} : (!x, !x) -> !x
      %p = kc.softmax %s : (!x) -> !x
      %out = kc.gemm %p, %second {trans_b = true, scaling = "mxfp4"} : (!x, !x) -> !x
      return %out : !x
    }"""
    assert kc.emit(source, "ir", "cpu").count("kcl.fp4_quantizer") == 2


def test_the_pieces_keep_their_size_rules(kc, rng):
    q, k, v = operands(rng, "f32", (2, 2, 9, 30, 64, 64))
    source = written_out("f32", "%scores = arith.addf %s, %term : !s")
    assert "kc.gemm: inner sizes differ" in kc.refusal(source, q, k, v[:, :, 1:].copy(), np.zeros((1, 1, 1, 1)))
    assert "kc.broadcast: along its axis 3" in kc.refusal(source, q, k, v, np.zeros((1, 1, 1, 2)))
