"""The arrays that a call writes. One that kernels can't write as it lies gets a stand-in, which is copied back."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelc import _native
from kernelc._code import Result
from kernelc._errors import ArgumentError
from kernelc._libraries import library_of, share


def note_written(array: Any, result: Result) -> None:
    try:
        library_of(array, result.name).note_written(array)
    except BufferError as problem:
        raise ArgumentError(f"result '{result.name}' {problem}") from None


def require_apart(arrays: Sequence[Any], results: Sequence[Result], stream: int) -> None:
    """The runtime sees only the stand-ins, so it can't tell that one would be copied over another result."""
    footprints = [_footprint(array, result.name, stream) for array, result in zip(arrays, results, strict=True)]
    for index, footprint in enumerate(footprints):
        for earlier in range(index):
            if np.shares_memory(footprint, footprints[earlier]):
                raise ArgumentError(f"results '{results[earlier].name}' and '{results[index].name}' overlap")


def _footprint(array: Any, name: str, stream: int) -> NDArray[Any]:
    """A NumPy array at the same addresses, which is never read."""
    if isinstance(array, np.ndarray):
        return array
    address, (_, bits), shape, strides = _native.layout_of(share(array, name, stream))
    interface = {
        "data": (address, True),
        "typestr": f"|V{bits // 8}",
        "shape": tuple(shape),
        "strides": tuple(stride * bits // 8 for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
