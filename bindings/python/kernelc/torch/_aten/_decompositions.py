"""The ops that PyTorch rewrites, before we see a graph, in terms of those that have a lowering.

The list is explicit. PyTorch's own core table takes attention apart, and on the CPU that makes its gradients wrong.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from kernelc.torch._aten._composites import COMPOSITES
from kernelc.torch._aten._lowering import LOWERINGS, aten

_BY_TOPIC = {
    "pointwise": """
        addcdiv addcmul deg2rad frac heaviside isneginf isposinf ldexp lerp logaddexp logaddexp2 logit nan_to_num
        rad2deg sgn sinc special_entr special_xlog1py xlogy
    """,
    "activations": "_prelu_kernel celu glu hardshrink log_sigmoid_forward mish softshrink threshold",
    "views": """
        _chunk_cat alias_copy as_strided_copy block_diag channel_shuffle col2im diag_embed diagonal_copy expand_copy
        im2col narrow_copy permute_copy pixel_shuffle pixel_unshuffle rot90 split_with_sizes_copy squeeze_copy stack
        t_copy transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy
    """,
    "creation": "affine_grid_generator eye hann_window linspace logspace tril_indices triu_indices",
    "indexing": "_unsafe_masked_index _unsafe_masked_index_put_accumulate isin max_unpool2d max_unpool3d",
    "resampling": """
        _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d grid_sampler_2d
        upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d
        upsample_nearest3d upsample_trilinear3d
    """,
    "reductions": "aminmax count_nonzero dist logsumexp nansum norm renorm trace",
    "products": "_addmm_activation _euclidean_dist _trilinear addr linalg_cross",
    "norms": "_batch_norm_no_update _weight_norm_interface cudnn_batch_norm native_batch_norm",
    "losses": """
        binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss multi_margin_loss
        multilabel_margin_loss_forward nll_loss2d_forward nll_loss_forward smooth_l1_loss soft_margin_loss
    """,
    "gradients": """
        _fused_rms_norm_backward _log_softmax_backward_data _prelu_kernel_backward _softmax_backward_data
        binary_cross_entropy_backward cudnn_batch_norm_backward diagonal_backward elu_backward
        embedding_dense_backward gelu_backward glu_backward hardsigmoid_backward hardswish_backward
        hardtanh_backward huber_loss_backward
        leaky_relu_backward log_sigmoid_backward logit_backward mish_backward mse_loss_backward
        native_batch_norm_backward native_dropout_backward native_group_norm_backward native_layer_norm_backward
        nll_loss2d_backward nll_loss_backward reflection_pad1d_backward reflection_pad2d_backward
        reflection_pad3d_backward select_backward sigmoid_backward silu_backward slice_backward
        smooth_l1_loss_backward soft_margin_loss_backward softplus_backward softshrink_backward tanh_backward
        threshold_backward unfold_backward
    """,
}


def _is_wide_range(*_: Any, dtype: torch.dtype | None = None, **__: Any) -> bool:
    return (dtype or torch.get_default_dtype()) in (torch.float32, torch.float64)


def _is_of_floats(x: torch.Tensor, *_: Any, **__: Any) -> bool:
    return bool(x.is_floating_point())


# For other types these decompositions round otherwise than eager PyTorch does, so the op stays whole.
_CONDITIONS: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(["linspace", "logspace"], _is_wide_range),
    **{f"upsample_{kind}": _is_of_floats for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")},
}


def _conditional(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    holds = _CONDITIONS.get(op.overloadpacket.__name__)
    if holds is None:
        return decomposition
    return lambda *given, **named: decomposition(*given, **named) if holds(*given, **named) else NotImplemented


@functools.cache
def table() -> dict[Any, Callable[..., Any]]:
    """For AOTAutograd and torch.export. An op that has a lowering stays whole."""
    # An older PyTorch lacks a few of the names.
    names = [name for names in _BY_TOPIC.values() for name in names.split() if hasattr(aten, name)]
    found = get_decompositions([getattr(aten, name) for name in names]) | COMPOSITES
    return {op: _conditional(op, function) for op, function in found.items() if op not in LOWERINGS}
