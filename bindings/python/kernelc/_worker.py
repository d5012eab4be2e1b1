"""One instance of a function on one device, and a call on it."""

import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelc import _forks, _native, _workspace
from kernelc._arguments import arrays_of, shared
from kernelc._code import Loaded
from kernelc._errors import ArgumentError, OutOfMemoryError
from kernelc._libraries import GENERIC, Library, library_of, plain, share
from kernelc._record import open_records
from kernelc._results import note_written, require_apart
from kernelc._sparse import Reduced, Sparse
from kernelc._threads import follow_torch

State = Mapping[str, Any]  # the histories of delayed scaling, by name


class Worker:
    """A call needs its lock held; the other methods take it. `bound` is by the arguments' places."""

    def __init__(self, loaded: Loaded, bound: Mapping[int, object], stream: int, state: State) -> None:
        self.lock = threading.Lock()
        self.loaded = loaded
        self.stream = stream  # of its last call that was not captured
        self.was_captured = False
        self._bound = bound
        self._shared = {index: shared(value, loaded.arguments[index], stream) for index, value in bound.items()}
        unbound = (index for index in range(len(loaded.arguments)) if index not in bound)
        self._places = {index: place for place, index in enumerate(unbound)}
        self._unbound = [loaded.arguments[index] for index in self._places]
        self._workspace: _workspace.Workspace | None = None  # which it lends to all others
        self._kept_for_graphs: list[object] = []
        self.instance = self._new_instance()
        self.write_state(state)
        _forks.watch(self)

    def _new_instance(self) -> _native.Instance:
        instance = _native.Instance(self.loaded.function, self.loaded.device)
        for index, value in self._shared.items():
            instance.bind(index, value)
        return instance

    def after_fork(self) -> None:
        """An instance that was in the middle of a call is good for nothing but its histories."""
        if not self.lock.locked():
            return
        self.lock = threading.Lock()
        # CUDA refuses every call in a forked child, so there an error is all that is left to give.
        if self.loaded.device.is_host:
            state = self.read_state()
            self.instance = self._new_instance()
            self.write_state(state)

    def share_arguments(self, values: Sequence[object], stream: int) -> tuple[object, ...]:
        return tuple(
            [shared(value, argument, stream) for argument, value in zip(self._unbound, values, strict=True)]
        )

    def _argument(self, values: Sequence[object], index: int) -> Any:
        return self._bound[index] if index in self._bound else values[self._places[index]]

    def call(
        self,
        given: Sequence[object],
        taken: Sequence[object],
        out: Sequence[object],
        library: Library,
        stream: int,
        check: bool,
        lend: bool,
    ) -> Any:
        """`taken` has what `take` made of each given value. `out` has an array, or None, for each result."""
        loaded, device = self.loaded, self.loaded.device
        follow_torch()
        is_capturing = not device.is_host and device.is_capturing(stream)
        self.was_captured |= is_capturing
        # Two streams must not use one instance at once. Whoever captures a graph has ordered them already.
        if stream != self.stream and not is_capturing:
            device.synchronize(self.stream)
            self.stream = stream
        arguments = self.share_arguments(taken, stream)
        try:
            new = tuple(
                [index for index, each in enumerate(loaded.results) if each.alias < 0 and out[index] is None]
            )
            shapes, workspace_bytes = self.instance.plan(arguments, new, lend)
            results, written = self._results(given, taken, out, shapes, library, stream)
            pointed = tuple(
                [share(array, each.name, stream) for array, each in zip(written, loaded.results, strict=True)]
            )
            self._launch(arguments, pointed, library, stream, workspace_bytes, check, is_capturing)
        except ArgumentError as problem:
            self._explain(problem, taken)
            raise
        if is_capturing:
            self._keep_copies(given, taken)
        elif not device.is_host and not self._all_follow(taken, written, stream):
            device.synchronize(stream)
        if not is_capturing:
            for reports in list(open_records.values()):
                reports.append(json.loads(self.instance.report()))

        for index, result in enumerate(loaded.results):
            if written[index] is not results[index]:
                results[index][...] = written[index]
            if result.pattern >= 0:
                pattern = self._argument(taken, result.pattern)
                results[index] = Sparse(
                    pattern.shape, pattern.rows, pattern.columns, results[index], pattern.compressed
                )
        return results[0] if len(results) == 1 else tuple(results)

    def _results(
        self,
        given: Sequence[object],
        taken: Sequence[object],
        out: Sequence[object],
        shapes: Mapping[int, tuple[int, ...]],
        library: Library,
        stream: int,
    ) -> tuple[list[Any], list[Any]]:
        """The arrays to give back, and those that the kernels write."""
        loaded = self.loaded
        results, written = [], []
        has_stand_in = False
        for index, (result, array) in enumerate(zip(loaded.results, out, strict=True)):
            if result.alias >= 0 and (array is None or array is self._argument(given, result.alias)):
                array, target = self._argument(given, result.alias), self._argument(taken, result.alias)
                note_written(array, result)
            elif array is None:
                array = target = library.empty(shapes[index], result.element, loaded.device)
            else:
                target = plain(array, result.name)
                note_written(array, result)
            has_stand_in |= target is not array
            results.append(array)
            written.append(target)
        if has_stand_in and len(results) > 1:
            require_apart(results, loaded.results, stream)
        return results, written

    def _launch(
        self,
        arguments: tuple[object, ...],
        results: tuple[object, ...],
        library: Library,
        stream: int,
        size: int,
        check: bool,
        is_capturing: bool,
    ) -> None:
        """With a lent workspace of that size, or with the instance's own if it is 0."""
        device, launch = self.loaded.device, self.instance.launch
        check = check and self.loaded.checks_data
        if size == 0:
            launch(arguments, results, stream, None, 0, check)
            return
        is_shared = device.is_host or not library.lends_workspace
        if not is_shared:
            workspace = _workspace.allocate(library, device, size, stream)
            if is_capturing and not library.reserves_for_graphs:
                self._kept_for_graphs.append(workspace)
        elif (spare := _workspace.borrow(device, size)) is not None:
            workspace = spare
        else:
            workspace = self._workspace = _workspace.allocate(GENERIC, device, size, 0)
        try:
            # Tiles are cut to the workspace, so a larger one than was planned could change the last bits.
            launch(arguments, results, stream, workspace.capsule, min(size, workspace.size), check)
        except OutOfMemoryError:
            # The plan is for row-major results, and others may need more. Nothing has been queued yet.
            if is_capturing or workspace.size < size:
                raise
            launch(arguments, results, stream, None, 0, check)
        finally:
            if is_shared:
                _workspace.give_back(device, workspace)

    def _explain(self, problem: ArgumentError, taken: Sequence[object]) -> None:
        """Raises a fuller error if the entries that it counts are not those that a matrix stores."""
        for index, argument in enumerate(self.loaded.arguments):
            matrix = self._argument(taken, index)
            if isinstance(matrix, Reduced) and str(len(matrix.columns)) in str(problem):
                raise ArgumentError(f"{problem}. {matrix.remark(argument.name)}") from None

    def _keep_copies(self, given: Sequence[object], taken: Sequence[object]) -> None:
        """A graph fills them anew in each replay, so their memory must not be given to other arrays."""
        for argument, original, value in zip(self._unbound, given, taken, strict=True):
            own = arrays_of(original, argument) if argument.kind == "tensor" or isinstance(original, Sparse) else []
            self._kept_for_graphs += [
                array
                for array in arrays_of(value, argument)
                if not library_of(array, argument.name).reserves_for_graphs
                and all(array is not each for each in own)
            ]

    def _all_follow(self, taken: Sequence[object], results: Sequence[object], stream: int) -> bool:
        arrays = list(results)
        for argument, value in zip(self._unbound, taken, strict=True):
            arrays += arrays_of(value, argument)
        return all(library_of(array, "").follows(array, self.loaded.device.place, stream) for array in arrays)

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
