"""FP4 against NumPy: kc.quantize and kc.dequantize bit for bit, and the products that read it."""

import numpy as np
import pytest
from fp4_reference import BLOCKS, dequantized, quantized, random_weights, through_fp4
from gpu import ARCHITECTURE, BACKEND, SIMULATED
from numpy.testing import assert_array_equal
from runner import dynamic, normal, rounded, single_op, worst_error

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

F32_ERROR = 2e-6
HAS_TMA = ARCHITECTURE in ("sm_90", "sm_100", "sm_103", "sm_110")
SUMS = dynamic(2, "f32")


def operand_types(recipe, rank):
    return [dynamic(rank, "ui8")] * 2 + [dynamic(rank, "f32")] * (recipe == "nvfp4")


def weights(name, recipe, element, rank=2):
    """Arguments, and the line that makes %name of them."""
    types = operand_types(recipe, rank)
    parts = [f"%{name}.{part}" for part in ("data", "scales", "tensor_scale")[: len(types)]]
    line = f"%{name} = kc.dequantize {', '.join(parts)} : ({', '.join(types)}) -> {dynamic(rank, element)}"
    return ", ".join(map(": ".join, zip(parts, types, strict=True))), line


def product(recipe, element, rank=2, factors="%a, %w", attributes="trans_b"):
    arguments, line = weights("w", recipe, element, rank)
    x, y = dynamic(rank, element), dynamic(rank, "f32")
    return f"""func.func @main(%a: {x}, {arguments}) -> {y} {{
      {line}
      %y = kc.gemm {factors} {{{attributes}}} : ({x}, {x}) -> {y}
      return %y : {y}
    }}"""


def hostile(rng, element, *shape):
    """Rows of many sizes, every tie, and blocks of zeros, of tiny values and with values that are not finite."""
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-12, 8, (*shape[:-1], 1))
    rows = x.reshape(-1, shape[-1])
    rows[0, :49] = np.arange(-24, 25) / 4
    rows[1, :40], rows[1, 64:] = 0, rows[1, 64:] * 2.0**-130
    rows[2, 3], rows[2, 40], rows[3, -1] = np.nan, -np.inf, np.inf
    return rounded(x, element)


@pytest.mark.parametrize(
    ("recipe", "rounding", "element", "shape"),
    [
        pytest.param("mxfp4", "up", "bf16", (2, 35, 531), marks=pytest.mark.quick("sm_80")),
        ("mxfp4", "floor", "f32", (5, 2200)),
        pytest.param("nvfp4", None, "f32", (2, 35, 531), marks=pytest.mark.quick("sm_90")),
        ("nvfp4", None, "f16", (5, 2200)),
        ("nvfp4", None, "f64", (5, 96)),
    ],
)
def test_quantizing_gives_numpys_bits(kc, rng, recipe, rounding, element, shape):
    x, rank = hostile(rng, element, *shape), len(shape)
    results = [dynamic(rank, "ui8")] * 2 + ["tensor<f32>"] * (recipe == "nvfp4")
    how = f'scaling = "{recipe}"' + (f', rounding = "{rounding}"' if rounding else "")
    program = single_op("kc.quantize", [dynamic(rank, element)], results, how)
    for layout in (x, np.asfortranarray(x)):
        got = kc.run(program, layout, results=len(results), flags=["--check"])
        for ours, want in zip(got, quantized(x, recipe, rounding), strict=True):
            assert_array_equal(ours, want, strict=True)


@pytest.mark.parametrize("shape", [(0, 32), (3, 0), (1,)])
def test_quantizing_few_values_or_none(kc, shape):
    x, bytes_type = np.full(shape, 3.0), dynamic(len(shape), "ui8")
    program = single_op("kc.quantize", [dynamic(len(shape), "f32")], [bytes_type, bytes_type, "tensor<f32>"])
    for ours, want in zip(kc.run(program, x, results=3), quantized(x, "nvfp4"), strict=True):
        assert_array_equal(ours, want, strict=True)


