"""kernelc.ir, the builder of programs. tests/ops/core/test_random_programs.py runs many more of its programs."""

import inspect
import itertools
import math
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import kernelc
from kernelc import ir

ROOT = Path(__file__).parents[2]
X = np.arange(24.0).reshape(2, 3, 4)


def run(build, *arrays, static=False):
    """Calls `build` with a builder and an argument for each array, and runs what it makes of them."""
    b = ir.Builder()
    types = [ir.tensor(each.shape if static else [None] * each.ndim, each.dtype) for each in arrays]
    made = build(b, *(b.argument(f"x{i}", type) for i, type in enumerate(types)))
    for value in made if isinstance(made, tuple | list) else [made]:
        b.result(value)
    return b.compile(backend="cpu")(*arrays)


def tensors(b, element, *shapes):
    return [b.argument(f"{element}.{i}", ir.tensor(shape, element)) for i, shape in enumerate(shapes)]


def types(values):
    return [str(value.type) for value in values]


def next_line():
    return f"test_builder.py:{inspect.currentframe().f_back.f_lineno + 1}:"


def test_the_text_is_what_a_person_would_write():
    b = ir.Builder("update", locations=False)
    a, c = (
        b.argument("a", ir.tensor([None, 4], "f64")),
        b.argument("layer.0/c", ir.tensor([None, None], np.float64)),
    )
    b.result(b.gemm(a, a, c, trans_a=False, trans_b=True, alpha=1e-5, accuracy="exact"), "c", alias=c)
    assert str(b).splitlines() == [
        'func.func @update(%a: tensor<?x4xf64>, %0: tensor<?x?xf64> {kc.name = "layer.0/c"})'
        ' -> (tensor<?x?xf64> {kc.name = "c", kc.alias = 1}) {',
        '  %1 = kc.gemm %a, %a, %0 {trans_b = true, alpha = 1.0e-05, accuracy = "exact"}'
        " : (tensor<?x4xf64>, tensor<?x4xf64>, tensor<?x?xf64>) -> tensor<?x?xf64>",
        "  return %1 : tensor<?x?xf64>",
        "}",
    ]
    assert b.compile().argument_names == ["a", "layer.0/c"]


def test_each_op_of_the_reference_has_a_typed_method_with_its_description():
    names = re.findall(r"^### `kc\.(\w+)`", (ROOT / "docs/reference/ops.md").read_text(), re.MULTILINE)
    assert {"gemm", "attention", "spmm", "route", "stencil"} <= set(names)
    for name in names:
        method = getattr(ir.Builder, name)
        assert method.__doc__.startswith(f"`kc.{name}`: ")
        assert set(method.__annotations__) == {*list(inspect.signature(method).parameters)[1:], "return"}
    gemm = inspect.signature(ir.Builder.gemm).parameters
    assert (gemm["alpha"].default, gemm["trans_a"].default, gemm["accuracy"].default) == (1.0, False, None)
    assert "Literal['standard', 'exact', 'normwise']" in str(gemm["accuracy"].annotation)


