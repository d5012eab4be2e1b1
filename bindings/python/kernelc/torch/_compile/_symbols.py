"""Works out PyTorch's symbolic numbers, which are SymPy expressions: in a program, and in Python."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

from kernelc import ir
from kernelc.torch._aten._lowering import SYMBOLIC, Number, Unsupported


def expression_of(number: Number) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def symbols_of(expressions: Sequence[Any]) -> list[Any]:
    return sorted({symbol for each in expressions for symbol in each.free_symbols}, key=str)


def python_function(symbols: Sequence[Any], expressions: Sequence[Any]) -> Callable[..., tuple[Any, ...]]:
    """From the symbols' values to the expressions'."""
    printer = PythonPrinter()
    body = "".join(f"{printer.doprint(each)}, " for each in expressions)
    function: Callable[..., Any] = eval(
        f"lambda {', '.join(map(str, symbols))}: ({body})", {"math": math, "torch": torch}
    )
    return function


def _real(x: ir.Value) -> ir.Value:
    return x.astype("f64")


def _folded(combine: Callable[[ir.Value, ir.Value], ir.Value]) -> Callable[..., ir.Value]:
    def apply(*terms: ir.Value) -> ir.Value:
        is_real = any(term.element == "f64" for term in terms)
        return functools.reduce(combine, map(_real, terms) if is_real else terms)

    return apply


def _functions(b: ir.Builder) -> dict[str, Callable[..., ir.Value]]:
    """By the name of the expression's class."""

    def whole(rounded: Callable[[ir.Value], ir.Value]) -> Callable[[ir.Value], ir.Value]:
        return lambda x: x if x.element == "index" else rounded(x).astype("index")

    folded: dict[str, Callable[[ir.Value, ir.Value], ir.Value]] = {
        **{"Add": b.add, "Mul": b.multiply, "Max": b.maximum, "Min": b.minimum},
        **{"Mod": b.remainder, "PythonMod": b.remainder, "FloorDiv": b.floor_divide, "CleanDiv": b.floor_divide},
        **{"Equality": b.equal, "Unequality": b.not_equal, "And": b.bitwise_and, "Or": b.bitwise_or},
        **{"StrictLessThan": b.less, "LessThan": b.less_equal},
        **{"StrictGreaterThan": b.greater, "GreaterThan": b.greater_equal},
    }
    return {
        **{name: _folded(combine) for name, combine in folded.items()},
        **{name: lambda x, y: _real(x) / _real(y) for name in ("IntTrueDiv", "FloatTrueDiv")},
        **{"FloorToInt": whole(b.floor), "CeilToInt": whole(b.ceil), "floor": whole(b.floor)},
        **{"TruncToInt": whole(b.trunc), "RoundToInt": whole(b.rint), "ceiling": whole(b.ceil)},
        **{"ToFloat": _real, "Identity": lambda x: x, "Not": operator.invert, "Abs": b.abs, "Where": b.where},
        "FloatPow": lambda x, y: _real(x) ** _real(y),
        "OpaqueUnaryFn_sqrt": lambda x: b.sqrt(_real(x)),
    }


def _ratio(real: Any) -> tuple[Any, Any] | None:
    """Two integers of which it is the quotient. A factor such as 0.1 has none, since its products round."""
    if type(real).__name__ == "IntTrueDiv":
        return real.args[0], real.args[1]
    factor, rest = real.as_coeff_Mul()
    top, bottom = float(factor).as_integer_ratio()
    if type(rest).__name__ != "ToFloat" or max(abs(top), bottom) > 1 << 16:
        return None
    return top * rest.args[0], sympy.Integer(bottom)


class Symbols:
    """A symbol is the size of an argument where it can be, so that passes see which sizes are the same.

    `outside` gives the value of any other expression that can't be worked out, or raises Unsupported.
    """

    def __init__(self, b: ir.Builder, outside: Callable[[Any], ir.Value]) -> None:
        self._b = b
        self._outside = outside
        self._functions = _functions(b)
        self._axes: dict[Any, tuple[ir.Value, int]] = {}
        self._values: dict[Any, ir.Value] = {}

    def learn(self, argument: ir.Value, fake: torch.Tensor) -> None:
        for axis, size in enumerate(fake.shape):
            if argument.shape[axis] is None:
                self._axes.setdefault(expression_of(size), (argument, axis))

    def define(self, expression: Any, value: ir.Value) -> None:
        self._values[expression] = value

    def evaluate(self, number: Number) -> ir.Value:
        return self.value_of(expression_of(number))

    def value_of(self, expression: Any) -> ir.Value:
        if expression not in self._values:
            axis = self._axes.get(expression)
            self._values[expression] = self._b.dim(*axis) if axis else self.work_out(expression)
        return self._values[expression]

    def work_out(self, expression: Any) -> ir.Value:
        """From its parts, even if an argument has that size."""
        b = self._b
        if expression in (sympy.true, sympy.false):
            return b.scalar(bool(expression), "i1")
        if expression.is_Integer:
            return b.scalar(int(expression), "index")
        if expression.is_Number:
            return b.scalar(float(expression), "f64")
        if expression.is_Symbol:
            return self._solved(expression)
        # The host works out only integers for a program's sizes, so one that comes of real arithmetic is passed in.
        if expression.is_integer and not all(each.is_integer or each.is_Boolean for each in expression.args):
            try:
                return self._outside(expression)
            except Unsupported:
                if (whole := self._rounded_ratio(expression)) is not None:
                    return whole
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return functools.reduce(operator.mul, [self.value_of(expression.base)] * int(expression.exp))
        function = self._functions.get(type(expression).__name__)
        return function(*map(self.value_of, expression.args)) if function else self._outside(expression)

    def _rounded_ratio(self, expression: Any) -> ir.Value | None:
        """Such as `math.ceil(n / 7)` or `int(n * 0.5)`, in integers."""
        rounding = type(expression).__name__
        if rounding not in ("FloorToInt", "CeilToInt", "TruncToInt") or not (ratio := _ratio(expression.args[0])):
            return None
        top, bottom = map(self.value_of, ratio)
        if rounding == "TruncToInt":
            return self._b.trunc_divide(top, bottom)
        return top // bottom if rounding == "FloorToInt" else 0 - (0 - top) // bottom

    def _solved(self, symbol: Any) -> ir.Value:
        """An axis may be declared as 2 * n + 1, with no axis of n."""
        for size in self._axes:
            rest, multiple = size.as_coeff_Add()
            factor, variable = multiple.as_coeff_Mul()
            if variable == symbol and factor.is_Integer:
                return (self.value_of(size) - int(rest)) // int(factor)
        return self._outside(symbol)
