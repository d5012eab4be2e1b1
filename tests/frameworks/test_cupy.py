"""CuPy's arrays, sparse matrices, streams and graphs."""

import cupy
import cupyx.scipy.sparse
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import kernelc

pytestmark = pytest.mark.real_gpu


@pytest.fixture(autouse=True)
def device(ordinal):
    with cupy.cuda.Device(ordinal):
        yield


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_product_is_a_cupy_array_of_its_factors_type(integers, dtype):
    if dtype is ml_dtypes.bfloat16 and int(cupy.__version__.partition(".")[0]) < 14:
        pytest.skip("CuPy has bf16 from version 14")
    a, b = integers(300, 24), integers(520, 24)
    got = kernelc.matmul(cupy.asarray(a.astype(dtype)), cupy.asarray(b.astype(dtype)).T)
    assert isinstance(got, cupy.ndarray) and got.dtype == dtype
    assert_array_equal(got.get().astype(np.float64), a @ b.T)


def test_attention_on_a_sparse_matrix(integers):
    pattern = scipy.sparse.csr_matrix(np.eye(200) + (integers(200, 200) == 3))
    x = integers(200, 16) / 4
    want = scipy.special.softmax(np.where(pattern.toarray() != 0, x @ x.T / 4, -np.inf), axis=1) @ x
    got = kernelc.sparse_attention(cupyx.scipy.sparse.csr_matrix(pattern), *[cupy.asarray(x)] * 3)
    assert_allclose(got.get(), want, rtol=0, atol=1e-12)


def test_a_call_is_captured_from_the_current_stream(integers):
    """A kernel on any other stream would be missing from the graph."""
    first, later, b = integers(300, 200), integers(300, 200), integers(200, 260)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        inputs, out = (cupy.asarray(first), cupy.asarray(b)), cupy.empty((300, 260))
        kernelc.matmul(*inputs, fp64="int8", out=out)
        assert_array_equal(out.get(), first @ b)
        stream.begin_capture()
        kernelc.matmul(*inputs, fp64="int8", out=out)
        graph = stream.end_capture()
        inputs[0].set(later)
        graph.launch(stream)
        assert_array_equal(out.get(), later @ b)
