"""f64 products with at most 8 rows or columns."""

import numpy as np
import pytest
from fp64_reference import U, assert_standard, hostile
from runner import dynamic, single_op

every_way = pytest.mark.parametrize("units", ["native", "int8", "fp8"])


def gemm(rank=2, attributes="", operands=2):
    return single_op("kc.gemm", [dynamic(rank, "f64")] * operands, [dynamic(rank, "f64")], attributes)


def by_vectors(count, trans_b=False):
    """Only a product that is thin at every size can ask for wide integers."""
    vectors = f"tensor<{count}x?xf64>" if trans_b else f"tensor<?x{count}xf64>"
    return single_op("kc.gemm", [dynamic(2, "f64"), vectors], [dynamic(2, "f64")], "trans_b = true" * trans_b)


def assert_within_bound(got, a, b):
    assert np.all(np.abs(got - a.astype(np.longdouble) @ b) <= (a.shape[-1] + 2) * U * (np.abs(a) @ np.abs(b)))


@every_way
@pytest.mark.parametrize("trans_a,trans_b", [(False, False), (True, True)])
def test_any_thin_shape(kc, rng, each_path, units, trans_a, trans_b):
    program = gemm(3, f"trans_a = {trans_a}, trans_b = {trans_b}".lower())
    for batch, m, n, k in [(1, 1, 1, 64), (1, 131, 1, 257), (3, 17, 8, 100), (2, 3, 270, 65), (1, 2, 5, 40001)]:
        a, b = rng.standard_normal((batch, m, k)), rng.standard_normal((batch, k, n))
        given = [x.transpose(0, 2, 1) if swapped else x for x, swapped in ((a, trans_a), (b, trans_b))]
        assert_within_bound(kc.run(program, *map(np.ascontiguousarray, given), flags=["--fp64", units]), a, b)
        assert (kc.steps("op"), kc.steps("fp64")) == (["thin_product"], [units])
        assert not any(kc.steps("fallback_fraction"))