@pytest.mark.parametrize("element", ["f64", "f32", "f16", "bf16"])
@pytest.mark.parametrize("recipe", BLOCKS)
def test_dequantizing_every_code_with_every_scale(kc, rng, recipe, element):
    parts = random_weights(rng, recipe, 2, 64, 2 * BLOCKS[recipe] + 6)
    parts[1][..., :2] = np.arange(256).reshape(2, 64, 2)
    if recipe == "nvfp4":
        parts[2][:, 0, 0] = 0.375, 5
    program = single_op("kc.dequantize", operand_types(recipe, 3), [dynamic(3, element)])
    assert_array_equal(kc.run(program, *parts), rounded(dequantized(recipe, *parts), element))


@pytest.mark.parametrize(
    ("recipe", "scales"), [("mxfp4", "f8E8M0FNU"), ("nvfp4", "f8E4M3FN")], ids=["mxfp4", "nvfp4"]
)
def test_signed_bytes_and_typed_scales_pass_from_a_quantiser_to_a_product(kc, rng, recipe, scales):
    types = [dynamic(2, "i8"), dynamic(2, scales)] + ["tensor<f32>"] * (recipe == "nvfp4")
    parts, listed = ", ".join(f"%q{i}" for i in range(len(types))), ", ".join(types)
    program = f"""func.func @main(%a: {SUMS}, %w: {SUMS}) -> ({SUMS}, {SUMS}) {{
      {parts} = kc.quantize %w : ({SUMS}) -> ({listed})
      %b = kc.dequantize {parts} : ({listed}) -> {SUMS}
      %y = kc.gemm %a, %b {{trans_b}} : ({SUMS}, {SUMS}) -> {SUMS}
      return %y, %b : {SUMS}, {SUMS}
    }}"""
    a, w = normal(rng, "f32", 3, 72), normal(rng, "f32", 10, 72)
    y, b = kc.run(program, a, w, results=2, flags=["--check"])
    assert worst_error(b, through_fp4(w, recipe)) < 2e-7 and worst_error(y, a @ b.T) < F32_ERROR
    assert kc.steps("scaling") == [recipe]


@pytest.mark.only("cpu")
@pytest.mark.parametrize("recipe", BLOCKS)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 133, 2880), (7, 9, 550), (29, 70, 602), (20, 3, 94)])
def test_thin_and_wide_products_on_the_cpu(kc, rng, each_path, recipe, m, n, k):
    a, parts = normal(rng, "bf16", m, k), random_weights(rng, recipe, n, k)
    assert worst_error(kc.run(product(recipe, "bf16"), a, *parts), a @ dequantized(recipe, *parts).T) < F32_ERROR
    assert kc.steps("op") == ["matmul"] and kc.steps("scaling") == [recipe]


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize(
    ("recipe", "element"),
    [
        pytest.param("mxfp4", "bf16", marks=pytest.mark.quick("sm_80")),
        pytest.param("nvfp4", "f16", marks=pytest.mark.quick("sm_90")),
        pytest.param("nvfp4", "bf16", marks=pytest.mark.quick("sm_100")),
        ("mxfp4", "f16"),
        ("mxfp4", "f32"),
        ("nvfp4", "f32"),
    ],
)
def test_every_tile_gives_the_same_bits(kc, rng, recipe, element):
    """k is split, ends within a block, and leaves the rows of scales unaligned."""
    a, parts = normal(rng, element, 2, 19, 1058), random_weights(rng, recipe, 2, 160, 1058)
    kc.assert_nothing_spills(product(recipe, element, 3))
    results = []
    for tile in ("16x128" if HAS_TMA and element != "f32" else "32x128", "128x128"):
        kc.environment = {"KERNELC_VARIANT": tile}
        result, counters = kc.counting(lambda: kc.run(kc.folder / "all.kcb", a, *parts))
        assert "has no variant" not in kc.stderr
        assert not SIMULATED or not any(any(each["shared_bank_conflicts"].values()) for each in counters.values())
        results.append(result)
    assert worst_error(results[0], a @ dequantized(recipe, *parts).mT) < F32_ERROR
    assert_array_equal(*results)


