"""What the backend does around the ops: sizes, strides, mutation, fallbacks, constants and errors."""

import gc
import re
import warnings
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import kernelc
import kernelc.torch
from kernelc.torch._compile import _graph

EITHER_BACKEND = pytest.mark.parametrize("backend", ["cpu", pytest.param("sim:sm_90", marks=pytest.mark.simulator)])


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(function, dynamic=False, **options):
    return torch.compile(
        function, backend="kernelc", fullgraph=True, dynamic=dynamic, options={"strict": True, **options}
    )


def calls_of(function, *arguments):
    with kernelc.record() as reports:
        return function(*arguments), reports


def mlp():
    return nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 8)).eval()


def test_a_graph_is_one_call():
    model, x = mlp(), torch.randn(5, 32)
    got, reports = calls_of(compiled(model), x)
    assert_close(got, model(x))
    assert [report["launches"] for report in reports] == [3]


@EITHER_BACKEND
def test_results_have_pytorchs_strides_and_aliases(backend):
    def function(x):
        y = x * 2
        return y, y.mT[1:], y[:, :1].expand(3, 7, 5), x[1], y.contiguous(), y.clone()

    x = torch.randn(5, 8, 3).permute(2, 1, 0)[:, ::2]
    got, want = compiled(function, backend=backend)(x), function(x)
    assert_close(got, want, check_stride=True)
    shared = [[a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() for b in (x, *got)] for a in got]
    assert shared == [
        [a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() for b in (x, *want)] for a in want
    ]


@EITHER_BACKEND
def test_mutation_reaches_the_callers_memory_and_nothing_else(backend):
    def function(a, b):
        old = a + 0
        a.mul_(b)
        b[1:].copy_(old[:-1])
        return old

    whole, twin = torch.arange(24.0).view(4, 6), torch.arange(24.0).view(4, 6)
    b, other = torch.randn(4, 3), torch.empty(4, 3)
    other.copy_(b)
    assert_close(compiled(function, backend=backend)(whole[:, ::2], b), function(twin[:, ::2], other))
    assert_close((whole, b), (twin, other))


def test_inputs_that_share_memory():
    def function(a, b):
        a.add_(1)
        return a.sum() + b.sum()

    for first, second in [(slice(0, 4), slice(2, 6)), (slice(0, 3), slice(3, 6)), (slice(0, 6, 2), slice(1, 6, 2))]:
        torch.compiler.reset()
        x, twin = torch.arange(6.0), torch.arange(6.0)
        assert_close(compiled(function)(x[first], x[second]), function(twin[first], twin[second]))
        assert_close(x, twin)


def test_a_cache_is_not_copied():
    def append(cache, place, row):
        cache.index_copy_(0, place, row)
        return cache[:, 0].sum()

    cache = torch.zeros(4096, 64)
    total, (report,) = calls_of(compiled(append), cache, torch.tensor([7]), torch.ones(1, 64))
    assert total == 1 and cache[7].all() and cache.sum() == 64
    assert report["workspace_bytes"] < cache.nbytes / 4


def test_sizes_and_numbers_are_run_time_arguments():
    def function(x, count, scale):
        rows, columns = x.shape
        y = x.reshape(columns, rows)[: (columns + 1) // 2] * scale / rows**0.5 + count
        return y, torch.arange(count + rows), rows * columns

    ours = compiled(function, dynamic=True)
    ours(torch.randn(4, 6), 3, 0.5)
    with torch.compiler.set_stance("fail_on_recompile"):
        for arguments in [(torch.randn(9, 5), 7, 1.25), (torch.randn(2, 11), 2, -3.0)]:
            assert_close(ours(*arguments), function(*arguments))


def test_a_size_that_works_out_to_one_broadcasts():
    def function(x, y):
        return x[: len(x) // 2] + y

    ours = compiled(function, dynamic=True)
    for rows in (3, 10, 2):
        x, y = torch.randn(rows, 4), torch.randn(5, 4)
        assert_close(ours(x, y), function(x, y))


def test_a_size_that_a_lowering_fixes_has_been_used_already():
    def function(x, weight, padding):
        return nn.functional.conv1d(x * padding, weight, padding=padding)

    ours = compiled(function, dynamic=True)
    x, weight = torch.randn(2, 3, 9), torch.randn(4, 3, 5)
    for padding in (6, 7):
        assert_close(ours(x, weight, padding), function(x, weight, padding))


def test_autocast():
    model, x = mlp(), torch.randn(5, 32)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(compiled(model)(x), model(x), atol=0.03, rtol=0.03)


def test_gradients():
    model, x = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 8)), torch.randn(5, 32)
    with torch.enable_grad():
        got, reports = calls_of(
            lambda: torch.autograd.grad(compiled(model)(x).square().sum(), [*model.parameters()])
        )
        assert_close(got, torch.autograd.grad(model(x).square().sum(), [*model.parameters()]))
    assert len(reports) == 2


def test_an_op_that_we_lack_is_named_once_at_the_users_line():
    def function(x):
        free = torch.linalg.svdvals(x)
        return torch.linalg.svdvals(x.exp()).sqrt() + free

    x = torch.randn(6, 6)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got, reports = calls_of(compiled(function, strict=False), x)
    (warning,) = (each for each in caught if each.category is kernelc.torch.FallbackWarning)
    assert "svd" in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno + 1)
    assert_close(got, function(x))
    assert len(reports) == 2


def test_random_ops_draw_what_eager_pytorch_draws():
    def function(x):
        return (x + torch.rand_like(x)) * torch.randn(x.shape)

    x = torch.ones(7)
    with pytest.warns(kernelc.torch.FallbackWarning, match="rand"):
        (ours := compiled(function, strict=False))(x)
    torch.manual_seed(1)
    got = [ours(x), ours(x)]
    torch.manual_seed(1)
    assert_close(got, [function(x), function(x)])


