"""Loads FP8 data and scales into layers that a frozen model keeps wide, such as its output head."""

import functools
from typing import Any

from torch import nn

from kernelc.torch._modules import FP8_BUFFERS
from kernelc.torch._quantized import dequantize_weight, scales_shape


def _expand(scaling: str, model: nn.Module, state: dict[str, Any], prefix: str, *others: object) -> None:
    parameters = {prefix + name: each for name, each in model.named_parameters(remove_duplicate=False)}
    stored = {weight: state[name] for name, weight in parameters.items() if name in state}
    for name, weight in parameters.items():
        data, scales = (name.removesuffix("weight") + buffer for buffer in FP8_BUFFERS)
        if data in state and scales in state and state[scales].shape == scales_shape(weight.shape, scaling):
            wide = dequantize_weight(state.pop(data), state.pop(scales), scaling, weight.dtype)
            # A head that is tied to an embedding must not overwrite it with rounded values.
            state[name] = stored.get(weight, wide)


def accept_fp8_weights(model: nn.Module, scaling: str) -> None:
    model.register_load_state_dict_pre_hook(functools.partial(_expand, scaling))
