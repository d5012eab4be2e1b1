"""Loops and branches: the scf dialect. Each calls its Python functions once, to build its regions."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

from kernelc.ir._elementwise import ElementwiseOps
from kernelc.ir._emitter import types_of
from kernelc.ir._tensors import are_compatible
from kernelc.ir._types import Type, index
from kernelc.ir._values import Block, Size, Value

# What a loop carries, or a branch gives.
State = TypeVar("State", bound=Value | tuple[Value, ...])


def _flat(state: Value | Sequence[Value]) -> Sequence[Value]:
    return state if isinstance(state, tuple | list) else cast(Sequence[Value], (state,))


def _like(state: State, values: Sequence[Value]) -> State:
    return cast(State, values[0] if isinstance(state, Value) else tuple(values))


def _region(block: Block) -> str:
    return "\n".join(["{", *block.lines, block.indent[2:] + "}"])


class ControlFlow(ElementwiseOps):
    def for_loop(
        self, stop: Size, body: Callable[[Value, State], State], state: State, *, start: Size = 0, step: Size = 1
    ) -> State:
        """The state after `state = body(i, state)`, for each i in `range(start, stop, step)`, with step > 0."""
        first, last, stride = (self._index(bound).name for bound in (start, stop, step))
        initial = [self._check(value) for value in _flat(state)]
        block = self._new_block()
        counter = self._new_value(index, block)
        carried = [self._new_value(value.type, block) for value in initial]
        with self._inside(block):
            self._yield("for_loop", _flat(body(counter, _like(state, carried))), [value.type for value in initial])
        text = f"scf.for {counter.name} = {first} to {last} step {stride}"
        if initial:
            text += f" iter_args({self._pairs(carried, initial)}) -> ({types_of(initial)})"
        return _like(state, self._emit_several(f"{text} {_region(block)}", [value.type for value in initial]))

    def while_loop(
        self, condition: Callable[[State], Value], body: Callable[[State], State], state: State
    ) -> State:
        """The state after `state = body(state)`, for as long as `condition(state)` holds."""
        initial = [self._check(value) for value in _flat(state)]
        if not initial:
            self._fail("while_loop: it needs a state")
        types, listed = [value.type for value in initial], types_of(initial)
        before, after = self._new_block(), self._new_block()
        tested, carried = ([self._new_value(type, block) for type in types] for block in (before, after))
        with self._inside(before):
            holds = self._predicate("while_loop", condition(_like(state, tested)))
            self._emit_several(f"scf.condition({holds.name}) {self._names(tested)} : {listed}", ())
        with self._inside(after):
            after.lines.append(
                f"{after.indent[2:]}^bb0({', '.join(f'{each.name}: {each.type}' for each in carried)}):"
            )
            self._yield("while_loop", _flat(body(_like(state, carried))), types)
        text = f"scf.while ({self._pairs(tested, initial)}) : ({listed}) -> ({listed})"
        return _like(state, self._emit_several(f"{text} {_region(before)} do {_region(after)}", types))

    def if_else(self, condition: Value, then: Callable[[], State], otherwise: Callable[[], State]) -> State:
        """What `then()` gives if the condition holds, and else what `otherwise()` gives, of the same shape."""
        holds = self._predicate("if_else", condition)
        first, second = self._new_block(), self._new_block()
        with self._inside(first):
            state = then()
            types = [self._check(value).type for value in _flat(state)]
            self._yield("if_else", _flat(state), types)
        with self._inside(second):
            self._yield("if_else", _flat(otherwise()), types)
        text = f"scf.if {holds.name} -> ({', '.join(map(str, types))}) {_region(first)} else {_region(second)}"
        return _like(state, self._emit_several(text, types))

    def _new_block(self) -> Block:
        return Block(self._block.builder, self._block.indent + "  ")

    @contextlib.contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer, self._block = self._block, block
        try:
            yield
        finally:
            self._block, block.is_open = outer, False

    def _pairs(self, arguments: Sequence[Value], initial: Sequence[Value]) -> str:
        return ", ".join(
            f"{argument.name} = {value.name}" for argument, value in zip(arguments, initial, strict=True)
        )

    def _predicate(self, op: str, condition: Value) -> Value:
        if self._check(condition).element != "i1" or condition.rank > 0:
            self._fail(f"{op}: the condition must be one i1, not {condition.type}")
        return self._as_scalar(condition)

    def _yield(self, op: str, values: Sequence[Value], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            self._fail(f"{op}: a region gives {len(values)} values, but must give {len(types)}")
        fitted = [self._fit(op, self._check(value), type) for value, type in zip(values, types, strict=True)]
        self._emit_several(f"scf.yield {self._names(fitted)} : {types_of(fitted)}" if fitted else "scf.yield", ())

    def _fit(self, op: str, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        is_dense = "sparse" not in (value.type.kind, type.kind)
        if not is_dense or value.element != type.element or not are_compatible(value.shape, type.shape):
            self._fail(f"{op}: a region gives {value.type}, but must give {type}")
        return self._as_scalar(value) if type.kind == "scalar" else self.cast(self._as_tensor(value), type.shape)
