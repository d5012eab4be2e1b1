"""Attention on packed sequences, and on a paged cache."""

import numpy as np
import pytest
from attention_reference import ERRORS, attend, attention_program, reference
from runner import ROOT, dynamic, normal, rounded, worst_error


def offsets_of(counts, first=0):
    return first + np.cumsum([0, *counts])


def paged(rng, element, lengths, page_size, heads=2, size=64):
    """k, v and a table. Pages are in no order, and whatever no sequence holds is NaN or has no number."""
    counts = -(-np.asarray(lengths) // page_size)
    pages = iter(rng.permutation(counts.sum() + 3))
    k, v = np.full((2, counts.sum() + 3, heads, page_size, size), np.nan)
    table = np.full((len(lengths), counts.max() + 1), -1)
    for sequence, length in enumerate(lengths):
        for index in range(counts[sequence]):
            page = table[sequence, index] = next(pages)
            rows = min(page_size, length - index * page_size)
            k[page, :, :rows], v[page, :, :rows] = normal(rng, element, 2, heads, rows, size)
    return k, v, table


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"causal": True}, marks=pytest.mark.quick("sm_90")),
        {"causal": True, "align": "first", "window": 9},
    ],
    ids=str,
)
def test_packed_sequences(kc, rng, options):
    """The rows before the first sequence and after the last give zeros."""
    queries, keys = offsets_of([5, 0, 140, 1, 33, 7], first=2), offsets_of([70, 9, 140, 300, 12, 0], first=3)
    q, (k, v) = normal(rng, "bf16", 1, 4, queries[-1] + 5, 64), normal(rng, "bf16", 2, 1, 2, keys[-1] + 4, 64)
    for x in (k, v):
        x[:, :, :3] = x[:, :, keys[-1] :] = x[:, :, keys[1] : keys[2]] = np.nan
    options = options | {"query_offsets": queries, "key_offsets": keys}
    assert worst_error(attend(kc, "bf16", q, k, v, **options), reference(q, k, v, **options)) < ERRORS["bf16"]


@pytest.mark.parametrize("packed", ["query_offsets", "key_offsets", "both"])
def test_packed_sequences_with_every_other_option(kc, rng, packed):
    options = {"query_offsets": offsets_of([20, 3, 17]), "key_offsets": offsets_of([20, 50, 30])}
    options = options if packed == "both" else {packed: options[packed]}
    q = normal(rng, "f32", 1 if "query_offsets" in options else 3, 4, 40, 16)
    k, v = normal(rng, "f32", 2, 1 if "key_offsets" in options else 3, 2, 100, 16)
    options |= {
        "causal": True,
        "window": 25,
        "softcap": 2.0,
        "bias": normal(rng, "f32", len(q), 4, 40, 100),
        "sinks": normal(rng, "f32", 4),
        "lengths": np.array([11, 50, 29]),
        "query_lengths": np.array([20, 2, 17]),
    }
    got = attend(kc, "f32", q, k, v, flags=["--check"], **options)
    assert worst_error(got, reference(q, k, v, **options)) < ERRORS["f32"]


@pytest.mark.parametrize("page_size", [1, pytest.param(16, marks=pytest.mark.quick("sm_90")), 50, 512])
@pytest.mark.parametrize("queries", [1, 40])
def test_a_paged_cache(kc, rng, page_size, queries):
    lengths = np.array([1100 if queries == 1 else 300, 0, 41, 128])
    k, v, table = paged(rng, "f16", lengths, page_size)
    q = normal(rng, "f16", 4, 4, queries, 64)
    options = {"causal": True, "lengths": lengths, "page_table": table}
    assert worst_error(attend(kc, "f16", q, k, v, **options), reference(q, k, v, **options)) < ERRORS["f16"]


@pytest.mark.parametrize("counts", [[1, 2, 1], [1, 70, 5]], ids=str)
def test_packed_queries_on_pages_with_every_other_option(kc, rng, counts):
    """A page that has left the window may be given back."""
    lengths = np.array([1200, 90, 5])
    k, v, table = paged(rng, "bf16", lengths, 16)
    k[table[0, :60]] = v[table[0, :60]] = np.nan
    table[0, :60] = -1
    q = normal(rng, "bf16", 1, 4, sum(counts), 64)
    options = {
        "causal": True,
        "window": 230,
        "softcap": 2.0,
        "sinks": normal(rng, "f32", 4),
        "bias": normal(rng, "f32", 4, sum(counts), 16 * table.shape[1]),
        "query_offsets": offsets_of(counts),
        "lengths": lengths,
        "page_table": table,
    }
    got = attend(kc, "bf16", q, k, v, flags=["--check"], **options)
    assert worst_error(got, reference(q, k, v, **options)) < ERRORS["bf16"]


