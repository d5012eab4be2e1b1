"""Where NVRTC is found, and what `doctor` says of it and of the driver."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.simulator, pytest.mark.unsanitized]


def dependencies(kernelc, **options):
    listed = json.loads(kernelc("doctor", "--json", **options).stdout)["dependencies"]
    assert [each["name"] for each in listed] == ["CUDA driver", "NVRTC"]
    return listed


@pytest.fixture
def wheel(kernelc, monkeypatch):
    """Hides the machine's NVRTC. Gives a function that lays it out as pip does."""
    nvrtc = dependencies(kernelc)[1]
    major = nvrtc["version"].split(".")[0]
    monkeypatch.setenv("LD_PRELOAD", str(kernelc.build / "tests/faults/libhidden_nvrtc.so"))
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX", "KERNELC_NVRTC_PATH"):
        monkeypatch.delenv(variable, raising=False)

    def install(packages):
        folder = Path(packages, "nvidia", "cuda_nvrtc" if major == "12" else f"cu{major}", "lib").absolute()
        folder.mkdir(parents=True)
        (folder / f"libnvrtc.so.{major}").symlink_to(nvrtc["path"])
        return folder

    return install


def test_doctor_gives_nvrtcs_file_and_version(kernelc):
    nvrtc = dependencies(kernelc)[1]
    assert Path(nvrtc["path"]).is_file() and nvrtc["problem"] is None
    assert re.fullmatch(r"1\d\.\d", nvrtc["version"])
    assert f"NVRTC         {nvrtc['version']} ({nvrtc['path']})\n" in kernelc("doctor").stdout


@pytest.mark.parametrize(
    ("library", "version", "shown"),
    [
        ("tests/faults/libold_driver.so", "12.4", r"12\.4 \(.*libold_driver.so\)\n"),
        ("tests/runtime/libfaulty_NO_ENTRY.so", None, r"\(.*\), but the CUDA driver .* is too old"),
    ],
)
def test_doctor_gives_the_drivers_version_or_its_fault(kernelc, library, version, shown):
    Path("libcuda.so.1").symlink_to(kernelc.build / library)
    environment = os.environ | {"LD_LIBRARY_PATH": str(Path.cwd()), "OLD_CUDA": "12040"}
    assert dependencies(kernelc, env=environment)[0]["version"] == version
    assert re.search("CUDA driver   " + shown, kernelc("doctor", env=environment).stdout)


def test_no_library_is_taken_from_the_working_directory(kernelc):
    elsewhere = dependencies(kernelc)
    for name in ("libcuda.so.1", "libnvrtc.so.12", "libnvrtc.so.13", "libstdc++.so.6", "libgomp.so.1"):
        Path(name).write_text("not a library")
    assert dependencies(kernelc) == elsewhere


def test_without_nvrtc_the_places_searched_are_named(kernelc, wheel, monkeypatch):
    broken = next(wheel("packages").iterdir())
    broken.unlink()
    broken.write_text("not a library")
    monkeypatch.setenv("KERNELC_NVRTC_PATH", f"/first:{broken.parent}")
    problem = dependencies(kernelc)[1]["problem"]
    for part in ("pip install nvidia-cuda-nvrtc", "the library search path", "/first", f"{broken}: file too short"):
        assert part in problem
    assert f"NVRTC         missing: {problem}" in kernelc("doctor").stdout
    assert problem in kernelc.refusal("compile", kernelc.identity(), "--arch", "sm_80")


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_the_command_compiles_with_the_active_environments_wheel(kernelc, wheel, cold_cache, monkeypatch, variable):
    wheel("environment/lib/python3.12/site-packages")
    monkeypatch.setenv(variable, str(Path("environment").absolute()))
    assert ".entry" in kernelc("compile", kernelc.identity(), "--arch", "sm_80", "--emit", "ptx").stdout


def test_the_command_in_kernelcs_wheel_finds_the_one_beside_it(kernelc, wheel):
    wheel("packages")
    plugins = Path("packages/kernelc/sdk/lib/kernelc/plugins").absolute()
    plugins.mkdir(parents=True)
    for name in ("sm80.toml", "libkernelc_sm80.so"):
        shutil.copy(kernelc.build / "lib/kernelc/plugins" / name, plugins)
    done = subprocess.run(
        [kernelc.binary, "compile", kernelc.identity(), "--arch", "sm_80", "--emit", "ptx"],
        env=os.environ | {"KERNELC_PLUGIN_PATH": str(plugins)},
        capture_output=True,
        text=True,
    )
    assert ".entry" in done.stdout, done.stderr


def test_the_package_and_its_command_find_a_wheel_on_pythons_path(kernelc, wheel, monkeypatch):
    wheel("packages")
    monkeypatch.setenv("PYTHONPATH", str(Path("packages").absolute()), prepend=os.pathsep)
    script = """
import kernelc, numpy
ones = kernelc.to_device(numpy.ones((2, 2), "f"), "sim:sm_80")
assert (kernelc.matmul(ones, ones).numpy() == 2).all()
"""
    subprocess.run([sys.executable, "-Bc", script], check=True)
    doctor = subprocess.check_output([sys.executable, "-Bm", "kernelc", "doctor", "--json"])
    assert json.loads(doctor)["dependencies"][1]["problem"] is None
