"""A layer's parts on a GPU, beside cuBLASLt, cuDNN and a copy. It needs PyTorch."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import peers
from gpu_peers import Bench, run_cases, torch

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

WIDTH = 4096
ROWS = "!m = tensor<?x?xbf16>\n!v = tensor<?xbf16>\n"
ADD = f"""{ROWS}func.func @add(%x: !m, %y: !m) -> !m {{
  %z = arith.addf %x, %y : !m
  return %z : !m
}}"""

RMS_NORM = f"""{ROWS}func.func @norm(%x: !m, %weight: !v) -> !m {{
  %y = kc.rms_norm %x, %weight {{eps = 1.0e-5}} : (!m, !v) -> !m
  return %y : !m
}}"""

LAYER_NORM = f"""{ROWS}func.func @norm(%x: !m, %weight: !v, %bias: !v) -> !m {{
  %y = kc.layer_norm %x, %weight, %bias {{eps = 1.0e-5}} : (!m, !v, !v) -> !m
  return %y : !m
}}"""

QUANTIZE = f"""{ROWS}!data = tensor<?x?xf8E4M3FN>
!scales = tensor<?x?xf32>
func.func @quantize(%x: !m) -> (!data, !scales) {{
  %data, %scales = kc.quantize %x {{scaling = "block"}} : (!m) -> (!data, !scales)
  return %data, %scales : !data, !scales
}}"""


def factors(bench: Bench, dtype: Any, k: int) -> list[Any]:
    shape = (128, 128) if bench.rehearsal else (8192, k)
    if not bench.rehearsal:
        torch.backends.cuda.preferred_blas_library("cublaslt")
    return [bench.normal(dtype, *shape) for _ in range(2)]


def bf16_gemm(bench: Bench, k: int) -> str:
    a, b = factors(bench, torch.bfloat16, k)
    return bench.race(BF16_GEMM, {"a": a, "b": b}, lambda: a @ b.T, 4e-3)


def fp8_gemm(bench: Bench, k: int) -> str:
    """Both sides get FP8 factors, and both move their partial sums to f32."""
    a, b = factors(bench, torch.float8_e4m3fn, k)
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


def activations(bench: Bench) -> Any:
    """Many times the size of an L2 cache."""
    return bench.normal(torch.bfloat16, 8 if bench.rehearsal else 32768, WIDTH)


def beside_a_copy(bench: Bench, source: str, tensors: dict[str, Any], want: Any, *, result_count: int = 1) -> str:
    """The copy reads and writes as many bytes in all as the inputs and the first result hold."""
    moved = sum(tensor.nbytes for tensor in [*tensors.values(), want])
    start, end = torch.zeros((2, moved // 32 * 4), dtype=torch.int32, device=bench.device)
    return bench.race(source, tensors, lambda: end.copy_(start), 1e-2, result_count=result_count, want=want)


def add(bench: Bench) -> str:
    x, y = activations(bench), activations(bench)
    return beside_a_copy(bench, ADD, {"x": x, "y": y}, x + y)


def rms_norm(bench: Bench) -> str:
    x, weight = activations(bench), bench.normal(torch.bfloat16, WIDTH)
    return beside_a_copy(
        bench, RMS_NORM, {"x": x, "weight": weight}, functional.rms_norm(x, (WIDTH,), weight, 1e-5)
    )


def layer_norm(bench: Bench) -> str:
    x, (weight, bias) = activations(bench), bench.normal(torch.bfloat16, 2, WIDTH)
    tensors = {"x": x, "weight": weight.clone(), "bias": bias.clone()}
    return beside_a_copy(bench, LAYER_NORM, tensors, functional.layer_norm(x, (WIDTH,), weight, bias, 1e-5))


def quantize(bench: Bench) -> str:
    x = activations(bench)
    blocks = x.float().view(-1, 128)
    data = (blocks / (blocks.abs().amax(1, keepdim=True) / 448)).view(x.shape).to(torch.float8_e4m3fn)
    return beside_a_copy(bench, QUANTIZE, {"x": x}, data, result_count=2)


if __name__ == "__main__":
    cases: dict[str, Callable[[Bench], str]] = {
        f"{case.__name__}/{k}": partial(case, k=k) for case in (bf16_gemm, fp8_gemm) for k in (1024, 2048, 8192)
    }
    cases |= {case.__name__: case for case in (causal_attention, add, rms_norm, layer_norm, quantize)}
    run_cases(peers.options(__doc__), cases)
