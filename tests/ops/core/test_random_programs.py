"""Seeded random programs over the core ops agree with NumPy.

KERNELC_RANDOM_SEEDS=FIRST:END runs that range of seeds in place of the usual ones.
"""

import os

import numpy as np
import pytest
from exact_numpy import same_bits
from gpu import BACKEND, SIMULATED
from random_programs import RandomProgram

import kernelc

ARCHITECTURES = ("sm_80", "sm_89", "sm_90", "sm_100")


def seeds():
    if chosen := os.environ.get("KERNELC_RANDOM_SEEDS"):
        return range(*map(int, chosen.split(":")))
    if BACKEND == "cpu":
        return range(500)
    # The four plugins share these kernels, so each has quick seeds of its own.
    quick = [pytest.param(seed, marks=pytest.mark.quick(ARCHITECTURES[seed % 4])) for seed in range(12)]
    # A run on a real GPU has little time.
    return [*quick, *range(12, 60)] if SIMULATED else quick


class Argument:
    """An array in the backend's memory, as a view of a larger one with its axes in any order and direction."""

    def __init__(self, array, rng):
        is_plain = rng.random() < 0.4
        self.order = np.arange(array.ndim) if is_plain else rng.permutation(array.ndim)
        self.steps = [1 if is_plain else rng.choice([1, 1, 2, -1, 3]) for _ in self.order]
        self.margin = 0 if is_plain else 1
        spans = [
            array.shape[axis] * abs(step) + self.margin for axis, step in zip(self.order, self.steps, strict=True)
        ]
        self.before = np.ones(spans, array.dtype)
        self.view_of(self.before)[...] = array
        self.shape, self.dtype = array.shape, array.dtype
        self.whole = self.before.copy() if BACKEND == "cpu" else kernelc.to_device(self.before, BACKEND)

    def view_of(self, whole):
        inner = whole[(*[slice(self.margin, None)] * whole.ndim, ...)]
        return inner[(*(slice(None, None, step) for step in self.steps), ...)].transpose(np.argsort(self.order))

    def passed(self):
        return self.view_of(self.whole) if BACKEND == "cpu" else self

    def __dlpack_device__(self):
        return self.whole.__dlpack_device__()

    def __dlpack__(self, **options):
        address, element, _, _ = kernelc._native.layout_of(self.whole.__dlpack__())
        view = self.view_of(self.before)
        start = address + (view.ctypes.data - self.before.ctypes.data if view.size else 0)
        strides = [stride // view.itemsize for stride in view.strides]
        return kernelc._native.wrap(
            self, start, self.__dlpack_device__(), element, view.shape, strides, False, False
        )


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.numpy()


def assert_matches(what, got, want, bound=None):
    assert got.shape == want.shape, f"{what} has the shape {got.shape}, not {want.shape}"
    assert bound is not None or got.dtype == want.dtype, f"{what} is {got.dtype}, not {want.dtype}"
    wrong = ~same_bits(got, want) if bound is None else ~(abs(got - want) <= bound)
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        raise AssertionError(
            f"{what} is wrong in {wrong.sum()} of {wrong.size} places: {place} is {got[place]}, not {want[place]}"
        )


def check(program, rng):
    function = program.b.compile(backend=BACKEND)
    arguments = {x: Argument(x.array, rng) for x in program.arguments if x.value.type.kind == "tensor"}
    outputs = function(*(arguments[x].passed() if x in arguments else int(x.array) for x in program.arguments))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for position, (output, result) in enumerate(zip(outputs, program.results, strict=True)):
        if result.alias:
            argument = arguments[result.alias]
            argument.view_of(argument.before)[...] = result.node.array
        else:
            assert_matches(f"result {position}", on_host(output), result.node.array, result.bound)
    for x, argument in arguments.items():
        assert_matches(f"the memory of {x.value.name}", on_host(argument.whole), argument.before)


@pytest.mark.parametrize("seed", seeds())
def test_a_random_program_agrees_with_numpy(seed):
    program = RandomProgram(seed, length=2 + seed % 9)
    try:
        check(program, np.random.default_rng(seed))
    except (AssertionError, kernelc.Error) as error:
        given = ", ".join(
            f"{x.value.name}: {x.shape if x.value.type.kind == 'tensor' else x.array}" for x in program.arguments
        )
        message = f"{error}\n\nKERNELC_RANDOM_SEEDS={seed}:{seed + 1} on {BACKEND}, with {given}\n\n{program.b}"
        raise pytest.fail.Exception(message, pytrace=False) from None