def test_each_method_is_in_the_reference():
    pages = "".join((ROOT / "docs/reference" / page).read_text() for page in ("builder.md", "ops.md"))
    public = [name for name in dir(ir.Builder) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`(kc\.)?{name}[`(]", pages)] == []


def test_the_compiler_gives_the_types_of_dense_ops():
    b = ir.Builder()
    x, w, q, k = tensors(b, "bf16", [None, 256], [64, 256], [2, 8, None, 64], [2, 2, None, 64])
    at, lengths = tensors(b, "i32", [5, None], [2])
    made = [b.gemm(x, w, trans_b=True), b.gemm(w, x.T, element="f32"), b.gather(w, at), b.dot(x, x)]
    assert types(made) == ["tensor<?x64xbf16>", "tensor<64x?xf32>", "tensor<5x?x256xbf16>", "tensor<bf16>"]
    assert b.reduce(q, kind="max", axes=[1, 2]).type == ir.tensor([2, 64], "bf16")
    assert b.reshape(w, [-1, 32]).shape == (512, 32)
    assert b.attention(q, k, k, lengths=lengths, causal=True).type == q.type
    assert 'with = ["lengths"]' in str(b)
    assert types(b.quantize(w, scaling="mxfp8")) == ["tensor<64x256xf8E4M3FN>", "tensor<64x8xf8E8M0FNU>"]
    assert types(b.quantize(w, scaling="mxfp4")) == ["tensor<64x128xui8>", "tensor<64x8xf8E8M0FNU>"]
    parts = b.quantize(w, scaling="nvfp4", with_tensor_scale=True)
    assert types(parts) == ["tensor<64x128xui8>", "tensor<64x16xf8E4M3FN>", "tensor<f32>"]
    assert types([b.dequantize(*parts)]) == ["tensor<64x256xf32>"]
    data, scales = b.quantize(w, scaling="block")
    assert types([scales, b.dequantize(data, scales, block=[1, 128])]) == ["tensor<64x2xf32>", "tensor<64x256xf32>"]
    assert b.gemm(data, data.T).element == "f32"


def test_the_compiler_gives_the_types_of_experts_and_of_sparse_ops():
    b = ir.Builder()
    x, logits, w, q = tensors(b, "f16", [10, 32], [10, 6], [6, 32, 48], [7, 4, 16])
    weights, experts = b.route(logits, top_k=2)
    rows, offsets, slots = b.dispatch(x, experts, num_experts=6)
    assert types([experts, rows, offsets, slots]) == [
        "tensor<10x2xi32>",
        "tensor<20x32xf16>",
        "tensor<7xi32>",
        "tensor<10x2xi32>",
    ]
    assert b.combine(b.grouped_gemm(rows, w, offsets), slots, weights).type == ir.tensor([10, 48], "f16")

    pattern = b.argument("pattern", ir.sparse([7, 7], "i1"))
    scores = b.softmax(b.sddmm(pattern, q, q))
    assert types([scores, b.values(scores), b.spmm(scores, q)]) == [
        "!kc.sparse<7x7x4xf16>",
        "tensor<?x4xf16>",
        "tensor<7x4x16xf16>",
    ]
    assert b.sparse_attention(pattern, q, q, q).type == q.type
    assert types(b.sparse_attention(pattern, q, q, q, with_lse=True)) == ["tensor<7x4x16xf16>", "tensor<7x4xf32>"]


def test_a_stencil_and_a_sparse_product_run():
    b = ir.Builder()
    matrix, (u,) = b.argument("matrix", ir.sparse([None, None], "f64")), tensors(b, "f64", [None])
    b.result(matrix_product := b.spmm(matrix, u))
    b.result(b.stencil(u, offsets=np.array([[-1], [0], [1]]), weights=[-1, 2.0, -1]))
    assert matrix_product.rank == 1
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(6, 6), format="csr")
    for result in b.compile()(line, np.arange(6.0) ** 2):
        assert_array_equal(result, line @ np.arange(6.0) ** 2)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda b, x: x @ x, "kc.gemm: inner sizes differ"),
        (
            lambda b, x: b.gemm(x, x.T, accuracy="perfect"),
            'kc.gemm: accuracy must be "standard", "exact" or "normwise"',
        ),
        (lambda b, x: b.gemm(x, x.T, element="f16"), "kc.gemm: the result's element type must be"),
        (lambda b, x: b.transpose(x, perm=[0, 5]), "kc.transpose: perm must name each axis"),
        (lambda b, x: b.reduce(x, kind="sum", axes=[2]), "kc.reduce: ax"),
        (lambda b, x: b.reshape(x, [5, 2]), "kc.reshape: x has 12 elements"),
        (lambda b, x: b.reshape(x, [1] * 8 + [12]), "kc.reshape: .* rank 0 to 8"),
        (lambda b, x: x + x.T, r"add: tensor<3x4xf32> and tensor<4x3xf32> can't be broadcast"),
        (lambda b, x: x * x.astype("f64"), "multiply: .* convert one with astype"),
        (lambda b, x: x & x, "bitwise_and: it doesn't take f32"),
        (lambda b, x: x[3], "index 3 is out of range for axis 0"),
        (lambda b, x: x[0, 0, 0], "too many indices"),
        (lambda b, x: b.concat([x, x.T]), "can't be joined along axis 0"),
        (lambda b, x: b.cast(x, [4, None]), "can't have the shape"),
        (lambda b, x: b.for_loop(2, lambda i, x: x.T, x), "for_loop: a region gives tensor<4x3xf32>"),
        (lambda b, x: b.if_else(x > 0, lambda: x, lambda: x), "if_else: the condition must be one i1"),
        (lambda b, x: b.result(x, alias=x + 1), "which is not an argument"),
        (lambda b, x: b.argument("x", x.type), "two arguments named 'x'"),
        (lambda b, x: ir.Builder().exp(x), "belongs to another builder"),
    ],
)
def test_a_wrong_op_raises_with_the_callers_line(build, cause):
    b = ir.Builder()
    with pytest.raises(kernelc.ProgramError, match=rf"test_builder.py:{build.__code__.co_firstlineno}: .*{cause}"):
        build(b, b.argument("x", ir.tensor([3, 4], "f32")))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda b, x: x + 300, "300 is not a value of i8"),
        (lambda b, x: x + 0.5, "0.5 is not a value of i8"),
        (lambda b, x: b.constant([1, 256], "ui8"), "is not a value of ui8"),
        (lambda b, x: x.astype(np.clongdouble), "the element type is"),
        (lambda b, x: x[[0, 1]], "use gather"),
        (lambda b, x: b.gemm(x, np.ones(3)), "not a Value"),
        (lambda b, x: b.gemm(x, x, alpha=math.inf), "alpha is inf"),
        (lambda b, x: b.gemm(x, x, bits=1.5), "bits is 1.5"),
        (lambda b, x: ir.tensor([-1], "f32"), "a size must be None or at least 0"),
    ],
)
def test_a_wrong_python_value_is_named(build, cause):
    b = ir.Builder()
    with pytest.raises(kernelc.ArgumentError, match=cause):
        build(b, b.argument("x", ir.tensor([3, 3], "i8")))


