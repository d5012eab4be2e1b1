"""Functions that are made ready for arguments of known sizes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kernelc import _native
from kernelc._arguments import Argument, shared
from kernelc._device import Device
from kernelc._elements import BEYOND_NUMPY, ELEMENTS
from kernelc._errors import ArgumentError
from kernelc._libraries import Library, Numpy
from kernelc._record import open_records
from kernelc._threads import follow_torch
from kernelc._worker import State, Worker

if TYPE_CHECKING:
    from kernelc._function import Function


def _outline(taken: Any, argument: Argument, stream: int) -> Any:
    """All that preparing reads of a value: a scalar itself, and else types, shapes and strides."""
    if argument.kind == "scalar":
        return taken
    parts: Any = shared(taken, argument, stream)
    if argument.kind == "tensor":
        return _layout(parts, argument)
    return *parts[:3], *(None if part is None else _layout(part, argument) for part in parts[3:])


def _layout(tensor: object, argument: Argument) -> tuple[Any, ...]:
    try:
        return _native.layout_of(tensor)[1:]
    except BufferError as problem:
        raise ArgumentError(f"argument '{argument.name}' can't be shared through DLPack: {problem}") from problem


def _hollow(outline: Any, argument: Argument, device: Device) -> object:
    """What `_native` takes for a value of that outline, with no data."""

    def tensor(layout: Any) -> object:
        code_and_bits, shape, strides = layout
        return _native.wrap(None, 0, device.place, code_and_bits, shape, strides, True, True)

    if argument.kind == "scalar":
        return shared(outline, argument, 0)
    if argument.kind == "tensor":
        return tensor(outline)
    return *outline[:3], *(None if part is None else tensor(part) for part in outline[3:])


class Prepared:
    """A function with an instance and a workspace of its own. A call compiles nothing, and allocates only results.

    So it can be captured in a CUDA graph, which it must outlive. Calls from several threads take turns. A copy or a
    pickle is prepared again, for the same sizes.
    """

    def __init__(
        self, function: "Function", library: Library, device: Device, outlines: Sequence[Any], state: State
    ) -> None:
        self._function = function
        self._library = library
        self._device = device
        self._outlines = outlines
        stream = library.stream(device.place)
        loaded = function._code.on(device)
        self._worker = Worker(loaded, function._bound, stream, state)
        arguments = tuple(
            _hollow(outline, argument, device)
            for outline, argument in zip(outlines, function._unbound, strict=True)
        )
        self._worker.instance.prepare(arguments, stream)

        # Small calls on NumPy's own arrays would otherwise spend most of their time in Python.
        self._plain_types: tuple[type, ...] | None = None
        is_plain = all(
            each.kind == "tensor" and ELEMENTS[each.element].dtype not in BEYOND_NUMPY
            for side in (loaded.arguments, loaded.results)
            for each in side
        )
        if (
            is_plain
            and isinstance(library, Numpy)
            and len(loaded.results) == 1
            and loaded.results[0].alias < 0
            and not loaded.states
        ):
            self._plain_types = (np.ndarray,) * len(outlines)
            self._result_shape = self._worker.instance.plan(arguments, (0,), False)[0][0]
            self._result_dtype = ELEMENTS[loaded.results[0].element].dtype
        self._check = function._check and loaded.checks_data

    @staticmethod
    def of(function: "Function", taken: Sequence[object]) -> "Prepared":
        library, device = function._locate(taken)
        stream = library.stream(device.place)
        outlines = [_outline(value, each, stream) for value, each in zip(taken, function._unbound, strict=True)]
        return Prepared(function, library, device, outlines, function._states().get(device.backend, {}))

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (self._function, self._library, self._device, self._outlines, self.read_state())

    def __call__(self, /, *values: Any, out: Any = None, **named: Any) -> Any:
        """As a call of the function."""
        worker = self._worker
        is_plain = tuple(map(type, values)) == self._plain_types and (out is None or type(out) is np.ndarray)
        if is_plain and not named and not open_records:
            result = np.empty(self._result_shape, self._result_dtype) if out is None else out
            follow_torch()
            try:
                with worker.lock:
                    worker.instance.launch(values, (result,), 0, None, 0, self._check)
                return result
            except ArgumentError:
                # An array may need a copy, or the result another shape. Any other fault comes up again below.
                pass
        function, library = self._function, self._library
        values = function._in_order(values, named)
        taken, outputs = function._take(values), function._outputs(out)
        stream = library.stream(self._device.place)
        with worker.lock:
            # A graph points at the workspace, so a later call must neither write it nor replace it by a larger one.
            lend = worker.was_captured and not self._device.is_capturing(stream)
            return worker.call(values, taken, outputs, library, stream, function._check, lend)

    def report(self) -> dict[str, Any]:
        """What ran in the last call. It waits for that call."""
        return self._worker.report()

    def read_state(self) -> dict[str, NDArray[np.float32]]:
        """Its own histories of delayed scaling."""
        return self._worker.read_state()

    def write_state(self, state: State) -> None:
        self._worker.write_state(state)
