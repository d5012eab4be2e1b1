"""Pretrained models on the CPU through torch.compile, beside eager PyTorch, Inductor and ONNX Runtime."""

import argparse
import copy
import importlib
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import peers
import torch

import kernelc.torch

transformers = importlib.import_module("transformers")
onnxruntime = importlib.import_module("onnxruntime")

# Each side is compared with the better of eager and the Inductor that may assume as much of the weights.
COMPILERS: dict[str, dict[str, Any]] = {
    "kernelc": {"backend": "kernelc", "options": {"strict": True}},
    "kernelc, frozen": {"backend": "kernelc", "options": {"strict": True, "freeze": True}},
    "Inductor": {},
    "Inductor, frozen": {"options": {"freezing": True}},
}
PROMPT_TOKENS, NEW_TOKENS, CACHE_TOKENS = 32, 32, 128


class Body(torch.nn.Module):  # type: ignore[misc]
    """A model from plain tensors to its first result."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(*inputs)[0]


class CachedStep(torch.nn.Module):  # type: ignore[misc]
    """A step of decoding with the cache as plain tensors, for ONNX."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, past: Sequence[torch.Tensor]) -> Any:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        return self.model(token, past_key_values=cache).logits, *tensors_of(cache)


def tensors_of(cache: Any) -> list[torch.Tensor]:
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]


def session_of(settings: argparse.Namespace, module: Any, inputs: Sequence[Any], shapes: Any = None) -> Any:
    """Gives a function of the module's inputs, flattened."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(module.eval(), tuple(inputs), path, dynamic_shapes=shapes, verbose=False)
        session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def report(settings: argparse.Namespace, turns: dict[str, Callable[[], float]]) -> str:
    best = dict.fromkeys(turns, float("inf"))
    for _ in range(settings.rounds):
        for name, turn in turns.items():
            time.sleep(0.2)  # The last side's threads spin for a while.
            best[name] = min(best[name], turn())
    ratios = [
        f"ratio{kind} {min(best['eager'], best.get(f'Inductor{kind}', best['eager'])) / best[f'kernelc{kind}']:.2f}"
        for kind in ("", ", frozen")
        if f"kernelc{kind}" in best
    ]
    return "; ".join([*(f"{name} {1e3 * seconds:.1f} ms" for name, seconds in best.items()), *ratios])


def forward(settings: argparse.Namespace, model: Any, inputs: Sequence[torch.Tensor]) -> str:
    body = Body(model).eval()
    is_wide = model.dtype == torch.float32
    sides = {name: torch.compile(body, **how) for name, how in COMPILERS.items() if name in settings.sides}
    calls = {name: partial(side, *inputs) for name, side in {"eager": body, **sides}.items()}
    # ONNX Runtime has no bf16 products on the CPU.
    if is_wide and "ONNX Runtime" in settings.sides:
        session = session_of(settings, body, inputs)
        calls["ONNX Runtime"] = lambda: torch.from_numpy(session(*(each.numpy() for each in inputs))[0])  # type: ignore[assignment]
    want = body(*inputs).double().numpy()
    for call in calls.values():
        peers.require_agreement(call().double().numpy(), want, 1e-4 if is_wide else 0.05)

    def turn(call: Callable[[], object]) -> float:
        return median(peers.seconds_of(call) for _ in range(settings.repeat))

    return report(settings, {name: partial(turn, call) for name, call in calls.items()})


def minilm(settings: argparse.Namespace, dtype: torch.dtype) -> str:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", dtype=dtype)
    return forward(settings, model, [torch.randint(1000, 30000, (8, 128)), torch.ones(8, 128, dtype=torch.long)])


def resnet(settings: argparse.Namespace, batch: int) -> str:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return forward(settings, model, [torch.randn(batch, 3, 224, 224)])


def smollm2(settings: argparse.Namespace, dtype: torch.dtype) -> str:
    """The time of one token. Every side is fed the same ones, after a prompt that eager PyTorch has read."""
    model = transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=dtype)
    prompt, tokens = torch.randint(1000, 40000, (1, PROMPT_TOKENS)), torch.randint(1000, 40000, (NEW_TOKENS, 1, 1))
    static = transformers.StaticCache(model.config, CACHE_TOKENS)
    growing = model(prompt).past_key_values
    logits = {}

    def step(token: torch.Tensor, cache: Any) -> Any:
        return model(token, past_key_values=cache).logits

    def turn(name: str, side: Callable[..., Any]) -> float:
        static.reset()
        model(prompt, past_key_values=static)
        # Eager PyTorch is faster on a cache that grows, since that needs no mask.
        cache = copy.deepcopy(growing) if name == "eager" else static
        start = time.perf_counter()
        for token in tokens:
            logits[name] = side(token, cache).double().numpy()
        return (time.perf_counter() - start) / NEW_TOKENS

    def turn_in_onnx() -> float:
        past = [each.numpy() for each in tensors_of(growing)]
        start = time.perf_counter()
        for token in tokens:
            logits["ONNX Runtime"], *past = session(token.numpy(), *past)
        return (time.perf_counter() - start) / NEW_TOKENS

    sides = {name: torch.compile(step, **how) for name, how in COMPILERS.items() if name in settings.sides}
    turns: dict[str, Callable[[], float]] = {
        name: partial(turn, name, side) for name, side in {"eager": step, **sides}.items()
    }
    if dtype == torch.float32 and "ONNX Runtime" in settings.sides:
        shapes = None, [{2: torch.export.Dim.DYNAMIC}] * len(tensors_of(growing))
        session = session_of(settings, CachedStep(model), (tokens[0], tensors_of(growing)), shapes)
        turns["ONNX Runtime"] = turn_in_onnx
    for name, first in turns.items():
        first()
        peers.require_agreement(logits[name], logits["eager"], 1e-3 if dtype == torch.float32 else 0.2)
    return report(settings, turns)


def bert_compile(_: argparse.Namespace) -> str:
    """The first call of a cold compile, and the part of it that is not Dynamo's or AOTAutograd's."""
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased").eval()
    inputs = torch.randint(1000, 30000, (1, 16)), torch.ones(1, 16, dtype=torch.long)
    backend: Any = importlib.import_module("kernelc.torch._compile._backend")
    compile_graph, shares = backend.compile_graph, []

    def timed(function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        shares.append(time.perf_counter() - start)
        return result

    backend.compile_graph = lambda *arguments: partial(timed, timed(compile_graph, *arguments))
    try:
        whole = peers.seconds_of(lambda: torch.compile(model, backend="kernelc")(*inputs))
    finally:
        backend.compile_graph = compile_graph
    return f"{whole:.1f} s, of which kernelc {sum(shares):.2f} s, its first run included"


def main() -> None:
    cases: dict[str, Callable[[argparse.Namespace], str]] = {"bert_compile": bert_compile}
    for name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        cases |= {f"{case.__name__}/{name}": partial(case, dtype=dtype) for case in (minilm, smollm2)}
    cases |= {f"resnet/{batch}": partial(resnet, batch=batch) for batch in (1, 8)}
    parser = peers.options(__doc__)
    parser.add_argument("--case", choices=cases, nargs="+", default=list(cases), help="which to run")
    sides = [*COMPILERS, "ONNX Runtime"]
    parser.add_argument("--sides", choices=sides, nargs="+", default=sides, help="what to time beside eager")
    settings = parser.parse_args()
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    print(f"kernelc {kernelc.__version__}, PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    for name in settings.case:
        torch.compiler.reset()
        print(f"{name}: {cases[name](settings)}", flush=True)


if __name__ == "__main__":
    main()
