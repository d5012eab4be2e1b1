"""Linear layers in FP8. Pickles name this module's classes and its hook."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from kernelc._errors import ArgumentError
from kernelc.torch._frozen_weight import CompiledWeight, weight_of
from kernelc.torch._products import fp8_linear
from kernelc.torch._quantized import dequantize_weight, quantize_weight, quantized_linear

FP8_BUFFERS = ("weight_data", "weight_scales")


class Fp8Layer(nn.Module):
    """What goes before a linear layer's own class, to put its product in FP8."""

    scaling = "mxfp8"
    # GPT-2's Conv1D holds its weight as [in, out].
    transposed = False

    def oriented(self, matrix: Tensor) -> Tensor:
        """Turns the layer's own form of a weight into [out, in], and back."""
        return matrix.T if self.transposed else matrix

    def forward(self, input: Tensor) -> Tensor:
        return fp8_linear(input, self.oriented(self.weight), self.bias, scaling=self.scaling)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, scaling={self.scaling}"


class FrozenLayer(Fp8Layer):
    """Holds FP8 data and scales, as [out, in], and stands for the wide layer in a `state_dict`."""

    weight_dtype = torch.float32

    def forward(self, input: Tensor) -> Tensor:
        return quantized_linear(input, self.weight_data, self.weight_scales, self.bias, self.scaling)

    @property
    def weight(self) -> Tensor:
        if not torch.compiler.is_compiling():
            return weight_of(self)
        # A compiled graph drops the op if the values are not used.
        return self.dequantized_weight().as_subclass(CompiledWeight)

    @weight.setter
    def weight(self, value: Tensor) -> None:
        self.store_weight(value)

    def dequantized_weight(self) -> Tensor:
        wide = dequantize_weight(self.weight_data, self.weight_scales, self.scaling, self.weight_dtype)
        return self.oriented(wide).contiguous()

    def store_weight(self, weight: Tensor) -> None:
        self.hold(*quantize_weight(self.oriented(weight), self.scaling), weight.dtype)

    def overwrite_weight(self, weight: Tensor) -> None:
        """In place, so that layers which share the weight see it."""
        self._load_weight(weight, assign=False)

    def hold(self, data: Tensor, scales: Tensor, dtype: torch.dtype) -> None:
        for name, value in zip(FP8_BUFFERS, (data, scales), strict=True):
            self.register_buffer(name, value, persistent=False)
        self.weight_dtype = dtype

    def register_parameter(self, name: str, param: nn.Parameter | None) -> None:
        if name == "weight" and param is not None:
            self.store_weight(param)
        else:
            super().register_parameter(name, param)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        dtype = fn(torch.empty(0, dtype=self.weight_dtype, device=self.weight_data.device)).dtype
        super()._apply(fn, recurse)
        # `type(dtype)` converts integers too. Every float type holds a byte exactly.
        self.hold(self.weight_data.to(torch.uint8), self.weight_scales.to(torch.uint8), dtype)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self.weight
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        # The layer's own pre-hooks run in here, and may rename keys. The weight's keys are unexpected to it.
        keys = [prefix + name for name in ("weight", *FP8_BUFFERS)]
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
        unexpected[:] = [key for key in unexpected if key not in keys]
        weight, data, scales = map(state.get, keys)
        assign = metadata.get("assign_to_params_buffers", False)
        try:
            if weight is not None:
                self._load_weight(weight, assign)
            elif data is not None and scales is not None:
                self._load_fp8(data, scales, self.weight_dtype, assign)
            elif strict:
                missing.append(keys[0])
        except ArgumentError as problem:
            errors.append(f"{keys[0]}: {problem}")

    def _load_weight(self, weight: Tensor, assign: bool) -> None:
        shape = self.oriented(self.weight_data).shape
        if weight.shape != shape:
            raise ArgumentError(f"size mismatch: it is {list(weight.shape)}, but the layer's is {list(shape)}")
        narrow = weight.float() if weight.dtype == torch.float64 else weight
        data, scales = quantize_weight(self.oriented(narrow), self.scaling)
        self._load_fp8(data, scales, weight.dtype if assign else self.weight_dtype, assign)

    def _load_fp8(self, data: Tensor, scales: Tensor, dtype: torch.dtype, assign: bool) -> None:
        for name, value in zip(FP8_BUFFERS, (data, scales), strict=True):
            own = self.get_buffer(name)
            if (value.shape, value.dtype) != (own.shape, own.dtype):
                raise ArgumentError(
                    f"{name} is {list(value.shape)} of {value.dtype}, "
                    f"but with scaling={self.scaling!r} the layer's is {list(own.shape)} of {own.dtype}"
                )
        if assign:
            self.hold(data, scales, dtype)
        elif self.weight_data.is_meta and not data.is_meta:
            raise ArgumentError("the layer is on the meta device; pass assign=True, or call to_empty() first")
        else:
            self.weight_data.copy_(data)
            self.weight_scales.copy_(scales)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Pickles of release 0.1.0 mark them as persistent.
        self._non_persistent_buffers_set.update(FP8_BUFFERS)


class Fp8Linear(Fp8Layer, nn.Linear):
    """Keeps its weight wide, and quantises it in every call. It trains, and has nn.Linear's `state_dict`."""


class FrozenFp8Linear(FrozenLayer, Fp8Linear):
    """Holds its weight only in FP8, and does not train it. `weight` and the `state_dict` give it dequantised."""


@functools.cache
def fp8_class(wide: type, frozen: bool) -> type:
    """The FP8 form of nn.Linear, of Conv1D, or of a subclass of either. It is still a `wide`."""
    is_linear = issubclass(wide, nn.Linear)
    first = (Fp8Linear, FrozenFp8Linear)[frozen] if is_linear else (Fp8Layer, FrozenLayer)[frozen]
    if issubclass(wide, first):
        return wide
    if issubclass(first, wide):
        return first
    wide = vars(wide).get("wide_class", wide)

    def reduce(layer: nn.Module, protocol: int) -> tuple[object, ...]:
        """Pickle can't find a class that is made at run time."""
        return _new_layer, (wide, frozen), layer.__getstate__()

    members = {"__module__": __name__, "__reduce_ex__": reduce, "wide_class": wide}
    if not is_linear:
        members |= {"transposed": True, "__repr__": nn.Module.__repr__, "extra_repr": _describe_conv1d}
    return type(f"{'Frozen' if frozen else ''}Fp8{wide.__name__}", (first, wide), members)


def _new_layer(wide: type, frozen: bool) -> object:
    return object.__new__(fp8_class(wide, frozen))


def _describe_conv1d(layer: Any) -> str:
    return f"nf={layer.nf}, nx={layer.nx}, scaling={layer.scaling}"


def _do_nothing(module: nn.Module, arguments: object) -> None:
    pass


def turn_off_fast_paths(module: nn.Module) -> None:
    """PyTorch's encoder would read the layers' weights itself, and so skip FP8 in silence. A hook stops that."""
    if not isinstance(module, nn.TransformerEncoderLayer | nn.TransformerEncoder):
        return
    if not any(isinstance(each, Fp8Layer) for each in module.modules()):
        return
    if isinstance(module, nn.TransformerEncoder):
        module.use_nested_tensor = False
    elif _do_nothing not in module._forward_pre_hooks.values():
        module.register_forward_pre_hook(_do_nothing)
