"""The routines with no other BLAS behind them, on the backend and under the contract that the environment names."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

BLAS = ctypes.CDLL(str(Path(os.environ["KERNELC_BUILD"]) / "lib/libkernelc_blas.so"))
ORDERS = {"C": 101, "F": 102}
OPERATIONS = {"N": lambda x: x, "T": np.transpose, "C": lambda x: x.conj().T}
# Fortran reads only the first letter.
CODES = {"N": 111, "T": 112, "C": 113, "U": 121, "L": 122, "Nonunit": 131, "Unit": 132, "Left": 141, "Right": 142}
KINDS = pytest.mark.parametrize("kind", [float, complex])
INTERFACES = pytest.mark.parametrize("order", [None, "C"])
EXACT = pytest.mark.skipif(os.environ.get("KERNELC_ACCURACY") != "exact", reason="it tests the exact contract")


@pytest.fixture(autouse=True)
def no_one_else_steps_in(capfd):
    yield
    warnings = capfd.readouterr().err.splitlines()
    if os.environ.get("KERNELC_FP64") == "faulty":
        assert all("is run by a plain loop" in line for line in warnings)
    else:
        assert [line for line in warnings if "kernelc-blas" in line] == []


def integers(rows, columns, dtype=float, order="F", seed=0):
    """A matrix whose products are exact, in a larger one. NaN fills the rest of that."""
    parts = np.random.default_rng([rows, columns, seed]).integers(-9, 10, (2, rows, columns))
    matrix = np.full((rows + 3, columns + 2), np.nan, dtype, order or "F")[:rows, :columns]
    matrix[:] = parts[0] + 1j * parts[1] if dtype is complex else parts[0]
    return matrix


def leading(matrix):
    return max(matrix.strides) // matrix.itemsize


def fortran(routine, *arguments):
    held = [
        np.asarray(each, np.int32 if type(each) is int else "S1" if type(each) is str else None)
        for each in arguments
    ]
    BLAS[routine](*(ctypes.c_void_p(each.ctypes.data) for each in held))


def cblas(routine, order, *arguments):
    held = [np.asarray(each) if isinstance(each, complex) else each for each in arguments]

    def passed(value):
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        return ctypes.c_double(value) if isinstance(value, float) else CODES.get(value, value)

    BLAS[f"cblas_{routine}"](ORDERS[order], *map(passed, held))


def call(stem, order, *arguments):
    """The routine for their type, through CBLAS if there is an order. A matrix brings its leading dimension."""
    routine = "dz"[any(map(np.iscomplexobj, arguments))] + stem
    flat = [x for each in arguments for x in ((each, leading(each)) if np.ndim(each) == 2 else (each,))]
    cblas(routine, order, *flat) if order else fortran(routine + "_", *flat)


def lapack(stem, *arguments):
    info = np.array([99], np.int32)
    call(stem, None, *arguments, info)
    return info[0]


def held(part, n):
    return np.tri(n, dtype=bool) if part == "L" else np.tri(n, dtype=bool).T


def operand(form, rows, columns, *rest):
    """A matrix, and what the operation makes of it, which has that shape."""
    given = integers(*((rows, columns) if form == "N" else (columns, rows)), *rest)
    return given, OPERATIONS[form](given)


def gemm(of_a, of_b, alpha, a, b, beta, c, order=None):
    call("gemm", order, of_a, of_b, *c.shape, a.shape[of_a.upper() == "N"], alpha, a, b, beta, c)


@pytest.mark.parametrize("order", [None, "C", "F"])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 0.0), (-1.0, 1.0), (0.5, -2.0), (2 - 1j, 0j), (1j, 1 + 3j)])
def test_products_of_every_form_keep_to_their_leading_dimensions(order, alpha, beta):
    m, n, k = 19, 11, 23
    for of_a, of_b in [("N", "N"), ("T", "C"), ("C", "N"), ("N", "T")]:
        a, b, c = (
            integers(*(shape if form == "N" else shape[::-1]), type(alpha), order or "F")
            for form, shape in [(of_a, (m, k)), (of_b, (k, n)), ("N", (m, n))]
        )
        expected = c.base.copy()
        expected[:m, :n] = alpha * OPERATIONS[of_a](a) @ OPERATIONS[of_b](b) + beta * c
        if beta == 0:
            c[:] = np.nan
        gemm(of_a if order else of_a.lower(), of_b, alpha, a, b, beta, c, order)
        assert_array_equal(c.base, expected)


@INTERFACES
@pytest.mark.parametrize(
    ("stem", "kind", "alpha", "beta"),
    [
        ("syrk", float, 2.0, -1.0),
        ("syrk", float, -1.0, 1.0),
        ("syrk", complex, 1j, 0j),
        ("herk", complex, -1.0, 1.0),
        ("herk", complex, 2.0, 0.0),
        ("herk", complex, 0.0, 2.0),
        ("syr2k", float, 1.0, 0.0),
        ("syr2k", complex, 2 - 1j, 1j),
        ("her2k", complex, 2 - 1j, 3.0),
        ("her2k", complex, -1 + 0j, 1.0),
        ("gemmt", float, 1.0, 1.0),
        ("gemmtr", complex, 1j, 2 + 0j),
    ],
)
def test_an_update_touches_one_triangle(order, stem, kind, alpha, beta):
    mirror = "C" if stem.startswith("her") else "T"
    for part, form, n in [("U", "N", 7), ("L", mirror, 140)]:
        (a, left), (b, right) = (operand(form, n, 5, kind, order, seed) for seed in (0, 1))
        c = integers(n, n, kind, order)
        product = alpha * left @ OPERATIONS[mirror](left if stem.endswith("rk") else right)
        new = product + beta * c + (OPERATIONS[mirror](product) if stem.endswith("2k") else 0)
        if mirror == "C":
            np.fill_diagonal(new, new.diagonal().real)
        expected = c.base.copy()
        expected[:n, :n] = np.where(held(part, n), new, c)
        if beta == 0:
            c[held(part, n)] = np.nan
        forms = [form, "T" if form == "N" else "N"] if stem.startswith("gemm") else [form]
        call(stem, order, part, *forms, n, 5, alpha, *([a] if stem.endswith("rk") else [a, b]), beta, c)
        assert_array_equal(c.base, expected)


@INTERFACES
@pytest.mark.parametrize(("stem", "alpha", "beta"), [("symm", 1.0, 0.0), ("symm", 1j, 2j), ("hemm", 2 + 0j, 1j)])
def test_one_triangle_stands_for_a_symmetric_operand(order, stem, alpha, beta):
    for side, part in [("Left", "U"), ("Right", "L")]:
        n = 9 if side == "Left" else 6
        a, b, c = (
            integers(*shape, type(alpha), order, seed) for seed, shape in enumerate([(n, n), (9, 6), (9, 6)])
        )
        whole = np.where(held(part, n), a, OPERATIONS["C" if stem == "hemm" else "T"](a))
        a[~held(part, n)] = np.nan
        if stem == "hemm":
            np.fill_diagonal(whole.imag, 0)
            np.fill_diagonal(a.imag, np.nan)
        expected = alpha * (whole @ b if side == "Left" else b @ whole) + beta * c
        call(stem, order, side, part, 9, 6, alpha, a, b, beta, c)
        assert_array_equal(c, expected)


@INTERFACES
@pytest.mark.parametrize("alpha", [1.0, -2.0, 2j])
def test_a_triangular_solve_undoes_a_triangular_product(order, alpha):
    for side, part, form, diagonal in [("Left", "L", "N", "Unit"), ("Right", "U", "C", "Nonunit")]:
        n = 9 if side == "Left" else 6
        a, b = integers(n, n, type(alpha), order), integers(9, 6, type(alpha), order)
        np.fill_diagonal(a, 1 if diagonal == "Unit" else 2)
        matrix, given = OPERATIONS[form](a * held(part, n)), b.base.copy()
        a[~held(part, n) | (np.eye(n, dtype=bool) & (diagonal == "Unit"))] = np.nan
        expected = alpha * (matrix @ b if side == "Left" else b @ matrix)
        call("trmm", order, side, part, form, diagonal, 9, 6, alpha, a, b)
        assert_array_equal(b, expected)
        call("trsm", order, side, part, form, diagonal, 9, 6, 1 / alpha, a, b)
        assert_array_equal(b.base, given)
        a[:] = b[:] = np.nan
        call("trsm", order, side, part, form, diagonal, 9, 6, 0 * alpha, a, b)
        assert_array_equal(b, 0)


def test_an_operand_may_hold_the_result_in_its_unused_triangle():
    a = integers(6, 6)
    expected = a.copy()
    expected[:, 5] = (np.tril(a, -1) + np.eye(6)) @ a[:, 5]
    call("trmm", None, "Left", "L", "N", "Unit", 6, 1, 1.0, a, a[:, 5:])
    assert_array_equal(a, expected)


@KINDS
@INTERFACES
def test_vectors_have_any_increments(kind, order):
    for form, step, other_step, beta in [("N", 1, 1, 0), ("C", -2, 3, 2), ("T", 2, -1, 0)]:
        a, matrix = operand(form, 7, 5, kind, order)
        x, y = integers(5 * abs(step), 1, kind)[:, 0], integers(7 * abs(other_step), 1, kind)[:, 0]
        expected = y.copy()
        read, written = (v[:: abs(s)][:: np.sign(s)] for v, s in [(x, step), (expected, other_step)])
        written[:] = 3 * matrix @ read + beta * written
        call("gemv", order, form, *a.shape, kind(3), a, x, step, kind(beta), y, other_step)
        assert_array_equal(y, expected)
    call("gemv", order, "N", 7, 0, kind(3), integers(7, 7, kind), x, 1, kind(0), y, 1)
    assert_array_equal(y, expected)


def test_dots_have_any_increments_and_lengths():
    x, y = integers(12, 1, complex)[:, 0], integers(12, 1, complex, seed=1)[:, 0]
    real, result = x.real.copy(), np.ones(1, complex)
    at_x, at_y, at_real, at_result = (ctypes.c_void_p(each.ctypes.data) for each in (x, y, real, result))
    BLAS.cblas_ddot.restype = ctypes.c_double
    for n, step, places in [(4, 3, [0, 3, 6, 9]), (3, -2, [4, 2, 0]), (2, 0, [0, 0]), (0, 1, []), (-1, 1, [])]:
        assert BLAS.cblas_ddot(n, at_real, step, at_real, 1) == real[places] @ real[: len(places)]
        for routine, left in [(BLAS.cblas_zdotu_sub, x), (BLAS.cblas_zdotc_sub, x.conj())]:
            routine(n, at_x, step, at_y, 1, at_result)
            assert result[0] == left[places] @ y[: len(places)]


@KINDS
@pytest.mark.parametrize("shape", [(1, 1), (150, 9), (9, 150), (150, 150)])
def test_lu_gives_its_factors_and_swaps(kind, shape):
    a, pivots = integers(*shape, kind, seed=1), np.zeros(min(shape), np.int32)
    swapped, padding = a.copy(), np.isnan(a.base)
    assert lapack("getrf", *shape, a, pivots) == 0
    for row, pivot in enumerate(pivots):
        swapped[[row, pivot - 1]] = swapped[[pivot - 1, row]]
    lower = (np.tril(a, -1) + np.eye(*shape))[:, : len(pivots)]
    assert_allclose(lower @ np.triu(a)[: len(pivots)], swapped, atol=1e-11)
    assert abs(lower).max() <= (1 if kind is float else 2**0.5)
    assert_array_equal(np.isnan(a.base), padding)


@KINDS
def test_lu_solves(kind):
    a, pivots, x = integers(20, 20, kind), np.zeros(20, np.int32), integers(20, 3, kind)
    given, b = a.copy(), x.copy()
    assert lapack("gesv", 20, 3, a, pivots, x) == 0
    assert_allclose(given @ x, b, atol=1e-11)
    for form, operation in OPERATIONS.items():
        x[:] = b
        assert lapack("getrs", form, 20, 3, a, pivots, x) == 0
        assert_allclose(operation(given) @ x, b, atol=1e-11)


@KINDS
@pytest.mark.parametrize("part", "UL")
def test_cholesky_solves_and_touches_one_triangle(kind, part):
    n = 140
    a, x = integers(n, n, kind), integers(n, 3, kind)
    given, b = a @ a.conj().T + 100 * np.eye(n), x.copy()
    for stems in (["posv"], ["potrf", "potrs"]):
        a[:], x[:] = np.where(held(part, n), given, np.nan), b
        for stem in stems:
            assert lapack(stem, part, n, *([a] if stem == "potrf" else [3, a, x])) == 0
        assert_array_equal(np.isnan(a), ~held(part, n))
        lower = np.tril(a) if part == "L" else np.triu(a).conj().T
        assert_allclose(lower @ lower.conj().T, given, atol=1e-9)
        assert_allclose(given @ x, b, atol=1e-10)


@KINDS
def test_info_names_the_pivot_that_failed_and_nothing_is_solved(kind):
    for stem, before, after in [
        ("gesv", [], [np.zeros(5, np.int32)]),
        ("posv", ["L"], []),
        ("trtrs", [*"UNN"], []),
    ]:
        for columns in (2, 0):
            a, x = integers(5, 5, kind), integers(5, 2, kind)
            a[:] = np.diag([4, 1, 0, 1, 0])
            assert lapack(stem, *before, 5, columns, a, *after, x) == 3
            assert_array_equal(x, integers(5, 2, kind))
            assert lapack(stem, *before, 0, columns, a, *after, x) == 0


@pytest.mark.parametrize("name", ["dgesv_64_", "dgesv_64"])
def test_a_name_that_says_so_has_64_bit_integers(name):
    a, b = np.array([[1.0, 2], [4, 4]], order="F"), np.array([5.0, 12])
    pivots, info, two = np.full(2, -1), np.array([-1]), np.int64(2)
    fortran(name, two, np.int64(1), a, two, pivots, b, two, info)
    assert (list(info), list(pivots), list(b)) == ([0], [2, 2], [1, 2])


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("beta", [0, 1, 3])
def test_with_no_alpha_or_no_terms_c_is_only_scaled(kind, beta):
    for alpha, k in [(0, 4), (np.nan, 0)]:
        a, b, c = integers(5, k, kind), integers(k, 6, kind), integers(5, 6, kind)
        a[:] = b[:] = np.nan
        expected = beta * c
        gemm("N", "N", kind(alpha), a, b, kind(beta), c)
        assert_array_equal(c, expected)


def test_an_illegal_argument_is_reported_by_its_place_and_changes_nothing(capfd):
    a, c = integers(4, 4), integers(4, 4)
    fortran("dgemm_", "N", "N", 4, 4, 4, 1.0, a, 3, a, 4, 0.0, c, 4)
    fortran("dsyrk_", "X", "N", 4, 4, 1.0, a, 4, 0.0, c, 4)
    cblas("dgemm", "C", "N", "N", 4, 4, 4, 1.0, a, 4, a, 4, 0.0, c, 3)
    assert lapack("getrf", -1, 4, c, np.zeros(4, np.int32)) == -1
    assert lapack("getrs", "N", 4, 4, a, np.array([1, 2, 5, 4], np.int32), c) == -6
    places = [line.split()[4:8:3] for line in capfd.readouterr().err.splitlines()]
    assert places == [["DGEMM", "8"], ["DSYRK", "1"], ["cblas_dgemm", "14"], ["DGETRF", "1"], ["DGETRS", "6"]]
    assert_array_equal(c, a)


def test_threads_may_call_at_once():
    def square(n):
        a, c = integers(n, n), integers(n, n)
        gemm("N", "N", 1.0, a, a, 0.0, c)
        return np.array_equal(c, a @ a)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(square, range(10, 42)))


@EXACT
def test_an_exact_rank_2k_update_is_rounded_once():
    a, b, c = (np.array(x, order="F") for x in ([[1e300, 1], [1e300, 0]], [[-1, 0], [1.0, 1]], [[0.0] * 2] * 2))
    call("syr2k", None, "L", "N", 2, 2, 1.0, a, b, 0.0, c)
    assert c[1, 0] == 1


@EXACT
def test_each_part_of_an_exact_complex_product_is_rounded_once():
    rng = np.random.default_rng(0)
    a, b, c = integers(3, 40, complex), integers(40, 2, complex), integers(3, 2, complex)
    for matrix in (a, b):
        matrix *= np.exp(8 * rng.standard_normal(matrix.shape))
    gemm("N", "N", 1 + 0j, a, b, 0j, c)
    ar, ai, br, bi = (np.vectorize(Fraction)(part) for part in (a.real, a.imag, b.real, b.imag))
    assert_array_equal(c, (ar @ br - ai @ bi).astype(float) + 1j * (ar @ bi + ai @ br).astype(float))
