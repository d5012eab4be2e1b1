"""Hoists work that no call changes out of a graph: tables, and whatever is made of frozen weights alone."""

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch.fx import Graph, GraphModule, Node

from kernelc.torch._aten._lowering import aten, prims, static
from kernelc.torch._compile._nodes import fake_of, is_item, is_mutation, is_op, is_view, tensors_of

# A result is stored if it is no larger than what it is made of, or than this.
_SMALL_BYTES = 1 << 20
_RANGES = (aten.arange.default, aten.arange.start, aten.arange.start_step, prims.iota.default)

Derived = TypeVar("Derived")


class PerWeights(Generic[Derived]):
    """Keeps what `derive` makes of some tensors, for as long as they live and PyTorch sees no write to them.

    Modules of one class share their compiled code, so there is an entry for each set of tensors.
    """

    def __init__(self, derive: Callable[..., Derived]) -> None:
        self._derive = derive
        self._entries: dict[tuple[int, ...], tuple[object, Derived, object]] = {}

    def get(self, tensors: Sequence[torch.Tensor]) -> Derived:
        key = tuple(map(id, tensors))
        stamps = [(each.data_ptr(), each.is_inference() or each._version) for each in tensors]
        entry = self._entries.get(key)
        if entry is None or entry[0] != stamps:
            entries = self._entries
            watchers = [weakref.ref(each, lambda _: entries.pop(key, None)) for each in tensors]
            # These let the originals die, and keep other data from taking the addresses in the stamps.
            aliases = [each.detach() for each in tensors]
            entry = entries[key] = stamps, self._derive(*aliases), (watchers, aliases)
        return entry[1]


def _is_foldable(node: Node) -> bool:
    if is_item(node):
        return True
    return (
        is_op(node)
        and node.target.namespace in ("aten", "prims")
        and not is_mutation(node)
        and torch.Tag.nondeterministic_seeded not in node.target.tags
        and bool(tensors_of(node))
        and all(static(size) is not None for each in tensors_of(node) for size in each.shape)
    )


def _bytes(node: Node) -> int:
    return sum(int(each.numel()) * each.element_size() for each in tensors_of(node))


class _Constants:
    def __init__(self, graph: Graph, leaves: Collection[Node]) -> None:
        # For each constant node: the bytes of the tensors under it, and whether it takes work that is worth saving.
        # A splat and integer arithmetic on a range cost nothing where they are fused, and passes look for them.
        self.source_bytes: dict[Node, int] = {leaf: _bytes(leaf) for leaf in leaves}
        self._varies = set(leaves)
        self._costs: set[Node] = set()
        for node in graph.nodes:
            operands = node.all_input_nodes
            if _is_foldable(node) and all(each in self.source_bytes for each in operands):
                self.source_bytes[node] = sum(self.source_bytes[each] for each in operands)
                if node.target in _RANGES or not self._varies.isdisjoint(operands):
                    self._varies.add(node)
                is_real = any(each.is_floating_point() for each in tensors_of(node))
                is_work = node in self._varies and is_real and bool(operands) and not is_view(node)
                if is_work or not self._costs.isdisjoint(operands):
                    self._costs.add(node)

    def is_worth_storing(self, node: Node) -> bool:
        return (
            node in self._costs
            and isinstance(fake_of(node), torch.Tensor)
            and fake_of(node).numel() > 1
            and not is_view(node)
            and _bytes(node) <= max(self.source_bytes[node], _SMALL_BYTES)
        )


def _returned(graph: Graph) -> set[Node]:
    """The caller may write to these, so each call must make its own."""
    found, pending = set(), list(graph.output_node().all_input_nodes)
    while pending:
        found.add(node := pending.pop())
        if is_view(node):
            pending.append(node.args[0])
    return found


def _frontier(graph: Graph, constants: _Constants) -> list[Node]:
    returned, needed, stored = _returned(graph), set(), []
    for node in reversed(graph.nodes):
        if node in needed and node not in returned and constants.is_worth_storing(node):
            stored.append(node)
        elif node in needed or node not in constants.source_bytes:
            needed.update(node.all_input_nodes)
    return stored[::-1]


def hoist(
    module: GraphModule, leaves: Collection[Node], compile: Callable[[GraphModule], Callable[..., Any]]
) -> list[Node]:
    """Replaces that work by one node, which runs it once for each set of leaves. Returns the node's results."""
    graph = module.graph
    constants = _Constants(graph, leaves)
    stored = _frontier(graph, constants)
    if not stored:
        return []
    ancestors = set(stored)
    for node in reversed(graph.nodes):
        if node in ancestors:
            ancestors.update(node.all_input_nodes)
    sources = sorted(ancestors.intersection(leaves))

    prelude, copies = Graph(), {}
    for node in sources:
        copies[node] = prelude.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in sorted(ancestors.difference(leaves)):
        copies[node] = prelude.node_copy(node, copies.__getitem__)
    prelude.output([copies[node] for node in stored])
    derived = PerWeights(compile(GraphModule(module, prelude)))

    def hoisted(*tensors: torch.Tensor) -> Any:
        return derived.get(tensors)

    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in sources:
        if node.op == "get_attr" and node is not first:
            first.prepend(node)
    with graph.inserting_before(first.next if first.op == "get_attr" else first):
        call = graph.call_function(hoisted, tuple(sources))
        items = [torch.fx.Proxy(call)[index].node for index in range(len(stored))]
    for node, item in zip(stored, items, strict=True):
        item.meta["val"] = fake_of(node)
        node.replace_all_uses_with(item)
    for node in sorted(constants.source_bytes.keys() - leaves, reverse=True):
        if not node.users:
            graph.erase_node(node)
    return items
