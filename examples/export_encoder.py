"""Exports a Hugging Face text encoder, with mean pooling, for any batch and any length up to the model's own.

python examples/export_encoder.py sentence-transformers/all-MiniLM-L6-v2 encoder.ir
kernelc compile encoder.ir --arch cpu --arch sm_90
example-model encoder.kcb encoder.safetensors 101 7592 2088 102    # examples/sdk/model.cpp
"""

import argparse
import importlib
from typing import Any

import torch

import kernelc.torch

transformers = importlib.import_module("transformers")


class Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.body(tokens, attention_mask=mask).last_hidden_state
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="its name on the hub, or its folder")
    parser.add_argument("program", help="the .ir file to write; the weights go beside it")
    arguments = parser.parse_args()
    encoder = Encoder(transformers.AutoModel.from_pretrained(arguments.model)).eval()
    # Tracing takes a size of 1 for a constant, so the sample has more on each free axis.
    sample = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long)
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    kernelc.torch.export(encoder, sample, arguments.program, dynamic_shapes=[free, free])


if __name__ == "__main__":
    main()
