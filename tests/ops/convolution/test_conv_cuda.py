"""What only a GPU's convolutions have: a loop for each kind of window, tiles, parts of k, packing and panels, and
the quality of the compiled kernels. Small integers have exact sums, so the tests compare bits."""

import numpy as np
import pytest
from convolution.test_conv import conv, convolved, typed, whole_numbers, written
from convolution.test_pool import pooled
from gpu import ARCHITECTURE, BACKEND, DEVICE_SCALE, EARLY_AND_SHUFFLED, HAS_TMA, SIMULATED
from runner import dynamic, normal, rounded, worst_error

pytestmark = pytest.mark.only("sim:", "cuda")

GATHER = "conv_mma"
BEST = GATHER if not HAS_TMA else "conv_wgmma" if ARCHITECTURE == "sm_90" else "conv_tcgen05"
SAME = {"padding": [1, 1]}


def channels_last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def between_layers(op, attributes, rank, element, result, w_shape=None, epilogue=None):
    """A program of that op, whose arguments and result have their channels last. An epilogue is its arguments and
    its lines, which lead from %sums to %y."""
    x, y = dynamic(rank, element), dynamic(rank, result)
    inward, outward = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    arguments, operands, types = [f"%images: {x}"], "%x", x
    lines = [f"%x = kc.transpose %images {{perm = {inward}}} : ({x}) -> {x}"]
    if w_shape:
        given, w = typed([w_shape[axis] for axis in outward], element), typed(w_shape, element)
        arguments, operands, types = [*arguments, f"%filters: {given}"], "%x, %w", f"{x}, {w}"
        lines.append(f"%w = kc.transpose %filters {{perm = {inward}}} : ({given}) -> {w}")
    more, tail = epilogue or ([], "")
    lines.append(f"{'%sums' if epilogue else '%y'} = {op} {operands} {{{written(attributes)}}} : ({types}) -> {y}")
    lines += [tail, f"%out = kc.transpose %y {{perm = {outward}}} : ({y}) -> {y}", f"return %out : {y}"]
    return f"func.func @main({', '.join(arguments + more)}) -> {y} {{\n" + "\n".join(lines) + "\n}"


def layer(w_shape, attributes, element="bf16", result="f32", epilogue=None):
    return between_layers("kc.conv", attributes, len(w_shape), element, result, w_shape, epilogue)


def run_layer(kc, x, w, attributes, *types):
    return np.moveaxis(kc.run(layer(w.shape, attributes, *types), channels_last(x), channels_last(w)), -1, 1)


def step_of(kc, op="conv"):
    """The name of the op's kernel, and how many kernels it started."""
    (step,) = (each for each in kc.report["steps"] if each["op"] == op)
    return step["kernel"].partition("<")[0], step["launches"]


# Each has the kernel that takes it, and how many operands that packs though their channels are last.
WINDOWS = {
    "3x3": ((3, 64, 7, 7), (72, 64, 3, 3), SAME, BEST, 0),
    "strided": ((2, 136, 12, 15), (40, 136, 3, 2), {"strides": [2, 3], "padding": [1, 0]}, BEST, 0),
    "dilated": ((1, 32, 21, 9), (8, 32, 3, 3), {"dilations": [18, 2], "padding": [18, 1]}, BEST, 0),
    "rank 1": ((3, 40, 90), (24, 40, 3), {"dilations": [150], "padding": [260]}, BEST, 0),
    "rank 3": ((2, 32, 4, 5, 6), (16, 32, 2, 3, 2), {"strides": [1, 2, 1], "padding": [1, 0, 2]}, BEST, 0),
    "one tap deep": ((2, 32, 3, 5, 6), (16, 32, 1, 2, 2), {"padding_after": [1, 0, 0]}, BEST, 1),
    "far past the end": ((1, 32, 2, 2, 3), (8, 32, 2, 2, 2), {"padding_after": [1, 30, 1]}, BEST, 1),
    "wide groups": ((2, 192, 6, 5), (96, 64, 3, 3), {"groups": 3, **SAME}, BEST, 0),
    "odd channels": ((2, 43, 6, 5), (9, 43, 3, 3), SAME, BEST, 2),
    "a stem": ((2, 3, 19, 23), (64, 3, 7, 7), {"strides": [2, 2], "padding": [3, 3]}, GATHER, 2),
    "patches": ((2, 3, 32, 48), (40, 3, 16, 16), {"strides": [16, 16]}, GATHER, 2),
    "few channels": ((2, 5, 70), (9, 5, 3), {"strides": [2]}, GATHER, 2),
    "narrow groups": ((2, 12, 9, 9), (18, 4, 1, 7), {"padding": [0, 3], "groups": 3}, GATHER, 2),
    "groups within a step": ((1, 80, 6, 5), (64, 40, 3, 3), {"groups": 2, **SAME}, GATHER, 0),
    "a long stride": ((2, 32, 100), (8, 32, 2), {"strides": [9]}, GATHER, 0),
    "a wide margin": ((1, 32, 2, 2, 3), (8, 32, 2, 2, 2), {"padding": [0, 17, 0]}, GATHER, 0),
}
QUICK_WINDOWS = {"strided": ("sm_80", "sm_90", "sm_100"), "a stem": ("sm_80",)}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=pytest.mark.quick(*QUICK_WINDOWS.get(name, ()))) for name in WINDOWS]
)
def test_each_window_in_16_bits(kc, rng, case):
    shape, w_shape, attributes, kernel, packed = WINDOWS[case]
    x, w = whole_numbers(rng, shape), rng.choice([-2.0, 1, 3], w_shape)
    # Zeros that fill a piece or a step must not carry these into another window, or another group.
    x[(0, -1) + (1,) * (x.ndim - 2)], x[(-1, 0) + (-1,) * (x.ndim - 2)] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        want = convolved(x, w, **attributes)
    np.testing.assert_array_equal(run_layer(kc, x, w, attributes), want)
    assert step_of(kc)[0] == kernel
    assert step_of(kc)[1] <= 1 + packed
    np.testing.assert_array_equal(kc.run(conv("bf16", w_shape, attributes, "f32"), x, w), want)


