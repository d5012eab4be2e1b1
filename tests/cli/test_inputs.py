"""Inputs as NumPy, SciPy and safetensors write them, and the ways of naming one."""

import gzip
import os
import resource
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

SAMPLE = np.array([[1.0, 0, 3, 0, 0, 1], [0, 5, 6, 0, 5, 0], [0, 0, 0, 0, 0, 0], [7, 0, 0, 1, 0, 7]])


@pytest.mark.parametrize("dtype", ["?", "u1", ">u2", "u4", ">u8", ">i2", "i8", ">f2", ">f4", "g"])
def test_npy_of_any_real_type_in_fortran_order(kernelc, dtype):
    stored = np.asfortranarray(SAMPLE.astype(dtype))
    np.save("x.npy", stored)
    assert_array_equal(kernelc.read("x.npy"), stored)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions_and_higher_ranks(kernelc, version):
    stored = np.asfortranarray(np.arange(19.0 * 3 * 2 * 21).reshape(19, 3, 2, 21))
    with Path("no extension").open("wb") as file:
        np.lib.format.write_array(file, stored, version)
    assert_array_equal(kernelc.read("no extension", "tensor<?x?x?x?xf64>"), stored)


@pytest.mark.parametrize(
    ("dtype", "cause"),
    [
        (complex, "complex"),
        (object, "objects"),
        ([("shape", "f8")], "structured"),
        ("U3", "strings"),
        (ml_dtypes.bfloat16, ".safetensors"),
    ],
)
def test_npy_of_other_types_is_refused_by_name(kernelc, dtype, cause):
    np.save("x.npy", np.zeros((2, 2), dtype))
    assert cause in kernelc.refusal("run", kernelc.identity(), "x.npy")


def test_deflated_zip64(kernelc, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez_compressed("x.npz", größe=SAMPLE, other=np.eye(2))
    assert b"PK\x06\x06" in Path("x.npz").read_bytes()
    assert_array_equal(kernelc.read("x.npz:größe"), SAMPLE)
    assert "größe, other" in kernelc.refusal("run", kernelc.identity(), "x.npz:absent")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("stored", [SAMPLE.astype("f4"), SAMPLE.T.astype(bool), np.zeros((2, 3), "i2")])
def test_scipy_layouts(kernelc, layout, stored):
    matrix = scipy.sparse.csr_matrix(stored)
    blocks = layout == "bsr" and stored.size == SAMPLE.size
    scipy.sparse.save_npz("x.npz", matrix.tobsr((2, 2)) if blocks else matrix.asformat(layout))
    assert_array_equal(kernelc.read("x.npz"), stored)


@pytest.mark.parametrize("shape", [(7, 40), (5000, 3)])
def test_jumbled_entries_with_duplicates(kernelc, shape):
    rng = np.random.default_rng(1)
    positions = tuple(rng.integers(0, size, 900) for size in shape)
    matrix = scipy.sparse.coo_array((rng.standard_normal(900), positions), shape)
    scipy.sparse.save_npz("x.npz", matrix)
    assert_array_equal(kernelc.read("x.npz"), matrix.toarray())


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_scipy_vectors(kernelc, layout):
    scipy.sparse.save_npz("x.npz", scipy.sparse.coo_array(SAMPLE[0]).asformat(layout))
    assert_array_equal(kernelc.read("x.npz", "tensor<?xf64>"), SAMPLE[0])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [({"indices": [0, 2]}, "outside"), ({"indptr": [0, 3, 2]}, "indptr"), ({"data": [1.0]}, "differ in length")],
)
def test_damaged_scipy_indices(kernelc, damage, cause):
    whole = {"format": "csr", "shape": [2, 2], "data": [1.0, 2.0], "indices": [0, 1], "indptr": [0, 1, 2]}
    np.savez("x.npz", **{**whole, **damage})
    assert cause in kernelc.refusal("run", kernelc.identity(), "x.npz")


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f32", np.float32),
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E5M2", ml_dtypes.float8_e5m2),
    ],
)
def test_narrowing_agrees_with_ml_dtypes(kernelc, element, dtype):
    rng = np.random.default_rng(0)
    values = np.ldexp(rng.standard_normal(4000), rng.integers(-26, 6, 4000)).astype(np.float32)
    np.save("x.npy", values)
    assert_array_equal(kernelc.read("x.npy", f"tensor<?x{element}>"), values.astype(dtype).astype(np.float32))


