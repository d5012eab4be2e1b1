"""Layers with a `forward` of their own as an attribute, as accelerate's hooks and other wrappers leave them.

Such a wrapper holds the wide layer's method, in an attribute or a closure, so a new class does not reach it.
"""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from kernelc.torch._modules import Fp8Layer
from kernelc.torch._products import fp8_linear
from kernelc.torch._wide_weights import WideWeightsWarning

_MATMULS = (torch.matmul, torch.mm, Tensor.matmul, Tensor.mm, Tensor.__matmul__)
_FP8_OPS = (torch.ops.kernelc.fp8_linear.default, torch.ops.kernelc.quantized_linear.default)


class _ProductsInFp8(TorchFunctionMode):
    """Runs each product with a matrix of the shape of the layer's weight in FP8."""

    def __init__(self, layer: Fp8Layer, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layer = layer
        self.shape = shape  # [out, in]
        self.ran_fp8 = False

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.linear:
            given = dict(zip(("input", "weight", "bias"), args, strict=False)) | kwargs
            if given["weight"].shape == self.shape:
                return self._linear(given["input"], given["weight"], given.get("bias"))
        elif func in _MATMULS and not kwargs and args[1].shape == self.shape[::-1]:
            return self._linear(args[0], args[1].T, None)
        elif func is torch.addmm and not kwargs and args[0].ndim == 1 and args[2].shape == self.shape[::-1]:
            return self._linear(args[1], args[2].T, args[0])
        elif func in _FP8_OPS:
            self.ran_fp8 = True
        return func(*args, **kwargs)

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # A frozen layer's weight comes dequantised, and quantising it again gives the same values.
        self.ran_fp8 = True
        return fp8_linear(x, weight, bias, scaling=self.layer.scaling)


class _Fp8Forward:
    def __init__(self, layer: Fp8Layer, name: str, wrapper: Callable[..., Any]) -> None:
        self.layer = layer
        self.name = name
        self.shape = tuple(layer.oriented(layer.weight).shape)
        self.__wrapped__ = wrapper

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        products = _ProductsInFp8(self.layer, self.shape)
        with products:
            result = self.__wrapped__(*args, **kwargs)
        if not products.ran_fp8:
            message = f"{self.name} stays wide: its layer's forward is replaced by one that ran no product in FP8"
            warnings.warn(WideWeightsWarning(message, [self.name]), stacklevel=2)
        return result


def reach_wrapped_forward(layer: Fp8Layer, weight_name: str, old_forward: object) -> None:
    """`old_forward` is the function that the layer's class had."""
    attributes = layer.__dict__
    # Whoever removes a wrapper puts its saved method back, so that must be the FP8 one.
    for name, value in attributes.items():
        if inspect.ismethod(value) and value.__self__ is layer and value.__func__ is old_forward:
            attributes[name] = type(layer).forward.__get__(layer)
    for name in ("forward", "_old_forward"):
        wrapper = attributes.get(name)
        if wrapper not in (None, type(layer).forward.__get__(layer)) and not isinstance(wrapper, _Fp8Forward):
            attributes[name] = _Fp8Forward(layer, weight_name, wrapper)
