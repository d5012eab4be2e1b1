"""Views, slices, joins, numbers, and results that are written in place."""

import numpy as np
import pytest
from programs import Program
from runner import normal

any_sizes = pytest.mark.parametrize("dynamic", [0, 1], ids=["static", "dynamic"])


@any_sizes
def test_transposes_and_reshapes_of_an_intermediate_cost_no_launch(kc, rng, dynamic):
    p = Program(rng, dynamic)
    heads = p.softmax(p.declared(p.argument(3, 10, 8), ["3", "?", "8"]))
    p.check(kc, p.softmax(p.reshape(p.transpose(heads, 1, 0, 2), 10, 24)))
    assert kc.steps("op") == ["normalize"] * 2


def test_a_reshape_copies_only_when_the_strides_demand_it(kc, rng):
    for axes, ops in [((0, 1, 2), ["normalize"]), ((1, 0, 2), ["copy", "normalize"])]:
        p = Program(rng)
        p.check(kc, p.softmax(p.reshape(p.transpose(p.argument(3, 5, 4), *axes), 15, 4)))
        assert kc.steps("op") == ops


@any_sizes
def test_a_result_is_written_through_its_views(kc, rng, dynamic):
    p = Program(rng, dynamic)
    rows = p.softmax(p.argument(6, 20))
    flat = p.reshape(p.transpose(p.softmax(p.argument(6, 20)), 1, 0), 120)
    p.check(kc, flat, p.reshape(rows, 6, 4, 5))
    assert kc.steps("op") == ["normalize"] * 2


@pytest.mark.quick("sm_90")
def test_a_result_whose_strides_allow_no_view_gets_a_copy(kc, rng):
    p = Program(rng)
    p.check(kc, p.transpose(p.reshape(p.softmax(p.argument(6, 20)), 6, 4, 5), 1, 0, 2))
    assert kc.steps("op") == ["normalize", "copy"]


@any_sizes
def test_pieces_are_computed_where_the_concat_wants_them(kc, rng, dynamic):
    p = Program(rng, dynamic)
    p.check(kc, p.concat(1, p.softmax(p.argument(4, 7)), p.argument(4, 0), p.argument(4, 3)))
    assert kc.steps("op") == ["normalize", "copy"]


@pytest.mark.quick("sm_100")
def test_a_new_row_is_computed_straight_into_a_cache(kc, rng):
    p = Program(rng)
    cache, row = p.argument(2, 50, 8, element="bf16"), p.argument(2, 1, 8)
    p.check(kc, p.insert(p.binary("mulf", row, row), cache, 1, 49), over=cache)
    assert kc.steps("op") == ["elementwise"]


def test_rows_move_within_a_cache(kc, rng):
    p = Program(rng)
    cache = p.argument(4000, 8)
    shifted = p.insert(p.slice(cache, 0, 0, 5), cache, 0, 1)
    p.check(kc, p.insert(p.argument(3, 8), shifted, 0, 0, step=7), over=cache)
    assert kc.report["workspace_bytes"] < cache.array.size


def test_old_rows_can_be_put_back_into_a_result_that_overwrites_them(kc, rng):
    p = Program(rng, dynamic=0)
    x = p.argument(6, 8)
    p.check(kc, p.insert(p.slice(x, 0, 1, 2), p.binary("mulf", x, x), 0, 1), over=x)


def test_an_update_without_an_alias_keeps_the_old_value(kc, rng):
    p = Program(rng)
    x = p.softmax(p.argument(6, 8))
    p.check(kc, p.insert(p.argument(2, 8), x, 0, 3), x)


def test_an_update_in_place_is_a_copy_if_the_old_value_is_still_needed(kc, rng):
    p = Program(rng, dynamic=0)
    cache = p.argument(6, 8)
    updated = p.insert(p.argument(1, 8), cache, 0, 3)
    p.check(kc, p.binary("subf", updated, cache), updated, over=cache)
    assert (
        "model.ir:2:9: tensor.insert_slice: result1 is made in the workspace and then copied over a0" in kc.stderr
    )
    assert "still needed at model.ir:3:9" in kc.stderr


