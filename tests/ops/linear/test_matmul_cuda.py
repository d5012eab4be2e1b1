"""What only a GPU's products have: tiles, parts of k and packing, at sizes that fill it; the quality of the
compiled kernels; and on the simulator what its counters say."""

import re
import zipfile

import numpy as np
import pytest
import scipy.special
from gpu import ARCHITECTURE, DEVICE_SCALE, DEVICE_SIDE, EARLY_AND_SHUFFLED, HAS_TMA, SIMULATED
from runner import dynamic, normal, rounded, single_op, worst_error
from test_matmul import in_every_layout, integers, limit_for, product_program, random_factors, run_form

pytestmark = pytest.mark.only("sim:", "cuda")


def tiles_for(form):
    if form in ("f32", "weights_odd"):
        return ["32x128", "128x128"]
    if form.startswith("weights") and HAS_TMA:
        return ["16x128", "128x128"]
    if not HAS_TMA:
        return ["64x128", "128x256"] if form == "bf16" else ["32x128", "128x128"]
    if ARCHITECTURE != "sm_90":
        return ["128x128", "128x256", "256x256"]
    widths = [128] if form in ("mxfp8", "block_columns") else [128, 256]
    return [f"{rows}x{columns}" for rows in [128, 256] for columns in widths]


def counted(kc, run, **environment):
    """What `run` returns, and on the simulator the counters of the products, which must all take one kernel."""
    kc.environment = environment
    result, kernels = kc.counting(run)
    if not SIMULATED:
        return result, None
    (counters,) = (each for name, each in kernels.items() if re.search(r"\dmatmul_", name))
    return result, counters


