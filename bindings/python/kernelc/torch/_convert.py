"""Chooses a model's linear layers, and turns them into FP8 ones."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.nn.utils import parametrize

from kernelc._programs import WIDE_FLOATS, require
from kernelc.torch._bypassed import bypassed_layers
from kernelc.torch._checkpoints import accept_fp8_weights
from kernelc.torch._dtensor import is_dtensor
from kernelc.torch._modules import Fp8Layer, FrozenLayer, fp8_class, turn_off_fast_paths
from kernelc.torch._products import require_recipe
from kernelc.torch._quantized import quantize_weight
from kernelc.torch._wide_weights import SKIPPED, listed, warn_of_wide_weights
from kernelc.torch._wrapped_forward import reach_wrapped_forward

Model = TypeVar("Model", bound=nn.Module)

_HEAD_NAMES = ("lm_head", "head", "classifier", "score", "qa_outputs")
_HEAD_ENDINGS = ("_head", "_predictions")
_WIDE_TYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def _linear_base(module: nn.Module) -> type | None:
    """nn.Linear or GPT-2's Conv1D, which is known by name so that transformers need not be imported."""
    for base in type(module).__mro__:
        if base is nn.Linear or (base.__module__.partition(".")[0], base.__name__) == ("transformers", "Conv1D"):
            return base
    return None


def _output_heads(model: nn.Module) -> set[nn.Module]:
    """The layers that give logits, where FP8's error changes which token or class wins."""
    tables = [each.weight for each in model.modules() if isinstance(each, nn.Embedding)]
    layers = set(filter(_linear_base, model.modules()))
    # The model may be inside wrappers, such as those of torch.compile and DistributedDataParallel.
    wholes = [model]
    while inner := [
        child for child in wholes[-1].children() if layers and layers <= set(child.modules()) - {child}
    ]:
        wholes.append(inner[0])
    heads = []
    for module in model.modules():
        is_language_model = hasattr(module, "get_output_embeddings")
        if is_language_model:
            heads.append(module.get_output_embeddings())
        if (is_language_model or module in wholes) and not isinstance(module, nn.Sequential):
            heads += [
                child
                for name, child in module.named_children()
                if name in _HEAD_NAMES or name.endswith(_HEAD_ENDINGS)
            ]
        if any(module._parameters.get("weight") is table for table in tables):
            heads.append(module)
    last = [child for child in wholes[-1].children() if isinstance(child, nn.Linear)][-1:]
    if not isinstance(wholes[-1], nn.Sequential):
        vocabularies = {len(table) for table in tables}
        heads += [layer for layer in last if layer.out_features in vocabularies]
    return {layer for head in heads if isinstance(head, nn.Module) for layer in head.modules()}


def _obstacle(layer: nn.Module, bypassed: Collection[nn.Module]) -> str | None:
    base = _linear_base(layer)
    if type(layer).forward not in (vars(base)["forward"], Fp8Layer.forward):
        return f"{type(layer).__name__} has a forward of its own"
    if layer in bypassed:
        return "a module above reads the weight, and never calls the layer"
    for weight in layer.parameters():
        if nn.parameter.is_lazy(weight):
            return "the layer is lazy, and has not run yet"
        if weight.dtype not in _WIDE_TYPES or not (type(weight.data) in (Tensor, FakeTensor) or is_dtensor(weight)):
            return "the weight is not a plain tensor of floats"
    return None


def _unfreezable(model: nn.Module, layers: dict[nn.Module, list[str]]) -> dict[nn.Module, str]:
    """The layers whose wide weight must stay, and why."""
    held_elsewhere = {
        weight for module in model.modules() if module not in layers for weight in module.parameters(recurse=False)
    }
    hooked = {each for module in model.modules() if hasattr(module, "_hf_hook") for each in module.modules()}
    reasons = {}
    for layer in layers:
        if parametrize.is_parametrized(layer) or "weight" not in layer._parameters:
            reasons[layer] = "computed from other parameters"
        elif layer.weight in held_elsewhere:
            reasons[layer] = "tied to a weight that stays wide"
        elif layer.weight.is_meta and layer in hooked:
            reasons[layer] = "offloaded"
    return reasons


