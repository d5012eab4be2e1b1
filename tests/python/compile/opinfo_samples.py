"""Runs one of PyTorch's OpInfo samples through kernelc, and judges the results against eager PyTorch's.

Dynamo would take most of a second for each, so this traces as AOTAutograd does and calls the graph compiler itself.
"""

import warnings
from dataclasses import dataclass

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from kernelc.torch._aten._decompositions import table
from kernelc.torch._aten._lowering import lowering_of
from kernelc.torch._compile import Options, compile_graph
from kernelc.torch._compile._nodes import is_op, is_view, is_write_back, tensors_of

# The error allowed, as a share of a result's largest magnitude plus the element's own.
BOUNDS = {torch.float64: 1e-13, torch.float32: 2e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
BOUNDS |= {torch.complex128: BOUNDS[torch.float64], torch.complex64: BOUNDS[torch.float32]}
# PyTorch doesn't say which of several equal elements these name.
ANY_OF_EQUALS = {"sort", "topk", "kthvalue", "argsort"}
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}


@dataclass
class Outcome:
    # "right", "refused" for these arguments, "lacking" an op, or "untraced" by PyTorch itself.
    verdict: str
    reason: str = ""
    overloads: frozenset = frozenset()


class Case:
    """A sample as a function from its tensors to the tensors among its results."""

    def __init__(self, info, sample):
        self.info, self.sample = info, sample
        self._leaves, self._spec = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in self._leaves]
        first, arguments, keywords = pytree.tree_unflatten(leaves, self._spec)
        results = pytree.tree_leaves(self.info.op(first, *arguments, **keywords))
        return [each for each in results if isinstance(each, torch.Tensor)]

    def in_double(self):
        """The results without the rounding errors of a narrower type, if PyTorch can work them out."""
        try:
            return self(*(each.double() if each.is_floating_point() else each for each in self.tensors))
        except RuntimeError:
            return None

    def traced_strides(self):
        """Those that Dynamo expects. For a few ops they are not eager PyTorch's."""
        with FakeTensorMode(allow_non_fake_inputs=True) as mode, enable_python_dispatcher():
            return [strides(each) for each in self(*map(mode.from_tensor, self.tensors))]


def strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


def traced(case, dynamic):
    """Also gives the places of the results that are views. Each is returned again, as a copy that kernelc makes."""
    functional = dispatch_functionalize(case, propagate_input_mutations=True)
    trace = make_fx(functional, table(), "symbolic" if dynamic else "fake", _allow_non_fake_inputs=True)
    with enable_python_dispatcher():
        module = trace(*case.tensors)
    output = module.graph.output_node()
    results = list(output.args[0])
    views = [place for place, node in enumerate(results) if is_view(node)]
    for place in views:
        with module.graph.inserting_before(output):
            results.append(module.graph.call_function(torch.ops.aten.clone.default, (results[place],)))
        results[-1].meta["val"] = results[place].meta["val"].clone()
    output.args = (results,)
    return module, views


def errors(got, want):
    """For each element. It is 0 where both have the same NaN or infinity."""
    wide = torch.complex128 if got.is_complex() or want.is_complex() else torch.float64
    got, want = got.to(wide), want.to(wide)
    is_same = (got == want) | (got.isnan() & want.isnan())
    return torch.where(is_same, 0, (got - want).abs().nan_to_num(torch.inf, torch.inf))


def check_values(case, place, got, want):
    if case.info.name in UNINITIALISED or got.numel() == 0:
        return
    if got.dtype not in BOUNDS:
        assert torch.equal(got, want), f"result {place} is {got}, not {want}"
        return
    magnitudes = want.abs().double().nan_to_num(0, 0)
    allowed = BOUNDS[got.dtype] * (magnitudes + magnitudes.max())
    is_wrong = errors(got, want) > allowed
    # Where a result has lost digits to cancellation, it need only be about as near the true one as PyTorch's.
    if is_wrong.any() and (true := case.in_double()) and true[place].shape == want.shape:
        theirs = errors(want, true[place]).nan_to_num(0, 0).max()
        is_wrong &= errors(got, true[place]) > allowed + 2 * theirs
    assert not is_wrong.any(), f"result {place} has {got[is_wrong][:4].tolist()}, not {want[is_wrong][:4].tolist()}"


def with_pytorchs_ties(case, got, want):
    """Other indices of the same values are as good as PyTorch's. So is any order, if none is promised."""
    x, options = case.sample.input, case.sample.kwargs
    arguments = list(case.sample.args)[case.info.name in ("topk", "kthvalue") :]
    if case.info.name not in ANY_OF_EQUALS or x.dim() == 0 or options.get("stable") or got[-1].numel() == 0:
        return got
    dim = options.get("dim", arguments[0] if arguments else -1)
    ours, theirs = (each if each.dim() == x.dim() else each.unsqueeze(dim) for each in (got[-1], want[-1]))
    assert ours.sort(dim).values.diff(dim=dim).all(), "an index is repeated"
    named, wanted = x.gather(dim, ours), x.gather(dim, theirs)
    assert len(got) == 1 or not errors(named.view(got[0].shape), got[0]).any(), "the indices name other values"
    if case.info.name == "topk" and arguments[2:] == [False]:
        named, wanted = named.sort(dim).values, wanted.sort(dim).values
    assert not errors(named, wanted).any(), f"the indices name {named}, not {wanted}"
    return want


def check(case, got, want, views):
    assert len(got) == len(want) + len(views)
    for place, (ours, theirs) in enumerate(zip(got, want, strict=False)):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"result {place} is {ours}, not {theirs}"
        if strides(ours) != strides(theirs):
            is_expected = strides(ours) == case.traced_strides()[place]
            assert is_expected, f"result {place} has strides {ours.stride()}, not {theirs.stride()}"
    results = [*with_pytorchs_ties(case, got[: len(want)], want), *got[len(want) :]]
    for place, ours in zip([*range(len(want)), *views], results, strict=True):
        check_values(case, place, ours, want[place])


def run(info, sample, backend=None, dynamic=False):
    """Raises if a result is wrong, or if kernelc fails in any way but by refusing an op."""
    case = Case(info, sample)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            module, views = traced(case, dynamic)
        except Exception as error:
            return Outcome("untraced", f"{type(error).__name__}: {error}")
        ops = {
            node.target
            for node in module.graph.nodes
            if is_op(node) and tensors_of(node) and not is_write_back(node)
        }
        lacking = {op for op in ops if not lowering_of(op)}
        if lacking or not ops:
            return Outcome("lacking", " ".join(sorted(map(str, lacking))))
        compiled = compile_graph(module, Options(backend=backend))
        if refusals := [str(each.message) for each in caught if "so PyTorch runs it" in str(each.message)]:
            return Outcome("refused", refusals[0])
        # Some ops update an operand, such as a running mean.
        is_written = any(map(is_write_back, module.graph.nodes))
        ours, theirs = ([x.clone() if is_written else x for x in case.tensors] for _ in range(2))
        check(case, compiled(*ours), case(*theirs), views)
        for place, pair in enumerate(zip(ours, theirs, strict=True) if is_written else ()):
            check_values(case, place, *pair)
    return Outcome("right", overloads=frozenset(ops))
