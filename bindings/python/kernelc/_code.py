"""A program's entry: where it came from, and its code on each device that has run it."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kernelc import _forks, _native
from kernelc._arguments import Argument
from kernelc._device import Device, context
from kernelc._errors import ProgramError


@dataclass(frozen=True)
class Source:
    text: bytes
    name: str
    path: Path | None
    fp64: str
    accuracy: str
    bits: int
    scaling: str
    fusion: str

    def program_for(self, architectures: Sequence[str], *, on_demand: bool) -> _native.Program:
        options = self.fp64, self.accuracy, self.bits, self.scaling, self.fusion
        return _native.compile(context(), self.text, self.name, architectures, *options, on_demand)


class Bundle:
    def __init__(self, content: bytes, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self._program = _native.Program(context(), content, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self._program.save(), self.name, self.path)

    def program_for(self, architectures: Sequence[str], *, on_demand: bool) -> _native.Program:
        return self._program


class Result(NamedTuple):
    name: str
    kind: str
    element: str
    alias: int
    pattern: int


class Loaded:
    """A function on a device. Threads may share it."""

    def __init__(self, program: _native.Program, device: Device, entry: str, arguments: list[Argument]) -> None:
        self.device = device
        self.function = _native.Function(context(), program, device, entry)
        self.arguments = arguments
        self.results = [Result(*each) for each in self.function.results()]
        self.states = self.function.states()
        self.checks_data: bool = json.loads(self.function.describe())["checks_data"]


class Code:
    """It doesn't change, so copies of a function share it. A pickle holds its origin."""

    def __init__(self, origin: Source | Bundle, entry: str | None, architecture: str) -> None:
        self.origin = origin
        self._first_architecture = architecture
        first = origin.program_for([architecture], on_demand=True)
        described = json.loads(first.describe())["targets"][0]
        self._programs = {described["architecture"]: first}
        functions = {function["name"]: function for function in described["functions"]}
        if entry is None and len(functions) == 1:
            (entry,) = functions
        if entry is None or entry not in functions:
            raise ProgramError(f"entry= must name one of the public functions, which are: {', '.join(functions)}")
        self.entry: str = entry
        written = {each["alias"] for each in functions[entry]["results"]}
        self.arguments = [
            Argument.declared(each["name"], each["type"], index in written)
            for index, each in enumerate(functions[entry]["arguments"])
        ]
        self.result_names: list[str] = [each["name"] for each in functions[entry]["results"]]
        self.may_pair_values = sum(each.kind == "sparse" for each in self.arguments) > 1 and any(
            each["op"] == "kc.values" for each in functions[entry]["source"]
        )
        self._loading = threading.Lock()
        self._loaded: dict[Device, Loaded] = {}
        _forks.watch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.origin, self.entry, self._first_architecture)

    def __deepcopy__(self, memo: object) -> "Code":
        return self

    def after_fork(self) -> None:
        self._loading = threading.Lock()

    def on(self, device: Device) -> Loaded:
        with self._loading:
            if device not in self._loaded:
                architecture = device.architecture
                if architecture not in self._programs:
                    self._programs[architecture] = self.origin.program_for([architecture], on_demand=True)
                self._loaded[device] = Loaded(self._programs[architecture], device, self.entry, self.arguments)
            return self._loaded[device]
