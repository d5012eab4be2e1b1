"""kc.reduce of integers and predicates, its products and positions, and kc.dot of integers."""

import numpy as np
import pytest
from runner import DTYPES, dynamic, normal, ops_on_one_argument, single_op

# Few and long, many and short, and ragged: each is cut up in its own way along each axis.
SHAPES = [(1, 1), (2, 70001), (20003, 5), (70, 1030)]


def position(function):
    """NumPy's argmax takes one axis, so the reduced ones are joined first."""

    def of(x, axis):
        moved = np.moveaxis(x, sorted(axis), range(-len(axis), 0))
        return function(moved.reshape(*moved.shape[: -len(axis)], np.prod(moved.shape[-len(axis) :])), axis=-1)

    return of


def expected(x, kind, axes, result):
    axes = tuple(axis % x.ndim for axis in axes)
    if kind in ("sum", "prod"):
        return getattr(np, kind)(x, axes, dtype=DTYPES[result])
    function = position(getattr(np, kind)) if kind.startswith("arg") else getattr(np, kind)
    return function(x, axis=axes).astype(DTYPES[result])


def check(kc, element, cases, inputs, flags=(), perm=None):
    """Each case is a kind, axes and a result's element type."""
    rank = inputs[0].ndim
    ops = [(f'kind = "{kind}", axes = {axes}', dynamic(rank - len(axes), result)) for kind, axes, result in cases]
    program = ops_on_one_argument("kc.reduce", rank, element, ops, perm)
    for x in inputs:
        got = kc.run(program, x, results=len(cases), flags=flags)
        for case, each in zip(cases, got, strict=True):
            want = expected(x.transpose(perm) if perm else x, *case)
            np.testing.assert_array_equal(each, want, f"{case} of {x.shape}", strict=True)
    assert kc.steps("op") == ["reduce"] * len(cases)


def odd_integers(rng, element, shape):
    """Of the type's whole range. They are odd, so that a product never wraps to 0."""
    limits = np.iinfo(DTYPES[element])
    return rng.integers(limits.min, limits.max, shape, DTYPES[element], endpoint=True) | 1


@pytest.mark.parametrize("element", ["i64", "i32", "i16", "i8", "ui8"])
def test_integers(kc, rng, element):
    results = {"sum": element, "prod": element, "max": element, "min": "i64", "argmax": "i64", "argmin": "i32"}
    cases = [(kind, axes, result) for kind, result in results.items() for axes in ([0], [-1], [0, 1])]
    cases += [("sum", [1], "i64"), ("prod", [0], "i64")] if element != "i64" else []
    check(kc, element, cases, [odd_integers(rng, element, shape) for shape in SHAPES])
    check(kc, element, cases, [odd_integers(rng, element, (40, 67))], ["--check"])


@pytest.mark.quick("sm_90")
def test_a_few_of_each(kc, rng):
    cases = [("sum", [0], "i64"), ("argmax", [1], "i64"), ("prod", [0, 1], "i32")]
    check(kc, "i8", cases, [odd_integers(rng, "i8", shape) for shape in [(3, 20001), (4099, 7)]])


def test_predicates(kc, rng):
    results = {"sum": "i32", "prod": "i64", "any": "i1", "all": "i1", "max": "i1", "min": "i1", "argmax": "i64"}
    cases = [(kind, axes, result) for kind, result in results.items() for axes in ([0], [1])]
    rare = [rng.random(shape) < 0.7 / shape[1] for shape in SHAPES]
    check(kc, "i1", cases, rare + [~x for x in rare])
    check(kc, "i1", cases, [rng.random((9, 3)) < 0.5], ["--check"])


@pytest.mark.parametrize("element,value", [("f32", np.nan), ("f64", 1e-320), ("i64", 2**40)])
def test_any_and_all_take_what_is_not_zero_as_true(kc, element, value):
    x = np.array([[-0.0, 0], [0, value], [value, -1]]).astype(DTYPES[element])
    check(kc, element, [("any", [1], "i1"), ("all", [1], "i1")], [x], ["--check"])


@pytest.mark.parametrize("element", ["f64", "f32", "bf16"])
def test_the_first_of_equal_terms_wins_and_so_does_a_nan(kc, rng, element):
    cases = [(kind, axes, "i64") for kind in ("argmax", "argmin") for axes in ([0], [1], [0, 1])]
    ties = [np.round(normal(rng, element, *shape)) for shape in SHAPES]
    broken = [np.where(rng.random(x.shape) < 1e-3, np.nan, x) for x in ties[1:]]
    flat = [rng.choice([-0.0, 0.0], (40, 50)), np.full((40, 50), -np.inf), np.full((40, 50), np.inf)]
    check(kc, element, cases, ties + broken + flat)
    check(kc, element, cases, broken[-1:], ["--check"])


@pytest.mark.parametrize("perm", [[0, 1, 2, 3], [3, 1, 0, 2], [2, 3, 1, 0]])
def test_a_position_among_several_axes_is_row_major_for_any_strides(kc, rng, perm):
    cases = [("argmax", axes, "i64") for axes in ([3, 1], [0, -2], [0, 1, 2, 3])]
    check(kc, "i32", cases, [rng.integers(0, 50, (3, 41, 7, 53), np.int32)], ["--check"], perm)


