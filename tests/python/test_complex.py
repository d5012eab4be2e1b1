"""Complex arrays and numbers, in calls and in the builder."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import kernelc
from kernelc import ir

Z = (np.arange(12.0) - 4).reshape(3, 4) + 1j * np.arange(12.0)[::-1].reshape(3, 4)
R = np.arange(1.0, 13).reshape(3, 4)


def built(function, *arrays):
    builder = ir.Builder()
    types = [ir.tensor([None] * x.ndim, x.dtype) if hasattr(x, "dtype") else ir.scalar(type(x)) for x in arrays]
    results = function(builder, *(builder.argument(f"x{i}", type) for i, type in enumerate(types)))
    for result in results if isinstance(results, tuple) else [results]:
        builder.result(result)
    return builder.compile()


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_matmul_of_complex_and_mixed_factors(dtype):
    z = Z.astype(dtype)
    for a, b in [(z, z.T[::-1]), (z.real, z.T), (z[:, ::2], z.imag[:2])]:
        assert_array_equal(kernelc.matmul(a, b), a @ b, strict=True)
    with pytest.raises(kernelc.ArgumentError, match="argument 'b' is f16"):
        kernelc.matmul(z, np.ones((4, 2), "f2"))


def test_arrays_that_lie_awkwardly():
    records = np.zeros((3, 4), [("weight", "f8"), ("value", "c16")])
    records["value"] = Z
    shifted = np.zeros(25)[1:].view(complex).reshape(3, 4)
    shifted[:] = Z
    for z in (records["value"], shifted, Z.astype(">c16")):
        assert_array_equal(kernelc.matmul(z, Z.T), Z @ Z.T)
    kernelc.matmul(np.eye(3, dtype=complex), 2 * Z, out=records["value"])
    assert_array_equal(records["value"], 2 * Z)


def test_each_part_of_a_scalar_counts_in_a_later_call():
    scale = built(lambda b, z, s: z * s + s.imag, Z, 1j)
    for s in (2 + 1j, 2 + 3j, 5):
        assert_array_equal(scale(Z, s), Z * s + s.imag)
    with pytest.raises(kernelc.ArgumentError, match="must be a number that f64 holds"):
        built(lambda b, r, s: r * s, R, 1.0)(R, 1j)


def test_the_builders_operators_mean_what_numpys_do():
    def work(xp, z, r):
        return (
            1j * r + z.conj() / (z - 0.5) - 2 / z,
            -(z**3) + z**-1 + z**0,
            z ** (0.5 + 1j) + 2**z + r**1j,
            xp.where(abs(z) > 6, z, r) + xp.where(z == 11j - 4, 1j, z),
            xp.exp(z) * xp.log(z) + xp.sqrt(z),
            xp.angle(z) + z.real * z.imag + r.real + r.imag,
            xp.isfinite(z / (r - 1)) & ~xp.isnan(z) & (z != 3),
            z.astype(np.complex64) * 0.5j,
            r.astype(np.int32).astype(complex)[1:, ::-1],
            z.conj().T @ z,
        )

    with np.errstate(all="ignore"):
        wanted = work(np, Z, R)
    for got, want in zip(built(work, Z, R)(Z, R), wanted, strict=True):
        assert got.dtype == want.dtype
        assert_allclose(got, want, rtol=1e-13)


def test_constants_norms_and_sparse_matrices():
    table = np.exp(1j * np.arange(300.0))
    got = built(lambda b, z: (b.constant(table), b.constant(Z) - z, b.reduce(z, kind="norm2")), Z)(Z)
    for each, want in zip(got, (table, 0 * Z, np.linalg.norm(Z)), strict=True):
        assert_allclose(each, want, rtol=1e-15, strict=True)
    builder = ir.Builder()
    matrix = builder.argument("a", ir.sparse([None, None], complex))
    builder.result(builder.spmm(matrix, builder.argument("x", ir.tensor([None], "f64"))))
    assert_array_equal(builder.compile()(scipy.sparse.coo_array(Z), R[0]), Z @ R[0])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda b, z: z.astype("f64"), "would drop its imaginary parts"),
        (lambda b, z: z < 1, "less: it doesn't take complex<f64>"),
        (lambda b, z: z + z.astype(np.complex64), "convert one with astype"),
        (lambda b, z: z.real.astype("f16") * 1j, "a complex value is not a value of f16"),
        (lambda b, z: b.softmax(z), "does not take complex numbers"),
    ],
)
def test_what_complex_numbers_lack_is_refused(build, cause):
    with pytest.raises(kernelc.Error, match=cause):
        built(build, Z)
