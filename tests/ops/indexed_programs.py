"""Adds the ops that compute coordinates to the programs of programs.py."""

import numpy as np
from programs import Program, RandomProgram, Tensor


class IndexedProgram(Program):
    def integers(self, array, element="i32"):
        x = Tensor("", np.asarray(array), element, self.sizes(np.shape(array)))
        x.name = self.parameter(x.type, x.array)
        return x

    def sized(self, op, first, array, element, attributes=""):
        """An op that takes an index for each `?` of its result, after these (name, type) operands."""
        sizes = self.sizes(array.shape)
        given = [size for size, spelled in zip(array.shape, sizes, strict=True) if spelled == "?"]
        operands = [*first, *((self.parameter("index", size), "index") for size in given)]
        names, types = (", ".join(operand[part] for operand in operands) for part in (0, 1))
        return self.add(f"kc.{op} {names} {{{attributes}}} : ({types}) ->", array, element, sizes)

    def iota(self, *shape, axis, element="f32"):
        return self.sized("iota", [], np.indices(shape)[axis], element, f"axis = {axis}")

    def reshape_to(self, x, *shape):
        return self.sized("reshape", [(x.name, x.type)], x.array.reshape(shape), x.element)

    def broadcast_to(self, x, *shape):
        return self.sized("broadcast", [(x.name, x.type)], np.broadcast_to(x.array, shape), x.element)

    def flip(self, x, *axes):
        return self.kc("flip", [x], np.flip(x.array, axes or None), x.sizes, f"axes = {list(axes)}" if axes else "")

    def pad(self, x, low, high, mode="constant", value=None):
        widths = [(max(before, 0), max(after, 0)) for before, after in zip(low, high, strict=True)]
        array = np.pad(x.array, widths, mode, **({"constant_values": value.array} if value else {}))
        ends = [size + min(after, 0) for size, after in zip(array.shape, high, strict=True)]
        array = array[tuple(slice(max(-before, 0), end) for before, end in zip(low, ends, strict=True))]
        attributes = f'low = {list(low)}, high = {list(high)}, mode = "{mode}"'
        return self.kc("pad", [x, value] if value else [x], array, self.sizes(array.shape), attributes)

    def gather(self, x, indices, axis):
        array = np.take(x.array, indices.array.astype(int), axis)
        return self.kc("gather", [x, indices], array, self.sizes(array.shape), f"axis = {axis}")

    def gather_elements(self, x, indices, axis):
        places = list(np.indices(indices.shape))
        places[axis] = indices.array.astype(int)
        return self.kc("gather_elements", [x, indices], x.array[tuple(places)], indices.sizes, f"axis = {axis}")

    def largest(self, x, axis):
        sizes = x.sizes[:axis] + x.sizes[axis + 1 :]
        return self.kc("reduce", [x], x.array.max(axis), sizes, f'kind = "max", axes = [{axis}]')


class DeviceOffsets(IndexedProgram):
    """The offset of each slice is the element of a tensor."""

    def window(self, axis, start, sizes, step):
        held = self.integers(start)
        number = self.line(f"tensor.extract {held.name}[] : {held.type}")
        offsets, steps = ["0"] * len(sizes), ["1"] * len(sizes)
        offsets[axis], steps[axis] = self.line(f"arith.index_cast {number} : i32 to index"), str(step)
        return "".join("[" + ", ".join(each) + "]" for each in (offsets, sizes, steps))


class RandomIndexedProgram(RandomProgram, IndexedProgram):
    """The same tangle, in which about half of the steps compute coordinates."""

    def pick(self, choices):
        if callable(choices[0]) and self.rng.random() < 0.5:
            choices = [self.mirror, self.frame, self.take, self.take_along, self.count]
        return super().pick(choices)

    def some_axis(self, x):
        return int(self.rng.integers(len(x.shape)))

    def mirror(self, x):
        return self.flip(x, self.some_axis(x))

    def frame(self, x):
        low, high = [0] * len(x.shape), [0] * len(x.shape)
        axis = self.some_axis(x)
        low[axis], high[axis] = int(self.rng.integers(15 if x.array.size < 300 else 1)), -int(self.rng.integers(2))
        low[axis] = max(low[axis], -high[axis])
        return self.pad(
            x, low, high, self.pick(["constant", "edge", "reflect", "wrap"]) if low[axis] > 1 else "constant"
        )

    def take(self, x):
        axis = self.some_axis(x)
        return self.gather(x, self.integers(self.rng.integers(x.shape[axis], size=self.pick([1, 4, 6]))), axis)

    def take_along(self, x):
        axis = self.some_axis(x)
        return self.gather_elements(x, self.integers(self.rng.integers(x.shape[axis], size=x.shape), "i64"), axis)

    def count(self, x):
        return self.binary("subf", x, self.iota(*x.shape, axis=self.some_axis(x)))
