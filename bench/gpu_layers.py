"""Products, attention and a BERT layer on a GPU, beside cuBLASLt, cuDNN and torch.compile. It needs PyTorch."""

import importlib
from typing import Any

import peers
from gpu_peers import EXAMPLES, Bench, run_cases, torch

functional = torch.nn.functional
backends = importlib.import_module("torch.nn.attention")

BF16_GEMM = """!m = tensor<?x?xbf16>
func.func @gemm(%a: !m, %b: !m) -> !m {
  %c = kc.gemm %a, %b {trans_b = true} : (!m, !m) -> !m
  return %c : !m
}"""

FP8_GEMM = """!m = tensor<?x?xbf16>
!data = tensor<?x?xf8E4M3FN>
!scale = tensor<1x1xf32>
func.func @gemm(%a: !data, %b: !data, %scale: !scale) -> !m {
  %left = kc.dequantize %a, %scale {block = [0, 0]} : (!data, !scale) -> !m
  %right = kc.dequantize %b, %scale {block = [0, 0]} : (!data, !scale) -> !m
  %c = kc.gemm %left, %right {trans_b = true} : (!m, !m) -> !m
  return %c : !m
}"""

ATTENTION = """!heads = tensor<?x?x?x128xbf16>
func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %out = kc.attention %q, %k, %v {causal = true} : (!heads, !heads, !heads) -> !heads
  return %out : !heads
}"""


def square_factors(bench: Bench, dtype: Any) -> list[Any]:
    n = 128 if bench.rehearsal else 8192
    if not bench.rehearsal:
        torch.backends.cuda.preferred_blas_library("cublaslt")
    return [bench.normal(dtype, n, n) for _ in range(2)]


def bf16_gemm(bench: Bench) -> str:
    a, b = square_factors(bench, torch.bfloat16)
    return bench.race(BF16_GEMM, {"a": a, "b": b}, lambda: a @ b.T, 4e-3)


def fp8_gemm(bench: Bench) -> str:
    """Both sides get FP8 factors, and both move their partial sums to f32."""
    a, b = square_factors(bench, torch.float8_e4m3fn)
    scale = torch.full((1, 1), 0.5, device=bench.device)

    def peer() -> Any:
        return torch._scaled_mm(a, b.T, scale, scale, out_dtype=torch.bfloat16, use_fast_accum=False)

    return bench.race(FP8_GEMM, {"a": a, "b": b, "scale": scale}, peer, 4e-3)


def causal_attention(bench: Bench) -> str:
    shape = (1, 1, 200, 128) if bench.rehearsal else (2, 16, 8192, 128)
    tensors = {name: bench.normal(torch.bfloat16, *shape) for name in "qkv"}
    backend = backends.SDPBackend.MATH if bench.rehearsal else backends.SDPBackend.CUDNN_ATTENTION
    with backends.sdpa_kernel(backend):
        return bench.race(
            ATTENTION,
            tensors,
            lambda: functional.scaled_dot_product_attention(*tensors.values(), is_causal=True),
            1e-2,
        )


def bert_layer(bench: Bench) -> str:
    """No sequence is padded, so the peer needs no mask and may take its fastest attention."""
    sequences = 1 if bench.rehearsal else 32
    sizes = {f"attention.{part}": (768, 768) for part in ("self.query", "self.key", "self.value", "output.dense")}
    sizes |= {"intermediate.dense": (3072, 768), "output.dense": (768, 3072)}
    weights = {
        f"{name}.weight": bench.normal(torch.bfloat16, *size) / size[1] ** 0.5 for name, size in sizes.items()
    }
    weights |= {f"{name}.bias": bench.normal(torch.bfloat16, size[0]) for name, size in sizes.items()}
    for name in ("attention.output.LayerNorm", "output.LayerNorm"):
        weights |= {f"{name}.{part}": bench.normal(torch.bfloat16, 768) for part in ("weight", "bias")}

    def linear(name: str, rows: Any) -> Any:
        return functional.linear(rows, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, rows: Any) -> Any:
        return functional.layer_norm(rows, (768,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-12)

    def layer(x: Any) -> Any:
        q, k, v = (
            linear(f"attention.self.{part}", x).view(-1, 512, 12, 64).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        context = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
        h = norm("attention.output.LayerNorm", x + linear("attention.output.dense", context))
        return norm(
            "output.LayerNorm", h + linear("output.dense", functional.gelu(linear("intermediate.dense", h)))
        )

    x = bench.normal(torch.bfloat16, sequences * 512, 768)
    compiled = torch.compile(layer, fullgraph=True, backend="eager" if bench.rehearsal else "inductor")
    tensors = weights | {"x": x, "lengths": torch.full((sequences,), 512, dtype=torch.int32)}
    source = (EXAMPLES / "bert_layer.ir").read_text()
    return bench.race(source, tensors, lambda: compiled(x), 0.06, flags=["--scaling=auto", "--bind=*.weight"])


if __name__ == "__main__":
    cases = (bf16_gemm, fp8_gemm, causal_attention, bert_layer)
    run_cases(peers.options(__doc__), {case.__name__: case for case in cases})