def test_a_tail_may_quantise_the_result_to_fp8(kc, rng):
    x, (arguments, line) = dynamic(2, "bf16"), weights("w", "nvfp4", "bf16")
    results = [dynamic(2, "f8E4M3FN"), SUMS]
    program = f"""func.func @main(%a: {x}, {arguments}) -> ({", ".join(results)}) {{
      {line}
      %y = kc.gemm %a, %w {{trans_b}} : ({x}, {x}) -> {SUMS}
      %data, %scales = kc.quantize %y {{scaling = "block"}} : ({SUMS}) -> ({", ".join(results)})
      return %data, %scales : {", ".join(results)}
    }}"""
    a, parts = normal(rng, "bf16", 21, 96), random_weights(rng, "nvfp4", 256, 96)
    if BACKEND != "cpu":
        kc.assert_nothing_spills(program)
    data, scales = kc.run(program, a, *parts, results=2)
    want = a @ dequantized("nvfp4", *parts).T
    np.testing.assert_allclose(448 * scales, abs(want).reshape(21, 2, 128).max(2), rtol=1e-5)
    assert worst_error(data * scales.repeat(128, 1), want) < 0.04 and kc.steps("op") == ["matmul"]


@pytest.mark.parametrize("element", ["bf16", "f16"])
@pytest.mark.parametrize("recipe", BLOCKS)
def test_a_product_widens_every_code_with_every_scale(kc, rng, recipe, element):
    """Each column has one weight that is not 0. A GPU rounds it to a's type, as kc.dequantize would."""
    scales, codes = (each.reshape(-1, 1).astype(np.uint8) for each in np.indices((256, 16)))
    parts = [np.pad(codes, [(0, 0), (0, 7)]), scales] + [np.ones((1, 1), np.float32)] * (recipe == "nvfp4")
    got = kc.run(product(recipe, element), np.ones((1, 16)), *parts)
    assert_array_equal(got[0], rounded(dequantized(recipe, *parts)[:, 0], "f32" if BACKEND == "cpu" else element))


@pytest.mark.parametrize("m", [2, 17])
@pytest.mark.parametrize("recipe", BLOCKS)
def test_any_strides_and_what_is_not_finite(kc, rng, recipe, m):
    a, parts = normal(rng, "bf16", m, 166), random_weights(rng, recipe, 40, 166)
    a[1, -1], parts[1][7, -1], parts[1][8, 0] = np.nan, 255, 255
    got = kc.run(product(recipe, "bf16"), a, *map(np.asfortranarray, parts))
    want = a @ dequantized(recipe, *parts).T
    assert_array_equal(np.isnan(got), np.isnan(want))
    assert worst_error(np.nan_to_num(got), np.nan_to_num(want)) < F32_ERROR


@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 32), (3, 0, 32), (3, 8, 0), (12, 12, 0)])
def test_an_empty_axis(kc, rng, m, n, k):
    got = kc.run(product("nvfp4", "bf16"), np.ones((m, k)), *random_weights(rng, "nvfp4", n, k))
    assert_array_equal(got, np.zeros((m, n), np.float32), strict=True)


def test_the_weights_may_be_on_the_left_and_an_fp8_default_leaves_them_alone(kc, rng):
    a, parts = normal(rng, "bf16", 5, 64), random_weights(rng, "nvfp4", 24, 64)
    got = kc.run(product("nvfp4", "bf16", factors="%w, %a"), a, *parts, flags=["--scaling=mxfp8"])
    assert worst_error(got.T, a @ dequantized("nvfp4", *parts).T) < F32_ERROR
    assert kc.steps("scaling") == ["nvfp4"] and "dequantize_fp4" not in kc.steps("op")


