"""Writes a program and evaluates it with NumPy at the same time."""

from dataclasses import dataclass

import numpy as np
import scipy.special
from runner import rounded

BINARY = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum}
WIDTHS = {"f64": 64, "f32": 32, "f16": 16, "bf16": 16}


@dataclass
class Tensor:
    name: str
    array: np.ndarray
    element: str
    sizes: list[str]  # as its type spells them

    @property
    def type(self):
        return "tensor<" + "x".join([*self.sizes, self.element]) + ">"

    @property
    def shape(self):
        return self.array.shape


class Program:
    """Each size is written as `?` with the given chance. Only `is_exact` programs have NumPy's very bits."""

    def __init__(self, rng, dynamic=1.0):
        self.rng, self.dynamic = rng, dynamic
        self.parameters, self.inputs, self.lines = [], [], []
        self.is_exact = True

    def sizes(self, shape):
        return ["?" if self.rng.random() < self.dynamic else str(size) for size in shape]

    def parameter(self, kind, value):
        self.parameters.append(f"%a{len(self.inputs)}: {kind}")
        self.inputs.append(value)
        return f"%a{len(self.inputs) - 1}"

    def argument(self, *shape, element="f32"):
        x = Tensor("", rounded(self.rng.standard_normal(shape), element), element, self.sizes(shape))
        x.name = self.parameter(x.type, x.array)
        return x

    def line(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def add(self, text, array, element, sizes):
        """The text ends just before the result's type."""
        y = Tensor("", rounded(array, element), element, list(sizes))
        y.name = self.line(f"{text} {y.type}")
        return y

    def kc(self, op, operands, array, sizes, attributes=""):
        names, types = ", ".join(x.name for x in operands), ", ".join(x.type for x in operands)
        return self.add(f"kc.{op} {names} {{{attributes}}} : ({types}) ->", array, operands[0].element, sizes)

    def declared(self, x, sizes):
        if x.sizes == list(sizes):
            return x
        return self.add(f"tensor.cast {x.name} : {x.type} to", x.array, x.element, sizes)

    def converted(self, x, element):
        if x.element == element:
            return x
        verb = "extf" if WIDTHS[element] > WIDTHS[x.element] else "truncf"
        return self.add(f"arith.{verb} {x.name} : {x.type} to", x.array, element, x.sizes)

    def binary(self, verb, x, y):
        y = self.converted(y, x.element)
        y = self.declared(y if y.shape == x.shape else self.broadcast(y, x), x.sizes)
        return self.add(f"arith.{verb} {x.name}, {y.name} :", BINARY[verb](x.array, y.array), x.element, x.sizes)

    def tanh(self, x):
        self.is_exact = False
        return self.add(f"math.tanh {x.name} :", np.tanh(x.array), x.element, x.sizes)

    def number(self, value):
        name = self.line(f"tensor.from_elements {self.parameter('f32', value)} : tensor<f32>")
        return Tensor(name, rounded(value, "f32"), "f32", [])

    def broadcast(self, x, like):
        return self.kc("broadcast", [x, like], np.broadcast_to(x.array, like.shape), like.sizes)

    def transpose(self, x, *axes):
        sizes = [x.sizes[axis] for axis in axes]
        return self.kc("transpose", [x], x.array.transpose(axes), sizes, f"perm = {list(map(int, axes))}")

    def reshape(self, x, *shape):
        sizes = self.sizes(shape)
        first = sizes.index("?") if "?" in sizes else None
        sizes = ["?" if axis == first else str(size) for axis, size in enumerate(shape)]
        return self.kc("reshape", [x], x.array.reshape(shape), sizes)

    def index(self, value):
        return self.parameter("index", int(value)) if self.rng.random() < self.dynamic else str(value)

    def extent(self, x, axis):
        if x.sizes[axis] != "?":
            return x.sizes[axis]
        return self.line(f"tensor.dim {x.name}, {self.line(f'arith.constant {axis} : index')} : {x.type}")

    def window(self, axis, start, sizes, step):
        offsets, steps = ["0"] * len(sizes), ["1"] * len(sizes)
        offsets[axis], steps[axis] = self.index(start), str(step)
        return "".join("[" + ", ".join(each) + "]" for each in (offsets, sizes, steps))

    def slice(self, x, axis, start, count, step=1):
        sizes = [self.index(count) if each == axis else self.extent(x, each) for each in range(len(x.shape))]
        text = f"tensor.extract_slice {x.name}{self.window(axis, start, sizes, step)} : {x.type} to"
        part = x.array.take(start + step * np.arange(count), axis)
        return self.add(text, part, x.element, ["?" if size.startswith("%") else size for size in sizes])

    def insert(self, part, x, axis, start, step=1):
        part, array = self.converted(part, x.element), x.array.copy()
        places = start + step * np.arange(part.shape[axis])
        array[(slice(None),) * axis + (places,)] = part.array
        window = self.window(axis, start, [self.extent(part, each) for each in range(len(x.shape))], step)
        text = f"tensor.insert_slice {part.name} into {x.name}{window} : {part.type} into"
        return self.add(text, array, x.element, x.sizes)

    def concat(self, axis, *pieces):
        pieces = [self.converted(piece, pieces[0].element) for piece in pieces]
        names, types = ", ".join(x.name for x in pieces), ", ".join(x.type for x in pieces)
        array = np.concatenate([x.array for x in pieces], axis)
        text = f"tensor.concat dim({axis}) {names} : ({types}) ->"
        return self.add(text, array, pieces[0].element, self.sizes(array.shape))

    def softmax(self, x):
        self.is_exact = False
        return self.kc("softmax", [x], scipy.special.softmax(x.array, axis=-1), x.sizes)

    def rms_norm(self, x):
        self.is_exact = False
        gamma = self.argument(x.shape[-1], element=x.element)
        scale = 1 / np.sqrt((x.array**2).mean(axis=-1, keepdims=True) + 1e-5)
        return self.kc("rms_norm", [x, gamma], x.array * scale * gamma.array, x.sizes)

    def linear(self, x, columns):
        self.is_exact = False
        weights = self.argument(x.shape[1], columns, element=x.element)
        return self.kc("gemm", [x, weights], x.array @ weights.array, [x.sizes[0], weights.sizes[1]])

    def text(self, results, over=None):
        """The last result is written over the argument `over`."""
        types = [y.type for y in results]
        marked = types[:-1] + [types[-1] + (f" {{kc.alias = {over.name[2:]}}}" if over else "")]
        ending = f"return {', '.join(y.name for y in results)} : {', '.join(types)}"
        heading = f"func.func @main({', '.join(self.parameters)}) -> ({', '.join(marked)}) {{"
        return "\n  ".join([heading, *self.lines, ending]) + "\n}\n"

    def run(self, kc, *results, over=None, flags=()):
        # Each thread's scratch memory counts as workspace.
        got = kc.run(self.text(results, over), *self.inputs, results=len(results), flags=["--threads=1", *flags])
        return got if len(results) > 1 else [got]

    def check(self, kc, *results, over=None, flags=()):
        """Gives what came out."""
        arrays = self.run(kc, *results, over=over, flags=flags)
        for got, want in zip(arrays, results, strict=True):
            assert got.shape == want.shape
            limit = 0 if self.is_exact else 2e-5 if want.element == "f32" else 2e-2
            np.testing.assert_allclose(got, want.array, rtol=0, atol=limit * np.abs(want.array).max(initial=0))
        return arrays


class RandomProgram(Program):
    """A tangle of views, slices and arithmetic, in which values have several users."""

    def __init__(self, rng, length, with_rows):
        super().__init__(rng, dynamic=rng.choice([0, 0.5, 1]))
        self.state = self.argument(4, 6)
        self.values = [self.state, self.argument(4, 6), self.argument(2, 3, 4, element="bf16")]
        steps = [self.combine] * 4 + [
            self.scale,
            self.convert,
            self.turn,
            self.fold,
            self.cut,
            self.paste,
            self.join,
        ]
        steps += [self.normalize, self.multiply] * with_rows
        for _ in range(length):
            recent = self.values[-3:] if rng.random() < 0.7 else self.values
            self.values.append(self.pick(steps)(self.pick(recent)))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shaped(self, shape):
        alike = [y for y in self.values if y.array.size == np.prod(shape)]
        y = self.pick(alike) if alike and self.rng.random() < 0.8 else self.argument(*shape)
        return y if y.shape == tuple(shape) else self.reshape(y, *shape)

    def combine(self, x):
        return self.binary(self.pick(list(BINARY)), x, self.shaped(x.shape))

    def scale(self, x):
        row = self.shaped(x.shape[-1:])
        return self.binary("mulf", x, self.pick([self.number(0.75), row, self.binary("subf", row, self.number(1))]))

    def convert(self, x):
        return self.converted(x, "bf16" if x.element == "f32" else "f32")

    def turn(self, x):
        return self.transpose(x, *self.rng.permutation(len(x.shape)))

    def fold(self, x):
        shape = [x.array.size]
        for _ in range(self.rng.integers(3)):
            factor = self.pick([size for size in range(1, shape[0] + 1) if shape[0] % size == 0])
            shape[:1] = shape[0] // factor, factor
        return self.reshape(x, *shape)

    def place_in(self, x):
        axis, step = int(self.rng.integers(len(x.shape))), int(self.rng.integers(1, 3))
        start = int(self.rng.integers(x.shape[axis]))
        return axis, start, int(self.rng.integers(len(range(start, x.shape[axis], step)))) + 1, step

    def cut(self, x):
        return self.slice(x, *self.place_in(x))

    def paste(self, x):
        axis, start, count, step = self.place_in(x)
        own = self.slice(x, axis, int(self.rng.integers(x.shape[axis] - count + 1)), count)
        return self.insert(self.pick([own, self.combine(own), self.shaped(own.shape)]), x, axis, start, step)

    def join(self, x):
        return x if x.array.size > 200 else self.concat(int(self.rng.integers(len(x.shape))), x, self.combine(x))

    def normalize(self, x):
        return self.pick([self.softmax, self.rms_norm])(x)

    def multiply(self, x):
        return self.linear(self.reshape(x, x.array.size // x.shape[-1], x.shape[-1]), 6)

    def results(self):
        """The last has the type of `state`."""
        last = self.declared(self.converted(self.shaped(self.state.shape), "f32"), self.state.sizes)
        return [self.values[-1], self.pick(self.values), self.binary("addf", last, self.state)]
