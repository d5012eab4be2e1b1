"""Tells the CUDA plugins where pip has put NVRTC."""

import os
import sys
from pathlib import Path


def expose_wheels() -> None:
    """Only Python knows its own path. The variable also reaches the `kernelc` command, which Python turns into."""
    listed = [folder for folder in os.environ.get("KERNELC_NVRTC_PATH", "").split(":") if folder]
    found = [
        str(library.parent.absolute())
        for packages in sys.path
        for library in sorted(Path(packages, "nvidia").glob("*/lib/libnvrtc.so.*"))
    ]
    if found:
        os.environ["KERNELC_NVRTC_PATH"] = ":".join(dict.fromkeys(listed + found))
