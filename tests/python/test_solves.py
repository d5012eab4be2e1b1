"""kernelc.solve_triangular, and the dense solves through the builder."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import kernelc
from kernelc import ir


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("trans", [0, "T", 2])
@pytest.mark.parametrize("lower", [False, True])
def test_it_is_scipys(rng, lower, trans):
    a = (rng.standard_normal((90, 90)) + 1j * rng.standard_normal((90, 90))) / 90 + np.eye(90)
    for matrix, b in (
        (a, rng.standard_normal(90)),
        (np.asfortranarray(a.real), rng.standard_normal((180, 7))[::2]),
    ):
        want = scipy.linalg.solve_triangular(matrix, b, lower=lower, trans=trans)
        np.testing.assert_allclose(kernelc.solve_triangular(matrix, b, lower, trans=trans), want, atol=1e-13)


def test_types_are_promoted():
    x = kernelc.solve_triangular([[2, 1], [9, 4]], [4, 8])
    assert (x.dtype, x.tolist()) == (np.float64, [1, 2])
    single = np.eye(3, dtype=np.float32)
    assert kernelc.solve_triangular(single, single).dtype == np.float32
    assert kernelc.solve_triangular(single, np.ones(3)).dtype == np.float64


def test_a_zero_on_the_diagonal_raises():
    a, b = np.diag([1.0, 0, 0]), np.ones(3)
    with pytest.raises(np.linalg.LinAlgError, match="entry 1 of the diagonal is 0"):
        kernelc.solve_triangular(a, b)
    with pytest.raises(kernelc.Error, match="entry 1 of the diagonal of matrix 1 is 0"):
        kernelc.solve_triangular(np.stack([np.eye(3), a]), np.ones((2, 3, 1)))
    assert kernelc.solve_triangular(a, b, unit_diagonal=True).tolist() == [1, 1, 1]
    assert np.isinf(kernelc.solve_triangular(a, b, check=False)[2])


class Foreign:
    """An array of a library that offers only DLPack."""

    def __init__(self, array):
        self.shape, self.dtype = array.shape, array.dtype
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("kind", [Foreign, lambda a: a.view(np.matrix), lambda a: kernelc.to_device(a, "cpu")])
def test_the_diagonal_of_any_array_is_looked_at(kind):
    assert np.from_dlpack(kernelc.solve_triangular(kind(np.diag([1.0, 2])), np.ones(2))).tolist() == [1, 0.5]
    with pytest.raises(kernelc.LinAlgError, match="entry 1 of the diagonal is 0"):
        kernelc.solve_triangular(kind(np.diag([1.0, 0])), np.ones(2))


def test_bad_arguments_are_named():
    with pytest.raises(kernelc.ArgumentError, match="'a' is a csr_array, but must be a dense array"):
        kernelc.solve_triangular(scipy.sparse.csr_array(np.eye(3)), np.ones(3))
    with pytest.raises(kernelc.ArgumentError, match="trans is 3"):
        kernelc.solve_triangular(np.eye(3), np.ones(3), trans=3)
    with pytest.raises(kernelc.ArgumentError, match="'b' has rank 3"):
        kernelc.solve_triangular(np.eye(3), np.ones((1, 3, 1)))
    with pytest.raises(kernelc.ArgumentError, match="a is not square"):
        kernelc.solve_triangular(np.ones((3, 4)), np.ones(4))


def test_a_bound_matrix_is_split_anew_for_each_update(rng):
    builder = ir.Builder()
    a, b = (builder.argument(name, ir.tensor([None, None], "f64")) for name in "ab")
    builder.result(builder.triangular_solve(a, b, lower=True, fp64="int8"))
    matrix, sides = rng.standard_normal((200, 200)) / 200 + np.eye(200), rng.standard_normal((200, 20))
    solve = builder.compile().bind(a=matrix)
    for _ in range(2):
        np.testing.assert_allclose(np.tril(matrix) @ solve(sides), sides, atol=1e-14)


def test_a_part_of_a_column_major_array_is_factored_in_place(rng):
    builder = ir.Builder()
    a = builder.argument("a", ir.tensor([None, None], "f64"))
    factors, pivots, status = builder.lu(a)
    builder.result(factors, alias=a)
    builder.result(pivots)
    builder.result(status)
    factor = builder.compile()
    for rows, columns in ((150, 140), (70, 131)):
        whole = np.asfortranarray(rng.standard_normal((160, 160)))
        want = whole.copy()
        part = whole[3 : 3 + rows, 5 : 5 + columns]
        want[3 : 3 + rows, 5 : 5 + columns], swaps = scipy.linalg.lu_factor(part)
        assert factor(part, out=(part, None, None))[1].tolist() == swaps.tolist()
        np.testing.assert_allclose(whole, want, atol=1e-11)
