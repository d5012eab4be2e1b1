"""kc.grouped_gemm, and what fuses into it."""

import re

import numpy as np
import pytest
from expert_reference import OFFSETS, gated_layer, gated_program, grouped_product, grouped_program, offsets_of
from gpu import DEVICE_SCALE
from linear.test_matmul import integers
from runner import BACKEND, DTYPES, normal, worst_error

EARLY_AND_SHUFFLED = {"PTXSIM_COMPLETION": "early", "PTXSIM_SEED": "7", "PTXSIM_THREADS": "1"}
# Empty groups at both ends, one of a single row, and one of several tiles.
SIZES = [0, 1, 0, 270, 17, 0]
LIMITS = {"none": 1e-2, "tensor": 0.12, "block": 0.12, "mxfp8": 0.12}


def poisoned(rows, offsets):
    rows[offsets[-1] :: 2], rows[offsets[-1] + 1 :: 2] = np.nan, 3e38
    return rows


def gated_inputs(rng, element, sizes, features=136, hidden=144):
    groups, offsets = len(sizes), offsets_of(sizes)
    first = [normal(rng, element, *shape) for shape in [(groups, hidden, features), (groups, hidden)] * 2]
    x = poisoned(normal(rng, element, offsets[-1] + 5, features), offsets)
    return x, *first, normal(rng, element, groups, 40, hidden), offsets


def tiles_of(kc, program, inputs, flags):
    files = [kc.saved(f"input{i}", value) for i, value in enumerate(inputs)]
    table = kc.command("bench", kc.saved("model", program), *files, "--backend", BACKEND, "--repeat=1", *flags)
    return sorted(set(re.findall(r"\b\d+x\d+\b", table.stdout)))


@pytest.mark.parametrize(
    "element", [pytest.param("bf16", marks=pytest.mark.quick("sm_80", "sm_100")), "f16", "f32"]
)
@pytest.mark.parametrize(("k", "n", "trans_b"), [(72, 136, False), (72, 40, True), (37, 5, False)])
def test_each_group_has_its_own_matrix_and_bias(kc, rng, each_path, element, k, n, trans_b):
    offsets, w, bias = offsets_of(SIZES), integers(rng, len(SIZES), k, n), integers(rng, len(SIZES), n)
    rows = poisoned(integers(rng, offsets[-1] + 140, k), offsets)
    program = grouped_program(element, "trans_b" * trans_b, with_bias=True)
    got = kc.run(program, rows, w.mT if trans_b else w, offsets, bias)
    np.testing.assert_array_equal(got, grouped_product(rows, w, offsets, bias))


@pytest.mark.parametrize(("m", "k", "n", "sizes"), [(0, 8, 8, [0, 0]), (4, 0, 8, [1, 2]), (4, 8, 0, [1, 2])])
def test_any_size_may_be_zero(kc, rng, m, k, n, sizes):
    inputs = integers(rng, m, k), integers(rng, 2, k, n), offsets_of(sizes), integers(rng, 2, n)
    np.testing.assert_array_equal(
        kc.run(grouped_program("bf16", with_bias=True), *inputs), grouped_product(*inputs)
    )


def test_more_groups_than_a_block_has_threads(kc, rng):
    sizes = rng.integers(0, 3, 600) * (rng.random(600) < 0.05)
    inputs = integers(rng, sizes.sum(), 16), integers(rng, 600, 16, 8), offsets_of(sizes)
    np.testing.assert_array_equal(kc.run(grouped_program("bf16"), *inputs), grouped_product(*inputs))


@pytest.mark.parametrize("scaling", ["tensor", "delayed", "block", "mxfp8"])
def test_padding_reaches_no_scale(kc, rng, scaling):
    offsets, rows, w = offsets_of([3, 0, 20]), normal(rng, "bf16", 40, 160), normal(rng, "bf16", 3, 160, 24)
    program = grouped_program("bf16", f'scaling = "{scaling}"')
    clean = kc.run(program, rows, w, offsets)
    assert 1e-3 < worst_error(clean, grouped_product(rows, w, offsets)) < 0.07
    np.testing.assert_array_equal(kc.run(program, poisoned(rows, offsets), w, offsets), clean)


