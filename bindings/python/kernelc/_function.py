"""Compiled functions, which run wherever their arguments lie."""

import copy
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelc import _native
from kernelc._device import HOST, context, open_device
from kernelc._elements import BEYOND_NUMPY, ELEMENTS
from kernelc._errors import ArgumentError, Error, ProgramError
from kernelc._libraries import GENERIC, NUMPY, Library, library_of
from kernelc._sparse import as_sparse
from kernelc._worker import Loaded, State, Worker


class _Argument(NamedTuple):
    name: str
    type: str  # as the IR spells it


class _Code:
    """A program's entry, on each device that has run it."""

    def __init__(
        self, program_for: Callable[[Sequence[str]], _native.Program], first: _native.Program, entry: str | None
    ):
        self.program_for = program_for
        described = json.loads(first.describe())["targets"][0]
        self._programs = {described["architecture"]: first}
        functions = {function["name"]: function for function in described["functions"]}
        if entry is None and len(functions) == 1:
            (entry,) = functions
        if entry is None or entry not in functions:
            raise ProgramError(f"entry= must name one of the public functions, which are: {', '.join(functions)}")
        self.entry: str = entry
        self.arguments = [_Argument(each["name"], each["type"]) for each in functions[entry]["arguments"]]
        self.result_names: list[str] = [each["name"] for each in functions[entry]["results"]]
        self._loading = threading.Lock()
        self._loaded: dict[_native.Device, Loaded] = {}

    def on(self, device: _native.Device) -> Loaded:
        with self._loading:
            if device not in self._loaded:
                architecture = device.architecture
                if architecture not in self._programs:
                    self._programs[architecture] = self.program_for([architecture])
                self._loaded[device] = Loaded(self._programs[architecture], device, self.entry)
            return self._loaded[device]


@dataclass
class _Workers:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pools: dict[tuple[object, ...], list[Worker]] = field(default_factory=dict)
    recent: threading.local = field(default_factory=threading.local)
    inherited: dict[object, State] = field(default_factory=dict)  # by device, from the function that was bound


