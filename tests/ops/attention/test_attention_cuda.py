"""Attention's CUDA kernels: their values at sizes that fill the GPU, which one runs, what ptxas says of it, and on
the simulator what its counters say."""

import re
import zipfile

import numpy as np
import pytest
from gpu import ARCHITECTURE, DEVICE_SCALE, SIMULATED
from runner import dynamic, normal, rounded, single_op, worst_error
from test_attention import ERRORS, exact_in_fp8, operands, reference, spoil_past

pytestmark = pytest.mark.only("sim:", "cuda")

LOOP = {"sm_90": "wgmma", "sm_100": "tcgen05", "sm_103": "tcgen05", "sm_110": "tcgen05"}.get(ARCHITECTURE, "mma")
KINDS = ["f32", "f16", "bf16", "tensor", "block", "mxfp8"]
SCALE = np.log(2) / 7


def quick(*values, on):
    return pytest.param(*values, marks=pytest.mark.quick(*on))


def element_of(kind):
    return kind if kind in ERRORS else "bf16"


def program(kind, d="?", dv="?", attributes="causal = true", more=()):
    x, y = (f"tensor<?x?x?x{size}x{element_of(kind)}>" for size in (d, dv))
    scaling = "none" if kind in ERRORS else kind
    return single_op("kc.attention", [x, x, y, *more], [y], f'{attributes}, scale = {SCALE}, scaling = "{scaling}"')


def inputs(rng, kind, shape, batch=DEVICE_SCALE):
    """In 8 bits, every recipe holds these exactly, and the weights too, which SCALE makes powers of two. So the
    bound is that of bf16."""
    q, k, v = operands(rng, element_of(kind), shape, batch)
    if kind in ERRORS:
        return q, k, v
    q = 7 * np.sign(q) * (rng.random(q.shape) < 5 / q.shape[3])
    k = np.clip(np.round(k), -1, 1)
    q[..., ::32], k[..., ::32] = 0, 7
    if kind != "tensor":
        block = 128 if kind == "block" else 32
        q, k = (x * block_powers(rng, x.shape, 3, block) for x in (q, k))
        return q, k, exact_in_fp8(rng, v, 2, False) * block_powers(rng, v.shape, 2, block)
    return q, k, exact_in_fp8(rng, v, 2, False)


def block_powers(rng, shape, axis, block):
    """1 or 2, for each block along the axis."""
    return rng.integers(1, 3, shape).take(np.arange(shape[axis]) // block, axis)


def causal(q, k, v, **more):
    return reference(q, k, v, causal=True, scale=SCALE, **more)


def checked(kc, kind, want, *arguments):
    """The result, and on the simulator the counters of each of attention's kernels that ran."""
    got, kernels = kc.counting(lambda: kc.run(*arguments))
    assert worst_error(got, want) < ERRORS[element_of(kind)]
    if not SIMULATED:
        return got, None
    return got, {match[1]: kernels[name] for name in kernels if (match := re.search(r"attention_([a-z\d]+)", name))}


def check_both_ways(kc, kind, names, want, *arguments, may_split=False):
    """A second run must give the same bits. The simulator makes it with early completion and shuffled warps."""
    got, kernels = checked(kc, kind, want, *arguments)
    assert any(name.startswith(f"attention_{names[0]}<") for name in kc.steps("kernel"))
    kc.environment |= {"PTXSIM_COMPLETION": "early", "PTXSIM_SEED": "7"}
    np.testing.assert_array_equal(kc.run(*arguments), got)
    if SIMULATED:
        assert set(kernels) - ({"merge"} if may_split else set()) == set(names)
        for counters in kernels.values():
            assert not any(counters["shared_bank_conflicts"].values())
    return kernels


def main_kernel(kind):
    return "mma" if kind == "f32" else LOOP


@pytest.mark.parametrize(
    ("kind", "d", "dv"),
    [
        quick("bf16", 128, 128, on=["sm_80", "sm_90", "sm_100"]),
        quick("mxfp8", 128, 128, on=["sm_100"]),
        quick("block", 128, 128, on=["sm_90"]),
        quick("tensor", 128, 128, on=["sm_89"]),
        ("f32", "?", "?"),
    ],
)
def test_blocks_take_several_ragged_items_and_the_stages_wrap(kc, rng, kind, d, dv):
    """A group of 3 doesn't divide a tile's rows, and the last tile has too few for a second warpgroup."""
    q, k, v = inputs(rng, kind, (6, 2, 100, 400, 128, 128))
    check_both_ways(kc, kind, [main_kernel(kind)], causal(q, k, v), program(kind, d, dv), q, k, v)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("d", "dv"), [(48, 32), (144, 208)])
