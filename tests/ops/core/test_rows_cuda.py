"""The CUDA kernels for element-wise work, rows and scales: their values, memory traffic and registers."""

from pathlib import Path

import numpy as np
import pytest
from gpu import MULTIPROCESSORS
from runner import dynamic, normal, rounded, single_op, worst_error

pytestmark = pytest.mark.only("sim:", "cuda")
SECTOR_BYTES = 32
ROWS, COLUMNS = 128, 1024
TYPES = f"!x = {dynamic(2, 'bf16')}\n!q = {dynamic(2, 'f8E4M3FN')}\n!i = {dynamic(1, 'i32')}\n"
TURN = "%t = kc.transpose %x : (!x) -> !x\n"


def quantize(source, scaling, scale):
    types = f"!q, {dynamic(2, scale)}"
    return f'%y, %s = kc.quantize {source} {{scaling = "{scaling}"}} : (!x) -> ({types})', "!q"


# Each has its body, its result's type, and the bytes that it must read and write for each element.
CASES = {
    "elementwise": ("%y = arith.mulf %x, %x : !x", "!x", 2, 2),
    "transposing": (TURN + "%y = arith.mulf %t, %t : !x", "!x", 2, 2),
    "softmax": ("%y = kc.softmax %x : (!x) -> !x", "!x", 2, 2),
    "gather": ("%y = kc.gather %x, %i : (!x, !i) -> !x", "!x", 2, 2),
    "tensor": (*quantize("%x", "tensor", "f32"), 4, 1),
    "block": (*quantize("%x", "block", "f32"), 2, 1),
    "transposed_block": (TURN + quantize("%t", "block", "f32")[0], "!q", 2, 1),
    "transposed_mxfp8": (TURN + quantize("%t", "mxfp8", "f8E8M0FNU")[0], "!q", 2, 1),
}


def program_of(name):
    body, result, *_ = CASES[name]
    return f"{TYPES}func.func @main(%x: !x, %i: !i) -> {result} {{\n{body}\nreturn %y : {result} }}"


@pytest.mark.only("sm_90", "cuda")
@pytest.mark.parametrize("name", CASES)
def test_many_waves_of_ragged_rows_agree_with_the_cpu(kc, rng, name):
    """A grid has at most 128 blocks for each multiprocessor. Only softmax's sums may go in another order."""
    rows = 131 * MULTIPROCESSORS + 5
    inputs = program_of(name), Path(f"random:{rows}x2056"), rng.permutation(rows)
    got, want = kc.run(*inputs), kc.run(*inputs, backend="cpu")
    assert got.shape == want.shape
    assert np.all(abs(got - want) <= (2**-7 * want if name == "softmax" else 0))


@pytest.mark.parametrize("name", CASES)
def test_each_byte_moves_once(kc, rng, name):
    *_, read, written = CASES[name]
    inputs = normal(rng, "bf16", ROWS, COLUMNS), np.arange(ROWS)[::-1].copy()
    (counters,) = kc.counted(program_of(name), *inputs).values()
    # The margins are for indices and scales, of which a warp touches a few bytes in each of several sectors.
    assert read <= counters["global_load_sectors"] * SECTOR_BYTES / (ROWS * COLUMNS) <= read + 0.15
    assert written <= counters["global_store_sectors"] * SECTOR_BYTES / (ROWS * COLUMNS) <= written + 0.3


@pytest.mark.parametrize("name", CASES)
def test_nothing_spills(kc, name):
    kc.assert_nothing_spills(program_of(name))


@pytest.mark.parametrize("length", [7, 771, 4096])
def test_a_layer_norm_of_held_rows_loses_nothing_to_a_large_mean(kc, rng, length):
    rows, vector = dynamic(2, "f32"), dynamic(1, "f32")
    x = rounded(np.array([[0], [1], [1]]) * rng.standard_normal((3, length)) + [[1000000.3], [70000], [0]], "f32")
    program = single_op("kc.layer_norm", [rows, vector, vector], [rows])
    got = kc.run(program, x, np.ones(length), np.zeros(length))
    want = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    assert not got[0].any()
    assert worst_error(got[1:], want[1:]) < 1e-6