@pytest.mark.parametrize(
    "units",
    [
        pytest.param("int64", marks=pytest.mark.quick("sm_100")),
        pytest.param("int8", marks=pytest.mark.quick("sm_90")),
        pytest.param("fp8", marks=pytest.mark.quick("sm_89")),
    ],
)
@pytest.mark.parametrize("vectors", [1, 3])
def test_the_contract_holds_on_hostile_data(kc, rng, units, vectors):
    k = 300
    # Each term's scale moves the row's, and each row of the last pair meets zeros wherever it is large.
    rising, apart = np.ldexp(rng.standard_normal((9, k)), np.arange(k) // 4), 2.0 ** (-80 * (np.arange(k) % 2))
    pairs = [(a, b) for (_, a), (_, b) in zip(hostile(rng, 9, k), hostile(rng, vectors, k), strict=True)]
    pairs += [(rising, pairs[0][1]), (pairs[0][0] * apart, pairs[0][1] * (apart < 1))]
    for a, b in pairs:
        got = kc.run(by_vectors(vectors, trans_b=True), a, b, flags=["--fp64", units])
        for (row, vector), value in np.ndenumerate(got):
            assert_standard(value, a[row], b[vector])


@pytest.mark.parametrize("units", ["int64", "int8", "fp8"])
def test_integers_and_zeros_are_exact_and_need_no_fallback(kc, rng, units):
    a, b = rng.integers(-999, 999, (20, 500)).astype(float), rng.integers(-999, 999, (500, 4)).astype(float)
    a[3], b[:, 1] = 0, 0
    np.testing.assert_array_equal(kc.run(by_vectors(4), a, b, flags=["--fp64", units]), a @ b)
    assert kc.steps("fallback_fraction") == [0]


@pytest.mark.parametrize("units", ["int64", "int8", "fp8"])
@pytest.mark.parametrize("k", [64, 1000])
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
def test_the_typical_error_is_no_worse_than_a_loops(kc, rng, units, k, draw):
    a, b = getattr(rng, draw)((64, k)), getattr(rng, draw)((k, 8))
    want = a.astype(np.longdouble) @ b
    looped = np.cumsum(a[:, :, None] * b, axis=1)[:, -1]
    assert np.linalg.norm(kc.run(by_vectors(8), a, b, flags=["--fp64", units]) - want) <= np.linalg.norm(
        looped - want
    )


def gmres_update(rng, rows, vectors, k=100):
    """A basis that spreads out from the first row, and coefficients that fall as the residual does."""
    basis = rng.standard_normal((rows, k)) * 2.0 ** (-2 * abs(np.arange(rows)[:, None] * k // rows - np.arange(k)))
    return basis, rng.standard_normal((k, vectors)) * 2.0 ** (-np.arange(k)[:, None] / 2)


@pytest.mark.parametrize("vectors", [1, pytest.param(8, marks=pytest.mark.quick("sm_100"))])
def test_wide_integers_reject_no_finite_data(kc, rng, vectors):
    for a, b in (gmres_update(rng, 131, vectors), gmres_update(rng, 9, vectors, 2500)):
        got = kc.run(by_vectors(vectors), a, b, flags=["--fp64=int64", "--accuracy=normwise"])
        assert (kc.steps("fp64"), kc.steps("fallback_fraction"), kc.steps("redone_fraction")) == (
            ["int64"],
            [0],
            [0],
        )
        for row in range(0, len(a), 10):
            assert_standard(got[row, -1], a[row], b[:, -1])
    assert 'no unit for fp64 = "int64"' in kc.refusal(gemm(), a, b, flags=["--fp64=int64"])


@pytest.mark.quick("sm_89")
@pytest.mark.only("sm_86", "sm_89", "sm_103", "sm_120")
def test_what_slices_reject_stays_off_weak_fp64_units(kc, rng):
    a, b = gmres_update(rng, 64, 1, 256)
    got, counters = kc.counting(lambda: kc.run(by_vectors(1), a, b, flags=["--fp64=fp8"]))
    assert_within_bound(got, a, b)
    assert kc.steps("redone_fraction") == kc.steps("fallback_fraction") > [0.5]
    assert counters is None or 32 * sum(each["instructions"]["fp64"] for each in counters.values()) < a.size / 8


@pytest.mark.quick("sm_100")
def test_a_gemv_updates_c_in_place_and_takes_an_epilogue(kc, rng):
    program = """!column = tensor<?x1xf64>
    func.func @main(%a: tensor<?x?xf64>, %x: !column, %y: !column) -> (!column {kc.alias = 2}) {
      %p = kc.gemm %a, %x, %y {alpha = -2, beta = 0.5} : (tensor<?x?xf64>, !column, !column) -> !column
      %size = math.absf %p : !column
      return %size : !column
    }"""
    for k in (0, 5, 3000):
        a, x, y = (rng.integers(-9, 9, shape).astype(float) for shape in ((150, k), (k, 1), (150, 1)))
        np.testing.assert_array_equal(kc.run(program, a, x, y), abs(y / 2 - 2 * a @ x))
        assert kc.steps("op") == ["thin_product"]
    assert "inner sizes differ: a has 3000 and b has 2999" in kc.refusal(program, a, x[1:], y)


def test_a_matrix_with_no_contiguous_axis(kc, rng):
    program = """func.func @main(%big: tensor<40x300xf64>, %b: tensor<100x2xf64>) -> tensor<20x2xf64> {
      %a = tensor.extract_slice %big[0, 1] [20, 100] [2, 3] : tensor<40x300xf64> to tensor<20x100xf64>
      %p = kc.gemm %a, %b : (tensor<20x100xf64>, tensor<100x2xf64>) -> tensor<20x2xf64>
      return %p : tensor<20x2xf64>
    }"""
    big, b = rng.standard_normal((40, 300)), rng.standard_normal((100, 2))
    assert_within_bound(kc.run(program, big, b), big[::2, 1::3], b)
