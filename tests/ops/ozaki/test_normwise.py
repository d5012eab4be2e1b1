"""The normwise contract: its bound, its typical error, and that finite data never falls back."""

import sys
from fractions import Fraction

import numpy as np
import pytest
from fp64_reference import U, hostile, spread, true_dot
from ozaki.product_data import GPUS, decaying, gemm
from runner import dynamic, single_op

on_residues = pytest.mark.parametrize("units", ["int8", "fp8"])
LARGEST = sys.float_info.max


def run(kc, units, a, b, *flags):
    got = kc.run(gemm(rank=a.ndim), a, b, flags=["--accuracy=normwise", "--fp64", units, "--check", *flags])
    if np.isfinite(a).all() and np.isfinite(b).all():
        assert not any(kc.steps("fallback_fraction"))
    return got


def errors(got, a, b):
    return np.abs(got - a.astype(np.longdouble) @ b)


def assert_normwise(got, a, b):
    a_norms, b_norms = (
        np.sqrt(np.sum(x.astype(np.longdouble) ** 2, axis, keepdims=True)) for x, axis in ((a, -1), (b, -2))
    )
    k = a.shape[-1]
    with np.errstate(invalid="ignore"):
        want = a.astype(np.longdouble) @ b
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    bound = (k + 2) * U * a_norms * b_norms + k * np.longdouble(2) ** -1074
    assert np.all(np.abs(got[finite] - want[finite]) <= bound[finite])


@on_residues
@pytest.mark.parametrize("k", [1, 2, 3, 300])
def test_hostile_data_meets_the_bound(kc, rng, each_path, units, k):
    # The sets make one batch, so each also takes the moduli that the others ask for.
    a, b = (
        np.array([values for name, values in hostile(rng, *shape) if name != "not finite"])
        for shape in ((19, k), (k, 21))
    )
    assert_normwise(run(kc, units, a, b), a, b)


@pytest.mark.quick(*GPUS)
@on_residues
def test_decaying_matrices_take_no_more_products_than_normal_ones(kc, rng, units):
    normal = rng.standard_normal((70, 70))
    kc.run(gemm(), normal, normal, flags=["--accuracy=normwise", "--fp64", units])
    usual = kc.steps("products")
    assert usual[0] in ((14,) if units == "int8" else (27, 31))
    a = np.array([decaying(rng, "kernel", 70), decaying(rng, "banded", 70), spread(rng, 40, 70, 70)])
    got = run(kc, units, a, a)
    assert kc.steps("products") == usual
    assert_normwise(got, a, a)


@on_residues
@pytest.mark.parametrize("k,tails", [(4, 0), (64, 0), (1000, 0), (300, 1), (300, 2), (300, 4)])
def test_the_typical_error_is_a_plain_loops(kc, rng, units, k, tails):
    a, b = (rng.standard_normal(shape) * np.exp(tails * rng.standard_normal(shape)) for shape in ((96, k), (k, 96)))
    loop = sum(np.outer(column, row) for column, row in zip(a.T, b, strict=True))
    norms = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0))
    ours, plain = (np.linalg.norm(errors(x, a, b) / norms) for x in (run(kc, units, a, b), loop))
    assert ours <= 1.25 * plain


@on_residues
def test_infinities_and_nan_follow_ieee(kc, rng, units):
    a, b = spread(rng, 100, 12, 50), spread(rng, 100, 50, 12)
    a[1, 4], a[2, 49], b[4, 3], b[7, 5] = np.inf, np.nan, 0, -np.inf
    b[4, 6] = -1e-300  # which rounding would make 0
    got = run(kc, units, a, b)
    assert got[1, 6] == -np.inf
    assert_normwise(got, a, b)


@pytest.mark.quick("sm_90")
@on_residues
def test_a_result_overflows_only_if_the_true_one_does(kc, each_path, units):
    # The first row's small entry is just short of half the last place. Rounding the row makes it half.
    a = np.array([[LARGEST, np.nextafter(2.0**970, 0)], [LARGEST, 1e300], [-LARGEST, -np.nextafter(2.0**970, 0)]])
    assert true_dot(a[0], [1, 1]) < Fraction(LARGEST) + Fraction(2) ** 970
    assert run(kc, units, a, np.ones((2, 1))).ravel().tolist() == [LARGEST, np.inf, -LARGEST]


