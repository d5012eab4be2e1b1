"""The memory traffic and the registers of the CUDA kernels for element-wise work, rows and scales."""

import json
import re
import zipfile

import numpy as np
import pytest
from runner import BACKEND, dynamic, normal

pytestmark = pytest.mark.only("sim:")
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


@pytest.mark.parametrize("name", CASES)
def test_each_byte_moves_once_and_nothing_spills(kc, rng, name):
    body, result, read, written = CASES[name]
    program = f"{TYPES}func.func @main(%x: !x, %i: !i) -> {result} {{\n{body}\nreturn %y : {result} }}"
    kc.environment["PTXSIM_COUNTERS"] = "counters.json"
    kc.run(program, normal(rng, "bf16", ROWS, COLUMNS), np.arange(ROWS)[::-1].copy())
    (counters,) = json.loads((kc.folder / "counters.json").read_text()).values()
    # The margins are for indices and scales, of which a warp touches a few bytes in each of several sectors.
    assert read <= counters["global_load_sectors"] * SECTOR_BYTES / (ROWS * COLUMNS) <= read + 0.15
    assert written <= counters["global_store_sectors"] * SECTOR_BYTES / (ROWS * COLUMNS) <= written + 0.3

    kc.command("compile", "model.ir", "--arch", BACKEND.removeprefix("sim:"))
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        (report,) = [bundle.read(each).decode() for each in bundle.namelist() if each.endswith(".log")]
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}, report
    assert "warning" not in report
