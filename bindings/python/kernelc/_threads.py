"""Makes the CPU plugin's count of threads follow threadpoolctl and PyTorch.

The plugin reads OpenMP's count at each launch, which both of them set. This covers what that alone would miss.
"""

import ctypes
import functools
import sys
from typing import Any

from kernelc import _native
from kernelc._paths import sdk_path


def follow_torch() -> None:
    """Call before a launch: PyTorch sets a new thread's OpenMP count only when that thread first asks for it."""
    if ask := getattr(sys.modules.get("torch"), "get_num_threads", None):
        ask()


@functools.cache
def _openmp() -> ctypes.CDLL:
    """Loaded only when threadpoolctl looks, so that PyTorch can still bring its own and OMP_NUM_THREADS be set."""
    return ctypes.CDLL(str(sdk_path() / "lib/kernelc/plugins/libkernelc_cpu.so"))


class _Unlimited(int):
    """A count that was not a limit, so that restoring it doesn't make it one."""


class _BlasLimit:
    """A limit for the whole process, as NumPy's BLAS has."""

    user_api = "blas"
    internal_api = "kernelc"
    filename_prefixes = ("libkernelc.so",)
    dynlib: ctypes.CDLL
    _limit = 0

    def get_num_threads(self) -> int:
        return _BlasLimit._limit or _Unlimited(_openmp().omp_get_max_threads())

    def set_num_threads(self, num_threads: int) -> None:
        _BlasLimit._limit = 0 if isinstance(num_threads, _Unlimited) else max(int(num_threads), 0)
        self.dynlib.kc_frontend_limit_threads(_BlasLimit._limit)


class _OpenMpLimit:
    """Stands for OpenMP's library, which threadpoolctl can't find before the first call has loaded it."""

    user_api = "openmp"
    internal_api = "kernelc"
    # A library can have only one controller.
    filename_prefixes = ("libkernelc_compiler.so",)

    def get_num_threads(self) -> int:
        return int(_openmp().omp_get_max_threads())

    def set_num_threads(self, num_threads: int) -> None:
        _openmp().omp_set_num_threads(int(num_threads))


def register_with_threadpoolctl() -> None:
    try:
        from threadpoolctl import LibController, register
    except ImportError:
        return
    members: dict[str, Any] = {"get_version": lambda _: _native.version()}
    for limit in (_BlasLimit, _OpenMpLimit):
        register(type(limit.__name__, (limit, LibController), members))
