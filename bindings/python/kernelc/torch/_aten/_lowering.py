"""What a lowering is given and gives back, and the table of them.

    @lowers(aten.relu.default)
    def relu(g: Call, x: Tensor) -> ir.Value:
        return g.b.maximum(x.value, 0)

A lowering takes the op's arguments as its schema orders and names them. It returns a value for each result, or None
for one that nothing reads. The caller converts each to the result's dtype, and declares the result's static sizes.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from kernelc import ir
from kernelc._elements import BY_DTYPE_NAME, name_of

aten = torch.ops.aten
prims = torch.ops.prims

# These are Python's numbers, or under dynamic shapes PyTorch's SymInt, SymFloat and SymBool.
Int: TypeAlias = Any
Number: TypeAlias = Any
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MOST_AXES = 8


class Unsupported(Exception):
    """The op can't be lowered for these arguments, so PyTorch runs it. The message says why."""


def element(dtype: torch.dtype) -> str:
    """The IR's name for a dtype."""
    if name_of(dtype) not in BY_DTYPE_NAME:
        raise Unsupported(f"kernelc has no {name_of(dtype)}")
    return BY_DTYPE_NAME[name_of(dtype)]


def static(size: Int) -> int | None:
    """The size, if it is the same in every call. It adds no guard."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    if size.node.expr.is_number:
        return int(size.node.expr)
    # PyTorch broadcasts a size such as n // 2 where a guard says that it is 1. The IR broadcasts only a literal 1.
    return 1 if size.node.hint == 1 and statically_known_true(size == 1) else None


def type_of(fake: torch.Tensor) -> ir.Type:
    if fake.layout != torch.strided or fake.is_nested:
        raise Unsupported("kernelc takes only dense tensors here")
    if fake.dim() > _MOST_AXES:
        raise Unsupported(f"kernelc's tensors have at most {_MOST_AXES} axes")
    return ir.tensor(map(static, fake.shape), element(fake.dtype))


@dataclass(frozen=True, eq=False)
class Tensor:
    """An operand. Its value has the type that `type_of` gives for `fake`, which has PyTorch's sizes and strides."""

    value: ir.Value
    fake: torch.Tensor

    @property
    def dtype(self) -> torch.dtype:
        return self.fake.dtype

    @property
    def shape(self) -> tuple[Int, ...]:
        return tuple(self.fake.shape)

    @property
    def rank(self) -> int:
        return self.value.rank


@dataclass(frozen=True)
class Call:
    """One node of the graph, as it is being lowered."""

    b: ir.Builder
    node: torch.fx.Node
    # Gives a scalar for a symbolic number: an index, an f64 or an i1.
    evaluate: Callable[[Number], ir.Value]

    @property
    def result(self) -> Any:
        """The fake tensor that stands for the result, or a sequence of them."""
        return self.node.meta["val"]

    def is_used(self, result: int) -> bool:
        """Of an op with several results."""
        return any(
            user.target is not operator.getitem or (user.args[1] == result and len(user.users) > 0)
            for user in self.node.users
        )

    def size(self, size: Int) -> ir.Size:
        """Any integer, which need not be a size. Arithmetic on SymInts may come first."""
        known = static(size)
        return self.evaluate(size) if known is None else known

    def sizes(self, shape: Iterable[Int]) -> list[ir.Size]:
        return [self.size(size) for size in shape]

    def number(self, number: Number, dtype: torch.dtype) -> ir.Value:
        """A scalar of that dtype."""
        if isinstance(number, SYMBOLIC):
            return self.evaluate(number).astype(element(dtype))
        return self.b.scalar(number, element(dtype))


Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[Any, Callable[..., Any]] = {}


def lowering_of(op: Any) -> Callable[..., Any] | None:
    return LOWERINGS.get(op) or LOWERINGS.get(str(op))


def lowers(*overloads: Any) -> Callable[[Lowering], Lowering]:
    """Another library's op goes by its name, since that library may be imported later or never."""

    def register(lowering: Lowering) -> Lowering:
        for overload in overloads:
            assert isinstance(overload, torch._ops.OpOverload | str) and overload not in LOWERINGS, overload
            LOWERINGS[overload] = lowering
        return lowering

    return register
