"""The routines with no other BLAS behind them, on the backend and under the contract that the environment names."""

import ctypes
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

BLAS = ctypes.CDLL(str(Path(os.environ["KERNELC_BUILD"]) / "lib/libkernelc_blas.so"))
ORDERS = {"C": 101, "F": 102}
OPERATIONS = {"N": lambda x: x, "T": np.transpose, "C": lambda x: x.conj().T}
CODES = {"N": 111, "T": 112, "C": 113, "U": 121, "L": 122}


def integers(rows, columns, dtype=float, order="F"):
    """A matrix whose products are exact, in a larger one. NaN fills the rest of that."""
    parts = np.random.default_rng([rows, columns]).integers(-9, 10, (2, rows, columns))
    matrix = np.full((rows + 3, columns + 2), np.nan, dtype, order)[:rows, :columns]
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


def gemm(of_a, of_b, alpha, a, b, beta, c, order=None):
    routine = "zgemm" if np.iscomplexobj(c) else "dgemm"
    sizes = (*c.shape, a.shape[of_a.upper() == "N"])
    arguments = (of_a, of_b, *sizes, alpha, a, leading(a), b, leading(b), beta, c, leading(c))
    cblas(routine, order, *arguments) if order else fortran(routine + "_", *arguments)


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


@pytest.mark.parametrize("order", [None, "C"])
@pytest.mark.parametrize("n", [7, 260])
def test_syrk_touches_one_triangle(order, n):
    for part, form in itertools.product("UL", "NT"):
        a, c = (
            integers(*((n, 5) if form == "N" else (5, n)), float, order or "F"),
            integers(n, n, float, order or "F"),
        )
        rows = OPERATIONS[form](a)
        is_held = np.tri(n, dtype=bool) if part == "L" else np.tri(n, dtype=bool).T
        expected = np.where(is_held, 2 * rows @ rows.T - c, c)
        arguments = (part, form, n, 5, 2.0, a, leading(a), -1.0, c, leading(c))
        cblas("dsyrk", order, *arguments) if order else fortran("dsyrk_", *arguments)
        assert_array_equal(c, expected)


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
    places = [line.split()[4:8:3] for line in capfd.readouterr().err.splitlines()]
    assert places == [["DGEMM", "8"], ["DSYRK", "1"], ["cblas_dgemm", "14"]]
    assert_array_equal(c, a)


def test_threads_may_call_at_once():
    def square(n):
        a, c = integers(n, n), integers(n, n)
        gemm("N", "N", 1.0, a, a, 0.0, c)
        return np.array_equal(c, a @ a)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(square, range(10, 42)))


@pytest.mark.skipif(os.environ.get("KERNELC_ACCURACY") != "exact", reason="it tests the exact contract")
def test_each_part_of_an_exact_complex_product_is_rounded_once():
    rng = np.random.default_rng(0)
    a, b, c = integers(3, 40, complex), integers(40, 2, complex), integers(3, 2, complex)
    for matrix in (a, b):
        matrix *= np.exp(8 * rng.standard_normal(matrix.shape))
    gemm("N", "N", 1 + 0j, a, b, 0j, c)
    ar, ai, br, bi = (np.vectorize(Fraction)(part) for part in (a.real, a.imag, b.real, b.imag))
    assert_array_equal(c, (ar @ br - ai @ bi).astype(float) + 1j * (ar @ bi + ai @ br).astype(float))