@pytest.mark.parametrize("queries", [1, 150])
def test_pages_of_fp8_are_read_in_place(kc, rng, queries):
    x, data, scales = dynamic(4, "bf16"), dynamic(4, "f8E4M3FN"), "tensor<?x?x?x1xf32>"
    source = f"""func.func @main(%q: {x}, %k8: {data}, %v8: {data}, %scales: {scales}, %table: tensor<?x?xi64>,
                                 %lengths: tensor<?xi32>) -> {x} {{
      %k = kc.dequantize %k8, %scales {{block = [1, 1, 1, 0]}} : ({data}, {scales}) -> {x}
      %v = kc.dequantize %v8, %scales {{block = [1, 1, 1, 0]}} : ({data}, {scales}) -> {x}
      %out = kc.attention %q, %k, %v, %table, %lengths {{with = ["page_table", "lengths"], softcap = 3.0}}
          : ({x}, {x}, {x}, tensor<?x?xi64>, tensor<?xi32>) -> {x}
      return %out : {x}
    }}"""
    lengths = np.array([200, 17])
    k, v, table = paged(rng, "f8E4M3FN", lengths, 16)
    q, each = normal(rng, "bf16", 2, 2, queries, 64), rounded(rng.uniform(0.5, 2, (*k.shape[:3], 1)), "f32")
    got = kc.run(source, q, k, v, each, table, lengths)
    assert "dequantize" not in kc.steps("op")
    want = reference(q, k * each, v * each, lengths=lengths, page_table=table, softcap=3)
    assert worst_error(got, want) < ERRORS["bf16"]


def test_no_sequences_and_no_pages(kc, rng):
    q, k = normal(rng, "f32", 1, 2, 3, 8), np.zeros((0, 1, 4, 8))
    assert not attend(kc, "f32", q, k, k, query_offsets=np.array([0])).any()
    assert not attend(kc, "f32", q, k, k, page_table=np.zeros((1, 2), int), lengths=np.array([0])).any()
    assert not attend(kc, "f32", q, k, k, page_table=np.zeros((1, 0), int)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query_offsets": [0, 4, 3], "key_offsets": [0, 1, 2]}, "the offsets of sequence 1 are out of range"),
        ({"query_offsets": [0, 4, 6], "key_offsets": [-1, 1, 2]}, "the offsets of sequence 0 are out of range"),
        ({"query_offsets": [0, 4, 6], "key_offsets": [0, 1, 2**31 - 1]}, "the offsets of sequence 1"),
        (
            {"query_offsets": [0, 4, 6], "key_offsets": [0, 1, 6], "lengths": [2, 2]},
            "length 0 is negative, or more",
        ),
        ({"query_offsets": [0, 4, 6], "page_table": [[0, 0], [0, 1]]}, "sequence 1 has a page that k doesn't hold"),
        ({"page_table": [[0, -1]], "lengths": [7]}, "sequence 0 has a page"),
        ({"page_table": [[0, 0]], "lengths": [13]}, "sequence 0 has a page"),
        ({"query_offsets": [0, 4, 6], "key_offsets": [0, 6]}, "the numbers of sequences differ"),
        ({"page_table": [[0], [0]]}, "each sequence needs one row of the page table"),
    ],
    ids=str,
)
def test_bad_offsets_and_pages_fail_the_call(kc, rng, options, message):
    source, *extras = attention_program("f16", **{name: np.array(value) for name, value in options.items()})
    assert message in kc.refusal(source, *normal(rng, "f16", 3, 1, 1, 6, 16), *extras)


@pytest.mark.parametrize("scaling", ["mxfp8", "delayed", "auto"])
def test_a_default_recipe_leaves_pages_alone(kc, rng, scaling):
    lengths = np.array([40])
    k, v, table = paged(rng, "f16", lengths, 16)
    q, options = normal(rng, "f16", 1, 2, 3, 64), {"lengths": lengths, "page_table": table}
    got = attend(kc, "f16", q, k, v, flags=["--scaling", scaling], **options)
    assert worst_error(got, reference(q, k, v, **options)) < ERRORS["f16"]


def test_the_example_writes_each_sequence_at_its_own_position(kc, rng):
    positions = np.array([37, 0, 16])
    k, v, table = paged(rng, "bf16", positions + 1, 16, heads=3)
    q, (new_k, new_v) = normal(rng, "bf16", 3, 9, 64), normal(rng, "bf16", 2, 3, 3, 64)
    caches = [np.concatenate([x, np.zeros((300, 3, 16, 64))]).swapaxes(1, 2).reshape(-1, 3, 64) for x in (k, v)]
    out, *written = kc.run(ROOT / "examples/paged_decode.ir", q, new_k, new_v, positions, table, *caches, results=3)
    pages = table[np.arange(3), positions // 16]
    k[pages, :, positions % 16], v[pages, :, positions % 16] = new_k, new_v
    want = reference(q[:, :, None], k, v, lengths=positions + 1, page_table=table)
    assert worst_error(out, want[:, :, 0]) < ERRORS["bf16"]
    for got, cache, new in zip(written, caches, (new_k, new_v), strict=True):
        cache[16 * pages + positions % 16] = new
        np.testing.assert_array_equal(got, cache)
    assert "copy" not in kc.steps("op")
    assert kc.report["workspace_bytes"] < caches[0].size * 2
