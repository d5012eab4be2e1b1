"""Attention's CUDA kernels with a bias, a fused expression, packed sequences and pages: their values where every
role of a block must skip the same tiles, and on the simulator what they load and multiply."""

import numpy as np
import pytest
from attention_reference import ERRORS, reference
from gpu import DEVICE_SCALE, SIMULATED
from runner import DTYPES, dynamic, normal, rounded, single_op, worst_error
from test_attention_cuda import KINDS, LOOP, SCALE, check_both_ways, element_of, inputs, main_kernel, quick
from test_sequences import offsets_of, paged

pytestmark = pytest.mark.only("sim:", "cuda")

EACH_LOOP = ["sm_80", "sm_90", "sm_100"]
MASK, BIAS, INTEGERS, TABLE = dynamic(4, "i1"), dynamic(4, "f32"), dynamic(1, "i32"), dynamic(2, "i32")


def program(kind, attributes="", size=64, **extras):
    x = f"tensor<?x?x?x{size}x{element_of(kind)}>"
    names = ", ".join(f'"{name}"' for name in extras)
    scaling = "none" if kind in ERRORS else kind
    attributes = [attributes, f'scale = {SCALE}, scaling = "{scaling}"', names and f"with = [{names}]"]
    return single_op("kc.attention", [x, x, x, *extras.values()], [x], ", ".join(filter(None, attributes)))


def attended(q, k, v, **options):
    return reference(q, k, v, scale=SCALE, **options)


def blocks(pattern, rows, keys):
    """A mask with a block for each character: `#` is seen and `.` is hidden."""
    return np.kron([[each == "#" for each in line] for line in pattern], np.ones((rows, keys))).astype(bool)[
        None, None
    ]


def spoil(hidden, *tensors):
    for x in tensors:
        x[..., hidden, :] = np.nan


@pytest.mark.parametrize("kind", [quick("bf16", on=EACH_LOOP), "f32", "tensor", "block", "mxfp8"])
def test_tiles_that_a_mask_hides_are_neither_loaded_nor_multiplied(kc, rng, kind):
    """The gaps are at the start, in the middle and at the end, and some cross the survey's words."""
    mask = blocks([".#.....#.#", "#..##.....", ".........."], 256, 128)
    q, k, v = inputs(rng, kind, (2, 2, 768, 1280, 64, 64))
    names, want = [main_kernel(kind), "survey"], attended(q, k, v, bias=mask)
    kernels = check_both_ways(kc, kind, names, want, program(kind, bias=MASK), q, k, v, mask, may_split=True)
    if SIMULATED:
        counters, heads = kernels[main_kernel(kind)], 2 * len(q)
        assert counters["tensor_multiply_adds"] == (kind != "f32") * heads * mask.sum() * (64 + 64)
        assert kernels["survey"]["global_load_bytes"] == mask.size
        # Each 64 rows may load their own k and v. The mask itself would take a sixth as much again, or more.
        key_bytes = heads * mask.sum() // 64 * (64 + 64)
        if kind in ERRORS:
            assert counters["global_load_bytes"] < 1.1 * np.dtype(DTYPES[kind]).itemsize * (q.size + key_bytes)


@pytest.mark.parametrize("kind", ["bf16", "f32", "block", "mxfp8"])
@pytest.mark.parametrize("shape", [(1, 6, 300, 704), (2, 1, 1, 704), (2, 6, 300, 701)])
def test_a_ragged_mask_beside_a_window(kc, rng, kind, shape):
    """A group of 3 splits queries between tiles of rows, and the window gives each tile its own first key."""
    q, k, v = inputs(rng, kind, (6, 2, 300, shape[3], 64, 64), batch=2)
    mask = rng.random(shape) < 0.7
    mask[..., 384:512] = mask[:, 3:, :, 256:384] = False
    mask[..., 512:640] = True
    want = attended(q, k, v, bias=mask, causal=True, window=200)
    source = program(kind, "causal = true, window = 200", bias=MASK)
    assert worst_error(kc.run(source, q, k, v, mask), want) < ERRORS[element_of(kind)]


def test_one_tile_of_keys_takes_no_survey(kc, rng):
    q, k, v = inputs(rng, "bf16", (2, 2, 32, 32, 64, 64))
    mask = rng.random((1, 1, 1, 32)) < 0.5
    check_both_ways(kc, "bf16", [LOOP], attended(q, k, v, bias=mask), program("bf16", bias=MASK), q, k, v, mask)


