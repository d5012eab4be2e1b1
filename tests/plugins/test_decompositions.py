"""A plugin that lacks an op runs its decomposition, which must meet the op's contract."""

import json
from pathlib import Path

import numpy as np
import pytest

NUMPY = {"f64": np.float64, "f32": np.float32, "f16": np.float16}
WEIGHTS = {"kc.softmax": 0, "kc.rms_norm": 1, "kc.layer_norm": 2}


def type_of(array, is_static=False):
    element = next(name for name, dtype in NUMPY.items() if dtype == array.dtype)
    return "tensor<" + "".join(f"{size}x" if is_static else "?x" for size in array.shape) + element + ">"


@pytest.fixture
def without(kernelc, monkeypatch):
    """Runs one op on a CPU plugin that lacks it. The result has the type of `like`, by default the first input."""
    manifest = (kernelc.build / "lib/kernelc/plugins/cpu.toml").read_text()
    library = kernelc.build / "tests/plugins/libcpu_without.so"
    Path("cpu.toml").write_text(manifest.replace("libkernelc_cpu.so", str(library)))
    monkeypatch.setenv("KERNELC_PLUGIN_PATH", str(Path.cwd()))

    def run(op, *inputs, attributes="", like=None, status=0, static=()):
        names = [f"%x{i}" for i in range(len(inputs))]
        types = [type_of(array, i in static) for i, array in enumerate(inputs)]
        result = type_of(inputs[0] if like is None else like)
        arguments = ", ".join(map(": ".join, zip(names, types, strict=True)))
        Path("op.ir").write_text(f"""func.func @main({arguments}) -> {result} {{
          %y = {op} {", ".join(names)} {{{attributes}}} : ({", ".join(types)}) -> {result}
          return %y : {result}
        }}""")
        np.savez("in.npz", **{name[1:]: array for name, array in zip(names, inputs, strict=True)})
        monkeypatch.setenv("CPU_WITHOUT", op)
        done = kernelc("run", "op.ir", "--inputs", "in.npz", "-o", "y.npy", "--report", "r.json", status=status)
        if status != 0:
            return done.stderr
        assert f"it lacks {op}" in done.stderr
        assert not any("handover" in step for step in json.loads(Path("r.json").read_text())["steps"])
        return np.load("y.npy")

    return run


def normalized(op, x, *weights, eps=1e-5):
    x = x.astype(np.longdouble)
    if op == "kc.softmax":
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)
    if op == "kc.layer_norm":
        x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weights[0] + sum(weights[1:])


def assert_within(got, want, ulps):
    """Of the largest magnitude in each row."""
    assert got.shape == want.shape
    assert np.all(np.abs(got - want) <= ulps * np.finfo(got.dtype).eps * np.abs(want).max(-1, keepdims=True))


@pytest.mark.parametrize("op", WEIGHTS)
@pytest.mark.parametrize(("element", "shape"), [("f64", (37,)), ("f32", (2, 3, 70)), ("f16", (5, 33))])
def test_a_norm_agrees_with_numpy(without, op, element, shape):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape).astype(NUMPY[element])
    weights = rng.standard_normal((WEIGHTS[op], shape[-1])).astype(np.float32)
    assert_within(without(op, x, *weights), normalized(op, x, *weights), 1 if element == "f16" else 4)


@pytest.mark.parametrize("op", WEIGHTS)
@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_a_norm_of_nothing_is_empty(without, op, shape):
    assert without(op, np.ones(shape, "f4"), *np.ones((WEIGHTS[op], shape[1]), "f4")).shape == shape


@pytest.mark.parametrize("op", ["kc.rms_norm", "kc.layer_norm"])
@pytest.mark.parametrize("eps", [0.0, 1e-5])
def test_a_norm_keeps_its_accuracy_at_any_scale_and_mean(without, op, eps):
    row = np.random.default_rng(1).uniform(-1, 1, 50)
    x = np.array([row * 3e38, row * 1e-30, row + 1e4], "f4")
    weights = np.array([np.ones(50), np.zeros(50)], "f4")[: WEIGHTS[op]]
    assert_within(without(op, x, *weights, attributes=f"eps = {eps:.1e}"), normalized(op, x, *weights, eps=eps), 4)


