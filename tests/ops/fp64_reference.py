"""Sums of products with no rounding, and the data that tries the FP64 contracts."""

import math
from fractions import Fraction

import numpy as np

U = 2.0**-53


def true_dot(a, b):
    """A Fraction, or a float if a factor is not finite."""
    with np.errstate(invalid="ignore"):
        odd = [x * y for x, y in zip(a, b, strict=True) if not (math.isfinite(x) and math.isfinite(y))]
        return sum(odd) if odd else sum((Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True)), Fraction())


def nearest(value):
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def assert_standard(got, a, b):
    """DGEMM's bound, for one sum."""
    want = true_dot(a, b)
    if isinstance(want, float):
        np.testing.assert_equal(got, want)
        return
    bound = (len(a) + 2) * Fraction(U) * true_dot(np.abs(a), np.abs(b)) + len(a) * Fraction(2) ** -1074
    assert abs(Fraction(got) - want) <= bound, (got, nearest(want))


def spread(rng, bits, *shape):
    """Normal values times powers of two up to 2^±bits."""
    return np.ldexp(rng.standard_normal(shape), rng.integers(-bits, bits + 1, shape))


def hostile(rng, *shape):
    """Sets of values, by name. A product of two from one set does not overflow."""
    normal = rng.standard_normal(shape)
    yield "normal", normal
    yield "positive", rng.uniform(1, 2, shape)
    yield "just under a power of two", np.full(shape, np.nextafter(2, 0)) * rng.choice([-1, 1])
    yield "heavy tails", spread(rng, 12, *shape)
    yield "every size", spread(rng, 480, *shape)
    yield "mostly zeros", normal * (rng.random(shape) < 0.1)
    yield "underflowing", normal * 2.0**-530
    yield "subnormal and large", np.where(rng.random(shape) < 0.5, normal * 2.0**-1060, spread(rng, 400, *shape))
    yield "not finite", np.where(rng.random(shape) < 0.004, rng.choice([np.inf, -np.inf, np.nan], shape), normal)