def test_quantised_weights_are_read_as_they_are(kc, rng):
    data, scales = integers(rng, 2, 136, 256), 2.0 ** rng.integers(-2, 3, (2, 2, 2))
    rows, offsets = integers(rng, 30, 256), offsets_of([11, 19])
    types = "tensor<?x?xbf16>", "tensor<?x?x?xf8E4M3FN>", "tensor<?x?x?xf32>", "tensor<?x?x?xbf16>"
    program = """func.func @main(%x: {0}, %data: {1}, %scales: {2}, %at: {4}) -> tensor<?x?xf32> {{
      %w = kc.dequantize %data, %scales {{block = [1, 128, 128]}} : ({1}, {2}) -> {3}
      %y = kc.grouped_gemm %x, %w, %at {{trans_b}} : ({0}, {3}, {4}) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }}""".format(*types, OFFSETS)
    w = data * scales.repeat(128, 1).repeat(128, 2)[:, :136]
    checkpoint = kc.checkpoint("w", {"data": data.astype(DTYPES["f8E4M3FN"]), "scales": scales.astype("f4")})
    got = kc.run(program, rows, flags=[f"at={kc.saved('at', offsets)}", "--inputs", checkpoint])
    np.testing.assert_array_equal(got, grouped_product(rows, w.mT, offsets))
    assert len(kc.report["steps"]) == 1


@pytest.mark.only("sm_90", "sm_100")
@pytest.mark.parametrize("tile", ["16x128", "128x128"])
def test_quantised_weights_with_a_gate_are_widened_on_either_tile(kc, rng, tile):
    offsets = offsets_of([0, 1, 150, 17])
    rows, data = poisoned(integers(rng, 180, 272), offsets), integers(rng, 2, 4, 136, 272)
    scales = 2.0 ** rng.integers(-2, 3, (2, 4, 2, 3))
    program = f"""!x = tensor<?x?xbf16>
    !data = tensor<?x?x?xf8E4M3FN>
    !scales = tensor<?x?x?xf32>
    !w = tensor<?x?x?xbf16>
    !y = tensor<?x?xf32>
    func.func @main(%x: !x, %d0: !data, %d1: !data, %s0: !scales, %s1: !scales, %at: {OFFSETS}) -> !y {{
      %w0 = kc.dequantize %d0, %s0 {{block = [1, 128, 128]}} : (!data, !scales) -> !w
      %w1 = kc.dequantize %d1, %s1 {{block = [1, 128, 128]}} : (!data, !scales) -> !w
      %gate = kc.grouped_gemm %x, %w0, %at {{trans_b}} : (!x, !w, {OFFSETS}) -> !y
      %up = kc.grouped_gemm %x, %w1, %at {{trans_b}} : (!x, !w, {OFFSETS}) -> !y
      %y = arith.subf %gate, %up : !y
      return %y : !y
    }}"""
    w = data * scales.repeat(128, 2).repeat(128, 3)[..., :136, :272]
    kc.environment = {"KERNELC_VARIANT": tile} | (EARLY_AND_SHUFFLED if tile == "16x128" else {})
    got = kc.run(program, rows, *data, *scales, offsets)
    np.testing.assert_array_equal(got, grouped_product(rows, (w[0] - w[1]).mT, offsets))
    (kernel,) = kc.steps("kernel")
    assert re.fullmatch(rf"grouped_weights_\w+<\w+, {tile.split('x')[0]}>", kernel)


@pytest.mark.only("cpu", "sm_90")
def test_groups_may_share_their_scales(kc, rng):
    rows, data, offsets = integers(rng, 9, 32), integers(rng, 3, 32, 8), offsets_of([2, 3, 4])
    types = "tensor<?x?xbf16>", "tensor<?x?x?xf8E4M3FN>", "tensor<?x?x?xf32>", "tensor<?x?x?xbf16>"
    program = """func.func @main(%x: {0}, %data: {1}, %scale: {2}, %at: {4}) -> tensor<?x?xf32> {{
      %w = kc.dequantize %data, %scale {{block = [0, 0, 0]}} : ({1}, {2}) -> {3}
      %y = kc.grouped_gemm %x, %w, %at : ({0}, {3}, {4}) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }}""".format(*types, OFFSETS)
    got = kc.run(program, rows, data, np.full((1, 1, 1), 0.5), offsets)
    np.testing.assert_array_equal(got, grouped_product(rows, data / 2, offsets))


