"""A sparse matrix times a vector, and exact or emulated sparse products."""

import numpy as np
import pytest
import scipy.sparse
from fp64_reference import assert_standard, hostile, nearest, true_dot
from runner import dynamic, normal, single_op, worst_error

LENGTHS = [0, 1, 2, 0, 5, 7, 16, 17, 33, 64, 65, 130, 700, 1500, *[3] * 40, *[9] * 30]
COLUMNS = 1600


def spmv(element="f64", rank=1, attributes="", values=None):
    return single_op(
        "kc.spmm",
        [f"!kc.sparse<?x?x{values or element}>", dynamic(rank, element)],
        [dynamic(rank, element)],
        attributes,
    )


def matrix(rng, values=None, lengths=LENGTHS):
    columns = np.hstack([np.sort(rng.choice(COLUMNS, length, replace=False)) for length in lengths])
    values = rng.standard_normal(len(columns)) if values is None else values
    return scipy.sparse.csr_array((values, columns, np.cumsum([0, *lengths])), shape=(len(lengths), COLUMNS))


def rows_of(a, x):
    for begin, end in zip(a.indptr, a.indptr[1:], strict=False):
        yield a.data[begin:end], x[a.indices[begin:end]]


def hostile_pairs(rng):
    for (name, values), (_, x) in zip(hostile(rng, sum(LENGTHS)), hostile(rng, COLUMNS), strict=True):
        yield name, matrix(rng, values), x


@pytest.mark.parametrize(
    "units", ["native", "int64", "int8", pytest.param("fp8", marks=pytest.mark.quick("sm_90"))]
)
def test_the_contract_holds_on_hostile_data(kc, rng, units):
    for name, a, x in hostile_pairs(rng):
        got = kc.run(spmv(), a, x, flags=["--fp64", units, "--check"])
        for value, terms in zip(got, rows_of(a, x), strict=True):
            assert_standard(value, *terms)
        assert kc.steps("fp64") == [units]
        assert any(kc.steps("fallback_fraction")) == (units != "native" and name == "not finite")
        assert kc.steps("fallback_fraction") <= kc.steps("redone_fraction") <= [1]


@pytest.mark.quick("sm_80")
def test_exact_products(kc, rng):
    for name, a, x in hostile_pairs(rng):
        got = kc.run(spmv(), a, x, flags=["--accuracy=exact", "--check"])
        np.testing.assert_array_equal(got, [nearest(true_dot(*terms)) for terms in rows_of(a, x)], name)
    assert "can't give accuracy" in kc.refusal(spmv(), a, x, flags=["--accuracy=exact", "--fp64=native"])


def test_exact_sums_at_and_beside_a_tie(kc, rng):
    """The last terms are far too small for a sum in two doubles to hold, and yet decide how it rounds."""
    rows = []
    for scale in (1.0, 2.0**-880, 2.0**-1000, 2.0**1023):
        for odd in (0, 2.0**-52):
            for nudge in ([], [2.0**-140], [-(2.0**-140)], [2.0**-70, -(2.0**-140), -(2.0**-70)], [-1.0, -odd]):
                for sign in (1, -1):
                    rows.append(rng.permutation([1 + odd, 2.0**-53, *nudge]) * scale * sign)
    a = matrix(rng, np.hstack(rows), [len(row) for row in rows])
    for factor in (1, 3, 2.0**-60):
        x = np.full(COLUMNS, factor, float)
        got = kc.run(spmv(), a, x, flags=["--accuracy=exact"])
        np.testing.assert_array_equal(got, [nearest(true_dot(*terms)) for terms in rows_of(a, x)])


@pytest.mark.parametrize("flag", ["--accuracy=exact", "--fp64=int8"])
@pytest.mark.parametrize("features", [(3,), (2, 2)])
def test_several_vectors(kc, rng, flag, features):
    a, x = matrix(rng), rng.standard_normal((COLUMNS, *features))
    got = kc.run(spmv(rank=x.ndim), a, x, flags=[flag, "--check"])
    np.testing.assert_allclose(got, np.tensordot(a.toarray(), x, 1), rtol=0, atol=1e-12)


@pytest.mark.parametrize("element,values,limit", [("f32", "f32", 2e-7), ("bf16", "f32", 4e-3), ("f16", "i1", 5e-4)])
def test_narrow_types(kc, rng, element, values, limit):
    a = matrix(rng, np.ones(sum(LENGTHS)) if values == "i1" else normal(rng, values, sum(LENGTHS)))
    x = normal(rng, element, COLUMNS)
    assert worst_error(kc.run(spmv(element, values=values), a, x), a @ x) < limit


def test_no_rows_or_no_entries(kc):
    for rows in (0, 3):
        np.testing.assert_array_equal(kc.run(spmv(), scipy.sparse.csr_array((rows, 4)), np.ones(4)), np.zeros(rows))


@pytest.mark.quick("sm_100")
def test_a_residual_is_one_step(kc, rng):
    program = """!v = tensor<?xf64>
    func.func @main(%a: !kc.sparse<?x?xf64>, %x: !v, %b: !v) -> (!v {kc.alias = 2}) {
      %ax = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, !v) -> !v
      %r = arith.subf %b, %ax : !v
      return %r : !v
    }"""
    a, x = matrix(rng, lengths=LENGTHS * 30), rng.standard_normal(COLUMNS)
    b = rng.standard_normal(a.shape[0])
    np.testing.assert_allclose(kc.run(program, a, x, b), b - a @ x, rtol=0, atol=1e-12)
    assert [op for op in kc.steps("op") if op != "sparse.format"] == ["sparse.spmv"]
    assert "model.ir:4:" in kc.refusal(program, a, x, b[1:])
    assert "x must have a row for each column" in kc.refusal(program, a, x[1:], b)


def test_the_product_may_be_stored_beside_what_is_made_of_it(kc, rng):
    program = """!v = tensor<?xf64>
    func.func @main(%a: !kc.sparse<?x?xf64>, %x: !v) -> (!v, !v) {
      %ax = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, !v) -> !v
      %square = arith.mulf %ax, %ax : !v
      return %ax, %square : !v, !v
    }"""
    a, x = matrix(rng, lengths=LENGTHS), rng.standard_normal(COLUMNS)
    product, square = kc.run(program, a, x, results=2)
    np.testing.assert_allclose(product, a @ x, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(square, product * product)
