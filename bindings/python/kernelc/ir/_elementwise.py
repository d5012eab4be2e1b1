"""The element-wise ops of arith and math, under NumPy's names.

Operands broadcast by NumPy's rule, in which a `?` never stands for 1. They must have one element type, which a
Python number takes on. But a complex operand may meet a real one of its parts' type, and a complex number makes a
real operand's result complex.
"""

from collections.abc import Callable, Sequence

import numpy as np

from kernelc._errors import ArgumentError
from kernelc.ir._emitter import types_of
from kernelc.ir._tensors import TensorOps, signless
from kernelc.ir._types import CATEGORIES, Element, Shape, bits_of, element_name, part_element
from kernelc.ir._values import Number, Operand, Value


def _documented(method: Callable[..., Value], name: str, ops: dict[str, str]) -> None:
    method.__name__ = method.__qualname__ = name
    named = {category: f"kc.complex_math {op}" if category == "complex" else op for category, op in ops.items()}
    method.__doc__ = ", ".join(f"`{op}` on {category}" for category, op in named.items()) + "."


def _unary(name: str, **ops: str) -> Callable[["ElementwiseOps", Value], Value]:
    """`ops` has the op for each category of element types that has one, or for complex ones the kind."""

    def method(self: "ElementwiseOps", x: Value) -> Value:
        return self._apply(name, ops, (x,))

    _documented(method, name, ops)
    return method


def _math(name: str, **others: str) -> Callable[["ElementwiseOps", Value], Value]:
    return _unary(name, float=f"math.{name}", **others)


def _class_test(name: str, join: str) -> Callable[["ElementwiseOps", Value], Value]:
    """`join` is the method that gives a complex number's answer from those of its parts."""

    def method(self: "ElementwiseOps", x: Value) -> Value:
        if CATEGORIES[self._check(x).element] != "complex":
            return self._apply(name, {"float": f"math.{name}"}, (x,))
        result: Value = getattr(self, join)(method(self, x.real), method(self, x.imag))
        return result

    _documented(method, name, {"float": f"math.{name}"})
    return method


def _binary(name: str, **ops: str) -> Callable[["ElementwiseOps", Operand, Operand], Value]:
    def method(self: "ElementwiseOps", x: Operand, y: Operand) -> Value:
        return self._apply(name, ops, (x, y))

    _documented(method, name, ops)
    return method


def _integers(op: str) -> dict[str, str]:
    return {"signed": op, "unsigned": op}


def _ordering(name: str, test: str) -> Callable[["ElementwiseOps", Operand, Operand], Value]:
    return _binary(
        name, float=f"arith.cmpf o{test},", signed=f"arith.cmpi s{test},", unsigned=f"arith.cmpi u{test},"
    )


def _is_complex(operand: Operand) -> bool:
    return (
        CATEGORIES[operand.element] == "complex" if isinstance(operand, Value) else bool(np.iscomplexobj(operand))
    )


_PREDICATES = ("arith.cmp", "math.is")


