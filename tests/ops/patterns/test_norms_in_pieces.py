"""Norms that are written in pieces become one step, and what only looks like one stays as it is."""

import numpy as np
import pytest
from in_pieces import as_files, compared, floats, program


def mean(b, x, axis=-1):
    count = x.shape[axis] or b.dim(x, axis).astype(x.element)
    return b.reduce(x, kind="sum", axes=[axis], keep_dims=True) / count


def llama(b, x, w):
    wide = x.astype("f32")
    return w * (wide * b.rsqrt(mean(b, wide * wide) + 1e-6)).astype(x.element)


def t5(b, x, w):
    variance = mean(b, b.power(x.astype("f32"), 2))
    return w * (b.rsqrt(1e-6 + variance) * x.astype("f32")).astype(x.element)


def gemma(b, x, w):
    wide = x.astype("f32")
    return (wide / b.sqrt(mean(b, wide * wide) + 1e-6) * (1 + w.astype("f32"))).astype(x.element)


def narrow_throughout(b, x, w):
    return x * b.rsqrt(mean(b, x * x) + 1e-3) * w


def weighted_first(b, x, w):
    centered = x - mean(b, x)
    return w * centered / b.sqrt(mean(b, centered * centered) + 1e-5) + w


def weighted_factor(b, x, w):
    variance = b.reduce((x - mean(b, x)) * (x - mean(b, x)), kind="sum", axes=[-1]) * (1 / 40)
    factor = b.reshape(1 / b.sqrt(variance + 1e-5), [*b.sizes(variance), 1])
    return (x - mean(b, x)) * (factor * w)


def channels_first(b, x, w):
    centered = x - mean(b, x, 1)
    return centered / b.sqrt(mean(b, centered * centered, 1) + 1e-6) * b.reshape(w, [40, 1])


@pytest.mark.parametrize(
    ("write", "element", "dynamic"),
    [
        pytest.param(llama, "bf16", 1, marks=pytest.mark.quick("sm_90")),
        (llama, "f32", 0),
        (t5, "f16", 1),
        (gemma, "bf16", 0),
        (narrow_throughout, "bf16", 1),
        (weighted_first, "f32", 1),
        (weighted_factor, "f32", 1),
        (channels_first, "f32", 1),
    ],
)
def test_a_norm_is_one_step(kc, rng, write, element, dynamic):
    inputs = floats(rng, 3, 40, 40, element=element), floats(rng, 40, element=element)
    bound = 1e-5 if element == "f32" else 2e-2
    assert compared(kc, write, *inputs, dynamic=dynamic, bound=bound, flags=["--check"]) == ["normalize"]


@pytest.mark.parametrize("shape", [(1, 1, 40), (0, 5, 40), (40,)])
def test_rows_of_any_number(kc, rng, shape):
    assert set(compared(kc, llama, floats(rng, *shape), floats(rng, 40))) <= {"normalize"}


def test_a_row_whose_length_is_known_only_at_run_time(kc, rng):
    def write(b, x):
        x = x.T
        return x * b.rsqrt(mean(b, x * x) + 1e-6)

    assert compared(kc, write, floats(rng, 33, 5), dynamic=1) == ["normalize"]


def test_the_rounding_before_gamma_is_kept(kc, rng):
    x, w = floats(rng, 50, 64, element="bf16"), floats(rng, 64, element="bf16")
    got, want = (kc.run(program(llama, x, w), *as_files([x, w]), flags=["--fusion", how]) for how in ("on", "off"))
    assert np.mean(got != want) < 0.005


@pytest.mark.parametrize("write", [llama, weighted_first])
def test_nan_and_infinity_reach_the_same_elements(kc, rng, write):
    x = floats(rng, 5, 40)
    x[0, 3], x[1, 7], x[2, :2], x[3] = np.nan, np.inf, (np.inf, -np.inf), 0
    assert compared(kc, write, x, floats(rng, 40)) == ["normalize"]


def factor_returned(b, x, y):
    factor = b.rsqrt(mean(b, x * x) + 1e-6)
    return x * factor, factor


NEAR_MISSES = {
    "another tensor": lambda b, x, y: y * b.rsqrt(mean(b, x * x) + 1e-6),
    "no square": lambda b, x, y: x * b.rsqrt(mean(b, x * y) + 9),
    "a fourth power": lambda b, x, y: x * b.rsqrt(mean(b, b.power(x, 4)) + 1e-6),
    "another count": lambda b, x, y: x * b.rsqrt(b.reduce(x * x, kind="sum", axes=[1], keep_dims=True) / 15 + 1e-6),
    "a maximum": lambda b, x, y: x * b.rsqrt(b.reduce(x * x, kind="max", axes=[1], keep_dims=True) / 16 + 1e-6),
    "along the other axis": lambda b, x, y: x * b.rsqrt(mean(b, x * x) + 1e-6).T,
    "transposed squares": lambda b, x, y: x * b.rsqrt(mean(b, x * x.T) + 9),
    "eps outside the root": lambda b, x, y: x / (b.sqrt(mean(b, x * x)) + 0.1),
    "a negative eps": lambda b, x, y: x * b.rsqrt(mean(b, x * x) + -0.01),
    "an eps for each row": lambda b, x, y: x * b.rsqrt(mean(b, x * x) + mean(b, y * y)),
    "only the variance centered": lambda b, x, y: x * b.rsqrt(mean(b, (x - mean(b, x)) * (x - mean(b, x))) + 1e-6),
    "a rounded copy": lambda b, x, y: x.astype("bf16").astype("f32") * b.rsqrt(mean(b, x * x) + 1e-6),
    "through FP8": lambda b, x, y: x * b.rsqrt(mean(b, x * x).astype("f8E4M3FN").astype("f32") + 1e-6),
    "f64": lambda b, x, y: (wide := x.astype("f64")) * b.rsqrt(mean(b, wide * wide) + 1e-6),
    "its factor returned": factor_returned,
}


@pytest.mark.only("cpu")
@pytest.mark.parametrize("case", NEAR_MISSES)
def test_a_near_miss_stays_as_it_is(kc, rng, case):
    text = program(NEAR_MISSES[case], floats(rng, 16, 16), floats(rng, 16, 16))
    assert "kcl.normalize" not in kc.emit(text, "ir", "cpu")


def test_the_pieces_still_check_their_sizes(kc, rng):
    def write(b, x, other):
        return x * b.rsqrt(mean(b, x * x) + b.full([b.dim(other, 0), 1], 1e-6, "f32"))

    x = floats(rng, 4, 8)
    assert compared(kc, write, x, x, dynamic=2) == ["normalize"]
    assert "size" in kc.refusal(program(write, x, x, dynamic=2), x, floats(rng, 5, 8))
