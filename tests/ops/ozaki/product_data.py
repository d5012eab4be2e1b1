"""Matrices whose entries decay, and a device on which small products already take residues."""

import numpy as np
from gpu import ARCHITECTURE, BACKEND
from runner import dynamic, single_op

GPUS = ("sm_80", "sm_89", "sm_90", "sm_100")


def gemm(attributes="", rank=2, element="f64", operands=2):
    return single_op("kc.gemm", [dynamic(rank, element)] * operands, [dynamic(rank, element)], attributes)


def decaying(rng, kind, n):
    """Symmetric and dense, with entries that span hundreds of binades."""
    if kind == "kernel":
        points = rng.random((n, 2))
        return np.exp(-200 * ((points[:, None] - points) ** 2).sum(axis=2))
    distance = np.abs(np.arange(n)[:, None] - np.arange(n))
    if kind == "green":
        return 0.7**distance
    noise = rng.standard_normal((n, n))
    return np.exp(-0.9 * distance) * (noise + noise.T)


def emulating_device(kc):
    """The flags for a device with weak FP64 and free launches. Residues take about 0.4 of the fallback's time."""
    specs = {"fp64_tflops": 0.5, "int8_tops": 1000, "fp8_tflops": 0, "f16_tflops": 0, "fp32_tflops": 20}
    specs |= {"bandwidth_gbs": 1e5, "launch_us": 1e-6}
    lines = [f'{key} = {{ value = {value}, source = "test" }}' for key, value in specs.items()]
    architecture = "cpu" if BACKEND == "cpu" else ARCHITECTURE
    head = ["[sources]", 'test = "made up"', "[[device]]", 'name = "Weak"', f'architecture = "{architecture}"']
    (kc.folder / "devices.toml").write_text("\n".join(head + lines))
    (kc.folder / "kernelc.toml").write_text('device_table = "devices.toml"')
    return ["--device", "Weak"]