def test_the_smallest_and_the_largest_tiles(kc, rng, kind, d, dv):
    q, k, v = inputs(rng, kind, (2, 2, 140, 300, d, dv))
    check_both_ways(kc, kind, [main_kernel(kind)], causal(q, k, v), program(kind), q, k, v)


@pytest.mark.parametrize("kind", [quick("bf16", on=["sm_80", "sm_90", "sm_100"]), "tensor", "block", "mxfp8"])
@pytest.mark.parametrize("length", [1900, 70, 0])
def test_decoding_splits_the_keys_and_merges_them_in_order(kc, rng, kind, length):
    q, k, v = inputs(rng, kind, (4, 1, 2, 2000, 128, 128))
    sinks, lengths = normal(rng, "f32", 4), np.full(len(q), length)
    spoil_past(lengths, k, v)
    more = [dynamic(1, "f32"), dynamic(1, "i32")]
    source = program(kind, 128, 128, 'causal = true, with = ["sinks", "lengths"]', more)
    want = causal(q, k, v, sinks=sinks, lengths=lengths)
    kernels = check_both_ways(kc, kind, [LOOP, "merge"], want, source, q, k, v, sinks, lengths)
    if SIMULATED:
        assert kernels[LOOP]["blocks"] >= 4 * len(q)


def test_a_group_of_heads_reads_its_keys_once(kc, rng):
    q, k, v = inputs(rng, "bf16", (16, 2, 1, 1024, 128, 128))
    _, kernels = checked(kc, "bf16", causal(q, k, v), program("bf16", 128, 128), q, k, v)
    if SIMULATED:
        assert 2 * (k.size + v.size) <= kernels[LOOP]["global_load_bytes"] < 2.1 * (k.size + v.size)


@pytest.mark.parametrize(("window", "share"), [(0, 0.57), (100, 0.25)])
def test_hidden_tiles_are_not_multiplied(kc, rng, window, share):
    q, k, v = inputs(rng, "bf16", (2, 2, 1024, 1024, 64, 64))
    source = program("bf16", attributes="causal = true" + f", window = {window}" * (window > 0))
    _, kernels = checked(kc, "bf16", causal(q, k, v, window=window), source, q, k, v)
    if not SIMULATED:
        return
    counters = kernels[LOOP]
    assert 0 < counters["tensor_multiply_adds"] < share * len(q) * 2 * 1024 * 1024 * (64 + 64)
    if LOOP != "mma":
        mean = sum(counters["instructions"].values()) / counters["blocks"]
        assert counters["busiest_block_instructions"] < 1.15 * mean


on_tcgen05 = pytest.mark.skipif(LOOP != "tcgen05", reason="only tcgen05 takes two tiles of rows at once")


@on_tcgen05
@pytest.mark.parametrize(("queries", "reads", "row_tiles"), [quick(512, 2, 4, on=["sm_100"]), (1, 1, 1)])
def test_two_tiles_of_rows_share_their_keys_and_one_goes_alone(kc, rng, queries, reads, row_tiles):
    q, k, v = inputs(rng, "bf16", (2, 2, queries, 256, 128, 128))
    source = program("bf16", 128, 128, "causal = false")
    _, kernels = checked(kc, "bf16", reference(q, k, v, scale=SCALE), source, q, k, v)
    if SIMULATED:
        assert kernels[LOOP]["global_load_bytes"] == 2 * (q.size + reads * (k.size + v.size))
        assert kernels[LOOP]["tensor_multiply_adds"] == 128 * row_tiles * (k.size + v.size)


