"""Every verb of a formula against NumPy, and element-wise work over all kinds of layout."""

import math
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_array_equal
from programs import Program
from runner import DTYPES, dynamic, rounded

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIALS = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan, 1e-40, -1e-7, 88.5, -100, 3e38]


def run_each(kc, ops, **operands):
    """Each op is its text and its result's element, and each operand is its element and values."""
    aliases = "".join(f"!{element} = {dynamic(1, element)}\n" for element in DTYPES)
    arguments = ", ".join(f"%{name}: !{element}" for name, (element, _) in operands.items())
    types = ", ".join(f"!{element}" for _, element in ops)
    body = "".join(f"%y{i} = {text}\n" for i, (text, _) in enumerate(ops))
    results = ", ".join(f"%y{i}" for i in range(len(ops)))
    program = f"{aliases}func.func @main({arguments}) -> ({types}) {{\n{body}return {results} : {types} }}"
    return kc.run(program, *(values for _, values in operands.values()), results=len(ops))


def pairs(rng, element, count=500):
    ordinary = rng.standard_normal((2, count)) * np.exp(2 * rng.standard_normal((2, count)))
    return rounded(np.hstack([np.reshape(np.meshgrid(SPECIALS, SPECIALS), (2, -1)), ordinary]), element)


def assert_same_bits(got, want, verb):
    assert_array_equal(got, want, verb)
    assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(want) | np.isnan(want), verb)


def ordered(choose, zero_is_negative):
    def chosen(a, b):
        zero = np.where(zero_is_negative(np.signbit(a), np.signbit(b)), -0.0, 0.0)
        return np.where((a == 0) & (b == 0), zero, choose(a, b))

    return chosen


EXACT = {
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.maximumf %a, %b": ordered(np.maximum, np.logical_and),
    "arith.minimumf %a, %b": ordered(np.minimum, np.logical_or),
    "arith.maxnumf %a, %b": ordered(np.fmax, np.logical_and),
    "arith.minnumf %a, %b": ordered(np.fmin, np.logical_or),
    "math.copysign %a, %b": np.copysign,
    "arith.negf %a": lambda a, _: -a,
    "math.absf %a": lambda a, _: abs(a),
    "math.sqrt %a": lambda a, _: np.sqrt(a),
    "math.floor %a": lambda a, _: np.floor(a),
    "math.ceil %a": lambda a, _: np.ceil(a),
    "math.trunc %a": lambda a, _: np.trunc(a),
    "math.roundeven %a": lambda a, _: np.rint(a),
    "math.round %a": lambda a, _: np.copysign(np.floor(abs(a) + 0.5), a),
}


@pytest.mark.parametrize("element", ["f64", pytest.param("f32", marks=pytest.mark.quick("sm_90")), "f16", "bf16"])
def test_arithmetic_has_numpys_bits(kc, rng, element, each_path):
    a, b = pairs(rng, element)
    got = run_each(kc, [(f"{op} : !{element}", element) for op in EXACT], a=(element, a), b=(element, b))
    for result, (op, function) in zip(got, EXACT.items(), strict=True):
        assert_same_bits(result, rounded(function(a, b), element), op)


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_only_fma_is_fused(kc, rng, element, each_path):
    a, b = rounded(rng.standard_normal((2, 100)), element)
    c = rounded(-a * b, element)
    ops = [f"{op} : !{element}" for op in ("math.fma %a, %b, %c", "arith.mulf %a, %b", "arith.addf %y1, %c")]
    got = run_each(kc, [(op, element) for op in ops], a=(element, a), b=(element, b), c=(element, c))
    assert_array_equal(
        got[0], [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)]
    )
    assert not got[2].any()


FUNCTIONS = {
    name: getattr(np, name)
    for name in [
        "cbrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
    ]
} | {f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}
FUNCTIONS |= {"rsqrt": lambda a: 1 / np.sqrt(a), "erf": scipy.special.erf, "erfc": np.vectorize(math.erfc)}


def assert_near(got, want, element, units, verb):
    nearest = rounded(want, element)
    finite = np.isfinite(nearest)
    assert_array_equal(got[~finite], nearest[~finite], verb)
    unit = np.spacing(abs(nearest[finite]).astype(DTYPES[element])).astype(np.float64)
    assert np.max(abs(got[finite] - want[finite]) / unit) <= units, verb