@on_residues
@pytest.mark.parametrize("name", ["x0", "x1"])
def test_a_bound_operand(kc, rng, units, name):
    a, b = spread(rng, 300, 20, 300), spread(rng, 300, 300, 20)
    assert_normwise(run(kc, units, a, b, "--bind", name), a, b)
    assert kc.steps("op").count("residue.split") == 1


@on_residues
def test_tiles_and_runs_of_terms(kc, rng, units):
    a, b = spread(rng, 300, 140, 600), spread(rng, 300, 600, 130)
    whole = run(kc, units, a, b)
    launches, needed = kc.report["launches"], kc.report["workspace_bytes"]
    np.testing.assert_array_equal(run(kc, units, a, b, "--workspace", str(needed * 2 // 3)), whole)
    assert kc.report["launches"] > launches
    assert_normwise(whole, a, b)


@pytest.mark.parametrize("units", ["auto", "int8", "fp8"])
@pytest.mark.parametrize("m,n,k", [(40, 1, 200), (3, 50, 64), (0, 3, 4), (3, 2, 0)])
def test_thin_and_empty_products(kc, rng, units, m, n, k):
    a, b = spread(rng, 300, m, k), spread(rng, 300, k, n)
    assert_normwise(run(kc, units, a, b), a, b)


@pytest.mark.only("cpu")
def test_check_holds_a_product_to_its_own_contract(kc, rng):
    a = decaying(rng, "banded", 100)
    done = kc.call(gemm('accuracy = "normwise", fp64 = "int8"'), a, a, flags=["--check"])
    assert "the normwise contract holds" in done.stdout
    got = kc.run(gemm('accuracy = "normwise", fp64 = "int8"'), a, a)
    assert np.any(errors(got, a, a) > 102 * U * (np.abs(a) @ np.abs(a))), (
        "the standard contract would have passed too"
    )


@pytest.mark.only("cpu")
@pytest.mark.parametrize("flag", ["--accuracy=normwise", "--bits=20"])
def test_check_follows_a_default_through_later_ops(kc, rng, flag):
    program = """!m = tensor<?x?xf64>
    func.func @main(%a: !m, %b: !m) -> !m {
      %c = kc.gemm %a, %b : (!m, !m) -> !m
      %t = math.tanh %c : !m
      return %t : !m
    }"""
    # The large entries never meet, so every result is far below the norms.
    a, b = rng.standard_normal((2, 40, 40))
    a[:, 0], b[0], a[:, 1], b[1] = 1e4, 0, 0, 1e4
    kc.call(program, a, b, flags=[flag, "--fp64=int8", "--check"])
    single = rng.standard_normal((2, 40, 40)).astype(np.float32)
    np.testing.assert_array_equal(
        kc.run(gemm(element="f32"), *single, flags=[flag, "--check"]), kc.run(gemm(element="f32"), *single)
    )


@pytest.mark.parametrize("units", ["int8", "fp8"])
def test_a_complex_triangle(kc, rng, units):
    a = decaying(rng, "kernel", 70) * np.exp(1j * rng.uniform(0, 7, (70, 70)))
    program = gemm('triangle = "lower", conj_b = true, trans_b = true', element="complex<f64>")
    got = kc.run(program, a, a, flags=["--accuracy=normwise", "--fp64", units, "--check"])
    assert kc.steps("fallback_fraction") == [0]
    norms = np.linalg.norm(a, axis=1)
    assert np.all(np.abs(got - np.tril(a @ a.conj().T)) <= 16 * U * np.outer(norms, norms))


@pytest.mark.only("cpu")
def test_other_ops_take_it_as_standard(kc):
    dot = single_op("kc.dot", [dynamic(1, "f64")] * 2, ["tensor<f64>"], "ATTRIBUTES")
    standard = kc.emit(dot.replace("ATTRIBUTES", ""), "ir", "cpu")
    assert kc.emit(dot.replace("ATTRIBUTES", ""), "ir", "cpu", "--accuracy=normwise") == standard
    assert kc.emit(dot.replace("ATTRIBUTES", ""), "ir", "cpu", "--bits=20") == standard
    assert kc.emit(dot.replace("ATTRIBUTES", 'accuracy = "normwise"'), "ir", "cpu", "--accuracy=exact") == standard
