"""Which layers `convert_to_fp8` reaches, and what it says of the others."""

import copy
import functools
import pickle
import types

import accelerate
import pytest
import torch
import transformers
from accelerate.hooks import ModelHook, add_hook_to_module, remove_hook_from_module
from torch import nn
from torch.nn.utils import parametrizations, parametrize
from torch.testing import assert_close
from transformers.pytorch_utils import Conv1D

import kernelc
import kernelc.torch as kt

pytestmark = pytest.mark.filterwarnings("error:.*wide|convert_to_fp8")
either_way = pytest.mark.parametrize("freeze", [False, True])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.compiler.reset()


def language_model(family, **options):
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.AutoConfig.for_model(family, **sizes | options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def warning_of(model, **options):
    with pytest.warns(kt.WideWeightsWarning) as said:
        kt.convert_to_fp8(model, **options)
    (warning,) = said
    assert warning.filename == __file__
    return warning.message


def in_fp8(layer, x):
    return kt.fp8_linear(x, layer.weight.T if isinstance(layer, Conv1D) else layer.weight, layer.bias).detach()


def by_attribute(layer):
    layer.inner = layer.forward
    layer.forward = lambda x: layer.inner(x)


def by_closure(layer):
    inner = layer.forward
    layer.forward = lambda x: inner(x)


def by_partial(layer):
    layer.forward = functools.partial(type(layer).forward, layer)


def by_accelerate(layer):
    add_hook_to_module(layer, ModelHook())


def by_a_removed_hook(layer):
    remove_hook_from_module(add_hook_to_module(layer, ModelHook()))


@either_way
@pytest.mark.parametrize("wrap", [by_attribute, by_closure, by_partial, by_accelerate, by_a_removed_hook])
@pytest.mark.parametrize("kind", [nn.Linear, Conv1D])
def test_a_wrapped_forward_runs_in_fp8(kind, wrap, freeze):
    layer, x = kind(64, 64), torch.randn(2, 3, 64)
    want = in_fp8(layer, x)
    wrap(layer)
    kt.convert_to_fp8(layer, freeze=freeze)
    assert_close(layer(x), want)
    assert_close(torch.compile(layer, fullgraph=True, backend="eager")(x), want)


@either_way
def test_hooks_come_and_go_after_a_conversion(freeze):
    class Double(ModelHook):
        def post_forward(self, module, output):
            return 2 * output

    layer, x = nn.Linear(64, 8), torch.randn(3, 64)
    want = in_fp8(layer, x)
    by_closure(layer)
    kt.convert_to_fp8(add_hook_to_module(layer, Double()), freeze=freeze)
    assert_close(layer(x), 2 * want)
    assert_close(remove_hook_from_module(layer)(x), want)


@either_way
def test_a_replaced_forward_runs_in_fp8_or_says_that_it_did_not(freeze):
    plain, odd, x = nn.Linear(64, 8, bias=False), nn.Linear(64, 8, bias=False), torch.randn(3, 64)
    want = in_fp8(plain, x)
    plain.forward = types.MethodType(lambda self, x: x @ self.weight.T, plain)
    odd.forward = lambda x: torch.einsum("mk,nk->mn", x, odd.weight)
    kt.convert_to_fp8(nn.Sequential(plain, odd), freeze=freeze)
    assert_close(plain(x), want)
    with pytest.warns(kt.WideWeightsWarning, match="1.weight stays wide"):
        odd(x)


def test_an_offloaded_layer_runs_in_fp8_and_keeps_its_weight():
    model, x = nn.Sequential(nn.Linear(64, 8)), torch.randn(3, 64)
    want = in_fp8(model[0], x)
    accelerate.cpu_offload(model, "cpu")
    with pytest.warns(UserWarning, match="can't freeze, 0.weight: offloaded"):
        assert_close(kt.convert_to_fp8(model, freeze=True)(x), want)


class ZeroBias(nn.Linear):
    def reset_parameters(self):
        super().reset_parameters()
        nn.init.zeros_(self.bias)


@either_way
@pytest.mark.parametrize("make", [lambda: ZeroBias(64, 8), lambda: Conv1D(8, 64)], ids=["subclass", "Conv1D"])
def test_a_layer_of_another_class_stays_one_and_can_be_copied(make, freeze):
    layer, x = make(), torch.randn(3, 64)
    kind, shape, want = type(layer), layer.weight.shape, in_fp8(layer, x)
    kt.convert_to_fp8(kt.convert_to_fp8(layer, "block"), freeze=freeze)
    for each in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert isinstance(each, kind) and each.weight.shape == shape and "scaling=mxfp8" in repr(each)
        assert_close(each(x), want)


def test_a_parametrized_layer_runs_in_fp8_and_trains():
    layer, x = parametrizations.weight_norm(nn.Linear(64, 8)), torch.randn(3, 64)
    twin, wide, want = copy.deepcopy(layer), layer(x), in_fp8(layer, x)
    with pytest.warns(UserWarning, match="can't freeze, weight: computed from other parameters"):
        kt.convert_to_fp8(layer, freeze=True)
    assert_close(layer(x), want)
    assert torch.equal(twin(x), wide)
    layer(x).sum().backward()
    assert all(each.grad.any() for each in layer.parameters())
    assert type(parametrize.remove_parametrizations(layer, "weight")) is kt.Fp8Linear


@either_way
@torch.no_grad()
def test_gpt2_is_converted_but_for_its_head(freeze):
    model, x = language_model("gpt2"), torch.randn(3, 32)
    layer = model.transformer.h[0].mlp.c_fc
    want, logits = in_fp8(layer, x), model.lm_head(x)
    warning = warning_of(model, freeze=freeze)
    assert warning.names == ["lm_head.weight"]
    assert warning.share == 50 * 32 / (50 * 32 + 12 * 32 * 32)
    assert "11.5%" in str(warning) and "lm_head.weight: the output head" in str(warning)
    assert_close(layer(x), want)
    assert torch.equal(model.lm_head(x), logits)


def test_the_head_is_converted_on_request_and_stays_tied():
    untied, tied = language_model("llama"), language_model("llama", tie_word_embeddings=True)
    assert type(kt.convert_to_fp8(untied, freeze=True, head=True).lm_head) is kt.FrozenFp8Linear
    with pytest.warns(UserWarning, match="can't freeze, lm_head.weight: tied"):
        kt.convert_to_fp8(tied, freeze=True, head=True)
    assert type(tied.lm_head) is kt.Fp8Linear and tied.lm_head.weight is tied.model.embed_tokens.weight


def test_the_head_of_a_users_own_model_is_found():
    def model(name, outputs):
        return nn.ModuleDict(
            {"table": nn.Embedding(50, 32), "body": nn.Linear(32, 32), name: nn.Linear(32, outputs)}
        )

    assert warning_of(model("classifier", 3)).names == ["classifier.weight"]
    assert warning_of(model("classification_head", 3)).names == ["classification_head.weight"]
    assert warning_of(model("unembed", 50)).names == ["unembed.weight"]
    assert type(kt.convert_to_fp8(model("last", 32))["last"]) is kt.Fp8Linear
    tied = nn.Sequential(nn.Embedding(50, 32), nn.Linear(32, 50))
    tied[1].weight = tied[0].weight
    assert warning_of(tied).names == ["1.weight"]


@pytest.mark.parametrize(
    "wrap", [torch.compile, nn.DataParallel, lambda model: nn.Sequential(model, nn.Softmax(1))]
)
@pytest.mark.parametrize(("name", "outputs"), [("classifier", 3), ("unembed", 50)])
def test_the_head_is_found_inside_a_wrapper(wrap, name, outputs):
    model = nn.ModuleDict({"table": nn.Embedding(50, 32), "body": nn.Linear(32, 32), name: nn.Linear(32, outputs)})
    (wide,) = warning_of(wrap(model)).names
    assert wide.endswith(f"{name}.weight")
    assert (type(model["body"]), type(model[name])) == (kt.Fp8Linear, nn.Linear)


def test_experts_are_named_and_many_alike_are_counted():
    warning = warning_of(language_model("mixtral", num_hidden_layers=5, num_local_experts=2))
    assert "model.layers.0.mlp.experts.down_proj and 4 more like it" in str(warning)
    assert "model.layers.4.mlp.experts.gate_up_proj" in warning.names
    wide = 5 * (2 * 3 * 32 * 64 + 2 * 32) + 50 * 32
    assert warning.share == wide / (wide + 5 * 4 * 32 * 32)


def test_an_encoders_projections_are_named_and_its_fast_path_is_not_taken():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 64), torch.zeros(2, 5, dtype=torch.bool)
    wide = model(x, src_key_padding_mask=padding)
    for _ in range(2):
        assert warning_of(model).names == [
            "layers.0.self_attn.in_proj_weight",
            "layers.0.self_attn.out_proj.weight",
        ]
    assert len(model.layers[0]._forward_pre_hooks) == 1
    with torch.no_grad():
        assert 1e-3 < (model(x, src_key_padding_mask=padding) - wide).norm() / wide.norm() < 0.05


