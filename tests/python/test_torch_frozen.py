"""A frozen layer, as code that expects an nn.Linear uses it."""

import copy
import io

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import kernelc
import kernelc.torch as kt

pytestmark = pytest.mark.filterwarnings("ignore:convert_to_fp8")
each_recipe = pytest.mark.parametrize("scaling", ["mxfp8", "block", "tensor"])
TOKENS = torch.tensor([[1, 8, 2, 30]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def frozen(model, scaling="mxfp8", **options):
    return kt.convert_to_fp8(copy.deepcopy(model), scaling, freeze=True, **options)


def relative_error(got, want):
    return ((got - want).norm() / want.norm()).item()


def language_model(family, **options):
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, intermediate_size=64, bos_token_id=0, eos_token_id=0, **sizes | options
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@each_recipe
def test_its_weight_is_what_it_multiplies_by(scaling):
    wide = nn.Linear(160, 130, bias=False)
    layer = frozen(wide, scaling)
    assert (layer.weight.shape, layer.weight.dtype, layer.weight.device) == (
        (130, 160),
        torch.float32,
        wide.weight.device,
    )
    assert 0.01 < relative_error(layer.weight, wide.weight) < 0.04
    assert_close(layer(torch.eye(160)).T, layer.weight)
    assert_close(kernelc.matmul(torch.eye(130), layer.weight), torch.tensor(layer.weight.numpy()))
    assert sum(each.nbytes for each in [*layer.parameters(), *layer.buffers()]) < 1.04 * 160 * 130


def test_its_weight_serves_wherever_a_tensor_does():
    layer, plain, x = frozen(nn.Linear(64, 8)), nn.Linear(64, 8), torch.ones(64)
    want = layer.state_dict()["weight"]
    assert torch.equal(torch.utils.dlpack.from_dlpack(torch.utils.dlpack.to_dlpack(layer.weight)), want)
    assert torch.equal(torch.compile(lambda weight: 2 * weight, backend="aot_eager")(layer.weight), 2 * want)
    plain.weight.data = layer.weight
    assert torch.equal(plain.weight, want)
    plain.weight = nn.Parameter(layer.weight)
    plain(x).sum().backward()
    torch.optim.SGD(plain.parameters(), lr=1).step()
    assert torch.equal(plain.weight, want - 1) and torch.equal(layer.weight, want)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_to_its_weight_is_not_lost(mode):
    layer, x = frozen(nn.Linear(32, 2, bias=False)), torch.ones(32)
    with mode():
        nn.init.ones_(layer.weight)
        assert layer(x).tolist() == [32, 32]
        layer.weight.data[1].mul_(2)
        assert layer(x).tolist() == [32, 64]
        layer.weight.T[:16] = 0
        assert layer(x).tolist() == [16, 32]
        layer.weight.data += 1
        assert layer(x).tolist() == [48, 64]
        layer.weight.data = torch.full((2, 32), 3.0)
        assert layer(x).tolist() == [96, 96]
        layer.state_dict()["weight"].fill_(2)
        assert layer(x).tolist() == [64, 64]
        layer.weight = nn.Parameter(torch.ones(2, 32))
        layer.weight.clone().zero_()
        copy.deepcopy(layer.weight).zero_()
        assert layer(x).tolist() == [32, 32]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_to_a_weight_that_was_read_earlier_undoes_no_other(mode):
    layer, x = frozen(nn.Linear(32, 2, bias=False)), torch.ones(32)
    with mode():
        one, other, state = layer.weight, layer.weight, layer.state_dict()
        one[0], other[1] = 1, 2
        assert layer(x).tolist() == [32, 64]
        layer.load_state_dict({"weight": torch.full((2, 32), 3.0)})
        state["weight"][0] += 1
        assert layer(x).tolist() == [128, 96]
        layer.weight.copy_(other)
        assert layer(x).tolist() == [32, 64]
        layer.weight = nn.Parameter(torch.ones(2, 32))
        one.zero_()
        assert layer(x).tolist() == [32, 32]


def test_a_write_through_numpy_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        frozen(nn.Linear(32, 2)).weight.detach().numpy()[0] = 0


@pytest.mark.parametrize("freeze", [False, True])
def test_a_layer_that_was_left_on_the_meta_device_refuses_real_input(freeze):
    layer = kt.convert_to_fp8(nn.Linear(32, 2, device="meta"), freeze=freeze)
    with pytest.raises(kernelc.ArgumentError, match="'x' is on cpu, 'weight' is on meta"):
        layer(torch.ones(32))


@pytest.mark.parametrize(
    "write", [lambda weight: weight.mul_(2), lambda weight: weight.data.T[0].zero_(), nn.init.ones_]
)
def test_a_write_to_its_weight_in_compiled_code_is_refused(write):
    layer = frozen(nn.Linear(32, 2))
    torch.compiler.reset()
    with pytest.raises(Exception, match="can't write to a frozen layer's weight"):
        torch.compile(lambda x: (write(layer.weight), layer(x)), backend="aot_eager")(torch.ones(32))


def test_its_weight_outlives_a_break_in_the_graph():
    layer = frozen(nn.Linear(32, 2))

    def function(x):
        weight = layer.weight
        torch._dynamo.graph_break()
        return x @ weight.T

    assert_close(torch.compile(function, backend="aot_eager")(torch.ones(32)), layer.weight.sum(1))


@each_recipe
def test_gradients_reach_its_input_and_bias(scaling):
    layer, x, gradient = (
        frozen(nn.Linear(160, 70), scaling),
        torch.randn(2, 3, 160, requires_grad=True),
        torch.randn(2, 3, 70),
    )
    of_x, of_bias = torch.autograd.grad(layer(x), (x, layer.bias), gradient)
    assert_close(of_x, gradient @ layer.weight)
    assert_close(of_bias, gradient.sum((0, 1)))


def test_a_layer_that_was_frozen_in_inference_mode_runs_outside_it():
    layer, x = nn.Linear(64, 8), torch.randn(64, requires_grad=True)
    with torch.inference_mode():
        kt.convert_to_fp8(layer, freeze=True)
    assert_close(torch.autograd.grad(layer(x).sum(), x)[0], layer.weight.sum(0))


def test_it_compiles_whole_with_its_weight_and_its_backward_pass():
    layer, x = frozen(nn.Linear(64, 8)), torch.randn(3, 64, requires_grad=True)

    def function(x):
        return layer(x.to(layer.weight.dtype)) + layer.weight[:, 0]

    compiled, eager = torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x)
    assert_close(compiled, eager)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (compiled, eager)))
    assert_close(torch.export.export(layer, (x,)).module()(x), layer(x))


