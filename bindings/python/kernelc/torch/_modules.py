"""Linear layers in FP8, and the conversion of a model's."""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor, nn

from kernelc._programs import WIDE_FLOATS, require
from kernelc.torch._products import fp8_linear, quantize_weight, quantized_linear, require_recipe

Model = TypeVar("Model", bound=nn.Module)


class Fp8Linear(nn.Linear):
    """Keeps its weight wide, and quantises it in every call. It trains, and has nn.Linear's `state_dict`."""

    scaling = "mxfp8"

    def forward(self, input: Tensor) -> Tensor:
        return fp8_linear(input, self.weight, self.bias, scaling=self.scaling)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, scaling={self.scaling}"


class FrozenFp8Linear(Fp8Linear):
    """For inference: it holds FP8 data and scales, and no `weight`. Only `convert_to_fp8` makes one."""

    def forward(self, input: Tensor) -> Tensor:
        return quantized_linear(input, self.weight_data, self.weight_scales, self.bias, self.scaling)


def _do_nothing(module: nn.Module, arguments: object) -> None:
    pass


def _turn_off_fast_paths(module: nn.Module) -> None:
    """PyTorch's encoder would read the layers' weights itself, and so skip FP8 in silence. A hook stops that."""
    if isinstance(module, nn.TransformerEncoderLayer):
        module.register_forward_pre_hook(_do_nothing)
    if isinstance(module, nn.TransformerEncoder):
        module.use_nested_tensor = False


def convert_to_fp8(
    model: Model, scaling: str = "mxfp8", *, freeze: bool = False, skip: Callable[[str], bool] | None = None
) -> Model:
    """Turns the model's nn.Linear layers into FP8 ones, in place, and returns the model.

    `scaling` is "mxfp8", "block" or "tensor". With `freeze`, each weight is quantised now, and dropped. `skip` is
    asked about each layer's name. Subclasses of nn.Linear stay as they are, since they have their own ways.
    """
    require_recipe(scaling)
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if type(layer) in (nn.Linear, Fp8Linear) and not (skip and skip(name))
    }
    for name, layer in layers.items():
        require(layer.weight, f"{name}.weight", (2,), WIDE_FLOATS[1:])
    for layer in layers.values():
        if freeze:
            data, scales = quantize_weight(layer.weight, scaling)
            del layer.weight
            layer.register_buffer("weight_data", data)
            layer.register_buffer("weight_scales", scales)
        # The object stays, and with it its hooks, its tied weights and every reference to it.
        layer.__class__ = FrozenFp8Linear if freeze else Fp8Linear
        layer.scaling = scaling
    model.apply(_turn_off_fast_paths)
    return model
