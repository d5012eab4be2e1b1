"""Who computes a call when the device can't."""

import re
from pathlib import Path

import pytest
from testers import host

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]

PASSED_ON = "dgemm is passed on, so kernelc's contract doesn't hold for it: "
BY_THE_CPU = "dgemm is run by the cpu plugin: "
# Of kc_plugin_status.
OUT_OF_MEMORY, FAILED = 3, 4


@pytest.mark.simulator
@pytest.mark.parametrize(
    ("real", "accuracy", "warning"),
    [
        ("real_library(32)", "standard", PASSED_ON),
        ("real_library(32)", "normwise", "dgemm is passed on to the real library, which meets the normwise"),
        ("real_library(32)", "exact", BY_THE_CPU),
        ("", "standard", BY_THE_CPU),
    ],
)
def test_a_child_computes_without_its_parents_gpu(real, accuracy, warning):
    script = f"{real}\nassert is_right() and in_child(lambda: is_right() and is_right(beta=0.0)) and is_right()"
    printed = host(script, KERNELC_BACKEND="sim:sm_80", KERNELC_FP64="int8", KERNELC_ACCURACY=accuracy)
    assert printed.count(warning) == 1 and "child of a fork" in printed


def test_a_child_computes_whatever_other_threads_were_doing():
    host("""
def work():
    while is_right(100, 1.0) and is_right(100, 2.0):
        pass
    os._exit(1)

threading.Thread(target=work, daemon=True).start()
os._exit(0 if all(in_child(is_right) for _ in range(8)) else 1)
""")


@pytest.mark.simulator
@pytest.mark.parametrize(("real", "warning"), [("real_library(32)", PASSED_ON), ("", BY_THE_CPU)])
def test_a_failed_launch_loses_nothing(real, warning):
    failing = {"KERNELC_BACKEND": "sim:sm_80", "KERNELC_FP64": "native", "PTXSIM_FAIL_LAUNCH": "1"}
    assert warning in host(f"{real}\nassert is_right()", **failing)


@pytest.mark.simulator
def test_a_factorisation_that_fails_midway_starts_again_from_the_callers_matrix():
    script = """
a, b = np.array([[1.0, 2], [4, 4]], order="F"), np.array([5.0, 12])
pivots, info, two = np.zeros(2, np.int32), np.array(-1, np.int32), np.int32(2)
fortran("dgesv_", two, np.int32(1), a, two, pivots, b, two, info)
assert info == 0 and list(pivots) == [2, 2] and list(b) == [1, 2] and a.tolist() == [[4, 4], [0.25, 1]]
"""
    failing = {"KERNELC_BACKEND": "sim:sm_80", "KERNELC_FP64": "native", "PTXSIM_FAIL_LAUNCH": "2"}
    assert "dgesv is run by the cpu plugin" in host(script, **failing)


@pytest.fixture
def frail_cpu(kernelc):
    manifest = (kernelc.build / "lib/kernelc/plugins/cpu.toml").read_text()
    Path("plugins").mkdir()
    Path("plugins/cpu.toml").write_text(manifest)
    Path("plugins/libkernelc_cpu.so").symlink_to(kernelc.build / "tests/blas/libfrail_cpu.so")
    return {"KERNELC_PLUGIN_PATH": str(Path("plugins").absolute()), "KERNELC_FP64": "native"}


@pytest.mark.parametrize(
    ("real", "status", "launches", "warning"),
    [
        ("real_library(32)", FAILED, 1, PASSED_ON),
        ("", FAILED, 1, BY_THE_CPU),
        ("", FAILED, 2, "is run by a plain loop"),
        ("", OUT_OF_MEMORY, 2, None),
    ],
)
def test_a_cpu_launch_that_fails_after_writing_c_loses_nothing(frail_cpu, real, status, launches, warning):
    failing = {"FAILED_LAUNCHES": str(launches), "LAUNCH_STATUS": str(status)}
    printed = host(f"{real}\nassert is_right()", **frail_cpu, **failing)
    assert warning in printed if warning else "kernelc-blas" not in printed


def large_blocks_asked_for(frail_cpu, alpha, **settings):
    script = f"""
a = np.asfortranarray(default_rng(0).integers(-9, 10, (3200, 3)).astype(float))
c = np.full((3200, 3200), np.nan, order="F")
dgemm(a, np.asfortranarray(a.T), 0.0, c, alpha={alpha})
assert (c == {alpha} * np.einsum("ik,jk", a, a)).all()
"""
    printed = host(script, **frail_cpu | {"MOST_MIB": "65"} | settings)
    assert "kernelc-blas" not in printed
    return [size for size in map(int, re.findall(r"asked for (\d+)", printed)) if size > 2**20]


def test_a_workspace_that_is_refused_is_halved(frail_cpu):
    wanted, *smaller = large_blocks_asked_for(frail_cpu, 1.0, KERNELC_FP64="int8")
    assert 128 * 2**20 < wanted <= 256 * 2**20 and smaller == [wanted // 2, 64 * 2**20]


def test_a_product_that_cannot_do_with_half_its_workspace_is_cut(frail_cpu):
    """With this alpha the whole product is an intermediate."""
    wanted, *smaller = large_blocks_asked_for(frail_cpu, 2.0)
    assert wanted >= 8 * 3200**2 and smaller == [64 * 2**20]


@pytest.mark.parametrize("routine", ["dsyrk_", "dsymm_", "dtrmm_"])
def test_other_routines_are_cut_too(frail_cpu, routine):
    script = f"""
n = np.int32(9)
a, b, c = (np.asfortranarray(x) for x in default_rng(0).integers(-9, 10, (3, 9, 9)).astype(float))
arguments, expected = {{
    "dsyrk_": ((b"L", b"N", n, n, 1.0, a, n, 1.0), c + np.tril(np.einsum("ik,jk", a, a))),
    "dsymm_": ((b"R", b"U", n, n, 1.0, a, n, b, n, 1.0), c + np.einsum("ik,kj", b, np.triu(a) + np.triu(a, 1).T)),
    "dtrmm_": ((b"L", b"L", b"N", b"N", n, n, 1.0, a, n), np.einsum("ik,kj", np.tril(a), c)),
}}["{routine}"]
fortran("{routine}", *arguments, c, n)
assert (c == expected).all()
"""
    assert "kernelc-blas" not in host(script, **frail_cpu, FAILED_LAUNCHES="2", LAUNCH_STATUS=str(OUT_OF_MEMORY))


def test_a_library_may_multiply_while_it_is_opened_by_a_host_that_uses_openmp():
    script = """
signal.alarm(60)
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
assert ctypes.c_double.in_dll(library("tests/blas/libearly_product.so"), "early_product").value == 300
"""
    host(script, OMP_NUM_THREADS="2")


def test_with_no_library_and_a_faulty_configuration_a_plain_loop_computes():
    Path("kernelc.toml").write_text("no_such_key = 1")
    script = """
assert is_right() and is_right(beta=0.0)
a, c, scalar = np.array([[1 + 2j, 3j]]), np.array([[1j]]), np.array([2 - 1j])
at_scalar, at_a, at_c = (ctypes.c_void_p(x.ctypes.data) for x in (scalar, a, c))
ctypes.CDLL(None).cblas_zgemm(101, 111, 113, 1, 1, 2, at_scalar, at_a, 2, at_a, 2, at_scalar, at_c, 1)
assert c[0, 0] == (2 - 1j) * (14 + 1j)
"""
    assert host(script).count("is run by a plain loop") == 2
