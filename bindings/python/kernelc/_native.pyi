"""The embedding API of kernelc.h. Addresses and streams are integers, and an empty string stands for NULL.

A tensor or a scalar is passed as a DLPack capsule, which is borrowed, or as a NumPy array. Unsigned bytes
serve for an 8-bit float. A sparse argument is
(rows, columns, compressed, row indices, column indices, values or None).
"""

from collections.abc import Sequence
from typing import Any

def version() -> str: ...
def element_types() -> list[tuple[str, int, int]]:
    """Each type's name in the IR, its DLPack code and its bits."""

def wrap(
    owner: object,
    address: int,
    place: tuple[int, int],
    code_and_bits: tuple[int, int],
    shape: Sequence[int],
    strides: Sequence[int],
    is_versioned: bool,
    is_read_only: bool,
    /,
) -> Any:
    """A DLPack capsule that keeps `owner` alive."""

def layout_of(tensor: object, /) -> tuple[int, tuple[int, int], list[int], list[int]]:
    """Its address, its type's code and bits, its shape, and its strides in elements."""

class Context:
    def setting(self, key: str, /) -> str: ...
    def describe(self) -> str: ...

class Memory:
    @property
    def address(self) -> int: ...

class Device:
    def __init__(self, context: Context, backend: str, /) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def architecture(self) -> str: ...
    @property
    def place(self) -> tuple[int, int]: ...
    def allocate(self, size: int, /) -> Memory: ...
    def upload(self, to: int, source: int, size: int, /) -> None: ...
    def download(self, to: int, source: int, size: int, /) -> None: ...
    def synchronize(self, stream: int, /) -> None: ...
    def is_capturing(self, stream: int, /) -> bool: ...

class Program:
    def __init__(self, context: Context, bundle: bytes, name: str, /) -> None: ...
    def describe(self) -> str: ...
    def save(self) -> bytes: ...

def compile(
    context: Context,
    source: bytes,
    name: str,
    architectures: Sequence[str],
    fp64: str,
    accuracy: str,
    bits: int,
    scaling: str,
    fusion: str,
    on_demand: bool,
    /,
) -> Program: ...
def infer_types(op: str, operands: Sequence[str], attributes: str, results: Sequence[str], /) -> list[str]:
    """As kc_infer_types."""

class Function:
    def __init__(self, context: Context, program: Program, device: Device, entry: str, /) -> None: ...
    def describe(self) -> str: ...
    def results(self) -> list[tuple[str, str, str, int, int]]:
        """Each one's name, kind, element, alias and pattern."""
    def states(self) -> dict[str, int]: ...

class Instance:
    """One thread at a time may use it."""
    def __init__(self, function: Function, device: Device, /) -> None: ...
    def bind(self, index: int, value: object, /) -> None: ...
    def plan(
        self, arguments: tuple[object, ...], shaped: tuple[int, ...], with_workspace: bool, /
    ) -> tuple[dict[int, tuple[int, ...]], int]:
        """The shapes of the results at the places in `shaped`, and the workspace's bytes."""
    def prepare(self, arguments: tuple[object, ...], stream: int, /) -> None: ...
    def launch(
        self,
        arguments: tuple[object, ...],
        results: tuple[object, ...],
        stream: int,
        workspace: object,
        workspace_bytes: int,
        check: bool,
        /,
    ) -> None:
        """With `check`, it waits and raises a fault in the data, unless the stream is being captured."""
    def report(self) -> str: ...
    def read_state(self, name: str, length: int, stream: int, /) -> list[float]: ...
    def write_state(self, name: str, values: Sequence[float], stream: int, /) -> None: ...
