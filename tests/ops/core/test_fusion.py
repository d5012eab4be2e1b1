"""Fusion saves launches, and changes no bit."""

import numpy as np
import pytest
from programs import Program, RandomProgram
from runner import BACKEND

UNFUSED = ["--fusion", "off"]


def assert_same_bits(one, other):
    for left, right in zip(one, other, strict=True):
        np.testing.assert_array_equal(left, right, strict=True)


def fused_ops(kc, program, *results, over=None):
    """Checks both forms against NumPy and each other, and gives the ops that the fused one ran."""
    apart = program.check(kc, *results, over=over, flags=UNFUSED)
    assert_same_bits(program.check(kc, *results, over=over), apart)
    return kc.steps("op")


@pytest.mark.quick("sm_80")
def test_a_chain_is_one_kernel_that_rounds_at_every_step(kc, rng):
    p = Program(rng)
    x, bias = p.argument(37, 50, element="bf16"), p.argument(50)
    y = p.binary("addf", p.binary("mulf", x, p.number(1.1)), bias)
    assert fused_ops(kc, p, y, p.binary("mulf", p.converted(y, "f32"), x)) == ["elementwise"]


def test_without_fusion_each_op_is_a_kernel(kc, rng):
    p = Program(rng)
    x = p.argument(9)
    p.check(kc, p.binary("mulf", p.binary("addf", x, x), x), flags=UNFUSED)
    assert kc.steps("op") == ["elementwise"] * 2
    assert "fusion must be" in kc.call(p.text([x]), x.array, flags=["--fusion", "no"], status=2).stderr


def test_a_formula_has_12_tensors_at_most(kc, rng):
    for count, launches in [(11, 1), (12, 2)]:
        p = Program(rng)
        total = p.argument(5)
        for _ in range(count - 1):
            total = p.binary("addf", total, p.argument(5))
        p.check(kc, total)
        assert kc.report["launches"] == launches


def test_a_norm_takes_the_work_before_and_after_it(kc, rng):
    p = Program(rng)
    residual = p.binary("addf", p.argument(7, 130), p.argument(7, 130))
    y = p.binary("mulf", p.tanh(p.rms_norm(residual)), residual)
    assert fused_ops(kc, p, y, residual) == ["normalize"]


def test_work_follows_slices_and_fills_the_pieces_of_a_concat(kc, rng):
    p = Program(rng)
    x = p.converted(p.argument(5, 3, 16, element="bf16"), "f32")
    low, high = (p.declared(p.slice(x, 2, start, 8), "???") for start in (0, 8))
    cos, sin = p.argument(8), p.argument(8)
    first = p.binary("subf", p.binary("mulf", low, cos), p.binary("mulf", high, sin))
    second = p.binary("addf", p.binary("mulf", high, cos), p.binary("mulf", low, sin))
    assert fused_ops(kc, p, p.converted(p.concat(2, first, second), "bf16")) == ["elementwise"]


def test_costly_work_is_not_repeated_for_a_broadcast(kc, rng):
    p = Program(rng)
    assert fused_ops(kc, p, p.binary("mulf", p.argument(400, 80), p.tanh(p.argument(80)))) == ["elementwise"] * 2
    assert kc.report["workspace_bytes"] < 400 * 80


def test_a_read_of_a_cache_stays_ahead_of_its_update(kc, rng):
    p = Program(rng)
    cache = p.argument(4000, 8)
    old = p.slice(cache, 0, 5, 1)
    doubled = p.binary("addf", old, old)
    updated = p.insert(p.argument(1, 8), cache, 0, 5)
    change = p.binary("subf", p.slice(updated, 0, 5, 1), doubled)
    fused_ops(kc, p, change, updated, over=cache)
    assert kc.report["workspace_bytes"] < cache.array.size


def test_products_take_their_bias_and_a_gate(kc, rng):
    p = Program(rng)
    x = p.argument(33, 40, element="bf16")
    gate = p.tanh(p.converted(p.linear(x, 24), "f32"))
    up = p.binary("addf", p.converted(p.linear(x, 24), "f32"), p.argument(24, element="bf16"))
    assert fused_ops(kc, p, p.converted(p.binary("mulf", gate, up), "bf16")) == ["matmul"] * 2


def test_work_on_heads_joins_the_product_that_they_view(kc, rng):
    p = Program(rng)
    heads = p.transpose(p.reshape(p.linear(p.argument(9, 16), 24), 9, 3, 8), 1, 0, 2)
    assert fused_ops(kc, p, p.softmax(p.transpose(p.tanh(heads), 0, 2, 1))) == ["matmul", "normalize"]


@pytest.mark.parametrize("scaling", ["block", "mxfp8"])
def test_a_norm_and_a_product_end_by_quantising(kc, rng, scaling):
    p = Program(rng)
    hidden = p.tanh(p.linear(p.rms_norm(p.argument(20, 160, element="bf16")), 136))
    y = p.linear(hidden, 24)
    apart = p.run(kc, y, flags=["--scaling", scaling, *UNFUSED])
    assert_same_bits(p.run(kc, y, flags=["--scaling", scaling]), apart)
    # What is left to quantise is the weights.
    assert sorted(kc.steps("op")) == ["matmul", "matmul", "normalize", "quantize", "quantize"]


def test_a_quantiser_of_a_whole_tensor_takes_the_work_before_it(kc, rng):
    p = Program(rng)
    x = p.binary("addf", p.argument(20, 64, element="bf16"), p.argument(64))
    y = p.linear(x, 24)
    apart = p.run(kc, y, x, flags=["--scaling", "tensor", *UNFUSED])
    assert_same_bits(p.run(kc, y, x, flags=["--scaling", "tensor"]), apart)
    assert "elementwise" not in kc.steps("op")


@pytest.mark.parametrize("seed", range(30 if BACKEND == "cpu" else 1))
def test_random_programs_give_numpys_bits(kc, seed):
    p = RandomProgram(np.random.default_rng(seed), length=14, with_rows=False)
    fused_ops(kc, p, *p.results(), over=p.state)


@pytest.mark.only("sim", "cuda")
@pytest.mark.parametrize("with_rows", [False, True])
def test_random_programs_agree_with_the_cpu(kc, with_rows):
    """Each GPU draws its own. Sums of products and of rows may go in another order, and round to bf16 after."""
    p = RandomProgram(np.random.default_rng(list(BACKEND.encode())), length=16, with_rows=with_rows)
    results = p.results()
    on_cpu = kc.run(p.text(results, p.state), *p.inputs, results=len(results), backend="cpu")
    for got, want in zip(p.run(kc, *results, over=p.state), on_cpu, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=0 if p.is_exact else 2**-7 * np.abs(want).max())


@pytest.mark.only("cpu")
@pytest.mark.parametrize("seed", range(15))
def test_random_programs_with_norms_and_products_keep_their_bits(kc, seed):
    p = RandomProgram(np.random.default_rng(seed), length=20, with_rows=True)
    results = p.results()
    assert_same_bits(p.run(kc, *results, over=p.state), p.run(kc, *results, over=p.state, flags=UNFUSED))
