"""Compiles and runs kernelc's programs on arrays of NumPy, SciPy, PyTorch and CuPy, where they lie."""

from kernelc import _native, _nvrtc, _threads, ir
from kernelc._device import DeviceArray, to_device
from kernelc._direct import attention, matmul, sparse_attention
from kernelc._errors import ArgumentError, Error, LinAlgError, OutOfMemoryError, ProgramError
from kernelc._function import Function, compile, load
from kernelc._paths import sdk_path
from kernelc._prepared import Prepared
from kernelc._record import record
from kernelc._solves import solve_triangular
from kernelc._sparse import Sparse

_nvrtc.expose_wheels()
_threads.register_with_threadpoolctl()

__version__ = _native.version()
__all__ = [
    "ArgumentError",
    "DeviceArray",
    "Error",
    "Function",
    "LinAlgError",
    "OutOfMemoryError",
    "Prepared",
    "ProgramError",
    "Sparse",
    "attention",
    "compile",
    "ir",
    "load",
    "matmul",
    "record",
    "sdk_path",
    "solve_triangular",
    "sparse_attention",
    "to_device",
]
