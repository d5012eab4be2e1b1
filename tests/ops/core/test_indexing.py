"""Iota, flips, pads, gathers and slices at device offsets: their values, their faults, and how they fuse."""

import numpy as np
import pytest
from indexed_programs import DeviceOffsets, IndexedProgram, RandomIndexedProgram
from runner import BACKEND, DTYPES, dynamic, single_op

any_sizes = pytest.mark.parametrize("dynamic", [0, 1], ids=["static", "dynamic"])
MODES = ["constant", "edge", "reflect", "wrap"]


def launches(kc, p, *results, over=None):
    """Checks the program with and without fusion, and gives the ops that the fused one ran."""
    p.check(kc, *results, over=over, flags=["--fusion", "off"])
    p.check(kc, *results, over=over)
    assert kc.report["launches"] == len(kc.steps("op"))
    return kc.steps("op")


# ---- Values ----


@any_sizes
def test_iota(kc, rng, dynamic):
    p = IndexedProgram(rng, dynamic)
    shapes = [((300,), 0, "bf16"), ((3, 1, 70), -1, "i32"), ((5, 40), 0, "f64"), ((0, 4), 1, "i64")]
    p.check(kc, *(p.iota(*shape, axis=axis, element=element) for shape, axis, element in shapes))


@any_sizes
def test_flip(kc, rng, dynamic):
    p = IndexedProgram(rng, dynamic)
    turned = p.transpose(p.argument(41, 3, 35, element="bf16"), 2, 1, 0)
    plain = [p.flip(p.argument(*shape)) for shape in [(), (1,), (0, 3), (1001,), (2, 1, 3, 2, 2, 1, 2, 5)]]
    p.check(kc, p.flip(turned, 0), p.flip(turned, -1, 1), *plain)


@any_sizes
@pytest.mark.parametrize("mode", MODES)
def test_pad(kc, rng, dynamic, mode):
    p = IndexedProgram(rng, dynamic)
    p.check(
        kc,
        p.pad(p.argument(700), [3], [1500], mode),
        p.pad(p.argument(3, 20, element="f16"), [7, 45], [0, 2], mode),
        p.pad(p.transpose(p.argument(37, 18), 1, 0), [-2, 1], [3, -4], mode),
        p.pad(p.argument(1, 2, element="f64"), [2, 0], [1, 5], mode),
        p.pad(p.argument(0, 4), [0, 1], [0, 1], mode),
        p.pad(p.argument(5, 40), [-1, 0], [-4, -3], mode),
    )


def test_a_pad_takes_a_number_or_a_tensor_of_rank_0(kc, rng):
    p = IndexedProgram(rng)
    p.check(kc, p.pad(p.argument(0, 30), [2, 0], [0, 1], value=p.argument()))
    program = single_op("kc.pad", [dynamic(1, "i64"), "i64"], [dynamic(1, "i64")], "low = [1], high = [2]")
    assert kc.run(program, np.arange(2), -7).tolist() == [-7, 0, 1, -7, -7]
    assert kc.report["launches"] == 1


@any_sizes
@pytest.mark.parametrize("element", ["i32", "i64"])
def test_gathers_along_any_axis(kc, rng, dynamic, element):
    p = IndexedProgram(rng, dynamic)
    x = p.transpose(p.argument(30, 4, 5), 1, 2, 0)
    results = [
        p.gather(x, p.integers(rng.integers(x.shape[axis], size=shape), element), axis)
        for axis, shape in [(1, (2, 3)), (-1, (300,)), (1, ()), (2, (0,))]
    ]
    results += [
        p.gather_elements(x, p.integers(rng.integers(x.shape[axis], size=shape), element), axis)
        for axis, shape in [(0, (9, 5, 30)), (-1, (3, 1, 77)), (1, (4, 0, 2))]
    ]
    p.check(kc, *results)


