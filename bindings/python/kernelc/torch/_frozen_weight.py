"""The `weight` of a frozen layer: a dequantised copy, which hands writes back so that they are not lost."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from kernelc._errors import Error
from kernelc.torch._dtensor import local_part


class FrozenWeight:
    """Goes before a tensor's class. The tensor is a layer's whole weight, or a view of it."""

    __slots__ = ()
    _layer: Any
    _whole: Tensor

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
            versions = [each._version for each in weights]
            result = func(*args, **kwargs)
            for weight, version in zip(weights, versions, strict=True):
                if func == Tensor.data.__set__ and weight is args[0]:
                    weight._layer.store_weight(weight)
                    weight._whole = weight.detach()
                elif weight._version != version:
                    weight._layer.overwrite_weight(weight._whole)
                for each in tree_leaves(result):
                    if isinstance(each, Tensor) and torch._C._is_alias_of(local_part(each), local_part(weight)):
                        _track(each, weight._layer, weight._whole)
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
    _WRITES = ("__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__", "__ipow__")

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.__name__
        is_in_place = name in cls._WRITES or (name.endswith("_") and not name.endswith("__"))
        first = args[0] if args else kwargs.get("tensor")
        if isinstance(first if is_in_place else kwargs.get("out"), cls):
            _refuse_write(torch.empty(0))
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **kwargs)
        is_view = name in cls._VIEWS or func in (Tensor.data.__get__, Tensor.T.__get__, Tensor.mT.__get__)
        return result.as_subclass(cls) if is_view else result


@functools.cache
def _tracked_class(kind: type) -> type:
    return type("FrozenWeight", (FrozenWeight, kind), {"__slots__": ()})


def _track(view: Any, layer: nn.Module, whole: Tensor) -> Any:
    if not isinstance(view, FrozenWeight):
        kind: type = type(view)
        view.__class__ = _tracked_class(kind)
        view._layer, view._whole = layer, whole
    return view


def weight_of(layer: Any) -> Tensor:
    # Writes are found by the version counter, which a tensor that is made in inference mode lacks.
    with torch.inference_mode(False):
        whole = layer.dequantized_weight()
        return _track(whole.detach(), layer, whole)
