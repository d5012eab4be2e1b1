"""What OpInfo's samples leave out: dynamic sizes, mixed types, special values, bad indices and whole layers."""

import os
import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
import torch.nn.functional as F  # noqa: E402
from torch import inf, nan  # noqa: E402

import kernelc  # noqa: E402
import kernelc.torch  # noqa: E402
from kernelc.torch._aten._decompositions import table  # noqa: E402
from kernelc.torch._aten._lowering import lowering_of  # noqa: E402

BACKEND = os.environ.get("KERNELC_BACKEND", "cpu")


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(function, dynamic=False):
    options = {"backend": BACKEND, "strict": True}
    return torch.compile(function, backend="kernelc", fullgraph=True, dynamic=dynamic, options=options)


def assert_same(got, want):
    torch.testing.assert_close(got, want, equal_nan=True)


# ---- Dynamic sizes. x is [batch, rows, columns], and i holds `rows` indices of columns. ----


def pointwise(x, i):
    n = x.shape[1]
    return (
        x * n**-0.5,
        x.add(n, alpha=2),
        i % n,
        i < n,
        i / n,
        F.gelu(x[:, :1] * x[..., :1]),
        (x > 0) + n,
        x.clamp(max=n),
    )


def views(x, i):
    n = x.shape[1]
    y = x.clone()
    y[:, 1 : n // 2, ::2] = 7
    y[:, -1] = x[:, 0]
    y.diagonal(1, 1, 2).neg_()
    parts = x[:, -2:], x[:, n // 2 :], x.mT.reshape(-1, n), x.unfold(2, 3, 2), *x.split([2, n - 2], 1)
    return (
        y,
        torch.cat([x, y], 1),
        x.repeat(n, 1, 2),
        x.as_strided((n, 2), (2, 1), 1) + 1,
        *(-each for each in parts),
    )


def pads(x, i):
    n = x.shape[1]
    return (
        F.pad(x, (n // 2, -1), value=2),
        F.pad(x, (1, n // 2), "reflect"),
        F.pad(x, (n, 0), "replicate"),
        x.roll(n, 2),
    )


def creation(x, i):
    n = x.shape[1]
    ranges = torch.arange(n, 3 * n, 2), torch.arange(0.5, n)
    return *ranges, x.new_full((n, 2), n), x.tril(n - 4), torch.eye(n)


def indexing(x, i):
    rows = torch.arange(len(i))
    spread = i[:, None].expand(len(x), -1, 2)
    gathered = x[..., -1 - i], x[:, rows, i], x.gather(2, spread), x.masked_scatter(x > 0, x.flip(0))
    summed = x.index_add(2, i, x[..., i]), x.scatter_reduce(2, spread, x, "mean", include_self=False)
    return *gathered, *summed, x.mT.index_put((rows[:1], i, rows), x[0, :, 0], accumulate=True)


def reductions(x, i):
    return x.mean((0, 1)), x.var(1), x.std(), x.cumsum(1), *x.max(2), x.argmin(), x.norm(dim=1), (x > 0).sum(1)


def sorting(x, i):
    return *x.sort(1), *x.topk(x.shape[1] // 2), *x.median(1), torch.bucketize(x, x[0, 0].sort().values)


def products(x, i):
    return (
        x @ x.mT,
        F.linear(x, x[0], x[0, :, 0]),
        x[0] @ x[0, 0],
        torch.addmm(x[0], x[0], x[1].T @ x[1], beta=len(i)),
    )


def norms(x, i):
    normalised = F.layer_norm(x, x.shape[1:]), F.group_norm(x, 1, x[0, :, 0]), F.instance_norm(x)
    return *normalised, x.softmax(1), x.log_softmax(2), F.batch_norm(x, x[0, :, 0], x[0, :, 1].exp())


def resampling(x, i):
    return F.interpolate(x[None], scale_factor=2), F.interpolate(x[None], (5, len(i)), mode="bilinear")


@pytest.mark.parametrize(
    "topic", [pointwise, views, pads, creation, indexing, reductions, sorting, products, norms, resampling]
)
def test_new_sizes_compile_nothing(topic):
    ours = compiled(topic, dynamic=True)
    for stance, shape in (("default", (3, 8, 11)), ("fail_on_recompile", (4, 10, 13))):
        arguments = torch.randn(shape), torch.randint(shape[2], shape[1:2])
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(ours(*arguments), topic(*arguments), atol=5e-5, rtol=1e-5)


# ---- Types and values ----


def test_types_are_promoted_as_in_pytorch():
    def mixed(flags, image, whole, half, number):
        logic = flags + flags.flip(0), flags * True, flags > flags.flip(0), ~flags
        pixels = (
            image + 200,
            image * image,
            -image,
            image // 7,
            image > 100,
            image / 255,
            image.sum(),
            *image.sort(),
        )
        integers = (
            whole / 2,
            whole // -4,
            whole % -4,
            whole**3,
            3 ** whole.abs(),
            whole + number,
            whole.to(torch.uint8),
        )
        halves = (
            half * 0.1,
            half * number,
            half + whole,
            half == 0.1,
            half.to(torch.uint8),
            torch.where(flags, half, 1),
        )
        return *logic, *pixels, *integers, *halves

    arguments = (
        torch.tensor([True, True, False, False, False]),
        torch.tensor([0, 3, 127, 255, 128], dtype=torch.uint8),
        torch.tensor([-9, -1, 0, 6, 17], dtype=torch.int32),
        torch.tensor([0.1, -3, 7.5, 100, 0], dtype=torch.bfloat16),
        torch.tensor(0.3, dtype=torch.float64),
    )
    torch.testing.assert_close(compiled(mixed)(*arguments), mixed(*arguments), atol=0, rtol=0)


def test_special_values_come_out_as_in_pytorch():
    def special(x, y):
        binary = x.maximum(y), x.fmin(y), x % y, x // y, x.clamp(y), x.hypot(y), x**y
        unary = x.relu(), x.sign(), x.sigmoid(), x**0.5, x**-2, x.signbit(), F.softplus(x), F.elu(x)
        return *binary, *unary, x.softmax(1), x.log_softmax(1), *y.cummax(1), *y.min(1), y.logsumexp(0)

    values = torch.tensor([-inf, -200, -1.5, -0.0, 0, 2, 200, inf, nan])
    arguments = [each.contiguous() for each in torch.meshgrid(values, values, indexing="ij")]
    assert_same(compiled(special)(*arguments), special(*arguments))


def test_complex_numbers_rotate_pairs():
    def rotated(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)
        z = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns
        return torch.view_as_real(z).flatten(-2), (z.conj() @ turns.T).abs()

    arguments = torch.randn(3, 5, 8), torch.randn(5, 4)
    assert_same(compiled(rotated)(*arguments), rotated(*arguments))


@pytest.mark.parametrize(
    "function,good,bad",
    [
        (lambda x, i: x[i], -4, [4, -5]),
        # Merged with the first index, these would still lie inside x.
        (lambda x, i: x[i * 0 + 1, i], -3, [3, -4]),
        (lambda x, i: x.index_put((i,), x[0]), -4, [4, -5]),
        (lambda x, i: F.embedding(i, x), 3, [4, -1]),
        (lambda x, i: x.scatter(1, i[None], 2.0), 2, [3, -1]),
    ],
)
def test_an_index_out_of_range_raises(function, good, bad):
    ours, x = compiled(function), torch.randn(4, 3)
    assert_same(ours(x, torch.tensor([0, good])), function(x, torch.tensor([0, good])))
    for index in bad:
        with pytest.raises(kernelc.Error, match="test_aten.py.*range"):
            ours(x, torch.tensor([0, index]))


# ---- Layers that PyTorch keeps whole ----


@pytest.mark.parametrize("norm_first", [False, True])
def test_torch_nns_transformer_layers(norm_first):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(3, 7, 16), torch.arange(7) >= torch.tensor([[7], [2], [5]])

    def both(x, padding):
        return layer(x, src_key_padding_mask=padding), *layer.self_attn(x, x, x, padding)

    assert_same(compiled(both)(x, padding), both(x, padding))


@torch._dynamo.config.patch(allow_rnn=True)
def test_an_lstm():
    lstm, x = torch.nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True).eval(), torch.randn(3, 4, 6)
    assert_same(compiled(lstm)(x), lstm(x))


def test_gradients_decompose():
    def loss(x, weight, labels):
        return F.cross_entropy(F.gelu(F.layer_norm(weight[x], (6,), weight[0])) @ weight.T, labels)

    x, weight, labels = torch.randint(9, (5,)), torch.randn(9, 6, requires_grad=True), torch.randint(9, (5,))
    with torch.enable_grad():
        assert_same(*(torch.autograd.grad(each(x, weight, labels), weight) for each in (compiled(loss), loss)))


# ---- The tables ----


def test_attention_and_the_norms_are_never_decomposed():
    names = {op.overloadpacket.__name__ for op in table()}
    assert not [name for name in names if "scaled_dot_product" in name]
    assert names.isdisjoint(["_softmax", "native_layer_norm", "addmm", "convolution"])


def test_the_manual_names_the_core_ops_that_pytorch_runs():
    page = (Path(__file__).parents[3] / "docs/reference/aten.md").read_text()
    named = set(re.findall(r"`(\w+)`", re.search(r"^\| Of the core set.*", page, re.M)[0]))
    lacking = set()
    for name in torch._C._dispatch_get_all_op_names():
        namespace, packet, overload = re.fullmatch(r"(\w+)::(\w+)\.?(.*)", name).groups()
        if namespace != "aten":
            continue
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        # Tracing removes these, or the graph's compiler works them out.
        is_gone = overload == "out" or packet.startswith("sym_") or op._can_decompose()
        is_gone |= hasattr(torch.ops.aten, f"{packet}_functional")
        if torch.Tag.core in op.tags and not (lowering_of(op) or op in table() or is_gone):
            lacking.add(packet)
    assert named == lacking