@each_recipe
def test_it_is_built_on_the_meta_device_and_then_filled(scaling):
    wide, x = nn.Linear(160, 70), torch.randn(3, 160)
    want = frozen(wide, scaling)(x)
    empty = frozen(nn.Linear(160, 70, device="meta"), scaling)
    assert empty.weight.is_meta and empty(x.to("meta")).shape == (3, 70)
    with pytest.raises(RuntimeError, match="assign=True"), pytest.warns(UserWarning, match="no-op"):
        empty.load_state_dict(wide.state_dict())
    assigned, copied = copy.deepcopy(empty), empty.to_empty(device="cpu")
    assigned.load_state_dict(wide.state_dict(), assign=True)
    copied.reset_parameters()
    assert copied.weight.std().item() == pytest.approx(wide.weight.std().item(), rel=0.05)
    copied.load_state_dict(wide.state_dict())
    assert torch.equal(assigned(x), want) and torch.equal(copied(x), want)


def test_its_constructor_makes_one():
    assert kt.FrozenFp8Linear(64, 8, device="meta", dtype=torch.bfloat16).weight.dtype == torch.bfloat16
    assert 0.1 < kt.FrozenFp8Linear(64, 8).weight.max() <= 0.125


@pytest.mark.parametrize(
    "cast", [nn.Module.half, lambda layer: layer.to(torch.bfloat16), lambda layer: layer.type(torch.half)]
)
def test_a_cast_changes_its_type_and_not_its_values(cast):
    layer, x = frozen(nn.Linear(64, 8), "block"), torch.randn(3, 64)
    weight, want = layer.weight.clone(), layer(x)
    dtype = cast(layer).bias.dtype
    assert layer.weight.dtype == dtype and relative_error(layer(x.to(dtype)), want) < 0.03
    assert torch.equal(layer.float().weight, weight)