def test_bf16_widens_and_fp8_does_not(kernelc):
    tensors = {"wide": SAMPLE.astype(ml_dtypes.bfloat16), "narrow": SAMPLE.astype(ml_dtypes.float8_e4m3fn)}
    safetensors.numpy.save_file(tensors, "w.safetensors")
    assert_array_equal(kernelc.read("w.safetensors:wide"), SAMPLE)
    assert_array_equal(kernelc.read("w.safetensors:narrow", "tensor<?x?xf8E4M3FN>"), SAMPLE)
    assert "scales" in kernelc.refusal("run", kernelc.identity(), "w.safetensors:narrow")


def test_numbers(kernelc):
    assert kernelc.read("-1.5e3", "tensor<f64>") == -1500
    assert kernelc.read("x=-inf", "tensor<f32>") == -np.inf
    assert kernelc.read("9007199254740993", "tensor<i64>").item() == 2**53 + 1
    assert kernelc.read("true", "tensor<i1>").item() is True
    assert "i32 cannot hold the value 2.5" in kernelc.refusal("run", kernelc.identity("tensor<i32>"), "2.5")


def test_random_is_normal_repeatable_and_differs_between_arguments(kernelc):
    first = kernelc.read("random:200x300")
    assert first.shape == (200, 300)
    assert abs(first.mean()) < 0.02
    assert abs(first.std() - 1) < 0.02
    assert_array_equal(kernelc.read("random:200x300"), first)
    np.save("eye.npy", np.eye(200))
    assert not np.allclose(kernelc.result(kernelc.gemm(), "eye.npy", "random:200x300"), first)
    assert "random:2048x2048" in kernelc.refusal("run", kernelc.identity(), "random:2,2", status=2)


@pytest.mark.parametrize("name", ["x=1.npz", "lr=0.1 at 12:30.npz"])
def test_file_names_with_equals_signs_and_colons(kernelc, name):
    np.savez(name, **{"a:b=c": SAMPLE})
    for word in (name, f"{name}:a:b=c", f"x={name}:a:b=c"):
        assert_array_equal(kernelc.read(word), SAMPLE)


def test_matching_inputs_to_arguments(kernelc):
    model = kernelc.gemm()
    np.save("left.npy", SAMPLE)
    np.savez("all.npz", a=-SAMPLE, b=SAMPLE.T, unused=np.array([1j]))
    np.savez("again.npz", b=SAMPLE.T)
    assert_array_equal(kernelc.result(model, "b=again.npz", "left.npy"), SAMPLE @ SAMPLE.T)
    assert_array_equal(kernelc.result(model, "--inputs", "all.npz", "left.npy"), SAMPLE @ SAMPLE.T)
    assert "no input is given for 'b'" in kernelc.refusal("run", model, "left.npy")
    assert "one too many" in kernelc.refusal("run", model, 1, 2, 3)
    assert "no argument named 'c'" in kernelc.refusal("run", model, "c=left.npy")
    assert "twice" in kernelc.refusal("run", model, "a=1", "a=2", status=2)
    assert "both all.npz and again.npz" in kernelc.refusal(
        "run", model, "--inputs", "all.npz", "--inputs", "again.npz"
    )


def test_a_pipe(kernelc):
    text = "%%MatrixMarket matrix array real general\n30000 1\n" + "0.5\n" * 30000
    assert kernelc.result(kernelc.identity(), "/dev/stdin", input=text).sum() == 15000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b"1"), "gzip"),
        ("%%".encode("utf-16"), "UTF-16"),
        (b"1,2\n3,4\n", "not a .npy"),
    ],
)
def test_what_is_not_an_input(kernelc, content, cause):
    Path("x.dat").write_bytes(content)
    message = kernelc.refusal("run", kernelc.identity(), "x.dat")
    assert "x.dat" in message
    assert cause in message


@pytest.mark.unsanitized
def test_too_little_memory(kernelc):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))

    message = kernelc.refusal("run", kernelc.identity(), "random:20000x20000", "--threads", 1, preexec_fn=limit)
    assert "not enough memory for a dense 20000x20000xf64: it takes 3.0 GiB" in message
    message = kernelc.refusal("run", kernelc.gemm(), "random:9000000x0", "random:0x9000000")
    assert "'c' (9000000x9000000xf64): it takes 589.4 TiB" in message


def test_published_matrices_read_as_scipy_reads_them(kernelc):
    paths = sorted(Path(os.environ.get("KERNELC_SHARED_DIR", "absent")).glob("data/matrices/*_bus.mtx"))
    if not paths:
        pytest.skip("KERNELC_SHARED_DIR does not name a folder with data/matrices")
    for path in paths:
        assert_array_equal(kernelc.read(path), scipy.io.mmread(path, spmatrix=False).toarray())
