"""Writes a module as IR and a checkpoint, for `kernelc compile` and hosts that have no Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

import kernelc
from kernelc import ir
from kernelc._errors import ArgumentError
from kernelc._files import write_whole
from kernelc.torch._aten._decompositions import table
from kernelc.torch._aten._lowering import LOWERINGS, Unsupported, aten
from kernelc.torch._compile import _fallback
from kernelc.torch._compile._graph import drop_dead_nodes
from kernelc.torch._compile._nodes import environment_of, fake_of, is_arithmetic, is_item, place_of, tensors_of
from kernelc.torch._compile._symbols import expression_of
from kernelc.torch._compile._translation import Translation, can_be_inlined

_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION, OutputKind.PARAMETER_MUTATION)
# It tells an export's checkpoint from a model's own, which may lie in the same folder under the same name.
_MARK = {"format": "pt", "writer": "kernelc.torch.export"}


def export(
    module: torch.nn.Module,
    arguments: Sequence[Any],
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    *,
    keywords: dict[str, Any] | None = None,
) -> None:
    """Writes the module's forward pass to `path`, and its weights beside that as a `.safetensors` file.

    The function's first arguments are the tensors among `arguments` and `keywords`, in order. The others are in the
    checkpoint, under their names in the module. `dynamic_shapes` is `torch.export.export`'s.
    """
    import safetensors.torch  # Only this function needs it.

    checkpoint = Path(path).with_suffix(".safetensors")
    if checkpoint == Path(path):
        raise ArgumentError(f"{os.fspath(path)} would hold both the program and its weights; end it in .ir")
    if checkpoint.exists():
        with safetensors.safe_open(checkpoint, "pt") as earlier:
            if earlier.metadata() != _MARK:
                raise ArgumentError(
                    f"{checkpoint} is not from an export, so it is not replaced; choose another name"
                )
    arguments = (arguments,) if isinstance(arguments, torch.Tensor) else tuple(arguments)
    with torch.no_grad():
        traced = torch.export.export(module, arguments, keywords, dynamic_shapes=dynamic_shapes)
        exporter = _Exporter(traced.run_decompositions(_decompositions()), Path(path).stem)
    text = str(exporter.translation.b)
    # Some faults show only in the whole program, such as a size that comes of real arithmetic.
    kernelc.compile(text)
    weights = {name: each.contiguous().cpu() for name, each in exporter.weights.items()}
    write_whole(checkpoint, safetensors.torch.save(weights, _MARK))
    write_whole(path, text.encode())


def _decompositions() -> dict[Any, Any]:
    """Unlike AOTAutograd, export by itself keeps an op such as `linear`, which is only a name for others."""
    defaults, implicit = torch.export.default_decompositions(), torch._C.DispatchKey.CompositeImplicitAutograd
    composite = [op for op in defaults if op.has_kernel_for_dispatch_key(implicit) and op not in LOWERINGS]
    return {op: defaults[op] for op in composite} | dict(table())


def _unknown(expression: Any) -> ir.Value:
    raise Unsupported(f"{expression} doesn't follow from the arguments' sizes by integer arithmetic")


class _Exporter:
    def __init__(self, program: ExportedProgram, name: str) -> None:
        self._program = program
        self._inputs = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        self._written = {spec.target for spec in program.graph_signature.output_specs if spec.kind in _MUTATIONS}
        self._by_target: dict[str, Node] = {}
        self._environment = environment_of(program.graph)
        self.translation = Translation(_unknown, name)
        self.weights: dict[str, torch.Tensor] = {}
        drop_dead_nodes(program.graph)
        self._add_arguments()
        self._add_weights()
        traced = len(self._environment.guards)
        self._add_nodes()
        for guard in self._environment.guards[traced:]:
            self._require(guard.expr, "the module was exported for sizes where")
        self._add_results()

    def _add_arguments(self) -> None:
        b, symbols = self.translation.b, self.translation.symbols
        declared, numbers = [], []
        for spec in self._program.graph_signature.input_specs:
            if spec.kind != InputKind.USER_INPUT:
                continue
            node = self._by_target[spec.arg.name] = self._inputs[spec.arg.name]
            if isinstance(fake_of(node), torch.Tensor):
                declared.append((node, self.translation.add_argument(node, node.name)))
            elif isinstance(fake_of(node), torch.SymInt):
                numbers.append((node, b.argument(node.name, ir.index)))
        for node, argument in numbers:
            if (expression := expression_of(fake_of(node))).is_Symbol:
                symbols.define(expression, argument)
        for node, argument in numbers:
            self._require_number(argument, fake_of(node), node.name, is_size=False)
        for node, argument in declared:
            with b.location(*place_of(next(iter(node.users), node))):
                for axis, size in enumerate(fake_of(node).shape):
                    if argument.shape[axis] is None:
                        self._require_number(
                            b.dim(argument, axis), size, f"axis {axis} of {node.name}", is_size=True
                        )
        # What else tracing took for granted of the sizes, as when the module branches on one.
        for guard in self._environment.guards:
            condition = self._environment.simplify(guard.expr)
            if self._environment._maybe_evaluate_static(condition, axioms=()) is None:
                self._require(condition, "the module was traced for sizes where")

    def _require_number(self, given: ir.Value, number: Any, what: str, *, is_size: bool) -> None:
        b, expression = self.translation.b, expression_of(number)
        symbols = self.translation.symbols
        wanted = symbols.value_of(expression) if expression.is_Symbol else symbols.work_out(expression)
        b.require(given == wanted, message=f"{what} must be {expression}, as it was exported")
        # The program's own ranges lack what the decompositions assumed.
        bounds = self._environment.var_to_range.get(expression) or self._program.range_constraints.get(expression)
        if bounds is None:
            return
        # Tracing takes every dynamic size for at least 2, and PyTorch runs the result on 0 and 1 all the same.
        if bounds.lower.is_Integer and (bounds.lower > 2 or not is_size):
            b.require(given >= int(bounds.lower), message=f"{what} was exported for sizes from {bounds.lower}")
        if bounds.upper.is_Integer:
            b.require(given <= int(bounds.upper), message=f"{what} was exported for sizes up to {bounds.upper}")

    def _require(self, condition: Any, why: str) -> None:
        if condition is not sympy.true:
            self.translation.b.require(self.translation.symbols.value_of(condition), message=f"{why} {condition}")

    def _add_weights(self) -> None:
        stored = {**self._program.constants, **self._program.state_dict}
        tied: dict[object, ir.Value] = {}
        for spec in self._program.graph_signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                continue
            node = self._by_target[spec.target] = self._inputs[spec.arg.name]
            if not node.users and spec.target not in self._written:
                continue
            tensor = stored[spec.target].detach()
            identity = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            if spec.kind == InputKind.CONSTANT_TENSOR and can_be_inlined(tensor):
                self.translation.add_constant(node, tensor)
            elif identity in tied and spec.target not in self._written:
                self.translation.define(node, tied[identity])
            else:
                tied[identity] = self.translation.add_argument(node, spec.target)
                # safetensors refuses tensors that share memory.
                is_whole = tensor.nbytes == tensor.untyped_storage().nbytes() and tensor.is_contiguous()
                self.weights[spec.target] = tensor if is_whole else tensor.clone()

    def _add_nodes(self) -> None:
        refused: dict[Node, str] = {}
        for node in self._program.graph.nodes:
            if node.op != "call_function" or is_arithmetic(node):
                continue
            if node.target is aten._assert_scalar.default:
                condition = fake_of(node.args[0]) if isinstance(node.args[0], Node) else node.args[0]
                if not refused:
                    with self.translation.b.location(*place_of(node)):
                        self._require(expression_of(condition), "the module requires")
                continue
            device = next((each.device for each in tensors_of(node)), torch.device("cpu"))
            reason = None if is_item(node) else _fallback.reason_to_refuse(node, device)
            if reason is not None:
                refused[node] = reason
            elif not refused:
                self.translation.add_nodes([node])
        _fallback.require_none(refused | self.translation.refused, "An exported program can't call PyTorch.")

    def _add_results(self) -> None:
        returned = zip(
            self._program.graph_signature.output_specs, self._program.graph.output_node().args[0], strict=True
        )
        # The module's own results come first.
        for spec, node in sorted(returned, key=lambda pair: pair[0].kind in _MUTATIONS):
            if spec.kind in _MUTATIONS:
                self.translation.add_result(node, spec.target, over=self._by_target[spec.target])
            elif isinstance(node, Node):
                self.translation.add_result(node)
