"""Writes a program with the builder, and compares what its patterns give with what its pieces give."""

import numpy as np
from runner import DTYPES

from kernelc import ir

ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


def program(write, *inputs, dynamic=0):
    """`write` takes the builder and a value for each input. The first `dynamic` inputs have `?` rows."""
    b = ir.Builder(locations=False)
    values = []
    for i, x in enumerate(inputs):
        shape = [None, *x.shape[1:]] if i < dynamic else x.shape
        values.append(b.argument(f"x{i}", ir.tensor(shape, ELEMENTS[x.dtype])))
    results = write(b, *values)
    for result in results if isinstance(results, tuple) else [results]:
        b.result(result)
    return str(b)


def as_files(inputs):
    return [x.astype("f4") if x.dtype == DTYPES["bf16"] else x for x in inputs]


def compared(kc, write, *inputs, dynamic=0, results=1, bound=1e-5, flags=()):
    """The ops of the steps that run with patterns on, once their results have been compared with the pieces'."""
    text, files = program(write, *inputs, dynamic=dynamic), as_files(inputs)
    want = kc.run(text, *files, results=results, flags=["--fusion", "off", *flags], backend="cpu")
    assert not {"route", "sort_picks", "combine", "sparse.edge_format"} & set(kc.steps("op"))
    got = kc.run(text, *files, results=results, flags=flags)
    assert "warning" not in kc.stderr
    for one, other in zip(got, want, strict=True) if results > 1 else [(got, want)]:
        size = np.abs(other[np.isfinite(other)]).max(initial=0)
        np.testing.assert_allclose(one, other, rtol=0, atol=bound * size, strict=True)
    return kc.steps("op")


def floats(rng, *shape, element="f32"):
    return rng.standard_normal(shape).astype(DTYPES[element])
