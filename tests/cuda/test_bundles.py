"""What the CUDA plugins put into a bundle, and what they take from the cache."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ARCHITECTURES = ["sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_110", "sm_120"]
# Units for copy, gemm, summarize, scale, both fallbacks, a split, product and reconstruct for int8 and for FP8,
# and two thin products.
UNITS = 14
KERNELS = 21
# A product on wgmma or tcgen05 has a second tile, and on tcgen05 a kernel for pairs.
FURTHER_TILES = {"sm_90": 2, "sm_100": 4, "sm_103": 2, "sm_110": 4}

EVERY_KERNEL = """
!m = tensor<?x?xf64>
func.func @main(%a: !m) -> (!m, !m) {
  %b = kc.gemm %a, %a {fp64 = "native"} : (!m, !m) -> !m
  %c = kc.gemm %a, %b {fp64 = "int8"} : (!m, !m) -> !m
  %d = kc.gemm %a, %c {fp64 = "fp8", accuracy = "exact"} : (!m, !m) -> !m
  return %d, %a : !m, !m
}
"""


def gemm(attributes):
    return f"""
!m = tensor<?x?xf64>
func.func @main(%a: !m, %b: !m) -> !m {{
  %c = kc.gemm %a, %b {{{attributes}}} : (!m, !m) -> !m
  return %c : !m
}}
"""


def compiled(folder, source, architecture, *options, **environment):
    """The bundle's members, by name."""
    folder.mkdir(exist_ok=True)
    (folder / "model.ir").write_text(source)
    command = [os.environ["KERNELC_BINARY"], "compile", "model.ir", "--arch", architecture, *options]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True)
    with zipfile.ZipFile(folder / "model.kcb") as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def text_of(members, suffix):
    return [content.decode() for name, content in members.items() if name.endswith(suffix)]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_kernel_spills_or_uses_local_memory(tmp_path, architecture):
    members = compiled(tmp_path, EVERY_KERNEL, architecture)
    reports = text_of(members, ".log")
    assert len(reports) == UNITS
    report = "".join(reports)
    frames = re.findall(
        r"properties for (\S+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes",
        report,
    )
    assert len(frames) == KERNELS + FURTHER_TILES.get(architecture, 0)
    assert [frame for frame in frames if frame[1:] != ("0", "0", "0")] == []
    assert "warning" not in report
    # That is how ptxas says that it serialised wgmma, or ignored setmaxnreg.
    assert not re.search(r"Performance Loss|wgmma\.|setmaxnreg|\(C75\d\d\)", report)
    # With fewer registers at the start, setmaxnreg would wait for ever.
    budgets = re.findall(r"properties for \S+product_(?:wgmma|tcgen05)\S+\n.*\n.*Used (\d+) registers", report)
    assert budgets == ["168"] * {"sm_90": 4, "sm_100": 6, "sm_103": 3, "sm_110": 6}.get(architecture, 0)
    exact_target = architecture + ("a" if architecture in FURTHER_TILES else "f" * (architecture == "sm_120"))
    assert all(f".target {exact_target}\n" in ptx for ptx in text_of(members, ".ptx"))
    if architecture == "sm_120":
        forms = set(re.findall(r"mma\.sync\S+e4m3\S+", "".join(text_of(members, ".ptx"))))
        assert {".block_scale" in form for form in forms} == {True}, "the plain FP8 instruction has half the rate"


@pytest.mark.parametrize(
    ("architecture", "device", "unit", "instruction"),
    [
        ("sm_90", "H100", "product_int8", "wgmma.mma_async"),
        ("sm_100", "B200", "product_int8", "kind::i8"),
        ("sm_103", "B300", "product_e4m3", "kind::f8f6f4"),
    ],
)
def test_auto_takes_the_fastest_units_for_a_large_product(tmp_path, architecture, device, unit, instruction):
    source = gemm('fp64 = "auto"').replace("?x?", "8192x8192")
    members = compiled(tmp_path, source, architecture, "--device", device)
    products = {Path(name).stem for name in members if re.search(r"(product_\w+|gemm)\.ptx$", name)}
    assert products == {unit}
    assert instruction in text_of(members, unit + ".ptx")[0]


def test_every_kernel_awaits_the_prior_grids():
    sources = "".join(path.read_text() for path in (ROOT / "backends/cuda").rglob("*.cuh"))
    kernels = re.findall(r"__global__[^{]*?(\w+)\(\s*const [^{]*\{\n(.*?)^\}", sources, re.DOTALL | re.MULTILINE)
    assert len(kernels) == sources.count("__global__")
    # The loops that TMA feeds wait for themselves, once their barriers are set up.
    lacking = [name for name, body in kernels if "await_prior_grids();" not in body]
    assert [name for name in lacking if not name.endswith(("_wgmma", "_tcgen05"))] == []