def assert_cleanly_compiled(kc):
    """Of the program that ran last."""
    kc.command("compile", "model.ir", "--arch", ARCHITECTURE)
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        report = "".join(
            bundle.read(name).decode() for name in bundle.namelist() if re.search(r"matmul.*\.log$", name)
        )
    assert set(re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", report)) == {("0", "0")}, report
    assert not re.search(r"warning|Performance Loss|wgmma\.|setmaxnreg|\(C75\d\d\)", report), report
    # With fewer registers at the start, setmaxnreg would wait for ever.
    assert set(
        re.findall(r"properties for \S+matmul_\w*(?:wgmma|tcgen05)\S+\n.*\n.*Used (\d+) registers", report)
    ) <= {"168"}


def on_every_tile(kc, form, run):
    """The result, which is the same on each. Every other tile runs under another schedule."""
    results, kernels = [], set()
    for i, tile in enumerate(tiles_for(form)):
        result, counters = counted(kc, run, KERNELC_VARIANT=tile, **(EARLY_AND_SHUFFLED if i % 2 else {}))
        assert "has no variant" not in kc.stderr
        np.testing.assert_array_equal(result, results[0] if results else result, tile)
        results.append(result)
        if SIMULATED:
            assert not any(counters["shared_bank_conflicts"].values()), tile
            kernels.add((kc.steps("kernel")[0], counters["global_load_bytes"]))
            assert len(kernels) == len(results), f"{tile} ran as another tile did"
    assert_cleanly_compiled(kc)
    return results[0]


# Every edge is ragged, a pair's second block has no rows at the end, and each block takes several tiles.
M, N = 256 * (DEVICE_SIDE - 1) + 24, 256 * (DEVICE_SIDE - 1) + 16


def widened(columns):
    """With as many tiles for each multiprocessor as these columns have on 4."""
    return columns + (DEVICE_SCALE - 1) * -(-columns // 128) * 128


@pytest.mark.parametrize(
    "element", [pytest.param("bf16", marks=pytest.mark.quick("sm_80", "sm_90", "sm_100")), "f32"]
)
def test_plain_factors_on_every_tile(kc, rng, element):
    a, b = integers(rng, 1, M, 136), integers(rng, 1, 136, N)
    for got in on_every_tile(kc, element, lambda: in_every_layout(kc, element, a, b)):
        np.testing.assert_array_equal(got, a @ b)


@pytest.mark.parametrize(
    "form",
    [
        "rows",
        pytest.param("block", marks=pytest.mark.quick("sm_90")),
        "block_columns",
        pytest.param("mxfp8", marks=pytest.mark.quick("sm_89", "sm_100", "sm_120")),
        "weights_block",
        "weights_odd",
    ],
)
def test_quantised_factors_on_every_tile(kc, rng, form):
    left, right = random_factors(rng, form, M, N, 400)
    assert worst_error(*on_every_tile(kc, form, lambda: run_form(kc, form, left, right))) < limit_for(form)


@pytest.mark.only("sm_120")
@pytest.mark.quick("sm_120")
@pytest.mark.parametrize("form", ["rows", "mxfp8"])
def test_fp8_takes_the_block_scaled_instruction(kc, rng, form):
    assert worst_error(*run_form(kc, form, *random_factors(rng, form, 40, 136, 400))) < limit_for(form)
    kc.command("compile", "model.ir", "--arch", ARCHITECTURE)
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        (ptx,) = (bundle.read(name).decode() for name in bundle.namelist() if re.search(r"matmul.*\.ptx$", name))
    assert {".block_scale" in each for each in re.findall(r"mma\.sync\S+", ptx)} == {True}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("size", "launches"), [(72, 1), (75, 3)])
def test_only_unaligned_factors_are_packed(kc, rng, transposed, size, launches):
    a, b = integers(rng, size, size), integers(rng, size, size)
    got = kc.run(product_program("bf16", attributes="trans_a = true, trans_b = true" * transposed), a, b)
    np.testing.assert_array_equal(got, a.T @ b.T if transposed else a @ b)
    assert kc.report["launches"] == launches
    assert kc.steps("kernel")[0].startswith("matmul_")


@pytest.mark.only("sm_90", "cuda")
def test_a_large_unaligned_factor_is_packed_in_panels(kc, rng):
    a, b = rng.integers(-3, 4, (2100, 8191), np.int8).astype(np.float32), integers(rng, 8191, 3)
    np.testing.assert_array_equal(kc.run(product_program("bf16"), a, b), a @ b)
    assert kc.report["launches"] == 5, "b is packed once, and a in two panels"
    assert kc.report["workspace_bytes"] < 2 * a.size + (1 << 20)


@pytest.mark.parametrize("element", [pytest.param("bf16", marks=pytest.mark.quick("sm_90")), "f32"])
def test_a_thin_product_shares_out_k_and_adds_the_parts_in_a_fixed_order(kc, rng, element):
    a, b = normal(rng, element, 19, 2056), normal(rng, element, 2056, widened(104))

    def run():
        return kc.run(product_program(element), a, b)

    got, counters = counted(kc, run)
    assert worst_error(got, a @ b) < 1e-5
    assert kc.report["launches"] == 1
    if SIMULATED:
        assert (counters["launches"], counters["blocks"]) == (1, 4 * DEVICE_SCALE)
    np.testing.assert_array_equal(counted(kc, run, **EARLY_AND_SHUFFLED)[0], got)


@pytest.mark.parametrize("form", ["block", "mxfp8", "weights_block"])
def test_each_part_of_k_takes_its_own_scales(kc, rng, form):
    pair, counters = counted(kc, lambda: run_form(kc, form, *random_factors(rng, form, 3, widened(40), 1700)))
    assert worst_error(*pair) < limit_for(form)
    if SIMULATED:
        assert counters["blocks"] == 3 * DEVICE_SCALE


@pytest.mark.only("sm_100")
@pytest.mark.parametrize(("m", "blocks"), [(100, 1), (384, 1), (512, 2)])
def test_pairs_are_chosen_unless_many_of_their_blocks_would_have_no_rows(kc, rng, m, blocks):
    a, b = integers(rng, m, 16), integers(rng, 16, widened(1024))
    np.testing.assert_array_equal(kc.run(product_program("bf16"), a, b), a @ b)
    assert kc.steps("kernel")[0].endswith(f", {blocks}>")


def test_batch_sizes_share_a_handful_of_kernels(kc, rng):
    b = integers(rng, 16, 136)
    kernels, logs = set(), []
    kc.environment = {"KERNELC_LOG_LEVEL": "info"}
    for m in (1, 2, 33, 128, 129, 1000, 4096 * DEVICE_SCALE):
        a = integers(rng, m, 16)
        np.testing.assert_array_equal(kc.run(product_program("bf16"), a, b), a @ b)
        logs.append(kc.stderr)
        kernels.update(kc.steps("kernel"))
    assert len(kernels) == 2
    assert sum("compiling" in log for log in logs) <= len(kernels)


FEED_FORWARD = f"""!h = {dynamic(2, "bf16")}
!s = {dynamic(2, "f32")}
func.func @main(%a: !h, %b: !h, %bias: tensor<?xf32>, %skip: !h) -> !h {{
  %sums = kc.gemm %a, %b : (!h, !h) -> !s
  %biases = kc.broadcast %bias, %sums : (tensor<?xf32>, !s) -> !s
  %z = arith.addf %sums, %biases : !s
  %gate = math.erf %z : !s
  %gated = arith.mulf %z, %gate : !s
  %narrow = arith.truncf %gated : !s to !h
  %y = arith.addf %narrow, %skip : !h
  return %y : !h
}}"""


def test_a_long_epilogue_stays_in_registers_and_stores_whole_sectors(kc, rng):
    a, b, bias, skip = (normal(rng, "bf16", *shape) for shape in [(M, 64), (64, N), (N,), (M, N)])
    z = a @ b + bias
    got = on_every_tile(kc, "bf16", lambda: kc.run(FEED_FORWARD, a, b, bias, skip))
    assert worst_error(got, rounded(z * scipy.special.erf(z), "bf16") + skip) < 5e-3
    if SIMULATED:
        _, counters = counted(kc, lambda: kc.run(FEED_FORWARD, a, b, bias, skip))
        assert 32 * counters["global_store_sectors"] == counters["global_store_bytes"] == 2 * M * N


@pytest.mark.parametrize(("scaling", "scales"), [("block", "f32"), ("mxfp8", "f8E8M0FNU")])
def test_a_quantising_tail_follows_the_sum_of_the_parts(kc, rng, scaling, scales):
    x, y, results = dynamic(2, "bf16"), dynamic(2, "f32"), [dynamic(2, "f8E4M3FN"), dynamic(2, scales)]
    both, recipe = ", ".join(results), f'scaling = "{scaling}"'
    program = f"""func.func @main(%a: {x}, %b: {x}) -> ({both}) {{
      %c = kc.gemm %a, %b : ({x}, {x}) -> {y}
      %data, %scales = kc.quantize %c {{{recipe}}} : ({y}) -> ({both})
      return %data, %scales : {both}
    }}"""
    a, b = integers(rng, 5, 1024), integers(rng, 1024, widened(200))
    got, counters = counted(kc, lambda: kc.run(program, a, b, results=2))
    assert kc.report["launches"] == 1
    if SIMULATED:
        assert counters["blocks"] == 4 * DEVICE_SCALE
        assert not any(counters["shared_bank_conflicts"].values())
    assert_cleanly_compiled(kc)
    apart = kc.run(single_op("kc.quantize", [y], results, recipe), a @ b, results=2, backend="cpu")
    for ours, want in zip(got, apart, strict=True):
        np.testing.assert_array_equal(ours, want)
