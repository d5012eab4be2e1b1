"""Compiles a functional graph of ATen's ops into one that calls kernelc's programs, and PyTorch for the rest."""

import copy
import operator
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Graph, GraphModule, Node

from kernelc.torch._aten._lowering import SYMBOLIC, aten
from kernelc.torch._compile import _fallback
from kernelc.torch._compile._constants import hoist
from kernelc.torch._compile._nodes import (
    environment_of,
    fake_of,
    is_arithmetic,
    is_item,
    is_mutation,
    is_view,
    tensors_of,
)
from kernelc.torch._compile._options import Options
from kernelc.torch._compile._partition import Part, Partition
from kernelc.torch._compile._segment import Segment
from kernelc.torch._compile._symbols import expression_of, python_function, symbols_of
from kernelc.torch._compile._translation import can_be_inlined


def compile_graph(module: GraphModule, options: Options, weights: Collection[int] = ()) -> GraphModule:
    """`weights` has the places of the inputs that are frozen. The result has its programs in `segments`."""
    with unset_fake_temporarily():
        module = GraphModule(module, copy.deepcopy(module.graph))
        drop_dead_nodes(module.graph)
        inputs = module.graph.find_nodes(op="placeholder")
        constants = [*module.graph.find_nodes(op="get_attr"), *(inputs[place] for place in weights)]
        leaves = set(filter(_can_be_frozen, constants))
        hoisted = hoist(module, leaves, lambda prelude: _compile(prelude, options, ()))
        return _compile(module, options, leaves.union(hoisted))


def _compile(module: GraphModule, options: Options, frozen: Collection[Node]) -> GraphModule:
    graph = module.graph
    attributes = {node: operator.attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")}
    inlined = {node: each for node, each in attributes.items() if can_be_inlined(each)}
    partition, segments, refused = _translate(graph, inlined, frozen)
    if options.strict:
        _fallback.require_none(refused, "Without the option strict, PyTorch would run what is named above.")
    _fallback.announce(refused)
    for segment in segments:
        segment.compile(options)
    compiled = GraphModule(module, _Assembly(graph).assemble(partition, iter(segments)))
    compiled.segments = segments
    return compiled


def drop_dead_nodes(graph: Graph) -> None:
    # Tracing has already shown what these check.
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    for node in reversed(graph.nodes):
        if not node.users and not node.is_impure() and (tensors_of(node) or is_item(node)):
            graph.erase_node(node)


def _can_be_frozen(node: Node) -> bool:
    fake = fake_of(node)
    return (
        isinstance(fake, torch.Tensor)
        and fake.layout == torch.strided
        and not any(isinstance(size, SYMBOLIC) and not size.node.expr.is_number for size in fake.shape)
        and not any(is_mutation(user) and user.args[0] is node for user in node.users)
    )


def _device_of(graph: Graph) -> torch.device:
    devices = (each.device for node in graph.nodes for each in tensors_of(node))
    return next((device for device in devices if device.type not in ("cpu", "meta")), torch.device("cpu"))


def _translate(
    graph: Graph, inlined: dict[Node, torch.Tensor], frozen: Collection[Node]
) -> tuple[Partition, list[Segment], dict[Node, str]]:
    """Also gives the ops that PyTorch must run. Only a lowering knows what it refuses, so it may take rounds."""
    device = _device_of(graph)
    ops = [
        node for node in graph.nodes if node.op == "call_function" and not (is_item(node) or is_arithmetic(node))
    ]
    refused = {node: reason for node in ops if (reason := _fallback.reason_to_refuse(node, device))}
    replaced = environment_of(graph).replacements
    while True:
        count = len(replaced)
        partition = Partition(graph, refused)
        segments = [Segment(part, device, inlined, frozen) for part in partition.parts()]
        found = {node: reason for segment in segments for node, reason in segment.refused.items()}
        # A lowering may fix a symbol's value, and no input then has that symbol.
        if not found and len(replaced) == count:
            break
        refused |= {node.args[0] if is_item(node) else node: reason for node, reason in found.items()}
    splitting = set(partition.splitting_views)
    losses = {
        node: reason
        for node, reason in refused.items()
        if (node in splitting or not is_view(node)) and not _fallback.is_work_for_the_host(node, device)
    }
    return partition, segments, losses


class _Assembly:
    """Builds the graph that runs a partition."""

    def __init__(self, source: Graph) -> None:
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}
        # For each symbol, a function and its arguments that give its value.
        self._origins: dict[Any, tuple[Any, ...]] = {}
        self._symbols: dict[Any, Node] = {}
        for node in source.find_nodes(op="placeholder"):
            self._copy(node)

    def assemble(self, partition: Partition, segments: Iterator[Segment]) -> Graph:
        for step in partition.steps:
            if isinstance(step, Part):
                self._call(step, next(segments))
            else:
                self._copy(step)
        return self._graph

    def _call(self, part: Part, segment: Segment) -> None:
        def run_segment(*values: Any) -> Any:
            return segment(*values)

        arguments = (*map(self._node, segment.inputs), *map(self._symbol, segment.symbols))
        call = self._graph.call_function(run_segment, arguments)
        for index, node in enumerate(part.outputs):
            self._copies[node] = self._graph.call_function(operator.getitem, (call, index))
        for node in filter(is_mutation, part.nodes):
            self._copies[node] = self._copies[node.args[0]]

    def _node(self, node: Node) -> Node:
        if node in self._copies:
            return self._copies[node]
        if not is_arithmetic(node):
            return self._copy(node)
        expression = expression_of(fake_of(node))
        symbols = symbols_of([expression])
        evaluate = python_function(symbols, [expression])

        def work_out(*values: Any) -> Any:
            return evaluate(*values)[0]

        self._copies[node] = self._graph.call_function(work_out, tuple(map(self._symbol, symbols)))
        return self._copies[node]

    def _copy(self, node: Node) -> Node:
        made = self._copies[node] = self._graph.node_copy(node, self._node)
        fake = fake_of(node)
        if isinstance(fake, SYMBOLIC):
            self._symbols.setdefault(expression_of(fake), made)
        elif isinstance(fake, torch.Tensor) and fake.layout == torch.strided:
            reads = [(size, aten.sym_size.int, axis) for axis, size in enumerate(fake.shape)]
            reads += [(stride, aten.sym_stride.int, axis) for axis, stride in enumerate(fake.stride())]
            for number, read, *axis in [*reads, (fake.storage_offset(), aten.sym_storage_offset.default)]:
                if isinstance(number, SYMBOLIC):
                    self._origins.setdefault(expression_of(number), (read, made, *axis))
        return made

    def _symbol(self, symbol: Any) -> Node:
        if symbol not in self._symbols:
            read, *arguments = self._origins[symbol]
            self._symbols[symbol] = self._graph.call_function(read, tuple(arguments))
        return self._symbols[symbol]