@pytest.mark.parametrize("element,kernel", [("f32", "conv_fma"), ("f64", "conv_f64")])
@pytest.mark.parametrize("case", ["strided", "rank 3", "narrow groups"])
def test_wide_elements_are_read_in_place(kc, rng, case, element, kernel):
    shape, w_shape, attributes, *_ = WINDOWS[case]
    x, w = whole_numbers(rng, shape), whole_numbers(rng, w_shape)
    np.testing.assert_array_equal(run_layer(kc, x, w, attributes, element, element), convolved(x, w, **attributes))
    assert step_of(kc) == (kernel, 1)


def tiles_for(element):
    if element == "f32":
        return ["32x128", "128x128"]
    if not HAS_TMA:
        return ["128x64", "128x128", "128x256"]
    pairs = ["256x64", "256x128"] if ARCHITECTURE == "sm_90" else []
    return ["128x64", "128x128", "128x160", "128x256", *pairs, "256x192", "256x256"]


@pytest.mark.parametrize("element", ["f16", "f32"])
def test_every_tile_gives_the_same_bits(kc, rng, element):
    """The edges are ragged, a pair's second block has no rows at the end, and each block takes several tiles."""
    x, w = normal(rng, element, 3 * DEVICE_SCALE, 40, 11, 10), normal(rng, element, 296, 40, 2, 2)
    attributes = {"padding_after": [1, 1]}
    results = []
    for i, tile in enumerate(tiles_for(element)):
        kc.environment = {"KERNELC_VARIANT": tile, **(EARLY_AND_SHUFFLED if i % 2 else {})}
        result, kernels = kc.counting(lambda: run_layer(kc, x, w, attributes, element, element))
        assert "has no variant" not in kc.stderr
        results.append(result)
        np.testing.assert_array_equal(result, results[0], tile)
        for counters in kernels.values() if SIMULATED else ():
            assert not any(counters["shared_bank_conflicts"].values()), tile
    assert worst_error(results[0], convolved(x, w, **attributes), None) < (4e-4 if element == "f16" else 5e-7)


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_small_image_splits_k(kc, rng, element):
    """A part starts within a tap."""
    x, w = whole_numbers(rng, (1, 328, 4, 5)), whole_numbers(rng, (40, 328, 3, 3))
    np.testing.assert_array_equal(run_layer(kc, x, w, SAME, element), convolved(x, w, **SAME))
    assert (
        "; k is in "
        in kc.command("bench", "model.ir", "input0.npy", "input1.npy", "--backend", BACKEND, "--repeat=1").stdout
    )


IMAGES, CHANNELS = dynamic(4, "bf16"), "tensor<?x1x1xf32>"
WIDE = dynamic(4, "f32")


