"""Large constants stay bytes, from the program's text to the device."""

import json
import zipfile

import numpy as np
import pytest
from runner import DTYPES


def hex_of(array):
    return f'dense<"0x{array.tobytes().hex()}">'


def resources(**arrays):
    entries = ", ".join(f'{key}: "0x08000000{array.tobytes().hex()}"' for key, array in arrays.items())
    return f"\n{{-# dialect_resources: {{ builtin: {{ {entries} }} }} #-}}"


def returning(constants, name="main"):
    """Each constant is its value's text and its type."""
    types = ", ".join(type_ for _, type_ in constants)
    lines = "".join(f"  %c{i} = arith.constant {value} : {type_}\n" for i, (value, type_) in enumerate(constants))
    values = ", ".join(f"%c{i}" for i in range(len(constants)))
    return f"func.func @{name}() -> ({types}) {{\n{lines}  return {values} : {types}\n}}\n"


@pytest.mark.quick("sm_90")
def test_every_form_gives_its_elements(kc, rng):
    arrays = {
        name: rng.integers(0, 2 if name == "i1" else 15, (3, 101)).astype(DTYPES[name])
        for name in ("f64", "bf16", "f8E4M3FN", "i32", "i1")
    }
    small = np.array([1, -2, 3], np.float32)
    constants = [(f"dense_resource<w{name}>", f"tensor<3x101x{name}>") for name in arrays]
    constants += [
        (hex_of(arrays["bf16"]), "tensor<3x101xbf16>"),
        (f"dense<{json.dumps(arrays['i1'].tolist())}>", "tensor<3x101xi1>"),
        ("dense_resource<small>", "tensor<3xf32>"),
    ]
    program = returning(constants) + resources(small=small, **{f"w{name}": each for name, each in arrays.items()})
    got = kc.run(program, results=len(constants), flags=["--check"])
    for result, want in zip(got, [*arrays.values(), arrays["bf16"], arrays["i1"], small], strict=True):
        np.testing.assert_array_equal(result, want.astype(result.dtype))


@pytest.fixture
def weights(kc, rng):
    """In a bundle, where two functions have the same bytes under different shapes."""
    array = rng.standard_normal(1 << 16).astype(np.float32)
    flat = returning([(hex_of(array), "tensor<65536xf32>")], "flat")
    square = returning([(hex_of(array), "tensor<256x256xf32>")], "square")
    kc.command("compile", kc.saved("model", flat + square), "--arch=cpu")
    return array


@pytest.mark.only("cpu")
def test_a_bundle_holds_the_bytes_once(kc, weights):
    with zipfile.ZipFile(kc.folder / "model.kcb") as bundle:
        (name,) = json.loads(bundle.read("manifest.json"))["constants"]
        assert bundle.read(f"constants/{name}.bin") == weights.tobytes()
        plan = bundle.read("cpu/plan.json").decode()
    assert name in plan
    assert len(plan) < 4000
    assert len(kc.command("compile", "model.ir", "--arch=cpu", "--emit=ir").stdout) < 4000
    np.testing.assert_array_equal(kc.run(kc.folder / "model.kcb", flags=["--entry=square"]).ravel(), weights)


@pytest.mark.only("cpu")
@pytest.mark.parametrize(
    ("damage", "cause"),
    [("short", "has 262140 bytes"), ("missing", ".bin: No such file"), ("flipped", "CRC error")],
)
def test_a_damaged_member_is_refused(kc, weights, damage, cause):
    path = kc.folder / "model.kcb"
    if damage == "flipped":
        path.write_bytes(path.read_bytes().replace(weights[:8].tobytes(), bytes(32)))
    else:
        with zipfile.ZipFile(path) as bundle:
            members = {name: bundle.read(name) for name in bundle.namelist()}
        with zipfile.ZipFile(path, "w") as bundle:
            for name, content in members.items():
                if not name.endswith(".bin") or damage == "short":
                    bundle.writestr(name, content[:-4] if name.endswith(".bin") else content)
    message = kc.refusal(path, flags=["--entry=flat"])
    assert "model.kcb: the bundle is damaged" in message
    assert cause in message


@pytest.mark.only("cpu")
def test_a_resource_must_be_there_and_fit(kc):
    program = returning([("dense_resource<w>", "tensor<4xf32>")])
    assert "model.ir:2:9: arith.constant: the file's dialect_resources have no data for w" in kc.refusal(program)
    assert "resource w has 12 bytes, but 'tensor<4xf32>' has 16" in kc.refusal(
        program + resources(w=np.ones(3, np.float32))
    )