@on_tcgen05
@pytest.mark.parametrize(
    ("kind", "d"), [*((kind, 128) for kind in KINDS[1:]), *((kind, 256) for kind in ("bf16", "block", "mxfp8"))]
)
def test_two_tiles_of_rows_see_different_keys(kc, rng, kind, d):
    """The window parts their tiles of keys at both ends. Of the later sequences, one has an item whose second tile
    is all padding, and one an item that is."""
    q, k, v = inputs(rng, kind, (1, 1, 470, 700, d, 128), batch=4 * DEVICE_SCALE)
    lengths, query_lengths = np.tile([700, 650, 515, 90], DEVICE_SCALE), np.tile([470, 470, 300, 60], DEVICE_SCALE)
    spoil_past(lengths, k, v)
    attributes = 'causal = true, window = 150, with = ["lengths", "query_lengths"]'
    source = program(kind, d, 128, attributes, [dynamic(1, "i32")] * 2)
    want = causal(q, k, v, window=150, lengths=lengths, query_lengths=query_lengths)
    check_both_ways(kc, kind, [LOOP], want, source, q, k, v, lengths, query_lengths)


@pytest.mark.parametrize(("kind", "roundoff"), [quick("bf16", 2.0**-8, on=["sm_100"]), ("f16", 2.0**-11)])
def test_each_key_of_a_tile_has_an_accurate_weight(kc, rng, kind, roundoff):
    """On sm_100, a key's place decides how its exponential is computed. v is the identity, so the result is the
    weights, which may be off by their own rounding and the result's. The first heads have a NaN at each place."""
    q, k = np.zeros((2, 1, 10, 128, 128))
    q[..., 0], k[..., 0] = rounded(np.linspace(0.1, 1, 128), kind), rounded(rng.uniform(-30, 0, 128), kind)
    k[0, range(8), range(8), 0] = np.nan
    k[0, 8, 8:16, 0], k[0, 8, 16:24, 0] = -np.inf, -60000
    q[0, 8, :, 0] = 1
    v = np.broadcast_to(np.eye(128), k.shape)
    got, want = kc.run(program(kind, 128, 128, "causal = false"), q, k, v), reference(q, k, v, scale=SCALE)
    np.testing.assert_allclose(got, want, rtol=2.05 * roundoff, atol=0)


@pytest.mark.parametrize("dv", [128, 72])
def test_a_row_that_sees_nothing_is_positive_zero(kc, rng, dv):
    q, k, v = inputs(rng, "bf16", (1, 1, 40, 30, 128, dv))
    got, _ = checked(kc, "bf16", causal(q, k, -abs(v)), program("bf16"), q, k, -abs(v))
    assert not got[:, :, :10].any() and not np.signbit(got[:, :, :10]).any()


def test_heads_whose_keys_overflow_the_cache_go_in_sections(kc, rng):
    """Two heads fill a section. The length keeps the work small."""
    q, k, v = inputs(rng, "f16", (5, 5, 150, 200, 128, 128), batch=1)
    padded = [np.pad(x.astype(np.float16), [(0, 0), (0, 0), (0, 22000 - 200), (0, 0)]) for x in (k, v)]
    source = program("f16", attributes='causal = true, with = ["lengths"]', more=[dynamic(1, "i32")])
    got = kc.run(source, q, *padded, np.array([200]))
    assert worst_error(got, causal(q, k, v)) < ERRORS["f16"]


@pytest.mark.parametrize(("heads", "d"), [(2, 100), (2, 33), (130, 64)])
def test_what_tma_cannot_address_is_reported_as_mma(kc, rng, heads, d):
    q, k, v = inputs(rng, "bf16", (heads, 1, 3, 150, d, d))
    check_both_ways(kc, "bf16", ["mma"], causal(q, k, v), program("bf16"), q, k, v)


@pytest.mark.parametrize(
    ("kind", "size"),
    [quick("bf16", 128, on=["sm_80", "sm_90", "sm_100"]), *((kind, "?") for kind in KINDS)],
)
def test_a_few_kernels_serve_all_sizes_and_none_spills(kc, kind, size):
    kc.command("compile", kc.saved("model", program(kind, size, size)), "--arch", ARCHITECTURE)
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        (report,) = (
            bundle.read(name).decode() for name in bundle.namelist() if re.search(r"attention\w+\.log", name)
        )
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert 2 <= len(frames) <= (6 if size == "?" else 3)
    assert set(frames) == {("0", "0", "0")}
    assert not re.search(r"warning|Performance Loss|wgmma\.|setmaxnreg|\(C75\d\d\)", report)
    # With fewer registers at the start, setmaxnreg would wait for ever.
    budgets = re.findall(r"properties for \S+attention_(?:wgmma|tcgen05)\S+\n.*\n.*Used (\d+) registers", report)
    assert set(budgets) == (set() if main_kernel(kind) == "mma" else {"168"})
