"""Attention on keys and values that come from a kc.dequantize."""

import re

import numpy as np
import pytest
from gpu import BACKEND, SIMULATED
from runner import DTYPES, dynamic, normal, rounded, worst_error
from test_attention import ERRORS, reference

E4M3, E5M2 = "f8E4M3FN", "f8E5M2"
ONE_SCALE, BY_HEAD, BY_TOKEN = [0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 0]
EARLY_AND_SHUFFLED = {"PTXSIM_COMPLETION": "early", "PTXSIM_SEED": "7"}
SCALES = dynamic(4, "f32")


def program(
    element="bf16", stored=E4M3, block=BY_TOKEN, attributes="", size="?", lengths=False, result=None, queries="?"
):
    wide, narrow = (f"tensor<?x?x?x{size}x{each}>" for each in (element, stored))
    query, out = (f"tensor<?x?x{queries}x{size}x{each}>" for each in (element, result or element))
    operand, its_type = (", %lengths", "tensor<?xi32>") if lengths else ("", "")
    attributes = ", ".join(filter(None, [attributes, 'with = ["lengths"]' * lengths]))
    return f"""func.func @main(%q: {query}, %k8: {narrow}, %v8: {narrow}, %ks: {SCALES}, %vs: {SCALES}
                               {operand}{": " * lengths}{its_type}) -> {out} {{
      %k = kc.dequantize %k8, %ks {{block = {block}}} : ({narrow}, {SCALES}) -> {wide}
      %v = kc.dequantize %v8, %vs {{block = {block}}} : ({narrow}, {SCALES}) -> {wide}
      %o = kc.attention %q, %k, %v{operand} {{{attributes}}}
          : ({query}, {wide}, {wide}{", " * lengths}{its_type}) -> {out}
      return %o : {out}
    }}"""


def operands(rng, shape, element="bf16", stored=E4M3, block=BY_TOKEN, batch=2):
    """q, the data of k and v, and their scales."""
    heads, key_heads, queries, keys, d, dv = shape
    data = [normal(rng, stored, batch, key_heads, keys, size) for size in (d, dv)]
    blocks = [size if side == 1 else 1 for size, side in zip(data[0].shape, block, strict=True)]
    scales = [rounded(rng.uniform(0.4, 1.6, blocks), "f32") for _ in data]
    return [normal(rng, element, batch, heads, queries, d), *data, *scales]


def attended(q, k, v, k_scales, v_scales, **options):
    return reference(q, k * k_scales, v * v_scales, **options)


def assert_read_in_place(kc):
    assert kc.steps("op") == ["attention"]
    assert "expanded" not in kc.stderr
    assert BACKEND == "cpu" or kc.steps("kernel")[0].startswith("attention_cache<")


@pytest.mark.quick("sm_80", "sm_90")
def test_decoding_reads_each_byte_once_and_nothing_past_a_length(kc, rng):
    q, k, v, k_scales, v_scales = given = operands(rng, (8, 2, 1, 1100, 128, 128))
    lengths = np.array([1037, 70])
    want = attended(*given, lengths=lengths)
    for x in (k, v, k_scales, v_scales):
        x[0, :, 1037:] = x[1, :, 70:] = np.nan
    source = program(size=128, lengths=True, queries=1)
    got, kernels = kc.counting(lambda: kc.run(source, *given, lengths))
    assert worst_error(got, want) < ERRORS["bf16"]
    assert_read_in_place(kc)
    assert kc.report["workspace_bytes"] < k.size or BACKEND == "cpu"
    if SIMULATED:
        (counters,) = (each for name, each in kernels.items() if "attention_cache" in name)
        assert 1 <= counters["global_load_bytes"] / (2 * lengths.sum() * 2 * 128) < 1.2
        assert not any(counters["shared_bank_conflicts"].values())
    kc.environment = EARLY_AND_SHUFFLED
    np.testing.assert_array_equal(kc.run(source, *given, lengths), got)


@pytest.mark.parametrize(("element", "stored"), [("bf16", E4M3), ("f16", E5M2)])
@pytest.mark.parametrize(
    "shape",
    [(4, 2, 1, 600, 64, 64), (3, 1, 7, 150, 33, 65), (6, 2, 14, 300, 128, 128), (2, 1, 64, 200, 192, 256)],
    ids=["one strip", "two strips of unaligned rows", "three strips", "two items of the largest heads"],
)
def test_rows_and_head_sizes(kc, rng, element, stored, shape):
    given = operands(rng, shape, element, stored)
    got = kc.run(program(element, stored, attributes="causal = true, window = 140"), *given)
    assert worst_error(got, attended(*given, causal=True, window=140)) < ERRORS[element]
    assert_read_in_place(kc)


