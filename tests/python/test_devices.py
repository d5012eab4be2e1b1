"""Arrays in a GPU's memory, on the simulator. CuPy needs a real GPU, so a model of its interface stands in."""

import contextlib
import ctypes
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc

pytestmark = pytest.mark.simulator
BACKEND = "sim:sm_80"
A = np.arange(30.0).reshape(5, 6)


@pytest.fixture(scope="module")
def gemm():
    return kernelc.compile(Path(__file__).parents[2] / "examples/gemm.ir", fp64="int8", backend=BACKEND)


def test_a_call_runs_where_its_arrays_are():
    got = kernelc.matmul(kernelc.to_device(A, BACKEND), kernelc.to_device(A.T, BACKEND), fp64="native")
    assert "ptxsim sm_80" in repr(got)
    assert_array_equal(got.numpy(), A @ A.T)


def test_an_array_elsewhere_is_named(gemm):
    with pytest.raises(kernelc.ArgumentError, match="argument 'b' is in host memory, but must be in CUDA device 0"):
        gemm(kernelc.to_device(A, BACKEND), A.T)


def test_numpy_takes_an_array_in_place():
    array = kernelc.to_device(A, "cpu")
    np.from_dlpack(array)[0, 0] = 7
    assert array.numpy()[0, 0] == 7
    assert_array_equal(np.from_dlpack(kernelc.to_device(A, BACKEND), device="cpu"), A)


class ForeignArray:
    def __init__(self, host):
        self.held = kernelc.to_device(host, BACKEND)
        self.shape, self.dtype, self.streams = host.shape, host.dtype, []

    def __dlpack_device__(self):
        return self.held.__dlpack_device__()

    def __dlpack__(self, stream, **options):
        self.streams.append(stream)
        return self.held.__dlpack__(stream=-1, **options)


class CupyArray(ForeignArray):
    __module__ = "cupy"


def test_a_call_waits_only_if_a_library_might_reuse_memory_before_its_end(gemm, monkeypatch):
    waits = []
    monkeypatch.setattr(kernelc._native.Device, "synchronize", lambda device, stream: waits.append(stream))
    b = kernelc.to_device(A.T, BACKEND)
    gemm(kernelc.to_device(A, BACKEND), b)
    assert waits == []
    assert_array_equal(gemm(ForeignArray(A), b).numpy(), A @ A.T)
    assert waits == [0]


def test_cupys_current_stream_and_allocator_are_used(gemm, monkeypatch):
    driver = ctypes.CDLL(str(kernelc.sdk_path() / "lib/libptxsim.so"))
    context, stream, graph, runnable = (ctypes.c_void_p() for _ in range(4))
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxSetCurrent(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    made = []
    cupy = SimpleNamespace(
        empty=lambda shape, dtype: made.append(CupyArray(np.zeros(shape, dtype))) or made[-1],
        cuda=SimpleNamespace(
            Device=contextlib.nullcontext, get_current_stream=lambda: SimpleNamespace(ptr=stream.value)
        ),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    a, b, out = CupyArray(A), CupyArray(A.T), CupyArray(np.zeros((5, 5)))

    assert_array_equal(gemm(a, b).held.numpy(), A @ A.T)
    assert len(made) == 2, "the result and the workspace"
    assert a.streams == [stream.value]
    assert a.streams[0].owner.ptr == stream.value, "CuPy destroys a stream when its object goes"

    # What is queued on a stream that is being captured runs only with the graph.
    prepared = gemm.prepare(a, b)
    assert driver.cuStreamBeginCapture_v2(stream, 0) == 0
    prepared(a, b, out=out)
    assert driver.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert not out.held.numpy().any()
    assert driver.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, ctypes.c_uint64(0)) == 0
    assert driver.cuGraphLaunch(runnable, stream) == 0
    assert_array_equal(out.held.numpy(), A @ A.T)
