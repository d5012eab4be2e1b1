"""Follows values through a function's bytecode without running it. Source text would be easier, but may be missing.

A value is the set of things that it may be. None stands for anything that is not followed.
"""

import dis
import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType
from typing import Any, Protocol

Value = frozenset[Any]
Variables = dict[str, Value]
ANY: Value = frozenset([None])

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_ENDS = ("RETURN_", "RAISE_", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")
# Each with the number of slots that its callee takes.
_CALLS = {"CALL": 2, "CALL_KW": 2, "CALL_METHOD": 2, "CALL_FUNCTION": 1, "CALL_FUNCTION_KW": 1}
# These keep nothing of what they take from the stack.
_HARMLESS = ("POP_", "JUMP_", "FOR_ITER", "END_FOR", "GET_ITER", "PUSH_NULL", "KW_NAMES", "NO", "EXTENDED_ARG")
_TESTS = ("IS_OP", "CONTAINS_OP", "TO_BOOL")
# The flag of a new function's closure, whose variables are looked up when it is called.
_CLOSURE = 8
# A loop may nest tuples without end.
_MOST_VISITS = 8


@dataclass(frozen=True)
class Row:
    """A tuple, a list or an iterator."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Slice:
    bounds: tuple[Any, ...] | None  # if they are constants


def one(thing: object) -> Value:
    return frozenset([thing])


def union(values: Iterable[Value]) -> Value:
    return frozenset().union(*values) or ANY


class Meaning(Protocol):
    """What the operations do to the things that are followed."""

    def named(self, name: str) -> Value: ...
    def attribute(self, owner: Value, name: str) -> Value: ...
    def item(self, container: Value, index: Value) -> Value: ...
    def call(self, callee: Value, arguments: list[Value], variables: Variables) -> Value: ...
    def escape(self, value: Value, variables: Variables) -> None: ...


@functools.lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
    """And the place of each offset among them. A call's `argval` is its number of keyword arguments."""
    instructions, keywords = list(dis.get_instructions(code)), 0
    for place, each in enumerate(instructions):
        if each.opname == "KW_NAMES":
            keywords = len(code.co_consts[each.arg or 0])
        elif each.opname in _CALLS:
            keywords = len(instructions[place - 1].argval) if "KW" in each.opname else keywords
            instructions[place], keywords = each._replace(argval=keywords), 0
    return instructions, {each.offset: place for place, each in enumerate(instructions)}


def _constant(value: object) -> Value:
    if isinstance(value, slice):
        return one(Slice((value.start, value.stop, value.step)))
    if isinstance(value, tuple):
        return one(Row(tuple(map(_constant, value))))
    # As a bound of a slice, None must differ from a value that is not followed.
    return one(... if value is None else value if isinstance(value, int | str | CodeType) else None)


def _slice(bounds: list[Value]) -> Value:
    things = [next(iter(each)) if len(each) == 1 else None for each in bounds]
    is_constant = all(each is ... or isinstance(each, int) for each in things)
    return one(Slice(tuple(None if each is ... else each for each in things) if is_constant else None))


class _Frame:
    def __init__(self, stack: list[Value], variables: Variables) -> None:
        self.stack = stack
        self.variables = variables

    def pop(self, count: int) -> list[Value]:
        return [self.stack.pop() if self.stack else ANY for _ in range(count)][::-1]

    def join(self, other: "_Frame") -> bool:
        """Whether that added anything."""
        before = self.stack, self.variables
        self.stack = [mine | its for mine, its in zip(self.stack, other.stack, strict=False)]
        self.variables = self.variables | {
            name: value | self.variables.get(name, value) for name, value in other.variables.items()
        }
        return before != (self.stack, self.variables)


def _step(instruction: dis.Instruction, frame: _Frame, meaning: Meaning, jumps: bool) -> None:
    op, argument, stack, variables = instruction.opname, instruction.argval, frame.stack, frame.variables
    growth = dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)
    depth = len(stack) + growth
    if op.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST", "STORE_DEREF")):
        # Python 3.13 joins two of them into one.
        verbs = [word for word in op.split("_") if word in ("LOAD", "STORE")]
        for verb, name in zip(verbs, argument if isinstance(argument, tuple) else [argument], strict=True):
            if verb == "LOAD":
                stack.append(variables.get(name, ANY))
            else:
                (variables[name],) = frame.pop(1)
    elif op in ("LOAD_CONST", "LOAD_SMALL_INT"):
        stack.append(_constant(argument))
    elif op == "LOAD_GLOBAL":
        stack.append(meaning.named(argument))
    elif op in ("LOAD_ATTR", "LOAD_METHOD"):
        stack.append(meaning.attribute(frame.pop(1)[0], argument))
    elif op == "LOAD_SUPER_ATTR":
        stack.append(meaning.attribute(frame.pop(3)[-1], argument))
    elif op == "BINARY_SUBSCR" or (op, instruction.argrepr) == ("BINARY_OP", "[]"):
        stack.append(meaning.item(*frame.pop(2)))
    elif op == "BINARY_SLICE":
        container, *bounds = frame.pop(3)
        stack.append(meaning.item(container, _slice(bounds)))
    elif op == "BUILD_SLICE":
        stack.append(_slice(frame.pop(argument)))
    elif op in ("BUILD_TUPLE", "BUILD_LIST"):
        stack.append(one(Row(tuple(frame.pop(argument)))) if argument else ANY)
    elif op == "UNPACK_SEQUENCE":
        (row,) = frame.pop(1)
        stack += [meaning.item(row, one(place)) for place in reversed(range(argument))]
    elif op == "FOR_ITER" and stack and not jumps:
        stack.append(meaning.item(stack[-1], ANY))
    elif op in _TESTS:
        frame.pop(1 - growth)
        stack.append(ANY)
    elif op == "COPY" and argument <= len(stack):
        stack.append(stack[-argument])
    elif op == "SWAP" and argument <= len(stack):
        stack[-1], stack[-argument] = stack[-argument], stack[-1]
    elif op in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
        parts = union(frame.pop(1 - growth))
        code = frozenset(each for each in parts if isinstance(each, CodeType))
        if instruction.arg != _CLOSURE:
            meaning.escape(parts - code, variables)
        stack.append(code or ANY)
    elif op in _CALLS:
        frame.pop("KW" in op)
        # One of the slots under the arguments is empty, unless it holds a comprehension's iterator.
        callee, *arguments = [each for each in frame.pop(_CALLS[op] + (instruction.arg or 0)) if each] or [ANY]
        meaning.escape(union(arguments[len(arguments) - argument :]), variables)
        stack.append(meaning.call(callee, arguments[: len(arguments) - argument], variables))
        return
    elif op == "PRECALL":
        return
    elif not op.startswith(_HARMLESS):
        gives = not op.startswith(("STORE_", "DELETE_", "LIST_", "SET_", "MAP_", "DICT_"))
        meaning.escape(union(frame.pop(gives - growth)), variables)
        stack += [ANY] * (depth - len(stack))
    del stack[max(depth, 0) :]
    stack += [frozenset()] * (depth - len(stack))


def follow(code: CodeType, variables: Variables, meaning: Meaning) -> Value:
    """Takes every path but those of exceptions, and gives what the code returns."""
    instructions, places = _instructions(code)
    frames, pending = {0: _Frame([], variables)}, {0}
    visits: Counter[int] = Counter()
    returned = []
    while pending:
        pending.remove(place := min(pending))
        visits[place] += 1
        instruction = instructions[place]
        if instruction.opname == "RETURN_VALUE":
            returned += frames[place].stack[-1:]
        ways = [(places[instruction.argval], True)] if instruction.opcode in _JUMPS else []
        if not instruction.opname.startswith(_ENDS) or instruction.opname == "RETURN_GENERATOR":
            ways.append((place + 1, False))
        for target, jumps in ways:
            frame = _Frame(list(frames[place].stack), dict(frames[place].variables))
            _step(instruction, frame, meaning, jumps)
            is_new = frames.setdefault(target, frame) is frame or frames[target].join(frame)
            if is_new and visits[target] < _MOST_VISITS:
                pending.add(target)
    return union(returned)
