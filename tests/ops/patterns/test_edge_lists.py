"""Attention over a list of edges becomes fused sparse attention."""

import numpy as np
import pytest
from in_pieces import compared, floats, program

FUSED = ["sparse.edge_format", "sparse.attention"]


def dot(b, q, k, target, source, bias):
    return b.reduce(b.gather(q, target) * b.gather(k, source), kind="sum", axes=[-1])


def biased(b, q, k, target, source, bias):
    return b.tanh(dot(b, q, k, target, source, bias) / 4) * 3 + bias


def gat(b, q, k, target, source, bias):
    scores = b.gather(k[..., 0], source) + b.gather(q[..., 0], target)
    return b.where(scores > 0, scores, scores * 0.2)


def gat_v2(b, q, k, target, source, bias):
    return b.reduce(b.tanh(b.gather(q, target) + b.gather(k, source)), kind="sum", axes=[-1])


def layer(score=dot, eps=1e-16, start=-np.inf, summed_by="target", returns_weights=False):
    def write(b, q, k, v, target, source, bias):
        scores = score(b, q, k, target, source, bias)
        nodes = [b.sizes(q)[0], *scores.shape[1:]]
        top = b.scatter(b.full(nodes, start, q.element), target, scores, kind="max")
        powers = b.exp(scores - b.gather(top, target))
        by = target if summed_by == "target" else source
        sums = b.scatter(b.full(nodes, 0, q.element), by, powers, kind="add") + eps
        weights = powers / b.gather(sums, by)
        messages = b.gather(v, source) * b.reshape(weights, [*b.sizes(weights), 1])
        out = b.scatter(b.full([*nodes, v.shape[-1]], 0, v.element), target, messages, kind="add")
        return (out, weights) if returns_weights else out

    return write


def inputs(rng, heads=(), edges=400, element="f32", rows=50, columns=50):
    """The last nodes have no edges."""
    q, k, v = (floats(rng, n, *heads, d, element=element) for n, d in ((rows, 16), (columns, 16), (columns, 8)))
    target, source = rng.integers(rows - 5, size=edges), rng.integers(columns - 5, size=edges, dtype="i4")
    return q, k, v, target, source, floats(rng, edges, *heads, element=element)


@pytest.mark.parametrize(
    ("score", "heads", "dynamic"),
    [
        (dot, (), 0),
        (dot, (1,), 6),
        pytest.param(biased, (3,), 6, marks=pytest.mark.quick("sm_90")),
        (biased, (), 0),
    ],
)
def test_a_layer_is_one_step_after_its_format(kc, rng, score, heads, dynamic):
    given = inputs(rng, heads, columns=70)
    assert compared(kc, layer(score), *given, dynamic=dynamic, flags=["--check"]) == FUSED


def test_gat_stores_nothing_for_each_edge(kc, rng):
    assert set(compared(kc, layer(gat), *inputs(rng, (4,)), dynamic=6)) == {"elementwise", *FUSED}


def test_other_scores_are_stored_but_no_messages(kc, rng):
    steps = compared(kc, layer(gat_v2), *inputs(rng, (4,)))
    assert "sparse.spmm" in steps and "scatter_into" not in steps


def test_16_bits(kc, rng):
    assert compared(kc, layer(eps=0), *inputs(rng, (2,), element="f16"), bound=2e-2, flags=["--check"]) == FUSED


def test_no_edges_give_zeros(kc, rng):
    given = inputs(rng, edges=0)
    assert not kc.run(program(layer(), *given, dynamic=6), *given).any()


def test_the_bits_are_the_same_at_any_thread_count(kc, rng):
    given = inputs(rng, edges=5000)
    np.testing.assert_equal(*(kc.run(program(layer(), *given), *given, flags=["--threads", n]) for n in (1, 3)))


def test_nan_and_infinity_reach_the_same_nodes(kc, rng):
    given = inputs(rng, edges=150)
    given[0][3, 1], given[1][5, 0], given[2][7, 2], given[2][9, 0] = np.nan, np.nan, np.nan, np.inf
    assert compared(kc, layer(), *given) == FUSED


