"""kc.reduce and kc.dot."""

import math
from fractions import Fraction

import numpy as np
import pytest
from fp64_reference import hostile, nearest, spread, true_dot
from runner import dynamic, normal, single_op

EXACT = ', accuracy = "exact"'
REFERENCES = {"sum": np.sum, "max": np.max, "min": np.min, "norm2": lambda x, axis: np.sqrt((x * x).sum(axis))}


def reduce(rank, kind, axes=None, element="f64", more="", result=None):
    kept = 0 if axes is None else rank - len(axes)
    listed = "" if axes is None else f", axes = {axes}"
    return single_op(
        "kc.reduce", [dynamic(rank, element)], [dynamic(kept, result or element)], f'kind = "{kind}"{listed}{more}'
    )


def dot(element="f64", attributes=""):
    return single_op("kc.dot", [dynamic(1, element)] * 2, [dynamic(0, element)], attributes)


@pytest.mark.parametrize("axes", [[0], [1], [0, 1], []])
@pytest.mark.parametrize(
    "kind,element,more", [("sum", "f64", ""), ("sum", "f64", EXACT), ("norm2", "f32", ""), ("min", "bf16", "")]
)
def test_any_shape(kc, rng, each_path, kind, element, more, axes):
    for shape in [(1, 1), (3, 30001), (20003, 5), (70, 1030)] if axes else [(3, 50)]:
        x = normal(rng, element, *shape)
        got = kc.run(reduce(2, kind, axes, element, more), x)
        want = REFERENCES[kind](x.astype(np.longdouble), tuple(axes))
        np.testing.assert_allclose(
            got, want.astype(got.dtype), rtol=2e-7 if element == "f32" else 0, atol=1e-11, strict=True
        )


@pytest.mark.quick("sm_90")
@pytest.mark.parametrize("axes", [[3, 1], [0, 2]])
def test_axes_that_do_not_merge(kc, rng, axes):
    x = rng.standard_normal((3, 41, 7, 53))
    np.testing.assert_array_equal(kc.run(reduce(4, "max", axes), x, flags=["--check"]), x.max(tuple(axes)))


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_edges(kc, each_path, element):
    huge, tiny = (1e300, 1e-310) if element == "f64" else (2.0**120, 2.0**-140)
    rows = np.array(
        [[3 * huge, 4 * huge, 1], [3 * tiny, 0, 4 * tiny], [np.inf, 1, 2], [1, np.nan, np.inf], [-0.0, 0, -0.0]]
    )
    for kind, want, of_nothing in [
        ("norm2", [5 * huge, 5 * tiny, np.inf, np.nan, 0], 0),
        ("sum", [7 * huge, 7 * tiny, np.inf, np.nan, 0], 0),
        ("max", [4 * huge, 4 * tiny, np.inf, np.nan, 0], -np.inf),
        ("min", [1, 0, 1, np.nan, -0.0], np.inf),
    ]:
        program = reduce(2, kind, [1], element)
        got = kc.run(program, rows)
        np.testing.assert_allclose(got, want, rtol=1e-12 if element == "f64" else 1e-7)
        assert np.signbit(got[-1]) == (kind == "min")
        np.testing.assert_array_equal(kc.run(program, np.ones((2, 0))), [of_nothing] * 2)


@pytest.mark.quick("sm_80")
def test_f32_sums_are_compensated(kc, rng):
    large = normal(rng, "f32", 60000) * 1024
    x = rng.permutation(np.hstack([large, -large, np.full(1000, 0.125)]))
    assert (
        abs(kc.run(reduce(1, "sum", element="f32"), x) - 125) < 1e-3 < abs(x.astype(np.float32).cumsum()[-1] - 125)
    )


def test_a_narrow_dot_has_a_wide_sum(kc, rng):
    x, y = (normal(rng, "f16", 5001) for _ in range(2))
    program = single_op("kc.dot", [dynamic(1, "f16")] * 2, [dynamic(0, "f32")])
    assert kc.run(program, x, y, flags=["--check"]) == pytest.approx(x @ y, rel=2e-7)
    assert "sizes 5001 and 5000" in kc.refusal(program, x, y[1:])