@pytest.mark.parametrize("block", [ONE_SCALE, BY_HEAD, [1, 1, 1, 128]])
def test_scales_that_rows_share(kc, rng, block):
    given = operands(rng, (4, 2, 2, 90, 128, 128), block=[*block[:3], 0])
    assert worst_error(kc.run(program(block=block, size=128), *given), attended(*given)) < ERRORS["bf16"]
    assert_read_in_place(kc)


def test_f16_keeps_its_accuracy_under_small_scales(kc, rng):
    """A weight times a scale is far below the range of f16."""
    q, k, v, k_scales, v_scales = operands(rng, (2, 1, 1, 500, 64, 64), "f16", E5M2)
    given = [q, k, v * 2.0**12, k_scales, v_scales * 2.0**-16]
    got = kc.run(program("f16", E5M2, attributes="causal = true, window = 140"), *given)
    assert worst_error(got, attended(*given, causal=True, window=140)) < ERRORS["f16"]


@pytest.mark.quick("sm_90")
def test_an_infinite_value_stays_infinite(kc, rng):
    q, k, v, k_scales, v_scales = operands(rng, (4, 2, 1, 100, 64, 64), "f16", E5M2)
    v[0, 0, 37, 5], v[1, 1, 99, 63] = np.inf, -np.inf
    # As bits, since narrowing a float saturates.
    bits = v.astype(DTYPES[E5M2]).view(np.uint8)
    got = kc.run(program("f16", E5M2, size=64, queries=1), q, k, bits, k_scales, v_scales)
    assert_read_in_place(kc)
    want = np.zeros(got.shape)
    want[0, :2, 0, 5], want[1, 2:, 0, 63] = np.inf, -np.inf
    np.testing.assert_array_equal(np.where(np.isfinite(got), 0, got), want)


def test_a_nan_reaches_only_the_queries_that_see_its_key(kc, rng):
    q, k, v, k_scales, v_scales = given = operands(rng, (8, 4, 5, 40, 64, 64), batch=1)
    k[0, 0, 38, 3] = v[0, 1, 37, 5] = k_scales[0, 2, 39] = v_scales[0, 3, 36] = np.nan
    got = kc.run(program(attributes="causal = true, window = 140"), *given)
    want = attended(*given, causal=True)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < ERRORS["bf16"]


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 1, 9), (2, 0, 9), (2, 1, 0)])
def test_an_empty_axis(kc, rng, batch, queries, keys):
    got = kc.run(program(size=128), *operands(rng, (2, 1, queries, keys, 128, 128), batch=batch))
    np.testing.assert_array_equal(got, np.zeros((batch, 2, queries, 128)))
    assert got.shape == (batch, 2, queries, 128)


def test_many_rows_expand_the_cache_once(kc, rng):
    given = operands(rng, (3, 1, 43, 60, 128, 128), batch=1)
    assert worst_error(kc.run(program(size=128), *given), attended(*given)) < ERRORS["bf16"]
    assert kc.steps("op") == ["dequantize", "dequantize", "attention"]


@pytest.mark.parametrize("queries", [2, 70])
def test_a_recipe_applies_only_to_an_expanded_cache(kc, rng, queries):
    given = operands(rng, (2, 1, queries, 90, 128, 128))
    got = kc.run(program(attributes='scaling = "tensor"', size=128, result="f32"), *given, flags=["--check"])
    assert kc.steps("scaling") == (["none"] if queries == 2 else ["tensor"])
    assert worst_error(got, attended(*given)) < (ERRORS["bf16"] if queries == 2 else 0.25)


def through_views(views, rank, block):
    """`views` lead from %w, of that rank, to %x. One cache serves as both k and v."""
    narrow, wide, scales, heads = (
        dynamic(rank, E4M3),
        dynamic(rank, "bf16"),
        dynamic(rank, "f32"),
        dynamic(4, "bf16"),
    )
    return f"""!w = {wide}
    !h = {heads}
    func.func @main(%q: !h, %data: {narrow}, %scales: {scales}, %count: index) -> !h {{
      %w = kc.dequantize %data, %scales {{block = {block}}} : ({narrow}, {scales}) -> !w
      {views}
      %o = kc.attention %q, %x, %x : (!h, !h, !h) -> !h
      return %o : !h
    }}"""


LAYER_OF_A_CACHE = """
  %layer = tensor.extract_slice %w[1, 0, 3, 0, 0] [1, 2, %count, 3, 64] [1, 1, 2, 1, 1]
      : !w to tensor<2x?x3x64xbf16>
  %loose = tensor.cast %layer : tensor<2x?x3x64xbf16> to !h
  %x = kc.transpose %loose {perm = [0, 2, 1, 3]} : (!h) -> !h"""
