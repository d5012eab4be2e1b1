"""One instance of a function on one device, and a call on it."""

import dataclasses
import json
import numbers
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelc import _native
from kernelc._device import HOST
from kernelc._elements import ELEMENTS
from kernelc._errors import ArgumentError
from kernelc._libraries import NUMPY, Library, library_of, share
from kernelc._sparse import as_sparse

State = Mapping[str, Any]  # the histories of delayed scaling, by name


class Parameter(NamedTuple):
    name: str
    kind: str
    element: str
    alias: int
    pattern: int


class Loaded:
    """A function on a device. Threads may share it."""

    def __init__(self, program: _native.Program, device: _native.Device, entry: str) -> None:
        self.device = device
        self.function = _native.Function(program, device, entry)
        self.arguments = [Parameter(*each) for each in self.function.arguments()]
        self.results = [Parameter(*each) for each in self.function.results()]
        self.states = self.function.states()
        self.checks_data: bool = json.loads(self.function.describe())["checks_data"]


def _scalar(value: Any, parameter: Parameter) -> object:
    dtype = ELEMENTS[parameter.element].dtype
    if parameter.element.startswith("i"):
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = isinstance(value, numbers.Integral | np.bool_) and least <= int(value) <= most
    else:
        fits = isinstance(value, numbers.Real)
    if not fits:
        raise ArgumentError(
            f"argument '{parameter.name}' is {value!r}, but must be a number that {parameter.element} holds"
        )
    return NUMPY.share(np.array(value, dtype), 0)


def _shared(value: Any, parameter: Parameter, stream: int) -> object:
    name = parameter.name
    if parameter.kind == "tensor":
        return share(value, name, stream)
    if parameter.kind == "scalar":
        return _scalar(value, parameter)
    matrix = as_sparse(value, name)
    if len(matrix.shape) != 2 or not all(isinstance(size, numbers.Integral) for size in matrix.shape):
        raise ArgumentError(f"argument '{name}' has the shape {matrix.shape}, which must be two integers")
    values = None if parameter.element == "i1" or matrix.values is None else share(matrix.values, name, stream)
    return (
        *matrix.shape,
        matrix.compressed,
        share(matrix.rows, name, stream),
        share(matrix.columns, name, stream),
        values,
    )


def _arrays_of(value: object, parameter: Parameter) -> list[object]:
    if parameter.kind != "sparse":
        return [value] if parameter.kind == "tensor" else []
    matrix = as_sparse(value, parameter.name)
    return [matrix.rows, matrix.columns, *([] if parameter.element == "i1" else [matrix.values])]


class Worker:
    """A call needs its lock held; the other methods take it. `bound` is by the arguments' places."""

    def __init__(self, loaded: Loaded, bound: Mapping[int, object], stream: int, state: State) -> None:
        self.lock = threading.Lock()
        self.loaded = loaded
        self.stream = stream  # of its last call
        self.instance = _native.Instance(loaded.function, loaded.device)
        self._bound = bound
        self._unbound = [index for index in range(len(loaded.arguments)) if index not in bound]
        for index, value in bound.items():
            self.instance.bind(index, _shared(value, loaded.arguments[index], stream))
        self.write_state(state)

    def share_arguments(self, values: Sequence[object], stream: int) -> tuple[object, ...]:
        parameters = self.loaded.arguments
        return tuple(
            [_shared(value, parameters[index], stream) for index, value in zip(self._unbound, values, strict=True)]
        )

    def _argument(self, values: Sequence[object], index: int) -> object:
        return self._bound[index] if index in self._bound else values[self._unbound.index(index)]

    def _all_follow(self, values: Sequence[object], results: Sequence[object], stream: int) -> bool:
        arrays = list(results)
        for index, value in zip(self._unbound, values, strict=True):
            arrays += _arrays_of(value, self.loaded.arguments[index])
        return all(library_of(array, "").follows(array, self.loaded.device.place, stream) for array in arrays)

    def call(
        self, values: Sequence[object], out: Sequence[object], library: Library, check: bool, lend: bool
    ) -> Any:
        """`out` has an array, or None, for each result."""
        loaded, device = self.loaded, self.loaded.device
        stream = library.stream(device.place)
        # Two streams must not use one instance at once. Whoever captures a graph has ordered them already.
        if stream != self.stream and not device.is_capturing(stream):
            device.synchronize(self.stream)
            self.stream = stream
        arguments = self.share_arguments(values, stream)
        shapes, workspace_bytes = self.instance.plan(
            arguments, lend and library.lends_workspace and device.place != HOST
        )
        results: list[object] = []
        for parameter, shape, given in zip(loaded.results, shapes, out, strict=True):
            if given is None and parameter.alias >= 0:
                given = self._argument(values, parameter.alias)
            if given is not None:
                library_of(given, parameter.name).note_written(given)
            results.append(library.empty(shape, parameter.element, device) if given is None else given)
        workspace = (
            library.share(library.empty((workspace_bytes,), "i1", device), stream) if workspace_bytes else None
        )
        shared = tuple(
            [
                share(result, parameter.name, stream)
                for result, parameter in zip(results, loaded.results, strict=True)
            ]
        )
        self.instance.launch(arguments, shared, stream, workspace, check and loaded.checks_data)
        if (
            device.place != HOST
            and not self._all_follow(values, results, stream)
            and not device.is_capturing(stream)
        ):
            device.synchronize(stream)

        for index, parameter in enumerate(loaded.results):
            if parameter.pattern >= 0:
                pattern = as_sparse(self._argument(values, parameter.pattern), parameter.name)
                results[index] = dataclasses.replace(pattern, values=results[index])
        return results[0] if len(results) == 1 else tuple(results)

    def report(self) -> dict[str, Any]:
        with self.lock:
            report: dict[str, Any] = json.loads(self.instance.report())
        return report

    def read_state(self) -> dict[str, NDArray[np.float32]]:
        with self.lock:
            return {
                name: np.array(self.instance.read_state(name, size, self.stream), np.float32)
                for name, size in self.loaded.states.items()
            }

    def write_state(self, state: State) -> None:
        with self.lock:
            for name, history in state.items():
                self.instance.write_state(name, np.asarray(history, np.float32).tolist(), self.stream)
