"""Shows what ran."""

import contextlib
from collections.abc import Iterator
from typing import Any

# Autograd runs a GPU's backward pass on a thread of its own, so these are the whole process's.
open_records: dict[object, list[dict[str, Any]]] = {}


@contextlib.contextmanager
def record() -> Iterator[list[dict[str, Any]]]:
    """Gives a list. Each call that any thread makes meanwhile waits for its device, and appends its report."""
    key = object()
    reports = open_records[key] = []
    try:
        yield reports
    finally:
        del open_records[key]
