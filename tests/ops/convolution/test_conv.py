"""kc.conv. Small integers have exact sums, so most tests compare bits."""

import json

import numpy as np
import pytest
from runner import normal, single_op, worst_error


def convolved(x, w, strides=None, padding=None, padding_after=None, dilations=None, groups=1, transposed=False):
    rank = x.ndim - 2
    strides, dilations, padding = strides or [1] * rank, dilations or [1] * rank, padding or [0] * rank
    margins = list(zip(padding, padding_after or padding, strict=True))
    extents = (np.array(w.shape[2:]) - 1) * dilations + 1
    x = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
    w = w.reshape(groups, len(w) // groups, *w.shape[1:])

    def reached(tap, counts):
        return ..., *(
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, n, s in zip(tap, dilations, counts, strides, strict=True)
        )

    if transposed:
        whole = (np.array(x.shape[3:]) - 1) * strides + extents
        y = np.zeros((len(x), groups, w.shape[2], *(whole + [max(-after, 0) for _, after in margins])))
        for tap in np.ndindex(w.shape[3:]):
            y[reached(tap, x.shape[3:])] += np.einsum("ngc...,gck->ngk...", x, w[(..., *tap)])
        y = y[(..., *(slice(before, size - after) for size, (before, after) in zip(whole, margins, strict=True)))]
    else:
        x = np.pad(x, [(0, 0)] * 3 + margins)
        counts = (np.array(x.shape[3:]) - extents) // strides + 1
        y = sum(
            np.einsum("ngc...,gkc->ngk...", x[reached(tap, counts)], w[(..., *tap)])
            for tap in np.ndindex(w.shape[3:])
        )
    return y.reshape(len(y), groups * y.shape[2], *y.shape[3:])


def written(attributes):
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in attributes.items())


