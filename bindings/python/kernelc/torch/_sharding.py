"""Turns the labels of an op's axes into DTensor's strategies for it.

`register_sharding` won't do. It leaves strings out of the cache's key, so an exact product would get the strategy
of a plain one. And it sees one axis of a mesh at a time, so it can't tell how large a shard ends up.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor._op_schema import OpSchema, OpStrategy, RuntimeSchemaInfo
from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy


@dataclass
class Axes:
    """A letter for each axis of an op's tensors, as in einsum, or a dot for one that is never split.

    `splits` has the letters that ranks may share out, each with the size of a block that must stay on one rank,
    in the first operand that has the letter. A result that lacks a split letter is a partial sum, and so must the
    operands in `addends` be.
    """

    operands: Mapping[str, str]
    results: Sequence[str]
    splits: Mapping[str, int]
    addends: Sequence[str] = ()


def _placements(axes: Axes, operands: Sequence[str], letter: str) -> list[Any]:
    """Of the results and then the operands, on one axis of the mesh."""
    is_summed = letter not in axes.results[0]

    def place(letters: str, is_addend: bool) -> Any:
        return (
            Shard(letters.index(letter))
            if letter in letters
            else Partial()
            if is_summed and is_addend
            else Replicate()
        )

    results = [place(letters, True) for letters in axes.results]
    return results + [place(axes.operands[name], name in axes.addends) for name in operands]


def _keeps_blocks(axes: Axes, specs: Mapping[str, Any], strategy: Any) -> bool:
    for letter, block in axes.splits.items():
        sizes, shards = [], 1
        for (name, spec), wanted in zip(specs.items(), strategy.input_specs, strict=True):
            if (axis := axes.operands[name].find(letter)) >= 0:
                sizes.append(spec.shape[axis])
                shards = math.prod(
                    spec.mesh.size(dim) for dim, each in enumerate(wanted.placements) if each.is_shard(axis)
                )
        # Axes of one size are cut alike. Others, such as q's and k's heads, line up only if they are cut evenly.
        may_be_uneven = block == 1 and all(size == sizes[0] for size in sizes)
        if (
            shards > 1
            and not may_be_uneven
            and (sizes[0] % (block * shards) or any(size % shards for size in sizes))
        ):
            return False
    return True


def sharding_rule(name: str) -> Callable[[Callable[..., Axes]], None]:
    """Registers a function that takes the op's arguments by name. Of a tensor, it may read the shape and type."""
    op = getattr(torch.ops.kernelc, name).default

    def register(rule: Callable[..., Axes]) -> None:
        def strategies(schema: OpSchema) -> OpStrategy:
            given = dict(
                zip((argument.name for argument in op._schema.arguments), schema.args_schema, strict=False)
            )
            specs = {
                key: value.strategies[0].output_spec
                for key, value in given.items()
                if isinstance(value, OpStrategy)
            }
            axes, operands = rule(**given | specs), list(specs)
            choices = [[Replicate()] * (len(axes.results) + len(operands))]
            choices += [_placements(axes, operands, letter) for letter in axes.splits]
            every = expand_to_full_mesh_op_strategy(
                schema.get_mesh_from_args(), schema, choices, input_index=len(axes.results)
            )
            return OpStrategy([each for each in every.strategies if _keeps_blocks(axes, specs, each)])

        propagator = DTensor._op_dispatcher.sharding_propagator
        propagator.register_op_strategy(op, strategies, RuntimeSchemaInfo(static_argnum=0))

    return register
