"""The backend of `torch.compile`, and `export`. docs/guide/torch-compile.md is their guide."""

from kernelc.torch._compile._backend import backend, register
from kernelc.torch._compile._export import export
from kernelc.torch._compile._fallback import FallbackWarning
from kernelc.torch._compile._graph import compile_graph
from kernelc.torch._compile._options import Options

__all__ = ["FallbackWarning", "Options", "backend", "compile_graph", "export", "register"]
