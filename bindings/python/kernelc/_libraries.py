"""What differs between array libraries: how they share memory, make results and name their current stream.

None is imported here. If a caller has a library's array, that library is loaded already.
"""

import functools
import sys
from typing import Any

import numpy as np

from kernelc import _native
from kernelc._device import CUDA, HOST, MANAGED, DeviceArray, Place, device_at
from kernelc._elements import BEYOND_NUMPY, ELEMENTS
from kernelc._errors import ArgumentError


class Library:
    """Any library that speaks DLPack. Its results are DeviceArrays, on the default stream."""

    # Whether workspace should come from its allocator, which knows about streams and captured graphs.
    lends_workspace = False

    def device(self, array: Any, name: str) -> _native.Device:
        if isinstance(array, DeviceArray):
            return array._device
        return device_at(array.__dlpack_device__(), name)

    def stream(self, place: Place) -> int:
        return 0

    def follows(self, array: Any, place: Place, stream: int) -> bool:
        """Whether the library's next use of the array's memory, even once it is freed, waits for the stream."""
        return isinstance(array, DeviceArray) and stream == 0 if self is GENERIC else stream == self.stream(place)

    def empty(self, shape: tuple[int, ...], element: str, device: _native.Device) -> Any:
        return DeviceArray(device, shape, element)

    def share(self, array: Any, stream: int) -> object:
        """What `_native` takes for the array, once the stream will wait for whatever is writing it."""
        on_stream = (stream or 1) if array.__dlpack_device__()[0] in (CUDA, MANAGED) else None
        try:
            return array.__dlpack__(stream=on_stream, max_version=(1, 1), copy=False)
        except TypeError:
            # DLPack asks for this retry, for producers that predate version 1.
            return array.__dlpack__(stream=on_stream)

    def note_written(self, array: Any) -> None:
        pass


class Numpy(Library):
    def device(self, array: Any, name: str) -> _native.Device:
        return device_at(HOST, name)

    def empty(self, shape: tuple[int, ...], element: str, device: _native.Device) -> Any:
        return np.empty(shape, ELEMENTS[element].dtype)

    def share(self, array: Any, stream: int) -> object:
        if type(array) is not np.ndarray:
            if isinstance(array, np.ma.MaskedArray):
                raise BufferError("its mask would be ignored; pass its filled()")
            # A scalar becomes a temporary array, where a result would be lost.
            array = np.broadcast_to(array, ()) if isinstance(array, np.generic) else np.asarray(array)
        if array.dtype not in BEYOND_NUMPY:
            return array
        if any(stride % array.itemsize for stride in array.strides):
            raise BufferError("its strides are not whole elements")
        strides = [stride // array.itemsize for stride in array.strides]
        kind = ELEMENTS[BEYOND_NUMPY[array.dtype]].code_and_bits
        return _native.wrap(
            array, array.ctypes.data, HOST, kind, array.shape, strides, True, not array.flags.writeable
        )


class Torch(Library):
    lends_workspace = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def device(self, array: Any, name: str) -> _native.Device:
        if not (array.is_cpu or array.is_cuda):
            raise ArgumentError(f"argument '{name}' is on the device '{array.device}', which kernelc can't reach")
        return device_at(HOST if array.is_cpu else (CUDA, array.device.index), name)

    def stream(self, place: Place) -> int:
        return int(self.torch.cuda.current_stream(place[1]).cuda_stream) if place[0] == CUDA else 0

    def empty(self, shape: tuple[int, ...], element: str, device: _native.Device) -> Any:
        where = "cpu" if device.place == HOST else f"cuda:{device.place[1]}"
        return self.torch.empty(shape, dtype=getattr(self.torch, ELEMENTS[element].dtype.name), device=where)

    def share(self, array: Any, stream: int) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise BufferError("it requires a gradient, which would be lost; detach it, or use kernelc.torch")
        if array.is_neg():
            raise BufferError("it is a negated view; pass its resolve_neg()")
        if array.is_cuda and stream != self.stream((CUDA, array.device.index)):
            return super().share(array.detach(), stream)
        return self.torch.utils.dlpack.to_dlpack(array)

    def note_written(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version(array)


class _HeldStream(int):
    """A stream's handle, which stays valid for as long as this does."""

    owner: object


class Cupy(Library):
    lends_workspace = True

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def stream(self, place: Place) -> int:
        with self.cupy.cuda.Device(place[1]):
            current = self.cupy.cuda.get_current_stream()
        handle = _HeldStream(current.ptr)
        handle.owner = current
        return handle

    def empty(self, shape: tuple[int, ...], element: str, device: _native.Device) -> Any:
        dtype = ELEMENTS[element].dtype
        if dtype in BEYOND_NUMPY:
            raise ArgumentError(f"a result is {dtype}, which CuPy lacks; pass a tensor for it in out=")
        with self.cupy.cuda.Device(device.place[1]):
            return self.cupy.empty(shape, dtype)


GENERIC = Library()
NUMPY = Numpy()


@functools.cache
def _library_of_type(kind: type) -> Library | None:
    if issubclass(kind, np.ndarray | np.generic):
        return NUMPY
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if not hasattr(kind, "__dlpack__"):
        return None
    return Torch() if "torch" in packages else Cupy() if "cupy" in packages else GENERIC


def library_of(array: object, name: str) -> Library:
    kind: type = type(array)
    library = _library_of_type(kind)
    if library is None:
        raise ArgumentError(
            f"argument '{name}' is a {kind.__name__}, but must be a dense array that supports DLPack"
        )
    return library


def share(array: object, name: str, stream: int) -> object:
    library = library_of(array, name)
    try:
        return library.share(array, stream)
    except (BufferError, RuntimeError) as problem:
        raise ArgumentError(f"argument '{name}' can't be shared through DLPack: {problem}") from problem
