"""Softmax, the norms and gather, on rows of every length that the kernels treat differently."""

import numpy as np
import pytest
import scipy.special
from programs import Program
from runner import dynamic, normal, rounded, single_op, worst_error

SHAPES = [(0, 5), (3, 0), (300, 1), (70, 5), (37, 100), (9, 771), (3, 4096), (2, 9001), (2, 70001)]
TOLERANCE = {"f64": 1e-14, "f32": 1e-6, "bf16": 4e-3}
elements = pytest.mark.parametrize(
    "element", ["f64", "f32", pytest.param("bf16", marks=pytest.mark.quick("sm_90"))]
)


def norm(kc, kind, element, x, *vectors):
    types = [dynamic(x.ndim, element)] + [dynamic(1, element)] * len(vectors)
    return kc.run(single_op(f"kc.{kind}", types, types[:1]), x, *vectors)


def scaled(x):
    return x / np.sqrt((x**2).sum(axis=-1, keepdims=True) / max(x.shape[-1], 1) + 1e-5)


def centered(x):
    return x - x.sum(axis=-1, keepdims=True) / max(x.shape[-1], 1)


@elements
def test_softmax(kc, rng, element):
    for shape in SHAPES:
        x = normal(rng, element, *shape) * 4
        want = scipy.special.softmax(x, axis=1) if x.size else x
        assert worst_error(norm(kc, "softmax", element, x), want) < TOLERANCE[element], shape


@elements
def test_layer_norm(kc, rng, element):
    for shape in SHAPES:
        x, (gamma, beta) = normal(rng, element, *shape), normal(rng, element, 2, shape[1])
        got = norm(kc, "layer_norm", element, x, gamma, beta)
        assert worst_error(got, scaled(centered(x)) * gamma + beta) < TOLERANCE[element], shape


@elements
def test_rms_norm(kc, rng, element):
    for shape in SHAPES:
        x, gamma = normal(rng, element, *shape), normal(rng, element, shape[1])
        assert worst_error(norm(kc, "rms_norm", element, x, gamma), scaled(x) * gamma) < TOLERANCE[element], shape


@pytest.mark.parametrize("length", [45, 70001])
def test_masked_and_broken_rows_of_a_softmax(kc, rng, length, each_path):
    x = normal(rng, "f32", 5, length) + 1e4
    x[0], x[1, :-3], x[2, 7], x[3, -1] = -np.inf, -np.inf, np.nan, np.inf
    got = norm(kc, "softmax", "f32", rounded(x, "f32"))
    assert not got[0].any() and not got[1, :-3].any() and np.isnan(got[2:4]).all()
    assert worst_error(got[[1, 4]], scipy.special.softmax(rounded(x[[1, 4]], "f32"), axis=1)) < 1e-6


@pytest.mark.parametrize("element", ["f64", "f32"])
@pytest.mark.parametrize("length", [45, 70001])
def test_a_masked_row_gives_nan_if_asked(kc, rng, element, length):
    x, rows = normal(rng, element, 3, length), dynamic(2, element)
    x[0], x[1, :-3] = -np.inf, -np.inf
    got = kc.run(single_op("kc.softmax", [rows], [rows], "nan_if_masked"), x)
    assert np.isnan(got[0]).all()
    assert worst_error(got[1:], scipy.special.softmax(x[1:], axis=1)) < TOLERANCE[element]


@pytest.mark.parametrize("length", [771, 70001])
def test_a_layer_norm_far_from_zero_loses_only_the_rounding_of_its_mean(kc, rng, length, each_path):
    x = rounded(rng.standard_normal((4, length)) + 4096, "f32")
    got = norm(kc, "layer_norm", "f32", x, np.ones(length), np.zeros(length))
    assert worst_error(got, scaled(centered(x))) < 4096 * 2.0**-21


# The first rows are scaled by these powers of two. The rest are ordinary, and share warps and blocks with them.
EXTREMES = {"f64": [600, 1020, -600, -1040], "f32": [100, 124, -100, -135], "bf16": [100, 124, -100, -70]}


def extreme_rows(rng, element, length):
    """The rows, and the same rows brought back to about 1. The last is large at its end only."""
    powers = np.array([*EXTREMES[element], 0, EXTREMES[element][0]])[:, None]
    x = rng.standard_normal((len(powers), length)) + 0.5
    x[-1, :-3] *= 2.0 ** -EXTREMES[element][0]
    x = rounded(np.ldexp(x, powers), element)
    return x, np.ldexp(x, -powers), powers


