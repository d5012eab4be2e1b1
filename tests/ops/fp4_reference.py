"""MXFP4 and NVFP4 in NumPy. The values' codes are ml_dtypes' own."""

import ml_dtypes
import numpy as np

E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
BLOCKS = {"mxfp4": 32, "nvfp4": 16}


def quantized(x, recipe, rounding="up"):
    """The data and the scales as bytes, and under NVFP4 the tensor scale."""
    x, block, length = x.astype(np.float32), BLOCKS[recipe], x.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -length % block)])
    blocks = padded.reshape(*x.shape[:-1], padded.shape[-1] // block, block)
    largest, rest = abs(blocks).max(-1), []
    with np.errstate(all="ignore"):
        if recipe == "mxfp4":
            sizes = largest.astype(np.float64)
            power = np.ceil(np.log2(sizes / 6)) if rounding == "up" else np.floor(np.log2(sizes)) - 2
            scales = np.where(np.isfinite(largest), 2 ** np.maximum(power, -127), np.nan)
            bits, multipliers = scales.astype(E8M0), (1 / scales).astype(np.float32)
        else:
            top = abs(x[np.isfinite(x)]).max(initial=0)
            rest = [np.array(max(top / np.float32(6 * 448), 2.0**-117) if top else 1, np.float32)]
            bits = np.where(np.isfinite(largest), largest / (6 * rest[0]), np.nan).astype(E4M3)
            multipliers = np.where(bits == 0, 0, 1 / (bits.astype(np.float32) * rest[0]))
        scaled = (blocks * multipliers[..., None]).reshape(padded.shape)[..., : length + length % 2]
    codes = np.nan_to_num(scaled).clip(-6, 6).astype(E2M1).view(np.uint8)
    return [codes[..., ::2] | codes[..., 1::2] << 4, bits.view(np.uint8), *rest]


def dequantized(recipe, data, scales, tensor_scale=1.0):
    """In f64, which is exact."""
    codes = np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], 2 * data.shape[-1])
    each = scales.view(E8M0 if recipe == "mxfp4" else E4M3).astype(np.float64).repeat(BLOCKS[recipe], -1)
    return codes.view(E2M1).astype(np.float64) * each[..., : codes.shape[-1]] * tensor_scale


def through_fp4(x, recipe):
    return dequantized(recipe, *quantized(x, recipe))[..., : x.shape[-1]]


def random_weights(rng, recipe, *shape):
    """As `quantized` gives them, with every code, scales that vary widely, and a tensor scale for each matrix."""
    data = rng.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    blocks = (*shape[:-1], -(-shape[-1] // BLOCKS[recipe]))
    if recipe == "mxfp4":
        return [data, rng.integers(119, 126, blocks, np.uint8)]
    tensor_scale = rng.uniform(0.01, 0.02, (*shape[:-2], 1, 1)).astype(np.float32)
    return [data, rng.integers(0, 90, blocks, np.uint8), tensor_scale]
