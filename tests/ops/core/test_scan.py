"""kc.scan."""

import itertools

import numpy as np
import pytest
from runner import DTYPES, dynamic, normal, ops_on_one_argument, single_op

UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
ORDERS = list(itertools.product([False, True], repeat=2))
# Along either axis, these give short lines, lines of a few tiles, and long ones that are cut into parts.
SHAPES = [(0, 3), (3, 0), (1, 1), (1, 70001), (20003, 5), (70, 1030)]


def identity(kind, dtype):
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype == np.bool_:
        return kind == "min"
    limits = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return limits[kind == "min"]


def expected(x, kind, axis, exclusive, reverse, dtype):
    lines = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    running = UFUNCS[kind].accumulate(lines.astype(dtype), dtype=dtype)
    if exclusive:
        running = np.concatenate([np.full_like(running[:1], identity(kind, x.dtype)), running[:-1]])
    return np.moveaxis(running[:: -1 if reverse else 1], 0, axis)


def scans(rank, element, cases, perm=None):
    """Each case is a kind, an axis, exclusive, reverse and a result's element type."""
    ops = [
        (f'kind = "{kind}", axis = {axis}, ' + f"{exclusive = }, {reverse = }".lower(), dynamic(rank, result))
        for kind, axis, exclusive, reverse, result in cases
    ]
    return ops_on_one_argument("kc.scan", rank, element, ops, perm)


def check(kc, element, cases, inputs, flags=(), perm=None):
    """For scans that round nothing."""
    program = scans(inputs[0].ndim, element, cases, perm)
    for x in inputs:
        for case, got in zip(cases, kc.run(program, x, results=len(cases), flags=flags), strict=True):
            want = expected(x.transpose(perm) if perm else x, *case[:-1], DTYPES[case[-1]])
            np.testing.assert_array_equal(got, want, f"{case} of {x.shape}", strict=True)
    assert kc.steps("op") == ["scan"] * len(cases)


def odd_integers(rng, element, shape):
    """Of the type's whole range. They are odd, so that a product never wraps to 0."""
    limits = np.iinfo(DTYPES[element])
    return rng.integers(limits.min, limits.max, shape, DTYPES[element], endpoint=True) | 1


@pytest.mark.parametrize("element", ["i64", "i32"])
def test_every_order_along_each_axis(kc, rng, element):
    cases = [("sum", axis, *order, element) for axis in (0, -1) for order in ORDERS]
    check(kc, element, cases, [odd_integers(rng, element, shape) for shape in SHAPES])


@pytest.mark.quick("sm_80")
def test_a_few_of_each(kc, rng):
    cases = [("sum", 0, True, True, "i64"), ("prod", 1, False, False, "i32")]
    check(kc, "i32", cases, [odd_integers(rng, "i32", shape) for shape in [(2, 21001), (4099, 7)]])


@pytest.mark.parametrize("element", ["i64", "i16", "i8", "ui8"])
def test_every_kind_of_integers(kc, rng, element):
    cases = [(kind, axis, axis == 0, axis == 1, element) for kind in UFUNCS for axis in (0, 1)]
    cases += [(kind, 1, True, False, "i64") for kind in UFUNCS]
    check(kc, element, cases, [odd_integers(rng, element, shape) for shape in SHAPES[3:]])
    check(kc, element, cases, [odd_integers(rng, element, (9, 70))], ["--check"])


def test_predicates(kc, rng):
    results = {"sum": "i32", "prod": "i64", "max": "i1", "min": "i1"}
    cases = [(kind, 1, exclusive, False, result) for kind, result in results.items() for exclusive in (False, True)]
    rare = rng.random((5, 40003)) < 1e-4
    check(kc, "i1", cases, [rare, ~rare], ["--check"])


@pytest.mark.parametrize("perm", [[0, 1, 2, 3], [3, 1, 0, 2], [2, 3, 1, 0]])
def test_any_axis_for_any_strides(kc, rng, perm):
    cases = [("sum", axis, False, axis % 2 == 1, "i32") for axis in range(4)]
    inputs = [odd_integers(rng, "i32", shape) for shape in [(3, 41, 7, 53), (900, 1, 3, 2), (2, 2, 9001, 2)]]
    check(kc, "i32", cases, inputs, ["--check"], perm)


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_extremes_of_floats_keep_a_nan(kc, rng, element):
    cases = [(kind, axis, axis == 0, kind == "min", element) for kind in ("max", "min") for axis in (0, 1)]
    inputs = [np.where(rng.random(shape) < 3e-5, np.nan, rng.standard_normal(shape)) for shape in SHAPES[3:]]
    check(kc, element, cases, [x.astype(DTYPES[element]) for x in inputs], ["--check"])