@pytest.mark.parametrize("element", ["f64", pytest.param("f32", marks=pytest.mark.quick("sm_80")), "bf16"])
def test_norms_of_rows_whose_squares_overflow_or_underflow(kc, rng, element):
    rows, vector = dynamic(2, element), dynamic(1, element)
    program = f"""func.func @main(%x: {rows}, %one: {vector}, %zero: {vector}) -> ({rows}, {rows}, {rows}) {{
      %rms = kc.rms_norm %x, %one {{eps = 0.0}} : ({rows}, {vector}) -> {rows}
      %layer = kc.layer_norm %x, %one, %zero {{eps = 0.0}} : ({rows}, {vector}, {vector}) -> {rows}
      %usual = kc.layer_norm %x, %one, %zero : ({rows}, {vector}, {vector}) -> {rows}
      return %rms, %layer, %usual : {rows}, {rows}, {rows}
    }}"""
    for length in (45, 1500, 40001):
        x, unit, powers = extreme_rows(rng, element, length)
        rms, layer, usual = kc.run(program, x, np.ones(length), np.zeros(length), results=3)
        for got, want in [(rms, unit), (layer, centered(unit))]:
            assert worst_error(got, want / np.sqrt((want**2).mean(1, keepdims=True))) < TOLERANCE[element], length
        # Next to such squares, the default eps is nothing.
        np.testing.assert_array_equal(usual[powers.ravel() > 0], layer[powers.ravel() > 0])


@pytest.mark.parametrize("element,power", [("f64", 1023), ("f32", 127)])
def test_a_layer_norm_of_equal_huge_values_is_zero(kc, element, power):
    assert not norm(kc, "layer_norm", element, np.full((2, 64), 2.0**power), np.ones(64), np.zeros(64)).any()


@pytest.mark.parametrize("element,power", [("f64", 1023), ("f32", 127)])
def test_a_layer_norm_whose_distances_overflow(kc, element, power):
    """Summed in order, the row is finite, but its first value lies further from the mean than the largest float."""
    unit = np.array([[1.9375, -1.5, -1.5, 0, 0, 0, 0, 0]])
    got = norm(kc, "layer_norm", element, unit * 2.0**power, np.ones(8), np.zeros(8))
    assert worst_error(got, centered(unit) / unit.std()) < TOLERANCE[element]


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_a_softmax_of_huge_scores(kc, rng, element, each_path):
    for length in (45, 40001):
        x = extreme_rows(rng, element, length)[0]
        want = scipy.special.softmax(x, axis=1)
        assert worst_error(norm(kc, "softmax", element, x), want) < TOLERANCE[element], length


def test_a_norm_takes_a_transposed_sum(kc, rng):
    for a, b, c in [(2, 50, 300), (1, 1, 9), (1, 3, 40000)]:
        p = Program(rng)
        total = p.binary("addf", p.transpose(p.argument(c, b, a), 2, 1, 0), p.argument(a, b, c))
        p.check(kc, total, p.transpose(p.rms_norm(total), 1, 0, 2))


@pytest.mark.parametrize("length", [100, 9001, 70001])
def test_a_residual_is_updated_in_place_beside_its_norm(kc, rng, length):
    p = Program(rng)
    stream = p.argument(2, length)
    total = p.binary("addf", stream, p.argument(2, length))
    p.check(kc, p.binary("mulf", p.rms_norm(total), stream), total, over=stream)


@pytest.mark.parametrize(
    "element,index,table,indices",
    [
        pytest.param("bf16", "i32", (50, 264), (3, 11), marks=pytest.mark.quick("sm_80")),
        ("f64", "i64", (9,), (700,)),
        ("f8E4M3FN", "i32", (5, 3, 37), (40,)),
        ("f32", "i64", (4, 1), (0,)),
    ],
)
def test_gather(kc, rng, element, index, table, indices):
    x, chosen = normal(rng, element, *table), rng.integers(table[0], size=indices)
    types = [dynamic(x.ndim, element), dynamic(chosen.ndim, index)]
    program = single_op("kc.gather", types, [dynamic(x.ndim + chosen.ndim - 1, element)])
    np.testing.assert_array_equal(kc.run(program, x, chosen), x[chosen])
    if chosen.size:
        chosen.flat[[23, 30]] = -1, table[0]
        assert "23" in kc.refusal(program, x, chosen)
