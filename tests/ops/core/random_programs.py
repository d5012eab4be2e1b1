"""Draws a program over the core ops, together with its arguments and what NumPy makes of them.

Each value that another op may read is exact, so results are compared bit for bit. For that, the terms of float sums
are small integers, and 0.0 is added where the sign of a zero is left open. Only the last result may be inexact.
"""

import contextlib
import math
import operator
from dataclasses import dataclass

import exact_numpy
import ml_dtypes
import numpy as np
from exact_numpy import FLOATS, INTEGERS, WIDE_FLOATS, converted, working
from runner import DTYPES

from kernelc import ir

NUMBERS = (*FLOATS, *INTEGERS)
COMPUTED = (*NUMBERS, "i1")
SIZES = (0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 7, 8, 16, 33, 70, 300)
MOST_ELEMENTS = 6000
MOST_AXES = 5
SPECIAL_FLOATS = (0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 3e38)

FLOAT_UNARY = {"negative": np.negative, "abs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "rint": np.rint}
INTEGER_UNARY = {"negative": np.negative, "abs": np.abs, "invert": np.invert}
ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
LOGIC = {"bitwise_and": np.bitwise_and, "bitwise_or": np.bitwise_or, "bitwise_xor": np.bitwise_xor}
FLOAT_BINARY = ARITHMETIC | {"divide": np.divide, "maximum": exact_numpy.maximum, "minimum": exact_numpy.minimum}
INTEGER_BINARY = ARITHMETIC | LOGIC
INTEGER_BINARY |= {
    name: getattr(np, name) for name in ("maximum", "minimum", "floor_divide", "left_shift", "right_shift")
}
COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
UFUNCS = {"sum": np.add, "add": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@dataclass(eq=False)
class Node:
    value: ir.Value
    array: np.ndarray

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    @property
    def element(self):
        return self.value.element


@dataclass
class Result:
    node: Node
    alias: Node | None = None
    # The error that each element may have. None asks for the same bits.
    bound: np.ndarray | None = None


class Unfit(Exception):
    """The op doesn't suit the operands that were drawn for it."""


def require(condition):
    if not condition:
        raise Unfit


def stable_order(array, axis, descending):
    if not descending:
        return np.argsort(working(array), axis, kind="stable")
    return np.flip(array.shape[axis] - 1 - stable_order(np.flip(array, axis), axis, False), axis)


def along(axis, key):
    return (slice(None),) * axis + (key,)


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def scattered(kind, x, key, updates):
    result = working(x).copy()
    updates = np.broadcast_to(working(updates), result[key].shape)
    if kind == "set":
        # NumPy doesn't promise that the last of several updates wins.
        places = np.arange(result.size).reshape(result.shape)[key]
        for place, update in zip(places.ravel(), updates.ravel(), strict=True):
            result.flat[place] = update
    else:
        UFUNCS[kind].at(result, key, updates)
    return result


class RandomProgram:
    def __init__(self, seed, length):
        self.rng = np.random.default_rng(seed)
        self.b = ir.Builder(locations=False)
        self.dynamic_share = self.pick((0.0, 0.5, 0.5, 1.0))
        self.arguments = []
        self.pool = []
        # How to compute each node of the current region again, for the next turn of a loop.
        self.tape = []
        self.depth = 0
        self.used = set()
        with np.errstate(all="ignore"):
            self.pool.append(self.argument(self.any_shape(), self.pick(tuple(DTYPES))))
            self.add_ops(length)
            self.results = self.choose_results()
        for result in self.results:
            self.b.result(result.node.value, alias=result.alias and result.alias.value)

    # ---- Drawing ----

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.rng.random() < share)

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def any_shape(self, rank=None):
        while True:
            shape = tuple(
                self.pick(SIZES) for _ in range(self.pick((0, 1, 2, 2, 2, 3, 3, 4)) if rank is None else rank)
            )
            if math.prod(max(size, 1) for size in shape) <= MOST_ELEMENTS // 2:
                return shape

    def any_axis(self, x):
        require(x.rank > 0)
        return self.between(0, x.rank - 1)

    def some_axes(self, x):
        require(x.rank > 0)
        return [int(axis) for axis in self.rng.permutation(x.rank)[: self.between(1, x.rank)]]

    def spelled(self, axis, x):
        return axis - x.rank if self.chance(0.3) else axis

    def data(self, shape, element):
        if element == "i1":
            return np.asarray(self.rng.random(shape) < 0.5)
        if element == "f8E8M0FNU":
            return np.asarray(self.rng.integers(110, 140, shape), np.uint8).view(DTYPES[element])
        if element in INTEGERS:
            limits = np.iinfo(DTYPES[element])
            least, most = (limits.min, limits.max) if self.chance(0.3) else (max(limits.min, -9), 9)
            return np.asarray(self.rng.integers(least, most, shape, DTYPES[element], endpoint=True))
        values = self.rng.standard_normal(shape) * 4
        if self.chance(0.3):
            values = np.where(self.rng.random(shape) < 0.2, self.rng.choice(SPECIAL_FLOATS, shape), np.rint(values))
        return converted(values, element)

    def declared(self, shape):
        return [None if self.chance(self.dynamic_share) else size for size in shape]

    def argument(self, shape, element, declared=None):
        array = self.data(shape, element)
        type = ir.tensor(self.declared(shape) if declared is None else declared, element)
        self.arguments.append(Node(self.b.argument(f"a{len(self.arguments)}", type), array))
        return self.arguments[-1]

    def size(self, number):
        """As a literal, the size of a tensor, or an argument."""
        if not self.chance(self.dynamic_share):
            return number
        owners = [(x, axis) for x in self.pool for axis, size in enumerate(x.shape) if size == number]
        if owners and self.chance(0.7):
            x, axis = self.pick(owners)
            return self.b.dim(x.value, axis)
        self.arguments.append(Node(self.b.argument(f"a{len(self.arguments)}", ir.index), np.array(number)))
        return self.arguments[-1].value

    def sizes(self, shape):
        require(len(shape) <= MOST_AXES and math.prod(max(size, 1) for size in shape) <= MOST_ELEMENTS)
        return [self.size(size) for size in shape]

    def operand(self, elements=tuple(DTYPES)):
        """Mostly a recent value, so that chains grow long."""
        x = self.pool[max(len(self.pool) - int(self.rng.geometric(0.55)), 0)]
        return (
            x
            if x.element in elements
            else self.as_type(x, self.pick([each for each in elements if each in COMPUTED]))
        )

    def of_shape(self, shape, element):
        matches = [
            x for x in self.pool if x.shape == tuple(shape) and (element in COMPUTED or x.element == element)
        ]
        require(math.prod(shape) <= MOST_ELEMENTS and len(shape) <= MOST_AXES)
        if matches and self.chance(0.75):
            return self.as_type(self.pick(matches), element)
        if self.chance(0.15):
            array = self.data(shape, element)
            return self.node(self.b.constant(array), lambda: array)
        return self.argument(shape, element)

    def partner(self, shape, element):
        """A value that broadcasts to the shape."""
        if self.chance(0.6):
            return self.of_shape(shape, element)
        shape = [self.pick((1, size, size)) for size in shape[self.between(0, len(shape)) :]]
        x = self.of_shape(shape, element)
        return self.node(self.b.cast(x.value, [1 if size == 1 else None for size in shape]), lambda x: x, x)

    def indices(self, shape, limit):
        require(limit > 0 or 0 in shape)
        x, limit = self.of_shape(shape, self.pick(("i32", "i64"))), max(limit, 1)
        return self.node(x.value % limit, lambda x: x % limit, x)

    # ---- Recording ----

    def node(self, value, compute, *operands):
        """`compute` gives its array from the operands'. Its result is converted to the value's element type."""

        def evaluate():
            array = np.asarray(compute(*(each.array for each in operands)))
            return array if array.dtype == DTYPES[value.element] else converted(array, value.element)

        made = Node(value, evaluate())
        assert value.rank == made.rank, (value, made.shape)
        assert all(size in (None, real) for size, real in zip(value.shape, made.shape, strict=True)), (
            value,
            made.shape,
        )
        self.tape.append((made, evaluate))
        self.used.update(operands)
        return made

    def computed(self, value, compute, *operands):
        return self.node(value, lambda *arrays: compute(*map(working, arrays)), *operands)

    def as_type(self, x, element):
        return x if x.element == element else self.node(x.value.astype(element), lambda x: converted(x, element), x)

    def summable(self, x, kind="sum"):
        """Floats become integers so small that their sums and products are exact in any order."""
        if x.element not in FLOATS:
            return x
        whole, count = self.as_type(x, "i32"), 3 if kind == "prod" else 7
        return self.as_type(
            self.node(whole.value % count - count // 2, lambda x: x % count - count // 2, whole), x.element
        )

    def without_minus_zero(self, x):
        return self.computed(x.value + 0.0, lambda x: x + x.dtype.type(0), x) if x.element in FLOATS else x

    def add_ops(self, count):
        ops = [name for name in dir(self) if name.startswith("op_")] + ["op_binary", "op_subscript"] * 3
        while count > 0:
            with contextlib.suppress(Unfit):
                made = getattr(self, self.pick(ops))()
                require(made.array.size <= MOST_ELEMENTS and made.rank <= MOST_AXES)
                self.pool.append(made)
                count -= 1

    def choose_results(self):
        results = [Result(x) for x in self.pool[1:] if x not in self.used or self.chance(0.1)]
        tensors = [x for x in self.arguments if x.value.type.kind == "tensor"]
        for argument in tensors:
            if not self.chance(1 / len(tensors)):
                continue
            likes = [x for x in self.pool if (x.shape, x.element) == (argument.shape, argument.element)]
            with contextlib.suppress(Unfit):
                results.append(
                    Result(self.pick(likes) if likes and self.chance() else self.changed(argument), argument)
                )
        with contextlib.suppress(Unfit):
            require(self.chance(0.3))
            results.append(self.inexact())
        return results or [Result(self.pool[-1])]

    def changed(self, x):
        """A value of x's shape and element type that depends on it."""
        ops = [
            self.op_update,
            self.op_flip,
            self.op_roll,
            self.op_scatter,
            self.op_scatter_elements,
            self.op_insert_at,
        ]
        with contextlib.suppress(Unfit):
            require(self.chance() or x.element not in COMPUTED)
            return self.pick(ops)(x)
        return self.op_binary(x) if x.element in COMPUTED else x

    def inexact(self):
        x = self.operand(("f64", "f32"))
        x = self.computed(self.b.where(abs(x.value) < 20, x.value, 1), lambda x: np.where(abs(x) < 20, x, 1), x)
        exact, unit = x.array.astype(np.longdouble), float(ml_dtypes.finfo(x.array.dtype).eps) / 2
        kind = self.pick(("exp", "tanh", "sum", "norm2", "scan"))
        if kind in ("exp", "tanh"):
            value, want = getattr(self.b, kind)(x.value), getattr(np, kind)(exact)
            bound = 8 * unit * abs(want)
        else:
            axis = self.any_axis(x)
            if kind == "norm2":
                want = scale = np.sqrt((exact * exact).sum(axis))
            else:
                want, scale = (
                    (np.cumsum if kind == "scan" else np.sum)(each, axis) for each in (exact, abs(exact))
                )
            bound = (x.shape[axis] + 2) * unit * scale
            value = (
                self.b.scan(x.value, kind="sum", axis=axis)
                if kind == "scan"
                else self.b.reduce(x.value, kind=kind, axes=[axis])
            )
        return Result(Node(value, np.asarray(want)), bound=bound + np.finfo(x.array.dtype).smallest_subnormal)

    # ---- Element-wise ops ----

    def op_unary(self):
        x = self.operand(COMPUTED)
        ops = (
            FLOAT_UNARY
            if x.element in FLOATS
            else INTEGER_UNARY
            if x.element in INTEGERS
            else {"invert": np.invert}
        )
        name = self.pick(list(ops))
        return self.computed(getattr(self.b, name)(x.value), ops[name], x)

    def op_binary(self, x=None):
        x = x or self.operand(COMPUTED)
        ops = FLOAT_BINARY if x.element in FLOATS else INTEGER_BINARY if x.element in INTEGERS else LOGIC
        name = self.pick(list(ops))
        if self.chance(0.2):
            number = self.data((), x.element)
            operands = [(x.value, x), (number[()], Node(None, number))]
        else:
            y = self.partner(x.shape, x.element)
            operands = [(x.value, x), (y.value, y)]
        values, nodes = zip(*operands[:: self.pick((1, -1))], strict=True)
        return self.computed(getattr(self.b, name)(*values), ops[name], *nodes)

    def op_outer(self):
        x = self.operand(NUMBERS)
        y = self.of_shape(self.any_shape(1), x.element)
        require(x.array.size * y.array.size <= MOST_ELEMENTS and x.rank < MOST_AXES)
        return self.computed(x.value[..., None] - y.value, np.subtract.outer, x, y)

    def op_remainder(self):
        x = self.operand(("f64", "f32", *INTEGERS))
        y = self.partner(x.shape, x.element)
        if x.element in INTEGERS:
            y = self.node(y.value | 1, lambda y: y | 1, y)
        return self.node(x.value % y.value, np.remainder, x, y)

    def op_compare(self):
        x, test = self.operand(NUMBERS), self.pick(COMPARISONS)
        y = self.partner(x.shape, x.element)
        return self.computed(test(x.value, y.value), test, x, y)

    def op_where(self):
        x = self.operand(COMPUTED)
        condition, y = self.partner(x.shape, "i1"), self.partner(x.shape, x.element)
        return self.node(self.b.where(condition.value, x.value, y.value), np.where, condition, x, y)

    def op_convert(self):
        x, element = self.operand(), self.pick(COMPUTED)
        require(element != x.element)
        return self.as_type(x, element)

    # ---- New tensors ----

    def op_argument(self):
        return self.argument(self.any_shape(), self.pick(tuple(DTYPES)))

    def op_iota(self):
        shape, element = self.pick([self.operand().shape, self.any_shape()]), self.pick((*WIDE_FLOATS, *INTEGERS))
        require(shape)
        axis = self.between(0, len(shape) - 1)
        return self.node(
            self.b.iota(self.sizes(shape), axis=axis, element=element), lambda: np.indices(shape)[axis]
        )

    def op_full(self):
        shape, x = self.operand().shape, self.of_shape((), self.pick(COMPUTED))
        return self.node(self.b.full(self.sizes(shape), self.b.scalar(x.value)), lambda x: np.full(shape, x), x)

    # ---- Views and joins ----

    def op_cast(self):
        x = self.operand()
        return self.node(self.b.cast(x.value, self.declared(x.shape)), lambda x: x, x)

    def op_transpose(self):
        x = self.operand()
        require(x.rank > 1)
        order = self.rng.permutation(x.rank).tolist()
        return self.node(self.b.transpose(x.value, perm=order), lambda x: x.transpose(order), x)

    def op_reshape(self):
        x = self.operand()
        shape, rest = [], x.array.size
        for _ in range(self.between(0, 3)):
            shape.append(self.pick([size for size in (*SIZES, *x.shape) if size > 0 and rest % size == 0]))
            rest //= shape[-1]
        sizes = [*shape, -1] if self.chance(0.2) else self.sizes([*shape, rest])
        return self.node(self.b.reshape(x.value, sizes), lambda x: x.reshape(*shape, rest), x)

    def op_broadcast(self):
        x = self.operand()
        shape = (
            *self.any_shape(self.between(0, 1)),
            *(self.pick(SIZES) if size == 1 else size for size in x.shape),
        )
        target = self.of_shape(shape, "f32").value if self.chance(0.3) else self.sizes(shape)
        return self.node(self.b.broadcast(x.value, target), lambda x: np.broadcast_to(x, shape), x)

    def any_key(self, x):
        def bound(size):
            return None if self.chance() else self.between(-size - 1, size + 1)

        key = [
            self.between(-size, size - 1)
            if size > 0 and self.chance(0.2)
            else slice(
                *self.pick([(None, None), (1, None), (None, -1), (bound(size), bound(size))]),
                self.pick((1, 1, 1, 2, 3, -1, -2)),
            )
            for size in x.shape
        ]
        if self.chance(0.15):
            key.insert(self.between(0, len(key)), None)
        return tuple(key)

    def op_subscript(self):
        x = self.operand()
        key = self.any_key(x)
        require(x.rank > 0 and (x.array[key].size > 0 or self.chance(0.3)))
        return self.node(x.value[key], lambda x: x[key], x)

    def op_update(self, x=None):
        x = x or self.operand()
        require(x.rank > 0)
        key = self.any_key(x)
        part = self.partner(np.shape(x.array[key]), x.element)

        def updated(x, part):
            x = x.copy()
            x[key] = part
            return x

        return self.node(self.b.update(x.value, key, part.value), updated, x, part)

    def window(self, x):
        """A slice along one axis, at an offset that the device works out."""
        axis = self.any_axis(x)
        length = self.between(min(x.shape[axis], 1), x.shape[axis])
        start = self.indices((), x.shape[axis] - length + 1)
        return axis, length, start, replaced((0,) * x.rank, axis, start.value)

    def op_slice_at(self):
        x = self.operand()
        axis, length, start, offsets = self.window(x)
        value = self.b.extract_slice(x.value, offsets, replaced(self.b.sizes(x.value), axis, self.size(length)))
        return self.node(value, lambda x, start: x[along(axis, slice(start, start + length))], x, start)

    def op_insert_at(self, x=None):
        x = x or self.operand()
        axis, length, start, offsets = self.window(x)
        part = self.of_shape(replaced(x.shape, axis, length), x.element)

        def inserted(x, part, start):
            x = x.copy()
            x[along(axis, slice(start, start + length))] = part
            return x

        return self.node(self.b.insert_slice(x.value, part.value, offsets), inserted, x, part, start)

    def op_concat(self):
        x = self.operand()
        axis = self.any_axis(x)
        lengths = [self.pick((x.shape[axis], self.pick(SIZES))) for _ in range(self.between(1, 2))]
        pieces = [self.of_shape(replaced(x.shape, axis, length), x.element) for length in lengths]
        pieces.insert(self.between(0, len(pieces)), x)
        value = self.b.concat([each.value for each in pieces], self.spelled(axis, x))
        return self.node(value, lambda *arrays: np.concatenate(arrays, axis), *pieces)

    # ---- Indexed loads and stores ----

    def op_flip(self, x=None):
        x = x or self.operand()
        axes = self.some_axes(x)
        return self.node(
            self.b.flip(x.value, axes=[self.spelled(axis, x) for axis in axes]), lambda x: np.flip(x, axes), x
        )

    def op_roll(self, x=None):
        x = x or self.operand()
        axes = self.some_axes(x)
        shifts = [self.between(-9, 9) for _ in axes]
        return self.node(self.b.roll(x.value, shifts=shifts, axes=axes), lambda x: np.roll(x, shifts, axes), x)

    def op_pad(self):
        x, mode = self.operand(), self.pick(("constant", "constant", "edge", "reflect", "wrap"))
        require(x.rank > 0)
        amounts = [
            (0, 0)
            if self.chance(0.3) or (size == 0 and mode != "constant")
            else (self.between(0, 4), self.between(0, 4))
            for size in x.shape
        ]
        low, high = zip(*amounts, strict=True)
        if mode != "constant":
            value = self.b.pad(x.value, low=low, high=high, mode=mode)
            return self.node(value, lambda x: np.pad(x, amounts, mode), x)
        fill = self.of_shape((), x.element)

        def padded(x, fill):
            result = np.full([size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)], fill)
            result[tuple(slice(start, start + size) for start, size in zip(low, x.shape, strict=True))] = x
            return result

        return self.node(self.b.pad(x.value, fill.value, low=low, high=high), padded, x, fill)

    def op_gather(self):
        x = self.operand()
        axis = self.any_axis(x)
        at = self.indices(self.any_shape(self.between(0, 2)), x.shape[axis])
        require(math.prod(replaced(x.shape, axis, *at.shape)) <= MOST_ELEMENTS and x.rank + at.rank <= MOST_AXES)
        return self.node(
            self.b.gather(x.value, at.value, axis=self.spelled(axis, x)), lambda x, at: x[along(axis, at)], x, at
        )

    def op_gather_elements(self):
        x = self.operand()
        axis = self.any_axis(x)
        at = self.indices(replaced(x.shape, axis, self.pick(SIZES)), x.shape[axis])
        value = self.b.gather_elements(x.value, at.value, axis=self.spelled(axis, x))
        return self.node(value, lambda x, at: np.take_along_axis(x, at, axis), x, at)

    def scattering(self, method, x, axis, at, shape, key_of):
        kind = self.pick(("set", "add", "max", "min")) if x.element in (*WIDE_FLOATS, *INTEGERS, "i1") else "set"
        updates = self.partner(shape, x.element)
        # Up to 256 updates of an element are added in NumPy's order.
        if kind == "add" and at.array.size > 256:
            x, updates = self.summable(x), self.summable(updates)
        value = method(x.value, at.value, updates.value, axis=self.spelled(axis, x), kind=kind)
        made = self.node(value, lambda x, at, updates: scattered(kind, x, key_of(at), updates), x, at, updates)
        return made if kind == "set" else self.without_minus_zero(made)

    def op_scatter(self, x=None):
        x = x or self.operand(COMPUTED)
        require(x.element in COMPUTED)
        axis = self.any_axis(x)
        at = self.indices(self.any_shape(self.between(1, 2)), x.shape[axis])
        return self.scattering(
            self.b.scatter, x, axis, at, replaced(x.shape, axis, *at.shape), lambda at: along(axis, at)
        )

    def op_scatter_elements(self, x=None):
        x = x or self.operand(COMPUTED)
        require(x.element in COMPUTED)
        axis = self.any_axis(x)
        at = self.indices(replaced(x.shape, axis, self.pick(SIZES)), x.shape[axis])
        places = np.indices(at.shape, sparse=True)
        return self.scattering(
            self.b.scatter_elements, x, axis, at, at.shape, lambda at: replaced(places, axis, at)
        )

    # ---- Sorting ----

    def sorted_parts(self, x, axis, results, descending, count):
        def order(x):
            return stable_order(x, axis, descending)[along(axis, slice(count))]

        values = self.node(results[0], lambda x: np.take_along_axis(x, order(x), axis), x)
        parts = [values, self.node(results[1], order, x)][:: self.pick((1, -1))]
        if self.chance():
            self.pool.append(parts[0])
        return parts[1]

    def op_sort(self):
        x, descending = self.operand(), self.chance()
        axis = self.any_axis(x)
        element = self.pick((None, "i32"))
        results = self.b.sort(x.value, axis=self.spelled(axis, x), descending=descending, indices_element=element)
        return self.sorted_parts(x, axis, results, descending, None)

    def op_top_k(self):
        x, largest = self.operand(), self.chance()
        axis = self.any_axis(x)
        count = self.between(0, x.shape[axis])
        size = self.size(count)
        given = {"count": size} if isinstance(size, ir.Value) else {"k": size}
        return self.sorted_parts(
            x, axis, self.b.top_k(x.value, **given, axis=axis, largest=largest), largest, count
        )

    # ---- Sums ----

    def op_reduce(self):
        x = self.operand((*WIDE_FLOATS, *INTEGERS, "i1"))
        kind = self.pick(("sum", "sum", "prod", "max", "min", "argmax", "argmin", "any", "all"))
        axes, keep_dims = sorted(self.some_axes(x)), self.chance(0.3)
        terms = math.prod(x.shape[axis] for axis in axes)
        require(
            terms > 0 or kind in ("sum", "prod", "any", "all") or (kind in ("max", "min") and x.element in FLOATS)
        )
        x = self.summable(x, kind) if kind in ("sum", "prod") else x
        wider = (
            {"i8": "i32", "ui8": "i64", "bf16": "f32", "f32": "f64"}.get(x.element) if self.chance(0.3) else None
        )
        element = wider if kind in UFUNCS else None
        value = self.b.reduce(
            x.value, kind=kind, axes=[self.spelled(axis, x) for axis in axes], keep_dims=keep_dims, element=element
        )
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)] if keep_dims else kept

        def reduced(x):
            rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, terms)
            initial = (
                {"initial": -np.inf if kind == "max" else np.inf} if terms == 0 and kind in ("max", "min") else {}
            )
            return np.reshape(getattr(np, kind)(rows, axis=-1, **initial), shape)

        return self.without_minus_zero(self.computed(value, reduced, x))

    def op_scan(self):
        x, kind = self.operand((*WIDE_FLOATS, *INTEGERS, "i1")), self.pick(("sum", "sum", "prod", "max", "min"))
        axis, exclusive, reverse = self.any_axis(x), self.chance(0.3), self.chance(0.3)
        x = self.summable(x, kind) if kind in ("sum", "prod") else x
        value = self.b.scan(x.value, kind=kind, axis=self.spelled(axis, x), exclusive=exclusive, reverse=reverse)
        if x.element in INTEGERS:
            least, most = np.iinfo(x.array.dtype).min, np.iinfo(x.array.dtype).max
        else:
            least, most = (False, True) if x.element == "i1" else (-np.inf, np.inf)
        identity = {"sum": 0, "prod": 1, "max": least, "min": most}[kind]

        def scanned(x):
            x = np.flip(x, axis) if reverse else x
            if exclusive:
                first = np.full(replaced(x.shape, axis, 1), identity, x.dtype)
                x = np.concatenate([first, x], axis)[along(axis, slice(-1))]
            x = UFUNCS[kind].accumulate(x, axis)
            return np.flip(x, axis) if reverse else x

        return self.without_minus_zero(self.computed(value, scanned, x))

    def op_dot(self):
        x = self.summable(self.operand((*WIDE_FLOATS, *INTEGERS)))
        y = self.summable(self.of_shape(x.shape, x.element))
        return self.without_minus_zero(
            self.computed(self.b.dot(x.value, y.value), lambda x, y: np.sum(x * y), x, y)
        )

    def op_gemm(self):
        a = self.operand(WIDE_FLOATS)
        require(a.rank > 0)
        trans_a = a.rank > 1 and self.chance(0.3)
        inner, trans_b = a.shape[-2 if trans_a else -1], self.chance(0.3)
        batch = [self.pick((1, size, size)) for size in a.shape[self.between(0, a.rank) : -2]]
        columns = self.pick(SIZES[:-1])
        is_vector = not trans_b and self.chance(0.2)
        shape = (inner,) if is_vector else (*batch, *((columns, inner) if trans_b else (inner, columns)))
        b = self.of_shape(shape, a.element)
        b = self.node(self.b.cast(b.value, [1 if size == 1 else None for size in shape]), lambda b: b, b)
        a, b = self.summable(a), self.summable(b)
        value = self.b.gemm(a.value, b.value, trans_a=trans_a, trans_b=trans_b)
        product = self.computed(value, lambda a, b: (a.mT if trans_a else a) @ (b.mT if trans_b else b), a, b)
        return self.without_minus_zero(product)

    # ---- Loops and branches ----

    def region(self, known, state):
        """Draws a region's ops. Gives the next state, and a function that computes the region's nodes again."""
        outer = self.pool, self.tape
        self.pool, self.tape, self.depth = [*self.pool, *known], [], self.depth + 1
        tape = self.tape
        try:
            self.add_ops(self.between(0, 3))
            results = [self.changed(x) for x in state]
        finally:
            (self.pool, self.tape), self.depth = outer, self.depth - 1
        if len({(x.shape, x.element) for x in results}) == 1 and self.chance():
            results.reverse()

        def replay():
            for made, evaluate in tape:
                made.array = evaluate()
            return [x.array for x in results]

        return results, replay

    def carried(self):
        require(self.depth < 2)
        x = self.operand()
        return [x, *self.pick([(), (self.of_shape(x.shape, x.element),), (self.pick(self.pool),)])]

    def outcome(self, values, compute, *operands):
        made = [
            self.node(value, lambda *arrays, i=i: compute(*arrays)[i], *operands) for i, value in enumerate(values)
        ]
        self.pool += made[1:]
        return made[0]

    def looping(self, initial):
        """The body for a loop of the builder, and a function that runs it in NumPy."""
        state, counter, replays = [Node(None, x.array) for x in initial], Node(None, np.array(0)), []

        def body(i, values):
            for x, value in zip([counter, *state], [self.b.full([], i, "i64"), *values], strict=True):
                x.value = value
            results, replay = self.region([counter, *state], state)
            replays.append(replay)
            return tuple(x.value for x in results)

        def run(count, *arrays):
            for i in range(count):
                for x, array in zip([counter, *state], [np.array(i), *arrays], strict=True):
                    x.array = array
                arrays = replays[0]()
            return arrays

        return body, run

    def op_for(self):
        initial, count = self.carried(), self.between(0, 3)
        body, run = self.looping(initial)
        values = self.b.for_loop(self.size(count), body, tuple(x.value for x in initial))
        return self.outcome(values, lambda *arrays: run(count, *arrays), *initial)

    def op_while(self):
        initial, count = self.carried(), self.indices((), 4)
        body, run = self.looping(initial)
        _, *values = self.b.while_loop(
            lambda state: state[0] < count.value,
            lambda state: (state[0] + 1, *body(state[0], state[1:])),
            (self.b.constant(0, count.element), *(x.value for x in initial)),
        )
        return self.outcome(values, run, count, *initial)

    def op_if(self):
        initial, condition, replays = self.carried(), self.of_shape((), "i1"), []

        def branch():
            results, replay = self.region([], initial)
            replays.append(replay)
            return tuple(x.value for x in results)

        values = self.b.if_else(condition.value, branch, branch)
        return self.outcome(values, lambda holds: replays[0 if holds else 1](), condition)