class Function:
    """An entry of a program, made by `compile` or `load`. Any number of threads may call it at once."""

    def __init__(self, code: _Code, backend: str | None, check: bool) -> None:
        self._code = code
        self._device = None if backend is None else open_device(backend)
        self._check = check
        self._bound: dict[int, object] = {}
        self._unbound = code.arguments
        self._workers = _Workers()

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}: {spelled}" for name, spelled in self._unbound)
        return f"<kernelc.Function @{self._code.entry}({arguments})>"

    @property
    def argument_names(self) -> list[str]:
        """Of the arguments that are not bound, in order."""
        return [argument.name for argument in self._unbound]

    @property
    def result_names(self) -> list[str]:
        return list(self._code.result_names)

    def __call__(self, /, *values: Any, out: Any = None, **named: Any) -> Any:
        """Gives the result, or a tuple of them, as arrays of the first array argument's library.

        `out` is an array to write the result to, or a tuple with an array or None for each.
        """
        values = self._in_order(values, named)
        library, device = self._locate(values)
        worker = self._take_worker(device, library.stream(device.place))
        try:
            self._workers.recent.worker = worker
            return worker.call(values, self._outputs(out), library, self._check, lend=True)
        finally:
            worker.lock.release()

    def bind(self, /, **values: Any) -> "Function":
        """The function without these arguments, which must not change. What it derives from them is kept.

        It starts with a copy of the histories of delayed scaling, as a prepared function does.
        """
        names = [argument.name for argument in self._code.arguments]
        self._require_known(values, names)
        bound = copy.copy(self)
        bound._bound = self._bound | {names.index(name): value for name, value in values.items()}
        bound._unbound = [each for index, each in enumerate(self._code.arguments) if index not in bound._bound]
        bound._workers = _Workers(inherited=self._states())
        return bound

    def prepare(self, /, *values: Any, **named: Any) -> "Prepared":
        """Does all that can be done before a call on arguments like these, or smaller."""
        return Prepared(self, self._in_order(values, named))

    def report(self) -> dict[str, Any]:
        """What ran in this thread's last call, unless another thread has called since. It waits for that call."""
        return self._recent_worker().report()

    def read_state(self) -> dict[str, NDArray[np.float32]]:
        """The histories of delayed scaling, on the device of this thread's last call."""
        return self._recent_worker().read_state()

    def write_state(self, state: State, backend: str | None = None) -> None:
        """Restores what `read_state` gave, on a backend's device: by default the function's own, else the CPU."""
        worker = self._take_worker(open_device(backend) if backend else self._device or open_device("cpu"), 0)
        worker.lock.release()
        worker.write_state(state)

    def save(self, path: str | os.PathLike[str], architectures: Sequence[str] = ("cpu",)) -> None:
        """Writes the whole program as a bundle. One that was loaded is written as it is."""
        Path(path).write_bytes(self._code.program_for(architectures).save())

    def _require_known(self, named: Mapping[str, object], names: Sequence[str]) -> None:
        for name in named:
            if name not in names:
                raise ArgumentError(
                    f"@{self._code.entry} has no argument '{name}' left to give; it has {list(names)}"
                )

    def _in_order(self, values: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        if not named and len(values) == len(self._unbound):
            return values
        names = self.argument_names
        if len(values) > len(names):
            raise ArgumentError(f"@{self._code.entry} takes {names}, but {len(values)} arguments are given")
        self._require_known(named, names[len(values) :])
        for name in names[len(values) :]:
            if name not in named:
                raise ArgumentError(f"argument '{name}' of @{self._code.entry} is missing")
        return values + tuple(named[name] for name in names[len(values) :])

    def _outputs(self, out: Any) -> Sequence[object]:
        count = len(self._code.result_names)
        outputs = [None] * count if out is None else out if isinstance(out, tuple) else [out]
        if len(outputs) != count:
            raise ArgumentError(f"out= has {len(outputs)} arrays, but the results are {self._code.result_names}")
        return outputs

    def _locate(self, values: Sequence[object]) -> tuple[Library, _native.Device]:
        """By the first tensor, or else the first sparse matrix."""
        given = list(zip(self._unbound, values, strict=True))
        given += [(self._code.arguments[index], value) for index, value in self._bound.items()]
        for prefix in ("tensor", "!kc.sparse"):
            for (name, spelled), value in given:
                if spelled.startswith(prefix):
                    array = value if prefix == "tensor" else as_sparse(value, name).columns
                    library = library_of(array, name)
                    return library, self._device or library.device(array, name)
        device = self._device or open_device("cpu")
        return NUMPY if device.place == HOST else GENERIC, device

    def _take_worker(self, device: _native.Device, stream: int) -> Worker:
        """A worker whose lock is held. Calls that keep a history must share one, and take turns."""
        loaded = self._code.on(device)
        # CUDA's stream 2 is another one on each thread.
        key = (device,) if loaded.states else (device, stream, threading.get_ident() if stream == 2 else 0)
        with self._workers.lock:
            pool = self._workers.pools.setdefault(key, [])
            for worker in pool:
                if worker.lock.acquire(blocking=False):
                    return worker
            if not (pool and loaded.states):
                pool.append(Worker(loaded, self._bound, stream, self._workers.inherited.get(device, {})))
                pool[-1].lock.acquire()
                return pool[-1]
        pool[0].lock.acquire()
        return pool[0]

    def _states(self) -> dict[object, State]:
        with self._workers.lock:
            keepers = [pool[0] for pool in self._workers.pools.values() if pool and pool[0].loaded.states]
        return self._workers.inherited | {worker.loaded.device: worker.read_state() for worker in keepers}

    def _recent_worker(self) -> Worker:
        worker: Worker | None = getattr(self._workers.recent, "worker", None)
        if worker is None:
            raise Error(f"this thread has not called @{self._code.entry}")
        return worker


class Prepared:
    """A function with an instance and a workspace of its own. A call compiles nothing, and allocates only results.

    So it can be captured in a CUDA graph, which it must outlive. Calls from several threads take turns.
    """

    def __init__(self, function: Function, values: tuple[Any, ...]) -> None:
        self._function = function
        self._library, device = function._locate(values)
        stream = self._library.stream(device.place)
        loaded = function._code.on(device)
        self._worker = Worker(loaded, function._bound, stream, function._states().get(device, {}))
        arguments = self._worker.share_arguments(values, stream)
        self._worker.instance.prepare(arguments, stream)

        # Small calls on NumPy's own arrays would otherwise spend most of their time in Python.
        self._plain_types: tuple[type, ...] | None = None
        parameters = loaded.arguments + loaded.results
        dtypes = [ELEMENTS[parameter.element].dtype for parameter in parameters]
        is_plain = (
            all(each.kind == "tensor" and each.alias < 0 for each in parameters)
            and not BEYOND_NUMPY.keys() & dtypes
        )
        if (
            is_plain
            and self._library is NUMPY
            and len(loaded.results) == 1
            and not loaded.states
            and all(type(each) is np.ndarray for each in values)
        ):
            self._plain_types = (np.ndarray,) * len(values)
            self._result_shape = self._worker.instance.plan(arguments, False)[0][0]
            self._result_dtype = dtypes[-1]
        self._lock = self._worker.lock
        self._launch = self._worker.instance.launch
        self._check = function._check and loaded.checks_data

    def __call__(self, /, *values: Any, out: Any = None, **named: Any) -> Any:
        """As a call of the function."""
        if not named and tuple(map(type, values)) == self._plain_types and (out is None or type(out) is np.ndarray):
            result = np.empty(self._result_shape, self._result_dtype) if out is None else out
            try:
                with self._lock:
                    self._launch(values, (result,), 0, None, self._check)
                return result
            except ArgumentError:
                # The result may need another shape. Any other fault comes up again below.
                pass
        function = self._function
        values = function._in_order(values, named)
        with self._lock:
            return self._worker.call(values, function._outputs(out), self._library, function._check, lend=False)

    def report(self) -> dict[str, Any]:
        """What ran in the last call. It waits for that call."""
        return self._worker.report()

    def read_state(self) -> dict[str, NDArray[np.float32]]:
        """Its own histories of delayed scaling."""
        return self._worker.read_state()

    def write_state(self, state: State) -> None:
        self._worker.write_state(state)


def compile(
    source: str | os.PathLike[str],
    *,
    entry: str | None = None,
    backend: str | None = None,
    fp64: str | None = None,
    accuracy: str | None = None,
    scaling: str | None = None,
    fusion: bool = True,
    check: bool = True,
) -> Function:
    """Compiles IR: the text itself, or the name of its file.

    Without `backend`, each call runs on the device that holds its arguments, and the first call there compiles for
    it. `fp64`, `accuracy` and `scaling` are the defaults for ops that name none. With `check`, a call that takes
    indices or lengths waits for the device, and raises if one was out of range.
    """
    is_text = isinstance(source, str) and "func.func" in source
    text, name = (str(source).encode(), "<string>") if is_text else (Path(source).read_bytes(), os.fspath(source))

    def program_for(architectures: Sequence[str]) -> _native.Program:
        defaults = fp64 or "", accuracy or "", scaling or "", "on" if fusion else "off"
        return _native.compile(context(), text, name, architectures, *defaults)

    first = program_for([open_device(backend).architecture if backend else "cpu"])
    return Function(_Code(program_for, first, entry), backend, check)


def load(
    path: str | os.PathLike[str], *, entry: str | None = None, backend: str | None = None, check: bool = True
) -> Function:
    """Opens a bundle, which holds executable code. The options are `compile`'s."""
    program = _native.Program(context(), Path(path).read_bytes(), os.fspath(path))
    return Function(_Code(lambda _: program, program, entry), backend, check)
