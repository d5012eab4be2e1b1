"""Cuts a graph into segments that are one call each, and the nodes that PyTorch runs between them.

Views and arithmetic on sizes belong to no part. They cost nothing, so each part that needs one has its own copy. A
view that ends the graph is thus PyTorch's, with the strides and the aliasing that the user's code gives it.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from torch.fx import Graph, Node

from kernelc.torch._compile._nodes import is_arithmetic, is_item, is_mutation, is_view, is_write_back, tensors_of


@dataclass
class Part:
    nodes: list[Node] = field(default_factory=list)  # in order, with the views that they read
    inputs: list[Node] = field(default_factory=list)  # tensors
    outputs: list[Node] = field(default_factory=list)


class Partition:
    """`refused` has the nodes that can't be lowered. Of those, views matter only where a segment reads them."""

    def __init__(self, graph: Graph, refused: Container[Node]) -> None:
        self._refused = refused
        self._bases: dict[Node, Node] = {}
        self._homes: dict[Node, Part] = {}
        self.steps: list[Part | Node] = []
        # The refused views that a segment reads, so that it could not be joined to the one before.
        self.splitting_views: list[Node] = []
        self._place(graph)
        for part in self.parts():
            self._gather(part)
        leaving = [step.inputs if isinstance(step, Part) else step.all_input_nodes for step in self.steps]
        for node in dict.fromkeys(self._bases.get(each, each) for nodes in leaving for each in nodes):
            if node in self._homes and not is_write_back(node):
                self._homes[node].outputs.append(node)

    def parts(self) -> list[Part]:
        return [step for step in self.steps if isinstance(step, Part)]

    def _place(self, graph: Graph) -> None:
        open_part = Part()

        def close() -> None:
            nonlocal open_part
            if open_part.nodes:
                self.steps.append(open_part)
                open_part = Part()

        def is_in_open_part(node: Node) -> bool:
            return self._homes.get(self._bases.get(node, node)) is open_part

        for node in graph.nodes:
            if node.op in ("placeholder", "get_attr") or is_arithmetic(node):
                continue
            if is_view(node):
                self._bases[node] = self._bases.get(node.args[0], node.args[0])
            elif is_item(node):
                if node.args[0] in self._homes:
                    self._homes[node] = self._homes[node.args[0]]
                    self._homes[node].nodes.append(node)
                else:
                    self.steps.append(node)
            elif node.op == "output" or node in self._refused:
                # One that needs nothing of the open part runs before it, which saves a call.
                if node.op == "output" or is_mutation(node) or any(map(is_in_open_part, node.all_input_nodes)):
                    close()
                self.steps.append(node)
            else:
                for view in filter(None, map(self._refused_view_under, node.all_input_nodes)):
                    if is_in_open_part(view):
                        self.splitting_views.append(view)
                        close()
                self._homes[node] = open_part
                open_part.nodes.append(node)

    def _refused_view_under(self, node: Node) -> Node | None:
        while node in self._bases and node not in self._refused:
            node = node.args[0]
        return node if node in self._bases else None

    def _is_left_to_pytorch(self, view: Node) -> bool:
        return (view.args[0] if is_item(view) else view) in self._refused

    def _gather(self, part: Part) -> None:
        members, inputs, pending = set(part.nodes), set(), list(part.nodes)
        while pending:
            for operand in pending.pop().all_input_nodes:
                if operand in members or not tensors_of(operand):
                    continue
                if operand in self._bases and not self._is_left_to_pytorch(operand):
                    members.add(operand)
                    pending.append(operand)
                else:
                    inputs.add(operand)
        part.nodes, part.inputs = sorted(members), sorted(inputs)
