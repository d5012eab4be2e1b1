"""Complex products on int8 and FP8 units. Each part is checked as a real product of twice as many terms."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from fp64_reference import U, hostile, nearest, spread, true_dot
from gpu import ARCHITECTURE, BACKEND
from runner import dynamic, single_op

on_both_units = pytest.mark.parametrize("units", ["int8", "fp8"])
CONJUGATIONS = list(itertools.product([False, True], repeat=2))


def gemm(attributes="", *, rank=2, operands=2, conj=(False, False), trans=(False, True), in_place=False):
    matrix = dynamic(rank, "complex<f64>")
    flags = zip(["conj_a", "conj_b", "trans_a", "trans_b"], [*conj, *trans], strict=True)
    attributes = ", ".join(filter(None, [*(f"{name} = true" for name, given in flags if given), attributes]))
    program = single_op("kc.gemm", [matrix] * operands, [matrix], attributes)
    return program.replace(f"-> ({matrix}) {{", f"-> ({matrix} {{kc.alias = 2}}) {{") if in_place else program


def joined(parts):
    """Unlike re + 1j * im, it keeps infinities and signed zeros."""
    return np.ascontiguousarray(np.moveaxis(parts, 0, -1), float).view(complex)[..., 0]


def normal(rng, *shape):
    return joined(rng.standard_normal((2, *shape)))


def integers(rng, *shape, bits=20):
    """NumPy's products of these are exact."""
    return joined(rng.integers(-(2**bits), 2**bits, (2, *shape)))


def conjugated(a, b, conj):
    return [x.conj() if wanted else x for x, wanted in zip((a, b), conj, strict=True)]


def real_products(a, b):
    """The operands of the real part of a · bᵀ, and then of the imaginary part."""
    return [
        (np.hstack([a.real, -a.imag]), np.hstack([b.real, b.imag])),
        (np.hstack([a.real, a.imag]), np.hstack([b.imag, b.real])),
    ]


def true_product(a, b):
    """A · bᵀ for real matrices: Fractions, and floats where a row is not finite."""
    unit = 2 ** (53 - int(np.frexp(np.concatenate([a, b, np.ones((1, a.shape[1]))]))[1].min()))
    whole = np.vectorize(lambda x: int(Fraction(x) * unit) if np.isfinite(x) else 0, [object])
    sums = whole(a) @ whole(b).T * Fraction(1, unit**2)
    for i, j in np.argwhere(~np.outer(np.isfinite(a).all(1), np.isfinite(b).all(1))):
        sums[i, j] = true_dot(a[i], b[j])
    return sums


def assert_exact(got, a, b):
    for part, operands in zip([got.real, got.imag], real_products(a, b), strict=True):
        want = np.vectorize(nearest, [float])(true_product(*operands))
        np.testing.assert_array_equal(part, want)
        np.testing.assert_array_equal(np.signbit(part[want == 0]), np.signbit(want[want == 0]))


def assert_standard(got, a, b):
    for part, (x, y) in zip([got.real, got.imag], real_products(a, b), strict=True):
        terms = x.shape[1]
        for value, want, size in zip(
            part.flat, true_product(x, y).flat, true_product(abs(x), abs(y)).flat, strict=True
        ):
            if isinstance(want, float):
                np.testing.assert_equal(value, want)
            else:
                assert (
                    abs(Fraction(value) - want) <= (terms + 2) * Fraction(U) * size + terms * Fraction(2) ** -1074
                )


def assert_near(got, a, b):
    """The standard bound, for products that are too large for Fractions."""
    for part, (x, y) in zip([got.real, got.imag], real_products(a, b), strict=True):
        error = abs(part - x.astype(np.longdouble) @ y.T.astype(np.longdouble))
        assert (error <= (x.shape[1] + 2) * U * (abs(x) @ abs(y).T)).all()


@pytest.mark.quick("sm_80", "sm_89", "sm_90", "sm_100")
@on_both_units
def test_normal_data_takes_two_real_products(kc, rng, each_path, units):
    a, b = normal(rng, 2, 96, 256)
    got = kc.run(gemm(conj=(False, True)), a, b, flags=["--fp64", units])
    assert_near(got, a, b.conj())
    for part, (x, y) in zip([got.real, got.imag], real_products(a, b.conj()), strict=True):
        true, loop = x.astype(np.longdouble) @ y.T, sum(map(np.outer, x.T, y.T))
        # The 60 products on FP8 leave a row only just 54 bits.
        assert np.linalg.norm(part - true) <= (1 if units == "int8" else 1.25) * np.linalg.norm(loop - true)
    has_short_sums = BACKEND != "cpu" and ARCHITECTURE in {"sm_89", "sm_90", "sm_120"}
    # The guard's product of magnitudes takes the other four.
    assert kc.steps("products") == [4 + (30 if units == "int8" else 68 if has_short_sums else 60)]
    assert kc.steps("fallback_fraction") == [0]


