"""Times a 32 x 32 product from Python beside numpy.matmul. It shows what a call costs beyond its arithmetic."""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import kernelc

CALLS = 20000
ROUNDS = 9


def main() -> None:
    a, b = np.random.default_rng(0).standard_normal((2, 32, 32))
    function = kernelc.compile(Path(__file__).parents[1] / "examples/gemm.ir")
    contenders: dict[str, Callable[..., object]] = {
        "numpy.matmul": np.matmul,
        "prepared": function.prepare(a, b),
        "not prepared": function,
        "kernelc.matmul": kernelc.matmul,
    }
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(ROUNDS):
        for name, product in contenders.items():
            np.testing.assert_allclose(np.asarray(product(a, b)), a @ b, atol=1e-12)
            seconds = timeit.timeit("product(a, b)", number=CALLS, globals={"product": product, "a": a, "b": b})
            best[name] = min(best[name], seconds / CALLS)
    for name, seconds in best.items():
        print(f"{name:<16}{seconds * 1e6:6.2f} us   ratio {best['numpy.matmul'] / seconds:.2f}")


if __name__ == "__main__":
    main()
