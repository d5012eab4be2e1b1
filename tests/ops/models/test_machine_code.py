"""A ceiling on the SASS that each hot loop executes. `pytest -s` prints the counts.

docs/internals/machine-code.md has the method. Each ceiling is about 5% above the count.
"""

import json

import numpy as np
import pytest
import scipy.sparse
from convolution.test_conv_cuda import SAME, between_layers, block_epilogue, layer
from fp4_reference import random_weights
from ozaki.test_fallback import INT8, apart
from runner import dynamic, single_op
from sparse.test_spmv import spmv
from stencil.test_stencil import SEVEN, stencil

WARP = 32
ROWS, VECTOR, SUMS, HEADS = dynamic(2, "bf16"), dynamic(1, "bf16"), dynamic(2, "f32"), dynamic(4, "bf16")
DOUBLES, BYTES = dynamic(2, "f64"), dynamic(2, "f8E4M3FN")
PRODUCT = single_op("kc.gemm", [ROWS, ROWS], [ROWS], "trans_b = true")
ATTENTION = single_op("kc.attention", [HEADS] * 3, [HEADS]).replace("?x?x?x?", "?x?x?x128")

ADD = f"""func.func @main(%x: {ROWS}, %y: {ROWS}) -> {ROWS} {{
  %z = arith.addf %x, %y : {ROWS}
  return %z : {ROWS}
}}"""

BIASED = f"""func.func @main(%a: {ROWS}, %b: {ROWS}, %bias: {VECTOR}) -> {ROWS} {{
  %c = kc.gemm %a, %b {{trans_b = true}} : ({ROWS}, {ROWS}) -> {ROWS}
  %all = kc.broadcast %bias, %c : ({VECTOR}, {ROWS}) -> {ROWS}
  %y = arith.addf %c, %all : {ROWS}
  return %y : {ROWS}
}}"""

GATED = f"""!weights = {dynamic(3, "bf16")}
!offsets = tensor<?xi32>
func.func @main(%x: {ROWS}, %w1: !weights, %w2: !weights, %at: !offsets) -> ({BYTES}, {SUMS}) {{
  %gate = kc.grouped_gemm %x, %w1, %at {{trans_b = true}} : ({ROWS}, !weights, !offsets) -> {SUMS}
  %up = kc.grouped_gemm %x, %w2, %at {{trans_b = true}} : ({ROWS}, !weights, !offsets) -> {SUMS}
  %one = arith.constant dense<1.0> : tensor<f32>
  %ones = kc.broadcast %one, %gate : (tensor<f32>, {SUMS}) -> {SUMS}
  %negated = arith.negf %gate : {SUMS}
  %decay = math.exp %negated : {SUMS}
  %divisor = arith.addf %ones, %decay : {SUMS}
  %opened = arith.divf %gate, %divisor : {SUMS}
  %product = arith.mulf %opened, %up : {SUMS}
  %hidden = arith.truncf %product : {SUMS} to {ROWS}
  %data, %scales = kc.quantize %hidden {{scaling = "block"}} : ({ROWS}) -> ({BYTES}, {SUMS})
  return %data, %scales : {BYTES}, {SUMS}
}}"""

FP8_WEIGHTS = f"""func.func @main(%a: {ROWS}, %w: {BYTES}, %scales: {SUMS}) -> {ROWS} {{
  %b = kc.dequantize %w, %scales {{block = [128, 128]}} : ({BYTES}, {SUMS}) -> {ROWS}
  %c = kc.gemm %a, %b {{trans_b = true}} : ({ROWS}, {ROWS}) -> {ROWS}
  return %c : {ROWS}
}}"""

FP4_WEIGHTS = f"""!bytes = {dynamic(2, "ui8")}
func.func @main(%a: {ROWS}, %w: !bytes, %scales: !bytes) -> {ROWS} {{
  %b = kc.dequantize %w, %scales : (!bytes, !bytes) -> {ROWS}
  %c = kc.gemm %a, %b {{trans_b = true}} : ({ROWS}, {ROWS}) -> {ROWS}
  return %c : {ROWS}
}}"""


def on(architecture, *, quick=True):
    only = pytest.mark.only(architecture)
    return lambda test: only(pytest.mark.quick(architecture)(test) if quick else test)


@pytest.fixture(autouse=True)
def known_compiler(kc):
    found = json.loads(kc.command("doctor", "--json").stdout)["dependencies"]
    if {each["version"] for each in found if each["name"] == "NVRTC"} != {"13.0"}:
        pytest.skip("the ceilings are for the code that NVRTC 13.0 makes")


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def kernel_named(kernels, word):
    (kernel,) = (each for each in kernels if word in each.symbol)
    return kernel