def test_a_value_can_not_be_tested_or_leave_its_loop():
    b = ir.Builder()
    (x,) = tensors(b, "f32", [])
    with pytest.raises(kernelc.ProgramError, match="use if_else or where"):
        bool(x > 0)
    inner = []
    b.for_loop(2, lambda i, x: inner.append(x + 1) or inner[0], x)
    with pytest.raises(kernelc.ProgramError, match="a loop or a branch that has ended"):
        b.result(inner[0])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (("kc.nothing", [], "{}", []), "not an op of the kc dialect"),
        (("kcl.elementwise", [], "{}", []), "not an op of the kc dialect"),
        (("kc.transpose", ["tensor<"], "{}", ["tensor<*xf32>"]), "is not a type"),
        (("kc.transpose", ["tensor<2xf32>"], "[", ["tensor<*xf32>"]), "attributes can't be read"),
        (("kc.transpose", ["tensor<2xf32>"], "{pern = [0]}", ["tensor<*xf32>"]), "unknown attribute 'pern'"),
        (("kc.transpose", ["tensor<2xf32>"], "{}", ["*"]), "not the type of a result"),
        (("kc.transpose", [], "{}", ["tensor<*xf32>"]), "operand"),
        (("kc.transpose", ["tensor<2xf32>"], "{}", []), "result"),
    ],
)
def test_inference_refuses_what_no_builder_would_ask(request_, cause):
    with pytest.raises(kernelc.ProgramError, match=cause):
        kernelc._native.infer_types(*request_)


def test_an_error_at_run_time_names_the_line_that_added_the_op():
    b = ir.Builder()
    x, y, z = tensors(b, "f32", [None], [None], [None])
    line = next_line()
    b.result(x + y)
    with b.location('a "net".py', 7, 3):
        b.result(x * z)
    two, three = np.ones(2, np.float32), np.ones(3, np.float32)
    with pytest.raises(kernelc.Error, match=line):
        b.compile()(two, three, two)
    with pytest.raises(kernelc.Error, match='a "net".py:7'):
        b.compile()(two, two, three)


def test_operands_broadcast_as_numpys():
    row, column = np.arange(4.0), np.arange(3.0)
    got = run(
        lambda b, x, row, column: (x - row, column[:, None] * row, 2 / (x + b.scalar(row[1]))), X, row, column
    )
    for result, want in zip(got, (X - row, column[:, None] * row, 2 / (X + 1)), strict=True):
        assert_array_equal(result, want, strict=True)


def test_each_function_of_floats_is_the_one_of_its_name():
    x, y = np.array([0.25, 0.5, 0.75]), np.array([-2.5, np.nan, 1.5])
    others = {"rsqrt": lambda x: x**-0.5, "erf": scipy.special.erf, "erfc": scipy.special.erfc}
    of_x = "sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p erf erfc"
    of_x += " sin cos tan asin acos atan sinh cosh tanh asinh atanh"
    calls = [(name, "x") for name in of_x.split()] + [("acosh", "z")]
    calls += [(name, "y") for name in ("floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite")]
    calls += [(name, "xy") for name in ("power", "atan2", "fmax", "fmin", "fmod", "copysign")]

    def build(b, *values):
        return [getattr(b, name)(*(values["xyz".index(each)] for each in operands)) for name, operands in calls]

    for got, (name, operands) in zip(run(build, x, y, x + 1), calls, strict=True):
        want = (others.get(name) or getattr(np, name))(*({"x": x, "y": y, "z": x + 1}[each] for each in operands))
        assert_allclose(got, want, rtol=1e-14, err_msg=name)


