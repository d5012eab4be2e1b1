"""The integer arithmetic that the host does for sizes, offsets, counts and conditions."""

import json

import numpy as np
import pytest

pytestmark = pytest.mark.only("cpu")

PRIME = 65521
MOST = 2**63 - 1


def program(arguments, body, result="!v"):
    constants = " ".join(f"%c{number} = arith.constant {number} : index" for number in range(3))
    return f"""!v = tensor<?xf64> !one = tensor<1xf64>
    func.func @main(%x: !v, {arguments}) -> {result} {{ {constants}
    {body}
    return %r : {result} }}"""


def signed(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def meanings(a, b, bits):
    """Each op as the IR spells it, with the type of its result and its value before that wraps around."""
    own, other = f"i{bits}", "i32" if bits == 64 else "i64"
    ua, ub = a % 2**bits, b % 2**bits
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    places = min(ub, bits)
    binary = {
        **{"addi": a + b, "subi": a - b, "muli": a * b, "andi": a & b, "ori": a | b, "xori": a ^ b},
        **{"divsi": quotient, "remsi": a - quotient * b, "floordivsi": a // b, "ceildivsi": -(-a // b)},
        **{"divui": ua // ub, "remui": ua % ub, "ceildivui": -(-ua // ub)},
        **{"maxsi": max(a, b), "minsi": min(a, b), "maxui": max(ua, ub), "minui": min(ua, ub)},
        **{"shli": a << places, "shrsi": a >> places, "shrui": ua >> places},
    }
    unary = {
        **{"absi": abs(a), "ctpop": ua.bit_count(), "ctlz": bits - ua.bit_length()},
        "cttz": (ua & -ua).bit_length() - 1 if a else bits,
    }
    tests = {
        **{"eq": a == b, "ne": a != b, "slt": a < b, "sle": a <= b, "sgt": a > b, "sge": a >= b},
        **{"ult": ua < ub, "ule": ua <= ub, "ugt": ua > ub, "uge": ua >= ub},
    }
    casts = {"trunci": a} if bits == 64 else {"extsi": a, "extui": ua}
    return [
        *((f"arith.{name} %a, %b : {own}", own, value) for name, value in binary.items()),
        *((f"math.{name} %a : {own}", own, value) for name, value in unary.items()),
        *((f"arith.cmpi {name}, %a, %b : {own}", "i1", value) for name, value in tests.items()),
        *((f"arith.{name} %a : {own} to {other}", other, value) for name, value in casts.items()),
        (f"arith.trunci %a : {own} to i1", "i1", a),
        (f"arith.index_castui %a : {own} to index", "index", ua),
        (f"arith.select %less, %a, %b : {own}", own, min(a, b)),
        ("arith.extui %less : i1 to i32", "i32", a < b),
        ("arith.xori %less, %less : i1", "i1", 0),
    ]


@pytest.mark.parametrize("bits", [32, 64])
def test_every_op_gives_an_offset_what_it_gives_a_kernel(kc, bits):
    ops = meanings(1, 1, bits)
    lines = [f"%prime = arith.constant {PRIME} : index", f"%less = arith.cmpi slt, %a, %b : i{bits}"]
    for i, (op, kind, _) in enumerate(ops):
        widen = f"arith.addi %v{i}, %c0 : index" if kind == "index" else f"arith.index_cast %v{i} : {kind} to index"
        lines += [f"%v{i} = {op}", f"%wide{i} = {widen}", f"%at{i} = arith.remui %wide{i}, %prime : index"]
        lines += [f"%p{i} = tensor.extract_slice %x[%at{i}] [1] [1] : !v to !one"]
    result = f"tensor<{len(ops)}xf64>"
    pieces = ", ".join(f"%p{i}" for i in range(len(ops)))
    lines += [f"%r = tensor.concat dim(0) {pieces} : ({', '.join(['!one'] * len(ops))}) -> {result}"]
    source = program(f"%a: i{bits}, %b: i{bits}", "\n".join(lines), result)
    kc.command("compile", kc.saved("model", source), "--arch", "cpu", "-o", "model.kcb")
    most = 2 ** (bits - 1) - 1
    pairs = [(7, -2), (-7, 2), (-7, -7), (0, 5), (most, most - 1), (most - 24, 3), (-most - 1, -1), (-most, most)]
    for a, b in [*pairs, (most // 3, bits - 1), (-5, bits), (12, -most - 1)]:
        got = kc.run(kc.folder / "model.kcb", np.arange(float(PRIME)), flags=[f"a={a}", f"b={b}", "--check"])
        want = {
            op: signed(int(value), 64 if kind == "index" else int(kind[1:])) % 2**64 % PRIME
            for op, kind, value in meanings(a, b, bits)
        }
        assert dict(zip(want, got, strict=True)) == want, (a, b)


def test_a_constant_keeps_all_its_bits_in_a_bundle(kc):
    body = f"""%large = arith.constant {2**62 + 1} : index
    %at = arith.subi %n, %large : index
    %r = tensor.extract_slice %x[%at] [1] [1] : !v to !one"""
    kc.command("compile", kc.saved("model", program("%n: index", body, "!one")), "--arch", "cpu", "-o", "model.kcb")
    assert kc.run(kc.folder / "model.kcb", np.arange(9.0), 2**62 + 4, flags=["--check"]) == [3]


@pytest.mark.parametrize("op", ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"])
def test_a_division_by_zero_is_refused_with_its_line(kc, op):
    body = f"""%at = arith.{op} %c1, %n : index
    %r = tensor.extract_slice %x[%at] [1] [1] : !v to !one"""
    assert f"model.ir:3:11: arith.{op}: its divisor is 0" in kc.refusal(
        program("%n: index", body, "!one"), np.ones(3), 0
    )


def test_a_slice_whose_end_overflows_is_refused_with_its_line(kc):
    source = program("%at: index, %n: index, %by: index", "%r = tensor.extract_slice %x[%at] [%n] [%by] : !v to !v")
    x = np.arange(9.0)
    for numbers in [(MOST, 2, 1), (1, MOST, 1), (0, 5, 2**62), (2, 2, MOST), (2**62, 2, 2**62)]:
        message = kc.refusal(source, x, *numbers)
        assert "model.ir:3:10: tensor.extract_slice" in message
        assert "overflows 64 bits" in message
    assert kc.run(source, x, 4, 1, MOST, flags=["--check"]) == [4]


def test_a_tensor_with_too_many_elements_is_refused_with_its_line(kc):
    body = """%e = tensor.empty(%n, %n) : tensor<?x?xf64>
    %r = kc.reshape %e : (tensor<?x?xf64>) -> !v"""
    assert "model.ir:3:10: tensor.empty: a size is 4294967296, and no tensor" in kc.refusal(
        program("%n: index", body), np.ones(1), 2**32
    )
    joins = "\n".join(f"%x{i + 1} = tensor.concat dim(0) %x{i}, %x{i} : (!v, !v) -> !v" for i in range(62))
    body = joins.replace("%x0", "%x") + "\n%r = tensor.extract_slice %x62[0] [1] [1] : !v to !one"
    message = kc.refusal(program("%n: index", body, "!one"), np.ones(1), 0)
    assert "model.ir:61:8: tensor.concat: its size reaches" in message


@pytest.mark.parametrize(
    "kind,bounds",
    [
        ("i64", (-MOST - 1, MOST, 2**62)),
        ("i64", (MOST - 7, MOST, 3)),
        ("i64", (2**53, 2**53 + 3, 1)),
        ("i64", (MOST, -MOST, 1)),
        ("i64", (0, MOST, MOST)),
        ("i32", (-(2**31), 2**31 - 1, 2**30 + 1)),
    ],
)
def test_a_loop_counts_exactly_near_the_limits(kc, kind, bounds):
    body = f"""%seven = arith.constant 7 : index
    %r = scf.for %i = %first to %end step %by iter_args(%sum = %start) -> (!one) : {kind} {{
      %wide = arith.index_cast %i : {kind} to index
      %at = arith.remui %wide, %seven : index
      %term = tensor.extract_slice %x[%at] [1] [1] : !v to !one
      %next = arith.addf %sum, %term : !one
      scf.yield %next : !one
    }}"""
    source = program(f"%start: !one, %first: {kind}, %end: {kind}, %by: {kind}", body, "!one")
    named = [f"{name}={value}" for name, value in zip(("first", "end", "by"), bounds, strict=True)]
    got = kc.run(source, 10.0 ** np.arange(7), np.zeros(1), flags=[*named, "--check"])
    assert got == [sum(10 ** (i % 2**64 % 7) for i in range(*bounds))]


def v_cycle(levels):
    """Keeps every second point on the way down, and adds each level into the one above on the way up."""
    lines = []
    for i in range(levels):
        lines += [
            f"%n{i} = tensor.dim %f{i}, %c0 : !v",
            f"%m{i} = arith.addi %n{i}, %c1 : index",
            f"%h{i} = arith.divsi %m{i}, %c2 : index",
            f"%f{i + 1} = tensor.extract_slice %f{i}[0] [%h{i}] [2] : !v to !v",
        ]
    for i in reversed(range(levels)):
        below = f"%u{i + 1}" if i + 1 < levels else f"%f{levels}"
        lines += [
            f"%s{i} = arith.addf {below}, %f{i + 1} : !v",
            f"%u{i} = tensor.insert_slice %s{i} into %f{i}[0] [%h{i}] [2] : !v into !v",
        ]
    return program("%unused: index", "\n".join(lines).replace("%f0", "%x").replace("%u0", "%r"))


def test_forty_levels_of_halving_take_a_plan_of_linear_size(kc):
    def cycle(f, levels):
        u = f.copy()
        if levels > 0:
            u[::2] += cycle(f[::2], levels - 1)
        return u

    x = np.arange(1.0, 3000)
    np.testing.assert_array_equal(kc.run(v_cycle(40), x, 0, flags=["--check"]), cycle(x, 40))
    short, long = (len(json.dumps(json.loads(kc.emit(v_cycle(levels), "plan", "cpu")))) for levels in (40, 80))
    assert long < 2.2 * short


@pytest.mark.parametrize(
    "ops,count", [(["muli"], 60), (["addi"], 60), (["muli", "addi"], 200), (["addi", "muli", "ori"], 20000)]
)
def test_a_number_may_be_used_twice_again_and_again(kc, ops, count):
    number, lines = 3, [f"%prime = arith.constant {PRIME} : index", "%n0 = arith.addi %n, %c0 : index"]
    for i in range(count):
        op = ops[i % len(ops)]
        lines.append(f"%n{i + 1} = arith.{op} %n{i}, {'%c1' if op == 'ori' else f'%n{i}'} : index")
        number = {"muli": number * number, "addi": 2 * number, "ori": number | 1}[op] % 2**64
    lines += [f"%at = arith.remui %n{count}, %prime : index"]
    lines += ["%r = tensor.extract_slice %x[%at] [1] [1] : !v to !one"]
    assert kc.run(program("%n: index", "\n".join(lines), "!one"), np.arange(float(PRIME)), 3) == [number % PRIME]


def test_a_choice_of_kernel_sees_a_size_exactly(kc, rng):
    # In doubles the difference would be 0, and a thin product has 8 rows at most.
    body = f"""%large = arith.constant {2**62} : index
    %rows = arith.subi %n, %large : index
    %part = tensor.extract_slice %a[0, 0] [%rows, 64] [1, 1] : tensor<?x64xf64> to tensor<?x64xf64>
    %r = kc.gemm %part, %a {{trans_b}} : (tensor<?x64xf64>, tensor<?x64xf64>) -> tensor<?x?xf64>"""
    source = program("%a: tensor<?x64xf64>, %n: index", body, "tensor<?x?xf64>")
    a = rng.integers(-9, 9, (30, 64)).astype(float)
    for rows, op in [(3, "thin_product"), (20, "gemm")]:
        np.testing.assert_array_equal(kc.run(source, np.ones(1), a, 2**62 + rows), a[:rows] @ a.T)
        assert kc.steps("op") == [op]


@pytest.mark.parametrize(("size", "length"), [("arith.divui %n, %c2", 2**16), ("arith.subi %n, %c1", 40)])
def test_a_ladder_of_sums_of_slices_grows_no_faster_than_its_rungs(kc, size, length):
    rungs = 16
    rung = f"""func.func private @rung(%x: !v) -> !v {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c2 = arith.constant 2 : index
      %n = tensor.dim %x, %c0 : !v
      %size = {size} : index
      %at = arith.subi %n, %size : index
      %low = tensor.extract_slice %x[0] [%size] [1] : !v to !v
      %high = tensor.extract_slice %x[%at] [%size] [1] : !v to !v
      %sum = arith.addf %low, %high : !v
      return %sum : !v
    }}"""
    names = ["%x", *(f"%x{i}" for i in range(1, rungs)), "%r"]
    calls = [f"{names[i + 1]} = call @rung({names[i]}) : (!v) -> !v" for i in range(rungs)]
    x = np.arange(length) % 7.0
    got = kc.run(program("%unused: index", "\n".join(calls)) + rung, x, 0)
    for _ in range(rungs):
        kept = len(x) // 2 if "div" in size else len(x) - 1
        x = x[:kept] + x[-kept:]
    np.testing.assert_array_equal(got, x)
    assert kc.report["launches"] <= rungs


def test_a_programs_own_requirement(kc):
    source = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %zero = arith.constant 0 : index
      %most = arith.constant 4 : index
      %n = tensor.dim %x, %zero : tensor<?xf32>
      %fits = arith.cmpi sle, %n, %most : index
      kc.require %fits {message = "at most {4} tokens"} : (i1) -> ()
      return %x : tensor<?xf32>
    }"""
    assert kc.run(source, np.ones(4, np.float32), flags=["--check"]).tolist() == [1] * 4
    assert ":6:7: kc.require: at most {4} tokens" in kc.refusal(source, np.ones(5, np.float32))
    assert "must be a string" in kc.refusal(source.replace('"at most {4} tokens"', "4"), np.ones(4, np.float32))
