"""The element types, as the IR, the array libraries and DLPack name them."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from kernelc import _native
from kernelc._errors import ArgumentError


class Element(NamedTuple):
    dtype: "np.dtype[Any]"  # whose name PyTorch, CuPy and JAX share
    dlpack_code: int

    @property
    def code_and_bits(self) -> tuple[int, int]:
        return self.dlpack_code, 8 * self.dtype.itemsize


# By DLPack's type code.
_NUMPY_NAMES = {0: "int{bits}", 1: "uint{bits}", 2: "float{bits}", 5: "complex{bits}", 6: "bool"}
_ML_DTYPES = {
    4: ml_dtypes.bfloat16,
    10: ml_dtypes.float8_e4m3fn,
    12: ml_dtypes.float8_e5m2,
    14: ml_dtypes.float8_e8m0fnu,
}

ELEMENTS = {
    name: Element(np.dtype(_ML_DTYPES.get(code) or _NUMPY_NAMES[code].format(bits=bits)), code)
    for name, code, bits in _native.element_types()
}
BY_DTYPE_NAME = {element.dtype.name: name for name, element in ELEMENTS.items()}
# NumPy can't export these itself.
BEYOND_NUMPY = {element.dtype: name for name, element in ELEMENTS.items() if element.dlpack_code in _ML_DTYPES}
INTEGERS = frozenset(name for name, element in ELEMENTS.items() if element.dtype.kind in "iu")
BYTES = ELEMENTS["ui8"]  # They also hold the bits of any 8-bit float.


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