@pytest.mark.parametrize("element", ["f64", "f32"])
def test_functions_are_right_but_for_the_last_bits(kc, rng, element):
    a, b = pairs(rng, element)
    wanted = {f"{name} %a": function(a) for name, function in FUNCTIONS.items()}
    wanted |= {"powf %a, %b": np.power(a, b), "atan2 %a, %b": np.arctan2(a, b)}
    got = run_each(kc, [(f"math.{op} : !{element}", element) for op in wanted], a=(element, a), b=(element, b))
    for result, (op, want) in zip(got, wanted.items(), strict=True):
        assert_near(result, want, element, 5, op)


@pytest.mark.only("cpu")
def test_the_vector_functions_are_within_two_units(kc, rng, each_path):
    any_bits = rng.integers(2**32, size=100_000, dtype=np.uint32).view(np.float32)
    a = rounded(np.hstack([any_bits, rng.uniform(-4, 4, 100_000), rng.uniform(-160, 130, 50_000), SPECIALS]), "f32")
    names = ["exp", "exp2", "log", "tanh", "erf"]
    got = run_each(kc, [(f"math.{name} %a : !f32", "f32") for name in names], a=("f32", a))
    for result, name in zip(got, names, strict=True):
        assert_near(result, FUNCTIONS[name](a), "f32", 2, name)


@pytest.mark.parametrize("element", ["f64", "bf16"])
def test_comparisons_and_select(kc, rng, element, each_path):
    a, b = pairs(rng, element)
    unordered = np.isnan(a) | np.isnan(b)
    tests = {"lt": a < b, "le": a <= b, "eq": a == b, "ne": (a < b) | (a > b), "gt": a > b, "ge": a >= b}
    wanted = {f"o{name}": holds for name, holds in tests.items()} | {"ord": ~unordered, "uno": unordered}
    wanted |= {f"u{name}": holds | unordered for name, holds in tests.items()}
    ops = [(f"arith.cmpf {name}, %a, %b : !{element}", "i1") for name in wanted]
    ops += [(f"arith.select %y0, %a, %b : !i1, !{element}", element), ("arith.xori %y1, %y2 : !i1", "i1")]
    got = run_each(kc, ops, a=(element, a), b=(element, b))
    for result, want in zip(got, [*wanted.values(), np.where(a < b, a, b), a < b], strict=True):
        assert_array_equal(result, want)


def toward_zero(a, b):
    return int(Fraction(a, b)) if b else 0


