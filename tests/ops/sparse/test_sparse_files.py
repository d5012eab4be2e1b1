"""Sparse arguments from files, and sparse results to files."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import sparse_reference as ref
from runner import dynamic, normal, single_op
from sparse_reference import PATTERN

MATRIX = "!kc.sparse<?x?xf32>"
VALUES = single_op("kc.values", [MATRIX], [dynamic(1, "f32")])


def identity(kind):
    return f"func.func @main(%a: {kind}) -> {kind} {{ return %a : {kind} }}"


def test_entries_are_sorted_and_duplicates_added(kc):
    jumbled = scipy.sparse.coo_array(([1.0, 2, 4, 0, 8], ([2, 0, 2, 1, 0], [1, 3, 1, 0, 2])), shape=(3, 4))
    np.testing.assert_array_equal(kc.run(VALUES, jumbled), [8, 2, 5])


def test_dense_and_sparse_convert_into_each_other(kc, rng):
    dense = normal(rng, "f32", 6, 5, 2) * (rng.random((6, 5, 2)) < 0.4)
    np.testing.assert_array_equal(kc.run(VALUES, dense[..., 0]), dense[..., 0][dense[..., 0] != 0])
    np.testing.assert_array_equal(kc.run(identity("!kc.sparse<6x?x2xf32>"), dense), dense)


def test_a_pattern_can_be_returned(kc, rng):
    pattern = ref.uneven(rng)
    got = kc.run(identity(PATTERN), ref.with_values(pattern, np.full(pattern.nnz, -2.5)))
    np.testing.assert_array_equal(got, pattern.toarray())


@pytest.mark.parametrize("name", ["scores.npz", "scores.mtx"])
def test_a_sparse_result_is_saved_with_its_pattern(kc, rng, name):
    pattern, q, k = ref.uneven(rng), normal(rng, "f32", 70, 4), normal(rng, "f32", 45, 4)
    q[:9] = 0
    kc.call(single_op("kc.sddmm", [PATTERN, *[dynamic(2, "f32")] * 2], [MATRIX]), pattern, q, k, flags=["-o", name])
    read = scipy.sparse.load_npz if name.endswith("npz") else scipy.io.mmread
    got = scipy.sparse.csr_array(read(kc.folder / name))
    np.testing.assert_array_equal(got.indptr, pattern.indptr)
    np.testing.assert_array_equal(got.indices, pattern.indices)
    assert ref.error(got.data, ref.sddmm(pattern, q, k)) < ref.TOLERANCE["f32"]


def test_a_result_with_heads_is_saved_and_read_back(kc, rng):
    dense = normal(rng, "f32", 6, 5, 2) * (rng.random((6, 5, 1)) < 0.4)
    program = identity("!kc.sparse<?x?x?xf32>")
    kc.call(program, dense, flags=["-o", "saved.npz"])
    np.testing.assert_array_equal(kc.run(program, kc.folder / "saved.npz"), dense)


def test_a_bundle_with_two_patterns(kc, rng):
    program = f"""!x = tensor<?x?xf32>
    func.func @main(%a: {MATRIX}, %b: {MATRIX}, %x: !x) -> !x {{
      %y = kc.spmm %b, %x : ({MATRIX}, !x) -> !x
      %z = kc.spmm %a, %y : ({MATRIX}, !x) -> !x
      return %z : !x
    }}"""
    a, b, x = ref.uneven(rng, 20, 70), ref.uneven(rng), normal(rng, "f32", 45, 3)
    kc.run(program, a, b, x)
    kc.command("compile", "model.ir", "--arch", kc.report["architecture"], "-o", "model.kcb")
    got = kc.run(kc.folder / "model.kcb", a, b, x)
    assert ref.error(got, a @ (b @ x)) < ref.TOLERANCE["f32"]


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    "offsets,columns,place",
    [([0, 1, 3], [0, 1, 7], "the entry at [1, 7] is outside"), ([0, 3, 2, 3], [0, 1, 2], "indptr[2] is 2,")],
)
def test_a_bad_file_is_refused_with_the_place(kc, offsets, columns, place):
    shape = (len(offsets) - 1, 3)
    np.savez(kc.folder / "bad.npz", format=b"csr", shape=shape, indptr=offsets, indices=columns, data=np.ones(3))
    assert place in kc.refusal(VALUES, kc.folder / "bad.npz")
