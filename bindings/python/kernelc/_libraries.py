"""What differs between array libraries: how they share memory, make results and name their current stream.

None is imported until a caller has one of its arrays.
"""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from kernelc import _native
from kernelc._device import CUDA, HOST, MANAGED, Device, DeviceArray, Place, device_at, to_device
from kernelc._elements import BEYOND_NUMPY, BYTES, ELEMENTS, name_of
from kernelc._errors import ArgumentError


class Library:
    """Any library that speaks DLPack. Its results are DeviceArrays, on the default stream."""

    # Whether workspace should come from its allocator, which knows about streams and captured graphs.
    lends_workspace = False
    # Whether that allocator keeps what was freed during a capture for the graph alone.
    reserves_for_graphs = False
    out_of_memory: type[Exception] = MemoryError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def device(self, array: Any, name: str) -> Device:
        if isinstance(array, DeviceArray):
            return array._device
        return device_at(array.__dlpack_device__(), name)

    def stream(self, place: Place) -> int:
        return 0

    def follows(self, array: Any, place: Place, stream: int) -> bool:
        """Whether the library's next use of the array's memory, even once it is freed, waits for the stream."""
        if type(self) is Library:
            return isinstance(array, DeviceArray) and stream == 0
        return stream == self.stream(place)

    def is_capturing(self, array: Any) -> bool:
        """Whether its work on the array is going into a graph, so that the array's data can't be read."""
        return False

    def empty(self, shape: tuple[int, ...], element: str, device: Device) -> Any:
        return DeviceArray(device, shape, ELEMENTS[element])

    def share(self, array: Any, stream: int) -> object:
        """What `_native` takes for the array, once the stream will wait for whatever is writing it."""
        on_stream = (stream or 1) if array.__dlpack_device__()[0] in (CUDA, MANAGED) else None
        try:
            return array.__dlpack__(stream=on_stream, max_version=(1, 1), copy=False)
        except TypeError:
            # DLPack asks for this retry, for producers that predate version 1.
            return array.__dlpack__(stream=on_stream)

    def plain(self, array: Any) -> Any:
        """The array, or a copy if kernels couldn't read its memory as it lies."""
        return array

    def integers(self, array: Any, dtype: str) -> Any:
        """The array as contiguous integers of that type. Values that don't fit wrap."""
        if name_of(array.dtype) == dtype:
            return array
        if isinstance(array, DeviceArray):
            return to_device(array.numpy().astype(dtype), array._device.backend)
        # DLPack can't ask for a conversion, so on another device the runtime names the wrong type.
        return np.from_dlpack(array).astype(dtype) if array.__dlpack_device__() == HOST else array

    def inspectable(self, array: Any) -> Any:
        """The array in a form that has NumPy's operators, or None."""
        if isinstance(array, DeviceArray):
            return array.numpy()
        return np.from_dlpack(array) if array.__dlpack_device__() == HOST else None

    def split(self, array: Any) -> list[Any]:
        """The two rows of a matrix."""
        if isinstance(array, DeviceArray):
            return [to_device(row, array._device.backend) for row in array.numpy()]
        return [array[0], array[1]]

    def note_written(self, array: Any) -> None:
        """Raises BufferError if it may not be."""