class ElementwiseOps(TensorOps):
    add = _binary("add", float="arith.addf", complex="add", **_integers("arith.addi"))
    subtract = _binary("subtract", float="arith.subf", complex="sub", **_integers("arith.subi"))
    multiply = _binary("multiply", float="arith.mulf", complex="mul", **_integers("arith.muli"))
    divide = _binary("divide", float="arith.divf", complex="div")
    floor_divide = _binary("floor_divide", signed="arith.floordivsi", unsigned="arith.divui")
    trunc_divide = _binary("trunc_divide", signed="arith.divsi", unsigned="arith.divui")
    fmod = _binary("fmod", float="arith.remf", signed="arith.remsi", unsigned="arith.remui")
    maximum = _binary(
        "maximum", float="arith.maximumf", signed="arith.maxsi", unsigned="arith.maxui", bool="arith.ori"
    )
    minimum = _binary(
        "minimum", float="arith.minimumf", signed="arith.minsi", unsigned="arith.minui", bool="arith.andi"
    )
    fmax = _binary("fmax", float="arith.maxnumf")
    fmin = _binary("fmin", float="arith.minnumf")
    copysign = _binary("copysign", float="math.copysign")
    atan2 = _binary("atan2", float="math.atan2")

    bitwise_and = _binary("bitwise_and", **_integers("arith.andi"), bool="arith.andi")
    bitwise_or = _binary("bitwise_or", **_integers("arith.ori"), bool="arith.ori")
    bitwise_xor = _binary("bitwise_xor", **_integers("arith.xori"), bool="arith.xori")
    left_shift = _binary("left_shift", **_integers("arith.shli"))
    right_shift = _binary("right_shift", signed="arith.shrsi", unsigned="arith.shrui")
    bitwise_count = _unary("bitwise_count", **_integers("math.ctpop"))
    leading_zeros = _unary("leading_zeros", **_integers("math.ctlz"))
    trailing_zeros = _unary("trailing_zeros", **_integers("math.cttz"))

    equal = _binary(
        "equal", float="arith.cmpf oeq,", complex="eq", **_integers("arith.cmpi eq,"), bool="arith.cmpi eq,"
    )
    not_equal = _binary(
        "not_equal", float="arith.cmpf une,", complex="ne", **_integers("arith.cmpi ne,"), bool="arith.cmpi ne,"
    )
    less, less_equal = _ordering("less", "lt"), _ordering("less_equal", "le")
    greater, greater_equal = _ordering("greater", "gt"), _ordering("greater_equal", "ge")
    isnan, isinf = _class_test("isnan", "bitwise_or"), _class_test("isinf", "bitwise_or")
    isfinite = _class_test("isfinite", "bitwise_and")

    sqrt, rsqrt, cbrt = _math("sqrt", complex="sqrt"), _math("rsqrt"), _math("cbrt")
    exp, exp2, expm1 = _math("exp", complex="exp"), _math("exp2"), _math("expm1")
    log, log2, log10, log1p = _math("log", complex="log"), _math("log2"), _math("log10"), _math("log1p")
    sin, cos, tan = _math("sin"), _math("cos"), _math("tan")
    asin, acos, atan = _math("asin"), _math("acos"), _math("atan")
    sinh, cosh, tanh = _math("sinh"), _math("cosh"), _math("tanh")
    asinh, acosh, atanh = _math("asinh"), _math("acosh"), _math("atanh")
    erf, erfc = _math("erf"), _math("erfc")
    floor, ceil, trunc = _math("floor"), _math("ceil"), _math("trunc")
    rint = _unary("rint", float="math.roundeven")

    def abs(self, x: Value) -> Value:
        if CATEGORIES[self._check(x).element] in ("unsigned", "bool"):
            return x
        return self._apply("abs", {"float": "math.absf", "signed": "math.absi", "complex": "abs"}, (x,))

    def angle(self, x: Value) -> Value:
        """The argument, from -π to π."""
        return self._apply("angle", {"complex": "angle"}, (self._as_complex(x),))

    def power(self, x: Operand, y: Operand) -> Value:
        """`math.powf` on floats. Complex: multiplied out for a Python integer y, or else it is exp(y log x)."""
        if not any(map(_is_complex, (x, y))):
            return self._apply("power", {"float": "math.powf"}, (x, y))
        if isinstance(x, Value) and isinstance(y, int | np.integer):
            return self._whole_power(x, int(y))
        x, y = self._of_one_element("power", (x, y))
        # The formula would give NaN for 0 to a positive power, or to the power 0.
        general = self.where((x == 0) & (y.real > 0), 0, self.exp(y * self.log(self._as_complex(x))))
        return self.where(y == 0, 1, general)

    def _whole_power(self, x: Value, count: int) -> Value:
        if count < 0:
            return self.divide(1, self._whole_power(x, -count))
        if count < 2:
            return x if count == 1 else self.full(self.sizes(x), 1, x.element)
        half = self._whole_power(x, count // 2)
        return half * half * x if count % 2 else half * half

    def _as_complex(self, x: Value) -> Value:
        if CATEGORIES[self._check(x).element] != "complex" and x.element not in ("f64", "f32"):
            self._fail(f"{x.element} has no complex type; convert it with astype")
        return self.convert(x, f"complex<{part_element(x.element)}>")

    def negative(self, x: Value) -> Value:
        if CATEGORIES[self._check(x).element] in ("float", "complex"):
            return self._apply("negative", {"float": "arith.negf", "complex": "neg"}, (x,))
        return self._apply("negative", _integers("arith.subi"), (0, x))

    def invert(self, x: Value) -> Value:
        """Flips every bit."""
        ones = -1 if CATEGORIES[self._check(x).element] == "signed" else (1 << bits_of(x.element)) - 1
        return self._apply("invert", {**_integers("arith.xori"), "bool": "arith.xori"}, (x, ones))

    def remainder(self, x: Operand, y: Operand) -> Value:
        """`x % y`, which has y's sign. `fmod` has x's."""
        x, y = self._broadcast_together("remainder", self._of_one_element("remainder", (x, y)))
        rest = self.fmod(x, y)
        if CATEGORIES[rest.element] == "unsigned":
            return rest
        rest = self.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)
        return self.copysign(rest, y) if CATEGORIES[rest.element] == "float" else rest

    def fma(self, x: Operand, y: Operand, z: Operand) -> Value:
        """x * y + z, rounded once."""
        return self._apply("fma", {"float": "math.fma"}, (x, y, z))

    def where(self, condition: Value, x: Operand, y: Operand) -> Value:
        """x where the condition holds, and y elsewhere."""
        if self._check(condition).element != "i1":
            self._fail(f"where: the condition must be i1, not {condition.type}")
        values = self._of_one_element("where", (x, y))
        if any(map(_is_complex, values)):
            values = [self._as_complex(value) for value in values]
        condition, x, y = self._broadcast_together("where", [condition, *values])
        types = x.type if condition.type.kind == "scalar" else f"{condition.type}, {x.type}"
        return self._emit(f"arith.select {self._names((condition, x, y))} : {types}", x.type)

    def convert(self, x: Value, element: Element) -> Value:
        """`x.astype(element)`. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
        source, target = self._check(x).element, element_name(element)
        if source == target:
            return x
        if x.type.kind == "sparse" or (target == "index" and x.rank > 0):
            self._fail(f"{x.type} can't be converted to {target}")
        if target == "i1":
            return self.not_equal(x, 0)
        if CATEGORIES[target] == "complex":
            x = x if CATEGORIES[source] == "complex" else self.convert(x, part_element(target))
            return self._complex_math("convert", [x], target)
        if CATEGORIES[source] == "complex":
            self._fail(
                f"{x.type} can't be converted to {target}, which would drop its imaginary parts; take its real"
            )
        if target == "index":
            return self._index(self.convert(x, "i64"))
        if source == "index":
            return self.convert(self._convert_by("index_cast", x, "i64"), target)
        is_signed, widening = CATEGORIES[source] == "signed", bits_of(target) - bits_of(source)
        if CATEGORIES[source] != "float":
            x = self.bitcast(x, signless(source))
            if CATEGORIES[target] == "float":
                return self._convert_by("sitofp" if is_signed else "uitofp", x, target)
            if widening != 0:
                x = self._convert_by(
                    "trunci" if widening < 0 else "extsi" if is_signed else "extui", x, signless(target)
                )
        elif CATEGORIES[target] != "float":
            x = self._convert_by("fptosi" if CATEGORIES[target] == "signed" else "fptoui", x, signless(target))
        elif widening == 0:
            # arith has no cast between two floats of one width, and f32 holds either exactly.
            x = self.convert(self.convert(x, "f32"), target)
        else:
            x = self._convert_by("extf" if widening > 0 else "truncf", x, target)
        return self.bitcast(x, target)

    def _convert_by(self, op: str, x: Value, element: str) -> Value:
        type = x.type.with_element(element)
        return self._emit(f"arith.{op} {x.name} : {x.type} to {type}", type)

    def _complex_math(self, kind: str, values: Sequence[Value], element: str) -> Value:
        type = values[0].type.with_element(element)
        operands = f'{self._names(values)} {{kind = "{kind}"}} : ({types_of(values)})'
        return self._emit(f"kc.complex_math {operands} -> {type}", type)

    def _apply(self, name: str, ops: dict[str, str], operands: Sequence[Operand]) -> Value:
        values = self._of_one_element(name, operands)
        element = next(filter(_is_complex, values), values[0]).element
        op = ops.get(CATEGORIES[element])
        if op is None:
            self._fail(f"{name}: it doesn't take {element}; convert it with astype")
        if CATEGORIES[element] == "unsigned":
            values = [self.bitcast(value, signless(element)) for value in values]
        values = self._broadcast_together(name, values)
        if CATEGORIES[element] == "complex":
            real = part_element(element)
            return self._complex_math(
                op, values, {"eq": "i1", "ne": "i1", "abs": real, "angle": real}.get(op, element)
            )
        type = values[0].type
        text = f"{op} {self._names(values)} : {type}"
        if op.startswith(_PREDICATES):
            return self._emit(text, type.with_element("i1"))
        result = self._emit(text, type)
        return result if element == type.element else self.bitcast(result, element)

    def _of_one_element(self, name: str, operands: Sequence[Operand]) -> list[Value]:
        first = next((operand for operand in operands if isinstance(operand, Value)), None)
        if first is None:
            raise ArgumentError(f"{name}: an operand must be a Value, to give the numbers their type")
        real = part_element(first.element)
        values = []
        for operand in operands:
            if not isinstance(operand, Number):
                value = self._check(operand)
            else:
                value = self.scalar(
                    operand, f"complex<{real}>" if _is_complex(operand) and real in ("f64", "f32") else real
                )
            if part_element(value.element) != real:
                self._fail(f"{name}: the operands are {first.type} and {value.type}; convert one with astype")
            if value.type.kind == "sparse":
                self._fail(f"{name}: it doesn't take {value.type}; use values and with_values")
            values.append(value)
        return values

    def _broadcast_together(self, name: str, values: list[Value]) -> list[Value]:
        first = values[0].type
        if all(value.type.shape == first.shape and value.type.kind == first.kind for value in values):
            return values
        if any(value.element == "index" for value in values):
            self._fail(f"{name}: only a scalar can be an index; convert it with astype")
        rank = max(value.rank for value in values)
        shapes = [(1,) * (rank - value.rank) + value.shape for value in values]
        shape = tuple(self._common_size(name, values, sizes) for sizes in zip(*shapes, strict=True))

        def is_whole(value: Value) -> bool:
            return value.rank == rank and all(
                own != 1 or size == 1 for own, size in zip(value.shape, shape, strict=True)
            )

        values = [self._as_tensor(value) for value in values]
        like = next((self.cast(value, shape) for value in values if is_whole(value)), None)
        target = like if like is not None else [self._axis_size(values, axis - rank, shape) for axis in range(rank)]
        return [self.cast(value, shape) if is_whole(value) else self.broadcast(value, target) for value in values]

    def _common_size(self, name: str, values: Sequence[Value], sizes: Sequence[int | None]) -> int | None:
        static = {size for size in sizes if size is not None and size != 1}
        if len(static) > 1:
            self._fail(f"{name}: {' and '.join(str(value.type) for value in values)} can't be broadcast together")
        return static.pop() if static else None if None in sizes else 1

    def _axis_size(self, values: Sequence[Value], from_end: int, shape: Shape) -> Value | int:
        if (size := shape[from_end]) is not None:
            return size
        return self.dim(
            next(each for each in values if each.rank >= -from_end and each.shape[from_end] is None), from_end
        )
