"""What NumPy lacks of kernelc's arithmetic: its conversions, and the sign of a zero that `maximum` picks."""

import ml_dtypes
import numpy as np
from runner import DTYPES

WIDE_FLOATS = ("f64", "f32", "f16", "bf16")
FLOATS = (*WIDE_FLOATS, "f8E4M3FN", "f8E5M2")
INTEGERS = ("i64", "i32", "i16", "i8", "ui8")


def is_float(array):
    return array.dtype.kind not in "iub"


def working(array):
    """In the type that arithmetic on it is done in."""
    return array.astype(np.float32) if is_float(array) and array.itemsize < 4 else array


def converted(array, element):
    """ml_dtypes rounds twice on the way from f64, and doesn't saturate."""
    array, dtype = working(np.asarray(array)), DTYPES[element]
    if element == "i1":
        return np.asarray(array != 0)
    if element in INTEGERS and not is_float(array):
        return array.astype(dtype)
    exact = array.astype(np.longdouble)
    if element in INTEGERS:
        limits = np.iinfo(dtype)
        inside = np.clip(np.where(np.isnan(exact), 0, exact), np.longdouble(limits.min), np.longdouble(limits.max))
        return np.asarray(inside).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    last_place = np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant
    nearest = np.ldexp(np.rint(np.ldexp(exact, -last_place)), last_place).astype(np.float64)
    if element.startswith("f8"):
        nearest = np.clip(nearest, -float(limits.max), float(limits.max))
    return np.asarray(nearest).astype(dtype)


def maximum(x, y):
    """+0 is above -0."""
    return np.where((x == y) & np.signbit(x), y, np.where(x == y, x, np.maximum(x, y)))


def minimum(x, y):
    return -maximum(-x, -y)


def same_bits(got, want):
    """Element by element. Any NaN is as good as another."""
    bits = f"u{got.itemsize}"
    same = got.view(bits) == want.view(bits)
    return same | (np.isnan(working(got)) & np.isnan(working(want))) if is_float(got) else same
