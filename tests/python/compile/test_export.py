"""Exported modules, through the command and a C++ host."""

import math
import runpy
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import kernelc as package
from kernelc.torch import export


def function_of(path):
    return package.compile(path).bind(**safetensors.torch.load_file(path.with_suffix(".safetensors")))


class Of(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_the_examples_encoder_reaches_a_host_with_no_python(kernelc, monkeypatch):
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    body = transformers.BertModel(
        transformers.BertConfig(vocab_size=50, max_position_embeddings=16, **sizes)
    ).eval()
    body.save_pretrained("model")
    monkeypatch.setattr(sys, "argv", ["export_encoder.py", "model", "encoder.ir"])
    runpy.run_path(kernelc.examples / "export_encoder.py", run_name="__main__")
    kernelc("compile", "encoder.ir", "--arch", "cpu")

    def serve(*tokens):
        host = [kernelc.build / "bin/example-model", "encoder.kcb", "encoder.safetensors", *map(str, tokens)]
        return subprocess.run(host, capture_output=True, text=True, check=False)

    got = torch.tensor([float(line) for line in serve(3, 49, 7).stdout.split()])
    assert_close(got, body(torch.tensor([[3, 49, 7]])).last_hidden_state[0].mean(0).detach())
    assert "range" in serve(3, 50).stderr
    assert "up to 16" in serve(*range(17)).stderr


@pytest.mark.simulator
def test_calibrating_for_a_gpu(kernelc):
    model, x = (
        nn.Sequential(nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 1024)).bfloat16(),
        torch.randn(8, 1024),
    )
    export(model, (x.bfloat16(),), "net.ir", dynamic_shapes=[{0: Dim.DYNAMIC}])
    np.save("x.npy", x)
    flags = ["--inputs", "net.safetensors", "--bind", "*.weight", "--tolerance", "0.1", "--emit", "plan"]
    told = kernelc("compile", "net.ir", "--arch", "sm_90", "--calibrate", "x.npy", *flags).stderr
    assert "with 0.weight" in told and "with 2.weight" in told


def test_tied_weights_are_stored_once_and_unused_ones_never(tmp_path):
    model = nn.Sequential(nn.Embedding(20, 16), nn.Linear(16, 20, bias=False))
    model[1].weight, model.unused = model[0].weight, nn.Parameter(torch.ones(3))
    tokens = torch.tensor([1, 19])
    export(model, (tokens,), tmp_path / "net.ir")
    assert len(safetensors.torch.load_file(tmp_path / "net.safetensors")) == 1
    assert_close(function_of(tmp_path / "net.ir")(tokens), model(tokens).detach())


def test_a_buffer_that_changes_is_a_result_in_place(tmp_path):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            self.total += x
            return self.total * 2

    export(Total(), (torch.ones(3),), tmp_path / "net.ir")
    state = safetensors.torch.load_file(tmp_path / "net.safetensors")
    function = package.compile(tmp_path / "net.ir")
    assert [function(torch.ones(3), **state)[0][0] for _ in range(2)] == [4, 6]


@pytest.mark.parametrize(
    "function,axis,good,bad,message",
    [
        (lambda x: x + 1 if x.shape[0] > 4 else x, Dim.DYNAMIC, 9, 4, "from 5"),
        (lambda x: x + 1 if x.shape[0] % 3 else x, Dim.AUTO, 7, 9, "Mod"),
        (lambda x: x + x.shape[0], 2 * Dim("n"), 4, 5, r"must be 2\*"),
    ],
)
def test_sizes_that_were_not_traced_are_refused(tmp_path, function, axis, good, bad, message):
    export(Of(function), (torch.ones(8),), tmp_path / "net.ir", dynamic_shapes=[{0: axis}])
    ours = function_of(tmp_path / "net.ir")
    assert_close(ours(torch.ones(good)), function(torch.ones(good)))
    with pytest.raises(package.ArgumentError, match=message):
        ours(torch.ones(bad))


def test_a_size_that_a_lowering_fixes_is_required(tmp_path):
    model = Of(lambda x: nn.functional.conv1d(x, torch.ones(1, 1, 3), padding=x.shape[2] // 4))
    export(model, (torch.ones(1, 1, 16),), tmp_path / "net.ir", [{2: Dim.DYNAMIC}])
    ours = function_of(tmp_path / "net.ir")
    assert_close(ours(torch.ones(1, 1, 17)), model(torch.ones(1, 1, 17)))
    with pytest.raises(package.ArgumentError, match="exported for sizes"):
        ours(torch.ones(1, 1, 24))


@pytest.mark.parametrize("holds,good", [(lambda n: n > 4, 9), (lambda n: n == 7, 7)])
def test_integers_that_were_not_traced_are_refused(tmp_path, holds, good):
    class Branch(nn.Module):
        def forward(self, x, n):
            return x + n if holds(n) else x - n

    x = torch.ones(3)
    export(Branch(), (x, 7), tmp_path / "net.ir", [None, Dim.AUTO])
    ours = function_of(tmp_path / "net.ir")
    assert_close(ours(x, good), x + good)
    with pytest.raises(package.ArgumentError, match="exported"):
        ours(x, 2)


def test_sizes_that_are_rounded_ratios(tmp_path):
    def function(x):
        size = x.shape[2]
        ranges = torch.arange(math.ceil(size / 3)), torch.arange(math.floor(size / 4))
        return nn.functional.interpolate(x, scale_factor=1.5), *ranges

    export(Of(function), (torch.ones(1, 2, 12),), tmp_path / "net.ir", [{2: Dim.DYNAMIC}])
    ours = function_of(tmp_path / "net.ir")
    for x in (torch.randn(1, 2, size) for size in (9, 12, 19)):
        assert_close(ours(x), function(x))


def test_a_program_that_cannot_be_compiled_is_not_written(tmp_path):
    model = Of(lambda x: torch.arange(torch.sym_int(x.shape[0] * 0.7)))
    with pytest.raises(package.Error, match="integer arithmetic"):
        export(model, (torch.ones(12),), tmp_path / "net.ir", [{0: Dim.DYNAMIC}])
    assert not list(tmp_path.iterdir())


def test_a_batch_of_one_runs(tmp_path):
    export(Of(lambda x: x.softmax(1).mT.reshape(-1)), (torch.ones(3, 4),), tmp_path / "net.ir", [{0: Dim.DYNAMIC}])
    assert_close(function_of(tmp_path / "net.ir")(torch.ones(1, 4)), torch.full((4,), 0.25))


def test_an_op_that_we_lack_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(package.ProgramError, match=r"test_export.py:\d+: .*svd"):
        export(Of(lambda x: torch.linalg.svdvals(x)), (torch.ones(3, 3),), tmp_path / "net.ir")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", [nn.Linear(3, 2), nn.ReLU()])
def test_only_an_exports_checkpoint_is_replaced(tmp_path, model):
    for _ in range(2):
        export(model, (torch.ones(3),), tmp_path / "model.ir")
    safetensors.torch.save_file({"head": torch.ones(2)}, tmp_path / "model.safetensors")
    with pytest.raises(package.ArgumentError, match="not replaced"):
        export(model, (torch.ones(3),), tmp_path / "model.ir")
    assert list(safetensors.torch.load_file(tmp_path / "model.safetensors")) == ["head"]