@pytest.mark.parametrize("width", [32, 64])
def test_integers(kc, width):
    """a and b are the operands taken as signed, and x and y as unsigned."""
    verbs = {
        "arith.addi %a, %b": lambda a, b, x, y: a + b,
        "arith.subi %a, %b": lambda a, b, x, y: a - b,
        "arith.muli %a, %b": lambda a, b, x, y: a * b,
        "arith.divsi %a, %b": lambda a, b, x, y: toward_zero(a, b),
        "arith.divui %a, %b": lambda a, b, x, y: toward_zero(x, y),
        "arith.remsi %a, %b": lambda a, b, x, y: a - toward_zero(a, b) * b,
        "arith.remui %a, %b": lambda a, b, x, y: x - toward_zero(x, y) * y,
        "arith.floordivsi %a, %b": lambda a, b, x, y: b and a // b,
        "arith.ceildivsi %a, %b": lambda a, b, x, y: b and -(-a // b),
        "arith.ceildivui %a, %b": lambda a, b, x, y: y and -(-x // y),
        "arith.maxsi %a, %b": lambda a, b, x, y: max(a, b),
        "arith.maxui %a, %b": lambda a, b, x, y: max(x, y),
        "arith.minsi %a, %b": lambda a, b, x, y: min(a, b),
        "arith.minui %a, %b": lambda a, b, x, y: min(x, y),
        "arith.andi %a, %b": lambda a, b, x, y: a & b,
        "arith.ori %a, %b": lambda a, b, x, y: a | b,
        "arith.xori %a, %b": lambda a, b, x, y: a ^ b,
        "arith.shli %a, %b": lambda a, b, x, y: x << min(y, width),
        "arith.shrsi %a, %b": lambda a, b, x, y: a >> min(y, width),
        "arith.shrui %a, %b": lambda a, b, x, y: x >> min(y, width),
        "math.absi %a": lambda a, b, x, y: abs(a),
        "math.ctlz %a": lambda a, b, x, y: width - x.bit_length(),
        "math.cttz %a": lambda a, b, x, y: (x & -x).bit_length() - 1 if x else width,
        "math.ctpop %a": lambda a, b, x, y: x.bit_count(),
        "arith.cmpi slt, %a, %b": lambda a, b, x, y: a < b,
        "arith.cmpi uge, %a, %b": lambda a, b, x, y: x >= y,
        "arith.cmpi ne, %a, %b": lambda a, b, x, y: a != b,
    }
    element, modulus = f"i{width}", 2**width
    values = [0, 1, -1, 2, 7, -7, 12, 31, 32, 63, 64, 123456789, -modulus // 2, modulus // 2 - 1]
    left, right = np.reshape(np.meshgrid(values, values), (2, -1)).astype(DTYPES[element])
    ops = [(f"{op} : !{element}", "i1" if "cmpi" in op else element) for op in verbs]
    got = run_each(kc, ops, a=(element, left), b=(element, right))
    for result, (op, verb) in zip(got, verbs.items(), strict=True):
        want = [verb(a, b, a % modulus, b % modulus) for a, b in zip(left.tolist(), right.tolist(), strict=True)]
        assert [each % modulus for each in result.tolist()] == [each % modulus for each in want], op


@pytest.mark.quick("sm_80")
def test_casts_round_once_and_saturate(kc, each_path):
    # Through f32, the first two would be ties, and go down.
    x = np.array([1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, -3e9, 3e9, -2.75, np.nan])
    i = np.array([2**40 + 2**32 + 1, -1, 2**31, 0, 5, -(2**63)])
    cases = [
        ("arith.truncf %x : !f64", "bf16", [1 + 2**-7, 1, *rounded(x[2:], "bf16")]),
        ("arith.truncf %x : !f64", "f16", [1 + 2**-8, 1 + 2**-10, -np.inf, np.inf, -2.75, np.nan]),
        ("arith.truncf %x : !f64", "f8E4M3FN", [1, 1, -448, 448, -2.75, np.nan]),
        ("arith.fptosi %x : !f64", "i32", [1, 1, -(2**31), 2**31 - 1, -2, 0]),
        ("arith.fptoui %x : !f64", "i32", [1, 1, 0, 3e9 - 2**32, 0, 0]),
        ("arith.bitcast %x : !f64", "i64", x.view(np.int64)),
        ("arith.sitofp %i : !i64", "bf16", [2.0**40 + 2**33, -1, 2**31, 0, 5, -(2.0**63)]),
        ("arith.uitofp %i : !i64", "f32", i.view(np.uint64).astype(np.float32)),
        ("arith.trunci %i : !i64", "i32", i.astype(np.int32)),
        ("arith.extui %y3 : !i32", "i64", [1, 1, 2**31, 2**31 - 1, 2**32 - 2, 0]),
    ]
    got = run_each(kc, [(f"{op} to !{to}", to) for op, to, _ in cases], x=("f64", x), i=("i64", i))
    for result, (op, _, want) in zip(got, cases, strict=True):
        assert_array_equal(result, want, op)


@pytest.mark.parametrize("element", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_every_narrow_value_and_tie(kc, element, each_path):
    dtype = np.dtype(DTYPES[element])
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)
    ties = every / 2 + np.roll(every, -1) / 2
    x = np.hstack([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    limit = float(ml_dtypes.finfo(dtype).max) if dtype.itemsize == 1 else np.inf
    ops = [(f"arith.extf %a : !{element} to !f32", "f32"), (f"arith.truncf %b : !f32 to !{element}", element)]
    # From a file of f32, the command would saturate an infinity.
    stored = kc.checkpoint("every", {"a": every.astype(dtype)})
    wide, narrow = run_each(kc, ops, a=(element, Path(f"{stored}:a")), b=("f32", x))
    assert_same_bits(wide, every, "extf")
    assert_same_bits(narrow, rounded(np.clip(x, -limit, limit), element), "truncf")


@pytest.mark.parametrize("element", ["f64", "f32", pytest.param("bf16", marks=pytest.mark.quick("sm_89"))])
def test_any_shape_with_transposes_slices_and_broadcasts(kc, rng, element):
    for a, b, c in [(1, 1, 1), (0, 3, 5), (2, 70, 136), (67, 3, 9), (3, 2, 2500), (40, 33, 2), (1, 300, 17)]:
        p = Program(rng)
        x = p.slice(p.argument(a, b, c + 1, element=element), 2, 1, c)
        x = p.binary("mulf", x, p.transpose(p.argument(c, b, a, element=element), 2, 1, 0))
        x = p.binary("addf", x, p.argument(c, element=element))
        y = p.binary("subf", x, p.transpose(p.argument(a, c, b, element=element), 0, 2, 1))
        p.check(kc, x, p.transpose(y, 0, 2, 1))
