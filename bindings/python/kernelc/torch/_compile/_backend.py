"""What Dynamo calls. AOTAutograd turns its graph into functional ones of ATen's ops, forward and backward."""

import importlib.metadata
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from kernelc._errors import ArgumentError
from kernelc.torch._aten._decompositions import table
from kernelc.torch._compile._graph import compile_graph
from kernelc.torch._compile._options import Options

# A GPU replays a call as a CUDA graph in every mode, and nothing is tuned while compiling.
_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str = "default",
    name: str | None = None,
) -> Any:
    if mode not in _MODES:
        raise ArgumentError(f"mode is {mode!r}, but must be one of {', '.join(_MODES)}")
    chosen = Options.of(options or {})

    def for_training(module: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return _boxed(compile_graph(module, chosen))

    def for_inference(module: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return _boxed(compile_graph(module, chosen, _weights(graph, module) if chosen.freeze else ()))

    return aot_autograd(
        fw_compiler=for_training,
        bw_compiler=for_training,
        inference_compiler=for_inference,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=table(),
        keep_inference_input_mutations=True,
    )(graph, example_inputs)


def _weights(traced: torch.fx.GraphModule, functional: torch.fx.GraphModule) -> Collection[int]:
    """The places of the functional graph's inputs that are parameters or buffers."""
    places = torch._guards.TracingContext.get().fw_metadata.static_input_indices
    given = traced.graph.find_nodes(op="placeholder")
    if len(given) != len(functional.graph.find_nodes(op="placeholder")):
        # AOTAutograd has unpacked a tensor subclass.
        return set(places)
    # A key-value cache has a static address too, and another graph may write it.
    return {place for place in places if re.search(r"_parameters|_buffers", repr(given[place]._dynamo_source))}


def _boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(arguments: list[Any]) -> Any:
        results = function(*arguments)
        arguments.clear()
        return results

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def register() -> None:
    """Dynamo registers an installed package's entry point itself, and refuses a name that it is given twice."""
    if not importlib.metadata.entry_points(group="torch_dynamo_backends", name="kernelc"):
        torch._dynamo.register_backend(backend, name="kernelc")
