"""Finds layers that are never called, because another module multiplies by their weight itself.

nn.MultiheadAttention does that with `out_proj`, and Mamba with `dt_proj`. No input is at hand to run a model on, so
this follows the model's modules through each `forward`, and through the functions that are given one. A layer that
goes where it can't be followed counts as called.
"""

import builtins
import inspect
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from types import CodeType
from typing import Any

from torch import nn

from kernelc.torch._bytecode import ANY, Row, Slice, Value, Variables, follow, one, union

_METADATA = {"dtype", "device", "shape", "size", "ndim", "dim", "numel", "requires_grad", "is_cuda", "is_meta"}
_LISTINGS = {"children", "named_children", "modules", "named_modules", "values", "items"}
_CONTAINERS = nn.Sequential, nn.ModuleList, nn.ModuleDict
_DEEPEST = 12


@dataclass(frozen=True)
class _Weight:
    layer: nn.Module


@dataclass(frozen=True)
class _Method:
    function: Any
    owner: nn.Module


@dataclass(frozen=True)
class _Returning:
    """A method whose result is known."""

    result: Value


def _any_of(values: Iterable[Value]) -> Value:
    """A row in no known order."""
    return one(Row((union(values),)))


def _held(thing: object, depth: int = 3) -> Value:
    """The value of a module's attribute."""
    if isinstance(thing, dict) and depth > 0:
        return _any_of(_held(each, depth - 1) for each in thing.values())
    if isinstance(thing, list | tuple) and depth > 0:
        return one(Row(tuple(_held(each, depth - 1) for each in thing)))
    if inspect.ismethod(thing) and isinstance(thing.__self__, nn.Module):
        return one(thing.__self__)
    # A number or a name may be another in the next call.
    return one(thing) if isinstance(thing, nn.Module) else ANY


def _items(thing: Any) -> tuple[Value, ...]:
    if isinstance(thing, _CONTAINERS):
        return tuple(map(one, thing._modules.values()))
    if isinstance(thing, nn.Module):
        return (union(map(one, thing.children())),)
    return thing.items if isinstance(thing, Row) else (ANY,)


def _item(container: Any, index: Any) -> Value:
    items = _items(container)
    if isinstance(index, Slice):
        return one(Row(items[slice(*index.bounds)])) if index.bounds and len(items) > 1 else _any_of(items)
    if isinstance(container, nn.ModuleDict) and index in container._modules:
        return one(container[index])
    return items[index] if isinstance(index, int) and -len(items) <= index < len(items) else union(items)


def _definitions(module: nn.Module, name: str) -> list[Any]:
    """Of every base, since `super()` may lead to any."""
    return [vars(base)[name] for base in type(module).__mro__ if base is not nn.Module and name in vars(base)]