REJOINED = """!v = tensor<?xf32>
func.func @main(%x: !v, %new: !v, %at: index) -> (!v, !v {kc.alias = 0}) {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : !v
  %count = tensor.dim %new, %c0 : !v
  %end = arith.addi %count, %at : index
  %rest = arith.subi %size, %end : index
  %before = tensor.extract_slice %x[0] [%at] [1] : !v to !v
  %after = tensor.extract_slice %x[%end] [%rest] [1] : !v to !v
  %y = tensor.concat dim(0) %before, %new, %after : (!v, !v, !v) -> !v
  %other = arith.addf %y, OTHER : !v
  return %other, %y : !v, !v
}"""


def test_a_concat_in_place_leaves_alone_the_pieces_that_stay(kc):
    inputs = np.arange(6.0), np.array([8.0, 9.0]), 3
    assert kc.run(REJOINED.replace("OTHER", "%y"), *inputs, results=2)[1].tolist() == [0, 1, 2, 8, 9, 5]
    assert kc.steps("op") == ["copy", "elementwise"]
    assert not kc.stderr
    other, joined = kc.run(REJOINED.replace("OTHER", "%x"), *inputs, results=2)
    assert (other.tolist(), joined.tolist()) == ([0, 2, 4, 11, 13, 10], [0, 1, 2, 8, 9, 5])
    assert "tensor.concat: result1 is made in the workspace" in kc.stderr


@pytest.mark.only("cpu")
def test_a_concat_in_place_may_have_offsets_of_i32(kc):
    end = """%narrow = arith.index_cast %count : index to i32
    %sum = arith.addi %narrow, %first : i32
    %end = arith.index_cast %sum : i32 to index
    %at = arith.index_castui %first : i32 to index"""
    source = REJOINED.replace("OTHER", "%y").replace("%at: index", "%first: i32")
    source = source.replace("%end = arith.addi %count, %at : index", end)
    inputs = np.arange(6.0), np.array([8.0, 9.0])
    assert kc.run(source, *inputs, 3, results=2)[1].tolist() == [0, 1, 2, 8, 9, 5]
    assert kc.steps("op") == ["copy", "elementwise"]
    assert "arith.addi: 2147483649 wraps around to -2147483647" in kc.refusal(source, *inputs, 2**31 - 1)


@pytest.mark.only("cpu")
def test_a_chain_of_layers_reuses_two_buffers(kc, rng):
    p = Program(rng)
    x = p.argument(256, 256)
    for _ in range(10):
        x = p.softmax(x)
    p.check(kc, x)
    assert kc.report["workspace_bytes"] < 3 * 4 * x.array.size


def test_empty_tensors_pass_through_every_view(kc, rng):
    p = Program(rng)
    x = p.binary("addf", p.argument(0, 6), p.argument(6))
    turned = p.transpose(p.reshape(x, 0, 2, 3), 2, 0, 1)
    p.check(kc, p.concat(1, turned, turned), p.insert(x, p.argument(3, 6), 0, 3))


NUMBERS = """
func.func @main(%x: tensor<?x?xf32>, %scale: f32, %count: i32) -> (tensor<?xf32>, tensor<3xi64>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
  %last = arith.subi %rows, %c1 : index
  %half = arith.ceildivsi %columns, %c2 : index
  %evens = tensor.extract_slice %x[%last, 0] [1, %half] [1, 2] : tensor<?x?xf32> to tensor<?xf32>
  %corner = tensor.extract_slice %x[0, 1] [1, 1] [1, 1] : tensor<?x?xf32> to tensor<f32>
  %number = tensor.extract %corner[] : tensor<f32>
  %factor = arith.mulf %number, %scale : f32
  %factors = tensor.splat %factor[%half] : tensor<?xf32>
  %scaled = arith.mulf %evens, %factors : tensor<?xf32>
  %first = arith.index_cast %last : index to i64
  %second = arith.extsi %count : i32 to i64
  %third = arith.constant -9007199254740993 : i64
  %list = tensor.from_elements %first, %second, %third : tensor<3xi64>
  %length = arith.index_cast %count : i32 to index
  %filled = tensor.splat %scale[%length] : tensor<?xf32>
  return %scaled, %list, %filled : tensor<?xf32>, tensor<3xi64>, tensor<?xf32>
}"""


