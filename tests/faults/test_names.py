"""Names from a user's files stay text in whatever kernelc writes."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import safetensors.numpy

AWKWARD = "*/ #error marker\"'<b>&{0}%s\\é"
FILE = "*\n#error '<b>&{}\"marker\x01\ufffe\udcff.ir"


@pytest.fixture
def model(kernelc):
    name = "".join(f"\\{byte:02x}" for byte in AWKWARD.encode())
    Path(FILE).write_text(f"""!m = tensor<?x?xf32>
      func.func @"{name}"(%x: !m {{kc.name = "{name}"}}) -> (!m {{kc.name = "{name}"}}) {{
        %y = arith.mulf %x, %x : !m loc("{name}")
        return %y : !m
      }}""")
    return FILE


@pytest.mark.simulator
def test_generated_cuda_holds_none(kernelc, model):
    kernelc("compile", model, "--arch", "sm_80", "-o", "model.kcb")
    with zipfile.ZipFile("model.kcb") as bundle:
        code = [bundle.read(name) for name in bundle.namelist() if name.endswith((".cu", ".ptx"))]
    assert len(code) == 2
    assert not any(b"marker" in text for text in code)


def test_json_keeps_them(kernelc, model):
    kernelc("compile", model, "--arch", "cpu", "-o", "model.kcb")
    (function,) = json.loads(kernelc("inspect", "model.kcb", "--json").stdout)["targets"][0]["functions"]
    assert function["arguments"][0]["name"] == AWKWARD
    kernelc("run", "model.kcb", "random:2x2", "-o", "out.safetensors", "--report", "report.json")
    assert list(safetensors.numpy.load_file("out.safetensors")) == [AWKWARD]
    assert '"marker' in json.loads(Path("report.json").read_text())["steps"][0]["location"]
    for command in (["explain"], ["bench"], ["bench", "--sweep", "--batches=1:4"]):
        assert json.loads(kernelc(*command, model, "random:2x2", "--json").stdout)


def test_a_plot_is_well_formed(kernelc, model):
    kernelc("explain", model, "random:2x2", "--plot", "plot.svg")
    svg = ElementTree.parse("plot.svg").getroot()
    assert "'<b>&{" in "".join(svg.itertext())
    assert not any(element.tag.endswith("}b") for element in svg.iter())


@pytest.mark.parametrize("escape", ["0a", "1b", "ff"])
def test_a_name_that_is_not_printable_is_refused(kernelc, escape):
    Path("model.ir").write_text(f'func.func @main(%x: f32 {{kc.name = "a\\{escape}"}}) {{ return }}')
    assert "printable" in kernelc.refusal("run", "model.ir", 1)