def test_bytes_that_run_across_the_terms_are_expanded_with_a_warning(kc, rng):
    a, parts = normal(rng, "bf16", 5, 24), random_weights(rng, "mxfp4", 24, 64)
    got = kc.run(product("mxfp4", "bf16", attributes=""), a, *parts)
    assert worst_error(got, a @ dequantized("mxfp4", *parts)) < F32_ERROR
    assert "b is expanded first: FP4 data must have the product's terms along their last axis" in kc.stderr


@pytest.mark.parametrize("recipe", BLOCKS)
def test_siblings_share_a_launch(kc, rng, recipe):
    x, both = dynamic(2, "bf16"), [weights(name, recipe, "bf16") for name in ("q", "k")]
    program = f"""func.func @main(%a: {x}, {both[0][0]}, {both[1][0]}) -> ({SUMS}, {SUMS}) {{
      {both[0][1]}
      {both[1][1]}
      %y = kc.gemm %a, %q {{trans_b}} : ({x}, {x}) -> {SUMS}
      %z = kc.gemm %a, %k {{trans_b}} : ({x}, {x}) -> {SUMS}
      return %y, %z : {SUMS}, {SUMS}
    }}"""
    a, parts = normal(rng, "bf16", 2, 96), [random_weights(rng, recipe, n, 96) for n in (136, 24)]
    for got, own in zip(kc.run(program, a, *parts[0], *parts[1], results=2), parts, strict=True):
        assert worst_error(got, a @ dequantized(recipe, *own).T) < F32_ERROR
    assert kc.steps("op") == ["matmul_siblings"]


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_gate_and_each_group_have_their_own_tensor_scale_before_the_bias(kc, rng, element):
    x, w, at = dynamic(2, element), dynamic(3, element), dynamic(1, "i32")
    both = [weights(name, "nvfp4", element, 3) for name in ("gate", "up")]
    program = f"""func.func @main(%a: {x}, %at: {at}, %bias: {SUMS}, {both[0][0]}, {both[1][0]}) -> {SUMS} {{
      {both[0][1]}
      {both[1][1]}
      %g = kc.grouped_gemm %a, %gate, %at, %bias {{trans_b}} : ({x}, {w}, {at}, {SUMS}) -> {SUMS}
      %u = kc.grouped_gemm %a, %up, %at, %bias {{trans_b}} : ({x}, {w}, {at}, {SUMS}) -> {SUMS}
      %y = arith.mulf %g, %u : {SUMS}
      return %y : {SUMS}
    }}"""
    a, bias, groups = normal(rng, element, 24, 96), normal(rng, "f32", 3, 40), np.repeat([0, 2], [2, 19])
    parts = [random_weights(rng, "nvfp4", 3, 40, 96) for _ in both]
    got = kc.run(program, a, np.array([0, 2, 2, 21]), bias, *parts[0], *parts[1], flags=["--check"])
    gate, up = ((dequantized("nvfp4", *own)[groups] @ a[:21, :, None])[..., 0] + bias[groups] for own in parts)
    assert worst_error(got[:21], gate * up) < F32_ERROR and not got[21:].any()
    assert kc.steps("op") == ["grouped_matmul"]


@pytest.mark.parametrize("recipe", BLOCKS)
def test_a_recipe_quantises_only_b_and_a_bound_one_once(kc, rng, recipe):
    """k is odd, and b is [k, n]."""
    x = dynamic(2, "bf16")
    program = single_op("kc.gemm", [x, x], [SUMS], f'scaling = "{recipe}"')
    a, b = normal(rng, "bf16", 11, 77), normal(rng, "bf16", 77, 35)
    for flags, ops in ([["--check"], ["quantize_fp4", "matmul"]], [["--bind=x1"], ["matmul"]]):
        assert worst_error(kc.run(program, a, b, flags=flags), a @ through_fp4(b.T, recipe).T) < F32_ERROR
        assert kc.steps("op") == ops and kc.steps("scaling") == [recipe]


