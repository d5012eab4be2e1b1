"""The workers of one function on one device: one for each call that may run at the same time as another."""

import os
import threading
from collections.abc import Mapping

from kernelc._code import Loaded
from kernelc._worker import State, Worker

_PER_THREAD_STREAM = 2  # CUDA's handle for a stream that is another one on each thread
# A program may make streams without end.
_MOST_WORKERS = max(32, 2 * (os.cpu_count() or 1))


class Pool:
    """It has no lock of its own. Its tuples are replaced whole, and a race can at worst cost a worker."""

    def __init__(self, loaded: Loaded, bound: Mapping[int, object], stream: int, state: State) -> None:
        self._loaded = loaded
        self._bound = bound
        # Calls that keep a history must share one worker, and take turns.
        self.keeper = Worker(loaded, bound, stream, state) if loaded.states else None
        self._workers: tuple[tuple[object, Worker], ...] = ()  # each with its stream
        self._latest: Worker | None = None
        self._of_graphs: list[Worker] = []

    def take(self, stream: int) -> Worker:
        """A worker whose lock is held."""
        if self.keeper is not None:
            self.keeper.lock.acquire()
            return self.keeper
        device = self._loaded.device
        if not device.is_host and device.is_capturing(stream):
            return self._take_for_graph(stream)
        queue = (stream, threading.get_ident()) if stream == _PER_THREAD_STREAM else stream
        for its_queue, worker in self._workers:
            if its_queue == queue and worker.lock.acquire(blocking=False):
                if not worker.was_captured:
                    break
                worker.lock.release()
        else:
            worker = Worker(self._loaded, self._bound, stream, {})
            worker.lock.acquire()
            others = [each for each in self._workers if not each[1].was_captured]
            self._workers = (*others[1 - _MOST_WORKERS :], (queue, worker))
        self._latest = worker
        return worker

    def _take_for_graph(self, stream: int) -> Worker:
        """A capture can't allocate, so it takes over the worker that was warmed up, on whichever stream.

        That one never serves a plain call again, since a replay writes its counters and reads what it has derived.
        Graphs may share it: no kernel reads a counter. But what was derived from bound arguments can depend on the
        shapes, so with those each warm-up's worker is kept.
        """
        warm = self._latest
        if warm is not None and not warm.was_captured and (self._bound or not self._of_graphs):
            self._of_graphs.append(warm)
        elif not self._of_graphs:
            self._of_graphs.append(Worker(self._loaded, self._bound, stream, {}))
        worker = self._of_graphs[-1]
        worker.lock.acquire()
        worker.was_captured = True
        return worker
