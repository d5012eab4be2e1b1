"""A program that knows nothing of kernelc. It multiplies a.npy by b.npy into c.npy, through cuBLAS.

python3 cublas_client.py torch|cupy|LIBRARY DEVICE [batched]
"""

import ctypes
import sys

import numpy as np


def by_torch(a, b, ordinal):
    import torch

    return (torch.from_numpy(a).cuda(ordinal) @ torch.from_numpy(b).cuda(ordinal)).cpu().numpy()


def by_cupy(a, b, ordinal):
    import cupy

    with cupy.cuda.Device(ordinal):
        return (cupy.asarray(a) @ cupy.asarray(b)).get()


def call(function, *arguments):
    status = function(*arguments)
    assert status == 0, f"{function.__name__} gave {status}"


def by_cublas(a, b, ordinal, library):
    """On a stream of its own. The product is looked up as a linked program would find it."""
    driver, cublas, everywhere = (
        ctypes.CDLL("libcuda.so.1"),
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL),
        ctypes.CDLL(None),
    )
    context, stream, handle = (ctypes.c_void_p() for _ in range(3))
    call(driver.cuInit, 0)
    call(driver.cuDevicePrimaryCtxRetain, ctypes.byref(context), ordinal)
    call(driver.cuCtxSetCurrent, context)
    call(driver.cuStreamCreate, ctypes.byref(stream), 0)
    call(cublas.cublasCreate_v2, ctypes.byref(handle))
    call(cublas.cublasSetStream_v2, handle, stream)

    def upload(x):
        memory = ctypes.c_void_p()
        call(driver.cuMemAlloc_v2, ctypes.byref(memory), ctypes.c_size_t(x.nbytes))
        call(driver.cuMemcpyHtoD_v2, memory, x.ctypes, ctypes.c_size_t(x.nbytes))
        return memory

    (m, k), n = a.shape, b.shape[1]
    c = np.full((m, n), np.nan, a.dtype)
    result, one, zero = upload(c), np.ones(1, a.dtype), np.zeros(1, a.dtype)
    gemm = everywhere.cublasZgemm_v2 if np.iscomplexobj(a) else everywhere.cublasDgemm_v2
    # cuBLAS is column-major, so it makes c's transpose.
    left, right = upload(a), upload(b)
    if "batched" in sys.argv:
        # Each row of a and c is a matrix of the batch, and the last comes first.
        def listed(memory, stride):
            return upload(np.array([memory.value + row * stride for row in reversed(range(m))], np.uint64))

        operands = listed(right, 0), n, listed(left, a.strides[0]), k, zero.ctypes, listed(result, c.strides[0]), n
        call(everywhere.cublasDgemmBatched, handle, 0, 0, n, 1, k, one.ctypes, *operands, m)
    else:
        call(gemm, handle, 0, 0, n, m, k, one.ctypes, right, n, left, k, zero.ctypes, result, n)
    call(driver.cuStreamSynchronize, stream)
    call(driver.cuMemcpyDtoH_v2, c.ctypes, result, ctypes.c_size_t(c.nbytes))
    return c


if __name__ == "__main__":
    way, inputs = sys.argv[1], (np.load("a.npy"), np.load("b.npy"), int(sys.argv[2]))
    frameworks = {"torch": by_torch, "cupy": by_cupy}
    np.save("c.npy", frameworks[way](*inputs) if way in frameworks else by_cublas(*inputs, way))