def test_the_largest_f16_weight_stays_finite():
    layer = nn.Linear(32, 1, dtype=torch.half)
    nn.init.constant_(layer.weight, 65504)
    assert torch.equal(frozen(layer).state_dict()["weight"], layer.weight)


@each_recipe
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_its_state_goes_round_unchanged(scaling, dtype, tmp_path):
    layer, x = frozen(nn.Linear(160, 130, dtype=dtype), scaling), torch.randn(3, 160, dtype=dtype)
    plain, other, file = (
        nn.Linear(160, 130, dtype=dtype),
        frozen(nn.Linear(160, 130, dtype=dtype), scaling),
        io.BytesIO(),
    )
    torch.save(layer.state_dict(), tmp_path / "state.pt")
    plain.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    other.load_state_dict(layer.state_dict())
    torch.save(layer, file)
    file.seek(0)
    for again in (frozen(plain, scaling), other, copy.deepcopy(layer), torch.load(file, weights_only=False)):
        assert torch.equal(again(x), layer(x))


def test_a_state_that_does_not_fit_is_refused():
    layer = frozen(nn.Linear(64, 8, bias=False))
    for state, cause in [
        ({}, 'Missing key.*"weight"'),
        ({"weight": torch.ones(1, 64)}, "size mismatch"),
        (dict(frozen(nn.Linear(64, 8), "block").named_buffers()), "weight_scales is .* scaling='mxfp8'"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            layer.load_state_dict(state)


def test_the_state_of_the_first_release_loads():
    """It held bytes: 0x38 is 1 in E4M3, and 128 is 2 in E8M0."""
    state = {"weight_data": torch.full((2, 32), 0x38).byte(), "weight_scales": torch.tensor([[127], [128]]).byte()}
    layer = frozen(nn.Linear(32, 2, bias=False))
    layer.load_state_dict(state)
    assert layer(torch.ones(32)).tolist() == [32, 64]


@pytest.mark.parametrize("tied", [False, True])
def test_a_head_that_was_stored_in_fp8_loads_into_a_wide_one(tied):
    wide = language_model("llama", tie_word_embeddings=tied)
    stored, head = frozen(wide), frozen(wide.lm_head)
    state = dict(stored.named_parameters()) | dict(stored.named_buffers()) | dict(head.named_buffers("lm_head"))
    state = {name: value for name, value in state.items() if name != "lm_head.weight" and "inv_freq" not in name}
    model = frozen(language_model("llama", tie_word_embeddings=tied))
    model.load_state_dict(state)
    assert torch.equal(model.model(TOKENS).last_hidden_state, stored.model(TOKENS).last_hidden_state)
    assert torch.equal(model.lm_head.weight, wide.lm_head.weight if tied else head.weight)


def test_tied_layers_share_one_fp8_weight():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 32))
    model[1].weight = model[0].weight
    model = frozen(model)
    assert model[0].weight_data is model[1].weight_data
    nn.init.ones_(model[0].weight)
    assert (model[1].weight == 1).all()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@torch.no_grad()
def test_a_saved_model_loads_as_a_plain_one(family, tmp_path):
    model = frozen(language_model(family))
    model.save_pretrained(tmp_path)
    again, report = type(model).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert torch.equal(frozen(again)(TOKENS).logits, model(TOKENS).logits)
