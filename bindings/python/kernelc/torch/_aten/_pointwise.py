"""Arithmetic, comparisons, logic and elementary functions.

PyTorch has already promoted the types: the node's result says in which type to work. Floats of 16 bits are computed
in f32 and rounded once. The IR's own 16-bit instructions do just that, so an op of one instruction is not widened.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from kernelc import ir
from kernelc.torch._aten._lowering import SYMBOLIC, Call, Number, Tensor, Unsupported, aten, element, lowers, prims
from kernelc.torch._aten._operands import filled, is_integral, is_number, operand, widened, working_type

Formula = Callable[..., ir.Value]


def formula(*overloads: Any) -> Callable[[Formula], Formula]:
    """Registers a function of the builder and the op's arguments, which come in the result's working type."""

    def register(function: Formula) -> Formula:
        @lowers(*overloads)
        def lowering(g: Call, *arguments: Any, **named: Any) -> ir.Value:
            def prepared(x: Any) -> Any:
                return x if x is None or isinstance(x, str) else _working(g, x)

            return function(g.b, *map(prepared, arguments), **{name: prepared(x) for name, x in named.items()})

        return function

    return register


def _working(g: Call, x: Tensor | Number) -> ir.Value:
    """A number or a tensor of rank 0 is not rounded to a 16-bit result's type first."""
    dtype = g.result.dtype
    if dtype != torch.bool and not (isinstance(x, Tensor) and x.rank > 0):
        return operand(g, x, working_type(dtype))
    return widened(x, dtype) if isinstance(x, Tensor) else operand(g, x, dtype).astype("i8")


def _arithmetic_operands(g: Call, *operands: Tensor | Number) -> list[ir.Value]:
    dtype = g.result.dtype
    if dtype != torch.bool and all(isinstance(x, Tensor) and x.dtype == dtype for x in operands):
        return [x.value for x in operands]
    return [_working(g, x) for x in operands]


def _instruction(method: str, *overloads: Any, on_integers: bool = True) -> None:
    """Registers an op that is one method of the builder, with every operand rounded to the result's type."""

    @lowers(*overloads)
    def lowering(g: Call, *operands: Tensor | Number) -> ir.Value:
        values = [operand(g, x, g.result.dtype) for x in operands]
        if not on_integers and is_integral(g.result.dtype):
            return values[0]
        result: ir.Value = getattr(g.b, method)(*values)
        return result


