"""Inputs as NumPy, SciPy and safetensors write them, and the ways of naming one."""

import bz2
import gzip
import io
import json
import os
import pickle
import resource
import struct
import tarfile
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


@pytest.mark.parametrize("suffix", ["npy", "safetensors", "npz"])
@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E5M2", ml_dtypes.float8_e5m2),
        ("f8E8M0FNU", ml_dtypes.float8_e8m0fnu),
    ],
)
def test_unsigned_bytes_are_the_bits_of_an_8_bit_float(kernelc, element, dtype, suffix):
    codes = np.arange(256, dtype=np.uint8).reshape(16, 16)
    np.save("x.npy", codes)
    safetensors.numpy.save_file({"x": codes}, "x.safetensors")
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(codes))
    assert_array_equal(kernelc.read(f"x.{suffix}", f"tensor<?x?x{element}>"), codes.view(dtype).astype(np.float32))


def test_other_integers_are_values_for_fp8(kernelc):
    np.save("x.npy", np.array([56, -2], np.int8))
    assert_array_equal(kernelc.read("x.npy", "tensor<?xf8E4M3FN>"), [56, -2])


def test_an_integer_is_never_rounded(kernelc):
    assert kernelc.read("9007199254740993.0", "tensor<i64>").item() == 2**53 + 1
    assert kernelc.read("9.223372036854775807e18", "tensor<i64>").item() == 2**63 - 1
    for word in ("-9223372036854775809", "1.00000000000000000001", "1e-400"):
        assert "i64 cannot hold" in kernelc.refusal("run", kernelc.identity("tensor<i64>"), f"x={word}")
    np.save("x.npy", np.array([2**53 + 1, -1234567]))
    summary = kernelc("run", kernelc.identity("tensor<?xi64>"), "x.npy").stdout
    assert "min -1234567, max 9007199254740993," in summary
    assert summary.split()[-2:] == ["9007199254740993", "-1234567"]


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


def test_gzip_of_one_member_or_of_several(kernelc):
    matrix = np.random.default_rng(0).standard_normal((300, 100))
    scipy.io.mmwrite(file := io.BytesIO(), scipy.sparse.coo_array(matrix))
    text = file.getvalue()
    for parts in ([text], [text[:1001], text[1001:], b""]):
        Path("a.mtx.gz").write_bytes(b"".join(gzip.compress(part, 1) for part in parts))
        assert_array_equal(kernelc.read("a.mtx.gz"), matrix)


def test_a_gzip_bomb_is_refused(kernelc):
    Path("a.mtx.gz").write_bytes(gzip.compress(b" " * 2**20) * 300)
    assert "a.mtx.gz: it expands past 256.0 MiB" in kernelc.refusal("run", kernelc.identity(), "a.mtx.gz")


def test_a_sharded_checkpoint(kernelc):
    Path("model").mkdir()
    safetensors.numpy.save_file({"a": SAMPLE}, "model/1.safetensors")
    safetensors.numpy.save_file({"b": SAMPLE.T.copy()}, "model/2.safetensors")
    shards = {"a": "1.safetensors", "b": "2.safetensors", "lost": "3.safetensors", "moved": "1.safetensors"}
    # A download cache keeps each file elsewhere, behind a link.
    Path("blob").write_text(json.dumps({"metadata": {"total_size": 384}, "weight_map": shards}, indent=2))
    index = Path("model/model.safetensors.index.json")
    index.symlink_to("../blob")
    assert_array_equal(kernelc.result(kernelc.gemm(), "--inputs", index), SAMPLE @ SAMPLE.T)
    assert_array_equal(kernelc.read(f"{index}:b"), SAMPLE.T)
    assert "shard model/3.safetensors: cannot read: No such" in kernelc.refusal("run", "same.ir", f"{index}:lost")
    assert "holds no such tensor" in kernelc.refusal("run", "same.ir", f"{index}:moved")


@pytest.mark.parametrize("kind", ["tensor<?x?xf64>", "tensor<?x?xf32>", "!kc.sparse<?x?xf64>"])
def test_an_unaligned_tensor(kernelc, kind):
    header = json.dumps({"x": {"dtype": "F64", "shape": SAMPLE.shape, "data_offsets": [0, SAMPLE.nbytes]}}).encode()
    header += b" " * ((3 - len(header)) % 8)
    Path("x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + SAMPLE.tobytes())
    assert_array_equal(kernelc.read("x.safetensors", kind), SAMPLE)


@pytest.mark.parametrize("words", ["same.ir w.pt", "same.ir w.pt:x", "same.ir --inputs w.pt", "w.pt 1"])
def test_a_pytorch_file_is_named_as_such(kernelc, words):
    with zipfile.ZipFile("w.pt", "w") as archive:
        archive.writestr("w/data.pkl", pickle.dumps({}))
        archive.writestr("w/data/0", SAMPLE.tobytes())
    kernelc.identity()
    message = kernelc.refusal("run", *words.split())
    assert "w.pt: it is a PyTorch file (.pt" in message
    assert "safetensors.torch.save_file" in message


def test_a_pipe(kernelc):
    text = "%%MatrixMarket matrix array real general\n30000 1\n" + "0.5\n" * 30000
    assert kernelc.result(kernelc.identity(), "/dev/stdin", input=text).sum() == 15000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(gzip.compress(b"1"), mtime=0), "gzip twice"),
        (gzip.compress(b"%%MatrixMarket matrix array real general\n1 1\n5", mtime=0)[:-1], "cut short"),
        (gzip.compress(b"1", mtime=0)[:-8] + bytes(8), "damaged"),
        (gzip.compress(tarfile.TarInfo("a.mtx").tobuf(), mtime=0), "tar archive"),
        (bz2.compress(b"1"), "bzip2"),
        (pickle.dumps([1.0]), "pickle"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch"),
        (b'{"hidden_size": 768}', "weight_map"),
        (b'{"weight_map": {"x": 1}}', "damaged"),
        (b'{"weight_map": {"x": "../x.safetensors"}}', "folder"),
        ("%%".encode("utf-16"), "UTF-16"),
        (b"1,2\n3,4\n", "not a .npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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
