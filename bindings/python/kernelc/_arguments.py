"""Brings arguments into the forms that the runtime takes. Those that have such a form already are not copied."""

import dataclasses
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelc._elements import ELEMENTS, INTEGERS, name_of
from kernelc._errors import ArgumentError
from kernelc._libraries import NUMPY, library_of, plain, share
from kernelc._sparse import Sparse, as_sparse, is_edge_index

_INTEGERS = int, numbers.Integral  # The first is much quicker to test for.


class Argument(NamedTuple):
    name: str
    type: str  # as the IR spells it
    kind: str  # "tensor", "sparse" or "scalar"
    element: str
    sizes: tuple[int | None, ...]
    is_written: bool

    @staticmethod
    def declared(name: str, spelled: str, is_written: bool) -> "Argument":
        outer, _, inner = spelled.removesuffix(">").partition("<")
        if not inner or outer == "complex":
            return Argument(name, spelled, "scalar", spelled, (), is_written)
        *sizes, element = re.split(r"(?<=[\d?])x", inner)
        kind = "tensor" if outer == "tensor" else "sparse"
        known = tuple(None if size == "?" else int(size) for size in sizes)
        return Argument(name, spelled, kind, element, known, is_written)


def count_nodes(arguments: Sequence[Argument], values: Sequence[Any]) -> int | None:
    """For an edge_index: the rows of the first array, as PyG counts those of the nodes' features."""
    given = list(zip(arguments, values, strict=True))
    edges = [(value.shape[1],) for argument, value in given if argument.kind == "sparse" and is_edge_index(value)]
    shapes = [tuple(getattr(value, "shape", ())) for argument, value in given if argument.kind == "tensor"]
    # The edges' weights often come before the features.
    shapes = [shape for shape in shapes if shape and shape not in edges] or list(filter(None, shapes))
    return int(shapes[0][0]) if shapes else None


def take(value: Any, argument: Argument, nodes: int | None) -> Any:
    """The value itself, or a copy that means the same."""
    if argument.kind == "tensor":
        if argument.element in INTEGERS and not argument.is_written:
            value = _with_declared_width(value, argument)
        return plain(value, argument.name)
    return _sparse(value, argument, nodes) if argument.kind == "sparse" else value


def integer_type(array: Any) -> str | None:
    name = name_of(array.dtype) if hasattr(array, "dtype") else ""
    return name if name.startswith(("int", "uint")) else None


def _with_declared_width(array: Any, argument: Argument) -> Any:
    given, declared = integer_type(array), ELEMENTS[argument.element].dtype
    if given is None or given == name_of(declared):
        return array
    library = library_of(array, argument.name)
    if not np.can_cast(given, declared) and 0 not in array.shape:
        values = None if library.is_capturing(array) else library.inspectable(array)
        if values is None:
            return array  # The runtime names the wrong type.
        if int(values.min()) < np.iinfo(declared).min or int(values.max()) > np.iinfo(declared).max:
            raise ArgumentError(f"argument '{argument.name}' has a value that {argument.element} can't hold")
    return library.integers(array, name_of(declared))


def _sparse(value: Any, argument: Argument, nodes: int | None) -> Sparse:
    name = argument.name
    height, width = (nodes if size is None else size for size in argument.sizes[:2])
    matrix = as_sparse(value, name, None if height is None or width is None else (height, width))
    if len(matrix.shape) != 2 or not all(isinstance(size, _INTEGERS) for size in matrix.shape):
        raise ArgumentError(f"argument '{name}' has the shape {matrix.shape}, which must be two integers")
    rows, columns = matrix.rows, matrix.columns
    types = {integer_type(rows), integer_type(columns)}
    if None not in types:
        common = "int32" if types == {"int32"} else "int64"
        rows, columns = (
            library_of(rows, name).integers(rows, common),
            library_of(columns, name).integers(columns, common),
        )
    values = matrix.values if argument.element == "i1" or matrix.values is None else plain(matrix.values, name)
    if rows is matrix.rows and columns is matrix.columns and values is matrix.values:
        return matrix
    return dataclasses.replace(matrix, rows=rows, columns=columns, values=values)


def arrays_of(taken: Any, argument: Argument) -> list[Any]:
    if argument.kind != "sparse":
        return [taken] if argument.kind == "tensor" else []
    return [taken.rows, taken.columns] + (
        [] if argument.element == "i1" or taken.values is None else [taken.values]
    )


def shared(taken: Any, argument: Argument, stream: int) -> object:
    """What `_native` takes for a value that `take` gave."""
    name = argument.name
    if argument.kind == "tensor":
        return share(taken, name, stream)
    if argument.kind == "scalar":
        return _scalar(taken, argument)
    values = None if argument.element == "i1" or taken.values is None else share(taken.values, name, stream)
    return (
        *taken.shape,
        taken.compressed,
        share(taken.rows, name, stream),
        share(taken.columns, name, stream),
        values,
    )


def _scalar(value: Any, argument: Argument) -> object:
    dtype = ELEMENTS[argument.element].dtype
    if dtype.kind in "biu":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = isinstance(value, numbers.Integral | np.bool_) and least <= int(value) <= most
    else:
        fits = isinstance(value, numbers.Complex if dtype.kind == "c" else numbers.Real)
    if not fits:
        raise ArgumentError(
            f"argument '{argument.name}' is {value!r}, but must be a number that {argument.element} holds"
        )
    return NUMPY.share(np.array(value, dtype), 0)
