"""Data on which an order or a maximum can go wrong, for every element type, and a comparison that sees it."""

import ml_dtypes
import numpy as np
from runner import DTYPES, rounded


def is_float(element):
    return element.startswith(("f", "bf"))


def edge_values(rng, element, *shape):
    """Values from the type's whole range. A third are its extremes, zeros, infinities and NaN, so many are ties."""
    dtype = np.dtype(DTYPES[element])
    if element == "i1":
        return rng.random(shape) < 0.5
    if is_float(element):
        info = ml_dtypes.finfo(dtype)
        largest, least = float(info.max), float(info.smallest_subnormal)
        edges = [largest, least, 1, np.nan]
        edges += [-largest, -least, -1, 0.0, -0.0, -np.nan] * (float(info.min) < 0)
        edges += [np.inf, -np.inf] * ("FN" not in element)
        spread = rounded(rng.standard_normal(shape) * 2.0 ** rng.integers(-5, 6, shape), element)
    else:
        info = np.iinfo(dtype)
        edges = np.array([info.min, info.max, 0, 1, info.max - 1], dtype)
        spread = rng.integers(info.min, info.max, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 1 / 3, rng.choice(edges, shape), spread)


def as_input(values, element):
    """FP8 goes in as its bytes, since converting a wider infinity would saturate it."""
    return values.astype(DTYPES[element]).view(np.uint8) if element.startswith("f8") else values


def assert_identical(got, want):
    """Unlike NumPy's comparison, it tells -0 from +0."""
    assert got.shape == want.shape
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))