@pytest.mark.quick("sm_90")
def test_each_part_is_correctly_rounded(kc, rng):
    a, b = normal(rng, 2, 20, 20) * np.exp(8 * rng.standard_normal((2, 20, 20)))
    assert_exact(kc.run(gemm(trans=(False, False)), a, b, flags=["--accuracy=exact"]), a, b.T)


@on_both_units
def test_any_shape_with_c_in_place(kc, rng, each_path, units):
    program = gemm("alpha = -0.5, beta = 2.0", rank=3, operands=3, in_place=True)
    shapes = [
        (1, 1, 1, 1),
        (2, 0, 5, 3),
        (2, 9, 7, 0),
        (3, 31, 30, 9),
        (1, 131, 70, 60),
        (1, 50, 133, 300),
        (1, 2, 3, 5000),
    ]
    for batch, m, n, k in shapes:
        a, b, c = (
            integers(rng, batch, m, k, bits=16),
            integers(rng, batch, n, k, bits=16),
            integers(rng, batch, m, n),
        )
        np.testing.assert_array_equal(kc.run(program, a, b, c, flags=["--fp64", units]), 2 * c - 0.5 * (a @ b.mT))
        assert kc.steps("fp64") == [units] * (m > 0)
        assert not any(kc.steps("fallback_fraction"))


@pytest.mark.parametrize("accuracy", ["standard", "exact"])
@pytest.mark.parametrize("conj,trans", list(zip(CONJUGATIONS, CONJUGATIONS[::-1], strict=True)))
def test_conjugates_and_transposes_reach_the_fallback_too(kc, rng, accuracy, conj, trans):
    # A huge entry that meets only zeros leaves its row no bits. One tile has many such rows, and another has one.
    a, b, c = integers(rng, 110, 40), integers(rng, 50, 40), integers(rng, 110, 50)
    wide = [*range(0, 48, 2), 109]
    a[wide, 0], b[:, 0] = 2.0**300, 0
    program = gemm("alpha = 3.0, beta = -1.0", operands=3, conj=conj, trans=trans, in_place=True)
    given = np.ascontiguousarray(a.T if trans[0] else a), np.ascontiguousarray(b if trans[1] else b.T)
    got = kc.run(program, *given, c, flags=["--fp64=int8", "--accuracy", accuracy])
    x, y = conjugated(a, b, conj)
    np.testing.assert_array_equal(got, 3 * (x @ y.T) - c)
    assert kc.steps("fallback_fraction") == [pytest.approx(len(wide) / 110)]


def test_slices_with_steps_and_a_transposed_result(kc, rng):
    program = """!z = complex<f64>
    func.func @main(%x: tensor<80x200x!z>) -> tensor<25x37x!z> {
      %a = tensor.extract_slice %x[1, 3] [37, 66] [2, 3] : tensor<80x200x!z> to tensor<37x66x!z>
      %b = tensor.extract_slice %x[5, 0] [66, 25] [1, 2] : tensor<80x200x!z> to tensor<66x25x!z>
      %c = kc.gemm %a, %b {conj_a = true} : (tensor<37x66x!z>, tensor<66x25x!z>) -> tensor<37x25x!z>
      %y = kc.transpose %c {perm = [1, 0]} : (tensor<37x25x!z>) -> tensor<25x37x!z>
      return %y : tensor<25x37x!z>
    }"""
    x = normal(rng, 80, 200)
    assert_exact(kc.run(program, x, flags=["--accuracy=exact"]).T, x[1:75:2, 3::3].conj(), x[5:71, :50:2].T)
    assert "copy" not in kc.steps("op")


@on_both_units
@pytest.mark.parametrize("accuracy,check", [("standard", assert_standard), ("exact", assert_exact)])
def test_hostile_data(kc, rng, units, accuracy, check):
    for name, parts in hostile(rng, 2, 2, 9, 30):
        print(name)
        a, b = joined(parts)
        check(kc.run(gemm(conj=(True, False)), a, b, flags=["--fp64", units, "--accuracy", accuracy]), a.conj(), b)


def test_the_ends_of_the_range(kc):
    top = np.finfo(float).max
    a = np.array(
        [[complex(top, top), complex(-top, 0)], [complex(-0.0, 0.0), complex(0.0, -0.0)], [5e-324j, 1e-320]]
    )
    b = np.array([[1 + 1j, 1j], [0.5, 0.5], [complex(-0.0, -0.0), -0.25j]])
    assert_exact(kc.run(gemm(), a, b, flags=["--accuracy=exact"]), a, b)


