"""Activation functions. PyTorch's own decompositions serve for the rarer ones."""

import math

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Number, Tensor, aten, lowers
from kernelc.torch._aten._pointwise import clamp, formula


@lowers(aten.relu.default)
def relu(g: Call, x: Tensor) -> ir.Value:
    return g.b.maximum(x.value, 0)


@lowers(aten.hardtanh.default)
def hardtanh(g: Call, x: Tensor, min_val: Number = -1, max_val: Number = 1) -> ir.Value:
    return clamp(g, x, min_val, max_val)


@formula(aten.sigmoid.default)
def sigmoid(b: ir.Builder, x: ir.Value) -> ir.Value:
    return 1 / (1 + b.exp(-x))


@formula(aten.silu.default)
def silu(b: ir.Builder, x: ir.Value) -> ir.Value:
    return x / (1 + b.exp(-x))


@formula(aten.gelu.default)
def gelu(b: ir.Builder, x: ir.Value, approximate: str = "none") -> ir.Value:
    if approximate == "tanh":
        return x * 0.5 * (1 + b.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))
    return x * 0.5 * (1 + b.erf(x * math.sqrt(0.5)))


@formula(aten.leaky_relu.default)
def leaky_relu(b: ir.Builder, x: ir.Value, negative_slope: ir.Operand = 0.01) -> ir.Value:
    return b.where(x > 0, x, x * negative_slope)


@formula(aten.elu.default)
def elu(
    b: ir.Builder, x: ir.Value, alpha: ir.Operand = 1, scale: ir.Operand = 1, input_scale: ir.Operand = 1
) -> ir.Value:
    return b.where(x > 0, x, b.expm1(x * input_scale) * alpha) * scale


@formula(aten.softplus.default)
def softplus(b: ir.Builder, x: ir.Value, beta: ir.Operand = 1, threshold: ir.Operand = 20) -> ir.Value:
    return b.where(x * beta > threshold, x, b.log1p(b.exp(x * beta)) / beta)


@formula(aten.hardsigmoid.default)
def hardsigmoid(b: ir.Builder, x: ir.Value) -> ir.Value:
    return b.minimum(b.maximum(x + 3, 0), 6) / 6


@formula(aten.hardswish.default)
def hardswish(b: ir.Builder, x: ir.Value) -> ir.Value:
    return x * b.minimum(b.maximum(x + 3, 0), 6) / 6