def test_sizes_that_data_decide():
    def function(x):
        kept = x[x > 0].exp()
        return kept * kept.sum() + x.max().item()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        ours = compiled(function, strict=False)
        with pytest.warns(kernelc.torch.FallbackWarning):
            for x in (torch.randn(20), torch.randn(20), -torch.ones(20), torch.tensor([1.0] + [0] * 19)):
                assert_close(ours(x), function(x))


def test_a_dtype_that_we_lack():
    def function(x):
        return (x + 1).to(torch.uint16).to(torch.int32) * 2

    x = torch.arange(65530, 65540)
    with pytest.warns(kernelc.torch.FallbackWarning, match="uint16"):
        assert_close(compiled(function, strict=False)(x), function(x))


def test_a_rank_that_we_lack():
    def function(x):
        return (x + 1).view([2] * 9).permute(8, 7, 6, 5, 4, 3, 2, 1, 0).flatten() * 2

    x = torch.randn(512)
    with pytest.warns(kernelc.torch.FallbackWarning, match="8 axes"):
        assert_close(compiled(function, strict=False)(x), function(x))


def test_a_bad_index_names_the_users_line():
    def function(table, rows):
        doubled = table * 2
        return doubled[rows]

    line = function.__code__.co_firstlineno + 2
    with pytest.raises(kernelc.ArgumentError, match=rf"test_backend.py:{line}\b.*range"):
        compiled(function)(torch.randn(4, 3), torch.tensor([1, 4]))


def test_an_unknown_option():
    with pytest.raises(Exception, match="no option 'scalling'"):
        compiled(torch.sin, scalling="auto")(torch.ones(2))


def test_a_table_is_made_once_but_a_result_is_always_new():
    def function(x):
        table = (torch.arange(64.0)[:, None] * torch.arange(8.0)).cos()
        return x @ table, table + 1

    ours, x = compiled(function), torch.randn(3, 64)
    (_, returned), first = calls_of(ours, x)
    returned.zero_()
    got, later = calls_of(ours, x)
    assert_close(got, function(x))
    assert (len(first), len(later)) == (2, 1)


def test_frozen_weights_are_quantised_once_and_followed_when_pytorch_sees_a_write():
    model, x = mlp(), torch.randn(5, 32)
    ours = compiled(model, scaling="mxfp8", freeze=True)
    first, later = (sum(report["launches"] for report in calls_of(ours, x)[1]) for _ in range(2))
    assert later == first - 2
    model.load_state_dict(mlp().state_dict())
    assert_close(ours(x), model(x), atol=0.15, rtol=0)
    model[0].weight.data = torch.randn(64, 32)
    assert_close(ours(x), model(x), atol=0.15, rtol=0)


def test_frozen_modules_that_share_code_keep_their_own_weights_and_let_them_go():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(16))

        def forward(self, x):
            return x * self.weight.exp()

    modules, x = [Scaled(), Scaled()], torch.randn(16)
    ours = compiled(lambda module, x: module(x), freeze=True)
    for module in modules * 2:
        got, reports = calls_of(ours, module, x)
        assert_close(got, module(x))
    assert len(reports) == 1
    memory = weakref.ref(module.weight.untyped_storage())
    del module, modules[1]
    gc.collect()
    assert memory() is None


def test_a_buffer_that_the_graph_writes_is_not_frozen():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(4))

        def forward(self, x):
            self.count += 1
            return x * self.count.sqrt()

    ours = compiled(Counter(), freeze=True)
    with torch.inference_mode():
        assert [ours(torch.ones(4))[0].square().round().item() for _ in range(3)] == [1, 2, 3]


def test_a_cache_with_a_static_address_is_not_frozen():
    with torch.inference_mode():
        cache = torch.zeros(8)
        torch._dynamo.mark_static_address(cache)
        ours = compiled(lambda x: x + cache.exp(), freeze=True)
        ours(torch.ones(8))
        cache.fill_(1)
        assert_close(ours(torch.ones(8)), 1 + cache.exp())


def test_kernelcs_own_ops_join_the_graph():
    def function(a, b, weight):
        product = kernelc.torch.matmul(a, b, accuracy="exact")
        return product + 1, kernelc.torch.fp8_linear(weight, weight).relu()

    a, b = torch.tensor([[1e300, 1, -1e300]], dtype=torch.float64), torch.ones(3, 1, dtype=torch.float64)
    weight = torch.randn(32, 64)
    got, reports = calls_of(compiled(function), a, b, weight)
    assert_close(got, function(a, b, weight))
    assert got[0] == 2 and len(reports) == 1


def test_in_a_gpus_graph_a_number_on_the_host_is_passed_by_value_and_a_copy_is_pytorchs():
    with FakeTensorMode():
        inputs = torch.empty(4, device="cuda"), torch.empty(()), torch.empty(4)
        module = make_fx(lambda x, scale, y: x * (scale + 1) + torch.ops.aten._to_copy(y, device=x.device))(*inputs)
    _, (segment,), refused = _graph._translate(module.graph, {}, ())
    assert [str(node.target) for node in refused] == ["aten._to_copy.default"]
    assert re.search(r"%\w+: f32 loc", segment.text)


def test_the_programs_can_be_kept(tmp_path):
    compiled(torch.sin, ir_folder=tmp_path)(torch.ones(2))
    (program,) = tmp_path.iterdir()
    assert_close(kernelc.compile(program)(torch.ones(2)), torch.ones(2).sin())


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[3] / "docs/guide/torch-compile.md").read_text()
    exec("".join(re.findall(r"needs PyTorch.*?```python(.*?)```", page, re.DOTALL)), {})
    assert Path("net.safetensors").exists()