def hold(what, count, ceiling):
    print(f"\n{what}: {count:.1f}", end=" ")
    # Far under its ceiling, either the wrong code was counted, or the ceiling is due to come down.
    assert 0.8 * ceiling <= count <= ceiling, what


def for_each(kernel, values):
    return WARP * kernel.count() / values


def turn(kernel, pattern, each=1):
    """What the loop around these instructions executes for `each` of them."""
    loop = kernel.loop_with(pattern)
    return each * loop.count() / loop.count(pattern)


@on("sm_90")
@pytest.mark.parametrize(
    "name,program,vectors,ceiling",
    [
        ("bf16 add", ADD, None, 5.5),
        ("RMS norm", single_op("kc.rms_norm", [ROWS, VECTOR], [ROWS]), 1, 12),
        ("layer norm", single_op("kc.layer_norm", [ROWS, VECTOR, VECTOR], [ROWS]), 2, 19),
        ("1x128 quantiser", single_op("kc.quantize", [ROWS], [BYTES, SUMS], 'scaling = "block"'), 0, 10.3),
        ("f32 sum", single_op("kc.reduce", [SUMS], ["tensor<f32>"], 'kind = "sum"'), 0, 16),
    ],
    ids=["add", "rms_norm", "layer_norm", "quantize", "sum"],
)
def test_a_value_of_a_kernel_that_memory_bounds(kc, name, program, vectors, ceiling):
    others = [noise(256, 4096)] if vectors is None else [noise(4096)] * vectors
    kernels = kc.machine_code(program, noise(256, 4096), *others)
    hold(f"{name}, a value", sum(for_each(kernel, 256 * 4096) for kernel in kernels), ceiling)


@on("sm_90")
def test_a_point_of_a_stencil(kc):
    program = stencil(3, "f64", SEVEN, [0.4, *[0.1] * 6])
    (kernel,) = kc.machine_code(program, noise(128, 32, 64), flags=["--fp64=native"])
    hold("7-point stencil, a point", for_each(kernel, 128 * 32 * 64), 43)


@on("sm_90", quick=False)
def test_an_entry_of_spmv(kc):
    matrix = scipy.sparse.diags_array([np.ones(4096)] * 27, offsets=range(27), shape=(4096, 4123)).tocsr()
    kernels = kc.machine_code(spmv(), matrix, noise(4123), flags=["--fp64=native"])
    hold("SpMV on rows of 27, an entry", for_each(kernel_named(kernels, "spmv"), matrix.nnz), 51)


@on("sm_90")
def test_the_residue_pipeline(kc):
    m, k = 256, 1024
    program = single_op("kc.gemm", [DOUBLES, DOUBLES], [DOUBLES], "trans_b = true")
    kernels = kc.machine_code(program, *[noise(m, k)] * 2, flags=["--fp64=int8"])
    hold("summarize, a value", for_each(kernel_named(kernels, "summarize_rows"), 2 * m * k), 56)
    hold("split, a value", for_each(kernel_named(kernels, "split_rows"), 2 * m * k), 143)
    hold("residue product, a step", turn(kernel_named(kernels, "residue_product"), "IGMMA", 4), 58)
    reconstruct = kernel_named(kernels, "reconstruct")
    hold("reconstruct, an entry", for_each(reconstruct, m * m), 208)
    assert reconstruct.most_loads_in_flight() >= kc.steps("moduli")[0]


@on("sm_89")
def test_a_multiply_add_of_the_integer_fallback(kc):
    m, k = 64, 512
    program = single_op("kc.gemm", [DOUBLES, DOUBLES], [DOUBLES], "trans_b = true")
    kernels = kc.machine_code(program, *apart(*[noise(m, k - 2)] * 2), flags=INT8)
    hold("integer fallback, a multiply-add", for_each(kernel_named(kernels, "fallback_integer"), m * m * k), 16.5)


@on("sm_90")
def test_the_residue_pipeline_of_a_complex_product(kc):
    m, k = 256, 512
    matrix = dynamic(2, "complex<f64>")
    program = single_op("kc.gemm", [matrix, matrix], [matrix], "trans_b = true, conj_b = true")
    kernels = kc.machine_code(program, *[noise(m, 2 * k).view(complex)] * 2, flags=["--fp64=int8"])
    hold("complex summarize, a part", for_each(kernel_named(kernels, "summarize_rows"), 4 * m * k), 56)
    hold("complex split, a part", for_each(kernel_named(kernels, "split_rows"), 4 * m * k), 184)
    reconstruct = kernel_named(kernels, "reconstruct")
    hold("complex reconstruct, a part", for_each(reconstruct, 2 * m * m), 233)
    assert reconstruct.most_loads_in_flight() >= 2 * kc.steps("moduli")[0]