def typed(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def conv(element, w_shape, attributes, result=None):
    images = ["?"] * len(w_shape)
    operands = [typed(images, element), typed(w_shape, element)]
    return single_op("kc.conv", operands, [typed(images, result or element)], written(attributes))


def whole_numbers(rng, shape):
    return rng.integers(-3, 4, shape).astype(np.float64)


CASES = {
    "a stem": ((2, 3, 19, 23), (20, 3, 7, 7), {"strides": [2, 2], "padding": [3, 3]}),
    "3x3": ((2, 70, 9, 11), (40, 70, 3, 3), {"padding": [1, 1]}),
    "3x3 of many channels": ((1, 200, 7, 6), (100, 200, 3, 3), {"padding": [2, 1], "padding_after": [0, 1]}),
    "3x3 over depth": ((1, 32, 3, 15, 30), (33, 32, 1, 3, 3), {"strides": [2, 1, 1], "padding": [1, 0, 0]}),
    "1x1, strided": ((3, 600, 5, 7), (70, 600, 1, 1), {"strides": [2, 3]}),
    "dilated": ((1, 9, 13, 8), (5, 9, 3, 2), {"dilations": [2, 5], "padding": [4, 0], "padding_after": [1, 7]}),
    "dilated, few channels": ((2, 2, 40), (3, 2, 5), {"dilations": [3], "padding": [20]}),
    "groups": ((2, 12, 9, 9), (18, 4, 1, 7), {"padding": [0, 3], "groups": 3}),
    "depthwise": ((2, 139, 7, 9), (139, 1, 3, 5), {"padding": [1, 2], "strides": [1, 2], "groups": 139}),
    "depthwise, multiplied": ((1, 50, 6, 5), (150, 1, 3, 3), {"padding": [1, 1], "groups": 50}),
    "depthwise, long": ((1, 9, 500), (9, 1, 70), {"groups": 9}),
    "long": ((1, 1, 1700), (4, 1, 700), {"padding": [9]}),
    "rank 3": ((1, 10, 5, 6, 7), (5, 10, 5, 4, 4), {"padding": [1, 1, 2]}),
    "transposed": (
        (2, 10, 5, 6),
        (10, 7, 3, 4),
        {"transposed": True, "strides": [2, 2], "padding": [1, 1], "padding_after": [0, 1]},
    ),
    "transposed, with gaps": (
        (1, 4, 7),
        (4, 3, 2),
        {"transposed": True, "strides": [6], "dilations": [4], "padding": [5], "padding_after": [-3], "groups": 2},
    ),
    "transposed, depthwise": (
        (1, 8, 2, 3, 1),
        (8, 1, 2, 3, 2),
        {"transposed": True, "strides": [2, 1, 3], "groups": 8},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_any_window(kc, rng, each_path, case):
    shape, w_shape, attributes = CASES[case]
    x, w = whole_numbers(rng, shape), whole_numbers(rng, w_shape)
    assert np.array_equal(kc.run(conv("f32", w_shape, attributes), x, w), convolved(x, w, **attributes))


@pytest.mark.parametrize(
    "element,result,bound",
    [
        ("f64", "f64", 1e-15),
        ("f32", "f32", 5e-7),
        ("f16", "f32", 5e-7),
        ("bf16", "bf16", 4e-3),
        ("f32", "f64", 1e-15),
    ],
)
@pytest.mark.parametrize("case", ["a stem", "3x3", "depthwise", "transposed"])
def test_each_type_keeps_its_accuracy_and_passes_the_check(kc, rng, case, element, result, bound):
    shape, w_shape, attributes = CASES[case]
    x, w = normal(rng, element, *shape), normal(rng, element, *w_shape)
    got = kc.run(conv(element, w_shape, attributes, result), x, w, flags=["--check"])
    assert worst_error(got, convolved(x, w, **attributes), None) < bound


@pytest.mark.parametrize("case", ["a stem", "3x3", "3x3 of many channels", "depthwise", "transposed"])
def test_nan_and_infinity_reach_only_their_windows(kc, rng, case):
    shape, w_shape, attributes = CASES[case]
    x, w = whole_numbers(rng, shape), rng.integers(1, 4, w_shape).astype(np.float64)
    x[0, 1, 0, 0], x[-1, 2, 3, 4], x[0, 0, -1, 2] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        want = convolved(x, w, **attributes)
    assert np.isinf(want).any() and np.isfinite(want).any()
    assert np.array_equal(kc.run(conv("f32", w_shape, attributes), x, w), want, equal_nan=True)


def test_huge_values_overflow_only_where_their_sums_do(kc):
    x, w = np.full((1, 32, 8, 8), 2.0**127), np.full((32, 32, 3, 3), 2.0**-20)
    assert np.array_equal(kc.run(conv("f32", w.shape, {}), x, w), convolved(x, w))


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "shape,w_shape",
    [((3, 64, 30, 30), (64, 64, 3, 3)), ((1, 256, 14, 14), (96, 256, 3, 3)), ((2, 700, 21, 21), (200, 700, 1, 1))],
)
def test_the_threads_change_no_bit(kc, rng, shape, w_shape):
    x, w = normal(rng, "f32", *shape), normal(rng, "f32", *w_shape)
    one, *others = (kc.run(conv("f32", w_shape, {}), x, w, flags=[f"--threads={n}"]) for n in (1, 2, 37))
    assert worst_error(one, convolved(x, w), None) < 5e-7
    assert all(np.array_equal(one, other) for other in others)


@pytest.mark.parametrize(
    "shape,w_shape",
    [((0, 4, 5), (3, 4, 2)), ((2, 0, 5), (3, 0, 2)), ((2, 4, 5), (0, 4, 2)), ((2, 4, 0), (3, 4, 2))],
)
def test_empty_operands(kc, shape, w_shape):
    x, w = np.ones(shape), np.ones(w_shape)
    assert np.array_equal(kc.run(conv("f32", w_shape, {"padding": [1]}), x, w), convolved(x, w, padding=[1]))


def test_sizes_that_do_not_fit_are_refused(kc):
    program, w = conv("f32", (3, 4, 5), {}), np.ones((3, 4, 5))
    assert "kc.conv: along axis 2, x has size 4, but the window needs 5" in kc.refusal(
        program, np.ones((1, 4, 4)), w
    )
    assert "kc.conv: x has 2 channels, but w is for 4" in kc.refusal(program, np.ones((1, 2, 9)), w)


def test_sliced_and_transposed_operands(kc, rng):
    program = """!given = tensor<2x9x20x11xf32>
    !part = tensor<2x9x10x11xf32>
    !y = tensor<2x5x9x8xf32>
    func.func @main(%given: !given, %turned: tensor<3x2x10x5xf32>) -> !y {
      %part = tensor.extract_slice %given[0, 0, 0, 0] [2, 9, 10, 11] [1, 1, 2, 1] : !given to !part
      %x = kc.transpose %part {perm = [0, 2, 3, 1]} : (!part) -> tensor<2x10x11x9xf32>
      %w = kc.transpose %turned {perm = [3, 2, 0, 1]} : (tensor<3x2x10x5xf32>) -> tensor<5x10x3x2xf32>
      %y = kc.conv %x, %w : (tensor<2x10x11x9xf32>, tensor<5x10x3x2xf32>) -> !y
      return %y : !y
    }"""
    x, w = whole_numbers(rng, (2, 9, 20, 11)), whole_numbers(rng, (3, 2, 10, 5))
    want = convolved(x[:, :, ::2].transpose(0, 2, 3, 1), w.transpose(3, 2, 0, 1))
    assert np.array_equal(kc.run(program, x, w), want)


NETWORK = """!x = tensor<?x16x?x?xf32>
!wide = tensor<?x32x?x?xf32>
func.func @main(%image: tensor<?x3x?x?xf32>, %w0: tensor<16x3x3x3xf32>, %bias: tensor<16x1x1xf32>,
                %w1: tensor<16x16x3x3xf32>, %w2: tensor<32x16x2x2xf32>) -> !x {
  %sums = kc.conv %image, %w0 {padding = [1, 1]} : (tensor<?x3x?x?xf32>, tensor<16x3x3x3xf32>) -> !x
  %shift = kc.broadcast %bias, %sums : (tensor<16x1x1xf32>, !x) -> !x
  %a = arith.maximumf %sums, %shift : !x
  %b = kc.pool %a {kind = "max", window = [2, 2], strides = [2, 2]} : (!x) -> !x
  %framed = kc.pad %b {low = [0, 0, 1, 1], high = [0, 0, 1, 1], mode = "edge"} : (!x) -> !x
  %c = kc.conv %framed, %w1 : (!x, tensor<16x16x3x3xf32>) -> !x
  %d = arith.addf %c, %b : !x
  %both = tensor.concat dim(1) %b, %d : (!x, !x) -> !wide
  %up = kc.conv %both, %w2 {strides = [2, 2], transposed = true} : (!wide, tensor<32x16x2x2xf32>) -> !x
  %y = arith.subf %up, %a : !x
  return %y : !x
}"""


def test_a_network_fuses_and_keeps_its_channels_contiguous(kc, rng):
    shapes = (2, 3, 10, 6), (16, 3, 3, 3), (16, 1, 1), (16, 16, 3, 3), (32, 16, 2, 2)
    image, w0, bias, w1, w2 = inputs = [whole_numbers(rng, shape) for shape in shapes]
    a = np.maximum(convolved(image, w0, padding=[1, 1]), bias)
    b = a.reshape(2, 16, 5, 2, 3, 2).max((3, 5))
    d = convolved(np.pad(b, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge"), w1) + b
    want = convolved(np.concatenate([b, d], 1), w2, strides=[2, 2], transposed=True) - a
    assert np.array_equal(kc.run(NETWORK, *inputs, backend="cpu"), want)
    # The element-wise launches are the padding, and the reversal of w2.
    assert kc.steps("op") == ["conv", "pool", "elementwise", "conv", "elementwise", *["conv"] * 4]
    plan = json.loads(kc.emit(NETWORK, "plan", "cpu"))
    orders = [step.get("order") for step in plan["functions"][0]["steps"]]
    assert orders.count([0, 2, 3, 1]) == 3


@pytest.mark.parametrize("strides", [[1, 1], [2, 2]])
def test_scaling_reaches_a_single_tap(kc, rng, strides):
    x, w = normal(rng, "bf16", 2, 64, 9, 7), normal(rng, "bf16", 48, 64, 1, 1)
    got = kc.run(conv("bf16", w.shape, {"strides": strides}, "f32"), x, w, flags=["--scaling=mxfp8", "--check"])
    assert 1e-3 < worst_error(got, convolved(x, w, strides), None) < 0.06
    assert "mxfp8" in kc.steps("scaling")


@pytest.mark.only("cpu")
def test_a_bias_and_a_residual_join_scaled_products(kc, rng):
    program = """!x = tensor<?x32x?x?xf32>
    !w = tensor<32x32x1x1xf32>
    func.func @main(%x: !x, %w: !w, %bias: tensor<32x1x1xf32>) -> !x {
      %shift = kc.broadcast %bias, %x : (tensor<32x1x1xf32>, !x) -> !x
      %first = kc.conv %x, %w : (!x, !w) -> !x
      %a = arith.addf %first, %shift : !x
      %second = kc.conv %a, %w : (!x, !w) -> !x
      %y = arith.mulf %second, %a : !x
      return %y : !x
    }"""
    x, w, bias = (whole_numbers(rng, shape) for shape in [(2, 32, 5, 3), (32, 32, 1, 1), (32, 1, 1)])
    a = convolved(x, w) + bias
    assert worst_error(kc.run(program, x, w, bias, flags=["--scaling=mxfp8"]), convolved(a, w) * a, None) < 0.06
    assert "elementwise" not in kc.steps("op")


@pytest.mark.only("sim:", "cuda")
@pytest.mark.quick("sm_80")
@pytest.mark.parametrize("w_shape,attributes", [((16, 16, 3, 3), {}), ((16, 1, 3, 3), {"groups": 16})])
def test_bound_filters_are_laid_out_once(kc, rng, w_shape, attributes):
    x, w = whole_numbers(rng, (1, 16, 5, 6)), whole_numbers(rng, w_shape)
    copies = []
    for flags in [], ["--bind=x1"]:
        got = kc.run(conv("f16", w_shape, attributes), x, w, flags=[*flags, "--repeat=2"])
        assert np.array_equal(got, convolved(x, w, **attributes))
        copies.append(kc.steps("op").count("copy"))
    assert copies == [2, 1]
