"""Bandwidth-bound ops take their aligned kernel where they can, and the general one gives the same bits."""

import numpy as np
import pytest
from core.test_rows import extreme_rows
from numpy.testing import assert_allclose, assert_array_equal
from quantize.test_quantize import hostile
from runner import dynamic, normal, rounded
from sparse.test_spmv import COLUMNS, matrix, spmv
from stencil.test_stencil import SEVEN, assert_within_bound, stencil

pytestmark = [pytest.mark.only("sim:", "cuda"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]
quick = pytest.mark.quick("sm_90")


def program(element, body, results):
    """%x is a view of the first argument. %w has an entry for each of its columns, and %r for each of its rows."""
    types = {"x": dynamic(2, element), "v": dynamic(1, element), "r": f"tensor<?x1x{element}>"}
    types |= {"q": dynamic(2, "f8E4M3FN"), "s": dynamic(2, "f32"), "e": dynamic(2, "f8E8M0FNU")}
    returned = ", ".join(results.values())
    return (
        "".join(f"!{name} = {spelled}\n" for name, spelled in types.items())
        + f"""func.func @main(%wide: !x, %w: !v, %r: !r, %m: index, %n: index, %start: index, %step: index)
            -> ({returned}) {{
          %x = tensor.extract_slice %wide[0, %start] [%m, %n] [1, %step] : !x to !x
          {body}
          return {", ".join(results)} : {returned}
        }}"""
    )


def inputs(x, w, r, start=0, step=1):
    """Around the view lie values that would spoil any result."""
    rows, columns = x.shape
    wide = np.full((rows, (step * columns + 31) // 16 * 16), 3e4)
    wide[:, start : start + step * columns : step] = x
    return wide, w, r, rows, columns, start, step


def kernels(kc, function):
    """The traits of each step that ran that function."""
    return {name.split("<")[1][:-1] for name in kc.steps("kernel") if name.startswith(function)}


def assert_both_kernels_are_right(kc, rng, function, case, x, tolerance=0.0, is_aligned=True):
    element, _, results = case
    vectors = normal(rng, element, x.shape[1]), normal(rng, element, x.shape[0], 1)

    def run(*layout, **options):
        got = kc.run(program(*case), *inputs(x, *vectors, *layout), results=len(results), **options)
        return got if len(results) > 1 else [got]

    first = run()
    assert kernels(kc, function) == {"AlignedTraits" if is_aligned else "Traits"} or x.size == 0
    for got, want in zip(first, run(backend="cpu"), strict=True):
        assert_allclose(
            got, want, rtol=tolerance, atol=tolerance * abs(want).max(initial=0) / 16 if tolerance else 0
        )
    for layout in [(1, 1), (0, 2)] if is_aligned else []:
        for got, want in zip(run(*layout), first, strict=True):
            assert_array_equal(got, want)
        assert kernels(kc, function) == {"Traits"}


BROADCASTS = """%columns = kc.broadcast %w, %x : (!v, !x) -> !x
  %rows = kc.broadcast %r, %x : (!r, !x) -> !x
  %a = arith.mulf %x, %rows : !x
  %b = arith.subf %a, %columns : !x
  %y = arith.divf %b, %rows : !x"""
# The last two have rows that are not whole runs, and no rows.
SHAPES = [(5, 24), (37, 1056), (1, 9000), (3, 1001), (0, 8)]


@pytest.mark.parametrize("element", ["f64", "f32", "f16", pytest.param("bf16", marks=quick)])
def test_elementwise_with_broadcast_rows_and_columns(kc, rng, element):
    for shape in SHAPES:
        case, x = (element, BROADCASTS, {"%b": "!x", "%y": "!x"}), hostile(rng, element, shape)
        assert_both_kernels_are_right(kc, rng, "elementwise", case, x, is_aligned=shape in SHAPES[:3])


def test_three_axes_that_cannot_merge_are_aligned_and_four_are_not(kc, rng):
    for shape, traits in [((5, 3, 40), "AlignedTraits"), ((2, 5, 3, 40), "Traits")]:
        x, y = (
            normal(rng, "f32", *shape),
            normal(rng, "f32", *(size if i % 2 else 1 for i, size in enumerate(shape))),
        )
        whole, part = (
            dynamic(x.ndim, "f32"),
            "tensor<" + "".join("1x" if n == 1 else "?x" for n in y.shape) + "f32>",
        )
        text = f"""func.func @main(%x: {whole}, %y: {part}) -> {whole} {{
          %wide = kc.broadcast %y, %x : ({part}, {whole}) -> {whole}
          %sum = arith.addf %x, %wide : {whole}
          return %sum : {whole}
        }}"""
        assert_array_equal(kc.run(text, x, y), rounded(x + y, "f32"))
        assert kernels(kc, "elementwise") == {traits}


NORMS = {
    "softmax": "%y = kc.softmax %x : (!x) -> !x",
    "rms_norm": "%y = kc.rms_norm %x, %w : (!x, !v) -> !x",
    "layer_norm": "%y = kc.layer_norm %x, %w, %w : (!x, !v, !v) -> !x",
    # So long a prologue keeps its values in shared memory.
    "after_a_sine": "%a = math.sin %x : !x\n%y = kc.rms_norm %a, %w : (!x, !v) -> !x",
}
TOLERANCE = {"f64": 1e-13, "f32": 1e-5, "bf16": 2**-7}


@pytest.mark.parametrize(
    "name,element",
    [*((name, "f32") for name in NORMS), ("softmax", "bf16"), ("layer_norm", "bf16"), ("layer_norm", "f64")]
    + [pytest.param("rms_norm", "bf16", marks=quick)],
)
def test_norms_of_held_long_and_cut_rows(kc, rng, name, element):
    case = element, NORMS[name], {"%y": "!x"}
    for shape, function in [
        ((70, 24), "<"),
        ((5, 1056), "<"),
        ((3, 4096), "<"),
        ((2, 8200), "_long"),
        ((1, 20000), "_long"),
    ]:
        assert_both_kernels_are_right(
            kc, rng, "normalize" + function, case, normal(rng, element, *shape), TOLERANCE[element]
        )


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_norms_of_extreme_rows(kc, rng, name):
    case = "f32", NORMS[name].replace(" : ", " {eps = 0.0} : "), {"%y": "!x"}
    for length in (48, 4096, 8200, 40000):
        assert_both_kernels_are_right(
            kc, rng, "normalize", case, extreme_rows(rng, "f32", length)[0], TOLERANCE["f32"]
        )


def quantize(scaling, scales, source="%x"):
    return f'%y, %s = kc.quantize {source} {{scaling = "{scaling}"}} : (!x) -> (!q, {scales})'


@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("scaling,scales", [("block", "!s"), ("mxfp8", "!e"), ("tensor", "!s")])
def test_quantisers(kc, rng, element, scaling, scales):
    """The prologue makes something of the zeros that a missing run loads."""
    body = "%a = kc.broadcast %r, %x : (!r, !x) -> !x\n%b = arith.maximumf %x, %a : !x\n"
    for source in ("%x", "%b"):
        case = element, body + quantize(scaling, scales, source), {"%y": "!q", "%s": scales}
        for shape in SHAPES:
            assert_both_kernels_are_right(
                kc, rng, "quantize", case, hostile(rng, element, shape), is_aligned=shape in SHAPES[:3]
            )


@pytest.mark.parametrize(
    "block,traits", [([1, 128], "AlignedTraits"), ([3, 0], "AlignedTraits"), ([2, 12], "Traits")]
)
def test_dequantize_needs_one_scale_for_a_run(kc, rng, block, traits):
    q, s, x = dynamic(2, "f8E4M3FN"), dynamic(2, "f32"), dynamic(2, "bf16")
    text = f"""func.func @main(%q: {q}, %s: {s}) -> {x} {{
      %x = kc.dequantize %q, %s {{block = {block}}} : ({q}, {s}) -> {x}
      return %x : {x}
    }}"""
    data = normal(rng, "f8E4M3FN", 37, 264)
    blocks = np.ix_(*(np.arange(size) // (each or size) for size, each in zip(data.shape, block, strict=True)))
    scales = normal(rng, "f32", *(each.max() + 1 for each in blocks))
    assert_array_equal(kc.run(text, data, scales), rounded(rounded(data * scales[blocks], "f32"), "bf16"))
    assert kernels(kc, "dequantize") == {traits}


@pytest.mark.parametrize(
    "kind,element,result",
    [pytest.param("sum", "f32", "f32", marks=quick), ("sum", "f64", "f64"), ("argmax", "bf16", "i64")],
)
def test_reductions_of_rows(kc, rng, kind, element, result):
    vector = dynamic(1, result)
    case = element, f'%y = kc.reduce %x {{kind = "{kind}", axes = [1]}} : (!x) -> {vector}', {"%y": vector}
    for shape in [*SHAPES, (2, 40000)]:
        tolerance = TOLERANCE[element] if kind == "sum" else 0
        x = normal(rng, element, *shape)
        assert_both_kernels_are_right(kc, rng, "reduce", case, x, tolerance, is_aligned=shape not in SHAPES[3:])


@pytest.mark.parametrize("boundary", ["zero", "periodic", "keep"])
def test_a_stencil_needs_only_small_offsets(kc, rng, boundary):
    weights = rng.uniform(0.1, 1, 7).round(5)
    for shape in [(19, 17, 67), (1, 2, 3)]:
        u = rng.standard_normal(shape)
        got = kc.run(stencil(3, "f64", SEVEN, weights, boundary), u, flags=["--fp64=native"])
        assert_within_bound(got, u, SEVEN, weights, boundary)
        assert kernels(kc, "stencil") == {"AlignedTraits"}


def test_spmv_needs_a_contiguous_vector(kc, rng):
    a, x = matrix(rng), rng.standard_normal((COLUMNS, 2))
    got = kc.run(spmv(), a, x[:, 0].copy(), flags=["--fp64=native"])
    assert_allclose(got, a @ x[:, 0], rtol=0, atol=1e-12)
    assert kernels(kc, "sparse::spmv") == {"AlignedTraits"}
    vector = dynamic(1, "f64")
    text = f"""func.func @main(%a: !kc.sparse<?x?xf64>, %pairs: {vector}, %n: index) -> {vector} {{
      %x = tensor.extract_slice %pairs[0] [%n] [2] : {vector} to {vector}
      %y = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, {vector}) -> {vector}
      return %y : {vector}
    }}"""
    assert_array_equal(kc.run(text, a, x.ravel(), COLUMNS, flags=["--fp64=native"]), got)
    assert kernels(kc, "sparse::spmv") == {"Traits"}