def _change_class(layer: nn.Module, frozen: bool) -> None:
    """The object stays, and with it its hooks, its tied weights and every reference to it."""
    kind: type = type(layer)
    if parametrize.is_parametrized(layer):
        # Removing the parametrization restores this class's base. Copies of the layer share the class.
        layer.__class__ = type(kind.__name__, (fp8_class(kind.__bases__[0], frozen),), dict(vars(kind)))
    else:
        layer.__class__ = fp8_class(kind, frozen)


def _convert(layers: dict[nn.Module, list[str]], scaling: str, to_freeze: Collection[nn.Module]) -> None:
    # Layers with one weight share its FP8 form. Each wide weight is dropped before the next is quantised.
    tied = defaultdict(list)
    for layer in layers:
        tied[id(layer.weight) if layer in to_freeze else None, isinstance(layer, nn.Linear)].append(layer)
    for (_, is_linear), group in tied.items():
        frozen = group[0] in to_freeze
        if frozen:
            weight = group[0].weight
            held = (*quantize_weight(weight if is_linear else weight.T, scaling), weight.dtype)
        for layer in group:
            old_forward = type(layer).forward
            _change_class(layer, frozen)
            layer.scaling = scaling
            if frozen:
                del layer._parameters["weight"]
                layer.hold(*held)
            reach_wrapped_forward(layer, _weight_name(layers[layer]), old_forward)


def _weight_name(names: list[str]) -> str:
    return f"{names[0]}.weight".lstrip(".")


def _warn_of(what: str, reasons: dict[nn.Module, str], names: dict[nn.Module, list[str]]) -> None:
    for reason in dict.fromkeys(reasons.values()):
        alike = [_weight_name(names[layer]) for layer in reasons if reasons[layer] == reason]
        warnings.warn(f"convert_to_fp8 {what} {listed(alike)}: {reason}", stacklevel=3)


def convert_to_fp8(
    model: Model,
    scaling: str = "mxfp8",
    *,
    freeze: bool = False,
    skip: Callable[[str], bool] | None = None,
    head: bool = False,
) -> Model:
    """Turns the model's nn.Linear and Conv1D layers into FP8 ones, in place, and returns the model.

    `scaling` is "mxfp8", "block" or "tensor". With `freeze`, each weight is quantised now, and dropped. `skip` is
    asked about each layer's name. The output head stays wide, unless `head` is true. A WideWeightsWarning names
    the weights that stay wide.
    """
    require_recipe(scaling)
    names = defaultdict(list)
    for name, module in model.named_modules(remove_duplicate=False):
        if _linear_base(module):
            names[module].append(name)
    heads = set() if head else _output_heads(model)
    bypassed = bypassed_layers(model, names)

    chosen, left, frozen_otherwise = {}, {}, {}
    for layer, known_as in names.items():
        if skip and any(map(skip, known_as)):
            left[layer] = SKIPPED
        elif isinstance(layer, FrozenLayer):
            if layer.scaling != scaling:
                frozen_otherwise[layer] = f"frozen already, with scaling={layer.scaling!r}"
        elif layer in heads and not isinstance(layer, Fp8Layer):
            left[layer] = "the output head, which head=True converts"
        elif obstacle := _obstacle(layer, bypassed):
            left[layer] = obstacle
        else:
            require(layer.weight, _weight_name(known_as), (2,), WIDE_FLOATS[1:])
            chosen[layer] = known_as

    unfreezable = _unfreezable(model, chosen) if freeze else {}
    _convert(chosen, scaling, chosen.keys() - unfreezable.keys() if freeze else ())
    if freeze and chosen and (left or unfreezable):
        accept_fp8_weights(model, scaling)
    model.apply(turn_off_fast_paths)

    _warn_of("does not change", frozen_otherwise, names)
    _warn_of("multiplies in FP8, but can't freeze,", unfreezable, names)
    warn_of_wide_weights(model, left)
    return model