def test_numbers_come_from_sizes_arguments_and_tensors(kc, rng):
    x = normal(rng, "f32", 4, 7).astype(np.float32)
    scaled, numbers, filled = kc.run(NUMBERS, x, 1.5, 5, results=3)
    np.testing.assert_array_equal(scaled, x[3, ::2] * (x[0, 1] * np.float32(1.5)))
    assert numbers.tolist() == [3, 5, -9007199254740993]
    assert filled.tolist() == [1.5] * 5


def fault_in(kc, build, **changed):
    """What a program says when some of its inputs, named a0, a1 and so on, are replaced."""
    p = Program(np.random.default_rng(0))
    text = p.text([build(p)])
    return kc.refusal(text, *(changed.get(f"a{i}", value) for i, value in enumerate(p.inputs)))


@pytest.mark.only("cpu")
def test_sizes_that_do_not_fit_are_named_with_the_op_and_its_place(kc):
    odd = np.zeros((3, 5))
    message = fault_in(kc, lambda p: p.binary("addf", p.argument(3, 4), p.argument(3, 4)), a1=odd)
    assert "model.ir:2:9: arith.addf: along axis 1, its operands have the sizes 4 and 5" in message
    assert "a0 is 3x4 (input0.npy) and a1 is 3x5 (input1.npy)" in message
    message = fault_in(kc, lambda p: p.binary("addf", p.argument(3, 4), p.argument(4)), a0=odd)
    assert "kc.broadcast: along its axis 0, x has size 4, which can't be broadcast to 5" in message
    message = fault_in(kc, lambda p: p.reshape(p.argument(3, 4), 6, 2), a0=odd)
    assert "kc.reshape: x has 15 elements, but the result needs a multiple of 2" in message
    message = fault_in(kc, lambda p: p.concat(0, p.argument(3, 4), p.argument(3, 4)), a1=odd)
    assert "tensor.concat: along axis 1, operand 0 has size 4, but operand 1 has 5" in message
    message = fault_in(kc, lambda p: p.rms_norm(p.argument(3, 4)), a0=odd)
    assert "kc.rms_norm: gamma has 4 elements, but a row of x has 5" in message


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    ("start", "fault"), [(5, "the slice ends at 7, but the tensor's size is 6"), (-1, "the offset is -1")]
)
def test_a_slice_must_lie_within_its_tensor(kc, start, fault):
    message = fault_in(kc, lambda p: p.insert(p.softmax(p.argument(2, 4)), p.argument(6, 4), 0, 0), a2=start)
    assert f"tensor.insert_slice: along axis 0, {fault}" in message
    message = fault_in(kc, lambda p: p.softmax(p.slice(p.tanh(p.argument(6, 4)), 0, 0, 2)), a2=start)
    assert f"tensor.extract_slice: along axis 0, {fault}" in message


@pytest.mark.only("cpu")
def test_a_stride_cannot_come_from_a_tensor(kc):
    program = """func.func @main(%x: tensor<9xf32>, %at: tensor<i64>) -> tensor<2xf32> {
      %number = tensor.extract %at[] : tensor<i64>
      %stride = arith.index_cast %number : i64 to index
      %y = tensor.extract_slice %x[0] [2] [%stride] : tensor<9xf32> to tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    assert "model.ir:2:17: tensor.extract: sizes and strides must come from" in kc.refusal(program, np.zeros(9), 1)
