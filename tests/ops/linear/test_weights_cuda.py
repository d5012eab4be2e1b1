"""Products of 16-bit activations and FP8 weights on wgmma and tcgen05."""

import numpy as np
import pytest
from gpu import ARCHITECTURE
from runner import dynamic, single_op, worst_error
from test_matmul import E4M3, E5M2, E8M0, F32_ERROR, FORMS, Factor, integers, run_form
from test_matmul_cuda import counted, on_every_tile

pytestmark = pytest.mark.only("sm_90", "sm_100", "sm_103", "cuda")

LOOP = {"sm_90": "wgmma", "sm_100": "tcgen05", "sm_103": "tcgen05", "sm_110": "tcgen05"}.get(ARCHITECTURE)
WEIGHTS = {
    "block": FORMS["weights_block"],
    "rows": FORMS["weights_rows"],
    "mx": FORMS["weights_mx"],
    "odd": (Factor("f16"), Factor(E4M3, "f32", (5, 96))),
    "long": (Factor("bf16"), Factor(E5M2, E8M0, (0, 384))),
}


@pytest.fixture
def form(request, monkeypatch):
    monkeypatch.setitem(FORMS, "weights", WEIGHTS[request.param])
    return WEIGHTS[request.param]


def assert_ran_on_its_loop(kc, rows):
    if LOOP is not None:
        assert kc.steps("kernel")[0].startswith(f"matmul_weights_{LOOP}<")
        assert kc.steps("kernel")[0].endswith(f", {rows}>")


@pytest.mark.parametrize(
    "form", [pytest.param("block", marks=pytest.mark.quick("sm_90", "sm_100")), "rows", "mx"], indirect=True
)
def test_one_row_takes_the_small_tile_and_loses_no_bit_of_the_weights(kc, rng, form):
    """The stages wrap, and k is split."""
    left, right = form[0].random(rng, 1, 2600), form[1].random(rng, 200, 2600)
    assert worst_error(*run_form(kc, "weights", left, right)) < F32_ERROR
    assert_ran_on_its_loop(kc, 16)


@pytest.mark.parametrize("form", ["block"], indirect=True)
def test_many_rows_take_the_large_tile(kc, rng, form):
    left, right = form[0].random(rng, 300, 656), form[1].random(rng, 256, 656)
    assert worst_error(*run_form(kc, "weights", left, right)) < F32_ERROR
    assert_ran_on_its_loop(kc, 128)


@pytest.mark.parametrize("form", ["rows", "mx", "odd", "long"], indirect=True)
def test_parts_of_k_may_start_within_a_block_of_scales(kc, rng, form):
    left, right = form[0].random(rng, 37, 1700), form[1].random(rng, 150, 1700)
    assert worst_error(*on_every_tile(kc, "weights", lambda: run_form(kc, "weights", left, right))) < F32_ERROR


@pytest.mark.parametrize("form", ["block", "mx"], indirect=True)
def test_what_is_not_finite_reaches_only_its_results(kc, rng, form):
    left, right = form[0].random(rng, 5, 144), form[1].random(rng, 140, 144)
    left[0][1, 143] = right[0][7, 2] = right[1][-1, -1] = np.nan
    got, want = run_form(kc, "weights", left, right)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < F32_ERROR


@pytest.mark.parametrize("form", ["block"], indirect=True)
@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 16), (3, 0, 16), (3, 8, 0)])
def test_an_empty_axis(kc, rng, form, m, n, k):
    got, _ = run_form(kc, "weights", form[0].random(rng, m, k), form[1].random(rng, n, k))
    np.testing.assert_array_equal(got, np.zeros((m, n), np.float32), strict=True)


@pytest.mark.parametrize(("scaling", "scales"), [("block", "f32"), ("mxfp8", E8M0)])
def test_a_batch_with_a_quantising_tail(kc, rng, scaling, scales):
    x, w, y, results = (
        dynamic(3, "bf16"),
        dynamic(3, E4M3),
        dynamic(3, "f32"),
        [dynamic(3, E4M3), dynamic(3, scales)],
    )
    both, recipe = ", ".join(results), f'scaling = "{scaling}"'
    program = f"""func.func @main(%a: {x}, %data: {w}, %scales: {y}) -> ({both}) {{
      %b = kc.dequantize %data, %scales {{block = [1, 1, 128]}} : ({w}, {y}) -> {x}
      %c = kc.gemm %a, %b {{trans_b = true}} : ({x}, {x}) -> {y}
      %q, %s = kc.quantize %c {{{recipe}}} : ({y}) -> ({both})
      return %q, %s : {both}
    }}"""
    a, data, powers = integers(rng, 2, 21, 256), integers(rng, 2, 272, 256), 2.0 ** rng.integers(0, 3, (2, 272, 2))
    sums = a @ (data * powers.repeat(128, 2)).mT
    apart = kc.run(single_op("kc.quantize", [y], results, recipe), sums, results=2, backend="cpu")
    for tile in ("16x128", "128x128") if LOOP else ("128x128",):
        got, _ = counted(kc, lambda: kc.run(program, a, data, powers, results=2), KERNELC_VARIANT=tile)
        assert kc.report["launches"] == 1
        for ours, want in zip(got, apart, strict=True):
            np.testing.assert_array_equal(ours, want)
