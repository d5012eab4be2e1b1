"""No output replaces an input, and a checkpoint keeps what else it holds."""

import gzip
import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from numpy.testing import assert_array_equal

T = "tensor<?x?xf64>"
X = np.array([[1.0, 2], [3, 4]])


@pytest.fixture
def files(kernelc):
    Path("twice.ir").write_text(f"""func.func @main(%x: {T}) -> ({T} {{kc.name = "x"}}) {{
      %y = arith.addf %x, %x : {T}
      return %y : {T}
    }}""")
    shutil.copy("twice.ir", "source.kcb")
    shutil.copy(Path(__file__).parent / "stored/format-1.kcb", "old.kcb")
    np.save("x.npy", X)
    np.savez("x.npz", x=X)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(X))
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    shutil.copy("x.safetensors", "misnamed.npz")
    Path("index.json").write_text(json.dumps({"weight_map": {"x": "x.safetensors"}}))
    Path("index.json.gz").write_bytes(gzip.compress(Path("index.json").read_bytes()))
    Path("devices.toml").write_text("device = []\n[sources]\n")
    Path("kernelc.toml").write_text('device_table = "devices.toml"')
    Path("mine.toml").write_text("")
    Path("soft.npy").symlink_to("x.npy")
    Path("hard.npy").hardlink_to("x.npy")
    Path("here").symlink_to(".")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "run twice.ir x.npy -o x.npy",
        "run twice.ir x=x.npy -o here/./x.npy",
        "run twice.ir x.npy -o soft.npy",
        "run twice.ir soft.npy -o x.npy",
        "run twice.ir x.npy -o hard.npy",
        "run twice.ir x.npy --report twice.ir",
        "run twice.ir x=x.npz:x --report x.npz",
        "run twice.ir --inputs x.safetensors --report x.safetensors",
        "run twice.ir --inputs x.safetensors --state x.safetensors",
        "run twice.ir sparse.npz -o sparse.npz",
        "run twice.ir misnamed.npz -o misnamed.npz",
        "run twice.ir --inputs index.json --report index.json",
        "run twice.ir --inputs index.json -o x.safetensors",
        "run twice.ir --inputs index.json.gz -o x.safetensors",
        "run twice.ir index.json:x --report x.safetensors",
        "run twice.ir x.npy --report kernelc.toml",
        "run twice.ir x.npy --report devices.toml",
        "run twice.ir x.npy --config mine.toml --report mine.toml",
        "compile source.kcb --arch cpu",
        "compile twice.ir --arch cpu --tolerance 1 --calibrate x.npy -o x.npy",
        "compile twice.ir --arch cpu --tolerance 1 --calibrate --inputs x.npz -o x.npz",
        "compile twice.ir --arch cpu -o kernelc.toml",
        "explain twice.ir x.npy --plot x.npy",
        "explain twice.ir 2x2 --plot twice.ir",
        "bench twice.ir x.npy --sweep --plot x.npy",
        "upgrade old.kcb -o kernelc.toml",
    ],
)
def test_an_output_never_replaces_an_input(kernelc, files, words):
    before = contents()
    assert "would replace" in kernelc.refusal(*words.split(), status=2)
    assert contents() == before


def test_nor_through_a_descriptor(kernelc, files):
    before = contents()
    with Path("x.npy").open("rb+") as file:
        for words, stream in (("/dev/stdin -o x.npy", "stdin"), ("x.npy -o /dev/stdout", "stdout")):
            assert "would replace" in kernelc.refusal("run", "twice.ir", *words.split(), status=2, **{stream: file})
        words = ("run", "twice.ir", "x.npz", "-o", "x.npy", "--report")
        assert "two outputs" in kernelc.refusal(*words, "/dev/stdout", status=2, stdout=file)
    assert "two outputs" in kernelc.refusal(*words, "hard.npy", status=2)
    assert contents() == before


def test_nor_a_shard_of_an_index_in_a_pipe(kernelc, files):
    before = contents()
    Path("piped.json").symlink_to("/dev/stdin")
    words = ("run", "twice.ir", "--inputs", "piped.json", "-o", "x.safetensors")
    assert "through a pipe" in kernelc.refusal(*words, input=Path("index.json").read_text())
    Path("piped.json").unlink()
    assert contents() == before


def stored_tensors(path):
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__")
    data = content[start:]
    tensors = {name: (t["dtype"], t["shape"], data[slice(*t["data_offsets"])]) for name, t in header.items()}
    return metadata, tensors, {name: start + t["data_offsets"][0] for name, t in header.items()}


@pytest.mark.parametrize("given", ["--inputs w.safetensors", "w.safetensors:x", "x=here/w.safetensors:x"])
def test_a_checkpoint_keeps_its_metadata_and_tensors_of_any_type(kernelc, files, given):
    tensors = {
        "a flag": ("BOOL", [3], b"\0\1\7"),
        "x": ("F64", [2, 2], X.tobytes()),
        "packed": ("F4", [2, 5], b"12345"),
        "wave": ("C64", [1], b"\xff" * 8),
        "empty": ("F32", [0, 4], b""),
    }
    header, data = {"__metadata__": {"format": "pt", "größe": "7"}}, b""
    for name, (dtype, shape, content) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data := data + content)]}
    text = json.dumps(header).encode()
    Path("w.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    kernelc("run", "twice.ir", *given.split(), "-o", "w.safetensors")
    metadata, after, offsets = stored_tensors("w.safetensors")
    assert metadata == header["__metadata__"]
    assert after == tensors | {"x": ("F64", [2, 2], (2 * X).tobytes())}
    assert offsets["x"] % 8 == offsets["wave"] % 8 == 0


def test_an_npz_is_a_checkpoint_too(kernelc, files):
    np.savez_compressed("w.npz", x=X, wave=np.array([1j]), größe=np.array(["text"]))
    with zipfile.ZipFile("w.npz", "a") as archive:
        archive.writestr("notes.txt", "mine")
        before = {name: archive.read(name) for name in archive.namelist() if name != "x.npy"}
    for _ in range(2):
        kernelc("run", "twice.ir", "--inputs", "w.npz", "-o", "w.npz")
    assert_array_equal(np.load("w.npz")["x"], 4 * X)
    with zipfile.ZipFile("w.npz") as archive:
        assert {name: archive.read(name) for name in archive.namelist() if name != "x.npy"} == before


def test_a_file_that_is_no_input_is_replaced_whole(kernelc, files):
    safetensors.numpy.save_file({"stale": X}, "out.safetensors")
    kernelc("run", "twice.ir", "x.npy", "-o", "out.safetensors")
    assert safetensors.numpy.load_file("out.safetensors").keys() == {"x"}
