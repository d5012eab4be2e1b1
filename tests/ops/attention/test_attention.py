"""Dense attention: sizes, layouts, masks, sinks, lengths and FP8."""

import numpy as np
import pytest
from attention_reference import DECODE, ERRORS, PREFILL, SHORT_OF_KEYS, operands, reference
from runner import dynamic, normal, rounded, single_op, worst_error

# Only the weights are rounded here, each by at most 2^-4, and then the result.
FP8_ERROR = 0.05


def program(element, attributes="", sinks=False, lengths=False, query_lengths=False):
    extras = {"sinks": dynamic(1, "f32")} if sinks else {}
    extras |= {"query_lengths": dynamic(1, "i64")} if query_lengths else {}
    extras |= {"lengths": dynamic(1, "i32")} if lengths else {}
    names = ", ".join(f'"{name}"' for name in extras)
    attributes = ", ".join(filter(None, [attributes, names and f"with = [{names}]"]))
    x = dynamic(4, element)
    return single_op("kc.attention", [x, x, x, *extras.values()], [x], attributes)


@pytest.mark.parametrize("element", ERRORS)
@pytest.mark.parametrize("shape", [PREFILL, DECODE, SHORT_OF_KEYS])
def test_causal(kc, rng, element, shape):
    q, k, v = operands(rng, element, shape, batch=2)
    got = kc.run(program(element, "causal = true"), q, k, v)
    assert worst_error(got, reference(q, k, v, causal=True)) < ERRORS[element]


@pytest.mark.parametrize(("d", "dv"), [(1, 7), (33, 65), (128, 128), (192, 128), (256, 256)])
@pytest.mark.parametrize("queries", [2, 37])
def test_any_head_size(kc, rng, d, dv, queries):
    q, k, v = operands(rng, "f16", (2, 1, queries, 141, d, dv))
    assert worst_error(kc.run(program("f16"), q, k, v), reference(q, k, v)) < ERRORS["f16"]


@pytest.mark.parametrize("shape", [PREFILL, DECODE])
def test_sizes_that_the_program_fixes(kc, rng, shape):
    x = "tensor<?x?x?x64xbf16>"
    q, k, v = operands(rng, "bf16", shape)
    got = kc.run(single_op("kc.attention", [x] * 3, [x], "scale = -0.2"), q, k, v)
    assert worst_error(got, reference(q, k, v, scale=-0.2)) < ERRORS["bf16"]


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 1, 3, 2), (3, 1, 2, 0)])
@pytest.mark.parametrize("queries", [1, 45])
def test_operands_and_a_result_that_are_views(kc, rng, order, queries):
    """Each order is its own inverse."""
    x, perm = dynamic(4, "f16"), f"{{perm = {list(order)}}}"
    source = f"""func.func @main(%a: {x}, %b: {x}, %c: {x}) -> {x} {{
      %q = kc.transpose %a {perm} : ({x}) -> {x}
      %k = kc.transpose %b {perm} : ({x}) -> {x}
      %v = kc.transpose %c {perm} : ({x}) -> {x}
      %out = kc.attention %q, %k, %v : ({x}, {x}, {x}) -> {x}
      %turned = kc.transpose %out {perm} : ({x}) -> {x}
      return %turned : {x}
    }}"""
    q, k, v = operands(rng, "f16", (4, 2, queries, 77, 40, 40), batch=2)
    got = kc.run(source, *(each.transpose(order).copy() for each in (q, k, v)))
    assert worst_error(got.transpose(order), reference(q, k, v)) < ERRORS["f16"]


@pytest.mark.parametrize(("causal", "window"), [(True, 1), (True, 48), (False, 200)])
@pytest.mark.parametrize("shape", [(2, 1, 150, 420, 64, 64), DECODE, SHORT_OF_KEYS])
def test_a_window_with_sinks(kc, rng, causal, window, shape):
    q, k, v = operands(rng, "f16", shape)
    sinks = normal(rng, "f32", shape[0]) + 1
    sinks[0] = -np.inf
    got = kc.run(program("f16", f"causal = {str(causal).lower()}, window = {window}", sinks=True), q, k, v, sinks)
    assert worst_error(got, reference(q, k, v, causal, window, sinks)) < ERRORS["f16"]


def spoil_past(lengths, *tensors):
    for x in tensors:
        for batch, length in enumerate(lengths):
            x[batch, :, length:] = np.nan


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("shape", [(2, 1, 40, 200, 64, 64), DECODE])
def test_nothing_past_a_length_is_read(kc, rng, causal, shape):
    lengths = np.array([shape[3], 0, 1, 129])
    q, k, v = operands(rng, "bf16", shape, batch=4)
    spoil_past(lengths, k, v)
    got = kc.run(program("bf16", f"causal = {str(causal).lower()}", lengths=True), q, k, v, lengths)
    assert worst_error(got, reference(q, k, v, causal, lengths=lengths)) < ERRORS["bf16"]


