"""The device that KERNELC_BACKEND names, by which the tests of CUDA kernels size their problems.

As a script, it prints the architecture and a description, for the GPU kit.
"""

import ctypes
import math
import os

BACKEND = os.environ.get("KERNELC_BACKEND", "cpu")
# A rehearsal of `cuda` is not simulated in this sense: it has to take the path that a real GPU will.
SIMULATED = BACKEND.startswith("sim:")
ON_CUDA = BACKEND.startswith("cuda")


def ask_the_driver():
    """The name, the architecture, and the number of multiprocessors."""
    driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), int(BACKEND.partition(":")[2] or 0)):
        raise RuntimeError(f"the CUDA driver has no device for {BACKEND}")

    def attribute(number):
        value = ctypes.c_int()
        assert driver.cuDeviceGetAttribute(ctypes.byref(value), number, device) == 0
        return value.value

    name = ctypes.create_string_buffer(256)
    assert driver.cuDeviceGetName(name, len(name), device) == 0
    multiprocessor_count, major, minor = 16, 75, 76
    return name.value.decode(), f"sm_{attribute(major)}{attribute(minor)}", attribute(multiprocessor_count)


if ON_CUDA:
    NAME, ARCHITECTURE, MULTIPROCESSORS = ask_the_driver()
else:
    ARCHITECTURE, MULTIPROCESSORS = BACKEND.removeprefix("sim:"), int(os.environ.get("PTXSIM_MULTIPROCESSORS", 4))
    NAME = f"ptxsim {ARCHITECTURE}" if SIMULATED else BACKEND

# Sizes are written for 4 multiprocessors, as the simulator has. With this many times the work, each of the device's
# has as much to do: as many waves, and as many turns of a persistent block.
DEVICE_SCALE = max(MULTIPROCESSORS // 4, 1)
# The side of a square of tiles that has one for each multiprocessor.
DEVICE_SIDE = max(math.ceil(math.sqrt(MULTIPROCESSORS)), 2)

HAS_TMA = ARCHITECTURE in ("sm_90", "sm_100", "sm_103", "sm_110")
EARLY_AND_SHUFFLED = {"PTXSIM_COMPLETION": "early", "PTXSIM_SEED": "7", "PTXSIM_THREADS": "1"}

if __name__ == "__main__":
    if not (SIMULATED or ON_CUDA):
        raise SystemExit(1)
    print(ARCHITECTURE, f"{NAME}, with {MULTIPROCESSORS} multiprocessors")
