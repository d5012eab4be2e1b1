"""Attention with a bias or a mask, and with either causal alignment."""

import numpy as np
import pytest
from attention_reference import (
    DECODE,
    ERRORS,
    PREFILL,
    SHORT_OF_KEYS,
    attend,
    attention_program,
    operands,
    reference,
)
from runner import dynamic, normal, worst_error


@pytest.mark.parametrize("bias_element", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("shape", [PREFILL, DECODE])
def test_a_bias_of_each_type(kc, rng, bias_element, shape):
    q, k, v = operands(rng, "f16", shape, batch=2)
    bias = 2 * normal(rng, bias_element, 2, shape[0], *shape[2:4])
    bias[rng.random(bias.shape) < 0.2] = -np.inf
    got = attend(kc, "f16", q, k, v, bias=bias, bias_element=bias_element)
    assert worst_error(got, reference(q, k, v, bias=bias)) < ERRORS["f16"]


@pytest.mark.parametrize("axes", ["", "k", "q1", "qk", "h1k", "b11k", "b1qk", "1hq1"])
@pytest.mark.parametrize("is_mask", [False, True])
def test_a_bias_is_broadcast(kc, rng, axes, is_mask):
    q, k, v = operands(rng, "f32", (6, 2, 29, 75, 16, 24), batch=2)
    bias = np.asarray(normal(rng, "f32", *({"b": 2, "h": 6, "q": 29, "k": 75, "1": 1}[axis] for axis in axes)))
    bias = np.asarray(bias > -0.5) if is_mask else bias
    assert worst_error(attend(kc, "f32", q, k, v, bias=bias), reference(q, k, v, bias=bias)) < ERRORS["f32"]


@pytest.mark.parametrize("element", ["bf16", "i1"])
def test_a_bias_whose_keys_are_not_contiguous(kc, rng, element):
    x, bias_type = dynamic(4, "bf16"), dynamic(3, element)
    source = f"""func.func @main(%q: {x}, %k: {x}, %v: {x}, %given: {bias_type}) -> {x} {{
      %bias = kc.transpose %given {{perm = [2, 0, 1]}} : ({bias_type}) -> {bias_type}
      %out = kc.attention %q, %k, %v, %bias {{with = ["bias"]}} : ({x}, {x}, {x}, {bias_type}) -> {x}
      return %out : {x}
    }}"""
    q, k, v = operands(rng, "bf16", (3, 3, 40, 70, 32, 32))
    bias = normal(rng, "bf16", 40, 70, 3)
    bias = bias > 0 if element == "i1" else bias
    assert (
        worst_error(kc.run(source, q, k, v, bias), reference(q, k, v, bias=bias.transpose(2, 0, 1)))
        < ERRORS["bf16"]
    )


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("is_mask", [False, True])
@pytest.mark.parametrize(
    "shape", [pytest.param((2, 1, 70, 700, 64, 64), marks=pytest.mark.quick("sm_90")), DECODE], ids=str
)
def test_hidden_keys_reach_no_result(kc, rng, is_mask, shape):
    """Whole blocks are hidden at both ends and in the middle, and so are single keys and a whole row."""
    q, k, v = operands(rng, "bf16", shape, batch=2)
    keys = np.arange(shape[3])
    hidden = (keys < 45) | ((keys > 250) & (keys < 520)) | (keys > 650) | (keys % 17 == 0)
    k[:, :, hidden], v[:, :, hidden] = np.nan, np.inf
    seen = ~hidden & (rng.random((2, 1, *shape[2:4])) < 0.8)
    seen[1, 0, -1] = False
    got = attend(kc, "bf16", q, k, v, bias=seen if is_mask else np.where(seen, 0, -np.inf))
    assert not got[1, :, -1].any()
    assert worst_error(got, reference(q, k, v, bias=seen)) < ERRORS["bf16"]


@pytest.mark.parametrize("shape", [SHORT_OF_KEYS, DECODE])
def test_the_lowest_finite_bias_hides_nothing(kc, rng, shape):
    q, k, v = operands(rng, "f16", shape, batch=2)
    bias = np.full((2, 1, 1, shape[3]), np.finfo(np.float32).min, float)
    bias[0, :, :, :20] = 0
    got = attend(kc, "f16", q, k, v, bias=bias, flags=["--check"])
    assert worst_error(got[:1], reference(q[:1], k[:1, :, :20], v[:1, :, :20])) < ERRORS["f16"]
    assert worst_error(got[1:], reference(0 * q[1:], k[1:], v[1:])) < ERRORS["f16"]


def test_a_nan_in_the_bias_spoils_only_its_row(kc, rng):
    q, k, v = operands(rng, "f32", (1, 1, 20, 90, 8, 8))
    bias = np.full((20, 90), -np.inf)
    bias[:, :4], bias[7, 80] = 0, np.nan
    assert np.flatnonzero(np.isnan(attend(kc, "f32", q, k, v, bias=bias)).any(axis=3)).tolist() == [7]


@pytest.mark.parametrize("options", [{"causal": True}, {"causal": True, "window": 20}, {"window": 20}], ids=str)
@pytest.mark.parametrize("shape", [PREFILL, SHORT_OF_KEYS, (4, 2, 2, 1100, 64, 64)], ids=str)
def test_alignment_to_the_first_key(kc, rng, options, shape):
    q, k, v = operands(rng, "f16", shape)
    got = attend(kc, "f16", q, k, v, align="first", **options)
    assert worst_error(got, reference(q, k, v, align="first", **options)) < ERRORS["f16"]


@pytest.mark.parametrize("align", ["first", "last"])
def test_a_bias_with_every_other_option(kc, rng, align):
    q, k, v = operands(rng, "f16", (4, 2, 50, 200, 32, 32), batch=3)
    options = {
        "causal": True,
        "window": 90,
        "align": align,
        "softcap": 2.0,
        "bias": normal(rng, "f32", 4, 50, 200),
        "sinks": normal(rng, "f32", 4),
        "lengths": np.array([200, 31, 120]),
        "query_lengths": np.array([50, 40, 3]),
    }
    got = attend(kc, "f16", q, k, v, flags=["--check"], **options)
    assert worst_error(got, reference(q, k, v, **options)) < ERRORS["f16"]


@pytest.mark.parametrize("scaling", ["tensor", "block", "mxfp8"])
def test_a_recipe_takes_a_mask_and_a_cap(kc, rng, scaling):
    q, k, v = operands(rng, "bf16", PREFILL)
    options = {"bias": rng.random(PREFILL[2:4]) < 0.5, "softcap": 1.5, "causal": True, "align": "first"}
    got = attend(kc, "bf16", q, k, v, flags=["--scaling", scaling, "--check"], **options)
    assert scaling in kc.steps("scaling")
    assert 0.01 < worst_error(got.ravel(), reference(q, k, v, **options).ravel()) < 0.08


def test_a_bias_that_does_not_fit_is_refused(kc, rng):
    source, bias = attention_program("f32", bias=np.zeros((3, 5)))
    error = kc.refusal(source, *operands(rng, "f32", (1, 1, 4, 5, 8, 8)), bias)
    assert "along the queries, the bias has size 3, which can't be broadcast to 4" in error