def test_integers_divide_and_count_bits_by_their_sign():
    def build(b, x):
        return (
            x // 4,
            b.trunc_divide(x, 4),
            x % 5,
            x >> 1,
            x > 3,
            b.leading_zeros(x),
            b.trailing_zeros(x),
            b.bitwise_count(x),
        )

    assert [each.item() for each in run(build, np.array(-6, np.int8))] == [-2, -1, 4, -3, False, 0, 1, 6]
    assert [each.item() for each in run(build, np.array(250, np.uint8))] == [62, 62, 0, 125, True, 0, 1, 6]


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("size", [0, 5])
def test_slices_are_numpys(static, size):
    x, bounds = np.arange(float(size)), [None, -9, -2, -1, 0, 3, 9]
    keys = [slice(*each) for each in itertools.product(bounds, bounds, [1, 2, -1, -3])]
    for got, key in zip(run(lambda b, x: [x[each] for each in keys], x, static=static), keys, strict=True):
        assert_array_equal(got, x[key], err_msg=str(key), strict=True)


@pytest.mark.parametrize(
    "key", [np.s_[1], np.s_[..., -1], np.s_[None, 0, ::-1], np.s_[:, None, 1:, 2], np.s_[1, 2, 3]]
)
def test_indexing_and_updating_are_numpys(key):
    def build(b, x):
        return x[key], b.update(x, key, -x[key]), b.update(x, key, 7)

    negated, filled = X.copy(), X.copy()
    negated[key], filled[key] = -X[key], 7
    for got, want in zip(run(build, X), (X[key], negated, filled), strict=True):
        assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [element.dtype for element in kernelc._elements.ELEMENTS.values()], ids=str)
def test_constants_keep_their_bits(dtype):
    rng = np.random.default_rng(0)
    raw = rng.integers(0, 2 if dtype == np.bool_ else 256, 300 * dtype.itemsize, np.uint8).view(dtype)
    arrays = [raw.reshape(3, 100).T, raw[:6].reshape(2, 3), raw[:1].reshape(()), np.full(40, raw[1]), raw[:0]]
    if dtype.kind == "f" or dtype == ml_dtypes.bfloat16:
        arrays.append(np.array([np.inf, -np.inf, np.nan, -0.0, 1e-7], dtype))
    for got, want in zip(run(lambda b: [b.constant(each) for each in arrays]), arrays, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def test_a_large_constant_takes_two_characters_a_byte():
    b, weights = ir.Builder(), np.random.default_rng(0).random(100_000, np.float32)
    b.result(b.constant(weights))
    assert len(str(b)) < 2 * weights.nbytes + 1000
    assert_array_equal(b.compile()(), weights)


def test_loops_and_branches_carry_tensors_and_scalars():
    def collatz(b, n):
        def step(state):
            n, steps = state
            return b.if_else(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

        return b.while_loop(lambda state: state[0] != 1, step, (n, b.scalar(0, "i32")))[1]

    def odd_rows(b, x):
        return b.for_loop(b.dim(x, 0), lambda i, total: total + x[i], b.full([4], 0.0), start=1, step=2)

    assert run(collatz, np.array(27)) == 111
    assert_array_equal(run(odd_rows, X.reshape(6, 4)), X.reshape(6, 4)[1::2].sum(0))
    assert_array_equal(run(lambda b, x: b.if_else(b.dim(x, 0) > 5, lambda: x[0], lambda: x[1]), X), X[1])


def test_the_compiler_is_asked_once_for_each_set_of_types(monkeypatch):
    asked, infer = [], kernelc._native.infer_types
    monkeypatch.setattr(kernelc._native, "infer_types", lambda *request: asked.append(request) or infer(*request))
    b = ir.Builder()
    x, w = tensors(b, "f32", [None, 61], [61, 61])
    for _ in range(2500):
        x = b.tanh(x @ w + 1)
    assert str(b).count("\n") > 10_000
    assert len(asked) <= 2
