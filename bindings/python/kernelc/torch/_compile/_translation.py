"""Lowers nodes of a graph into one function of the IR."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from kernelc import ir
from kernelc._errors import ArgumentError, ProgramError
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Tensor, Unsupported, lowering_of, static, type_of
from kernelc.torch._compile._nodes import fake_of, is_item, is_write_back, place_of
from kernelc.torch._compile._symbols import Symbols

# A constant of at most so many elements is written into the program, where passes can read it.
_MOST_INLINED = 16


def can_be_inlined(constant: Any) -> bool:
    return type(constant) is torch.Tensor and constant.numel() <= _MOST_INLINED and constant.layout == torch.strided


class Translation:
    """Takes the function's arguments first, then its nodes in order, and then its results."""

    def __init__(self, outside: Callable[[Any], ir.Value], name: str = "main") -> None:
        self.b = ir.Builder(name)
        self.symbols = Symbols(self.b, outside)
        # The nodes that could not be lowered, with the reasons. If there are any, the function is of no use.
        self.refused: dict[Node, str] = {}
        self._operands: dict[Node, Any] = {}

    def add_argument(self, node: Node, name: str, *, as_number: bool = False) -> ir.Value:
        fake = fake_of(node)
        declared = type_of(fake)
        with self.b.location(*place_of(next(iter(node.users), node))):
            argument = self.b.argument(name, ir.scalar(declared.element) if as_number else declared)
            self.symbols.learn(argument, fake)
            self.define(node, self.b.full((), argument) if as_number else argument)
        return argument

    def add_constant(self, node: Node, constant: torch.Tensor) -> None:
        declared = type_of(fake_of(node))
        with self.b.location(*place_of(next(iter(node.users), node))):
            values = constant.flatten().tolist()
            self.define(node, self.b.reshape(self.b.constant(values, declared.element), tuple(constant.shape)))

    def define(self, node: Node, value: ir.Value) -> None:
        self._operands[node] = Tensor(value, fake_of(node))

    def add_nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            with self.b.location(*place_of(node)):
                try:
                    self._operands[node] = self._lowered(node)
                except (Unsupported, ProgramError, ArgumentError) as problem:
                    self.refused[node] = str(problem).removeprefix("{}:{}: ".format(*place_of(node)))
                    self._operands[node] = self._stand_in(fake_of(node), node.name)

    def add_result(self, node: Node, name: str | None = None, over: Node | None = None) -> None:
        with self.b.location(*place_of(node)):
            operand = self._operand(node)
            value = operand.value if isinstance(operand, Tensor) else self.symbols.evaluate(operand)
            self.b.result(value, name, alias=None if over is None else self._operand(over).value)

    def _operand(self, node: Node) -> Any:
        if node in self._operands:
            return self._operands[node]
        number = fake_of(node)
        if isinstance(number, torch.SymInt) and (known := static(number)) is not None:
            return known
        if isinstance(number, torch.SymFloat) and number.node.expr.is_number:
            return float(number.node.expr)
        if not isinstance(number, (*SYMBOLIC, int, float)):
            raise Unsupported(f"its operand {node.name} is no tensor that kernelc takes")
        return number

    def _lowered(self, node: Node) -> Any:
        arguments, keywords = map_arg((node.args, node.kwargs), self._operand)
        if is_item(node):
            return arguments[0][arguments[1]]
        fake = fake_of(node)
        call = Call(self.b, node, self.symbols.evaluate)
        if is_write_back(node):
            source = arguments[1].value
            is_whole = source.shape == arguments[0].value.shape
            return self._conformed(source if is_whole else self.b.broadcast(source, arguments[0].value), fake)
        lowering = lowering_of(node.target)
        assert lowering is not None
        values = lowering(call, *arguments, **keywords)
        if not isinstance(fake, list | tuple):
            return None if fake is None else self._conformed(values, fake)
        return [
            self._conformed(value, each) if call.is_used(index) and each is not None else None
            for index, (value, each) in enumerate(zip(values, fake, strict=True))
        ]

    def _conformed(self, value: ir.Value | None, fake: torch.Tensor) -> Tensor:
        if value is None:
            raise Unsupported("kernelc doesn't give all of its results")
        declared = type_of(fake)
        value = self.b.full((), value) if value.type.kind == "scalar" else value
        return Tensor(self.b.cast(value.astype(declared.element), declared.shape), fake)

    def _stand_in(self, fake: Any, name: str) -> Any:
        """Lets the nodes after a refused one be tried, so that one pass finds all that are refused."""
        if isinstance(fake, list | tuple):
            return [self._stand_in(each, f"{name}.{index}") for index, each in enumerate(fake)]
        if not isinstance(fake, torch.Tensor):
            return fake
        argument = self.b.argument(f"{name}.refused", type_of(fake))
        self.symbols.learn(argument, fake)
        return Tensor(argument, fake)
