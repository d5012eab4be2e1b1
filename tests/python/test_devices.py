"""Arrays in a GPU's memory, on the simulator. CuPy needs a real GPU, so a model of its interface stands in."""

import contextlib
import ctypes
import functools
import gc
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc
import kernelc.ir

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


def test_calls_on_results_that_alternate_are_replayed(gemm):
    a, b, *outs = (kernelc.to_device(each, BACKEND) for each in (A, A.T, np.zeros((5, 5)), np.zeros((5, 5))))
    function = gemm.prepare(a, b)
    with kernelc.record() as reports:
        for out in outs * 2:
            function(a, b, out=out)
    function(a, b)
    assert [report["replays"] for report in reports] == [0, 0, 1, 1]
    assert_array_equal([out.numpy() for out in outs], [A @ A.T] * 2)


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


class Cupy:
    """The module. Its allocator caches, so that it needs no driver during a capture."""

    def __init__(self):
        self.driver = ctypes.CDLL(str(kernelc.sdk_path() / "lib/libptxsim.so"))
        context = ctypes.c_void_p()
        assert self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert self.driver.cuCtxSetCurrent(context) == 0
        self.cuda = SimpleNamespace(Device=contextlib.nullcontext, get_current_stream=lambda: self.stream)
        self.made, self.cached, self.room = [], {}, math.inf
        self.use_new_stream()

    def use_new_stream(self):
        handle = ctypes.c_void_p()
        assert self.driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
        self.stream = SimpleNamespace(ptr=handle.value)
        return handle

    def empty(self, shape, dtype):
        if math.prod(shape) * dtype.itemsize > self.room:
            raise MemoryError
        if (shape, dtype) not in self.cached:
            self.cached[shape, dtype] = CupyArray(np.zeros(shape, dtype))
        self.made.append(self.cached[shape, dtype])
        return self.made[-1]

    def capture(self, call):
        """On a stream of its own, as torch.cuda.graph does. Gives a function that replays the graph."""
        stream, graph, runnable = self.use_new_stream(), ctypes.c_void_p(), ctypes.c_void_p()
        assert self.driver.cuStreamBeginCapture_v2(stream, 0) == 0
        try:
            call()
        finally:
            assert self.driver.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
        assert self.driver.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, ctypes.c_uint64(0)) == 0
        return lambda: self.driver.cuGraphLaunch(runnable, stream)


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", Cupy())
    kernelc._libraries._library_of_type.cache_clear()
    return sys.modules["cupy"]


def test_cupys_current_stream_and_allocator_are_used(gemm, cupy):
    a, b = CupyArray(A), CupyArray(A.T)
    assert_array_equal(gemm(a, b).held.numpy(), A @ A.T)
    assert len(cupy.made) == 2, "the result and the workspace"
    assert a.streams == [cupy.stream.ptr]
    assert a.streams[0].owner is cupy.stream, "CuPy destroys a stream when its object goes"


@pytest.mark.parametrize("kind", ["plain", "bound", "prepared"])
def test_a_call_is_captured_on_other_streams_and_outlives_larger_calls(gemm, cupy, kind):
    a, b, outs = CupyArray(A), CupyArray(A.T), [CupyArray(np.zeros((5, 5))) for _ in range(2)]
    function = {"plain": gemm.bind(), "bound": gemm.bind(b=b), "prepared": gemm.prepare(a, b)}[kind]
    rest = [] if kind == "bound" else [b]
    function(a, *rest)
    replays = [cupy.capture(functools.partial(function, a, *rest, out=out)) for out in outs]
    assert not outs[0].held.numpy().any(), "what is captured runs only with the graph"
    tall = np.tile(A, (40, 1))
    assert_array_equal(function(CupyArray(tall), *rest).held.numpy(), tall @ A.T)
    for replay, out in zip(replays, outs, strict=True):
        assert replay() == 0
        assert_array_equal(out.held.numpy(), A @ A.T)


def test_a_call_with_no_array_argument_is_on_the_stream_of_its_result(cupy):
    b = kernelc.ir.Builder("count")
    b.result(b.iota([5], axis=0, element="i64"))
    count = kernelc.compile(str(b), backend=BACKEND)
    warm, out = (CupyArray(np.zeros(5, np.int64)) for _ in range(2))
    count(out=warm)
    assert warm.streams == [cupy.stream.ptr]
    replay = cupy.capture(functools.partial(count, out=out))
    assert not out.held.numpy().any()
    assert replay() == 0
    assert_array_equal(out.held.numpy(), range(5))


GATHER = """func.func @rows(%x: tensor<?x?xf64>, %at: tensor<?xi64>) -> tensor<?x?xf64> {
  %y = kc.gather %x, %at : (tensor<?x?xf64>, tensor<?xi64>) -> tensor<?x?xf64>
  return %y : tensor<?x?xf64>
}"""


def test_a_graph_shares_no_status_with_later_calls_and_outlives_the_cache(cupy, monkeypatch):
    monkeypatch.setattr(kernelc._programs, "compile", functools.partial(kernelc.compile, backend=BACKEND))
    rows = kernelc._programs.compiled(GATHER)
    x, at, out = CupyArray(A), CupyArray(np.array([3, 1])), CupyArray(np.zeros((2, 6)))
    rows(x, at)
    replay = cupy.capture(functools.partial(rows, x, at, out=out))
    of_graph = rows._recent.worker
    with pytest.raises(kernelc.ArgumentError, match="out of range"):
        rows(x, CupyArray(np.array([3, 9])))
    assert rows._recent.worker is not of_graph

    del rows, of_graph
    kernelc._programs.compiled.cache_clear()
    gc.collect()
    assert replay() == 0
    assert_array_equal(out.held.numpy(), A[[3, 1]])


def test_an_allocator_that_is_short_of_room_lends_a_smaller_workspace(gemm, cupy, monkeypatch):
    monkeypatch.setattr(kernelc._workspace, "_SMALLEST_BYTES", 0)
    tall = np.tile(A, (400, 1))
    a, b, out = CupyArray(tall), CupyArray(A.T), CupyArray(np.zeros((2000, 5)))
    gemm(a, b)
    cupy.room = cupy.made[-1].shape[0] - 1
    with pytest.warns(RuntimeWarning, match="makes do"):
        gemm(a, b, out=out)
    assert_array_equal(out.held.numpy(), tall @ A.T)


def test_cupy_gets_bf16_results_and_the_bits_of_fp8(cupy):
    narrow = kernelc.compile(
        """func.func @narrow(%x: tensor<?xf32>) -> (tensor<?xbf16>, tensor<?xf8E4M3FN>) {
          %half = arith.truncf %x : tensor<?xf32> to tensor<?xbf16>
          %byte = arith.truncf %x : tensor<?xf32> to tensor<?xf8E4M3FN>
          return %half, %byte : tensor<?xbf16>, tensor<?xf8E4M3FN>
        }""",
        backend=BACKEND,
    )
    half, byte = narrow(CupyArray(np.array([1.5], "f4")))
    assert (half.dtype, byte.dtype) == (ml_dtypes.bfloat16, np.uint8)
    assert half.held.numpy() == byte.held.numpy().view(ml_dtypes.float8_e4m3fn) == 1.5
