"""What the compiler makes of each recipe: quantisers, FP8 checkpoints, histories, bound weights and messages."""

import json

import numpy as np
import pytest
import safetensors.numpy
from runner import dynamic, normal, rounded, single_op, worst_error

E4M3, E5M2, E8M0 = "f8E4M3FN", "f8E5M2", "f8E8M0FNU"
LARGEST = {E4M3: 448, E5M2: 57344}
# Ada and Hopper sum FP8 products in 14 bits between flushes.
FP8_SUMS = 2e-3


def spread(scales, block, shape):
    """Each block's scale at each of its places."""
    return scales[
        np.ix_(*(np.arange(size) // (step or max(size, 1)) for size, step in zip(shape, block, strict=True)))
    ]


def quantized(x, block, mx=None, element=E4M3):
    """Data and scales. `mx` is the rounding of E8M0 scales."""
    largest = np.abs(x)
    for axis, step in enumerate(block):
        largest = np.maximum.reduceat(largest, np.arange(0, x.shape[axis], step or x.shape[axis]), axis)
    if mx == "up":
        scales = 2 ** np.ceil(np.log2(largest / LARGEST[element]))
    elif mx == "floor":
        scales = 2 ** (np.floor(np.log2(largest)) - np.floor(np.log2(LARGEST[element])))
    else:
        scales = largest / LARGEST[element]
    scales = scales.astype(np.float32)
    scaled = x.astype(np.float32) * spread(1 / scales, block, x.shape)
    return rounded(np.clip(scaled, -LARGEST[element], LARGEST[element]), element), scales.astype(np.float64)


def through_fp8(x, recipe, rows=1):
    """x after a trip through the recipe, with blocks along its last axis."""
    ones = [1] * (x.ndim - 2)
    block = {"tensor": [0] * x.ndim, "block": [*ones, rows, 128], "mxfp8": [*ones, 1, 32]}[recipe]
    data, scales = quantized(x, block, "up" if recipe == "mxfp8" else None)
    return data * spread(scales, block, x.shape)


def gemm(attributes, rank=2, element="bf16", addend=False):
    operands = [dynamic(rank, element)] * 2 + [dynamic(rank, "f32")] * addend
    return single_op("kc.gemm", operands, [dynamic(rank, "f32")], attributes)


def checkpoint_gemm(a=None, b=None, attributes="", rank=2, result="f32"):
    """A product. A factor that is given as (element, scales' element, block) comes as data and scales."""
    wide, arguments, lines = dynamic(rank, "bf16"), [], []
    for name, stored in (("a", a), ("b", b)):
        if stored is None:
            arguments.append(f"%{name}: {wide}")
            continue
        data, scales = dynamic(rank, stored[0]), dynamic(rank, stored[1])
        arguments += [f"%{name}_data: {data}", f"%{name}_scales: {scales}"]
        lines.append(
            f"%{name} = kc.dequantize %{name}_data, %{name}_scales {{block = {stored[2]}}}"
            f" : ({data}, {scales}) -> {wide}"
        )
    return f"""func.func @main({", ".join(arguments)}) -> {dynamic(rank, result)} {{
      {" ".join(lines)}
      %y = kc.gemm %a, %b {{{attributes}}} : ({wide}, {wide}) -> {dynamic(rank, result)}
      return %y : {dynamic(rank, result)}
    }}"""


def stored(rng, shape, block, element=E4M3):
    """Data, scales, and what they stand for. The scales are powers of two, so that no product is rounded."""
    data = normal(rng, element, *shape)
    counts = [-(-size // step) if step else 1 for size, step in zip(shape, block, strict=True)]
    scales = 2.0 ** rng.integers(-3, 4, counts)
    return data, scales, data * spread(scales, block, shape)


PROJECTIONS = """!x = tensor<?x256xbf16>
!w = tensor<256x40xbf16>
!y = tensor<?x40xf32>
func.func @main(%x: !x, %w.q: !w, %w.k: !w) -> (!y, !y) {
  %q = kc.gemm %x, %w.q : (!x, !w) -> !y
  %k = kc.gemm %x, %w.k : (!x, !w) -> !y
  return %q, %k : !y, !y
}"""


def projections_inputs(rng):
    return normal(rng, "bf16", 9, 256), normal(rng, "bf16", 256, 40), normal(rng, "bf16", 256, 40)


# ---- Recipes ----


@pytest.mark.parametrize("recipe", ["tensor", "block", pytest.param("mxfp8", marks=pytest.mark.quick("sm_90"))])
def test_a_product_multiplies_its_factors_as_quantised_along_the_terms(kc, rng, recipe):
    a, b = (
        normal(rng, "bf16", 2, *shape) * 2.0 ** rng.integers(-2, 3, (2, *shape))
        for shape in [(19, 150), (140, 150)]
    )
    c = normal(rng, "f32", 2, 19, 140)
    want = 0.5 * through_fp8(a, recipe) @ through_fp8(b, recipe, rows=128).swapaxes(1, 2) - 3 * c
    options = f'scaling = "{recipe}", alpha = 0.5, beta = -3'
    assert worst_error(kc.run(gemm(options + ", trans_b", 3, addend=True), a, b, c), want) < FP8_SUMS
    assert kc.steps("scaling") == [recipe]
    got = kc.run(gemm(options + ", trans_a", 3, addend=True), a.swapaxes(1, 2).copy(), b.swapaxes(1, 2).copy(), c)
    assert worst_error(got, want) < FP8_SUMS


@pytest.mark.only("cpu", "sm_90")
@pytest.mark.parametrize("recipe", ["none", "tensor", "delayed", "block", "mxfp8"])
def test_sizes_may_be_0(kc, recipe):
    for m, n, k in [(0, 3, 5), (3, 0, 5), (3, 4, 0)]:
        got = kc.run(gemm(f'scaling = "{recipe}"'), np.ones((m, k)), np.ones((k, n)))
        np.testing.assert_array_equal(got, np.zeros((m, n)))


@pytest.mark.only("cpu")
def test_alpha_may_lie_outside_the_range_of_f32(kc):
    a = np.full((2, 2), 2.0**-50)
    np.testing.assert_allclose(kc.run(gemm("alpha = 1.0e45"), a, a), np.full((2, 2), 2.0**-99 * 1e45), rtol=1e-7)


@pytest.mark.only("cpu")
def test_a_default_recipe_leaves_fp64_and_ops_that_name_none_alone(kc, rng):
    a = normal(rng, "bf16", 8, 8)
    wide = single_op("kc.gemm", [dynamic(2, "f64")] * 2, [dynamic(2, "f64")])
    for program in (wide, gemm('scaling = "none"')):
        assert worst_error(kc.run(program, a, a, flags=["--scaling", "mxfp8"]), a @ a) < 1e-6


@pytest.mark.only("cpu", "sm_89")
@pytest.mark.parametrize("element", [E4M3, E5M2])
@pytest.mark.parametrize(
    "options,block,mx",
    [
        ('scaling = "tensor"', [0, 0], None),
        ('scaling = "block"', [1, 128], None),
        ('scaling = "block", block = [128, 128]', [128, 128], None),
        ("", [1, 32], "up"),
        ('rounding = "floor"', [1, 32], "floor"),
    ],
)
def test_quantize_gives_each_format_and_rounding(kc, rng, element, options, block, mx):
    x = normal(rng, "f32", 130, 140)
    results = [dynamic(2, element), dynamic(2, E8M0 if mx else "f32")]
    got = kc.run(single_op("kc.quantize", [dynamic(2, "f32")], results, options), x, results=2)
    for part, want in zip(got, quantized(x, block, mx, element), strict=True):
        np.testing.assert_array_equal(part, want)


@pytest.mark.only("cpu")
def test_one_scale_may_have_rank_0(kc, rng):
    x = normal(rng, "f32", 5, 7)
    types = [dynamic(2, E4M3), "tensor<f32>"]
    data, scale = kc.run(single_op("kc.quantize", [dynamic(2, "f32")], types, 'scaling = "tensor"'), x, results=2)
    assert scale.shape == ()
    got = kc.run(single_op("kc.dequantize", types, [dynamic(2, "f32")]), data, scale)
    np.testing.assert_array_equal(got, rounded(through_fp8(x, "tensor"), "f32"))


@pytest.mark.only("cpu", "sm_80")
@pytest.mark.parametrize("recipe", ["none", "tensor", "delayed", "block", "mxfp8"])
def test_what_lies_past_a_length_reaches_no_scale(kc, rng, recipe):
    heads = dynamic(4, "bf16")
    operands = [heads] * 3 + [dynamic(1, "i64"), dynamic(1, "bf16")]
    program = single_op("kc.attention", operands, [heads], f'with = ["lengths", "sinks"], scaling = "{recipe}"')
    q, k, v = (normal(rng, "bf16", 2, 2, count, 32) for count in (3, 45, 45))
    lengths, sinks = np.array([45, 13]), normal(rng, "bf16", 2)
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(32)) * (np.arange(45) < lengths[:, None, None, None])
    want = weights @ v / (weights.sum(3, keepdims=True) + np.exp(sinks)[:, None, None])
    k[1, :, 13:], v[1, :, 13:], v[1, :, 14] = 2.0**60, 2.0**60, np.nan
    assert worst_error(kc.run(program, q, k, v, lengths, sinks), want) < (0.02 if recipe == "none" else 0.2)
    assert kc.steps("scaling") == [recipe]
    assert "kc.attention: length 1 is negative, or more" in kc.refusal(
        program, q, k, v, np.array([45, 2**32]), sinks
    )


# ---- Factors that come quantised ----


@pytest.mark.only("cpu", "sm_100")
@pytest.mark.parametrize(
    "a,b,recipe",
    [
        (None, (E4M3, "f32", [128, 128]), "none"),
        (None, (E5M2, "f32", [0, 1]), "none"),
        ((E4M3, E8M0, [1, 32]), None, "none"),
        ((E4M3, "f32", [1, 0]), (E5M2, "f32", [0, 0]), "tensor"),
        ((E4M3, "f32", [1, 128]), (E4M3, "f32", [128, 128]), "block"),
        ((E5M2, E8M0, [1, 32]), (E4M3, E8M0, [32, 1]), "mxfp8"),
    ],
)
def test_a_product_reads_a_dequantized_factor_as_it_is(kc, rng, a, b, recipe):
    inputs, factors = [], []
    for form, shape in ((a, (21, 170)), (b, (170, 135))):
        parts = stored(rng, shape, form[2], form[0]) if form else [normal(rng, "bf16", *shape)] * 2
        inputs += parts[:-1]
        factors.append(parts[-1])
    assert worst_error(kc.run(checkpoint_gemm(a, b), *inputs), factors[0] @ factors[1]) < FP8_SUMS
    assert (kc.steps("op"), kc.steps("scaling")) == (["matmul"], [recipe])


@pytest.mark.only("cpu", "sm_90")
def test_a_recipe_quantises_only_the_other_factor(kc, rng):
    x, (data, scales, w) = normal(rng, "bf16", 3, 5, 200), stored(rng, (3, 140, 200), [0, 128, 128])
    program = checkpoint_gemm(b=(E4M3, "f32", [0, 128, 128]), attributes='trans_b, scaling = "block"', rank=3)
    assert worst_error(kc.run(program, x, data, scales), through_fp8(x, "block") @ w.swapaxes(1, 2)) < FP8_SUMS
    assert kc.steps("op") == ["quantize", "matmul"]


@pytest.mark.only("cpu")
def test_transposes_between_the_two_ops_are_seen_through(kc, rng):
    program = """!n = tensor<?x?xf8E4M3FN>
    !w = tensor<?x?xf32>
    func.func @main(%x: !w, %data: !n, %scales: !w) -> !w {
      %w = kc.dequantize %data, %scales {block = [1, 64]} : (!n, !w) -> !w
      %t = kc.transpose %w : (!w) -> !w
      %y = kc.gemm %x, %t : (!w, !w) -> !w
      return %y : !w
    }"""
    x, (data, scales, w) = normal(rng, "f32", 5, 100), stored(rng, (7, 100), [1, 64])
    assert worst_error(kc.run(program, x, data, scales), x @ w.T) < 1e-6
    assert kc.steps("op") == ["matmul"]


@pytest.mark.only("cpu")
def test_fp8_factors_with_no_scales_are_multiplied_as_they_are(kc, rng):
    a, b = normal(rng, E4M3, 2, 5, 40), normal(rng, E5M2, 2, 40, 6)
    program = single_op("kc.gemm", [dynamic(3, E4M3), dynamic(3, E5M2)], [dynamic(3, "f32")])
    assert worst_error(kc.run(program, a, b), a @ b) < 1e-6


@pytest.mark.only("cpu")
def test_blocks_that_no_kernel_reads_are_expanded_with_a_warning(kc, rng):
    x, (data, scales, w) = normal(rng, "bf16", 5, 50), stored(rng, (50, 9), [7, 1])
    program = checkpoint_gemm(b=(E4M3, "f32", [7, 1]))
    assert "b is expanded first" in kc.call(program, x, data, scales).stderr
    assert worst_error(kc.run(program, x, data, scales), x @ w) < 1e-6


# ---- Quantising once ----


@pytest.mark.only("cpu", "sm_90")
@pytest.mark.parametrize("recipe", ["tensor", "block", "mxfp8"])
def test_products_share_a_quantiser_and_bound_weights_need_none(kc, rng, recipe):
    inputs = projections_inputs(rng)
    each_call = kc.run(PROJECTIONS, *inputs, flags=["--scaling", recipe], results=2)
    assert kc.steps("op").count("quantize") == 3
    once = kc.run(PROJECTIONS, *inputs, flags=["--scaling", recipe, "--bind", "w.*"], results=2)
    assert kc.steps("op") == ["quantize", "matmul_siblings"]
    np.testing.assert_array_equal(once, each_call)


@pytest.mark.only("cpu", "sm_90")
def test_delayed_scaling_follows_its_history(kc, rng):
    x, q, k = projections_inputs(rng)
    flags = ["--scaling", "delayed", "--state", "state.safetensors"]
    first = kc.run(PROJECTIONS, x, q, k, flags=flags, results=2)[0]
    assert worst_error(first, through_fp8(x, "tensor") @ through_fp8(q, "tensor")) < FP8_SUMS
    assert (kc.steps("scaling"), kc.steps("clipped")) == (["delayed"], [0] * 3)

    top = np.abs(x).max()
    second = kc.run(PROJECTIONS, 4 * x, q, k, flags=flags, results=2)[0]
    assert (
        worst_error(second, through_fp8(np.clip(4 * x, -top, top), "tensor") @ through_fp8(q, "tensor")) < FP8_SUMS
    )
    assert kc.steps("clipped")[0] >= np.sum(np.abs(4 * x) > 1.04 * top) > 0
    state = safetensors.numpy.load_file(kc.folder / "state.safetensors")
    assert sorted(state) == ["gemm.0.a", "gemm.0.b", "gemm.1.b"]
    np.testing.assert_array_equal(state["gemm.0.a"], [4 * top, top] + [0] * 1022)


AFTER_OTHERS = """
!m = tensor<?x?xf32>
!wide = tensor<?x?xf64>
func.func @main(%x: !m, %w: !m) -> (!m, RESULT) {
  EARLIER
  %y = kc.gemm %x, %w {scaling = "delayed"} : (!m, !m) -> !m
  return %y, %p : !m, RESULT
}"""
PRODUCT = "kc.gemm %x, %x : (!m, !m) ->"
EARLIER_PRODUCTS = {
    "widened": (f"%p = {PRODUCT} !wide", "!wide", 1),
    "repeated": (f"%a = {PRODUCT} !m\n%b = {PRODUCT} !m\n%p = arith.addf %a, %b : !m", "!m", 2),
    "f64 as written": (
        "%e = arith.extf %x : !m to !wide\n%p = kc.gemm %e, %e : (!wide, !wide) -> !wide",
        "!wide",
        0,
    ),
}


@pytest.mark.only("cpu")
@pytest.mark.parametrize("case", EARLIER_PRODUCTS)
def test_histories_are_numbered_as_the_program_is_written(kc, rng, case):
    earlier, result, number = EARLIER_PRODUCTS[case]
    x, w = normal(rng, "f32", 2, 8, 8)
    source = AFTER_OTHERS.replace("EARLIER", earlier).replace("RESULT", result)
    kc.run(source, x, w, flags=["--state", "state.safetensors"], results=2)
    state = safetensors.numpy.load_file(kc.folder / "state.safetensors")
    assert {name: history[0] for name, history in state.items()} == {
        f"gemm.{number}.a": np.abs(x).max(),
        f"gemm.{number}.b": np.abs(w).max(),
    }


# Sums of these overflow f32, and f32 would round the second square away. Both are FP8 values times 2^100.
FAR_APART = np.array([[448 * 2.0**100, 2.0**91]])


@pytest.mark.parametrize(
    "recipe", ["tensor", "delayed", pytest.param("block", marks=pytest.mark.quick("sm_90")), "mxfp8"]
)
def test_a_recipe_with_an_f64_result_sums_in_f64(kc, recipe):
    source = single_op("kc.gemm", [dynamic(2, "f32")] * 2, [dynamic(2, "f64")], f'scaling = "{recipe}"')
    assert kc.run(source, FAR_APART, FAR_APART.T.copy()) == 448**2 * 2.0**200 + 2.0**182
    assert "its result is f64" in kc.stderr


def test_an_f64_result_keeps_the_recipe_and_the_other_attributes(kc, rng):
    attributes = 'scaling = "mxfp8", trans_a = true, alpha = 0.1, beta = 3.0'
    source = single_op("kc.gemm", [dynamic(3, "bf16")] * 2 + [dynamic(3, "f64")], [dynamic(3, "f64")], attributes)
    a, b, c = normal(rng, "bf16", 2, 70, 5), normal(rng, "bf16", 2, 70, 9), rng.standard_normal((2, 5, 9))
    a8, b8 = (through_fp8(x.swapaxes(1, 2), "mxfp8") for x in (a, b))
    assert worst_error(kc.run(source, a, b, c, flags=["--check"]), 0.1 * a8 @ b8.swapaxes(1, 2) + 3 * c) < 1e-14


def test_a_batch_with_an_f64_result_may_share_a_matrix(kc, rng):
    source = single_op("kc.gemm", [dynamic(2, "f32"), dynamic(3, "f32")], [dynamic(3, "f64")], 'scaling = "mxfp8"')
    a, b = normal(rng, "f32", 5, 40), normal(rng, "f32", 3, 40, 7)
    want = through_fp8(a, "mxfp8") @ through_fp8(b.swapaxes(1, 2), "mxfp8").swapaxes(1, 2)
    assert worst_error(kc.run(source, a, b), want) < 1e-14


@pytest.mark.parametrize("sides", ["a", "b", "ab"])
def test_dequantized_operands_with_an_f64_result_sum_in_f64(kc, sides):
    source = checkpoint_gemm(**dict.fromkeys(sides, (E4M3, "f32", [0, 0])), result="f64")
    a, b, scale = FAR_APART, FAR_APART.T * [1, -1, 0], np.array([[2.0**100]])
    inputs = [part for side, x in (("a", a), ("b", b)) for part in ([x / scale, scale] if side in sides else [x])]
    np.testing.assert_array_equal(kc.run(source, *inputs), a @ b)


# ---- Kernels ----


@pytest.mark.only("sm_89", "sm_90")
def test_every_batch_size_runs_on_a_handful_of_kernels(kc, rng):
    def program(rows):
        return single_op("kc.gemm", [f"tensor<{rows}x32xbf16>", "tensor<32x8xbf16>"], [f"tensor<{rows}x8xf32>"])

    def compiled():
        return json.loads(kc.command("cache", "--json").stdout)["entries"]

    kc.environment["KERNELC_CACHE_DIR"] = str(kc.folder / "cache")
    b, kernels, counts = normal(rng, "bf16", 32, 8), set(), set()
    for rows in sorted({min(2**power + offset, 4096) for power in range(13) for offset in (0, 1)}):
        a = normal(rng, "bf16", rows, 32)
        got = kc.run(program("?" if rows % 2 else rows), a, b, flags=["--scaling", "block"])
        assert worst_error(got, through_fp8(a, "block") @ through_fp8(b.T, "block", rows=128).T) < 2 * FP8_SUMS
        kernels.update(kc.steps("kernel"))
        counts.add(compiled())
    assert len(counts) == 1 and len(kernels) <= 8


# ---- Messages ----


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "shapes,message",
    [
        (
            ["1x6x2x8", "1x4x3x8", "1x4x3x8"],
            "q has 6 heads, which is no multiple of k's 4: "
            "x0 is 1x6x2x8 (input0.npy) and x1 is 1x4x3x8 (input1.npy)",
        ),
        (["1x4x2x8", "1x4x3x8", "1x2x3x8"], "the numbers of heads differ: k has 4 and v has 2"),
        (["1x4x2x8", "1x4x3x9", "1x4x3x8"], "head sizes differ: q has 8 and k has 9"),
        (["1x4x2x8", "1x4x3x8", "1x4x5x8"], "the numbers of keys differ: k has 3 and v has 5"),
        (["2x4x2x8", "1x4x3x8", "1x4x3x8"], "batch sizes differ: q has 2 and k has 1"),
        (["1x1x2x8", "1x1x3x8", "1x1x3x257"], "v's head size is 257, and the largest is 256"),
    ],
)
def test_attention_names_both_sides_of_a_mismatch(kc, shapes, message):
    program = single_op("kc.attention", [dynamic(4, "f16")] * 3, [dynamic(4, "f16")], 'scaling = "mxfp8"')
    inputs = [np.zeros([int(size) for size in shape.split("x")]) for shape in shapes]
    assert f"model.ir:2:13: kc.attention: {message}" in kc.refusal(program, *inputs)


@pytest.mark.only("cpu")
def test_products_name_both_sides_of_a_mismatch(kc):
    x, data = np.ones((2, 300)), np.ones((300, 130))
    program = checkpoint_gemm(b=(E4M3, "f32", [128, 128]))
    assert (
        "kc.dequantize: along axis 0, blocks of [128, 128] need 3 scales, not 2: "
        "b_data is 300x130 (input1.npy) and b_scales is 2x3 (input2.npy)"
    ) in kc.refusal(program, x, data, np.ones((2, 3)))
    assert (
        "scale kinds differ: b comes with f32 scales for blocks of 128 by 128 terms, "
        'which scaling = "mxfp8" can\'t give a; use "block", "none" or "auto"'
    ) in kc.refusal(program, x, data, np.ones((3, 2)), flags=["--scaling", "mxfp8"])
    assert "inner sizes differ: a has 300 and b has 2: x0 is 2x300 (input0.npy) and x1 is 2x300" in kc.refusal(
        gemm('scaling = "block"'), x, x
    )
