"""Input past a limit is refused, in little memory and processor time. Input just within one is taken."""

import io
import json
import os
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

MIB = 2**20
HUGE = 10**9


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    if not os.environ.get("KERNELC_SANITIZE"):
        resource.setrlimit(resource.RLIMIT_DATA, (256 * MIB, 256 * MIB))


def refusal(kernelc, *words):
    return kernelc.refusal("run", *words, "--threads=1", preexec_fn=cap)


def npy(shape, padding=0, data=b""):
    header = f"{{'descr': '<f8', 'fortran_order': True, 'shape': {shape}}}".encode() + b" " * padding
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header + data


def safetensors(index, data=bytes(16)):
    return struct.pack("<Q", len(index)) + index.encode() + data


def tensor(name, shape=(1, 1), ends=(0, 8)):
    return f'"{name}": ' + json.dumps({"dtype": "F64", "shape": shape, "data_offsets": ends})


def zipped(members, method=zipfile.ZIP_DEFLATED, claims=None):
    """`claims` is the size that the last member says it expands to."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    content = file.getvalue()
    if claims is None:
        return content
    last = archive.infolist()[-1]
    sizes = (struct.pack("<III", last.CRC, last.compress_size, size) for size in (last.file_size, claims))
    return content.replace(*sizes)


FILES = {
    "the file is cut short: 1000000000x1000000000xf64": lambda: npy((HUGE, HUGE)),
    "its .npy header takes 2.0 MiB, and the limit is 1.0 MiB": lambda: npy((0, 0), padding=2 * MIB),
    "would expand to 2.8 GiB, and the limit is 1100 times": lambda: zipped({"x.npy": npy((1, 1))}, claims=3 * HUGE),
    "would expand to 8.0 MiB": lambda: zipped({"x.npy": npy((1024, 1024), 0, bytes(8 * MIB))}, zipfile.ZIP_BZIP2),
    "x: this is not a .npy": lambda: zipped({"x.npy": bytes(4 * MIB)}),
    "yet has 8 bytes": lambda: safetensors("{" + tensor("x", (HUGE, HUGE)) + "}"),
    "past the limit of 100000000 bytes": lambda: safetensors("{" + " " * 10**8 + "}"),
    "it nests more than 8 deep": lambda: safetensors('{"x": {"shape": ' + "[" * 10**7),
    "x has '1.5' in its shape": lambda: safetensors("{" + tensor("x", (1, 1.5)) + "}"),
    "it has x twice": lambda: safetensors("{" + tensor("x") + "," + tensor("x", ends=(8, 16)) + "}"),
    "x and y overlap": lambda: safetensors("{" + tensor("x") + "," + tensor("y", ends=(4, 12)) + "}"),
    "it has 1 of 1000000000000 entries": lambda: b"%%MatrixMarket matrix array real general\n1000000 1000000\n1\n",
    "not enough memory for a dense": lambda: (
        b"%%MatrixMarket matrix coordinate real general\n999999999 999999999 0\n"
    ),
}


@pytest.mark.parametrize("cause", FILES)
def test_an_input_file(kernelc, cause):
    Path("input").write_bytes(FILES[cause]())
    assert cause in refusal(kernelc, kernelc.identity(), "input")


def test_what_numpy_packs_most_tightly_is_within_the_limit(kernelc):
    np.savez_compressed("zeros.npz", np.zeros((2048, 2048)))
    assert not kernelc.read("zeros.npz").any()


def test_a_header_of_100000_tensors_is_read(kernelc):
    entries = ",".join(tensor(f"t{i}", ends=(8 * i, 8 * i + 8)) for i in range(10**5))
    Path("many").write_bytes(safetensors('{"__metadata__": {"a": "b"},' + entries + "}", np.arange(1e5).tobytes()))
    assert kernelc.result(kernelc.identity(), "many:t99999", preexec_fn=cap) == 99999


@pytest.mark.parametrize(
    ("member", "content", "claims", "cause"),
    [
        ("manifest.json", None, 17 * MIB, "manifest.json expands past the limit of 16 MiB"),
        ("cpu/plan.json", None, 257 * MIB, "plan.json expands past the limit of 256 MiB"),
        ("source.ir", None, 1025 * MIB, "it expands past the limit of 1024 MiB"),
        ("source.ir", "x" * MIB, 10, "source.ir"),
        ("cpu/plan.json", '["\\"]",' * 10**6, None, "nests more than 256 deep"),
    ],
    ids=range(5),
)
def test_a_bundle(kernelc, member, content, claims, cause):
    kernelc("compile", kernelc.identity(), "--arch", "cpu")
    with zipfile.ZipFile("same.kcb") as bundle:
        others = {name: bundle.read(name) for name in bundle.namelist() if name != member}
        Path("large.kcb").write_bytes(zipped(others | {member: content or bundle.read(member)}, claims=claims))
    assert cause in refusal(kernelc, "large.kcb", "random:1x1")


def doubling_calls(levels):
    body = "(%x: f32) -> f32 {{ %y = call @g{0}(%x) : (f32) -> f32"
    body += " %z = call @g{0}(%y) : (f32) -> f32  return %z : f32 }}"
    last = f"func.func private @g{levels}(%x: f32) -> f32 {{ %y = arith.negf %x : f32  return %y : f32 }}"
    return "\n".join(
        [*(f"func.func {'private' * (i > 0)} @g{i}{body.format(i + 1)}" for i in range(levels)), last]
    ).replace("f32", "tensor<f32>")


PROGRAMS = {
    "past the limit of 64 MiB on IR": lambda: "// " + "x" * 64 * MIB,
    "brackets nest more than 64 deep": lambda: "module {" * 10**6,
    "an alias expands to more than 256": lambda: (
        "!t0 = tuple<>\n" + "".join(f"!t{i + 1} = tuple<!t{i}, !t{i}>\n" for i in range(60))
    ),
    "calls expand to more than 100000 ops": lambda: doubling_calls(60),
    "not enough memory for 'result0'": lambda: (
        """!huge = tensor<1000000x1000000xf32>
      func.func @main() -> !huge { %x = arith.constant dense<1.0> : !huge  return %x : !huge }"""
    ),
}


@pytest.mark.parametrize("cause", PROGRAMS)
def test_a_program(kernelc, cause):
    Path("model.ir").write_text(PROGRAMS[cause]())
    assert cause in refusal(kernelc, "model.ir")
