"""Where the package keeps its libraries."""

from pathlib import Path


def sdk_path() -> Path:
    """The installed tree inside the package: a prefix for CMake, with `lib/libkernelc_blas.so` to preload."""
    return Path(__file__).parent / "sdk"
