"""Compiled functions, which run wherever their arguments lie."""

import operator
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelc._arguments import count_nodes, take
from kernelc._code import Bundle, Code, Source
from kernelc._device import Device, context, open_device
from kernelc._errors import ArgumentError, Error
from kernelc._files import write_whole
from kernelc._libraries import GENERIC, NUMPY, Library, library_of
from kernelc._pool import Pool
from kernelc._prepared import Prepared
from kernelc._sparse import require_in_step
from kernelc._worker import State, Worker

# Functions that a cache may drop, but whose code and counters a CUDA graph points at.
_captured: set["Function"] = set()


class Function:
    """An entry of a program, made by `compile` or `load`. Any number of threads may call it at once.

    A copy or a pickle has the bound arguments, and histories of delayed scaling of its own.
    """

    def __init__(
        self,
        code: Code,
        device: Device | None,
        check: bool,
        bound: Mapping[int, Any] | None = None,
        states: Mapping[str, State] | None = None,
    ) -> None:
        self._code = code
        self._device = device
        self._check = check
        bound = bound or {}
        nodes = count_nodes([code.arguments[index] for index in bound], list(bound.values()))
        self._bound = {index: take(value, code.arguments[index], nodes) for index, value in bound.items()}
        self._unbound = [each for index, each in enumerate(code.arguments) if index not in bound]
        self._has_sparse = any(each.kind == "sparse" for each in self._unbound)
        self._inherited = dict(states or {})
        self._pools: dict[Device, Pool] = {}
        self._recent = threading.local()
        self._is_cached = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._code, self._device, self._check, self._bound, self._states())

    def __repr__(self) -> str:
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self._unbound)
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
        taken, outputs = self._take(values), self._outputs(out)
        library, device = self._locate(taken, outputs)
        stream = library.stream(device.place)
        worker = self._pool(device, stream).take(stream)
        lock = worker.lock
        try:
            self._recent.worker = worker
            return worker.call(values, taken, outputs, library, stream, self._check, lend=True)
        finally:
            lock.release()
            if worker.was_captured and self._is_cached:
                _captured.add(self)

    def bind(self, /, **values: Any) -> "Function":
        """The function without these arguments, which must not change. What it derives from them is kept.

        It starts with a copy of the histories of delayed scaling, as a prepared function does.
        """
        names = [argument.name for argument in self._code.arguments]
        self._require_known(values, names)
        bound = self._bound | {names.index(name): value for name, value in values.items()}
        return Function(self._code, self._device, self._check, bound, self._states())

    def prepare(self, /, *values: Any, **named: Any) -> Prepared:
        """Does all that can be done before a call on arguments like these, or smaller."""
        return Prepared.of(self, self._take(self._in_order(values, named)))

    def report(self) -> dict[str, Any]:
        """What ran in this thread's last call, unless another thread has called since. It waits for that call."""
        return self._recent_worker().report()

    def read_state(self) -> dict[str, NDArray[np.float32]]:
        """The histories of delayed scaling, on the device of this thread's last call, or else the only one."""
        if not hasattr(self._recent, "worker") and len(states := self._states()) == 1:
            (state,) = states.values()
            return {name: np.array(history, np.float32) for name, history in state.items()}
        return self._recent_worker().read_state()

    def write_state(self, state: State, backend: str | None = None) -> None:
        """Restores what `read_state` gave, on a backend's device: by default the function's own, else the CPU."""
        worker = self._pool(open_device(backend) if backend else self._device or open_device("cpu"), 0).take(0)
        worker.lock.release()
        worker.write_state(state)

    def save(self, path: str | os.PathLike[str], architectures: Sequence[str] = ("cpu",)) -> None:
        """Writes the whole program as a bundle, or nothing. One that was loaded is written as it is."""
        origin = self._code.origin
        bundle = origin.program_for(architectures, on_demand=False).save()
        if origin.path and origin.path.exists() and Path(path).exists() and origin.path.samefile(path):
            if origin.path.read_bytes() == bundle:
                return
            raise ArgumentError(
                f"{os.fspath(path)}: @{self._code.entry} came from this file, so it is not replaced"
            )
        write_whole(path, bundle)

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

    def _take(self, values: Sequence[object]) -> list[Any]:
        nodes = count_nodes(self._unbound, values) if self._has_sparse else None
        taken = [take(value, argument, nodes) for argument, value in zip(self._unbound, values, strict=True)]
        if self._code.may_pair_values:
            bound = {self._code.arguments[index].name: value for index, value in self._bound.items()}
            require_in_step(bound | dict(zip(self.argument_names, taken, strict=True)))
        return taken

    def _locate(self, taken: Sequence[object], outputs: Sequence[object] = ()) -> tuple[Library, Device]:
        """By the first tensor, or else the first sparse matrix, or else the first array to write."""
        given: list[tuple[Any, Any]] = list(zip(self._unbound, taken, strict=True))
        if self._bound:
            given += [(self._code.arguments[index], value) for index, value in self._bound.items()]
        for kind in ("tensor", "sparse"):
            for argument, value in given:
                if argument.kind == kind:
                    array = value if kind == "tensor" else value.columns
                    library = library_of(array, argument.name)
                    return library, self._device or library.device(array, argument.name)
        for name, array in zip(self._code.result_names, outputs, strict=False):
            if array is not None:
                library = library_of(array, name)
                return library, self._device or library.device(array, name)
        device = self._device or open_device("cpu")
        return NUMPY if device.is_host else GENERIC, device

    def _pool(self, device: Device, stream: int) -> Pool:
        return self._pools.get(device) or self._pools.setdefault(
            device, Pool(self._code.on(device), self._bound, stream, self._inherited.get(device.backend, {}))
        )

    def _states(self) -> dict[str, State]:
        """By backend, so that a pickle opens on a machine that lacks the device."""
        pools = self._pools.copy()
        return self._inherited | {
            device.backend: pool.keeper.read_state() for device, pool in pools.items() if pool.keeper
        }

    def _recent_worker(self) -> Worker:
        worker: Worker | None = getattr(self._recent, "worker", None)
        if worker is None:
            raise Error(f"this thread has not called @{self._code.entry}")
        return worker


