"""An f32 expert layer on the CPU plugin, beside a loop over the experts in PyTorch. It needs PyTorch."""

import tempfile
from pathlib import Path

import numpy as np
import peers
from expert_problems import layer_source, sorted_routing, torch


def main() -> None:
    parser = peers.options(__doc__)
    parser.add_argument("--experts", type=int, default=64, help="in the layer")
    parser.add_argument("--top-k", type=int, default=4, help="experts for a token")
    parser.add_argument("--tokens", type=int, default=512, help="in a call")
    parser.add_argument("--hidden", type=int, default=1024, help="features of a token")
    parser.add_argument("--inner", type=int, default=512, help="features inside an expert")
    settings = parser.parse_args()
    torch.set_num_threads(settings.threads)
    rng = np.random.default_rng(0)
    tokens, experts, hidden, inner = settings.tokens, settings.experts, settings.hidden, settings.inner
    inputs = [rng.standard_normal((tokens, size), dtype=np.float32) for size in (hidden, experts)]
    for n, k in ((inner, hidden), (inner, hidden), (hidden, inner)):
        inputs.append(rng.standard_normal((experts, n, k), dtype=np.float32) * k**-0.5)
    x, logits, w_gate, w_up, w_down = map(torch.from_numpy, inputs)
    linear = torch.nn.functional.linear

    def peer() -> peers.Array:
        tokens_of, weights_of, ends = sorted_routing(logits, settings.top_k)
        y = torch.zeros_like(x)
        for expert, (first, end) in enumerate(zip([0, *ends.tolist()], ends.tolist(), strict=False)):
            rows = x.index_select(0, tokens_of[first:end])
            active = torch.nn.functional.silu(linear(rows, w_gate[expert])).mul_(linear(rows, w_up[expert]))
            y.index_add_(0, tokens_of[first:end], linear(active, w_down[expert]).mul_(weights_of[first:end, None]))
        return np.asarray(y)

    with tempfile.TemporaryDirectory() as folder:
        program = peers.Program(settings, Path(folder), layer_source("f32", experts, settings.top_k), inputs)
        times = peers.race(program, peer)
        peers.require_agreement(program.results()[0], peer(), 1e-5)
    print(f"PyTorch {torch.__version__}, {settings.threads} threads: {times}")


if __name__ == "__main__":
    main()