SPLIT_INTO_HEADS = """
  %split = kc.reshape %w : (!w) -> tensor<2x?x3x64xbf16>
  %x = kc.transpose %split {perm = [0, 2, 1, 3]} : (tensor<2x?x3x64xbf16>) -> !h"""


@pytest.mark.parametrize("block", [[0] * 5, [1, 0, 0, 1, 0], [1, 1, 1, 1, 0]])
def test_slices_and_transposes_of_a_cache(kc, rng, block):
    q, data = normal(rng, "bf16", 2, 6, 1, 64), normal(rng, E4M3, 3, 2, 90, 3, 64)
    scales = rounded(rng.uniform(0.4, 1.6, np.where(block, data.shape, 1)), "f32")
    x = (data * scales)[1, :, 3:83:2].transpose(0, 2, 1, 3)
    got = kc.run(through_views(LAYER_OF_A_CACHE, 5, block), q, data, scales, 40)
    assert worst_error(got, reference(q, x, x)) < ERRORS["bf16"]
    assert_read_in_place(kc)


@pytest.mark.parametrize("block", [[0, 0, 0], [1, 1, 0]])
def test_only_a_single_scale_passes_a_reshape(kc, rng, block):
    q, data = normal(rng, "bf16", 2, 6, 1, 64), normal(rng, E4M3, 2, 50, 192)
    scales = rounded(rng.uniform(0.4, 1.6, np.where(block, data.shape, 1)), "f32")
    x = (data * scales).reshape(2, 50, 3, 64).transpose(0, 2, 1, 3)
    got = kc.run(through_views(SPLIT_INTO_HEADS, 3, block), q, data, scales, 0)
    assert worst_error(got, reference(q, x, x)) < ERRORS["bf16"]
    if any(block):
        assert re.search("kc.attention: k and v are expanded first: .* only a single scale", kc.stderr)
    else:
        assert_read_in_place(kc)


def test_a_cache_whose_keys_are_contiguous(kc, rng):
    q, data, scales = normal(rng, "bf16", 1, 2, 1, 64), normal(rng, E4M3, 1, 2, 64, 150), np.full([1] * 4, 0.75)
    views = "%x = kc.transpose %w {perm = [0, 1, 3, 2]} : (!w) -> !h"
    x = 0.75 * data.transpose(0, 1, 3, 2)
    got = kc.run(through_views(views, 4, ONE_SCALE), q, data, scales, 0)
    assert worst_error(got, reference(q, x, x)) < ERRORS["bf16"]
    assert_read_in_place(kc)


@pytest.mark.parametrize("place", ["first", "between", "last"])
def test_an_update_of_the_cache_stays_in_place(kc, rng, place):
    token = f"tensor<1x2x1x64x{E4M3}>"
    lines = [
        f"%x = kc.dequantize {'%updated' if place == 'first' else '%data'}, %scale {{block = {ONE_SCALE}}}"
        f" : (!c, {SCALES}) -> !h",
        "%o = kc.attention %q, %x, %x : (!h, !h, !h) -> !h",
    ]
    update = (
        f"%updated = tensor.insert_slice %new into %data[0, 0, 3, 0] [1, 2, 1, 64] [1, 1, 1, 1] : {token} into !c"
    )
    lines.insert(["first", "between", "last"].index(place), update)
    body = "\n".join(lines)
    source = f"""!c = {dynamic(4, E4M3)}
    !h = {dynamic(4, "bf16")}
    func.func @main(%q: !h, %data: !c, %scale: {SCALES}, %new: {token}) -> (!h, !c {{kc.alias = 1}}) {{
      {body}
      return %o, %updated : !h, !c
    }}"""
    q, data, new = normal(rng, "bf16", 1, 4, 1, 64), normal(rng, E4M3, 1, 2, 9, 64), normal(rng, E4M3, 1, 2, 1, 64)
    updated = np.concatenate([data[:, :, :3], new, data[:, :, 4:]], axis=2)
    got, cache = kc.run(source, q, data, np.full([1] * 4, 0.5), new, results=2)
    x = 0.5 * (updated if place == "first" else data)
    assert worst_error(got, reference(q, x, x)) < ERRORS["bf16"]
    np.testing.assert_array_equal(cache, updated)
    assert kc.steps("op").count("copy") == 1
    assert ("dequantize" in kc.steps("op")) == ("their data is updated" in kc.stderr) == (place == "between")


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize(("element", "stored"), [("bf16", E5M2), ("f16", E4M3), ("f16", E5M2)])
def test_no_kernel_spills(kc, element, stored):
    kc.assert_nothing_spills(program(element, stored, queries=1))
