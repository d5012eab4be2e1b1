"""kc.gemm of vectors and of broadcast batches, against NumPy's matmul."""

import numpy as np
import pytest
from runner import normal, rounded, single_op, worst_error

QUICK = pytest.mark.quick("sm_90")

SHAPES = [
    ((5,), (5,)),
    ((5,), (5, 3)),
    ((4, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 4, 5), (5,)),
    ((2, 4, 5), (5, 3)),
    ((4, 5), (2, 5, 3)),
    ((1, 4, 5), (2, 5, 3)),
    ((2, 4, 5), (1, 5, 3)),
    ((2, 3, 4, 5), (2, 3, 5, 2)),
    ((2, 3, 4, 5), (2, 1, 5, 2)),
    ((2, 1, 4, 5), (3, 5, 2)),
    ((1, 1, 1, 5), (1, 5, 1)),
    ((0, 4, 5), (5, 3)),
    ((4, 0), (2, 0, 3)),
    ((2, 0, 4, 5), (2, 1, 5, 3)),
    ((0,), (0,)),
]


def typed(shape, element, static=False):
    """Only a size that is written as 1 is broadcast, so it is never a `?`."""
    return "tensor<" + "".join(f"{size}x" if static or size == 1 else "?x" for size in shape) + element + ">"


def swapped(x):
    return x if x.ndim == 1 else np.ascontiguousarray(x.swapaxes(-1, -2))


def products(cases, element, static=False):
    """One program for all cases. Each is its operands and attributes, and what it must give."""
    arguments, lines, types = [], [], []
    for i, (operands, attributes, want) in enumerate(cases):
        names = [f"%x{i}.{j}" for j in range(len(operands))]
        given = [typed(x.shape, element, static) for x in operands]
        arguments += map(": ".join, zip(names, given, strict=True))
        types.append(typed(want.shape, element, static))
        lines.append(f"%y{i} = kc.gemm {', '.join(names)} {{{attributes}}} : ({', '.join(given)}) -> {types[-1]}")
    returned = f"return {', '.join(f'%y{i}' for i in range(len(cases)))} : {', '.join(types)}"
    return "\n".join([f"func.func @main({', '.join(arguments)}) -> ({', '.join(types)}) {{", *lines, returned, "}"])


def integers(rng, shape):
    """Any order of adding their products is exact."""
    return rng.integers(-8, 9, shape).astype(np.float64)


@pytest.mark.parametrize(
    ("element", "flags", "static"),
    [
        pytest.param("f32", [], False, marks=QUICK),
        ("f32", [], True),
        ("f64", [], False),
        ("f64", ["--fp64=native"], True),
        ("f64", ["--fp64=int8", "--accuracy=exact"], False),
        ("f64", ["--fp64=fp8"], True),
    ],
)
def test_every_pairing_of_shapes_is_numpys(kc, rng, element, flags, static):
    cases = []
    for of_a, of_b in SHAPES:
        a, b = integers(rng, of_a), integers(rng, of_b)
        want = np.asarray(a @ b)
        c = np.asarray(integers(rng, want.shape))
        cases.append(([a, b], "", want))
        cases.append(([swapped(a), swapped(b), c], "trans_a, trans_b, alpha = 2, beta = -1", 2 * want - c))
    inputs = [x for operands, _, _ in cases for x in operands]
    got = kc.run(products(cases, element, static), *inputs, results=len(cases), flags=[*flags, "--check"])
    for result, (_, _, want) in zip(got, cases, strict=True):
        np.testing.assert_array_equal(result.astype(np.float64), want, strict=True)


def test_strided_operands(kc, rng):
    program = """func.func @main(%x: tensor<?x?x?xf32>, %w: tensor<?x?xf32>) -> tensor<?x?x?xf32> {
      %t = kc.transpose %x {perm = [1, 0, 2]} : (tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
      %y = kc.gemm %t, %w : (tensor<?x?x?xf32>, tensor<?x?xf32>) -> tensor<?x?x?xf32>
      %r = kc.transpose %y : (tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
      return %r : tensor<?x?x?xf32>
    }"""
    x, w = integers(rng, (3, 4, 5)), integers(rng, (5, 6))
    np.testing.assert_array_equal(kc.run(program, x, w), (x.transpose(1, 0, 2) @ w).T)


