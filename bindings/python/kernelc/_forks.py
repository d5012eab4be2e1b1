"""A forked child has only the thread that forked, so a lock that another one held would never be released."""

import os
import weakref
from typing import Protocol


class Locking(Protocol):
    def after_fork(self) -> None: ...


_watched: weakref.WeakSet[Locking] = weakref.WeakSet()


def watch(owner: Locking) -> None:
    """Has the owner's `after_fork` called in each child, for as long as it lives."""
    _watched.add(owner)


def _in_child() -> None:
    for owner in list(_watched):
        owner.after_fork()


os.register_at_fork(after_in_child=_in_child)
