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

    def source(self) -> str:
        b = ir.Builder("attention")
        q, k, v = (b.argument(name, ir.tensor([None] * 4, "f32")) for name in "qkv")
        b.result(b.attention(q, k, v, causal=self.causal))
        return str(b)


CASES = {
    "full": Case(8, 8, 2048, 2048, 128),
    "causal": Case(8, 8, 2048, 2048, 128, causal=True),
    "decode": Case(32, 8, 1, 8192, 128),
}


def compare(settings: argparse.Namespace, case: Case, folder: Path) -> str:
    rng = np.random.default_rng(0)
    shapes = [(case.heads, case.queries), (case.key_heads, case.keys), (case.key_heads, case.keys)]
    inputs = [rng.standard_normal((1, *shape, case.d), dtype=np.float32) for shape in shapes]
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