class Numpy(Library):
    def device(self, array: Any, name: str) -> Device:
        return device_at(HOST, name)

    def empty(self, shape: tuple[int, ...], element: str, device: Device) -> Any:
        return np.empty(shape, ELEMENTS[element].dtype)

    def share(self, array: Any, stream: int) -> object:
        if type(array) is not np.ndarray:
            if isinstance(array, MaskedArray):
                raise BufferError("its mask would be ignored; pass its filled()")
            # A scalar becomes a temporary array, where a result would be lost.
            array = np.broadcast_to(array, ()) if isinstance(array, np.generic) else np.asarray(array)
        if array.dtype not in BEYOND_NUMPY:
            return array
        strides = [stride // array.itemsize for stride in array.strides]
        kind = ELEMENTS[BEYOND_NUMPY[array.dtype]].code_and_bits
        return _native.wrap(
            array, array.ctypes.data, HOST, kind, array.shape, strides, True, not array.flags.writeable
        )

    def plain(self, array: Any) -> Any:
        # NumPy calls an array aligned only if its strides are too.
        if array.flags.aligned and array.dtype.isnative:
            # But complex numbers are aligned to a part, and strides count whole elements.
            is_ragged = array.dtype.kind == "c" and any(stride % array.itemsize for stride in array.strides)
            return array.copy() if is_ragged else array
        return array.astype(array.dtype.newbyteorder("="))

    def integers(self, array: Any, dtype: str) -> Any:
        return self.plain(array).astype(dtype, order="C", copy=False)

    def inspectable(self, array: Any) -> Any:
        return array

    def note_written(self, array: Any) -> None:
        if not array.flags.writeable:
            raise BufferError("would be written to a read-only array")


class Torch(Library):
    lends_workspace = True
    reserves_for_graphs = True

    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        self.out_of_memory = self.torch.OutOfMemoryError

    def device(self, array: Any, name: str) -> Device:
        if not (array.is_cpu or array.is_cuda):
            raise ArgumentError(f"argument '{name}' is on the device '{array.device}', which kernelc can't reach")
        return device_at(HOST if array.is_cpu else (CUDA, array.device.index), name)

    def stream(self, place: Place) -> int:
        return int(self.torch.cuda.current_stream(place[1]).cuda_stream) if place[0] == CUDA else 0

    def is_capturing(self, array: Any) -> bool:
        return bool(array.is_cuda and self.torch.cuda.is_current_stream_capturing())

    def empty(self, shape: tuple[int, ...], element: str, device: Device) -> Any:
        where = "cpu" if device.place == HOST else f"cuda:{device.place[1]}"
        return self.torch.empty(shape, dtype=getattr(self.torch, ELEMENTS[element].dtype.name), device=where)

    def share(self, array: Any, stream: int) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise BufferError("it requires a gradient, which would be lost; detach it, or use kernelc.torch")
        if array.is_conj() or array.is_neg():
            raise BufferError(
                "DLPack would drop its lazy conjugation or negation; pass its resolve_conj().resolve_neg()"
            )
        if array.is_cuda and stream != self.stream((CUDA, array.device.index)):
            return super().share(array.detach(), stream)
        return self.torch.utils.dlpack.to_dlpack(array)

    def plain(self, array: Any) -> Any:
        is_lazy = array.is_neg() or array.is_conj()
        return array.clone() if is_lazy or array.data_ptr() % array.itemsize else array

    def integers(self, array: Any, dtype: str) -> Any:
        return self.plain(array).to(getattr(self.torch, dtype)).contiguous()

    def inspectable(self, array: Any) -> Any:
        return array

    def note_written(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version(array)


class _HeldStream(int):
    """A stream's handle, which stays valid for as long as this does."""

    owner: object


class Cupy(Library):
    lends_workspace = True

    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")

    def stream(self, place: Place) -> int:
        with self.cupy.cuda.Device(place[1]):
            current = self.cupy.cuda.get_current_stream()
        handle = _HeldStream(current.ptr)
        handle.owner = current
        return handle

    def empty(self, shape: tuple[int, ...], element: str, device: Device) -> Any:
        dtype = ELEMENTS[element].dtype
        with self.cupy.cuda.Device(device.place[1]):
            # CuPy can neither compute with an 8-bit float nor share one, so it gets the bits.
            return self.cupy.empty(shape, BYTES.dtype if element.startswith("f8") else dtype)

    def is_capturing(self, array: Any) -> bool:
        with self.cupy.cuda.Device(array.__dlpack_device__()[1]):
            return bool(self.cupy.cuda.get_current_stream().is_capturing())

    def share(self, array: Any, stream: int) -> object:
        try:
            return super().share(array, stream)
        except BufferError as problem:
            if array.dtype not in BEYOND_NUMPY:
                raise
            raise BufferError("CuPy has bfloat16 from version 14, and holds an 8-bit float as uint8") from problem

    def integers(self, array: Any, dtype: str) -> Any:
        if name_of(array.dtype) == dtype and _native.layout_of(self.share(array, -1))[3] == [1]:
            return array
        with self.cupy.cuda.Device(array.__dlpack_device__()[1]):
            return array.astype(dtype, order="C")

    def inspectable(self, array: Any) -> Any:
        return array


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


def _unshared(name: str, problem: Exception) -> ArgumentError:
    return ArgumentError(f"argument '{name}' can't be shared through DLPack: {problem}")


def plain(array: object, name: str) -> Any:
    library = library_of(array, name)
    try:
        return library.plain(array)
    except library.out_of_memory:
        raise
    except RuntimeError as problem:
        raise _unshared(name, problem) from problem


def share(array: object, name: str, stream: int) -> object:
    library = library_of(array, name)
    try:
        return library.share(array, stream)
    except (BufferError, RuntimeError) as problem:
        raise _unshared(name, problem) from problem
