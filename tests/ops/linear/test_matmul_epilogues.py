"""The epilogue of aligned tiles, the edges that it leaves to the general path, and the narrowed tiles."""

import numpy as np
import pytest
import scipy.special
from gpu import MULTIPROCESSORS, SIMULATED
from runner import dynamic, normal, rounded, single_op, worst_error
from test_matmul import EPILOGUE, in_every_layout, integers, limit_for, product_program, random_factors, run_form
from test_matmul_cuda import EARLY_AND_SHUFFLED, HAS_TMA, counted

pytestmark = pytest.mark.only("sim:", "cuda")
with_tma = pytest.mark.skipif(not HAS_TMA, reason="only wgmma and tcgen05 have narrowed tiles")

# The last warp's rows are cut short, and the last tile's columns.
M, N, K = 250, 416, 16


def after_product(lines, arguments="", result="!h", returned=""):
    """A program that ends with %y, made of the f32 product %s."""
    return f"""!h = {dynamic(2, "bf16")}
!s = {dynamic(2, "f32")}
func.func @main(%a: !h, %b: !h{arguments}) -> ({result} {returned}) {{
  %s = kc.gemm %a, %b {{trans_b}} : (!h, !h) -> !s
  {lines}
  return %y : {result}
}}"""


def on_both_paths(kc, run, n=N):
    """What run(n) gives on the widest tile, where it must take fewer instructions than with one column less, which
    leaves no row aligned. `run` checks its own results."""
    tile = {"KERNELC_VARIANT": "128x256"}
    _, aligned = counted(kc, lambda: run(n), **tile)
    counted(kc, lambda: run(n), **tile, **EARLY_AND_SHUFFLED)
    _, general = counted(kc, lambda: run(n - 1), **tile)
    assert len(kc.steps("op")) == 1
    if SIMULATED:
        assert not any(aligned["shared_bank_conflicts"].values())
        assert sum(aligned["instructions"].values()) < 0.7 * sum(general["instructions"].values())
    return aligned


@pytest.mark.parametrize("element", [pytest.param("bf16", marks=pytest.mark.quick("sm_90")), "f32", "f8E5M2"])
def test_each_size_of_result_is_stored_in_whole_sectors(kc, rng, element):
    cast = "tensor.cast" if element == "f32" else "arith.truncf"
    program = after_product(f"%y = {cast} %s : !s to {dynamic(2, element)}", result=dynamic(2, element))
    a, b = integers(rng, M, K), integers(rng, N, K)
    counters = on_both_paths(
        kc, lambda n: np.testing.assert_array_equal(kc.run(program, a, b[:n]), rounded(a @ b[:n].T, element))
    )
    if SIMULATED:
        assert 32 * counters["global_store_sectors"] == counters["global_store_bytes"]
    kc.assert_nothing_spills(program)


@pytest.mark.parametrize("shape", [(1, N), (M, 1), (1, 1), (M, N)], ids=["bias", "rows", "one", "matrix"])
def test_an_operand_may_be_broadcast_along_either_axis(kc, rng, shape):
    lines = """%all = kc.broadcast %c, %s : (!h, !s) -> !h
      %wide = arith.extf %all : !h to !s
      %sum = arith.addf %s, %wide : !s
      %y = arith.truncf %sum : !s to !h"""
    program = after_product(lines, ", %c: !h")
    a, b, c = integers(rng, M, K), integers(rng, N, K), rng.integers(-99, 99, shape).astype(float)
    on_both_paths(
        kc, lambda n: np.testing.assert_array_equal(kc.run(program, a, b[:n], c[:, :n]), a @ b[:n].T + c[:, :n])
    )
    kc.assert_nothing_spills(program)


def test_a_result_in_place_of_its_residual(kc, rng):
    program = after_product("%y = arith.addf %s, %c : !s", ", %c: !s", "!s", "{kc.alias = 2}")
    a, b, c = integers(rng, M, K), integers(rng, N, K), integers(rng, M, N)
    on_both_paths(
        kc, lambda n: np.testing.assert_array_equal(kc.run(program, a, b[:n], c[:, :n]), a @ b[:n].T + c[:, :n])
    )
    kc.assert_nothing_spills(program)


def test_two_results_of_a_long_expression(kc, rng):
    program = f"""!h = {dynamic(2, "bf16")}
!s = {dynamic(2, "f32")}
func.func @main(%a: !h, %b: !h, %skip: !h) -> (!h, !s) {{
  %s = kc.gemm %a, %b {{trans_b}} : (!h, !h) -> !s
  %gate = math.erf %s : !s
  %narrow = arith.truncf %gate : !s to !h
  %y = arith.addf %narrow, %skip : !h
  return %y, %s : !h, !s
}}"""
    a, b, skip = integers(rng, M, K), integers(rng, N, K) / 16, normal(rng, "bf16", M, N)
    results = []

    def run(n):
        y, z = kc.run(program, a, b[:n], skip[:, :n], results=2)
        np.testing.assert_array_equal(z, a @ b[:n].T)
        results.append(y[:, : N - 1])

    on_both_paths(kc, run)
    np.testing.assert_array_equal(results[0], results[-1])
    assert worst_error(results[0], (scipy.special.erf(a @ b.T) + skip)[:, :-1]) < 5e-3
    kc.assert_nothing_spills(program)