@pytest.mark.parametrize(
    ("attributes", "causal", "window"),
    [
        pytest.param("causal = true", True, 0, marks=pytest.mark.quick("sm_90")),
        ("causal = true, window = 20", True, 20),
        ("window = 20", False, 20),
    ],
)
def test_padding_on_the_right_changes_no_real_token(kc, rng, attributes, causal, window):
    lengths = [150, 0, 5, 131]
    q, k, v = operands(rng, "f16", (2, 1, 150, 150, 64, 64), batch=4)
    spoil_past(lengths, q, k, v)
    got = kc.run(program("f16", attributes, lengths=True), q, k, v, np.array(lengths), flags=["--check"])
    for i, length in enumerate(lengths):
        want = reference(*(x[[i], :, :length] for x in (q, k, v)), causal, window)
        assert worst_error(got[[i], :, :length], want) < ERRORS["f16"]
        assert not (causal and got[i, :, length:].any())


@pytest.mark.parametrize(
    ("causal", "window", "shape"),
    [
        pytest.param(True, 0, (2, 1, 70, 300, 64, 64), marks=pytest.mark.quick("sm_100")),
        (True, 33, (2, 1, 70, 300, 64, 64)),
        (False, 0, (2, 1, 70, 300, 64, 64)),
        (True, 0, (4, 2, 4, 1100, 64, 64)),
    ],
)
def test_a_padded_chunk_ends_at_its_last_key(kc, rng, causal, window, shape):
    lengths, query_lengths = np.array([shape[3], 200, 129, 3]), np.array([1, 0, shape[2], 3])
    q, k, v = operands(rng, "f16", shape, batch=4)
    spoil_past(lengths, k, v)
    spoil_past(query_lengths, q)
    attributes = f"causal = {str(causal).lower()}" + f", window = {window}" * (window > 0)
    source = program("f16", attributes, lengths=True, query_lengths=True)
    got = kc.run(source, q, k, v, query_lengths, lengths, flags=["--check"])
    for i, (keys, queries) in enumerate(zip(lengths, query_lengths, strict=True)):
        want = reference(q[[i], :, :queries], k[[i], :, :keys], v[[i], :, :keys], causal, window)
        assert worst_error(got[[i], :, :queries], want) < ERRORS["f16"]
        assert not got[i, :, queries:].any()


def test_query_lengths_alone(kc, rng):
    q, k, v = operands(rng, "f16", (2, 1, 40, 70, 64, 64), batch=2)
    got = kc.run(program("f16", "causal = true", query_lengths=True), q, k, v, np.array([7, 40]))
    assert worst_error(got, reference(q, k, v, causal=True, query_lengths=[7, 40])) < ERRORS["f16"]


@pytest.mark.parametrize("query_lengths", [[], [np.array([30, 40])]])
def test_padded_queries_reach_no_scale(kc, rng, query_lengths):
    q, k, v = operands(rng, "bf16", (2, 1, 40, 40, 64, 64), batch=2)
    source = program("bf16", 'causal = true, scaling = "tensor"', lengths=True, query_lengths=bool(query_lengths))
    want = kc.run(source, q, k, v, *query_lengths, np.array([30, 9]))
    q[0, :, 30:] = q[1, :, 9:] = 1e20
    np.testing.assert_array_equal(kc.run(source, q, k, v, *query_lengths, np.array([30, 9])), want)


@pytest.mark.parametrize("length", [-1, 71, 1 << 32])
def test_a_query_length_out_of_range_is_an_error(kc, rng, length):
    q, k, v = operands(rng, "bf16", SHORT_OF_KEYS, batch=2)
    message = kc.refusal(program("bf16", query_lengths=True), q, k, v, np.array([70, length]))
    assert "query length 1 is negative, or more than the queries" in message


@pytest.mark.parametrize("length", [-1, 34])
def test_a_length_out_of_range_is_an_error(kc, rng, length):
    q, k, v = operands(rng, "bf16", SHORT_OF_KEYS, batch=2)
    message = kc.refusal(program("bf16", "causal = true", lengths=True), q, k, v, np.array([33, length]))
    assert "length 1 is negative, or more than the keys" in message


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 5), (2, 0, 5), (2, 3, 0), (1, 40, 0)])
def test_an_empty_axis(kc, rng, batch, queries, keys):
    got = kc.run(program("f16"), *operands(rng, "f16", (2, 1, queries, keys, 32, 32), batch))
    assert got.shape == (batch, 2, queries, 32)
    assert not got.any()


