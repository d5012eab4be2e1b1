"""Workspace for one call at a time. It is lent, so that a function that isn't running needs none of its own."""

import os
import warnings
import weakref
from collections import defaultdict, deque
from dataclasses import dataclass

from kernelc._device import Device
from kernelc._libraries import Library

# More calls than this may run at once, but their workspaces aren't kept.
_MOST_SPARE = os.cpu_count() or 1
# The runtime cuts work into tiles that fit, but not without limit.
_SMALLEST_BYTES = 1 << 20


@dataclass(eq=False)
class Workspace:
    capsule: object
    size: int


# These don't keep a workspace alive. The worker that needed its size does, so it goes with that function.
# No lock guards them: a deque's pop and append are atomic.
_spare: defaultdict[Device, deque[weakref.ref[Workspace]]] = defaultdict(deque)


def allocate(library: Library, device: Device, size: int, stream: int) -> Workspace:
    """From the library's allocator, which alone knows how much it can give. It may be smaller than was asked."""
    wanted = size
    while True:
        try:
            array = library.empty((size,), "i1", device)
            break
        except library.out_of_memory:
            if size <= _SMALLEST_BYTES:
                raise
            size //= 2
    if size < wanted:
        warnings.warn(
            f"{device.name} has no room for a workspace of {wanted >> 20} MiB, so the call makes do with "
            f"{size >> 20} MiB",
            RuntimeWarning,
            stacklevel=1,
        )
    return Workspace(library.share(array, stream), size)


def borrow(device: Device, size: int) -> Workspace | None:
    """A spare one, if it is large enough. All calls that use these are on the default stream, and so in order."""
    spare = _spare[device]
    try:
        while (workspace := spare.pop()()) is None:
            pass
    except IndexError:
        return None
    if workspace.size >= size:
        return workspace
    workspace.capsule = None  # Its successor takes its place.
    return None


def give_back(device: Device, workspace: Workspace) -> None:
    spare = _spare[device]
    spare.append(weakref.ref(workspace))
    if len(spare) > _MOST_SPARE:
        try:
            oldest = spare.popleft()()
        except IndexError:
            return
        if oldest is not None:
            oldest.capsule = None