@pytest.mark.parametrize(
    "element,result,roundoff",
    [("f64", "f64", 2.0**-53), ("f32", "f32", 2.0**-24), ("bf16", "f32", 2.0**-24), ("f16", "f64", 2.0**-53)],
)
def test_sums_and_products_of_floats(kc, rng, element, result, roundoff):
    cases = [(kind, axis, axis == 0, kind == "prod", result) for kind in ("sum", "prod") for axis in (0, 1)]
    program = scans(2, element, cases)
    for shape in SHAPES[2:]:
        x = np.exp(rng.standard_normal(shape) / 50).astype(DTYPES[element]).astype(np.float64)
        for case, got in zip(cases, kc.run(program, x, results=4, flags=["--check"]), strict=True):
            # A narrow sum's error does not grow with its length.
            roundings = 2 if case[0] == "sum" and result == "f32" else shape[case[1]]
            np.testing.assert_allclose(got, expected(x, *case[:-1], np.longdouble), rtol=roundings * roundoff)


def test_infinities_and_extreme_products(kc):
    x = np.tile(np.float32([2.0**100, 2.0**-100]), (3, 35000))
    x[1, 40001], x[2, 3], x[2, 50000] = np.inf, np.inf, -np.inf
    total, product = kc.run(
        scans(2, "f32", [(kind, 1, False, False, "f32") for kind in ("sum", "prod")]), x, results=2
    )
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(total, x.cumsum(1))
    np.testing.assert_array_equal(product, x.cumprod(1))


@pytest.mark.parametrize("length,kernels", [(100, 1), (70001, 3)])
def test_work_before_and_after_joins_it(kc, rng, length, kernels):
    program = """!m = tensor<?x?xf32>
    !p = tensor<?x?xi1>
    !n = tensor<?x?xi32>
    func.func @main(%x: !m, %limit: !m, %base: !n) -> (!n {kc.alias = 2}, !p) {
      %kept = arith.cmpf ogt, %x, %limit : !m
      %before = kc.scan %kept {kind = "sum", exclusive = true} : (!p) -> !n
      %moved = arith.addi %before, %base : !n
      %slot = arith.select %kept, %moved, %base : !p, !n
      return %slot, %kept : !n, !p
    }"""
    (x, limit), base = normal(rng, "f32", 2, 2, length), rng.integers(0, 99, (2, length), np.int32)
    slot, kept = kc.run(program, x, limit, base, results=2, flags=["--check"])
    np.testing.assert_array_equal(kept, x > limit)
    np.testing.assert_array_equal(slot, base + kept * (kept.cumsum(1) - 1))
    assert kc.steps("op") == ["scan"]
    assert kc.report["launches"] == (1 if kc.report["backend"] == "cpu" else kernels)


def test_a_long_line_is_scanned_in_place(kc, rng):
    program = """!v = tensor<?xi64>
    func.func @main(%x: !v) -> (!v {kc.alias = 0}) {
      %y = kc.scan %x {kind = "sum", exclusive = true, reverse = true} : (!v) -> !v
      return %y : !v
    }"""
    x = odd_integers(rng, "i64", 100003)
    np.testing.assert_array_equal(kc.run(program, x), expected(x, "sum", 0, True, True, np.int64))
    assert kc.steps("op") == ["scan"]


@pytest.mark.only("cpu")
def test_threads_change_no_bit(kc, rng):
    program = single_op("kc.scan", [dynamic(2, "f64")], [dynamic(2, "f64")], 'kind = "sum", axis = 0')
    for shape in [(400001, 1), (30001, 20)]:
        x = rng.standard_normal(shape)
        np.testing.assert_array_equal(*(kc.run(program, x, flags=["--threads", n]) for n in (1, 3)))


@pytest.mark.only("sim", "cuda")
@pytest.mark.parametrize("element", ["f64", "bf16"])
def test_nothing_spills(kc, element):
    kc.assert_nothing_spills(scans(4, element, [(kind, 1, False, True, element) for kind in ("sum", "prod")]))


@pytest.mark.parametrize("shape", [(7, 9), (2, 70001), (20003, 5)])
def test_scans_and_positions_read_through_a_pad_and_a_flip(kc, rng, shape):
    program = """!m = tensor<?x?xi32>
    func.func @main(%x: !m) -> (!m, tensor<?xi64>) {
      %padded = kc.pad %x {low = [1, 2], high = [0, 1]} : (!m) -> !m
      %sums = kc.scan %padded {kind = "sum", axis = 0} : (!m) -> !m
      %flipped = kc.flip %x {axes = [1]} : (!m) -> !m
      %last = kc.reduce %flipped {kind = "argmax", axes = [1]} : (!m) -> tensor<?xi64>
      return %sums, %last : !m, tensor<?xi64>
    }"""
    x = rng.integers(-9, 9, shape, np.int32)
    sums, last = kc.run(program, x, results=2)
    np.testing.assert_array_equal(sums, np.pad(x, [(1, 0), (2, 1)]).cumsum(0))
    np.testing.assert_array_equal(last, x[:, ::-1].argmax(1))
    assert kc.steps("op") == ["scan", "reduce"]


def test_a_scan_does_not_overwrite_what_it_has_yet_to_read(kc, rng):
    program = """!v = tensor<?xi64>
    func.func @main(%x: !v) -> (!v {kc.alias = 0}) {
      %flipped = kc.flip %x : (!v) -> !v
      %y = kc.scan %flipped {kind = "sum"} : (!v) -> !v
      return %y : !v
    }"""
    x = odd_integers(rng, "i64", 20003)
    np.testing.assert_array_equal(kc.run(program, x), x[::-1].cumsum())
