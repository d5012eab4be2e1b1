"""What the GPU benchmarks share. On the simulator they are rehearsed at small sizes, with the peers on the CPU."""

import argparse
import importlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import peers

torch = importlib.import_module("torch")
safetensors = importlib.import_module("safetensors.torch")

EXAMPLES = Path(__file__).parents[1] / "examples"


class Bench:
    def __init__(self, settings: argparse.Namespace, folder: Path) -> None:
        self.settings = settings
        self.folder = folder
        self.rehearsal: bool = settings.backend.startswith("sim:")
        self.device: str = "cpu" if self.rehearsal else settings.backend

    def normal(self, dtype: Any, *shape: int) -> Any:
        return torch.randn(shape, device=self.device).to(dtype)

    def program(
        self,
        name: str,
        source: str,
        tensors: Mapping[str, Any],
        files: Sequence[Path] = (),
        flags: Sequence[str] = (),
        result_count: int = 1,
    ) -> peers.Program:
        folder = self.folder / name
        folder.mkdir()
        checkpoint = folder / "inputs.safetensors"
        safetensors.save_file({key: tensor.cpu().contiguous() for key, tensor in tensors.items()}, checkpoint)
        flags = [f"--backend={self.settings.backend}", f"--inputs={checkpoint}", *flags]
        return peers.Program(self.settings, folder, source, files, flags, result_count)

    def verdict(self, program: peers.Program, times: peers.Times) -> str:
        kernels = dict.fromkeys(step["kernel"] for step in program.report()["steps"])
        return f"{'results agree' if self.rehearsal else times} ({', '.join(kernels)})"

    def race(
        self,
        source: str,
        tensors: Mapping[str, Any],
        peer: Callable[[], Any],
        tolerance: float,
        *,
        files: Sequence[Path] = (),
        flags: Sequence[str] = (),
        result_count: int = 1,
        want: Any = None,
    ) -> str:
        """Both sides are timed on the host, from a call to the end of the wait for it.

        Our first result must agree with `want`, or else with the peer's.
        """
        program = self.program("ours", source, tensors, files, flags, result_count)

        def finished_peer() -> None:
            peer()
            if not self.rehearsal:
                torch.cuda.synchronize(self.device)

        times = peers.race(program, finished_peer)
        want = peer() if want is None else want
        peers.require_agreement(program.results()[0], want.double().cpu().numpy(), tolerance)
        return self.verdict(program, times)


def run_cases(parser: argparse.ArgumentParser, cases: Mapping[str, Callable[[Bench], str]]) -> None:
    """A case that fails does not keep the others from running."""
    parser.add_argument("--backend", default=os.environ.get("KERNELC_BACKEND", "cuda"), help="cuda[:N] or sim:ARCH")
    parser.add_argument("--case", choices=cases, nargs="+", default=list(cases), help="which to run")
    parser.set_defaults(rounds=2, repeat=20)
    settings = parser.parse_args()
    if settings.backend.startswith("sim:"):
        settings.rounds = settings.repeat = 1
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"PyTorch {torch.__version__}")
    failed = []
    for name in settings.case:
        with tempfile.TemporaryDirectory() as folder:
            try:
                print(f"{name}: {cases[name](Bench(settings, Path(folder)))}", flush=True)
            except (ImportError, RuntimeError, SystemExit) as error:
                print(f"{name}: FAILED: {error}", flush=True)
                failed.append(name)
    if failed:
        raise SystemExit(f"error: these cases failed: {', '.join(failed)}")
