"""Whole models on a GPU through torch.compile, beside Inductor with CUDA graphs. It needs transformers."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import peers
from gpu_peers import Bench, run_cases, torch

transformers = importlib.import_module("transformers")
importlib.import_module("kernelc.torch")


def race(bench: Bench, model: Any, inputs: Sequence[Any], scaling: str, tolerance: float) -> str:
    """Both sides may take the weights as frozen, and each call is timed to the end of the wait for it."""
    model = model.eval().to(bench.device, torch.bfloat16)
    options = {"backend": bench.settings.backend, "scaling": scaling, "strict": True, "freeze": True}

    def forward(*arguments: Any) -> Any:
        return model(*arguments).last_hidden_state

    def turn(function: Callable[..., Any]) -> float:
        def finished() -> None:
            function(*inputs)
            torch.cuda.synchronize(bench.device)

        return median(peers.seconds_of(finished) for _ in range(bench.settings.repeat))

    torch.compiler.reset()
    ours = torch.compile(forward, backend="kernelc", fullgraph=True, options=options)
    got, want = (each(*inputs).double().cpu().numpy() for each in (ours, forward))
    peers.require_agreement(got, want, tolerance)
    if bench.rehearsal:
        return "results agree"
    theirs = torch.compile(forward, fullgraph=True, options={"triton.cudagraphs": True, "freezing": True})
    # The first turn of each compiles and records.
    turns = [(turn(ours), turn(theirs)) for _ in range(1 + bench.settings.rounds)][1:]
    return str(peers.Times(*map(min, zip(*turns, strict=True))))


def bert(bench: Bench, scaling: str) -> str:
    """No sequence is padded, so the peer needs no mask and may take its fastest attention."""
    small = {"num_hidden_layers": 1, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 128}
    config = transformers.BertConfig(**(small if bench.rehearsal else {}))
    tokens = torch.randint(config.vocab_size, (1, 32) if bench.rehearsal else (32, 512), device=bench.device)
    return race(bench, transformers.BertModel(config), [tokens], scaling, 0.03 if scaling == "none" else 0.2)


def resnet(bench: Bench) -> str:
    small = {"depths": [1], "hidden_sizes": [64], "embedding_size": 16}
    model = transformers.ResNetModel(transformers.ResNetConfig(**(small if bench.rehearsal else {})))
    images = bench.normal(torch.bfloat16, *((1, 3, 32, 32) if bench.rehearsal else (64, 3, 224, 224)))
    last = {"memory_format": torch.channels_last}
    return race(bench, model.to(**last), [images.contiguous(**last)], "none", 0.05)


if __name__ == "__main__":
    cases = {f"bert/{scaling}": partial(bert, scaling=scaling) for scaling in ("none", "auto")}
    run_cases(peers.options(__doc__), {**cases, "resnet": resnet})
