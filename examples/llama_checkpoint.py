"""Writes the FP8 checkpoint that llama_decode.ir reads, from a 16-bit one such as HuggingFaceTB/SmolLM2-135M's.

Each projection of the first layer becomes E4M3, with an f32 scale for each 128x128 block, as DeepSeek-V3 has.
"""

import argparse
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

BLOCK = 128
LARGEST_E4M3 = 448


def quantized(weight: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The data and the scales."""
    rows, columns = weight.shape
    padded = np.pad(weight.astype(np.float32), ((0, -rows % BLOCK), (0, -columns % BLOCK)))
    blocks = padded.reshape(len(padded) // BLOCK, BLOCK, -1, BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=(1, 3)) / LARGEST_E4M3, np.finfo(np.float32).tiny)
    data = (blocks / scales[:, None, :, None]).reshape(padded.shape)[:rows, :columns]
    return data.astype(ml_dtypes.float8_e4m3fn, order="C"), scales


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("destination")
    files = parser.parse_args()
    kept = {}
    for name, tensor in safetensors.numpy.load_file(files.source).items():
        if name.startswith("model.layers.0.") and name.endswith("_proj.weight"):
            kept[name], kept[f"{name}_scale_inv"] = quantized(tensor)
        elif name.startswith(("model.layers.0.", "model.embed_tokens.")):
            kept[name] = tensor
    safetensors.numpy.save_file(kept, files.destination)


if __name__ == "__main__":
    main()