def difference_of_slices(size, second, stride, update=""):
    """With `update`, a row of x is overwritten between the product and its slices."""
    x, part = "tensor<8x64xbf16>", f"tensor<8x{size}xf32>"
    return f"""func.func @main(%x: {x}, %w: tensor<2x256x64xbf16>, %at: {OFFSETS})
        -> ({part}, {x} {{kc.alias = 0}}) {{
      %p = kc.grouped_gemm %x, %w, %at {{trans_b}} : ({x}, tensor<2x256x64xbf16>, {OFFSETS}) -> tensor<8x256xf32>
      %row = arith.constant dense<1.0> : tensor<1x64xbf16>
      %new = tensor.insert_slice %row into %x[1, 0] [1, 64] [1, 1] : tensor<1x64xbf16> into {x}
      %a = tensor.extract_slice %p[0, 0] [8, {size}] [1, {stride}] : tensor<8x256xf32> to {part}
      %b = tensor.extract_slice %p[0, {second}] [8, {size}] [1, {stride}] : tensor<8x256xf32> to {part}
      %d = arith.subf %a, %b : {part}
      return %d, {"%new" if update else "%x"} : {part}, {x}
    }}"""


@pytest.mark.only("cpu")
@pytest.mark.parametrize("scaling", ["none", "tensor", "block", "mxfp8"])
@pytest.mark.parametrize("slices", [(128, 128, 1), (128, 1, 2), (96, 96, 1), (128, 128, 1, "update")])
def test_slices_of_a_product_have_the_bits_of_the_whole(kc, rng, scaling, slices):
    inputs = normal(rng, "bf16", 8, 64), normal(rng, "bf16", 2, 256, 64), offsets_of([3, 5])
    inputs[1][:, 0, 0] = inputs[1][:, 120, 0] = 2.0**20
    whole = kc.run(grouped_program("bf16", "trans_b"), *inputs, flags=[f"--scaling={scaling}"])
    got, _ = kc.run(difference_of_slices(*slices), *inputs, flags=[f"--scaling={scaling}"], results=2)
    size, second, stride = slices[:3]
    np.testing.assert_array_equal(got, whole[:, ::stride][:, :size] - whole[:, second::stride][:, :size])


@pytest.mark.only("cpu")
@pytest.mark.parametrize("layout", ["", "{trans_b}"])
def test_a_slice_outside_a_product_is_refused_by_the_products_own_axis(kc, rng, layout):
    x, w, whole, part = "tensor<8x16xbf16>", "tensor<2x16x16xbf16>", "tensor<8x16xf32>", "tensor<8x4xf32>"
    source = f"""func.func @main(%x: {x}, %w: {w}, %at: {OFFSETS}, %first: index, %stride: index) -> {part} {{
      %p = kc.grouped_gemm %x, %w, %at {layout} : ({x}, {w}, {OFFSETS}) -> {whole}
      %a = tensor.extract_slice %p[0, 0] [8, 4] [1, 1] : {whole} to {part}
      %b = tensor.extract_slice %p[0, %first] [8, 4] [1, {"%stride" if layout else 1}] : {whole} to {part}
      %d = arith.subf %a, %b : {part}
      return %d : {part}
    }}"""
    inputs = integers(rng, 8, 16), integers(rng, 2, 16, 16), offsets_of([8, 0])
    product = inputs[0] @ (inputs[1][0].T if layout else inputs[1][0])
    first, stride = (6, 3) if layout else (12, 1)
    np.testing.assert_array_equal(
        kc.run(source, *inputs, first, stride), product[:, :4] - product[:, first::stride]
    )
    for bad, fault in [(first + 1, "the slice ends at 17, but the tensor's size is 16"), (-1, "the offset is -1")]:
        message = kc.refusal(source, *inputs, flags=[f"first={bad}", f"stride={stride}"])
        assert f"model.ir:4:12: tensor.extract_slice: along axis 1, {fault}" in message


@pytest.mark.parametrize(
    ("offsets", "entry"), [([1, 4, 8], 0), ([0, 6, 4], 2), ([0, -5, 8], 1), ([0, 4, 9], 2), ([0, 2**31 - 1, 8], 1)]
)
def test_a_bad_offset_is_reported(kc, rng, offsets, entry):
    message = kc.refusal(grouped_program("bf16"), integers(rng, 8, 16), integers(rng, 2, 16, 8), np.array(offsets))
    assert "model.ir:2" in message and re.search(rf"offset.* {entry}\b", message), message


@pytest.mark.parametrize(
    ("element", "scaling"),
    [
        ("f32", "none"),
        ("bf16", "none"),
        pytest.param("bf16", "block", marks=pytest.mark.quick("sm_90")),
        pytest.param("bf16", "mxfp8", marks=pytest.mark.quick("sm_89")),
    ],
)
def test_gate_bias_and_quantiser_join_one_product_and_change_no_bit(kc, rng, element, scaling):
    inputs, flags = gated_inputs(rng, element, [3, 0, 40]), [f"--scaling={scaling}", "--bind=w*"]
    got = kc.run(gated_program(element), *inputs, flags=flags)
    assert kc.steps("op") == ["quantize"] * (scaling != "none") + ["grouped_matmul"] * 2
    assert worst_error(got, gated_layer(*inputs)) < LIMITS[scaling]
    np.testing.assert_array_equal(kc.run(gated_program(element), *inputs, flags=[*flags, "--fusion=off"]), got)