def block_epilogue(residual_type=IMAGES):
    """Batch norm, a residual with its channels last, and ReLU."""
    return (
        [f"%scale: {CHANNELS}", f"%shift: {CHANNELS}", f"%given: {residual_type}"],
        f"""%wide = arith.extf %sums : {IMAGES} to {WIDE}
        %scales = kc.broadcast %scale, %wide : ({CHANNELS}, {WIDE}) -> {WIDE}
        %shifts = kc.broadcast %shift, %wide : ({CHANNELS}, {WIDE}) -> {WIDE}
        %scaled = arith.mulf %wide, %scales : {WIDE}
        %shifted = arith.addf %scaled, %shifts : {WIDE}
        %normed = arith.truncf %shifted : {WIDE} to {IMAGES}
        %turned = kc.transpose %given {{perm = [0, 3, 1, 2]}} : ({residual_type}) -> {IMAGES}
        %residual = kc.broadcast %turned, %normed : ({IMAGES}, {IMAGES}) -> {IMAGES}
        %sum = arith.addf %normed, %residual : {IMAGES}
        %zero = arith.constant 0.0 : bf16
        %zeros = kc.broadcast %zero, %sum : (bf16, {IMAGES}) -> {IMAGES}
        %y = arith.maximumf %sum, %zeros : {IMAGES}""",
    )


@pytest.mark.parametrize("groups", [1, 2, 128], ids=["dense", "grouped", "depthwise"])
@pytest.mark.parametrize("pixels", [(9, 7), (1, 1)], ids=["for each position", "for each image"])
def test_an_epilogue_finds_its_operands(kc, rng, groups, pixels):
    x, w = whole_numbers(rng, (3, 128, 9, 7)), whole_numbers(rng, (128, 128 // groups, 3, 3))
    scale, shift = whole_numbers(rng, (2, 128, 1, 1))
    residual, attributes = whole_numbers(rng, (3, 128, *pixels)), {"groups": groups, **SAME}
    normed = rounded(rounded(convolved(x, w, **attributes), "bf16") * scale + shift, "bf16")
    inputs = channels_last(x), channels_last(w), scale, shift, channels_last(residual)
    program = layer(w.shape, attributes, "bf16", "bf16", block_epilogue())
    got = kc.run(program, *inputs)
    np.testing.assert_array_equal(got, channels_last(np.maximum(rounded(normed + residual, "bf16"), 0)))
    assert "elementwise" not in kc.steps("op")


def test_packed_images_go_in_panels(kc, rng):
    """Each image packs into 12 MiB. A panel's rows are no whole subtiles."""
    x, w = whole_numbers(rng, (3, 33, 397, 396)), whole_numbers(rng, (32, 33, 2, 1))
    attributes = {"strides": [8, 8]}
    np.testing.assert_array_equal(run_layer(kc, x, w, attributes), convolved(x, w, **attributes))


DIRECT_WINDOWS = {
    "7x7": ([7, 7], {"padding": [3, 3]}),
    "stride 2": ([3, 5], {"strides": [2, 2], "padding": [1, 2]}),
    "dilated": ([2, 3], {"strides": [1, 3], "dilations": [2, 3], "padding": [0, 4]}),
    "stride 3": ([2, 2, 3], {"strides": [1, 1, 3], "dilations": [1, 1, 2], "padding": [1, 0, 2]}),
}


@pytest.mark.parametrize(
    "case,element",
    [
        ("7x7", "bf16"),
        pytest.param("stride 2", "bf16", marks=pytest.mark.quick("sm_90")),
        ("dilated", "f32"),
        ("stride 3", "f16"),
        ("stride 2", "f64"),
    ],
)
def test_the_aligned_direct_kernels(kc, rng, case, element):
    taps, attributes = DIRECT_WINDOWS[case]
    x, w = whole_numbers(rng, (2, 24, *[3, 9, 13][-len(taps) :])), whole_numbers(rng, (24, 1, *taps))
    want = rounded(convolved(x, w, groups=24, **attributes), element)
    np.testing.assert_array_equal(run_layer(kc, x, w, {"groups": 24, **attributes}, element, element), want)
    assert "depthwise<AlignedTraits>" in kc.steps("kernel")
    x[1, 5, 1, 2] = np.nan
    for kind in "max", "average":
        form = {"kind": kind, "window": taps, **attributes}
        got = kc.run(between_layers("kc.pool", form, x.ndim, element, element), channels_last(x))
        np.testing.assert_array_equal(got, channels_last(rounded(pooled(x, **form), element)))
        assert kc.steps("kernel") == ["pool<AlignedTraits>"]


@pytest.mark.parametrize(
    "element,w_shape,attributes",
    [
        ("bf16", (64, 64, 3, 3), SAME),
        ("bf16", (64, 3, 7, 7), {"strides": [2, 2]}),
        ("bf16", (64, 1, 3, 3), {"groups": 64}),
        ("bf16", (64, 1, 3, 3), {"groups": 64, "strides": [2, 2]}),
        ("f32", (64, 64, 3, 3), SAME),
        ("f64", (64, 64, 3, 3), SAME),
    ],
)
def test_no_kernel_spills(kc, element, w_shape, attributes):
    kc.assert_nothing_spills(
        layer(w_shape, attributes, element, element, block_epilogue() if element == "bf16" else None)
    )
