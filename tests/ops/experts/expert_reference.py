"""Routing and grouped products in NumPy, and the programs that their tests share."""

import numpy as np
import scipy.special
from runner import dynamic, single_op

OFFSETS, PICKS = dynamic(1, "i32"), dynamic(2, "i32")


def best(values, count):
    return np.argsort(-values, axis=1, kind="stable")[:, :count]


def softmax_routing(logits, top_k):
    experts = best(logits, top_k)
    return scipy.special.softmax(np.take_along_axis(logits, experts, 1), 1), experts


def sigmoid_routing(logits, bias, top_k, groups=1, top_groups=1, scale=1.0):
    scores = scipy.special.expit(logits)
    ranks = scores + bias
    of_groups = np.sort(ranks.reshape(len(ranks), groups, -1), axis=2)[..., -2:].sum(axis=2)
    group_of = np.arange(ranks.shape[1]) // (ranks.shape[1] // groups)
    allowed = (group_of[:, None] == best(of_groups, top_groups)[:, None, :]).any(axis=2)
    experts = best(np.where(allowed, ranks, -np.inf), top_k)
    chosen = np.take_along_axis(scores, experts, 1)
    return scale * chosen / chosen.sum(axis=1, keepdims=True), experts


def offsets_of(sizes):
    return np.cumsum([0, *sizes])


def grouped_product(rows, w, offsets, bias=None):
    """`w` is [groups, k, n]."""
    product = np.zeros((len(rows), w.shape[2]))
    for group, part in enumerate(map(slice, offsets[:-1], offsets[1:])):
        product[part] = rows[part] @ w[group] + (0 if bias is None else bias[group])
    return product


def grouped_program(element, attributes="", with_bias=False, result="f32"):
    operands = [dynamic(2, element), dynamic(3, element), OFFSETS] + [dynamic(2, element)] * with_bias
    return single_op("kc.grouped_gemm", operands, [dynamic(2, result)], attributes)


def gated_program(element):
    """A gated unit and the product after it. Weights are [groups, n, k]."""
    rows, w, sums = dynamic(2, element), dynamic(3, element), dynamic(2, "f32")
    narrowing = "tensor.cast" if element == "f32" else "arith.truncf"
    return f"""func.func @main(%x: {rows}, %w1: {w}, %b1: {rows}, %w2: {w}, %b2: {rows}, %w3: {w},
                               %at: {OFFSETS}) -> {sums} {{
      %gate = kc.grouped_gemm %x, %w1, %at, %b1 {{trans_b}} : ({rows}, {w}, {OFFSETS}, {rows}) -> {sums}
      %up = kc.grouped_gemm %x, %w2, %at, %b2 {{trans_b}} : ({rows}, {w}, {OFFSETS}, {rows}) -> {sums}
      %opened = math.absf %gate : {sums}
      %product = arith.mulf %opened, %up : {sums}
      %hidden = {narrowing} %product : {sums} to {rows}
      %y = kc.grouped_gemm %hidden, %w3, %at {{trans_b}} : ({rows}, {w}, {OFFSETS}) -> {sums}
      return %y : {sums}
    }}"""


def gated_layer(x, w1, b1, w2, b2, w3, offsets):
    gate, up = (grouped_product(x, w.mT, offsets, bias) for w, bias in ((w1, b1), (w2, b2)))
    return grouped_product(np.abs(gate) * up, w3.mT, offsets)