def test_a_node_whose_edges_are_all_masked_gets_zeros(kc, rng):
    *given, bias = inputs(rng)
    bias[given[3] == 4] = -np.inf
    got = kc.run(program(layer(biased), *given, bias), *given, bias)
    assert np.isfinite(got).all() and not got[4].any()


@pytest.mark.parametrize("dynamic", [0, 6])
def test_tensors_may_have_different_numbers_of_nodes(kc, rng, dynamic):
    def write(b, q, k, v, target, source, bias):
        return layer(lambda b, _, *rest: dot(b, q[:-3], *rest))(b, q, k, v, target, source, bias)

    q, k, v, *rest = inputs(rng)
    assert "sparse.attention" in compared(kc, write, q, k, v[:-2], *rest, dynamic=dynamic)
    rest[1][17] = len(v) - 1
    assert "edge 17 is out of range" in kc.refusal(program(write, q, k, v[:-2], *rest), q, k, v[:-2], *rest)


@pytest.mark.parametrize(("operand", "index"), [(3, 50), (3, -1), (3, 2**32), (4, 50), (4, -1)])
def test_a_bad_index_fails_the_call(kc, rng, operand, index):
    given = inputs(rng)
    given[operand][123] = index
    assert "edge 123 is out of range" in kc.refusal(program(layer(), *given), *given)


def test_the_indices_may_be_the_columns_of_one_tensor(kc, rng):
    def write(b, q, k, v, edges, bias):
        return layer()(b, q, k, v, edges[:, 0], edges[:, 1], bias)

    q, k, v, target, source, bias = inputs(rng)
    assert compared(kc, write, q, k, v, np.stack([target, source], 1), bias) == FUSED


def test_layers_share_one_format(kc, rng):
    def write(b, q, k, v, *rest):
        return layer()(b, q, k, layer()(b, q, k, v, *rest), *rest)

    assert compared(kc, write, *inputs(rng)) == [*FUSED, "sparse.attention"]


def swapped(b, q, k, target, source, bias):
    return dot(b, q, k, source, source, bias)


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "options", [{"eps": 1e-3}, {"start": 0}, {"summed_by": "source"}, {"returns_weights": True}, {"score": swapped}]
)
def test_a_near_miss_keeps_its_meaning(kc, rng, options):
    results = 2 if "returns_weights" in options else 1
    assert "sparse.attention" not in compared(kc, layer(**options), *inputs(rng), results=results)


@pytest.mark.only("cpu")
def test_f64_stays_as_it_is(kc, rng):
    assert "sparse.edge_format" not in compared(kc, layer(), *inputs(rng, element="f64"), bound=0)


def test_a_pattern_of_edges_serves_every_sparse_op(kc, rng):
    def write(b, q, k, v, target, source, bias):
        graph = b.edge_pattern(target, source, b.sizes(q)[0], b.sizes(k)[0])
        weights = b.softmax(b.with_values(graph, bias))
        return b.spmm(graph, v), b.values(b.sddmm(graph, q, k)), b.values(weights)

    q, k, v, target, source, bias = given = inputs(rng, columns=70)
    sums, scores, weights = kc.run(program(write, *given, dynamic=6), *given, results=3, flags=["--check"])
    counts = np.zeros((50, 70))
    np.add.at(counts, (target, source), 1)
    np.testing.assert_allclose(sums, counts @ v, atol=1e-5)
    np.testing.assert_allclose(scores, (q[target] * k[source]).sum(1), atol=1e-5)
    np.testing.assert_allclose(weights, np.exp(bias) / np.bincount(target, np.exp(bias))[target], atol=1e-6)


@pytest.mark.only("cpu")
def test_a_matrix_of_edges_is_no_result(kc, rng):
    given = inputs(rng)
    text = program(
        lambda b, q, k, v, target, source, _: b.sddmm(b.edge_pattern(target, source, 50, 50), q, k), *given
    )
    assert "return its values instead" in kc.refusal(text, *given)
