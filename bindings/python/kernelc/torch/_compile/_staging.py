"""Copies of host tensors on a device that PyTorch doesn't know, such as the simulator. They keep their strides."""

import torch

from kernelc._device import Device, DeviceArray
from kernelc._elements import ELEMENTS, element_of


def span_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many elements lie from the first to the last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class Staged(DeviceArray):
    def __init__(self, tensor: torch.Tensor, device: Device, *, is_read: bool = True) -> None:
        tensor = tensor.resolve_conj().resolve_neg()
        shape, strides = tuple(tensor.shape), tensor.stride()
        super().__init__(device, (span_of(shape, strides),), ELEMENTS[element_of(tensor, "tensor")])
        self.shape, self.ndim, self._strides = shape, len(shape), strides
        if is_read:
            device.upload(self._memory.address, tensor.data_ptr(), self.nbytes)

    def copy_to(self, tensor: torch.Tensor) -> None:
        """What lies between the tensor's elements stays as it is."""
        copy = torch.empty_strided(self.shape, self._strides, dtype=tensor.dtype, device="cpu")
        self._device.download(copy.data_ptr(), self._memory.address, self.nbytes)
        tensor.detach().copy_(copy)