def test_the_layer_norm_of_equal_values_is_beta(without):
    x = np.repeat(np.array([[0], [0.1], [3e38]], "f4"), 7, axis=1)
    beta = np.arange(7, dtype="f4")
    assert np.array_equal(without("kc.layer_norm", x, np.ones(7, "f4"), beta), np.tile(beta, (3, 1)))


def test_a_softmax_of_extreme_rows(without):
    x = np.array([[-np.inf, -np.inf], [3e38, -3e38], [-3.4e38, -3.4e38], [np.nan, 0]], "f4")
    np.testing.assert_array_equal(without("kc.softmax", x), [[0, 0], [1, 0], [0.5, 0.5], [np.nan, np.nan]])


def test_an_f64_result_makes_the_pieces_f64(without):
    x = np.random.default_rng(2).standard_normal((3, 20)).astype("f4")
    assert_within(without("kc.softmax", x, like=np.ones((1, 1))), normalized("kc.softmax", x), 4)


def test_a_wrong_size_is_reported_under_the_ops_name(without):
    refusal = without("kc.rms_norm", np.ones((2, 4), "f4"), np.ones(1, "f4"), status=1)
    assert "kc.rms_norm: gamma has 1 elements, but a row of x has 4" in refusal


def test_a_narrow_dot_multiplies_in_f32(without):
    x = np.full((2, 3), 300.25, "f2")
    assert without("kc.dot", x, x, like=np.float32(0)) == 6 * 300.25**2


def test_an_exact_dot_has_no_decomposition(without):
    x = np.ones(3)
    assert "it lacks kc.dot" in without("kc.dot", x, x, attributes='accuracy = "exact"', like=x[0], status=1)


@pytest.mark.parametrize("boundary", ["zero", "periodic", "keep"])
@pytest.mark.parametrize("shape", [(6, 9), (1, 2), (0, 3)])
def test_a_stencil_agrees_with_numpy(without, boundary, shape):
    offsets, weights = [[0, 0], [-1, 0], [0, 3], [2, -1]], [2.0, -1.0, 0.5, 4.0]
    u = np.random.default_rng(3).integers(-99, 99, shape).astype("f8")
    want = np.zeros(shape)
    for point in np.ndindex(shape):
        places = np.add(point, offsets)
        inside = np.all((places >= 0) & (places < shape), axis=1)
        terms = weights * u[tuple((places % shape).T)]
        want[point] = terms.sum() if boundary == "periodic" else terms[inside].sum()
        if boundary == "keep" and not inside.all():
            want[point] = u[point]
    attributes = f'offsets = {offsets}, weights = {weights}, boundary = "{boundary}"'
    assert np.array_equal(without("kc.stencil", u, attributes=attributes), want)


@pytest.mark.parametrize("kind", ["max", "average"])
def test_a_pooling_agrees_with_numpy(without, kind):
    x = np.random.default_rng(4).integers(-99, 99, (2, 3, 8)).astype("f8")
    windows = np.pad(x, [(0, 0), (0, 0), (1, 1)], constant_values=np.nan).reshape(2, 3, 5, 2)
    want = np.nanmax(windows, -1) if kind == "max" else np.nanmean(windows, -1)
    attributes = f'kind = "{kind}", window = [2], strides = [2], padding = [1]'
    assert np.array_equal(without("kc.pool", x, attributes=attributes), want)


def test_a_convolution_agrees_with_numpy(without):
    rng = np.random.default_rng(5)
    x, w = (rng.integers(-9, 9, shape).astype("f4") for shape in [(2, 3, 9), (4, 3, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, -1)[:, :, ::2]
    got = without("kc.conv", x, w, attributes="strides = [2], padding = [1]", static=[1])
    assert np.array_equal(got, np.einsum("ncpt,kct->nkp", windows, w))
