"""A part of a graph as a program, and its call on PyTorch's tensors."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.fx import Node

import kernelc
from kernelc import ir
from kernelc._device import open_device
from kernelc.torch._aten._lowering import Unsupported
from kernelc.torch._compile._constants import PerWeights
from kernelc.torch._compile._nodes import fake_of, is_write_back
from kernelc.torch._compile._options import Options
from kernelc.torch._compile._partition import Part
from kernelc.torch._compile._staging import Staged, span_of
from kernelc.torch._compile._symbols import expression_of, python_function, symbols_of
from kernelc.torch._compile._translation import Translation

_numbers = itertools.count()


def _layout(fake: torch.Tensor) -> list[Any]:
    return [expression_of(number) for number in (*fake.shape, *fake.stride(), fake.storage_offset())]


def _empty(layout: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    rank = len(layout) // 2
    shape, strides, offset = tuple(layout[:rank]), tuple(layout[rank:-1]), layout[-1]
    if offset == 0:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    return torch.empty(offset + span_of(shape, strides), dtype=dtype, device=device).as_strided(
        shape, strides, offset
    )


class Segment:
    """It is called with the tensors of `inputs` and then the values of `symbols`, and gives the part's outputs.

    `inlined` has the constants that are written into the program, and `frozen` the inputs that are bound.
    """

    def __init__(
        self, part: Part, device: torch.device, inlined: Mapping[Node, torch.Tensor], frozen: Collection[Node]
    ) -> None:
        self._device = device
        given = [node for node in part.inputs if node not in inlined]
        self._numbers_on_host = [node for node in given if fake_of(node).device != device]
        self._frozen = [node for node in given if node in frozen and node not in self._numbers_on_host]
        self._varying = [node for node in given if node not in frozen and node not in self._numbers_on_host]
        self.inputs = self._varying + self._frozen + self._numbers_on_host
        self._scalars: list[Any] = []
        self._translation = translation = Translation(self._scalar_argument)
        for node in self.inputs:
            translation.add_argument(node, node.name, as_number=fake_of(node).device != device)
        for node in part.inputs:
            if node in inlined:
                translation.add_constant(node, inlined[node])
        translation.add_nodes(part.nodes)
        self.refused = translation.refused
        for node in part.outputs:
            translation.add_result(node, node.name)
        written = [node for node in part.nodes if is_write_back(node)]
        for node in written:
            translation.add_result(node, node.name, over=node.args[0])
        self._written = [self.inputs.index(node.args[0]) for node in written]
        self.text = str(translation.b)
        del self._translation

        layouts = [_layout(fake_of(node)) for node in part.outputs]
        ends = list(itertools.accumulate(map(len, layouts), initial=len(self._scalars)))
        self._outputs = [
            (slice(start, end), fake_of(node).dtype)
            for node, start, end in zip(part.outputs, ends, ends[1:], strict=False)
        ]
        expressions = [*self._scalars, *itertools.chain(*layouts)]
        self.symbols = symbols_of(expressions)
        self._evaluate = python_function(self.symbols, expressions)

    def _scalar_argument(self, expression: Any) -> ir.Value:
        is_truth = isinstance(expression, sympy.logic.boolalg.Boolean) and not expression.is_Symbol
        element = "i1" if is_truth else "index" if expression.is_integer else "f64"
        if element == "f64" and expression.is_real is False:
            raise Unsupported(f"kernelc can't work out {expression}")
        self._scalars.append(expression)
        return self._translation.b.argument(f"number.{len(self._scalars)}", ir.scalar(element))

    def compile(self, options: Options) -> None:
        backend = None if options.backend == "auto" else options.backend
        if backend is None or (self._device.type == "cuda" and backend == "cuda"):
            backend = str(self._device)
        self._target = open_device(backend)
        self._stages = self._device.type == "cpu" and not self._target.is_host
        source: str | Path = self.text
        if options.ir_folder is not None:
            Path(options.ir_folder).mkdir(parents=True, exist_ok=True)
            source = Path(options.ir_folder) / f"graph-{os.getpid()}-{next(_numbers)}.ir"
            source.write_text(self.text, "utf-8")
        function = kernelc.compile(source, backend=backend, **options.for_compiler())
        names, stages, target = [node.name for node in self._frozen], self._stages, self._target

        def bind(*weights: torch.Tensor) -> kernelc.Function:
            taken = [Staged(each, target) if stages else each for each in weights]
            bound = function.bind(**dict(zip(names, taken, strict=True)))
            # A CUDA graph that captured a call may outlive Dynamo's cache.
            bound._is_cached = True
            return bound

        self._functions = PerWeights(bind)
        self._ends = list(itertools.accumulate(map(len, (self._varying, self._frozen, self._numbers_on_host))))

    def __call__(self, *values: Any) -> list[torch.Tensor]:
        varying, frozen, tensors = self._ends
        function = self._functions.get(values[varying:frozen])
        numbers = self._evaluate(*values[tensors:])
        outputs = [_empty(numbers[place], dtype, self._device) for place, dtype in self._outputs]
        scalars = [each.item() for each in values[frozen:tensors]] + list(numbers[: len(self._scalars)])
        if not self._stages:
            function(*values[:varying], *scalars, out=(*outputs, *[None] * len(self._written)))
            return outputs
        arguments = [Staged(each, self._target) for each in values[:varying]]
        results = [Staged(each, self._target, is_read=False) for each in outputs]
        function(*arguments, *scalars, out=(*results, *[None] * len(self._written)))
        for result, output in zip(results, outputs, strict=True):
            result.copy_to(output)
        for index in self._written:
            arguments[index].copy_to(values[index])
        return outputs
