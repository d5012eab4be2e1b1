"""What `torch.compile(..., options=...)` may say."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from kernelc._errors import ArgumentError


@dataclasses.dataclass(frozen=True)
class Options:
    backend: str | None = None
    fp64: str | None = None
    accuracy: str | None = None
    bits: int | None = None
    scaling: str | None = None
    fusion: bool = True
    check: bool = True
    strict: bool = False
    freeze: bool = False
    ir_folder: str | os.PathLike[str] | None = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(Options)]
        for name in given:
            if name not in known:
                raise ArgumentError(f"the backend kernelc has no option {name!r}; it has {', '.join(known)}")
        return Options(**given)

    def for_compiler(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fp64", "accuracy", "bits", "scaling", "fusion", "check")}