for _name in (
    *("sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "atan2"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("maximum", "minimum"),
):
    _instruction(_name, getattr(aten, _name).default)
for _name in ("floor", "ceil", "trunc"):
    _instruction(_name, getattr(aten, _name).default, on_integers=False)
_instruction("rint", aten.round.default, on_integers=False)
_instruction("negative", aten.neg.default, aten._neg_view.default)
_instruction("fmod", aten.fmod.Tensor, aten.fmod.Scalar)
_instruction("copysign", aten.copysign.Tensor, aten.copysign.Scalar)
_instruction("maximum", aten.clamp_min.default, aten.clamp_min.Tensor)
_instruction("minimum", aten.clamp_max.default, aten.clamp_max.Tensor)
_instruction("invert", aten.bitwise_not.default)
for _method, _packet in {
    "bitwise_and": aten.bitwise_and,
    "bitwise_or": aten.bitwise_or,
    "bitwise_xor": aten.bitwise_xor,
    "left_shift": aten.bitwise_left_shift,
    "right_shift": aten.bitwise_right_shift,
}.items():
    _number = _packet.Tensor_Scalar if _method.endswith("shift") else _packet.Scalar
    _instruction(_method, _packet.Tensor, _packet.Scalar_Tensor, _number)
_instruction("left_shift", aten.__lshift__.Tensor, aten.__lshift__.Scalar)
_instruction("right_shift", aten.__rshift__.Tensor, aten.__rshift__.Scalar)
_instruction("bitwise_and", aten.logical_and.default)
_instruction("bitwise_or", aten.logical_or.default)
_instruction("bitwise_xor", aten.logical_xor.default)
_instruction("invert", aten.logical_not.default)


# ---- Arithmetic ----


def _terms(g: Call, x: Tensor | Number, y: Tensor | Number, alpha: Number) -> list[ir.Value]:
    if is_number(alpha, 1):
        return _arithmetic_operands(g, x, y)
    return [_working(g, x), _working(g, y) * _working(g, alpha)]


@lowers(aten.add.Tensor, aten.add.Scalar)
def add(g: Call, x: Tensor, y: Tensor | Number, alpha: Number = 1) -> ir.Value:
    return g.b.add(*_terms(g, x, y, alpha))


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def sub(g: Call, x: Tensor | Number, y: Tensor | Number, alpha: Number = 1) -> ir.Value:
    return g.b.subtract(*_terms(g, x, y, alpha))


@lowers(aten.rsub.Tensor, aten.rsub.Scalar)
def rsub(g: Call, x: Tensor, y: Tensor | Number, alpha: Number = 1) -> ir.Value:
    return sub(g, y, x, alpha)


@lowers(aten.mul.Tensor, aten.mul.Scalar)
def mul(g: Call, x: Tensor, y: Tensor | Number) -> ir.Value:
    if g.result.dtype == torch.bool:
        return operand(g, x, torch.bool) & operand(g, y, torch.bool)
    return g.b.multiply(*_arithmetic_operands(g, x, y))


@lowers(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode, aten.true_divide.Tensor)
def div(g: Call, x: Tensor, y: Tensor | Number, rounding_mode: str | None = None) -> ir.Value:
    if rounding_mode == "floor":
        return floor_divide(g, x, y)
    operands = _arithmetic_operands(g, x, y)
    if is_integral(g.result.dtype):
        return g.b.trunc_divide(*operands)
    quotient = g.b.divide(*operands)
    return g.b.trunc(quotient) if rounding_mode else quotient


def _has_wrong_sign(rest: ir.Value, divisor: ir.Value) -> ir.Value:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@lowers(aten.floor_divide.default, aten.floor_divide.Scalar)
def floor_divide(g: Call, dividend: Tensor, divisor: Tensor | Number) -> ir.Value:
    b, x, y = g.b, _working(g, dividend), _working(g, divisor)
    if is_integral(g.result.dtype):
        return x // y
    # Python's rule. floor(x / y) would be one too large where the quotient rounds up to a whole number.
    rest = b.fmod(x, y)
    near = (x - rest) / y
    near = b.where(_has_wrong_sign(rest, y), near - 1, near)
    whole = b.floor(near)
    return b.where(y == 0, x / y, b.copysign(b.where(near - whole > 0.5, whole + 1, whole), x / y))


@lowers(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor)
def remainder(g: Call, dividend: Tensor | Number, divisor: Tensor | Number) -> ir.Value:
    x, y = (operand(g, each, g.result.dtype) for each in (dividend, divisor))
    rest = g.b.fmod(x, y)
    return g.b.where(_has_wrong_sign(rest, y), rest + y, rest)


@lowers(aten.abs.default)
def absolute(g: Call, x: Tensor) -> ir.Value:
    return abs(x.value)


@formula(aten.reciprocal.default)
def reciprocal(b: ir.Builder, x: ir.Value) -> ir.Value:
    return 1 / x


@formula(aten.sign.default)
def sign(b: ir.Builder, x: ir.Value) -> ir.Value:
    return (x > 0).astype(x.element) - (x < 0).astype(x.element)


@formula(aten.hypot.default)
def hypot(b: ir.Builder, x: ir.Value, y: ir.Value) -> ir.Value:
    return abs(b.complex(*_of_one_shape(b, x, y)))


def _of_one_shape(b: ir.Builder, x: ir.Value, y: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Broadcasts the two against each other. Nothing is computed, since only the sum's shape is used."""
    if x.type == y.type:
        return x, y
    like = x + y
    return b.broadcast(x, like), b.broadcast(y, like)


@lowers(aten.round.decimals)
def round_to_decimals(g: Call, x: Tensor, decimals: int = 0) -> ir.Value:
    value, scale = widened(x), 10.0 ** abs(decimals)
    return g.b.rint(value * scale) / scale if decimals >= 0 else g.b.rint(value / scale) * scale


def _whole_power(x: ir.Value, count: int) -> ir.Value:
    if count == 1:
        return x
    half = _whole_power(x, count // 2)
    return half * half * x if count % 2 else half * half


@lowers(aten.pow.Tensor_Scalar)
def power_by_number(g: Call, x: Tensor, exponent: Number) -> ir.Value:
    dtype = g.result.dtype
    if isinstance(exponent, SYMBOLIC):
        return power(g, x, exponent)
    if exponent == 0:
        return filled(g, x.shape, 1, dtype)
    value = widened(x, dtype)
    if is_integral(dtype):
        if exponent < 0:
            raise Unsupported("an integer has no negative powers")
        return _whole_power(value, int(exponent))
    # These are PyTorch's own special cases. They differ from pow at -0 and at minus infinity.
    if exponent in (1, 2, 3):
        return _whole_power(value, int(exponent.real))
    if exponent in (-1, -2):
        return 1 / _whole_power(value, -int(exponent.real))
    if exponent == 0.5:
        return g.b.sqrt(value)
    if exponent == -0.5 and not dtype.is_complex:
        return g.b.rsqrt(value)
    return power(g, x, exponent)


@lowers(aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(g: Call, base: Tensor | Number, exponent: Tensor | Number) -> ir.Value:
    b, dtype = g.b, g.result.dtype
    if not is_integral(dtype):
        return b.power(operand(g, base, dtype), operand(g, exponent, dtype))
    x, count = (filled(g, g.result.shape, each, dtype) for each in (base, exponent))
    if is_number(base, 2):
        return 1 << count

    def one_bit(_: ir.Value, state: tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
        product, square, bits = state
        return b.where(bits & 1 != 0, product * square, product), square * square, bits >> 1

    start: tuple[ir.Value, ...] = (filled(g, g.result.shape, 1, dtype), x, count)
    product = b.for_loop(8 * dtype.itemsize, one_bit, start)[0]
    return b.where((count < 0) & (abs(x) != 1), 0, product)


# ---- Comparisons and choices ----


def _comparison(method: str, packet: Any) -> None:
    @lowers(packet.Tensor, packet.Scalar)
    def lowering(g: Call, x: Tensor, y: Tensor | Number) -> ir.Value:
        dtype = torch.result_type(x.fake, y.fake if isinstance(y, Tensor) else _example(y))
        values = [operand(g, each, dtype) for each in (x, y)]
        if dtype == torch.bool and "equal" not in (method, method.removeprefix("not_")):
            values = [value.astype("i8") for value in values]
        result: ir.Value = getattr(g.b, method)(*values)
        return result


def _example(number: Number) -> Number:
    """A Python number that is promoted as this one is."""
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(number), number)


_comparison("equal", aten.eq)
_comparison("not_equal", aten.ne)
_comparison("less", aten.lt)
_comparison("less_equal", aten.le)
_comparison("greater", aten.gt)
_comparison("greater_equal", aten.ge)


@lowers(aten.isnan.default)
def isnan(g: Call, x: Tensor) -> ir.Value:
    return filled(g, x.shape, False, torch.bool) if is_integral(x.dtype) else g.b.isnan(x.value)


@lowers(aten.isinf.default)
def isinf(g: Call, x: Tensor) -> ir.Value:
    return filled(g, x.shape, False, torch.bool) if is_integral(x.dtype) else g.b.isinf(x.value)


@lowers(aten.signbit.default)
def signbit(g: Call, x: Tensor) -> ir.Value:
    return (widened(x) if is_integral(x.dtype) else g.b.bitcast(x.value, f"i{8 * x.dtype.itemsize}")) < 0


@lowers(aten.where.self)
def where(g: Call, condition: Tensor, x: Tensor | Number, y: Tensor | Number) -> ir.Value:
    dtype = g.result.dtype
    return g.b.where(operand(g, condition, torch.bool), operand(g, x, dtype), operand(g, y, dtype))


@lowers(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def masked_fill(g: Call, x: Tensor, mask: Tensor, value: Tensor | Number) -> ir.Value:
    return where(g, mask, value, x)


@lowers(aten.clamp.default, aten.clamp.Tensor)
def clamp(g: Call, x: Tensor, min: Tensor | Number = None, max: Tensor | Number = None) -> ir.Value:
    dtype = g.result.dtype
    value = operand(g, x, dtype)
    for bound, method in ((min, g.b.maximum), (max, g.b.minimum)):
        if isinstance(bound, int) and is_integral(dtype) and dtype != torch.bool:
            limits = torch.iinfo(dtype)
            if not limits.min <= bound <= limits.max:
                raise Unsupported(f"{bound} is not a value of {dtype}")
        if bound is not None:
            value = method(value, operand(g, bound, dtype))
    return value


def _extreme_of_numbers(g: Call, x: Tensor, y: Tensor, *, of_floats: str, of_integers: str) -> ir.Value:
    dtype = g.result.dtype
    method = getattr(g.b, of_integers if is_integral(dtype) else of_floats)
    result: ir.Value = method(operand(g, x, dtype), operand(g, y, dtype))
    return result


lowers(aten.fmax.default)(functools.partial(_extreme_of_numbers, of_floats="fmax", of_integers="maximum"))
lowers(aten.fmin.default)(functools.partial(_extreme_of_numbers, of_floats="fmin", of_integers="minimum"))


# ---- Conversions and complex numbers ----


@lowers(aten._to_copy.default, prims.convert_element_type.default)
def to_dtype(g: Call, x: Tensor, *_: Any, **__: Any) -> ir.Value:
    return operand(g, x, g.result.dtype)


@lowers(aten.complex.default)
def from_parts(g: Call, real: Tensor, imag: Tensor) -> ir.Value:
    return g.b.complex(*_of_one_shape(g.b, real.value, imag.value))


@lowers(aten.polar.default)
def polar(g: Call, radius: Tensor, angle: Tensor) -> ir.Value:
    return g.b.complex(radius.value * g.b.cos(angle.value), radius.value * g.b.sin(angle.value))


@lowers(aten._conj.default, aten._conj_physical.default)
def conjugate(g: Call, x: Tensor) -> ir.Value:
    return x.value.conj()


@lowers(aten.angle.default)
def angle(g: Call, x: Tensor) -> ir.Value:
    if x.dtype.is_complex:
        return g.b.angle(x.value)
    value = operand(g, x, g.result.dtype)
    return g.b.where(g.b.isnan(value), value, (value < 0).astype(element(g.result.dtype)) * math.pi)