@on_both_units
@pytest.mark.parametrize("bits", [8, 30, 64])
def test_bits_counts_from_the_largest_part_of_a_row(kc, rng, units, bits):
    def rounded(x):
        parts = np.stack([x.real, x.imag])
        step = np.frexp(np.where(np.isfinite(parts), abs(parts), 0).max((0, 2), keepdims=True))[1] - bits
        return joined(np.ldexp(np.rint(np.ldexp(parts, -step)), step))

    a, b = joined(spread(rng, 6, 2, 2, 12, 40) * np.reshape([1, 2.0**-4], (2, 1, 1, 1)))
    a[3, 5] = complex(1, np.inf)
    got = kc.run(gemm(f"bits = {bits}", conj=(False, True)), a, b, flags=["--fp64", units])
    finite = np.arange(12) != 3
    assert_exact(got[finite], rounded(a)[finite], rounded(b).conj())
    assert_exact(got[3:4], a[3:4], b.conj())


@on_both_units
def test_normwise_never_falls_back(kc, rng, units):
    a, b = joined(spread(rng, 200, 2, 2, 30, 50))
    got = kc.run(gemm(), a, b, flags=["--fp64", units, "--accuracy=normwise"])
    error = got - a.astype(np.clongdouble) @ b.T
    bound = 102 * U * np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    assert (np.maximum(abs(error.real), abs(error.imag)) <= bound).all()
    assert kc.steps("fallback_fraction") == [0]
    assert units != "int8" or kc.steps("products") == [30]


@pytest.mark.quick("sm_100")
@pytest.mark.parametrize("factors", [(1, 1), (1, 1j), (1j, 1j)])
def test_the_guard_sees_that_a_part_is_zero(kc, rng, factors):
    a, b = (factor * rng.standard_normal((40, 300)) + 0j for factor in factors)
    # It asks for the standard bound, which is 0 for the part that has no terms.
    assert_near(kc.run(gemm(), a, b, flags=["--fp64=int8"]), a, b)
    assert kc.steps("fallback_fraction") == [0]


def test_an_exact_product_of_wide_real_rows_keeps_its_zeros(kc, rng):
    a, b = spread(rng, 16, 2, 16, 60) + 0j
    assert_exact(kc.run(gemm(), a, b, flags=["--fp64=int8", "--accuracy=exact"]), a, b)
    assert kc.steps("moduli") == [22]
    assert kc.steps("fallback_fraction")[0] < 0.1


@on_both_units
@pytest.mark.parametrize("accuracy", ["standard", "exact"])
def test_a_hermitian_product_has_a_real_diagonal(kc, rng, units, accuracy):
    a = normal(rng, 70, 90)
    got = kc.run(gemm(conj=(False, True)), a, a, flags=["--fp64", units, "--accuracy", accuracy])
    assert_near(got, a, a.conj())
    np.testing.assert_array_equal(got, got.conj().T)
    assert kc.steps("fallback_fraction") == [0]


def test_one_part_that_fails_takes_the_other_with_it(kc, rng):
    a, b = normal(rng, 2, 20, 50)
    a.imag, b.imag = a.imag * 1e-40, b.imag * 1e-40
    c = normal(rng, 20, 20).real + 0j
    got = kc.run(gemm(operands=3, in_place=True), a, b, c, flags=["--fp64=int8"])
    np.testing.assert_allclose(got.real, (a @ b.T + c).real, atol=1e-13, rtol=0)
    np.testing.assert_allclose(got.imag, (a @ b.T).imag, atol=1e-53, rtol=0)
    assert kc.steps("fallback_fraction") == [1]


@on_both_units
def test_a_small_workspace_cuts_every_axis(kc, rng, units):
    a, b = normal(rng, 135, 600), normal(rng, 140, 600)
    # Zeros bring in both of the guard's products, which must add up over the runs of terms too.
    a[134, :400] = b[139, 350:] = b[3, 520:] = 0
    kc.run(gemm(), a, b, flags=["--fp64", units])
    whole = kc.report
    limit = whole["workspace_bytes"] * 6 // 10
    assert_near(kc.run(gemm(), a, b, flags=["--fp64", units, "--workspace", limit]), a, b)
    assert kc.report["workspace_bytes"] <= limit
    assert kc.report["launches"] > whole["launches"]
    assert kc.steps("fallback_fraction") == [0]


@pytest.mark.parametrize("triangle,accuracy", [("lower", "standard"), ("upper", "exact")])
def test_one_triangle_with_entries_that_fall_back(kc, rng, triangle, accuracy):
    a, b, c = integers(rng, 140, 30), integers(rng, 150, 30), integers(rng, 140, 150)
    wide = [*range(0, 40, 2), 139]
    a[wide, 0], b[:, 0] = 2.0**300, 0
    inside = np.tri(140, 150, dtype=bool) if triangle == "lower" else np.tri(150, 140, dtype=bool).T
    program = gemm(f'alpha = -1.0, triangle = "{triangle}"', operands=3, conj=(False, True), in_place=True)
    got = kc.run(program, a, b, c, flags=["--fp64=int8", "--accuracy", accuracy])
    np.testing.assert_array_equal(got, np.where(inside, c - a @ b.conj().T, c))
    assert kc.steps("fallback_fraction") == [pytest.approx(inside[wide].sum() / inside.sum())]
