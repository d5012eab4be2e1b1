"""kc.quantize and kc.dequantize against NumPy, bit for bit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from runner import dynamic, normal, rounded, single_op

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LARGEST = {"f8E4M3FN": 448, "f8E5M2": 57344}
BLOCKS = {"tensor": (0, 0), "block": (1, 128), "mxfp8": (1, 32)}


def spread(scales, block, shape):
    return scales[np.ix_(*(np.arange(size) // (each or size + 1) for size, each in zip(shape, block, strict=True)))]


def largest_of_blocks(sizes, block):
    for axis, each in enumerate(block):
        if each == 0:
            sizes = sizes.max(axis, keepdims=True, initial=0)
        else:
            sizes = np.maximum.reduceat(sizes, np.arange(0, sizes.shape[axis], each), axis)
    return sizes


def quantized(x, fp8, block, rounding=None):
    limit = LARGEST[fp8]
    if rounding is None:
        largest = largest_of_blocks(np.where(np.isfinite(x), abs(x), 0), block)
        scales = np.where(largest == 0, 1, np.maximum(rounded(largest / limit, "f32"), 2.0**-126))
    else:
        largest = largest_of_blocks(abs(x), block)
        power = np.ceil(np.log2(largest / limit)) if rounding == "up" else np.floor(np.log2(largest * 1.75 / limit))
        scales = np.where(np.isfinite(largest), 2 ** np.maximum(power, -127), np.nan)
    scaled = rounded(x * spread(rounded(1 / scales, "f32"), block, x.shape), "f32")
    return rounded(np.where(np.isfinite(x), np.clip(scaled, -limit, limit), np.nan), fp8), scales


def hostile(rng, element, shape):
    x = rng.standard_normal(shape) * np.exp(6 * rng.standard_normal((shape[0], 1)))
    if shape[0] > 4:
        x[0], x[1], x[2, -1], x[3, 0] = 0, rng.standard_normal(shape[1]) * 1e-37, np.inf, np.nan
    return rounded(x, element)


def aliases(element, fp8, scaling):
    scale = "f8E8M0FNU" if scaling == "mxfp8" else "f32"
    return f"!x = {dynamic(2, element)}\n!q = {dynamic(2, fp8)}\n!s = {dynamic(2, scale)}\n"


@pytest.mark.parametrize(
    "scaling,rounding,element,fp8",
    [
        pytest.param("tensor", None, "bf16", "f8E4M3FN", marks=pytest.mark.quick("sm_89")),
        ("tensor", None, "f32", "f8E5M2"),
        pytest.param("block", None, "bf16", "f8E4M3FN", marks=pytest.mark.quick("sm_80")),
        ("block", None, "f32", "f8E5M2"),
        pytest.param("mxfp8", "up", "f32", "f8E4M3FN", marks=pytest.mark.quick("sm_100")),
        ("mxfp8", "floor", "f16", "f8E5M2"),
    ],
)
def test_quantize_in_any_layout(kc, rng, scaling, rounding, element, fp8, each_path):
    attributes = f'scaling = "{scaling}"' + (f', rounding = "{rounding}"' if rounding else "")
    program = f"""{aliases(element, fp8, scaling)}func.func @main(%x: !x, %turned: !x) -> (!q, !s, !q, !s) {{
      %q, %s = kc.quantize %x {{{attributes}}} : (!x) -> (!q, !s)
      %turned_q = kc.transpose %q : (!q) -> !q
      %y = kc.transpose %turned : (!x) -> !x
      %r, %t = kc.quantize %y {{{attributes}}} : (!x) -> (!q, !s)
      return %turned_q, %s, %r, %t : !q, !s, !q, !s
    }}"""
    for shape in [(0, 7), (1, 1), (9, 75), (136, 264), (1, 20000)]:
        x = hostile(rng, element, shape)
        data, scales = quantized(x, fp8, BLOCKS[scaling], rounding)
        got = kc.run(program, x, x.T.copy(), results=4)
        for result, want in zip(got, [data.T, scales, data, scales], strict=True):
            assert_array_equal(result, want, str(shape))


@pytest.mark.parametrize("scaling,rounding", [("block", None), ("mxfp8", "up")])
def test_a_norm_quantises_its_own_result(kc, rng, scaling, rounding):
    program = f"""{aliases("bf16", "f8E4M3FN", scaling)}func.func @main(%x: !x) -> (!x, !q, !s) {{
      %y = kc.softmax %x : (!x) -> !x
      %q, %s = kc.quantize %y {{scaling = "{scaling}"}} : (!x) -> (!q, !s)
      return %y, %q, %s : !x, !q, !s
    }}"""
    for shape in [(50, 3), (9, 771), (1, 40000)]:
        y, *got = kc.run(program, normal(rng, "bf16", *shape), results=3)
        for result, want in zip(
            got, quantized(y.astype(float), "f8E4M3FN", BLOCKS[scaling], rounding), strict=True
        ):
            assert_array_equal(result, want)


@pytest.mark.parametrize(
    "fp8,scale,out,block",
    [
        pytest.param("f8E4M3FN", "f32", "bf16", (128, 128), marks=pytest.mark.quick("sm_80")),
        ("f8E4M3FN", "f32", "bf16", (1, 0)),
        ("f8E4M3FN", "f32", "bf16", (0, 3)),
        ("f8E5M2", "f8E8M0FNU", "f32", (1, 32)),
        ("f8E5M2", "f32", "f64", (2, 0, 5)),
    ],
)
def test_dequantize(kc, rng, fp8, scale, out, block):
    types = [dynamic(len(block), element) for element in (fp8, scale, out)]
    program = single_op("kc.dequantize", types[:2], types[2:], f"block = {list(block)}")
    for shape in [(3, 1, 1), (3, 130, 259)]:
        data = normal(rng, fp8, *shape[-len(block) :])
        scales = rounded(rng.uniform(0.01, 9, largest_of_blocks(data, block).shape), scale)
        product = rounded(data * spread(scales, block, data.shape), "f64" if out == "f64" else "f32")
        assert_array_equal(kc.run(program, data, scales), rounded(product, out))


@pytest.mark.parametrize("transposed", [False, True])
def test_weights_are_quantised_by_squares(kc, rng, transposed):
    w = rounded(rng.standard_normal((200, 300)) * np.exp(np.linspace(0, 9, 300)), "bf16")
    data, scales = quantized(w, "f8E4M3FN", (128, 128))
    attributes = 'scaling = "block"' + ", trans_b" * transposed
    program = single_op("kc.gemm", [dynamic(2, "bf16")] * 2, [dynamic(2, "f32")], attributes)
    got = kc.run(program, np.eye(200), w.T.copy() if transposed else w)
    np.testing.assert_allclose(got, data * spread(scales, (128, 128), w.shape), rtol=1e-6)


def test_a_delayed_scale_is_the_largest_of_earlier_calls(kc, rng):
    types = [dynamic(2, element) for element in ("f32", "f8E4M3FN", "f32")]
    program = single_op("kc.quantize", types[:1], types[1:], 'scaling = "delayed"')
    x, seen = normal(rng, "f32", 90, 300), []
    for size in (1, 2, 0.25, 4):
        data, scale = kc.run(program, x * size, results=2, flags=["--state", "history.safetensors"])
        largest = max(seen, default=abs(x).max())
        assert scale == rounded(largest / 448, "f32")
        scaled = rounded(x * size * rounded(1 / scale, "f32"), "f32")
        assert_array_equal(data, rounded(np.clip(scaled, -448, 448), "f8E4M3FN"))
        assert sum(kc.steps("clipped")) == np.count_nonzero(abs(x * size) > largest)
        seen.append(abs(x * size).max())
