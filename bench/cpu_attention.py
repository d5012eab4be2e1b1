"""f32 attention on the CPU plugin, beside PyTorch's scaled_dot_product_attention. It needs PyTorch."""

import argparse
import importlib
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import peers

from kernelc import ir

torch = importlib.import_module("torch")


@dataclass(frozen=True)
class Case:
    heads: int
    key_heads: int
    queries: int
    keys: int
    d: int
    causal: bool = False
    batch: int = 1
    real_keys: int | None = None  # if given, a boolean mask hides the others

    def source(self) -> str:
        b = ir.Builder("attention")
        q, k, v = (b.argument(name, ir.tensor([None] * 4, "f32")) for name in "qkv")
        mask = None if self.real_keys is None else b.argument("mask", ir.tensor([None] * 4, "i1"))
        b.result(b.attention(q, k, v, bias=mask, causal=self.causal))
        return str(b)


CASES = {
    "full": Case(8, 8, 2048, 2048, 128),
    "causal": Case(8, 8, 2048, 2048, 128, causal=True),
    "decode": Case(32, 8, 1, 8192, 128),
    "minilm": Case(12, 12, 128, 128, 32, batch=8, real_keys=128),
    "smollm": Case(9, 3, 1, 1024, 64, real_keys=512),
}


def compare(settings: argparse.Namespace, case: Case, folder: Path) -> str:
    rng = np.random.default_rng(0)
    shapes = [(case.heads, case.queries), (case.key_heads, case.keys), (case.key_heads, case.keys)]
    inputs: list[peers.Array] = [
        rng.standard_normal((case.batch, *shape, case.d), dtype=np.float32) for shape in shapes
    ]
    if case.real_keys is not None:
        inputs.append(np.tile(np.arange(case.keys) < case.real_keys, (case.batch, 1, case.queries, 1)))
    tensors = [torch.from_numpy(x) for x in inputs]

    def peer() -> peers.Array:
        out = torch.nn.functional.scaled_dot_product_attention(
            *tensors, is_causal=case.causal, enable_gqa=case.heads != case.key_heads
        )
        return np.asarray(out)

    program = peers.Program(settings, folder, case.source(), inputs)
    times = peers.race(program, peer)
    peers.require_agreement(program.results()[0], peer(), 1e-5)
    return f"{times} ({', '.join(step['kernel'] for step in program.report()['steps'])})"


def main() -> None:
    parser = peers.options(__doc__)
    parser.add_argument("--case", choices=CASES, nargs="+", default=list(CASES), help="which to run")
    settings = parser.parse_args()
    torch.set_num_threads(settings.threads)
    print(f"PyTorch {torch.__version__}, {settings.threads} threads")
    for name in settings.case:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {compare(settings, CASES[name], Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
