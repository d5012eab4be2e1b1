"""Grouped FP8 products on a GPU beside our dense ones, and a router and a layer beside PyTorch."""

from typing import Any

import peers
from expert_problems import layer_source, sorted_routing
from gpu_peers import Bench, run_cases, torch

from kernelc import ir

ROUTER = """func.func @route(%logits: tensor<?x256xf32>, %bias: tensor<256xf32>)
    -> (tensor<?x8xf32>, tensor<?x8xi32>) {
  %weights, %picks = kc.route %logits, %bias {top_k = 8, score = "sigmoid", groups = 8, top_groups = 4, scale = 2.5}
      : (tensor<?x256xf32>, tensor<256xf32>) -> (tensor<?x8xf32>, tensor<?x8xi32>)
  return %weights, %picks : tensor<?x8xf32>, tensor<?x8xi32>
}"""


def fp8_product(is_grouped: bool) -> str:
    b = ir.Builder("product")

    def operand(name: str, block: list[int]) -> ir.Value:
        data = b.argument(name, ir.tensor([None] * len(block), "f8E4M3FN"))
        scales = b.argument(f"{name}_scales", data.type.with_element("f32"))
        return b.dequantize(data, scales, block=block, element="bf16")

    left, right = operand("a", [1, 128]), operand("b", [1, 128, 128] if is_grouped else [128, 128])
    offsets = b.argument("offsets", ir.tensor([None], "i32"))
    b.result(
        b.grouped_gemm(left, right, offsets, trans_b=True) if is_grouped else b.gemm(left, right, trans_b=True)
    )
    return str(b)


def grouped_fp8(bench: Bench) -> str:
    """The dense product multiplies all rows by the first group's matrix, so the first group's results agree."""
    groups, rows, n, k = (2, 128, 128, 128) if bench.rehearsal else (4, 8192, 4096, 7168)
    shared = {
        "a": bench.normal(torch.float8_e4m3fn, groups * rows, k),
        "a_scales": bench.normal(torch.float32, groups * rows, k // 128),
        "offsets": rows * torch.arange(groups + 1, dtype=torch.int32),
    }
    b, scales = (
        bench.normal(torch.float8_e4m3fn, groups, n, k),
        bench.normal(torch.float32, groups, n // 128, k // 128),
    )
    grouped = bench.program("grouped", fp8_product(is_grouped=True), shared | {"b": b, "b_scales": scales})
    dense = bench.program("dense", fp8_product(is_grouped=False), shared | {"b": b[0], "b_scales": scales[0]})
    turns = [(grouped.seconds(), dense.seconds()) for _ in range(bench.settings.rounds)]
    peers.require_agreement(grouped.results()[0][:rows], dense.results()[0][:rows], 1e-3)
    return bench.verdict(grouped, peers.Times(*map(min, zip(*turns, strict=True))))


def router(bench: Bench) -> str:
    """DeepSeek-V3's rule. A near tie may fall either way, so the weights agree only closely."""
    logits = bench.normal(torch.float32, 8 if bench.rehearsal else 4096, 256)
    bias = bench.normal(torch.float32, 256) / 16

    def peer() -> Any:
        scores = logits.sigmoid()
        ranks = (scores + bias).view(-1, 8, 32)
        groups = ranks.topk(2).values.sum(-1)
        hidden = torch.ones_like(groups, dtype=torch.bool).scatter_(1, groups.topk(4).indices, False)
        chosen = scores.gather(1, ranks.masked_fill(hidden[..., None], -torch.inf).flatten(1).topk(8).indices)
        return 2.5 * chosen / chosen.sum(-1, keepdim=True)

    return bench.race(ROUTER, {"logits": logits, "bias": bias}, peer, 1e-2, result_count=2)


def layer(bench: Bench) -> str:
    """Ours takes 128-block FP8, with its weights quantised once."""
    tokens, experts, top_k, hidden, inner = (16, 4, 2, 128, 128) if bench.rehearsal else (4096, 32, 4, 2880, 2880)
    x, logits = bench.normal(torch.bfloat16, tokens, hidden), bench.normal(torch.float32, tokens, experts)
    shapes = {"w_gate": (inner, hidden), "w_up": (inner, hidden), "w_down": (hidden, inner)}
    w = {name: bench.normal(torch.bfloat16, experts, n, k) / k**0.5 for name, (n, k) in shapes.items()}
    w_first = torch.cat([w["w_gate"], w["w_up"]], 1)

    def peer() -> Any:
        tokens_of, weights_of, ends = sorted_routing(logits, top_k)
        ends = ends.int()
        gate, up = torch._grouped_mm(x[tokens_of], w_first.mT, ends).chunk(2, 1)
        down = torch._grouped_mm(torch.nn.functional.silu(gate) * up, w["w_down"].mT, ends)
        return torch.zeros_like(x).index_add_(0, tokens_of, down * weights_of[:, None].to(x.dtype))

    source = layer_source("bf16", experts, top_k)
    return bench.race(source, w | {"x": x, "logits": logits}, peer, 0.1, flags=["--scaling=block", "--bind=w_*"])


if __name__ == "__main__":
    run_cases(peers.options(__doc__), {case.__name__: case for case in (grouped_fp8, router, layer)})
