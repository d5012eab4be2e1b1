"""kc.pool."""

import numpy as np
import pytest
from convolution.test_conv import whole_numbers, written
from runner import dynamic, rounded, single_op


def pooled(
    x,
    kind,
    window,
    strides=None,
    padding=None,
    padding_after=None,
    dilations=None,
    ceil_mode=False,
    count_padding=False,
):
    rank = len(window)
    strides, dilations, padding = strides or [1] * rank, dilations or [1] * rank, padding or [0] * rank
    windows, counts = x, np.ones(())
    for axis, (size, taps, stride, dilation, before, after) in enumerate(
        zip(x.shape[2:], window, strides, dilations, padding, padding_after or padding, strict=True), 2
    ):
        last = size + after - (taps - 1) * dilation
        starts = np.arange(-before, min(last + stride - 1, size) if ceil_mode else last, stride)
        places = starts[:, None] + np.arange(taps) * dilation
        inside = (places >= 0) & (places < size)
        taken = np.moveaxis(windows, axis, -1)[..., places.clip(0, size - 1)]
        folded = np.where(inside, taken, -np.inf).max(-1) if kind == "max" else np.where(inside, taken, 0).sum(-1)
        windows = np.moveaxis(folded, -1, axis)
        counts = np.multiply.outer(counts, (places < size + after if count_padding else inside).sum(-1))
    return windows / np.maximum(counts, 1) if kind == "average" else windows


def pool(element, attributes):
    images = [dynamic(len(attributes["window"]) + 2, element)]
    return single_op("kc.pool", images, images, written(attributes))


CASES = {
    "3x3": ((2, 139, 9, 12), {"window": [3, 3], "strides": [2, 2], "padding": [1, 1]}),
    "hanging": (
        (1, 3, 10, 7),
        {"window": [3, 2], "strides": [2, 3], "padding": [1, 1], "ceil_mode": True, "count_padding": True},
    ),
    "windows of padding": ((2, 16, 5), {"window": [2], "dilations": [3], "padding": [5], "padding_after": [1]}),
    "large": ((1, 9, 6, 7, 16), {"window": [5, 5, 4], "padding": [0, 2, 1], "count_padding": True}),
    "empty": ((0, 3, 4), {"window": [2]}),
}


@pytest.mark.parametrize("kind", ["max", "sum", "average"])
@pytest.mark.parametrize("case", CASES)
def test_any_window(kc, rng, case, kind):
    shape, attributes = CASES[case]
    x = whole_numbers(rng, shape)
    got = kc.run(pool("f32", {"kind": kind, **attributes}), x, flags=["--check"])
    assert np.array_equal(got, rounded(pooled(x, kind, **attributes), "f32"))


@pytest.mark.parametrize("element", ["f64", "f32", "f16", "bf16"])
def test_a_maximum_is_nan_where_a_tap_is(kc, rng, each_path, element):
    shape, attributes = CASES["large"]
    x = whole_numbers(rng, shape) - 9
    x[0, :3] = -np.inf
    x[0, 1, 0, 0, 0], x[0, 8, -1, -1, -1], x[0, 4, 2, 3, 8] = np.nan, np.nan, np.inf
    got = kc.run(pool(element, {"kind": "max", **attributes}), x)
    assert np.array_equal(got, pooled(x, "max", **attributes), equal_nan=True)