@pytest.mark.parametrize("recipe", BLOCKS)
def test_a_default_reaches_grouped_products(kc, rng, recipe):
    program = single_op("kc.grouped_gemm", [dynamic(2, "f16"), dynamic(3, "f16"), dynamic(1, "i32")], [SUMS])
    a, w = normal(rng, "f16", 14, 51), normal(rng, "f16", 2, 51, 24)
    got = kc.run(program, a, w, np.array([0, 3, 14]), flags=[f"--scaling={recipe}", "--bind=x1", "--check"])
    narrow = through_fp4(w.mT, recipe).mT
    assert worst_error(got, np.vstack([a[:3] @ narrow[0], a[3:] @ narrow[1]])) < F32_ERROR
    assert kc.steps("op") == ["grouped_matmul"]


@pytest.mark.only("cpu")
def test_a_default_passes_over_what_has_no_weights(kc, rng):
    batch, heads, doubles = dynamic(3, "f32"), dynamic(4, "f32"), dynamic(2, "f64")
    returned = ", ".join([SUMS, SUMS, batch, heads, doubles])
    program = f"""func.func @main(%x: {SUMS}, %w: {SUMS}, %p: {batch}, %q: {batch}, %h: {heads}) -> ({returned}) {{
      %turned = kc.transpose %w {{perm = [1, 0]}} : ({SUMS}) -> {SUMS}
      %linear = kc.gemm %x, %turned : ({SUMS}, {SUMS}) -> {SUMS}
      %of_a_result = kc.gemm %w, %linear : ({SUMS}, {SUMS}) -> {SUMS}
      %gram = kc.gemm %x, %x {{trans_b}} : ({SUMS}, {SUMS}) -> {SUMS}
      %batched = kc.gemm %p, %q : ({batch}, {batch}) -> {batch}
      %attended = kc.attention %h, %h, %h : ({heads}, {heads}, {heads}) -> {heads}
      %wide = kc.gemm %x, %w : ({SUMS}, {SUMS}) -> {doubles}
      return %of_a_result, %gram, %batched, %attended, %wide : {returned}
    }}"""
    inputs = [normal(rng, "f32", *(2,) * extra, 32, 32) for extra in (0, 0, 1, 1, 2)]
    plain = kc.run(program, *inputs, results=5)
    got = kc.run(program, *inputs, results=5, flags=["--scaling=mxfp4"])
    assert [each for each in kc.steps("scaling") if each != "none"] == ["mxfp4"]
    x, w = inputs[:2]
    assert worst_error(got[0], w @ x @ through_fp4(w, "mxfp4").T) < F32_ERROR
    for ours, want in zip(got[1:], plain[1:], strict=True):
        assert_array_equal(ours, want)


@pytest.mark.only("cpu")
def test_a_recipe_written_on_attention_is_not_passed_over_in_silence(kc):
    heads = dynamic(4, "f32")
    kc.call(single_op("kc.attention", [heads] * 3, [heads], 'scaling = "nvfp4"'), *[np.ones((1, 1, 2, 8))] * 3)
    assert 'it stays unscaled, since scaling = "nvfp4" is for the weights of a product' in kc.stderr


@pytest.mark.only("cpu")
def test_sizes_that_do_not_fit_fail_the_call(kc, rng):
    data, scales = random_weights(rng, "mxfp4", 8, 64)
    program = product("mxfp4", "bf16")
    assert "blocks of [1, 32] need 2 scales, not 1" in kc.refusal(program, np.ones((1, 64)), data, scales[:, :1])
    assert "inner sizes differ" in kc.refusal(program, np.ones((1, 63)), data, scales)
