"""The account of the weights that a conversion leaves wide."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from kernelc.torch._modules import Fp8Layer, FrozenLayer

SKIPPED = "skip= names it"
_NAMES_OF_A_KIND = 4


class WideWeightsWarning(UserWarning):
    """`names` has every weight that stays wide. `share` is their part of the model's weights, where it is known."""

    def __init__(self, message: str, names: Sequence[str] = (), share: float | None = None) -> None:
        super().__init__(message)
        self.names = list(names)
        self.share = share


def listed(names: Sequence[str]) -> str:
    """Shortens each long run of names that differ only in their layers' numbers."""
    kinds = defaultdict(list)
    for name in names:
        kinds[re.sub(r"\b\d+\b", "*", name)].append(name)
    return ", ".join(
        ", ".join(alike) if len(alike) <= _NAMES_OF_A_KIND else f"{alike[0]} and {len(alike) - 1} more like it"
        for alike in kinds.values()
    )


def _size(weight: Tensor) -> int:
    return 0 if nn.parameter.is_lazy(weight) else int(weight.numel())


def _is_matrix(weight: Tensor) -> bool:
    return not nn.parameter.is_lazy(weight) and sum(size > 1 for size in weight.shape) > 1


def warn_of_wide_weights(model: nn.Module, reasons: Mapping[nn.Module, str]) -> None:
    """`reasons` says why each linear layer was left. Tables that are only looked up, and vectors, don't count."""
    narrow: set[Tensor] = set()
    wide: dict[Tensor, tuple[str, str]] = {}
    inner: set[nn.Module] = set()
    for prefix, module in model.named_modules():
        if module in inner:
            continue
        own = dict(module.named_parameters(prefix, recurse=False))
        if nn.utils.parametrize.is_parametrized(module):
            inner.update(module.parametrizations.modules())
            own |= dict(module.parametrizations.named_parameters(f"{prefix}.parametrizations".lstrip(".")))
        if isinstance(module, Fp8Layer):
            held = [module.weight_data] if isinstance(module, FrozenLayer) else filter(_is_matrix, own.values())
            narrow.update(held)
        elif not isinstance(module, nn.Embedding | nn.EmbeddingBag):
            reason = reasons.get(module, f"{type(module).__name__} is not a linear layer")
            for name, weight in own.items():
                if _is_matrix(weight) or (module in reasons and name.endswith("weight")):
                    wide.setdefault(weight, (name, reason))

    by_reason = defaultdict(list)
    for name, reason in wide.values():
        by_reason[reason].append(name)
    if by_reason.keys() <= {SKIPPED}:
        return
    count, total = sum(map(_size, wide)), sum(map(_size, wide.keys() | narrow))
    share = count / max(total, 1)
    lines = [f"convert_to_fp8 leaves {100 * share:.3g}% of the weights wide ({count:,} of {total:,}):"]
    lines += [f"  {listed(names)}: {reason}" for reason, names in by_reason.items()]
    warnings.warn(WideWeightsWarning("\n".join(lines), [name for name, _ in wide.values()], share), stacklevel=3)
