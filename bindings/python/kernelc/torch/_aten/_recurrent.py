"""The LSTM layer that PyTorch keeps whole on the CPU. Its other recurrent layers arrive as products."""

from collections.abc import Sequence
from typing import Any

from kernelc import ir
from kernelc.torch._aten._lowering import Call, Int, Tensor, Unsupported, aten, element, lowers
from kernelc.torch._aten._operands import filled, operand, shaped, working_type

_LSTM = 2


@lowers(aten.mkldnn_rnn_layer.default)
def lstm_layer(
    g: Call,
    x: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor,
    hidden_bias: Tensor,
    first_hidden: Tensor,
    first_cell: Tensor,
    reverse: bool,
    batch_sizes: Sequence[Int],
    mode: int,
    width: int,
    layers: int,
    has_biases: bool,
    *_: Any,
) -> list[ir.Value | None]:
    """x is [steps, batch, features]. Its part of every step's gates is one product, ahead of the loop."""
    if mode != _LSTM or batch_sizes or g.is_used(3):
        raise Unsupported("kernelc has only the forward pass of an LSTM, on sequences of one length")
    b, wide, (steps, batch, _features) = g.b, working_type(x.dtype), x.shape
    from_x = b.gemm(x.value, input_weight.value, trans_b=True, element=element(wide))
    if has_biases:
        from_x = from_x + (operand(g, input_bias, wide) + operand(g, hidden_bias, wide))
    last = g.size(steps - 1)

    def step(count: ir.Value, state: tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
        outputs, hidden, cell = state
        at = last - count if reverse else count
        gates = b.gemm(hidden, hidden_weight.value, from_x[at], trans_b=True)
        let_in, kept, new, let_out = (gates[:, gate * width : (gate + 1) * width] for gate in range(4))
        cell = cell / (1 + b.exp(-kept)) + b.tanh(new) / (1 + b.exp(-let_in))
        hidden = (b.tanh(cell) / (1 + b.exp(-let_out))).astype(x.dtype)
        return b.update(outputs, at, hidden), hidden, cell

    start: tuple[ir.Value, ...] = (
        filled(g, g.result[0].shape, 0, x.dtype),
        shaped(g, operand(g, first_hidden, x.dtype), [batch, width]),
        shaped(g, operand(g, first_cell, wide), [batch, width]),
    )
    results = b.for_loop(g.size(steps), step, start)
    return [*(shaped(g, value, fake.shape) for value, fake in zip(results, g.result, strict=False)), None]
