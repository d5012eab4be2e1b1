"""Routing, dispatch and grouped products, at sizes that fill the GPU."""

import numpy as np
import pytest
from expert_reference import grouped_product, grouped_program, offsets_of, softmax_routing
from gpu import DEVICE_SCALE, MULTIPROCESSORS
from linear.test_matmul import integers
from runner import normal
from test_experts_routing import combine, dispatch, route

pytestmark = pytest.mark.only("sm_90", "cuda")
TOKENS = 700 * DEVICE_SCALE + 3


def test_routing_many_tokens(kc, rng):
    logits = normal(rng, "bf16", TOKENS, 72)
    weights, picks = kc.run(route("top_k = 4", "bf16"), logits, results=2)
    want_weights, want_picks = softmax_routing(logits, 4)
    np.testing.assert_array_equal(picks, want_picks)
    np.testing.assert_allclose(weights, want_weights, rtol=2e-6)


def test_dispatching_and_combining_many_tokens(kc, rng):
    x, weights = integers(rng, TOKENS, 72), integers(rng, TOKENS, 8)
    picks = (256 * rng.random((TOKENS, 8)) ** 3).astype(int)
    rows, offsets, slots = kc.run(dispatch(256), x, picks, results=3)
    order = np.argsort(picks.ravel(), kind="stable")
    np.testing.assert_array_equal(rows, x[order // 8])
    np.testing.assert_array_equal(offsets, np.searchsorted(picks.ravel()[order], np.arange(257)))
    np.testing.assert_array_equal(slots.ravel(), np.argsort(order))
    np.testing.assert_array_equal(kc.run(combine(), rows, slots, weights), x * weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_blocks_take_several_tiles_of_uneven_groups(kc, rng, element):
    sizes = rng.permutation(np.resize([0, 1, 300, 130, 17], MULTIPROCESSORS + 1))
    offsets, k, n = offsets_of(sizes), 136, 272
    inputs = integers(rng, offsets[-1] + 5, k), integers(rng, len(sizes), k, n), offsets
    np.testing.assert_array_equal(kc.run(grouped_program(element), *inputs), grouped_product(*inputs))