@pytest.mark.parametrize("element,roundoff", [("f64", 2.0**-53), ("f32", 2.0**-24)])
def test_products_of_floats(kc, rng, element, roundoff):
    ops = [(f'kind = "prod", axes = [{axis}]', dynamic(1, element)) for axis in (0, 1)]
    program = ops_on_one_argument("kc.reduce", 2, element, ops)
    for shape in [*SHAPES, (0, 3)]:
        x = (np.exp(rng.standard_normal(shape) / 100) * rng.choice([-1, 1], shape)).astype(DTYPES[element])
        for axis, got in enumerate(kc.run(program, x, results=2, flags=["--check"])):
            np.testing.assert_allclose(got, x.astype(np.longdouble).prod(axis), rtol=(shape[axis] + 1) * roundoff)


@pytest.mark.parametrize("element,power,least", [("f64", 1000, -1074), ("f32", 120, -149)])
def test_a_product_overflows_only_if_its_result_does(kc, element, power, least):
    huge, tiny = 2.0**power, 2.0**-power
    x = np.tile([huge, tiny], (7, 5000))
    x[1:, :3] = [
        [3, 2.0**least, huge],
        [huge, huge, -1],
        [tiny, -tiny, 1],
        [0, 1, 1],
        [np.inf, 1, 1],
        [0, np.inf, 1],
    ]
    program = single_op("kc.reduce", [dynamic(2, element)], [dynamic(1, element)], 'kind = "prod", axes = [1]')
    np.testing.assert_array_equal(kc.run(program, x), [1, 3 * 2.0**least, -huge, 0, 0, np.inf, np.nan])


def test_reductions_of_nothing(kc):
    cases = [("sum", [1], "i32"), ("prod", [1], "i64"), ("any", [1], "i1"), ("all", [1], "i1")]
    check(kc, "i32", cases, [np.zeros((3, 0), np.int32)], ["--check"])
    program = single_op("kc.reduce", [dynamic(2, "i32")], [dynamic(1, "i32")], 'kind = "max", axes = [0]')
    assert kc.run(program, np.zeros((3, 0), np.int32)).shape == (0,)
    for kind, element in [("max", "i32"), ("min", "i1"), ("argmax", "f32"), ("argmin", "i64")]:
        result = dynamic(1, "i64" if kind.startswith("arg") else element)
        program = single_op("kc.reduce", [dynamic(2, element)], [result], f'kind = "{kind}", axes = [1]')
        refusal = kc.refusal(program, np.zeros((3, 0), DTYPES[element]))
        assert "model.ir:2" in refusal and f"axis 1 of x is empty, so it has no {kind}" in refusal


@pytest.mark.parametrize("element,result", [("i32", "i32"), ("i8", "i32"), ("ui8", "i64"), ("i1", "i64")])
def test_a_dot_of_integers_multiplies_at_the_results_width(kc, rng, element, result):
    x, y = rng.random((2, 40003)) < 0.5 if element == "i1" else odd_integers(rng, element, (2, 40003))
    program = single_op("kc.dot", [dynamic(1, element)] * 2, [dynamic(0, result)])
    assert kc.run(program, x, y, flags=["--check"]) == x.astype(DTYPES[result]) @ y.astype(DTYPES[result])


def test_an_accuracy_takes_two_launches(kc, rng):
    program = """!m = tensor<?x?xf32>
    !v = tensor<?xi64>
    func.func @main(%logits: !m, %bias: !m, %labels: !v, %count: tensor<f32>) -> tensor<f32> {
      %scores = arith.addf %logits, %bias : !m
      %best = kc.reduce %scores {kind = "argmax", axes = [-1]} : (!m) -> !v
      %right = arith.cmpi eq, %best, %labels : !v
      %hits = kc.reduce %right {kind = "sum"} : (tensor<?xi1>) -> tensor<i32>
      %real = arith.sitofp %hits : tensor<i32> to tensor<f32>
      %share = arith.divf %real, %count : tensor<f32>
      return %share : tensor<f32>
    }"""
    (logits, bias), labels = rng.standard_normal((2, 512, 10), np.float32), rng.integers(0, 10, 512)
    assert kc.run(program, logits, bias, labels, 512) == np.mean((logits + bias).argmax(1) == labels)
    assert kc.steps("op") == ["reduce", "reduce"] and kc.report["launches"] == 2


def test_kept_dimensions_cost_no_launch(kc, rng):
    program = """!t = tensor<?x?x?xi32>
    !k = tensor<1x?x1xi32>
    func.func @main(%x: !t) -> (!k, tensor<?x1x?xi64>) {
      %squares = arith.muli %x, %x : !t
      %total = kc.reduce %squares {kind = "sum", axes = [0, -1], keep_dims = true} : (!t) -> !k
      %twice = arith.addi %total, %total : !k
      %best = kc.reduce %x {kind = "argmin", axes = [1], keep_dims = true} : (!t) -> tensor<?x1x?xi64>
      return %twice, %best : !k, tensor<?x1x?xi64>
    }"""
    x = rng.integers(-99, 99, (4, 5, 6), np.int32)
    twice, best = kc.run(program, x, results=2, flags=["--check"])
    np.testing.assert_array_equal(twice, 2 * (x * x).sum((0, 2), np.int32, keepdims=True), strict=True)
    np.testing.assert_array_equal(best, x.argmin(1, keepdims=True), strict=True)
    assert kc.steps("op") == ["reduce", "reduce"] and kc.report["launches"] == 2


@pytest.mark.only("sim", "cuda")
def test_nothing_spills(kc):
    ops = [(f'kind = "{kind}", axes = [0, 2]', dynamic(1, to)) for kind, to in [("argmin", "i32"), ("prod", "f64")]]
    kc.assert_nothing_spills(ops_on_one_argument("kc.reduce", 3, "f64", ops))
