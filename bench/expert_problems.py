"""The experts' benchmarks share this layer: a softmax router and SwiGLU, with weights [experts, n, k]."""

import importlib
from typing import Any

from kernelc import ir

torch = importlib.import_module("torch")


def layer_source(element: str, experts: int, top_k: int) -> str:
    b = ir.Builder("layer")
    x, logits = (
        b.argument("x", ir.tensor([None, None], element)),
        b.argument("logits", ir.tensor([None, None], "f32")),
    )
    matrices = ir.tensor([experts, None, None], element)
    w_gate, w_up, w_down = (b.argument(name, matrices) for name in ("w_gate", "w_up", "w_down"))
    weights, picks = b.route(logits, top_k=top_k)
    rows, offsets, slots = b.dispatch(x, picks, num_experts=experts)
    gate = b.grouped_gemm(rows, w_gate, offsets, trans_b=True, element="f32")
    up = b.grouped_gemm(rows, w_up, offsets, trans_b=True, element="f32")
    hidden = (gate / (1 + b.exp(-gate)) * up).astype(element)
    b.result(b.combine(b.grouped_gemm(hidden, w_down, offsets, trans_b=True), slots, weights))
    return str(b)


def sorted_routing(logits: Any, top_k: int) -> tuple[Any, Any, Any]:
    """Each pick's token and weight, in the order of the experts, and where each expert's picks end."""
    chosen, picks = logits.topk(top_k)
    experts, order = picks.flatten().sort(stable=True)
    ends = torch.searchsorted(experts, torch.arange(logits.shape[1], device=logits.device), right=True)
    return order // top_k, chosen.softmax(-1).flatten()[order], ends