@pytest.mark.parametrize("shape", [PREFILL, DECODE])
@pytest.mark.parametrize("offset", [-300, 300])
def test_scores_far_from_zero_that_keep_rising(kc, rng, shape, offset):
    q, k, v = operands(rng, "f16", shape)
    q[..., 0], k[..., 0] = 8, rounded(offset + np.linspace(0, 40, shape[3]), "f16")
    assert worst_error(kc.run(program("f16"), q, k, v), reference(q, k, v)) < ERRORS["f16"]


@pytest.mark.parametrize("queries", [3, 90])
def test_a_nan_reaches_only_its_results(kc, rng, queries):
    q, k, v = operands(rng, "f16", (3, 3, queries, 100, 64, 64))
    q[0, 0, 1, 63] = k[0, 1, 99, 0] = v[0, 2, 0, 5] = np.nan
    got, want = kc.run(program("f16", "causal = true"), q, k, v), reference(q, k, v, causal=True)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < ERRORS["f16"]


@pytest.mark.parametrize(
    ("element", "causal", "window", "shape"),
    [
        pytest.param("f16", True, 0, (2, 1, 70, 150, 40, 40), marks=pytest.mark.quick("sm_80", "sm_90", "sm_100")),
        ("bf16", True, 9, (1, 1, 140, 150, 32, 256)),
        ("f32", False, 9, (1, 1, 70, 150, 16, 160)),
        ("f32", True, 0, (2, 1, 4, 1100, 16, 160)),
        ("f16", True, 3, (2, 1, 4, 1100, 64, 64)),
    ],
)
def test_a_hidden_row_of_v_reaches_nobody(kc, rng, each_path, element, causal, window, shape):
    q, k, v = operands(rng, element, shape)
    v[0, 0, -2, 1::2], v[0, 0, -3, -2] = np.nan, np.inf
    if window:
        v[0, 0, -shape[2] - 2, ::4] = -np.inf
    attributes = f"causal = {str(causal).lower()}" + f", window = {window}" * (window > 0)
    got, want = kc.run(program(element, attributes), q, k, v), reference(q, k, v, causal, window)
    np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))
    assert worst_error(*(np.where(np.isfinite(x), x, 0) for x in (got, want))) < ERRORS[element]


def test_a_row_with_nothing_to_attend_to_is_zero_beside_a_nan(kc, rng):
    q, k, v = operands(rng, "f16", SHORT_OF_KEYS)
    v[:, :, 0] = np.nan
    assert not kc.run(program("f16", "causal = true"), q, k, v)[:, :, : 70 - 33].any()


def exact_in_fp8(rng, like, axis, varied):
    """Values that every recipe quantises without error, since each run of 32 along the axis starts with 7 times a
    power of two. With `varied`, that power differs from line to line."""
    x = np.moveaxis(rng.integers(-4, 5, like.shape).astype(np.float64), axis, -1)
    x[..., ::32] = 7 * rng.choice([-1, 1], x[..., ::32].shape)
    powers = 2.0 ** rng.integers(-1, 2, (*x.shape[:-1], 1)) if varied else 1
    return np.moveaxis(x * powers / 4, -1, axis).copy()


@pytest.mark.parametrize("scaling", ["tensor", "block", "mxfp8"])
@pytest.mark.parametrize("shape", [(2, 1, 70, 300, 160, 72), (4, 2, 1, 1100, 128, 128)])
def test_fp8_rounds_only_the_weights_of_operands_that_it_holds(kc, rng, scaling, shape):
    lengths = np.array([shape[3], 131])
    likes = operands(rng, "bf16", shape, batch=2)
    q, k, v = (exact_in_fp8(rng, x, axis, scaling != "tensor") for x, axis in zip(likes, [3, 3, 2], strict=True))
    spoil_past(lengths, k, v)
    got = kc.run(program("bf16", f'causal = true, scaling = "{scaling}"', lengths=True), q, k, v, lengths)
    assert 0.01 < worst_error(got, reference(q, k, v, causal=True, lengths=lengths)) < FP8_ERROR


@pytest.mark.parametrize("scaling", ["tensor", "block", "mxfp8"])
def test_in_fp8_a_hidden_nan_reaches_only_those_who_see_its_mx_block(kc, rng, scaling):
    likes = operands(rng, "bf16", (1, 1, 200, 200, 160, 72))
    q, k, v = (exact_in_fp8(rng, x, axis, scaling != "tensor") for x, axis in zip(likes, [3, 3, 2], strict=True))
    v[0, 0, slice(64, 96) if scaling == "mxfp8" else 70] = np.nan
    want = reference(q, k, v, causal=True, window=41)
    got = kc.run(program("bf16", f'causal = true, window = 41, scaling = "{scaling}"'), q, k, v)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < FP8_ERROR
