"""The types of values."""

import functools
import operator
import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kernelc._elements import BY_DTYPE_NAME, ELEMENTS, INTEGERS, name_of
from kernelc._errors import ArgumentError

# The IR's name, such as "f32", or a dtype of NumPy or PyTorch.
Element: TypeAlias = Any
Kind: TypeAlias = Literal["scalar", "tensor", "sparse"]
Shape: TypeAlias = tuple[int | None, ...]
# What decides which op of arith an operator stands for.
Category: TypeAlias = Literal["float", "signed", "unsigned", "bool", "complex"]

_PREFIXES = {"tensor": "tensor", "sparse": "!kc.sparse"}
_SHAPED = re.compile(r"(tensor|!kc\.sparse)<((?:[\d?]+x)*)(\w+|complex<\w+>)>")


def _category(element: str) -> Category:
    if element in INTEGERS:
        return "unsigned" if ELEMENTS[element].dtype.kind == "u" else "signed"
    return "bool" if element == "i1" else "complex" if ELEMENTS[element].dtype.kind == "c" else "float"


CATEGORIES: dict[str, Category] = {name: _category(name) for name in ELEMENTS} | {"index": "signed"}


class Type(NamedTuple):
    """A scalar, a tensor or a sparse matrix. A size of None is a `?`, which is bound at run time."""

    kind: Kind
    shape: Shape
    element: str

    def __str__(self) -> str:
        return _spelled(self)

    def __repr__(self) -> str:
        return _spelled(self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def with_element(self, element: Element) -> "Type":
        return Type(self.kind, self.shape, element_name(element))


@functools.lru_cache(maxsize=4096)
def _spelled(type: Type) -> str:
    sizes = "".join("?x" if size is None else f"{size}x" for size in type.shape)
    return type.element if type.kind == "scalar" else f"{_PREFIXES[type.kind]}<{sizes}{type.element}>"


def of_unknown_rank(kind: Kind, element: str) -> str:
    return f"{_PREFIXES[kind]}<*x{element}>"


def parse_shaped(text: str) -> Type:
    match = _SHAPED.fullmatch(text)
    assert match, text
    shape = tuple(None if size == "?" else int(size) for size in match[2].split("x")[:-1])
    return Type("tensor" if match[1] == "tensor" else "sparse", shape, match[3])


def element_name(element: Element) -> str:
    if isinstance(element, str):
        name = element if element in CATEGORIES else None
    else:
        name = BY_DTYPE_NAME.get(name_of(np.dtype(element) if isinstance(element, type) else element))
    if name is None:
        raise ArgumentError(f"the element type is {element!r}, but must be one of {', '.join(ELEMENTS)}")
    return name


def part_element(element: str) -> str:
    """The type of a complex number's two parts. Any other type is its own."""
    return element.removeprefix("complex<").removesuffix(">")


def bits_of(element: str) -> int:
    return 1 if element == "i1" else 64 if element == "index" else 8 * ELEMENTS[element].dtype.itemsize


def _shaped(kind: Kind, shape: Iterable[int | None], element: Element) -> Type:
    sizes = tuple(None if size is None else operator.index(size) for size in shape)
    if any(size is not None and size < 0 for size in sizes):
        raise ArgumentError(f"the shape is {sizes}, but a size must be None or at least 0")
    if (name := element_name(element)) == "index":
        raise ArgumentError("only a scalar can be an index; use i64")
    return Type(kind, sizes, name)


def tensor(shape: Iterable[int | None], element: Element) -> Type:
    """`tensor([None, 64], "f32")` is `tensor<?x64xf32>`."""
    return _shaped("tensor", shape, element)


def sparse(shape: Iterable[int | None], element: Element) -> Type:
    """A sparse matrix of [rows, columns] or [rows, columns, heads]. One of "i1" is a pattern."""
    return _shaped("sparse", shape, element)


def scalar(element: Element) -> Type:
    return Type("scalar", (), element_name(element))


# The type of sizes, offsets and loop counters.
index = scalar("index")