@pytest.mark.quick("sm_90")
def test_split_keys_share_out_what_the_mask_leaves(kc, rng):
    """As in decoding on a cache of a fixed size, of which the mask hides all that is not yet written."""
    q, k, v = inputs(rng, "bf16", (4, 1, 1, 8192, 64, 64))
    mask = (np.arange(8192) < 1024)[None, None, None]
    want = attended(q, k, v, bias=mask)
    spoil(~mask.ravel(), k, v)
    kernels = check_both_ways(
        kc, "bf16", [LOOP, "survey", "merge"], want, program("bf16", bias=MASK), q, k, v, mask
    )
    if SIMULATED:
        counters = kernels[LOOP]
        assert counters["busiest_block_instructions"] < 0.5 * sum(counters["instructions"].values())


@pytest.mark.parametrize("kind", [quick("f32", on=["sm_80"]), "bf16"])
def test_a_bias_and_lengths_hide_what_is_not_finite(kc, rng, kind):
    """The bias hides two keys in a tile that is multiplied. Row 5 has the lowest finite bias throughout, and row 6
    at all keys but one, whose bias is a little higher."""
    q, k, v = inputs(rng, kind, (2, 1, 70, 400, 64, 64), batch=2)
    bias, lengths = normal(rng, "f32", 1, 2, 70, 400), np.array([400, 170])
    bias[..., :128] = 0
    bias[:, :, 5:7] = np.finfo(np.float32).min
    bias[:, :, 6, 150] = rounded(-3e38, "f32")
    bias[..., [130, 131]] = -np.inf
    want = attended(q, k, v, bias=bias, lengths=lengths)
    spoil([130, 131], k[0], v[0])
    spoil(slice(170, None), k[1], v[1])
    source = program(kind, bias=BIAS, lengths=INTEGERS)
    assert worst_error(kc.run(source, q, k, v, bias, lengths), want) < ERRORS[kind]


@pytest.mark.parametrize("kind", ["bf16", "f32", "tensor", "block", "mxfp8"])
def test_a_soft_cap_runs_on_the_main_loop(kc, rng, kind):
    """Under a recipe the weights are no longer powers of two, and each is rounded by up to 2^-4."""
    q, k, v = inputs(rng, kind, (2, 1, 150, 300, 64, 64))
    want = attended(q, k, v, causal=True, align="first", softcap=2)
    got = kc.run(program(kind, 'causal = true, align = "first", softcap = 2.0'), q, k, v)
    assert worst_error(got, want) < ERRORS.get(kind, 0.05)
    assert any(name.startswith(f"attention_{main_kernel(kind)}<") for name in kc.steps("kernel"))


@pytest.mark.parametrize("kind", [quick("bf16", on=["sm_80"]), "f32"])
def test_packed_sequences_visit_only_their_own_keys(kc, rng, kind):
    offsets = offsets_of([256, 1, 0, 90, 300, 128, 200], first=3)
    size = offsets[-1] + 140
    q, k, v = inputs(rng, kind, (3, 1, size, size, 64, 64), batch=1)
    want = attended(q, k, v, query_offsets=offsets, key_offsets=offsets)
    spoil(slice(offsets[-1], None), q, k, v)
    source = program(kind, query_offsets=INTEGERS, key_offsets=INTEGERS)
    kernels = check_both_ways(kc, kind, [main_kernel(kind)], want, source, q, k, v, offsets, offsets)
    if SIMULATED:
        # A tile of 128 rows holds 42 whole queries.
        tiles = np.ceil(np.diff(offsets) / 42) @ np.ceil(np.diff(offsets) / 128)
        assert kernels[main_kernel(kind)]["tensor_multiply_adds"] <= tiles * 128 * 128 * (64 + 64)


def test_packed_sequences_with_a_mask_and_a_neighbour_that_is_not_finite(kc, rng):
    queries, keys = offsets_of([100, 150, 2, 30]), offsets_of([300, 500, 20, 140])
    q, k, v = inputs(rng, "bf16", (3, 1, queries[-1], keys[-1], 64, 64), batch=1)
    mask = rng.random((1, 1, queries[-1], keys[-1])) < 0.7
    mask[..., 130:, 384:640] = False
    want = attended(q, k, v, bias=mask, query_offsets=queries, key_offsets=keys)
    spoil(slice(keys[2], keys[3]), v)
    source = program("bf16", query_offsets=INTEGERS, key_offsets=INTEGERS, bias=MASK)
    got, others = kc.run(source, q, k, v, queries, keys, mask), np.r_[: queries[2], queries[3] : queries[4]]
    assert worst_error(got[:, :, others], want[:, :, others]) < ERRORS["bf16"]