@pytest.mark.only("sim:", "cuda")
@pytest.mark.parametrize("scaling", ["none", "block", "mxfp8"])
def test_every_tile_gives_the_same_bits_and_none_spills(kc, rng, scaling):
    program, flags = gated_program("bf16"), [f"--scaling={scaling}"]
    tiles = tiles_of(kc, program, gated_inputs(rng, "bf16", [1], 16, 16), flags)
    inputs, results = gated_inputs(rng, "bf16", SIZES[1:5], hidden=272), []
    for i, tile in enumerate(tiles or [""]):
        kc.environment = {"KERNELC_VARIANT": tile, **(EARLY_AND_SHUFFLED if i % 2 else {})}
        results.append(kc.run(program, *inputs, flags=flags))
        np.testing.assert_array_equal(results[-1], results[0], tile)
    assert worst_error(results[0], gated_layer(*inputs)) < LIMITS[scaling]
    kc.assert_nothing_spills(program, *flags)


@pytest.mark.only("sm_100")
@pytest.mark.parametrize(("sizes", "blocks"), [([300, 130, 338], 1), ([1100, 948], 2)])
def test_only_large_groups_are_multiplied_in_pairs(kc, rng, sizes, blocks):
    rows, w = integers(rng, sum(sizes), 16), integers(rng, len(sizes), 16, 512 * DEVICE_SCALE)
    inputs = rows, w, offsets_of(sizes)
    np.testing.assert_array_equal(kc.run(grouped_program("bf16"), *inputs), grouped_product(*inputs))
    assert kc.steps("kernel")[0].endswith(f", {blocks}>")


@pytest.mark.only("sm_90", "sm_100", "cuda")
@pytest.mark.parametrize("scaling", ["none", "tensor", "block", "mxfp8"])
def test_an_aligned_gate_shares_its_tile_and_changes_no_bit(kc, rng, scaling):
    program, flags = gated_program("bf16"), [f"--scaling={scaling}", "--bind=w*"]
    inputs = gated_inputs(rng, "bf16", [150, 0, 16, 3], 128, 384)
    apart = kc.run(program, *inputs, flags=[*flags, "--fusion=off"])
    assert worst_error(apart, gated_layer(*inputs)) < LIMITS[scaling]
    for tile, schedule in [("128x128", {}), ("128x256", EARLY_AND_SHUFFLED), ("256x256", {})]:
        kc.environment = {"KERNELC_VARIANT": tile, **schedule}
        got, kernels = kc.counting(lambda: kc.run(program, *inputs, flags=flags))
        np.testing.assert_array_equal(got, apart, tile)
        if kernels:
            stored = sum(each["global_store_bytes"] for name, each in kernels.items() if "grouped_" in name)
            assert stored < len(got) * (3 * 384 + 4 * 40), "the gate's sums were stored"


@pytest.mark.only("sm_90", "sm_100", "cuda")
def test_a_gate_in_mxfp8_before_a_product_in_blocks(kc, rng):
    program = gated_program("bf16").replace("%w3, %at {trans_b", '%w3, %at {scaling = "block", trans_b')
    inputs, flags = gated_inputs(rng, "bf16", [140, 3], 160, 272), ["--scaling=mxfp8", "--bind=w*"]
    got = kc.run(program, *inputs, flags=flags)
    assert kc.steps("op") == ["quantize", "grouped_matmul", "grouped_matmul"]
    assert worst_error(got, gated_layer(*inputs)) < LIMITS["block"]
    np.testing.assert_array_equal(kc.run(program, *inputs, flags=[*flags, "--fusion=off"]), got)
    kc.assert_nothing_spills(program, "--scaling=mxfp8")


@pytest.mark.only("sm_90", "cuda")
def test_large_unaligned_factors_are_packed_in_panels(kc, rng):
    sizes = [500, 0, 30, 600]
    inputs = integers(rng, 1140, 4099), integers(rng, 4, 4099, 3), offsets_of(sizes)
    np.testing.assert_array_equal(kc.run(grouped_program("bf16"), *inputs), grouped_product(*inputs))
    assert kc.report["launches"] > 4
