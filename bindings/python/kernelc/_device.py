"""Devices, and a plain array for those that have no array library of their own."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernelc import _native
from kernelc._elements import ELEMENTS, Element, element_of
from kernelc._errors import ArgumentError

Place = tuple[int, int]  # DLPack's device type and number
HOST: Place = (1, 0)
CUDA = 2
PINNED = 3
MANAGED = 13


@functools.cache
def context() -> _native.Context:
    return _native.Context()


class Device(_native.Device):
    """A device that knows how it was asked for, which is how another process finds it again."""

    def __init__(self, backend: str) -> None:
        super().__init__(context(), backend)
        self.backend = backend
        self.is_host = self.place == HOST

    def __reduce__(self) -> tuple[Any, ...]:
        return open_device, (self.backend,)


_devices: dict[str, Device] = {}


def open_device(backend: str) -> Device:
    # Threads that race to open one must end up with the same object, since histories are kept by it.
    return _devices.get(backend) or _devices.setdefault(backend, Device(backend))


def device_at(place: Place, name: str) -> Device:
    """The device that reads memory at that place. `name` is an argument that lies there."""
    if place[0] in (HOST[0], PINNED):
        return open_device("cpu")
    if place[0] in (CUDA, MANAGED):
        return open_device(f"cuda:{place[1]}")
    raise ArgumentError(
        f"argument '{name}' is on a device of DLPack type {place[0]}; name its plugin with backend="
    )


class DeviceArray:
    """A row-major array in a device's memory. Other libraries take it with their `from_dlpack`."""

    def __init__(self, device: Device, shape: tuple[int, ...], element: Element) -> None:
        self.shape = shape
        self.ndim = len(shape)
        self.dtype = element.dtype
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self._device = device
        self._element = element
        self._strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(self.ndim))
        self._memory = device.allocate(self.nbytes)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, on {self._device.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.numpy(), self._device.backend)

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""
        copy = np.empty(self.shape, self.dtype)
        self._device.download(copy.ctypes.data, self._memory.address, self.nbytes)
        return copy

    def __dlpack_device__(self) -> Place:
        return self._device.place

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Place | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device == HOST and (copy or (copy is None and self._device.place != HOST)):
            return self.numpy().__dlpack__(max_version=max_version)
        if copy or dl_device not in (None, self._device.place):
            raise BufferError("a DeviceArray is shared in place, or copied to the host")
        # Its own work is on the default stream, which DLPack calls None or 1. With -1, the consumer wants no wait.
        if stream not in (None, 1, -1):
            self._device.synchronize(0)
        is_versioned = max_version is not None and max_version[0] >= 1
        place, address = self._device.place, self._memory.address
        return _native.wrap(
            self, address, place, self._element.code_and_bits, self.shape, self._strides, is_versioned, False
        )


def to_device(array: ArrayLike, backend: str = "") -> DeviceArray:
    """Copies an array from the host to a backend's device; by default the configured one."""
    host = np.asarray(array, order="C")
    element = ELEMENTS[element_of(host, "array")]
    host = host.astype(element.dtype, copy=False)  # into the machine's byte order
    device = open_device(backend)
    copy = DeviceArray(device, host.shape, element)
    device.upload(copy._memory.address, host.ctypes.data, host.nbytes)
    return copy