@pytest.mark.parametrize(
    ("page_size", "size", "kernel"),
    [quick(16, 128, LOOP, on=["sm_100"]), (24, 128, LOOP), (256, 128, LOOP), (5, 128, "mma"), (32, 256, LOOP)],
)
def test_pages_run_on_the_main_loop_and_their_garbage_costs_nothing(kc, rng, page_size, size, kernel):
    """The second pass, which a NaN in the sums starts, would load the keys again for each row."""
    lengths = np.tile([250, 128, 3, 0], DEVICE_SCALE)
    q, (k, v, table) = (
        normal(rng, "bf16", len(lengths), 4, 3, size),
        paged(rng, "bf16", lengths, page_size, 2, size),
    )
    want = attended(q, k, v, causal=True, page_table=table, lengths=lengths)
    table = np.ascontiguousarray(table[:, :-1])
    source = program("bf16", "causal = true", size, page_table=TABLE, lengths=INTEGERS)
    kernels = check_both_ways(kc, "bf16", [kernel], want, source, q, k, v, table, lengths)
    if SIMULATED:
        assert kernels[kernel]["global_load_bytes"] < 1.5 * lengths.sum() * 2 * (size + size) * 2


def test_an_fp8_cache_in_pages_with_a_mask_and_a_soft_cap(kc, rng):
    wide, narrow, scales = "tensor<?x?x?x64xbf16>", "tensor<?x?x?x64xf8E4M3FN>", dynamic(4, "f32")
    source = f"""func.func @main(%q: {wide}, %k8: {narrow}, %v8: {narrow}, %ks: {scales}, %vs: {scales},
                                 %table: {TABLE}, %lengths: {INTEGERS}, %mask: {MASK}) -> {wide} {{
      %k = kc.dequantize %k8, %ks {{block = [1, 1, 1, 0]}} : ({narrow}, {scales}) -> {wide}
      %v = kc.dequantize %v8, %vs {{block = [1, 1, 1, 0]}} : ({narrow}, {scales}) -> {wide}
      %o = kc.attention %q, %k, %v, %table, %lengths, %mask
          {{with = ["page_table", "lengths", "bias"], scale = {SCALE}, softcap = 2.0}}
          : ({wide}, {wide}, {wide}, {TABLE}, {INTEGERS}, {MASK}) -> {wide}
      return %o : {wide}
    }}"""
    q, lengths = normal(rng, "bf16", 2, 4, 2, 64), np.array([470, 100])
    k, v, table = paged(rng, "f8E4M3FN", lengths, 12)
    k_scales, v_scales = rounded(rng.uniform(0.4, 1.6, (2, *k.shape[:3], 1)), "f32")
    mask = rng.random((2, 1, 2, 12 * table.shape[1])) < 0.7
    mask[..., 128:256] = mask[..., 40] = False
    k[table[:, 3], :, 4] = v_scales[table[:, 3], :, 4] = np.nan
    want = attended(q, k * k_scales, v * v_scales, softcap=2, page_table=table, lengths=lengths, bias=mask)
    check_both_ways(
        kc, "bf16", ["cache", "survey"], want, source, q, k, v, k_scales, v_scales, table, lengths, mask
    )


@pytest.mark.parametrize(
    ("kind", "attributes", "extras"),
    [
        *((kind, "", {"bias": MASK}) for kind in KINDS if kind != "f16"),
        *((kind, "softcap = 30.0", {"bias": BIAS}) for kind in ("f32", "bf16", "block", "mxfp8")),
        ("bf16", "", {"bias": dynamic(4, "bf16"), "lengths": INTEGERS}),
        ("bf16", "", {"query_offsets": INTEGERS, "key_offsets": INTEGERS}),
        ("bf16", "softcap = 30.0", {"query_offsets": INTEGERS, "page_table": TABLE, "lengths": INTEGERS}),
    ],
)
def test_nothing_spills(kc, kind, attributes, extras):
    if LOOP == "tcgen05" and attributes and kind not in ERRORS:
        pytest.xfail("a formula and an f32 bias under a recipe spill up to 20 bytes on tcgen05")
    kc.assert_nothing_spills(program(kind, attributes, 128, **extras))
