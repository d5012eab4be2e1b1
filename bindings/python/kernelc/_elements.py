"""The element types, as the IR, the array libraries and DLPack name them."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from kernelc._errors import ArgumentError


class Element(NamedTuple):
    dtype: "np.dtype[Any]"  # whose name PyTorch, CuPy and JAX share
    dlpack_code: int

    @property
    def code_and_bits(self) -> tuple[int, int]:
        return self.dlpack_code, 8 * self.dtype.itemsize


ELEMENTS = {
    "f64": Element(np.dtype(np.float64), 2),
    "f32": Element(np.dtype(np.float32), 2),
    "f16": Element(np.dtype(np.float16), 2),
    "bf16": Element(np.dtype(ml_dtypes.bfloat16), 4),
    "f8E4M3FN": Element(np.dtype(ml_dtypes.float8_e4m3fn), 10),
    "f8E5M2": Element(np.dtype(ml_dtypes.float8_e5m2), 12),
    "f8E8M0FNU": Element(np.dtype(ml_dtypes.float8_e8m0fnu), 14),
    "i64": Element(np.dtype(np.int64), 0),
    "i32": Element(np.dtype(np.int32), 0),
    "i1": Element(np.dtype(np.bool_), 6),
}
BY_DTYPE_NAME = {element.dtype.name: name for name, element in ELEMENTS.items()}
# NumPy can't export these itself.
BEYOND_NUMPY = {ELEMENTS[name].dtype: name for name in ("bf16", "f8E4M3FN", "f8E5M2", "f8E8M0FNU")}
BYTES = Element(np.dtype(np.uint8), 1)  # no type of the IR's, but the bits of any 8-bit float


@functools.cache  # NumPy takes microseconds to spell a type.
def name_of(dtype: Any) -> str:
    """The name that all the libraries give the type, whatever its byte order."""
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def element_of(array: Any, name: str) -> str:
    """The IR's name for the array's type. `name` is the argument's, for errors."""
    if not hasattr(array, "dtype"):
        raise ArgumentError(f"argument '{name}' is a {type(array).__name__}, not an array")
    spelled = name_of(array.dtype)
    if spelled not in BY_DTYPE_NAME:
        raise ArgumentError(f"argument '{name}' is {spelled}, but kernelc takes {', '.join(BY_DTYPE_NAME)}")
    return BY_DTYPE_NAME[spelled]
