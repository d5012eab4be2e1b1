"""Products that science makes, whose entries span hundreds of binades. Each function gives a and b, of order n."""

import importlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

linalg = importlib.import_module("scipy.linalg")
spatial = importlib.import_module("scipy.spatial.distance")

Matrix = NDArray[np.float64]
Operands = tuple[Matrix, Matrix]


def chain(diagonal: Matrix) -> Matrix:
    """The Hamiltonian of sites in a line, each coupled to its neighbours."""
    n = len(diagonal)
    return np.diag(diagonal) - np.eye(n, k=1) - np.eye(n, k=-1)


def insulator_states(rng: np.random.Generator, n: int) -> Matrix:
    """Alternating energies open a gap, and disorder localises the states."""
    states: Matrix = linalg.eigh(chain(np.resize([1.0, -1.0], n) + rng.uniform(-1, 1, n)))[1]
    return states


def overlaps(rng: np.random.Generator, n: int) -> Matrix:
    """Of normalised s Gaussians of four widths, scattered in a cube with ten units of volume for each."""
    centres = rng.uniform(0, np.cbrt(10 * n), (n, 3))
    exponents = rng.choice([0.15, 0.5, 3, 13], n)
    sums = np.add.outer(exponents, exponents)
    reduced = np.multiply.outer(exponents, exponents) / sums
    result: Matrix = (4 * reduced / sums) ** 0.75 * np.exp(
        -reduced * spatial.cdist(centres, centres, "sqeuclidean")
    )
    return result


def rbf(rng: np.random.Generator, n: int) -> Matrix:
    """A Gaussian kernel of length 0.05, on points in the unit square."""
    points = rng.uniform(0, 1, (n, 2))
    result: Matrix = np.exp(-200 * spatial.cdist(points, points, "sqeuclidean"))
    return result


def squared(a: Matrix) -> Operands:
    return a, a


def banded(rng: np.random.Generator, n: int) -> Operands:
    half = linalg.toeplitz(np.exp(-0.3 * np.arange(n))) * rng.standard_normal((n, n))
    return squared(half + half.T)


def density(rng: np.random.Generator, n: int) -> Operands:
    occupied = insulator_states(rng, n)[:, : n // 2]
    return squared(occupied @ occupied.T)


def eigenvectors(rng: np.random.Generator, n: int) -> Operands:
    states = insulator_states(rng, n)
    return states.T, states


def cholesky_update(rng: np.random.Generator, n: int) -> Operands:
    """What the second block of 128 columns takes from the rest of the matrix."""
    width = min(128, n // 3)
    panel = linalg.cholesky(rbf(rng, n) + 1e-6 * np.eye(n), lower=True)[2 * width :, width : 2 * width]
    return panel, panel.T


PRODUCTS: dict[str, Callable[[np.random.Generator, int], Operands]] = {
    "normal": lambda rng, n: (rng.standard_normal((n, n)), rng.standard_normal((n, n))),
    "banded": banded,
    "density": density,
    "eigenvectors": eigenvectors,
    "overlap": lambda rng, n: squared(overlaps(rng, n)),
    "overlap-normal": lambda rng, n: (overlaps(rng, n), rng.standard_normal((n, n))),
    "rbf": lambda rng, n: squared(rbf(rng, n)),
    "cholesky": cholesky_update,
    "green": lambda _, n: squared(linalg.inv(chain(np.full(n, 2.5)))),
}