def _contract(accuracy: str | None, bits: int | None) -> tuple[str, int]:
    """The default contract, as the compiler takes it: one of the two is empty, or 0."""
    if bits is not None:
        if not 8 <= operator.index(bits) <= 64:
            raise ArgumentError(f"bits must be a whole number from 8 to 64, not {bits}")
        return accuracy or "", operator.index(bits)
    if not accuracy and (configured := context().setting("bits")):
        return "", int(configured)
    return accuracy or context().setting("accuracy"), 0


def compile(
    source: str | os.PathLike[str],
    *,
    entry: str | None = None,
    backend: str | None = None,
    fp64: str | None = None,
    accuracy: str | None = None,
    bits: int | None = None,
    scaling: str | None = None,
    fusion: bool = True,
    check: bool = True,
) -> Function:
    """Compiles IR: the text itself, or the name of its file.

    Without `backend`, each call runs on the device that holds its arguments, and the first call there compiles for
    it. A GPU's kernels are compiled by the first call that needs each, or all at once by `prepare`. `fp64`,
    `accuracy` or `bits`, and `scaling` are the defaults for ops that name none. With `check`, a call that takes
    indices or lengths waits for the device, and raises if one was out of range.
    """
    is_text = isinstance(source, str) and "func.func" in source
    text, name = (str(source).encode(), "<string>") if is_text else (Path(source).read_bytes(), os.fspath(source))
    path = None if is_text else Path(source).absolute()
    # A pickle may be opened where the configuration is another.
    fp64 = fp64 or context().setting("fp64")
    origin = Source(text, name, path, fp64, *_contract(accuracy, bits), scaling or "", "on" if fusion else "off")
    device = None if backend is None else open_device(backend)
    return Function(Code(origin, entry, device.architecture if device else "cpu"), device, check)


def load(
    path: str | os.PathLike[str], *, entry: str | None = None, backend: str | None = None, check: bool = True
) -> Function:
    """Opens a bundle, which holds executable code. The options are `compile`'s."""
    origin = Bundle(Path(path).read_bytes(), os.fspath(path), Path(path).absolute())
    return Function(Code(origin, entry, "cpu"), None if backend is None else open_device(backend), check)
