"""Patterns for the sparse tests, and the sparse ops in f64. Values are [entries] or [entries, heads]."""

import numpy as np
import scipy.sparse

PATTERN = "!kc.sparse<?x?xi1>"
TOLERANCE = {"f64": 1e-13, "f32": 2e-5, "f16": 3e-3, "bf16": 2e-2}


def with_degrees(rng, degrees, columns):
    rows = np.repeat(np.arange(len(degrees)), degrees)
    picked = np.concatenate([np.sort(rng.choice(columns, degree, replace=False)) for degree in degrees])
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, picked)), shape=(len(degrees), columns))


def uneven(rng, rows=70, columns=45):
    """It has empty rows, a full one, and an empty column."""
    degrees = rng.integers(0, 7, rows)
    degrees[[0, rows // 2, -1]] = 0, columns - 1, 0
    pattern = with_degrees(rng, degrees, columns - 1)
    pattern.resize(rows, columns)
    return pattern


def with_hubs(rng, size=1300):
    """Some rows and columns are long enough for every backend to split them, and some just too short."""
    degrees = rng.integers(0, 3, size)
    degrees[[3, 4, 40, 41, -1]] = size, 513, 512, 1025, 700
    rows = with_degrees(rng, degrees, size)
    return (rows + rows[:4].T @ scipy.sparse.eye_array(4, size)).tocsr().sorted_indices().sign()


def banded(size, reach):
    return scipy.sparse.csr_array(abs(np.subtract.outer(np.arange(size), np.arange(size))) <= reach, dtype=float)


def with_values(pattern, values):
    return scipy.sparse.csr_array((values, pattern.indices, pattern.indptr), shape=pattern.shape)


def rows_of(pattern):
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))


def summed(terms, places, count):
    sums = np.zeros((count, *terms.shape[1:]))
    np.add.at(sums, places, terms)
    return sums


def sddmm(pattern, q, k, scale=1.0):
    return scale * np.sum(q[rows_of(pattern)] * k[pattern.indices], axis=-1)


def log_sum_exp(pattern, scores):
    rows = rows_of(pattern)
    totals = np.full((pattern.shape[0], *scores.shape[1:]), -np.inf)
    np.logaddexp.at(totals, rows, scores)
    return totals


def softmax(pattern, scores):
    totals = log_sum_exp(pattern, scores)
    return np.exp(scores - np.where(totals == -np.inf, 0, totals)[rows_of(pattern)])


def spmm(pattern, values, x):
    weights = values.reshape(values.shape + (1,) * (x.ndim - values.ndim))
    return summed(weights * x[pattern.indices], rows_of(pattern), pattern.shape[0])


def attention(pattern, q, k, v, scale, bias=0):
    return spmm(pattern, softmax(pattern, sddmm(pattern, q, k, scale) + bias), v)


def gradients(pattern, q, k, v, scale, bias, out_gradient):
    """Of q, k, v and the bias, by the chain rule through each of the three ops."""
    rows, columns = rows_of(pattern), pattern.indices
    weights = softmax(pattern, sddmm(pattern, q, k, scale) + bias)
    of_weights = sddmm(pattern, out_gradient, v)
    of_scores = weights * (of_weights - summed(weights * of_weights, rows, len(q))[rows])
    return [
        scale * spmm(pattern, of_scores, k),
        scale * summed(of_scores[..., None] * q[rows], columns, len(k)),
        summed(weights[..., None] * out_gradient[rows], columns, len(v)),
        of_scores,
    ]


def error(got, want):
    """The largest difference, relative to the largest value."""
    assert got.shape == want.shape
    return np.max(abs(got - want), initial=0) / np.max(abs(want), initial=1e-300)


def three_steps(element, heads=False, work=None, arguments="", softmax=True, scale=0.25):
    """`work` is IR that makes %worked of %plain. Both are !values."""
    axis, sums = "?x" * heads, "f64" if element == "f64" else "f32"
    middle = f"""%plain = kc.values %s : (!scores) -> !values
      {work}
      %t = kc.with_values %s, %worked : (!scores, !values) -> !scores"""
    scores = "%t" if work else "%s"
    return f"""!dense = tensor<?x{axis}?x{element}>
    !values = tensor<?x{axis}{sums}>
    !scores = !kc.sparse<?x?x{axis}{sums}>
    func.func @main(%g: {PATTERN}, %q: !dense, %k: !dense, %v: !dense{arguments}) -> !dense {{
      %s = kc.sddmm %g, %q, %k {{scale = {scale}}} : ({PATTERN}, !dense, !dense) -> !scores
      {middle if work else ""}
      {f"%p = kc.softmax {scores} : (!scores) -> !scores" if softmax else ""}
      %out = kc.spmm {"%p" if softmax else scores}, %v : (!scores, !dense) -> !dense
      return %out : !dense
    }}"""