def test_layers_that_would_not_run_in_fp8_are_named_and_left():
    class Scaled(nn.Linear):
        def forward(self, x):
            return 2 * x @ self.weight.T

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.read, self.called, self.scaled = nn.Linear(8, 8), nn.Linear(8, 8), Scaled(8, 8)
            self.lazy, self.convolution = nn.LazyLinear(8), nn.Conv1d(8, 8, 3)

        def project(self, x):
            return x @ self.read.weight.T + self.read.bias

        def forward(self, x):
            return self.scaled(self.called(self.project(x).to(self.called.weight.dtype)))

    model = Block()
    names = warning_of(model, freeze=True).names
    assert names == ["read.weight", "scaled.weight", "lazy.weight", "convolution.weight"]
    assert (type(model.read), type(model.scaled), type(model.called)) == (nn.Linear, Scaled, kt.FrozenFp8Linear)


def test_skipped_layers_count_but_are_no_cause_for_a_warning():
    shared = nn.Linear(8, 8)
    model = nn.Sequential(shared, nn.Linear(8, 8), shared)
    kt.convert_to_fp8(model, skip=lambda name: name == "2")
    assert list(map(type, model)) == [nn.Linear, kt.Fp8Linear, nn.Linear]
    model.append(nn.Conv1d(8, 8, 2))
    assert warning_of(model, skip=lambda name: name == "2").share == 3 / 4


