"""i8, i16 and ui8."""

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from runner import DTYPES, dynamic, single_op

QUICK = pytest.mark.quick("sm_90")


def any_values(rng, element, *shape):
    limits = np.iinfo(DTYPES[element])
    return rng.integers(limits.min, limits.max, shape, DTYPES[element], endpoint=True)


def program(arguments, steps):
    """Vectors' elements by name, and (op, the result's element) for each result."""
    types = [dynamic(1, element) for _, element in steps]
    return "\n".join(
        [
            f"func.func @main({', '.join(f'%{name}: {dynamic(1, each)}' for name, each in arguments.items())})",
            f"-> ({', '.join(types)}) {{",
            *(f"%r{i} = {op}" for i, (op, _) in enumerate(steps)),
            f"return {', '.join(f'%r{i}' for i in range(len(steps)))} : {', '.join(types)} }}",
        ]
    )


def assert_results(kc, text, inputs, wanted):
    results = kc.run(text, *inputs, results=len(wanted), flags=["--check"])
    for (name, want), got in zip(wanted.items(), results, strict=True):
        assert_array_equal(got, want, err_msg=str(name), strict=True)


def integer_ops(x, y, bits):
    """Each op in 64 bits, before it wraps."""
    ux, uy = x % 2**bits, y % 2**bits
    safe, unsigned_safe, shift = np.where(y == 0, 1, y), np.where(y == 0, 1, uy), np.minimum(uy, bits)
    quotient, unsigned_quotient = np.trunc(x / safe).astype(int) * (y != 0), ux // unsigned_safe * (y != 0)
    return {
        "arith.addi": x + y,
        "arith.subi": x - y,
        "arith.muli": x * y,
        "arith.divsi": quotient,
        "arith.divui": unsigned_quotient,
        "arith.remsi": x - quotient * y,
        "arith.remui": ux - unsigned_quotient * uy,
        "arith.floordivsi": x // safe * (y != 0),
        "arith.ceildivsi": -(-x // safe) * (y != 0),
        "arith.ceildivui": -(-ux // unsigned_safe) * (y != 0),
        "arith.maxsi": np.maximum(x, y),
        "arith.maxui": np.maximum(ux, uy),
        "arith.minsi": np.minimum(x, y),
        "arith.minui": np.minimum(ux, uy),
        "arith.andi": x & y,
        "arith.ori": x | y,
        "arith.xori": x ^ y,
        "arith.shli": x << shift,
        "arith.shrsi": x >> shift,
        "arith.shrui": ux >> shift,
        "math.absi": abs(x),
        "math.ctlz": bits - np.frexp(ux)[1],
        "math.cttz": np.where(x == 0, bits, np.frexp(ux & -ux)[1] - 1),
        "math.ctpop": sum(ux >> bit & 1 for bit in range(bits)),
    }


@pytest.mark.parametrize("element", [pytest.param("i8", marks=QUICK), "i16"])
def test_every_integer_op_wraps_to_the_type(kc, rng, each_path, element):
    dtype, vector = DTYPES[element], dynamic(1, element)
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, -2, -1, 0, 1, 2, 7, 8, 15, 16, 33, limits.max]
    x, y = (np.append(each, any_values(rng, element, 100)) for each in np.meshgrid(edges, edges))
    wanted = {name: result.astype(dtype) for name, result in integer_ops(x, y, limits.bits).items()}
    steps = [(f"{name} {'%x' if name.startswith('math') else '%x, %y'} : {vector}", element) for name in wanted]
    wanted |= {"slt": x < y, "uge": x % 2**limits.bits >= y % 2**limits.bits, "eq": x == y}
    steps += [(f"arith.cmpi {predicate}, %x, %y : {vector}", "i1") for predicate in ("slt", "uge", "eq")]
    assert_results(kc, program({"x": element, "y": element}, steps), [x.astype(dtype), y.astype(dtype)], wanted)


@pytest.mark.parametrize("element", ["i8", pytest.param("i16", marks=QUICK)])
def test_casts(kc, rng, each_path, element):
    dtype = DTYPES[element]
    limits, x, wide = np.iinfo(dtype), any_values(rng, element, 131), any_values(rng, "i64", 131)
    unsigned = x.view(f"u{x.itemsize}")
    reals = np.append([np.nan, np.inf, -np.inf, -0.9], rng.uniform(-3, 3, 127) * limits.max).astype("f4")
    finite = np.nan_to_num(reals)
    wanted = {
        ("extsi", "x", element, "i64"): x.astype("i8"),
        ("extui", "x", element, "i32"): unsigned.astype("i4"),
        ("trunci", "wide", "i64", element): wide.astype(dtype),
        ("trunci", "x", element, "i1"): x % 2 == 1,
        ("extsi", "flags", "i1", element): -(x < 0).astype(dtype),
        ("sitofp", "x", element, "f16"): x.astype("f2"),
        ("uitofp", "x", element, "f64"): unsigned.astype("f8"),
        ("fptosi", "reals", "f32", element): finite.clip(limits.min, limits.max).astype(dtype),
        ("fptoui", "reals", "f32", element): finite.clip(0, 2**limits.bits - 1).astype(unsigned.dtype).view(dtype),
    }
    steps = [(f"arith.{op} %{name} : {dynamic(1, old)} to {dynamic(1, new)}", new) for op, name, old, new in wanted]
    arguments = {"x": element, "wide": "i64", "reals": "f32", "flags": "i1"}
    assert_results(kc, program(arguments, steps), [x, wide, reals, x < 0], wanted)


@QUICK
def test_unsigned_bytes_are_computed_on_as_i8(kc):
    text = """!u = tensor<?xui8>
    !b = tensor<?xi8>
    func.func @main(%pixels: !u) -> (!u, tensor<?xf32>) {
      %top = arith.constant dense<200> : tensor<ui8>
      %tops = kc.broadcast %top, %pixels : (tensor<ui8>, !u) -> !u
      %x = tensor.bitcast %pixels : !u to !b
      %y = tensor.bitcast %tops : !u to !b
      %low = arith.minui %x, %y : !b
      %clipped = tensor.bitcast %low : !b to !u
      %reals = arith.uitofp %x : !b to tensor<?xf32>
      return %clipped, %reals : !u, tensor<?xf32>
    }"""
    pixels = np.arange(256, dtype=np.uint8)
    assert_results(kc, text, [pixels], {"clipped": pixels.clip(0, 200), "reals": pixels.astype("f4")})


@pytest.mark.parametrize(
    ("integer", "real"), [("i16", "f16"), ("i16", "bf16"), ("i8", "f8E5M2"), ("i8", "f8E4M3FN")]
)
def test_a_bitcast_keeps_every_bit_pattern(kc, integer, real):
    bits = np.arange(2 ** np.iinfo(DTYPES[integer]).bits).astype(DTYPES[integer])
    ints, reals = dynamic(1, integer), dynamic(1, real)
    text = f"""func.func @main(%x: {ints}) -> ({ints}, tensor<?xf32>) {{
      %real = arith.bitcast %x : {ints} to {reals}
      %back = arith.bitcast %real : {reals} to {ints}
      %wide = arith.extf %real : {reals} to tensor<?xf32>
      return %back, %wide : {ints}, tensor<?xf32>
    }}"""
    back, wide = kc.run(text, bits, results=2)
    assert_array_equal(back, bits, strict=True)
    assert_array_equal(wide, bits.view(DTYPES[real]).astype("f4"))


@pytest.mark.parametrize("element", ["i8", "i16", pytest.param("ui8", marks=QUICK)])
def test_copies_and_gathers(kc, rng, element):
    matrix, indices = dynamic(2, element), dynamic(1, "i32")
    text = f"""func.func @main(%x: {matrix}, %rows: {indices}) -> ({matrix}, {matrix}, {matrix}) {{
      %turned = kc.transpose %x : ({matrix}) -> {matrix}
      %picked = kc.gather %turned, %rows : ({matrix}, {indices}) -> {matrix}
      %twice = tensor.concat dim(1) %x, %x : ({matrix}, {matrix}) -> {matrix}
      return %turned, %picked, %twice : {matrix}, {matrix}, {matrix}
    }}"""
    for shape in [(37, 70), (1, 1), (0, 3)]:
        x, rows = any_values(rng, element, *shape), rng.integers(0, shape[1], 9, np.int32)
        assert_results(kc, text, [x, rows], {"turned": x.T, "picked": x.T[rows], "twice": np.hstack([x, x])})


def test_scalars_keep_their_sign(kc):
    text = """func.func @main(%x: tensor<?xi8>, %start: i8, %step: i16) -> (tensor<2xi8>, tensor<i16>) {
      %offset = arith.index_castui %start : i8 to index
      %part = tensor.extract_slice %x[%offset] [2] [1] : tensor<?xi8> to tensor<2xi8>
      %extended = arith.extsi %start : i8 to i16
      %product = arith.muli %extended, %step : i16
      %boxed = tensor.from_elements %product : tensor<i16>
      return %part, %boxed : tensor<2xi8>, tensor<i16>
    }"""
    x = np.arange(256).astype(np.int8)
    assert_results(kc, text, [x, -3, 20000], {"part": x[253:255], "product": np.array(-60000).astype("i2")})


@pytest.mark.only("cpu")
@pytest.mark.parametrize("element", ["i8", "i16", "ui8"])
def test_files_keep_the_type_and_refuse_what_it_cannot_hold(kc, rng, element):
    text = single_op("kc.transpose", [dynamic(2, element)], [dynamic(2, element)])
    x = any_values(rng, element, 3, 4)
    kc.call(text, kc.checkpoint("in", {"x0": x}), flags=["-o", "out.safetensors"])
    assert_array_equal(safetensors.numpy.load_file(kc.folder / "out.safetensors")["result0"], x.T, strict=True)
    assert_array_equal(kc.run(text, x.astype(np.int64)), x.T, strict=True)
    limits = np.iinfo(x.dtype)
    for outside in (limits.min - 1, limits.max + 1):
        assert str(outside) in kc.refusal(text, np.array([[outside]]))