@pytest.mark.quick("sm_90")
def test_division_is_correctly_rounded_over_the_whole_range(kc, rng):
    program = after_product("%y = arith.divf %c, %s : !s", ", %c: !s", "!s")
    # Three terms give each column's divisor all 24 bits, and some have them all set.
    pieces = rng.integers([128, 0, 0], 256, (N, 3))
    pieces[::5] = 255
    b = np.pad(pieces * 2.0 ** np.array([-7, -15, -23]), [(0, 0), (0, K - 3)])
    c = normal(rng, "f32", M, N)
    # Most subtiles have none of the operands that need the branch, some have one, and some have many.
    b[320:] *= 2.0 ** rng.integers(-100, 128, (N - 320, 1))
    b[330], b[331, 0] = 0, np.inf
    c[:, 256:] *= 2.0 ** rng.integers(-149, 126, (M, N - 256))
    c[np.arange(6) * 16, 7] = [0, -0.0, np.inf, np.nan, 2.0**-140, 3 * 2.0**-127]
    a, c = np.ones((M, K)), c.astype(np.float32)
    with np.errstate(all="ignore"):
        want = c / (a @ b.T).astype(np.float32)
    kc.environment = {"KERNELC_VARIANT": "128x256"}
    got = kc.run(program, a, b, c)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize(("scaling", "scales"), [("block", "f32"), ("mxfp8", "f8E8M0FNU")])
def test_a_quantising_tail(kc, rng, scaling, scales):
    x, y, results = dynamic(2, "bf16"), dynamic(2, "f32"), [dynamic(2, "f8E4M3FN"), dynamic(2, scales)]
    both, recipe = ", ".join(results), f'scaling = "{scaling}"'
    program = f"""func.func @main(%a: {x}, %b: {x}) -> ({both}) {{
      %c = kc.gemm %a, %b {{trans_b}} : ({x}, {x}) -> {y}
      %data, %scales = kc.quantize %c {{{recipe}}} : ({y}) -> ({both})
      return %data, %scales : {both}
    }}"""
    a, b = integers(rng, M, K), integers(rng, 384, K) * 2.0 ** rng.integers(-4, 4, (384, 1))
    a[1], b[200, 0] = 0, np.inf

    def run(n):
        with np.errstate(invalid="ignore"):
            sums = a @ b[:n].T
        apart = kc.run(single_op("kc.quantize", [y], results, recipe), sums, results=2, backend="cpu")
        for ours, want in zip(kc.run(program, a, b[:n], results=2), apart, strict=True):
            np.testing.assert_array_equal(ours, want)

    on_both_paths(kc, run, 384)
    kc.assert_nothing_spills(program)


@pytest.mark.parametrize("form", ["tensor", "rows", "block", "mxfp8"])
def test_scales_give_the_same_bits_on_both_paths(kc, rng, form):
    left, (data, scales) = random_factors(rng, form, M, N, 128)
    kc.environment = {"KERNELC_VARIANT": "128x128"}
    aligned, want = run_form(kc, form, left, [data, scales])
    general, _ = run_form(kc, form, left, [data[:-1], scales[: N - 1]])
    assert worst_error(aligned, want) < limit_for(form)
    np.testing.assert_array_equal(aligned[:, :-1], general)


def test_a_transposed_operand_takes_the_general_path(kc, rng):
    a, b, bias, gate, skip = (integers(rng, *shape) for shape in [(M, K), (K, N), (N,), (M, 1), (N, M)])
    narrow, biased = kc.run(EPILOGUE, a, b, bias, gate, skip, results=2)
    np.testing.assert_array_equal(biased, a @ b + bias)
    np.testing.assert_array_equal(narrow, rounded(np.maximum((a @ b + bias) * gate, skip.T), "bf16"))


@with_tma
@pytest.mark.parametrize("tile", ["128x160", "128x192", "256x160", "256x192"])
def test_a_narrowed_tile_in_every_layout(kc, rng, tile):
    a, b = integers(rng, 2, 136, 72), integers(rng, 2, 72, 424)
    for schedule in ({}, EARLY_AND_SHUFFLED):
        kc.environment = {"KERNELC_VARIANT": tile, **schedule}
        for got in in_every_layout(kc, "bf16", a, b):
            np.testing.assert_array_equal(got, a @ b)
        assert "has no variant" not in kc.stderr


@with_tma
@pytest.mark.parametrize("tile", ["128x160", "256x192"])
def test_a_narrowed_tile_of_fp8_has_the_bits_of_a_whole_one(kc, rng, tile):
    factors = random_factors(rng, "rows", M, N, 272)
    whole, want = run_form(kc, "rows", *factors)
    kc.environment = {"KERNELC_VARIANT": tile}
    np.testing.assert_array_equal(run_form(kc, "rows", *factors)[0], whole)
    assert "has no variant" not in kc.stderr
    assert worst_error(whole, want) < limit_for("rows")


@with_tma
@pytest.mark.parametrize("width", [pytest.param(160, marks=pytest.mark.quick("sm_90", "sm_100")), 192, 256])
def test_the_width_that_fills_a_wave_is_chosen(kc, rng, width):
    a, b = integers(rng, 128, K), integers(rng, K, width * MULTIPROCESSORS)
    got, counters = counted(kc, lambda: kc.run(product_program("bf16"), a, b))
    np.testing.assert_array_equal(got, a @ b)
    if SIMULATED:
        assert counters["blocks"] == MULTIPROCESSORS
        assert counters["tensor_multiply_adds"] == 128 * b.shape[1] * 64, "no column is multiplied in vain"
