"""The element types, as the IR, the array libraries and DLPack name them."""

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
_known: dict[object, str] = {}


def element_of(array: Any, name: str) -> str:
    """The IR's name for the array's type. `name` is the argument's, for errors."""
    if not hasattr(array, "dtype"):
        raise ArgumentError(f"argument '{name}' is a {type(array).__name__}, not an array")
    # NumPy takes microseconds to spell a type.
    if array.dtype not in _known:
        spelled = str(array.dtype).removeprefix("torch.")
        if spelled not in BY_DTYPE_NAME:
            raise ArgumentError(f"argument '{name}' is {spelled}, but kernelc takes {', '.join(BY_DTYPE_NAME)}")
        _known[array.dtype] = BY_DTYPE_NAME[spelled]
    return _known[array.dtype]
