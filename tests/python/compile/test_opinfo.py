"""PyTorch's own samples of its ops. kernelc may refuse a sample, but what it computes must be right.

By default this takes a few samples of a few ops. KERNELC_TEST_EXTENT=full takes them all.
"""

import collections
import os

import pytest

torch = pytest.importorskip("torch")
import opinfo_samples  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402

from kernelc.torch._aten._lowering import LOWERINGS  # noqa: E402

IS_FULL = os.environ.get("KERNELC_TEST_EXTENT") == "full"
BACKEND = os.environ.get("KERNELC_BACKEND", "cpu")
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.int64]
# These get a few samples of each op, and so do dynamic shapes.
RARER_DTYPES = [torch.float16, torch.bool, torch.uint8, torch.int32, torch.complex64]
FEW = 3
QUICK = [
    *("add", "div.floor_rounding", "pow", "lt", "clamp", "nn.functional.gelu", "arange"),
    *("as_strided", "diagonal", "slice_scatter", "cat", "nn.functional.pad.reflect"),
    *("sum", "var", "cummax", "topk", "__getitem__", "index_put", "scatter_reduce.mean", "baddbmm"),
    *("masked.softmax", "nn.functional.group_norm", "nn.functional.interpolate.bilinear"),
]
# PyTorch takes these apart before any backend sees them, and its parts round bytes otherwise than its kernel does.
CHANGED_BY_TRACING = {
    ("nn.functional.interpolate.bilinear", torch.uint8),
    ("nn.functional.upsample_bilinear", torch.uint8),
}
# An entry is given up if its first samples all need an op that kernelc lacks.
PATIENCE = 12


class Coverage:
    def __init__(self):
        self.verdicts = collections.Counter()
        self.entries = set()
        self.overloads = set()

    def __str__(self):
        samples = ", ".join(f"{count} {verdict}" for verdict, count in self.verdicts.most_common())
        return (
            f"{len(self.entries)} of {len(op_db)} OpInfo entries ran in kernelc, through {len(self.overloads)} of "
            f"the {len(LOWERINGS)} overloads that have a lowering. Samples: {samples}."
        )


@pytest.fixture(scope="module")
def coverage(request):
    counted = Coverage()
    yield counted
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{counted}")


def check_samples(coverage, info, dtype, most=None, dynamic=False):
    """Gives the number that kernelc computed."""
    if dtype not in info.supported_dtypes("cpu") or (info.full_name, dtype) in CHANGED_BY_TRACING:
        return 0
    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", dtype))
    if most is not None and len(samples) > most:
        samples = [samples[(2 * place + 1) * len(samples) // (2 * most)] for place in range(most)]
    verdicts = collections.Counter()
    for sample in samples:
        try:
            outcome = opinfo_samples.run(info, sample, BACKEND, dynamic)
        except Exception as error:
            raise AssertionError(f"{info.full_name} in {dtype}, of {sample.summary()}") from error
        verdicts[outcome.verdict] += 1
        coverage.overloads |= outcome.overloads
        if verdicts["lacking"] + verdicts["untraced"] == verdicts.total() == PATIENCE:
            break
    coverage.verdicts += verdicts
    if verdicts["right"]:
        coverage.entries.add(info.full_name)
    return verdicts["right"]


@pytest.mark.parametrize(
    "info", [info for info in op_db if IS_FULL or info.full_name in QUICK], ids=lambda info: info.full_name
)
def test_no_sample_is_wrong(coverage, info):
    computed = sum(check_samples(coverage, info, dtype, None if IS_FULL else 1) for dtype in DTYPES)
    assert computed or info.full_name not in QUICK
    if IS_FULL:
        for dtype in RARER_DTYPES:
            check_samples(coverage, info, dtype, FEW)
        check_samples(coverage, info, torch.float32, FEW, dynamic=True)
