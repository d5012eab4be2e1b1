"""The `weight` of a frozen layer: a dequantised copy, which hands writes back so that they are not lost."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from kernelc._errors import Error
from kernelc.torch._dtensor import local_part

_WRITES = ("__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__")


def _written(func: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    """The argument that the op is about to write, to go by its name."""
    name = getattr(func, "__name__", "")
    is_in_place = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
    return (args[0] if args else kwargs.get("tensor")) if is_in_place else kwargs.get("out")


class _Copy:
    """A layer's whole weight, dequantised, and the FP8 data that it stands for."""

    def __init__(self, layer: Any, values: Tensor) -> None:
        self.layer = layer
        self.values = values
        self._data = layer.weight_data
        self._version = self._data_version()

    def _data_version(self) -> int:
        return 0 if self._data.is_inference() else int(self._data._version)

    def catch_up(self) -> None:
        """Before a write, which would otherwise undo what was written to the layer since it was made."""
        if self.layer.weight_data is self._data and self._version != self._data_version():
            with torch.no_grad():
                self.values.copy_(self.layer.dequantized_weight())
            self._version = self._data_version()

    def hand_back(self) -> None:
        """Like a parameter, it no longer belongs to a layer that has been given another weight."""
        if self.layer.weight_data is self._data:
            self.layer.overwrite_weight(self.values)
            self._version = self._data_version()


class FrozenWeight:
    """Goes before a tensor's class. The tensor is a layer's whole weight, or a view of it."""

    __slots__ = ()
    _copy: _Copy

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if torch.compiler.is_compiling():
                return func(*args, **kwargs)
            # A parameter that is made of a weight belongs to another layer.
            weights: list[Any] = [
                each
                for each in tree_leaves((args, kwargs))
                if isinstance(each, FrozenWeight) and not isinstance(each, nn.Parameter)
            ]
            for target in tree_leaves(_written(func, args, kwargs)):
                if any(target is weight for weight in weights):
                    target._copy.catch_up()
            versions = [each._version for each in weights]
            result = func(*args, **kwargs)
            for weight, version in zip(weights, versions, strict=True):
                if func == Tensor.data.__set__ and weight is args[0]:
                    weight._copy.layer.store_weight(weight)
                    weight._copy = _Copy(weight._copy.layer, weight.detach())
                elif weight._version != version:
                    weight._copy.hand_back()
                for each in tree_leaves(result):
                    if isinstance(each, Tensor) and torch._C._is_alias_of(local_part(each), local_part(weight)):
                        _track(each, weight._copy)
            if weights and isinstance(result, np.ndarray) and not result.flags.owndata:
                result.flags.writeable = False  # A write to it could not be handed back.
            return result

    def _untracked(self: Any) -> Tensor:
        with torch._C.DisableTorchFunctionSubclass():
            alias = self.detach()
        return nn.Parameter(alias, self.requires_grad) if isinstance(self, nn.Parameter) else alias

    def __format__(self, spec: str) -> str:
        return format(self._untracked(), spec)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._untracked().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object) -> Tensor:
        return copy.deepcopy(self._untracked())


# An op, since torch.compile would take a plain exception as a reason to go on in eager code.
@torch.library.custom_op("kernelc::refuse_write", mutates_args=())
def _refuse_write(nothing: Tensor) -> None:
    raise Error("compiled code can't write to a frozen layer's weight; do that outside torch.compile")


_refuse_write.register_fake(_refuse_write._init_fn)


class CompiledWeight(Tensor):
    """A frozen weight in compiled code, where a write can't be handed back, and so is refused."""

    _VIEWS = ("__getitem__", "detach", "t", "transpose", "view", "narrow", "select")

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.__name__
        if isinstance(_written(func, args, kwargs), cls):
            _refuse_write(torch.empty(0))
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
        is_view = name in cls._VIEWS or func in (Tensor.data.__get__, Tensor.T.__get__, Tensor.mT.__get__)
        return result.as_subclass(cls) if is_view else result


@functools.cache
def _tracked_class(kind: type) -> type:
    return type("FrozenWeight", (FrozenWeight, kind), {"__slots__": ()})


def _track(view: Any, whole: _Copy) -> Any:
    if not isinstance(view, FrozenWeight):
        kind: type = type(view)
        view.__class__ = _tracked_class(kind)
        view._copy = whole
    return view


def weight_of(layer: Any) -> Tensor:
    # Writes are found by the version counter, which a tensor that is made in inference mode lacks.
    with torch.inference_mode(False):
        whole = layer.dequantized_weight()
        return _track(whole.detach(), _Copy(layer, whole))