@pytest.mark.parametrize("element", ["f8E5M2", "f16", "i1"])
def test_moving_elements_keeps_every_bit(kc, element):
    dtype = np.dtype(DTYPES[element])
    bits = np.arange(2 if element == "i1" else 256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    whole, integers = dynamic(1, element), dynamic(1, "i1" if element == "i1" else f"i{8 * dtype.itemsize}")
    program = f"""func.func @main(%bits: {integers}) -> {integers} {{
      %x = arith.bitcast %bits : {integers} to {whole}
      %y = kc.flip %x : ({whole}) -> {whole}
      %back = arith.bitcast %y : {whole} to {integers}
      return %back : {integers}
    }}"""
    given = bits.view(bool if element == "i1" else f"i{dtype.itemsize}")
    if element == "i1":
        program = single_op("kc.flip", [whole], [whole])
    for flags in [[], ["--fusion", "off"]]:
        np.testing.assert_array_equal(kc.run(program, given, flags=flags), given[::-1])


def test_a_reshape_and_a_broadcast_take_any_number_of_sizes(kc, rng):
    p = IndexedProgram(rng)
    x = p.argument(6, 4, 5)
    merged = p.reshape_to(p.transpose(x, 1, 0, 2), 8, 15)
    spread = p.broadcast_to(p.argument(1, 5), 2, 3, 5)
    p.check(kc, p.reshape_to(p.softmax(x), 2, 3, 20), merged, spread, p.reshape_to(p.argument(0, 3), 7, 0, 2))


def test_a_number_broadcasts(kc, rng):
    program = """func.func @main(%x: tensor<?x3xf32>, %scale: f32) -> tensor<?x3xf32> {
      %half = arith.constant 0.5 : f32
      %product = arith.mulf %scale, %half : f32
      %all = kc.broadcast %product, %x : (f32, tensor<?x3xf32>) -> tensor<?x3xf32>
      %y = arith.mulf %x, %all : tensor<?x3xf32>
      return %y : tensor<?x3xf32>
    }"""
    x = rng.standard_normal((7, 3), np.float32)
    np.testing.assert_array_equal(kc.run(program, x, 3, flags=["--check"]), x * 1.5)
    assert kc.report["launches"] == 1


@pytest.mark.only("cpu")
def test_check_has_a_reference_for_each_op(kc, rng):
    p = IndexedProgram(rng, 0.5)
    x = p.argument(4, 6)
    results = [p.pad(x, [5, -1], [9, 2], mode) for mode in MODES] + [
        p.flip(x),
        p.flip(x, -1),
        p.iota(3, 4, axis=-1),
    ]
    results += [p.gather(x, p.integers([[5, 0]]), 1), p.gather_elements(x, p.integers([[3, 0, 1]]), 0)]
    p.check(kc, *results, p.reshape_to(x, 2, 3, 4), p.broadcast_to(x, 2, 4, 6), flags=["--check"])


# ---- Fusion ----


@pytest.mark.quick("sm_80")
def test_a_chain_reads_through_pads_flips_and_gathers(kc, rng):
    p = IndexedProgram(rng)
    x = p.argument(9, 50, element="bf16")
    padded = p.pad(p.flip(p.binary("mulf", x, x), 1), [1, 0], [1, 3])
    rows = p.gather(p.argument(20, 53, element="bf16"), p.integers(rng.integers(20, size=11)), 0)
    p.check(kc, p.binary("addf", p.binary("mulf", padded, p.iota(11, 53, axis=0, element="bf16")), rows))
    assert kc.report["launches"] == 1


@any_sizes
def test_the_slices_of_a_pad_are_read_in_one_launch(kc, rng, dynamic):
    p = IndexedProgram(rng, dynamic)
    padded = p.pad(p.argument(5, 100), [0, 1], [0, 1], "reflect")
    left, middle, right = (p.slice(padded, 1, start, 100) for start in range(3))
    assert launches(kc, p, p.binary("subf", p.binary("addf", left, right), middle)) == ["elementwise"]


@pytest.mark.parametrize("axis", [0, pytest.param(1, marks=pytest.mark.quick("sm_90"))])
def test_a_reduction_reads_through_them(kc, rng, axis):
    p = IndexedProgram(rng)
    picked = p.gather_elements(p.argument(40, 9), p.integers(rng.integers(9, size=(40, 300)), "i64"), 1)
    wrapped = p.pad(p.argument(38, 100), [1, 150], [1, 50], "wrap")
    p.check(kc, p.largest(p.binary("mulf", picked, wrapped), axis))
    assert kc.steps("op") == ["reduce"]


def test_a_norm_reads_the_rows_of_an_embedding(kc, rng):
    p = IndexedProgram(rng)
    rows = p.gather(p.argument(50, 96), p.integers(rng.integers(50, size=(2, 7))), 0)
    assert launches(kc, p, p.rms_norm(rows), rows) == ["normalize"]


@any_sizes
def test_views_between_them_become_coordinates(kc, rng, dynamic):
    p = IndexedProgram(rng, dynamic)
    split = p.reshape_to(p.flip(p.argument(24), 0), 4, 1, 6)
    spread = p.broadcast_to(p.transpose(split, 2, 1, 0), 2, 6, 3, 4)
    assert launches(kc, p, p.flip(p.slice(spread, 1, 1, 3, step=2), 3, 2)) == ["elementwise"]


def test_a_product_keeps_its_epilogue(kc, rng):
    p = IndexedProgram(rng)
    y = p.binary("addf", p.linear(p.argument(9, 20), 30), p.flip(p.argument(9, 30), 1))
    assert launches(kc, p, p.binary("mulf", y, y)) == ["elementwise", "matmul"]


def test_costly_work_is_not_repeated_for_each_index(kc, rng):
    p = IndexedProgram(rng)
    y = p.gather(p.tanh(p.argument(3, 8)), p.integers(rng.integers(8, size=500)), 1)
    assert launches(kc, p, y) == ["elementwise"] * 2


def test_a_result_is_not_written_over_what_is_read_elsewhere(kc, rng):
    p = IndexedProgram(rng)
    x = p.argument(3000)
    p.check(kc, p.binary("subf", x, p.flip(x)), over=x)


@pytest.mark.only("cpu")
def test_a_long_chain_stays_within_a_kernels_limits(kc, rng):
    p = IndexedProgram(rng)
    x = p.argument(3, 4, 20)
    for turn in range(30):
        x = p.binary("subf", p.flip(x, turn % 3), p.pad(x, [1, 1, 2], [-1, -1, -2], MODES[turn % 4]))
    assert len(launches(kc, p, x)) < len(p.lines) / 2


@pytest.mark.parametrize("seed", range(15 if BACKEND == "cpu" else 1))
def test_random_programs_give_numpys_bits(kc, seed):
    p = RandomIndexedProgram(np.random.default_rng(seed), length=14, with_rows=False)
    p.check(kc, *p.results(), over=p.state)


# ---- Faults ----


@pytest.mark.parametrize("bad", [-1, pytest.param(6, marks=pytest.mark.quick("sm_100")), 2**40])
def test_each_fused_gather_reports_its_own_first_bad_index(kc, rng, bad):
    p = IndexedProgram(rng)
    x, first, second = (
        p.argument(6, 6),
        p.integers(np.zeros(40, int), "i64"),
        p.integers(np.ones((40, 6), int), "i64"),
    )
    text = p.text([p.binary("addf", p.gather(x, first, 0), p.gather_elements(x, second, 0))])
    second.array.flat[[17, 200]] = bad
    assert "model.ir:3:9: kc.gather_elements: index 17 is out of range" in kc.refusal(text, *p.inputs)
    second.array[:], first.array[39] = 0, bad
    assert "model.ir:2:9: kc.gather: index 39 is out of range" in kc.refusal(text, *p.inputs)


@pytest.mark.only("cpu")
def test_fusion_drops_no_check(kc, rng):
    p = IndexedProgram(rng)
    indices = p.integers([0, 1, 2])
    part = p.slice(p.gather(p.argument(2, 3), indices, 1), 1, 0, 1)
    indices.array[2] = 3
    assert "kc.gather: index 2 is out of range" in kc.refusal(p.text([p.tanh(part)]), *p.inputs)

    p = IndexedProgram(rng)
    text = p.text([p.tanh(p.slice(p.flip(p.argument(9)), 0, 4, 5))])
    assert "the slice ends at 10, but the tensor's size is 9" in kc.refusal(text, p.inputs[0], 5, 5)


@pytest.mark.only("cpu")
def test_sizes_are_checked_in_each_call(kc):
    vector, matrix = dynamic(1, "f32"), dynamic(2, "f32")
    reshape = single_op("kc.reshape", [vector, "index", "index"], [matrix])
    assert "x has 6 elements, but the result has 8" in kc.refusal(reshape, np.ones(6), 2, 4)
    assert "a size is -2, which is negative" in kc.refusal(reshape, np.ones(6), -2, -3)
    broadcast = single_op("kc.broadcast", [vector, "index", "index"], [matrix])
    assert "x has size 6, which can't be broadcast to 4" in kc.refusal(broadcast, np.ones(6), 2, 4)
    pad = single_op("kc.pad", [vector], [vector], 'low = [1], high = [0], mode = "wrap"')
    assert "there is no element to pad with" in kc.refusal(pad, np.ones(0))


# ---- Offsets from the device ----


@any_sizes
def test_a_slice_at_a_device_offset_joins_its_reader(kc, rng, dynamic):
    p = DeviceOffsets(rng, dynamic)
    x = p.transpose(p.argument(40, 50), 1, 0)
    assert launches(kc, p, p.largest(p.slice(x, 1, 3, 13, step=3), 0)) == ["reduce"]
    assert kc.report["host_syncs"] == 0
    p.check(kc, p.slice(x, 0, 50, 0), p.slice(x, 0, 49, 1), p.insert(p.argument(50, 0), x, 1, 40))


@pytest.mark.quick("sm_89")
def test_a_cache_is_updated_in_place_at_a_device_offset(kc, rng):
    p = DeviceOffsets(rng)
    cache = p.argument(2, 5000, 24, element="bf16")
    p.check(kc, p.insert(p.argument(2, 3, 24, element="bf16"), cache, 1, 4995, step=2), over=cache)
    assert (kc.steps("op"), kc.report["host_syncs"]) == (["elementwise"], 0)
    assert kc.report["workspace_bytes"] < cache.array.size


def test_an_update_keeps_the_old_value_and_may_move_its_own_elements(kc, rng):
    p = DeviceOffsets(rng)
    x = p.softmax(p.argument(700))
    p.check(kc, p.insert(p.slice(x, 0, 0, 600), x, 0, 100), x)


@pytest.mark.parametrize("offset", [-1, 5, 2**31 - 1])
def test_a_bad_device_offset_fails_the_call(kc, rng, offset):
    fault = "along axis 1, the offset puts the slice outside its tensor"
    for op in ["extract", "insert"]:
        p = DeviceOffsets(rng, dynamic=0)
        x = p.argument(2, 9)
        y = p.slice(x, 1, 4, 3, step=2) if op == "extract" else p.insert(p.argument(2, 3), x, 1, 4, step=2)
        assert f"tensor.{op}_slice: {fault}" in kc.refusal(p.text([y]), *p.inputs[:-1], np.array(offset))


def test_a_loop_follows_the_offsets_that_it_finds(kc, rng):
    program = """func.func @main(%next: tensor<?xi32>, %count: index) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r:2 = scf.for %i = %c0 to %count step %c1 iter_args(%at = %c0, %marks = %next) -> (index, tensor<?xi32>) {
        %target = tensor.extract %next[%at] : tensor<?xi32>
        %turn = arith.index_cast %i : index to i32
        %mark = tensor.from_elements %turn : tensor<i32>
        %marked = tensor.insert_slice %mark into %marks[%at] [1] [1] : tensor<i32> into tensor<?xi32>
        %offset = arith.index_cast %target : i32 to index
        scf.yield %offset, %marked : index, tensor<?xi32>
      }
      return %r#1 : tensor<?xi32>
    }"""
    targets = rng.permutation(30)
    want, at = targets.copy(), 0
    for turn in range(12):
        want[at], at = turn, targets[at]
    np.testing.assert_array_equal(kc.run(program, targets, 12, flags=["--check"]), want)
    assert kc.report["host_syncs"] == 0