@pytest.mark.parametrize("architecture", ["sm_90", "sm_100"])
def test_no_access_to_global_memory_is_moved_above_the_wait(tmp_path, architecture):
    for ptx in text_of(compiled(tmp_path, EVERY_KERNEL, architecture), ".ptx"):
        for entry in ptx.split(".entry ")[1:]:
            before, wait, _ = entry.partition("griddepcontrol.wait")
            assert wait and not re.search(r"\b(ld|st|atom|red|cp)\.\S*global", before), entry.partition("(")[0]
        assert "ld.global.nc" not in ptx, "ptxas may move such a load above the wait"


def test_no_kernel_asks_for_loads_outside_the_memory_model():
    sources = (ROOT / "backends/cuda").rglob("*.cuh")
    asking = [path.name for path in sources if re.search(r"__ldg|__restrict|global\.nc", path.read_text())]
    assert asking == ["global_memory.cuh"]


def test_the_working_directory_is_in_no_file(tmp_path):
    here, there = (
        compiled(
            tmp_path / name,
            gemm('fp64 = "native"'),
            "sm_90",
            KERNELC_CACHE_DIR=str(tmp_path / name / "cache"),
        )
        for name in ("here", "somewhere-else")
    )
    assert here == there
    assert '"/kernelc/backends/cuda/device/mainloop/mma_loop.cuh"' in text_of(here, "gemm.ptx")[0]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_layout_of_nvrtcs_heap_changes_no_file(tmp_path, architecture):
    usual = compiled(tmp_path, EVERY_KERNEL, architecture)
    # Without its lists of freed blocks, malloc hands out addresses in another order.
    tunables = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
    cache = str(tmp_path / "cache")
    other = compiled(tmp_path, EVERY_KERNEL, architecture, GLIBC_TUNABLES=tunables, KERNELC_CACHE_DIR=cache)
    assert [name for name in usual if usual[name] != other[name]] == []


def test_programs_that_differ_in_attributes_share_their_units(tmp_path):
    cache = tmp_path / "cache"

    def entries_after(attributes):
        compiled(
            tmp_path,
            gemm('fp64 = "int8", ' + attributes),
            "sm_80",
            KERNELC_CACHE_DIR=str(cache),
        )
        return {path for path in cache.rglob("*") if path.is_file()}

    standard = entries_after("alpha = 1.0")
    assert entries_after("alpha = 2.5, trans_a = true") == standard
    exact = entries_after('accuracy = "exact"')
    assert len(exact - standard) == 1, "only the fallback differs"
    assert entries_after("bits = 20") == exact


def interface_of(folder, **texts):
    """The digest that the build gives these files."""
    paths = [folder / name.replace("_", ".") for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        path.write_text(text)
    definitions = [f"-DROOT={folder}", f"-DFILES={';'.join(map(str, paths))}", f"-DOUTPUT={folder}/out.cpp"]
    subprocess.run(["cmake", *definitions, "-P", ROOT / "backends/cuda/embed_sources.cmake"], check=True)
    return re.search(r'kernel_interface\(\) { return "(\w+)"', (folder / "out.cpp").read_text())[1]


def test_the_interface_follows_the_code_of_every_header_and_no_comment(tmp_path):
    first = interface_of(tmp_path, a_hpp="struct A { int x; int y; };")
    assert first == interface_of(tmp_path, a_hpp="// Why.\nstruct A {\n  int x;  /* a * b */\n  int y;\n};\n")
    assert first == interface_of(tmp_path, a_hpp="struct A { int x; int y; };", a_cuh="void kernel(A a);")
    assert first != interface_of(tmp_path, a_hpp="struct A { int y; int x; };")
    assert first != interface_of(tmp_path, a_hpp="struct A { int x; int y; };", new_h="struct B {};")


def test_a_bundle_has_the_interface_of_all_that_the_host_shares_with_kernels(tmp_path):
    built = Path(os.environ["KERNELC_BUILD"], "backends/cuda/embedded_sources.cpp").read_text()
    embedded = set(re.findall(r'^    {"([^"]+)", R"', built, re.MULTILINE))
    assert {str(path.relative_to(ROOT)) for path in (ROOT / "backends/cuda/kernels").rglob("*.*")} <= embedded
    host = [path for path in (ROOT / "backends").rglob("*") if path.suffix in (".cpp", ".hpp")]
    assert [path for path in host if re.search(r'#include ".*\.cuh"', path.read_text())] == []
    digest = re.search(r'kernel_interface\(\) { return "(\w+)"', built)[1]
    (index,) = text_of(compiled(tmp_path, gemm('fp64 = "native"'), "sm_80"), "index.txt")
    assert index.startswith(f"interface {digest}\n")
