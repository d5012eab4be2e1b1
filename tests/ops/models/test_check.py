"""--check on programs with no FP64 contract: it passes what every backend computes, and catches a wrong plan."""

import zipfile

import numpy as np
import pytest
import scipy.sparse
from runner import ROOT, dynamic, normal, single_op

MATRIX = dynamic(2, "f32")


def gemm(element, attributes=""):
    return single_op("kc.gemm", [dynamic(2, element)] * 2, [MATRIX], attributes)


def checked(kc, program, *inputs, flags=()):
    lines = kc.call(program, *inputs, flags=["--check", "-o", "all.safetensors", *flags]).stdout
    assert "within the error of its types" in lines
    return lines


def tampered(kc, program, old, new):
    """A bundle whose launches differ from the source that it describes."""
    kc.command("compile", kc.saved("honest", program), "--arch", "cpu")
    with (
        zipfile.ZipFile(kc.folder / "honest.kcb") as honest,
        zipfile.ZipFile(kc.folder / "wrong.kcb", "w") as wrong,
    ):
        for name in honest.namelist():
            content = honest.read(name)
            if name == "cpu/plan.json":
                assert old.encode() in content
                content = content.replace(old.encode(), new.encode())
            wrong.writestr(name, content)
    return kc.folder / "wrong.kcb"


@pytest.mark.parametrize(
    "element,scaling", [("f32", "none"), ("bf16", "none"), ("bf16", "tensor"), ("bf16", "block"), ("bf16", "mxfp8")]
)
def test_products(kc, rng, element, scaling):
    a, b = normal(rng, element, 20, 1500), normal(rng, element, 1500, 24)
    for left, right in ((a, b), (abs(a), abs(b)), (a[:1], b[:, :1])):
        lines = checked(kc, gemm(element), left, right, flags=["--scaling", scaling])
        assert (f"with {scaling} scaling" in lines) == (scaling != "none")


@pytest.mark.only("cpu", "cuda")
@pytest.mark.parametrize("element,scaling", [("f32", "none"), ("f16", "none"), ("bf16", "mxfp8")])
def test_attention(kc, rng, element, scaling):
    heads = dynamic(4, element)
    attributes = f'causal = true, window = 20, with = ["sinks", "lengths"], scaling = "{scaling}"'
    program = single_op("kc.attention", [heads] * 3 + [dynamic(1, "f32"), dynamic(1, "i32")], [heads], attributes)
    q, (k, v) = normal(rng, element, 2, 4, 9, 32), normal(rng, element, 2, 2, 2, 70, 32)
    k[1, :, 5:] = v[1, :, 5:] = np.nan
    checked(kc, program, q, k, v, rng.standard_normal(4), np.array([70, 5]))


@pytest.mark.only("cpu", "cuda")
@pytest.mark.parametrize("scaling", ["none", "auto", "block"])
def test_a_whole_layer(kc, rng, scaling):
    inputs = map(rng.standard_normal, [(9, 64), 64, 64, (96, 64), 96, (64, 96), 64])
    checked(kc, ROOT / "examples/layer_norm_mlp.ir", *inputs, flags=["--scaling", scaling])


@pytest.mark.only("cpu")
def test_views_and_integers(kc, rng):
    program = """
    func.func @main(%x: tensor<4x6xi32>, %rows: tensor<3xi64>, %at: index) -> (tensor<8x6xi32>, tensor<3x6xi1>) {
      %table = arith.constant dense<[[3, -7], [0, 2147483647]]> : tensor<2x2xi32>
      %turned = kc.transpose %x : (tensor<4x6xi32>) -> tensor<6x4xi32>
      %part = tensor.extract_slice %turned[%at, 0] [2, 2] [2, 3] : tensor<6x4xi32> to tensor<2x2xi32>
      %product = arith.muli %part, %table : tensor<2x2xi32>
      %quotient = arith.floordivsi %product, %table : tensor<2x2xi32>
      %shifted = arith.shrui %quotient, %table : tensor<2x2xi32>
      %sum = arith.addi %shifted, %product : tensor<2x2xi32>
      %put = tensor.insert_slice %sum into %x[1, %at] [2, 2] [1, 1] : tensor<2x2xi32> into tensor<4x6xi32>
      %flat = kc.reshape %turned : (tensor<6x4xi32>) -> tensor<4x6xi32>
      %joined = tensor.concat dim(0) %put, %flat : (tensor<4x6xi32>, tensor<4x6xi32>) -> tensor<8x6xi32>
      %some = kc.gather %joined, %rows : (tensor<8x6xi32>, tensor<3xi64>) -> tensor<3x6xi32>
      %limit = arith.constant dense<40> : tensor<3x6xi32>
      %small = arith.cmpi ult, %some, %limit : tensor<3x6xi32>
      return %joined, %small : tensor<8x6xi32>, tensor<3x6xi1>
    }"""
    lines = checked(kc, program, rng.integers(-99, 99, (4, 6)), np.array([7, 1, 2]), 1)
    assert lines.count("relative error 0 and largest error 0,") == 2


@pytest.mark.only("cpu", "cuda")
@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_sparse_attention(kc, rng, element):
    dense, scores = f"tensor<?x2x?x{element}>", "!kc.sparse<?x?x2xf32>"
    program = f"""func.func @main(%g: !kc.sparse<?x?xi1>, %q: {dense}, %k: {dense}) -> {dense} {{
      %s = kc.sddmm %g, %q, %k {{scale = 0.25}} : (!kc.sparse<?x?xi1>, {dense}, {dense}) -> {scores}
      %p = kc.softmax %s : ({scores}) -> {scores}
      %o = kc.spmm %p, %k : ({scores}, {dense}) -> {dense}
      return %o : {dense}
    }}"""
    pattern = scipy.sparse.csr_array(rng.random((30, 41)) < 0.1)
    checked(kc, program, pattern, normal(rng, element, 30, 2, 16), normal(rng, element, 41, 2, 16))


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "program,old,new",
    [
        (gemm("f32", "alpha = 1.5"), "const f32 1.5", "const f32 1.50006103515625"),
        (single_op("kc.softmax", [MATRIX], [MATRIX]), '"kind": "softmax"', '"kind": "rms"'),
        (
            f"func.func @f(%x: {MATRIX}) -> {MATRIX} {{ %y = math.exp %x : {MATRIX}\n return %y : {MATRIX} }}",
            "; exp f32",
            "; log f32",
        ),
    ],
)
def test_a_wrong_result_is_caught(kc, rng, program, old, new):
    inputs = [normal(rng, "f32", 64, 64)] * (2 if "gemm" in program else 1)
    done = kc.call(tampered(kc, program, old, new), *inputs, flags=["--check", "-o", "y.npy"], status=1)
    assert "BEYOND the error of its types" in done.stdout
    assert "the entry at [" in done.stdout
    assert not (kc.folder / "y.npy").exists()
