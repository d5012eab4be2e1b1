"""Lowers ATen's ops onto the builder. Importing a topic's file registers its ops."""

from kernelc.torch._aten import (  # noqa: F401
    _activations,
    _attention,
    _convolution,
    _creation,
    _custom,
    _experts,
    _indexing,
    _norms,
    _pointwise,
    _products,
    _recurrent,
    _reductions,
    _sorting,
    _views,
)