@on("sm_90")
@pytest.mark.parametrize(
    "name,program,bias,ceiling",
    [("plain", PRODUCT, [], 230), ("biased", BIASED, [noise(1024)], 420)],
    ids=["plain", "biased"],
)
def test_a_tile_on_wgmma(kc, name, program, bias, ceiling):
    kc.environment["KERNELC_VARIANT"] = "128x256"
    (kernel,) = kc.machine_code(program, noise(1024, 256), noise(1024, 256), *bias)
    tiles_of_warps = 8 * (1024 // 128) * (1024 // 256)
    epilogue = kernel.written_in("matmul_(epilogue|subtiles)")
    hold(f"{name} epilogue, a warp's part of a tile", epilogue.count() / tiles_of_warps, ceiling)
    hold("bf16 on wgmma, a step", turn(kernel, "HGMMA", 4), 72)


@on("sm_90", quick=False)
def test_a_result_of_a_gated_quantising_epilogue(kc):
    kc.environment["KERNELC_VARIANT"] = "128x256"
    inputs = [noise(512, 64), noise(1, 512, 64), noise(1, 512, 64), np.array([0, 512], np.int32)]
    kernel = kernel_named(kc.machine_code(GATED, *inputs), "grouped_wgmma")
    hold("gated epilogue, a result", for_each(kernel.written_in("_epilogue|_subtiles"), 512 * 512), 26.5)


@on("sm_90")
def test_mxfp8_on_wgmma(kc):
    kernels = kc.machine_code(PRODUCT, noise(256, 1024), noise(256, 1024), flags=["--scaling=mxfp8"])
    hold("MXFP8 on sm_90, a QGMMA", turn(kernel_named(kernels, "matmul_wgmma"), "QGMMA"), 163)


@on("sm_120")
def test_mxfp8_on_block_scaled_mma(kc):
    kernels = kc.machine_code(PRODUCT, noise(256, 1024), noise(256, 1024), flags=["--scaling=mxfp8"])
    hold("MXFP8 on sm_120, 32 QMMA", turn(kernel_named(kernels, "matmul_mma"), r"QMMA\S*\.SF", 32), 285)


@on("sm_80")
def test_a_step_on_mma_sync(kc):
    (kernel,) = kc.machine_code(PRODUCT, noise(256, 1024), noise(256, 1024))
    hold("bf16 on sm_80, 32 HMMA", turn(kernel, "HMMA", 32), 197)


@on("sm_90")
def test_fp8_weights_for_one_row(kc):
    n, k = 512, 4096
    kernels = kc.machine_code(FP8_WEIGHTS, noise(1, k), noise(n, k), np.ones((n // 128, k // 128)))
    hold("FP8 weights, 8 KiB", sum(kernel.count() for kernel in kernels) / (n * k / 8192), 950)


def fp4_for_one_row(kc):
    n, k = 512, 4096
    kernels = kc.machine_code(FP4_WEIGHTS, noise(1, k), *random_weights(np.random.default_rng(0), "mxfp4", n, k))
    return sum(kernel.count() for kernel in kernels) / (n * k / 2 / 8192)


@on("sm_80", quick=False)
def test_fp4_weights_on_mma_sync(kc):
    hold("MXFP4 weights on sm_80, 8 KiB", fp4_for_one_row(kc), 3300)


@on("sm_90")
def test_fp4_weights_on_wgmma(kc):
    hold("MXFP4 weights on sm_90, 8 KiB", fp4_for_one_row(kc), 2880)


@on("sm_100", quick=False)
def test_fp4_weights_on_tcgen05(kc):
    hold("MXFP4 weights on sm_100, 8 KiB", fp4_for_one_row(kc), 2240)


@on("sm_90")
def test_softmax_on_wgmma(kc):
    (kernel,) = kc.machine_code(ATTENTION, noise(1, 4, 128, 128), *[noise(1, 4, 1024, 128)] * 2)
    hold("attention on sm_90, 64 scores", 64 * for_each(kernel.loop_with("MUFU.EX2"), 4 * 128 * 1024), 490)


@on("sm_100")
def test_softmax_on_tcgen05(kc):
    (kernel,) = kc.machine_code(ATTENTION, noise(1, 4, 256, 128), *[noise(1, 4, 1024, 128)] * 2)
    hold("softmax on sm_100, 64 scores", 64 * for_each(kernel.loop_with("MUFU.EX2"), 4 * 256 * 1024), 315)


@pytest.mark.only("sm_90", "sm_100")
@pytest.mark.parametrize(("share", "ceilings"), [(1, (510, 330)), (0.5, (715, 490))])
def test_attention_under_a_mask(kc, share, ceilings):
    """Where all of a tile is seen, the mask is not read."""
    operands = [HEADS.replace("?x?x?x?", "?x?x?x128")] * 3
    program = single_op("kc.attention", [*operands, dynamic(2, "i1")], operands[:1], 'with = ["bias"]')
    mask = np.random.default_rng(0).random((256, 1024)) < share
    kernels = kc.machine_code(program, noise(1, 4, 256, 128), *[noise(1, 4, 1024, 128)] * 2, mask)
    (kernel,) = (each for each in kernels if "survey" not in each.symbol)
    count = 64 * for_each(kernel.loop_with("MUFU.EX2"), 4 * mask.size)
    hold(f"attention that sees {share:.0%}, 64 scores", count, ceilings["tcgen05" in kernel.symbol])


@on("sm_90", quick=False)
def test_sparse_attention_on_full_tiles(kc):
    vectors = "tensor<?x?x128xbf16>"
    program = single_op("kc.sparse_attention", ["!kc.sparse<?x?xi1>", *[vectors] * 3], [vectors])
    kernels = kc.machine_code(program, scipy.sparse.csr_array(np.ones((512, 512))), *[noise(512, 1, 128)] * 3)
    kernel = kernel_named(kernels, "attention_tiles")
    hold("sparse attention on full tiles, 32 HMMA", 32 * kernel.count() / kernel.count("HMMA"), 217)


def layer_code(kc, shape, w_shape, attributes, element="bf16", fused=False):
    """The kernels of a convolution whose channels are last. The shapes have them so too."""
    filters, *taps, channels = w_shape
    program = layer([filters, channels, *taps], attributes, element, element, block_epilogue() if fused else None)
    operands = [*noise(2, filters, 1, 1), noise(*shape[:-1], filters)] if fused else []
    return kc.machine_code(program, noise(*shape), noise(*w_shape), *operands)


@on("sm_90", quick=False)
def test_a_convolution_on_wgmma(kc):
    kc.environment["KERNELC_VARIANT"] = "128x64"
    kernel = kernel_named(layer_code(kc, (8, 16, 16, 64), (64, 3, 3, 64), SAME, fused=True), "conv_wgmma")
    hold("convolution on wgmma, a step", turn(kernel, "HGMMA", 4), 65)
    hold("im2col, a step of the loading thread", turn(kernel, r"UTMALDG\S*IM2COL"), 70)
    epilogue = kernel.written_in("matmul_(epilogue|subtiles)")
    hold("batch norm, residual and ReLU, a warp's part of a 128x64 tile", epilogue.count() / (8 * 16), 660)


@on("sm_90", quick=False)
def test_a_stem(kc):
    kernels = layer_code(kc, (2, 64, 64, 3), (64, 7, 7, 3), {"strides": [2, 2], "padding": [3, 3]})
    hold("7x7 stem, a result", sum(for_each(kernel, 2 * 32 * 32 * 64) for kernel in kernels), 74)


@on("sm_80", quick=False)
@pytest.mark.parametrize(
    "element,tile,pattern,each,ceiling",
    [("bf16", "128x256", "HMMA", 32, 110), ("f32", "128x128", "FFMA", 1024, 1435)],
)
def test_a_step_with_gathers(kc, element, tile, pattern, each, ceiling):
    kc.environment["KERNELC_VARIANT"] = tile
    kernel = kernel_named(layer_code(kc, (2, 8, 8, 64), (256, 3, 3, 64), SAME, element), "conv_")
    hold(f"{element} convolution on sm_80, {each} {pattern}", turn(kernel, pattern, each), ceiling)


@on("sm_90", quick=False)
@pytest.mark.parametrize("taps,ceiling", [(3, 38), (7, 149)])
def test_a_result_of_a_depthwise_convolution(kc, taps, ceiling):
    attributes = {"groups": 128, "padding": [taps // 2] * 2}
    kernel = kernel_named(layer_code(kc, (1, 56, 28, 128), (128, taps, taps, 1), attributes), "depthwise")
    hold(f"depthwise {taps}x{taps}, a result", for_each(kernel, 56 * 28 * 128), ceiling)


@on("sm_90", quick=False)
def test_a_result_of_pooling(kc):
    form = {"kind": "max", "window": [3, 3], "strides": [2, 2], **SAME}
    (kernel,) = kc.machine_code(between_layers("kc.pool", form, 4, "bf16", "bf16"), noise(1, 64, 64, 64))
    hold("3x3 max pooling, a result", for_each(kernel, 32 * 32 * 64), 41)
