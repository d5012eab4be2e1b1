"""Tensors past 2^31 elements. The simulator would take hours over a whole one, so there a view spans one."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc

ROWS, COLUMNS = 2**16 + 3, 2**15
SOURCE = """!x = tensor<?x?xf8E4M3FN>
!w = tensor<?x?xf32>
!v = tensor<?xf32>
!i = tensor<?xi32>
func.func @main(%x: !x, %y: !x, %picks: !i) -> (!x, !v, !x, !w) {
  %wide = arith.extf %x : !x to !w
  %twice = arith.addf %wide, %wide : !w
  %doubled = arith.truncf %twice : !w to !x
  %sums = kc.reduce %wide {kind = "sum", axes = [1]} : (!w) -> !v
  %picked = kc.gather %x, %picks : (!x, !i) -> !x
  %product = kc.gemm %x, %y {trans_b = true} : (!x, !x) -> !w
  return %doubled, %sums, %picked, %product : !x, !v, !x, !w
}"""


def fp8(values):
    return np.asarray(values, float).astype(ml_dtypes.float8_e4m3fn)


def test_every_element_of_one_is_reached_on_the_cpu():
    of_rows = np.arange(ROWS) % 7
    x = fp8(of_rows)[:, None].repeat(COLUMNS, 1)
    assert x.size > 2**31
    doubled, sums, picked, product = kernelc.compile(SOURCE)(
        x, fp8(np.ones((2, COLUMNS))), np.array([ROWS - 1], "i4")
    )
    for extreme in (np.min, np.max):
        assert_array_equal(extreme(doubled.view("u1"), axis=1), fp8(2 * of_rows).view("u1"))
    assert_array_equal(sums, of_rows * COLUMNS)
    assert_array_equal(picked.astype(int), of_rows[-1])
    assert_array_equal(product, (of_rows * COLUMNS)[:, None].repeat(2, 1))


class Spread:
    """Rows of a DeviceArray, far apart."""

    def __init__(self, array, rows, columns):
        self.array, self.shape = array, (rows, columns)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        strides = (self.array.shape[1], 1)
        return kernelc._native.wrap(
            self, self.array._memory.address, self.__dlpack_device__(), (10, 8), self.shape, strides, True, False
        )


@pytest.mark.simulator
@pytest.mark.parametrize("backend", ["sim:sm_80", "sim:sm_90"])
def test_offsets_past_2_to_the_31_are_right_on_a_gpu(backend):
    whole = np.zeros((5, 2**29 + 256), ml_dtypes.float8_e4m3fn)
    whole[:, :256] = fp8(np.arange(1, 6))[:, None]
    x = Spread(kernelc.to_device(whole, backend), 5, 256)
    y, picks = (kernelc.to_device(array, backend) for array in (fp8(np.ones((2, 256))), np.array([4], "i4")))
    doubled, sums, picked, product = (
        each.numpy().astype(int) for each in kernelc.compile(SOURCE, backend=backend)(x, y, picks)
    )
    assert_array_equal(doubled, 2 * whole[:, :256].astype(int))
    assert_array_equal(picked, 5)
    for got in (sums, product[:, 1]):
        assert_array_equal(got, 256 * np.arange(1, 6))