class _Uses:
    """The meaning of code, for the sake of which layers it may call and whose weights it reads."""

    def __init__(self, layers: Collection[nn.Module]) -> None:
        self.read: set[nn.Module] = set()
        self.called: set[nn.Module] = set()
        self._layers = layers
        self._escaped: set[_Method] = set()
        self._results: dict[object, Value] = {}
        self._globals: list[dict[str, Any]] = []  # of each function that is being followed

    def named(self, name: str) -> Value:
        thing = self._globals[-1].get(name, vars(builtins).get(name))
        return one(thing) if inspect.isfunction(thing) or thing is vars(builtins).get(name) else ANY

    def attribute(self, owner: Value, name: str) -> Value:
        return union(self._attribute(each, name) for each in owner)

    def _attribute(self, owner: Any, name: str) -> Value:
        if isinstance(owner, _Weight) and name not in _METADATA:
            self.read.add(owner.layer)
        if isinstance(owner, Row):
            self.escape(one(owner), {})
        if not isinstance(owner, nn.Module):
            return ANY
        if owner in self._layers and name == "weight":
            return one(_Weight(owner))
        if name == "__call__" or (name == "forward" and (owner in self._layers or isinstance(owner, _CONTAINERS))):
            return one(owner)
        if name in owner._modules or name in vars(owner):
            return _held(owner._modules.get(name, vars(owner).get(name)))
        if name in _LISTINGS or name == "get_submodule":
            named = owner.named_modules() if "module" in name else owner._modules.items()
            is_paired = name.startswith(("named", "items"))
            items = tuple(one(Row((ANY, one(each)))) if is_paired else one(each) for _, each in named)
            return one(_Returning(one(Row(items)) if name in _LISTINGS else union(items)))
        definitions = _definitions(owner, name)
        getters = [each.fget for each in definitions if isinstance(each, property) and owner not in self._layers]
        return union(
            [self._run(getter, [one(owner)]) for getter in getters]
            + [one(each.__func__) for each in definitions if isinstance(each, staticmethod)]
            + [one(_Method(each, owner)) for each in definitions if inspect.isfunction(each)]
        )

    def item(self, container: Value, index: Value) -> Value:
        self.read.update(each.layer for each in container if isinstance(each, _Weight))
        return union(_item(each, place) for each in container for place in index)

    def call(self, callee: Value, arguments: list[Value], variables: Variables) -> Value:
        return union(self._call(each, arguments, variables) for each in callee)

    def _call(self, callee: Any, arguments: list[Value], variables: Variables) -> Value:
        first = arguments[0] if arguments else ANY
        if isinstance(callee, _Returning):
            return callee.result
        if isinstance(callee, _Method):
            return self._run(callee.function, [one(callee.owner), *arguments])
        if isinstance(callee, CodeType):
            return self._follow(callee, self._globals[-1], variables, arguments)
        if inspect.isfunction(callee) and any(isinstance(each, nn.Module | Row) for each in union(arguments)):
            return self._run(callee, arguments)
        if callee in (len, isinstance, hasattr, type):
            return ANY
        if callee is super:
            return variables.get("self", ANY)
        if callee in (list, tuple, iter):
            return first
        if callee in (reversed, enumerate, zip):
            items = [self.item(each, ANY) for each in arguments]
            if callee is not reversed:
                items = [one(Row((ANY, *items[:1]) if callee is enumerate else tuple(items)))]
            return _any_of(items)
        if callee is getattr and len(arguments) > 1:
            return union([self._named_attribute(first, name) for name in arguments[1]] + arguments[2:])
        self.escape(union([one(callee), *arguments]), variables)
        return ANY

    def _named_attribute(self, owner: Value, name: object) -> Value:
        if isinstance(name, str):
            return self.attribute(owner, name)
        return self.item(owner, ANY)

    def escape(self, value: Value, variables: Variables) -> None:
        for each in value:
            if isinstance(each, _Weight):
                self.read.add(each.layer)
            elif isinstance(each, (Row, *_CONTAINERS)):
                self.escape(union(_items(each)), variables)
            elif isinstance(each, nn.Module):
                self.called.add(each)
            elif isinstance(each, _Returning | CodeType):
                self.escape(self._call(each, [], variables), variables)
            elif isinstance(each, _Method) and each not in self._escaped:
                self._escaped.add(each)
                self.escape(self._call(each, [], variables), variables)

    def _run(self, function: Any, arguments: list[Value]) -> Value:
        function = inspect.unwrap(function)
        if inspect.isfunction(function):
            return self._follow(function.__code__, function.__globals__, {}, arguments)
        self.escape(union(arguments), {})
        return ANY

    def _follow(self, code: CodeType, names: dict[str, Any], outer: Variables, arguments: list[Value]) -> Value:
        if len(self._globals) >= _DEEPEST:
            self.escape(union(arguments), {})
            return ANY
        variables = {name: outer.get(name, ANY) for name in code.co_freevars}
        given = arguments + [ANY] * code.co_argcount
        variables |= dict(zip(code.co_varnames[: code.co_argcount], given, strict=False))
        key = code, *variables.values()
        self._globals.append(names)
        if key not in self._results:
            self._results[key] = ANY  # for a function that calls itself
            self._results[key] = follow(code, variables, self)
        self.escape(union(arguments[code.co_argcount :]), outer)
        self._globals.pop()
        return self._results[key]

    def follow_forwards(self, modules: Iterable[nn.Module]) -> None:
        self._globals.append({})
        for module in modules:
            # A plain sequence calls its layers only if it is called itself.
            if module not in self._layers and type(module).forward is not nn.Sequential.forward:
                methods = filter(inspect.isfunction, _definitions(module, "forward"))
                self.escape(union(one(_Method(each, module)) for each in methods), {})


def bypassed_layers(model: nn.Module, layers: Collection[nn.Module]) -> set[nn.Module]:
    uses = _Uses(layers)
    uses.follow_forwards(model.modules())
    return uses.read - uses.called