def test_a_frozen_layer_is_not_rounded_again():
    layer, x = kt.convert_to_fp8(nn.Linear(64, 8), "block", freeze=True), torch.randn(3, 64)
    want = layer(x)
    kt.convert_to_fp8(layer, "block")
    with pytest.warns(UserWarning, match="weight: frozen already, with scaling='block'"):
        kt.convert_to_fp8(layer, "mxfp8", freeze=True)
    assert torch.equal(layer(x), want)


def test_a_refused_model_is_left_as_it_was():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8).double())
    with pytest.raises(kernelc.ArgumentError, match="'1.weight' is f64"):
        kt.convert_to_fp8(model)
    assert type(model[0]) is nn.Linear


def product(x, layer):
    return x @ layer.weight.T


class Reader(nn.Module):
    """Each `reads_` method calls `layers[1]`, and only multiplies by the weight of `layers[0]`."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
        self.listed = list(self.layers)

    @property
    def first(self):
        return self.layers[0]

    def reads_by_index(self, x):
        return self.layers[-1](nn.functional.linear(x, weight=self.layers[0].weight))

    def reads_by_alias(self, x):
        layer = self.layers[0]
        x = x @ layer.weight.T if layer is not None else x
        layer = self.layers[1]
        return layer(x)

    def reads_by_unpacking(self, x):
        one, other = self.listed
        return other(x @ one.weight)

    def reads_in_a_loop(self, x):
        for index, layer in enumerate(self.layers[:1]):
            x = x @ layer.weight + index + len(self.layers)
        for layer in self.layers[1:]:
            x = layer(x)
        return x

    def reads_in_a_comprehension(self, x):
        weights = [layer.weight for layer, _ in zip(self.layers, "ab", strict=True)]
        return self.layers[1](x @ torch.stack(weights).sum(0))

    def reads_in_a_function(self, x):
        return self.layers[1](product(x, self.layers[0]))

    def reads_in_a_closure(self, x):
        one = self.first
        other = getattr(self.layers, "1")
        return (lambda x: other(x @ one.weight))(x)

    def calls_the_sequence(self, x):
        return self.layers(x @ self.layers[0].weight)

    def calls_by_a_counter(self, x):
        x, index = x @ self.layers[1].weight, 0
        while index < 2:
            x = self.layers[index](x)
            index += 1
        return x

    def calls_by_a_checkpoint(self, x):
        return torch.utils.checkpoint.checkpoint(self.first, x @ self.first.weight, use_reentrant=False)

    def calls_each_child(self, x):
        return sum(layer(x @ self.first.weight) for _, layer in self.layers.named_children())

    def calls_from_a_dictionary(self, x):
        return {"first": self.layers[0]}["first"](x @ self.layers[0].weight)

    def calls_none_but_asks_for_a_type(self, x):
        weight = self.layers[0].weight
        return x.to(weight.dtype)


@pytest.mark.parametrize("method", [name for name in vars(Reader) if name.startswith(("reads_", "calls_"))])
def test_a_layer_is_named_if_its_weight_is_read_and_it_is_never_called(method):
    model = type("Model", (Reader,), {"forward": getattr(Reader, method)})()
    if method.startswith("reads_"):
        assert warning_of(model, freeze=True).names == ["layers.0.weight"]
        assert list(map(type, model.layers)) == [nn.Linear, kt.FrozenFp8Linear]
    else:
        assert list(map(type, kt.convert_to_fp8(model).layers)) == [kt.Fp8Linear] * 2
    assert model(torch.randn(3, 8)).shape == (3, 8)
