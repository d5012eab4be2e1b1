"""Dense solves that need no IR."""

import operator
from typing import Any

import numpy as np

from kernelc import ir
from kernelc._elements import BY_DTYPE_NAME, ELEMENTS, element_of
from kernelc._errors import ArgumentError, LinAlgError
from kernelc._libraries import library_of
from kernelc._programs import program, require, tensor

_TRANSPOSES = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _working_element(*elements: str) -> str:
    """The narrowest type of the solves that holds them all."""
    dtypes = [ELEMENTS[element].dtype for element in elements]
    return BY_DTYPE_NAME[np.result_type(np.float32, *(each for each in dtypes if each.kind in "iufc")).name]


@program
def _solve_triangular(builder: ir.Builder, /, of_a: ir.Type, of_b: ir.Type, **options: Any) -> None:
    element = _working_element(of_a.element, of_b.element)
    a, b = (builder.convert(builder.argument(name, type), element) for name, type in (("a", of_a), ("b", of_b)))
    builder.result(builder.triangular_solve(a, b, **options), "out")


def _require_regular(a: Any) -> None:
    library = library_of(a, "a")
    # No data can be read during a capture, and looking would spoil it.
    if library.is_capturing(a):
        return
    values = library.inspectable(a)
    if values is None:
        raise ArgumentError("argument 'a' is on a device where its diagonal can't be read; pass check=False")
    # np.matrix would keep two axes.
    zeros = (np.asarray(values) if isinstance(values, np.ndarray) else values).diagonal(0, -2, -1) == 0
    if zeros.any():
        *batch, place = np.argwhere(np.array(zeros.tolist()))[0]
        which = f" of matrix {batch[0]}" if batch else ""
        raise LinAlgError(f"argument 'a' is singular: entry {place} of the diagonal{which} is 0")


def solve_triangular(
    a: Any,
    b: Any,
    lower: bool = False,
    *,
    trans: int | str = 0,
    unit_diagonal: bool = False,
    check: bool = True,
    accuracy: str | None = None,
    bits: int | None = None,
    fp64: str | None = None,
    out: Any = None,
) -> Any:
    """Solves a @ x = b for a triangular a, or for a batch of them, as `scipy.linalg.solve_triangular` does.

    `trans` is 0 or "N", 1 or "T" for the transpose of a, or 2 or "C" for its conjugate transpose. A 0 on the
    diagonal raises `LinAlgError`. Looking for one waits for the device, which `check=False` avoids. Nothing is
    looked for while a CUDA graph is captured. The other options are kc.triangular_solve's.
    """
    if trans not in _TRANSPOSES:
        raise ArgumentError(f"trans is {trans!r}, but must be 0, 1, 2, 'N', 'T' or 'C'")
    a, b = (np.asarray(each) if isinstance(each, list | tuple) else each for each in (a, b))
    element_a = require(a, "a", (2, 3), (element_of(a, "a"),))
    element_b = require(b, "b", (1, 2) if len(a.shape) == 2 else (3,), (element_of(b, "b"),))
    function = _solve_triangular(
        tensor(len(a.shape), element_a),
        tensor(len(b.shape), element_b),
        lower=bool(lower),
        trans_a=_TRANSPOSES[trans] != "N",
        conj_a=_TRANSPOSES[trans] == "C",
        unit_diagonal=bool(unit_diagonal),
        accuracy=accuracy,
        bits=None if bits is None else operator.index(bits),
        fp64=fp64,
    )
    if check and not unit_diagonal:
        _require_regular(a)
    return function(a, b, out=out)
