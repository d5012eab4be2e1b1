"""The installed tree, as the author of a host or of a plugin meets it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["KERNELC_BUILD"])
HERE = Path(__file__).parent
pytestmark = pytest.mark.unsanitized


def run(*words, **variables):
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_project(source, folder, prefix):
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved elsewhere")


@pytest.fixture(scope="module")
def hosts(prefix, tmp_path_factory):
    return build_project(prefix / "share/kernelc/examples/sdk", tmp_path_factory.mktemp("hosts"), prefix)


def test_the_libraries_export_the_listed_symbols_and_no_others(prefix):
    exported = [
        f"{library.name} {line.split()[0]}"
        for library in prefix.glob("lib/libkernelc*.so")
        for line in run("nm", "--dynamic", "--defined-only", "--portability", library).splitlines()
    ]
    assert sorted(exported) == (HERE / "exported_symbols.txt").read_text().splitlines()
    for plugin in prefix.glob("lib/kernelc/plugins/*.so"):
        assert run("nm", "--dynamic", "--defined-only", "--just-symbols", plugin) == "kc_plugin_entry\n"


def test_nothing_leads_back_to_the_build_or_the_source(prefix):
    for binary in [prefix / "bin/kernelc", *prefix.rglob("*.so")]:
        assert str(BUILD) not in run("readelf", "--dynamic", binary)
    for description in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(HERE.parents[1]) not in description.read_text()
    assert f"{prefix}/lib/kernelc/plugins/cpu.toml" in run(prefix / "bin/kernelc", "doctor")


def test_a_host_compiles_in_process(hosts):
    assert run(hosts / "example-compile", KERNELC_BACKEND="cpu").startswith("1e300 + 1 - 1e300 = 1 on ")


@pytest.mark.simulator
def test_a_host_shares_its_stream_and_buffers(hosts, prefix):
    text = run(hosts / "example-stream", "sim:sm_80", prefix / "lib/libptxsim.so")
    assert text == "the corners are 25 and 25 on ptxsim sm_80\n"


def test_a_host_from_pkg_config_runs_a_bundle_with_no_compiler(prefix, tmp_path):
    examples = prefix / "share/kernelc/examples"
    run(prefix / "bin/kernelc", "compile", examples / "gemm.ir", "--arch", "cpu", "-o", tmp_path / "gemm.kcb")
    lib = shutil.copytree(prefix, tmp_path / "runtime", ignore=shutil.ignore_patterns("*compiler*", "bin")) / "lib"
    flags = run("pkg-config", "--cflags", "--libs", "kernelc", PKG_CONFIG_PATH=lib / "pkgconfig")
    run(os.environ["CC"], examples / "sdk/bundle.c", "-o", tmp_path / "host", *shlex.split(flags))
    assert run(tmp_path / "host", tmp_path / "gemm.kcb", LD_LIBRARY_PATH=lib) == "19 22\n43 50\n"


@pytest.mark.parametrize("backend", ["cpu", pytest.param("sim:sm_90", marks=pytest.mark.simulator)])
def test_a_host_with_no_compiler_is_told_to_upgrade_an_older_bundle(backend):
    """The CPU's target still runs, and the GPU's can't."""
    bundle = HERE.parent / "cli/stored/format-1-cuda.kcb"
    words = [BUILD / "tests/sdk/load_bundle", bundle, backend]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.stderr.count(f"`kernelc upgrade {bundle}`") == 1
    assert (done.returncode, "warning" in done.stderr) == ((0, True) if backend == "cpu" else (1, False))


def test_the_example_plugin_builds_from_the_installed_header_alone(prefix, tmp_path):
    source = shutil.copytree(prefix / "share/kernelc/examples/plugin", tmp_path / "source")
    built = build_project(source, tmp_path / "build", prefix)
    assert "kernelc" not in run("readelf", "--dynamic", built / "libtoy.so").replace(str(tmp_path), "")
    assert run(prefix / "bin/kernelc", "check-plugin", built / "toy.toml").endswith("conforms\n")


def test_cpack_gives_a_tree_that_runs_where_it_is_unpacked(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    run("tar", "--extract", "--strip-components=1", "--file", *tmp_path.glob("*.tar.gz"), "--directory", tmp_path)
    gemm = tmp_path / "share/kernelc/examples/gemm.ir"
    assert "holds" in run(
        tmp_path / "bin/kernelc", "run", gemm, "random:9x9", "random:9x9", "--backend=cpu", "--check"
    )


@pytest.mark.simulator
def test_nvtx_ranges_name_the_call_and_each_step(kernelc, monkeypatch):
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(BUILD / "tests/sdk/libnvtx_recorder.so"))
    done = kernelc("run", kernelc.examples / "gemm.ir", "random:90x90", "random:90x90", "--fp64", "native")
    ranges = ["push gemm", "push gemm at gemm.ir:7:14", "pop", "pop"]
    assert done.stderr.splitlines() == [f"kernelc: {event}" for event in ranges]
