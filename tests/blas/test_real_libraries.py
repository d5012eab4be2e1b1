"""Real libraries of either width of integer, alone and side by side."""

import pytest
from testers import counts_in, host

pytestmark = [pytest.mark.unsanitized, pytest.mark.usefixtures("kernelc")]

EACH_ROUTINE = """
def check(real, is_exact):
    for function in (real.square_by_dgemm, real.root_by_dpotrf, real.sum_by_zdotu):
        function.restype = ctypes.c_double
    before = calls(real)
    assert real.square_by_dgemm(ctypes.c_double(3)) == 9
    assert is_exact or calls(real) > before
    assert real.root_by_dpotrf(ctypes.c_double(9)) == 3
    x, a = np.array([1e300j, 1j, -1e300j]), np.array([[4.0, 2], [1, 3]], order="F")
    assert real.sum_by_zdotu(ctypes.c_void_p(x.ctypes.data)) == is_exact
    assert real.factor_by_dgetrf(ctypes.c_void_p(a.ctypes.data)) and a.tolist() == [[4, 2], [0.25, 2.5]]
"""


@pytest.mark.parametrize("kind", ["small", "bare"])
@pytest.mark.parametrize(("accuracy", "passed_on"), [("standard", 2), ("exact", 0)])
def test_64_bit_integers_are_read_and_passed_on_whole(kind, accuracy, passed_on):
    """Where its interface has no ddot, a routine is itself called to learn its width."""
    script = f"""
real = real_library(64, "{kind}")
leading, no_reserve = 2**32 + 2, 0x4000
memory = mmap.mmap(-1, 8 * (leading + 2), mmap.MAP_PRIVATE | no_reserve)
a = np.ndarray((2, 2), float, memory, strides=(8, 8 * leading))
a[:] = [[1, 2], [3, 4]]
b, c = np.eye(2, order="F"), np.zeros((2, 2), order="F")
dgemm(a, b, 0.0, c, np.int64)
assert (c == a).all()
wide, one, at = ctypes.c_int64, ctypes.c_double(1), lambda x: ctypes.c_void_p(x.ctypes.data)
two = wide(2)
ctypes.CDLL(None).cblas_dgemm(102, 111, 111, two, two, two, one, at(a), wide(leading), at(b), two, one, at(c), two)
assert (c == 2 * a).all() and calls(real) == {passed_on + (2 if kind == "bare" else 1)}
"""
    assert host(script, KERNELC_ACCURACY=accuracy) == ""


@pytest.mark.parametrize("accuracy", ["standard", "exact"])
def test_each_module_keeps_its_own_library(accuracy):
    script = f"""
for real in [real_library(bits, kind) for bits in (64, 32) for kind in ("small", "bare")]:
    check(real, {accuracy == "exact"})
"""
    assert host(EACH_ROUTINE + script, KERNELC_ACCURACY=accuracy) == ""


def test_a_module_keeps_its_library_when_one_of_another_width_is_opened_for_all():
    script = """
for real in [real_library(64), real_library(32, mode=ctypes.RTLD_GLOBAL)]:
    check(real, False)
"""
    assert host(EACH_ROUTINE + script) == ""


def test_the_longest_list_of_arguments_is_passed_on_with_the_lengths_of_its_strings():
    host("""
real, one, c = real_library(32), np.int32(1), np.zeros(1)
fortran("dgemmt_", b"L", b"N", b"N", one, one, 1.0, 1.0, one, 1.0, one, 0.0, c, one)
assert c[0] == 111
""")


def test_a_caller_that_is_linked_to_neither_width_is_warned_of_once():
    printed = host("wide, narrow = real_library(64), real_library(32)\nassert is_right() and is_right()")
    assert (
        printed.count("integers of different widths have dgemm_") == 1 and "libsmall_blas32.so is taken" in printed
    )


def test_a_routine_that_is_passed_on_may_call_back_from_its_own_thread():
    script = "check(real_library(64), False)"
    printed = host(EACH_ROUTINE + script, KERNELC_FP64="int8", KERNELC_BACKEND="abacus", KERNELC_BLAS_SUMMARY="1")
    assert [printed.count(f"warning: {routine} is passed on") for routine in ("dgetrf", "dgemm")] == [1, 1]
    assert [counts_in(printed)[routine]["passed"] for routine in ("dgetrf", "dgemm")] == [1, 2]