@pytest.mark.parametrize("scaling", ["tensor", "delayed", pytest.param("block", marks=QUICK), "mxfp8", "auto"])
def test_a_recipe_gives_what_it_gives_repeated_operands(kc, rng, scaling):
    shapes = [((2, 4, 160), (160, 9)), ((4, 160), (2, 160, 9)), ((160,), (2, 160, 9)), ((2, 4, 160), (160,))]
    cases = []
    for of_a, of_b in shapes:
        a, b = normal(rng, "f32", *of_a), normal(rng, "f32", *of_b)
        left = np.ascontiguousarray(np.broadcast_to(a, (2, *np.atleast_2d(a).shape[-2:])))
        right = np.ascontiguousarray(
            np.broadcast_to(b if b.ndim > 1 else b[:, None], (2, 160, 9 if b.ndim > 1 else 1))
        )
        cases += [([a, b], "", a @ b), ([left, right], "", left @ right)]
    inputs = [x for operands, _, _ in cases for x in operands]
    got = kc.run(products(cases, "f32"), *inputs, results=len(cases), flags=[f"--scaling={scaling}", "--check"])
    for shared, repeated, (_, _, want) in zip(got[::2], got[1::2], cases[::2], strict=True):
        assert worst_error(shared.ravel(), want.ravel()) < 0.1
        assert worst_error(shared.ravel(), repeated.ravel()) < 1e-3


@pytest.mark.parametrize(("of_a", "of_b"), [((64, 2, 256), (256, 256)), ((256, 256), (64, 256, 2))])
@pytest.mark.parametrize(
    ("element", "flag"), [("f32", "--scaling=none"), ("f32", "--scaling=block"), ("f64", "--fp64=native")]
)
@pytest.mark.only("cpu")
def test_a_shared_matrix_is_not_repeated_in_memory(kc, rng, of_a, of_b, element, flag):
    a, b = integers(rng, of_a), integers(rng, of_b)
    kc.call(products([([a, b], "", a @ b)], element), a, b, flags=[flag, "--threads=1"])
    assert "copy" not in kc.steps("op")
    assert kc.report["workspace_bytes"] < 64 * 256 * 256 // 2


def test_quantised_weights_are_read_as_they_are(kc, rng):
    program = """func.func @main(%x: tensor<?x?x64xf32>, %w: tensor<?x64xf8E4M3FN>, %s: tensor<?x1xf32>)
        -> (tensor<?x?x?xf32>, tensor<?x?x?xf32>, tensor<?xf32>) {
      %d = kc.dequantize %w, %s {block = [1, 0]} : (tensor<?x64xf8E4M3FN>, tensor<?x1xf32>) -> tensor<?x64xf32>
      %y = kc.gemm %x, %d {trans_b} : (tensor<?x?x64xf32>, tensor<?x64xf32>) -> tensor<?x?x?xf32>
      %z = kc.gemm %d, %x {trans_b} : (tensor<?x64xf32>, tensor<?x?x64xf32>) -> tensor<?x?x?xf32>
      %v = tensor.extract_slice %x[0, 0, 0] [1, 1, 64] [1, 1, 1] : tensor<?x?x64xf32> to tensor<64xf32>
      %u = kc.gemm %d, %v : (tensor<?x64xf32>, tensor<64xf32>) -> tensor<?xf32>
      return %y, %z, %u : tensor<?x?x?xf32>, tensor<?x?x?xf32>, tensor<?xf32>
    }"""
    x, w, s = integers(rng, (2, 3, 64)), rounded(integers(rng, (5, 64)), "f8E4M3FN"), 2.0 ** np.arange(5)[:, None]
    y, z, u = kc.run(program, x, w, s, results=3, flags=["--check"])
    assert kc.steps("op") == ["matmul"] * 3
    np.testing.assert_array_equal(y, x @ (w * s).T)
    np.testing.assert_array_equal(z, y.swapaxes(1, 2))
    np.testing.assert_array_equal(u, y[0, 0])


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    ("of_a", "of_b", "fault"),
    [
        ((2, 3, 4, 5), (1, 5, 6), "batch sizes differ: a has 3 and b has 1"),
        ((2, 3, 4, 5), (3, 2, 5, 6), "batch sizes differ: a has 2 and b has 3"),
        ((2, 3, 4, 5), (6, 7), "inner sizes differ: a has 5 and b has 6"),
    ],
)
def test_sizes_are_checked_before_axes_are_merged(kc, of_a, of_b, fault):
    a, b = (f"tensor<{'?x' * len(shape)}f32>" for shape in (of_a, of_b))
    assert f"kc.gemm: {fault}" in kc.refusal(single_op("kc.gemm", [a, b], [a]), np.ones(of_a), np.ones(of_b))