@pytest.mark.parametrize("count", [7, pytest.param(5000, marks=pytest.mark.quick("sm_100"))])
def test_exact_sums_and_dots(kc, rng, each_path, count):
    sets = [*hostile(rng, 2, count), ("huge", spread(rng, 20, 2, count) * 2.0**1000), ("none", np.ones((2, 0)))]
    for name, (x, y) in sets:
        # All but the last terms cancel.
        x, y = np.hstack([x, -x[:-2]]), np.hstack([y, y[:-2]])
        assert_same(kc.run(reduce(1, "sum", more=EXACT), x), true_dot(x, np.ones_like(x)), name)
        assert_same(kc.run(dot(attributes=EXACT[2:]), x, y), true_dot(x, y), name)
    assert kc.steps("fp64") == ["int64"]


def assert_same(got, want, name):
    np.testing.assert_equal(float(got), nearest(want), name)


def test_an_exact_sum_breaks_a_tie_by_its_smallest_term(kc):
    for last, want in [(0, 1), (2.0**-1074, 1 + 2.0**-52), (-(2.0**-1074), 1)]:
        assert (
            kc.run(reduce(1, "sum", more=EXACT), np.array([1, 2.0**-53, last] + [0] * 40), flags=["--check"])
            == want
        )


@pytest.mark.parametrize("scale", [0, 1000, -1040])
def test_an_exact_norm_is_scaled_safely(kc, rng, scale):
    x = np.ldexp(rng.standard_normal(3000), scale)
    root = math.sqrt(true_dot(x, x) / Fraction(4) ** scale)
    assert kc.run(reduce(1, "norm2", more=EXACT), x) == math.ldexp(root, scale)


UPDATE = """!v = tensor<?xf64>
!n = tensor<f64>
func.func @main(%r: !v, %p: !v, %before: !n) -> (!v, !n, !n) {
  %next = arith.subf %r, %p : !v
  %squared = kc.dot %next, %next : (!v, !v) -> !n
  %ratio = arith.divf %squared, %before : !n
  %root = math.sqrt %squared : !n
  return %next, %ratio, %root : !v, !n, !n
}"""


@pytest.mark.quick("sm_89")
@pytest.mark.parametrize("accuracy", ["standard", "exact"])
def test_work_before_and_after_joins_it(kc, rng, accuracy):
    r, p = rng.integers(-99, 99, (2, 40003)).astype(float)
    after, ratio, root = kc.run(UPDATE, r, p, 3, flags=["--accuracy", accuracy], results=3)
    assert kc.steps("op") == ["reduce"]
    np.testing.assert_array_equal(after, r - p)
    assert (ratio, root) == (after @ after / 3, math.sqrt(after @ after))


def test_a_result_is_spread_back_over_its_terms(kc, rng):
    program = """!m = tensor<?x?xf32>
    func.func @main(%x: !m) -> !m {
      %size = math.absf %x : !m
      %total = kc.reduce %size {kind = "sum", axes = [0]} : (!m) -> tensor<?xf32>
      %spread = kc.broadcast %total, %x : (tensor<?xf32>, !m) -> !m
      %share = arith.divf %size, %spread : !m
      return %share : !m
    }"""
    x = normal(rng, "f32", 300, 37)
    np.testing.assert_allclose(kc.run(program, x, flags=["--check"]), abs(x) / abs(x).sum(0), rtol=3e-7)


@pytest.mark.only("cpu")
def test_threads_change_no_bit(kc, rng):
    x = rng.standard_normal((3, 200001))
    for axes in ([0, 1], [1]):
        np.testing.assert_array_equal(*(kc.run(reduce(2, "sum", axes), x, flags=["--threads", n]) for n in (1, 3)))
