"""The experts' benchmarks share this layer: a softmax router and SwiGLU, with weights [experts, n, k]."""

import importlib
from typing import Any

torch = importlib.import_module("torch")


def layer_source(element: str, experts: int, top_k: int) -> str:
    narrowing = "tensor.cast" if element == "f32" else "arith.truncf"
    return f"""!rows = tensor<?x?x{element}>
    !sums = tensor<?x?xf32>
    !experts = tensor<{experts}x?x?x{element}>
    !picks = tensor<?x?xi32>
    !offsets = tensor<?xi32>
    func.func @layer(%x: !rows, %logits: !sums, %w_gate: !experts, %w_up: !experts, %w_down: !experts) -> !rows {{
      %weights, %picks = kc.route %logits {{top_k = {top_k}}} : (!sums) -> (!sums, !picks)
      %rows, %at, %slots = kc.dispatch %x, %picks {{num_experts = {experts}}}
          : (!rows, !picks) -> (!rows, !offsets, !picks)
      %gate = kc.grouped_gemm %rows, %w_gate, %at {{trans_b}} : (!rows, !experts, !offsets) -> !sums
      %up = kc.grouped_gemm %rows, %w_up, %at {{trans_b}} : (!rows, !experts, !offsets) -> !sums
      %one = arith.constant dense<1.0> : tensor<f32>
      %ones = kc.broadcast %one, %gate : (tensor<f32>, !sums) -> !sums
      %negated = arith.negf %gate : !sums
      %decay = math.exp %negated : !sums
      %divisor = arith.addf %ones, %decay : !sums
      %opened = arith.divf %gate, %divisor : !sums
      %product = arith.mulf %opened, %up : !sums
      %hidden = {narrowing} %product : !sums to !rows
      %down = kc.grouped_gemm %hidden, %w_down, %at {{trans_b}} : (!rows, !experts, !offsets) -> !rows
      %y = kc.combine %down, %slots, %weights : (!rows, !picks, !sums) -> !rows
      return %y : !rows
    }}"""


def sorted_routing(logits: Any, top_k: int) -> tuple[Any, Any, Any]:
    """Each pick's token and weight, in the order of the experts, and where each expert's picks end."""
    chosen, picks = logits.topk(top_k)
    experts, order = picks.flatten().sort(stable=True)
    ends = torch.searchsorted(experts, torch.arange(logits.shape[1], device=logits.device), right=True)
    return order // top_k, chosen.softmax(-1).flatten()[order], ends
