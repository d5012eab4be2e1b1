"""How the IR spells strings, numbers, arrays and attributes."""

import functools
import math
import numbers
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelc._elements import ELEMENTS
from kernelc._errors import ArgumentError
from kernelc.ir._types import CATEGORIES, bits_of, part_element

# A constant with more elements is written as its bytes, which are quicker to write and to read.
_MOST_LISTED = 16


@functools.lru_cache(maxsize=1024)
def string(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in os.fsencode(text)
    )
    return '"' + "".join(escaped) + '"'


def real(value: float) -> str:
    """MLIR needs a decimal point, which Python leaves out of 1e-05."""
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")


def number(value: Any, element: str) -> str:
    """A float is rounded to the element type. An integer must fit it."""
    category = CATEGORIES[element]
    if category == "complex":
        part = part_element(element)
        return f"({number(value.real, part)}, {number(value.imag, part)})"
    if category == "float":
        with np.errstate(all="ignore"):
            rounded = np.array(value if isinstance(value, np.generic) else float(value)).astype(
                ELEMENTS[element].dtype
            )
        if math.isfinite(rounded):
            return real(float(rounded))
        return f"0x{int(rounded.view(f'u{rounded.itemsize}')):X}"
    least = -(1 << bits_of(element) - 1) if category == "signed" else 0
    if not isinstance(value, numbers.Integral | np.bool_) or not 0 <= int(value) - least < 1 << bits_of(element):
        raise ArgumentError(f"{value!r} is not a value of {element}")
    return ("true" if value else "false") if category == "bool" else str(int(value))


def dense(array: NDArray[Any], element: str) -> str:
    """The elements of an array of that type."""
    if array.size == 0:
        return "dense<>"
    # A row for each element, with a column for each of its parts.
    bits = np.ascontiguousarray(array).reshape(-1, 1).view(f"u{array.real.itemsize}")
    if (bits == bits[0]).all():
        return f"dense<{number(array.flat[0], element)}>"
    # MLIR's versions differ in how they pack i1.
    if array.size <= _MOST_LISTED or element == "i1":
        return f"dense<{_listed(array, element)}>"
    return f'dense<"0x{bits.astype(bits.dtype.newbyteorder("<"), copy=False).tobytes().hex()}">'


def _listed(array: Any, element: str) -> str:
    if array.ndim == 0:
        return number(array, element)
    return "[" + ", ".join(_listed(part, element) for part in array) + "]"


def attribute(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str):
        return string(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise ArgumentError(f"{name} is {value}, but must be finite")
        return real(float(value))
    if isinstance(value, Iterable):
        return "[" + ", ".join(attribute(name, each) for each in value) + "]"
    raise ArgumentError(f"{name} is a {type(value).__name__}, but must be a number, a string or a list of those")
