"""Living in a host's process: its memory, and its forks."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import kernelc
from kernelc import _workspace

EXAMPLES = Path(__file__).parents[2] / "examples"
A = np.arange(3600.0).reshape(60, 60) % 7


def held_workspaces():
    spare = (each() for device in _workspace._spare.values() for each in device)
    return [each for each in spare if each is not None and each.capsule is not None]


def test_options_shapes_and_threads_share_one_workspace():
    _workspace._spare.clear()
    sizes, right = [], []

    def call(bits):
        right.append(np.array_equal(kernelc.matmul(A[:bits], A, bits=bits), A[:bits] @ A))

    for bits in (20, 50, 30, 40):
        thread = threading.Thread(target=call, args=[bits])
        thread.start()
        thread.join()
        (workspace,) = held_workspaces()
        sizes.append(workspace.size)
    assert right == [True] * 4
    assert sizes[0] < sizes[1] == sizes[2] == sizes[3]


def test_a_workspace_goes_with_the_function_that_needed_it():
    _workspace._spare.clear()
    gemm = kernelc.compile(EXAMPLES / "gemm.ir", fp64="int8")
    gemm(A, A)
    assert len(held_workspaces()) == 1
    del gemm
    assert held_workspaces() == []


def test_a_strided_result_may_need_more_workspace_than_was_planned():
    function = kernelc.compile("""!m = tensor<6x4xf64>
    func.func @f(%a: tensor<6x60xf64>, %b: tensor<60x4xf64>) -> (!m, tensor<f64>) {
      %c = kc.gemm %a, %b : (tensor<6x60xf64>, tensor<60x4xf64>) -> !m
      %flat = kc.reshape %c : (!m) -> tensor<24xf64>
      %square = kc.dot %flat, %flat : (tensor<24xf64>, tensor<24xf64>) -> tensor<f64>
      return %c, %square : !m, tensor<f64>
    }""")
    c, square = function(A[:6], A[:, :4], out=(np.empty((4, 6)).T, None))
    assert_array_equal(c, A[:6] @ A[:, :4])
    assert square == (c * c).sum()


def succeeds_in_a_child(work):
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_needs_no_lock_that_its_parent_held():
    arguments = [np.ones(shape, ml_dtypes.bfloat16) for shape in [(4, 32), (8, 32), (8,)]]
    function = kernelc.compile(EXAMPLES / "linear.ir", scaling="delayed")
    function(*arguments)
    prepared, history = function.prepare(*arguments), function.read_state()

    def work():
        for each in (function, prepared, function.bind()):
            assert_equal(each.read_state(), history)
            assert_array_equal(each(*arguments).astype(float), 33)

    with function._code._loading, function._recent.worker.lock, prepared._worker.lock:
        assert succeeds_in_a_child(work)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_fork_while_another_thread_calls(is_prepared):
    gemm = kernelc.compile(EXAMPLES / "gemm.ir", fp64="int8")
    call, want, stop = gemm.prepare(A, A) if is_prepared else gemm, A @ A, threading.Event()

    def keep_calling():
        while not stop.is_set():
            call(A, A)

    thread = threading.Thread(target=keep_calling)
    thread.start()
    try:
        assert all(succeeds_in_a_child(lambda: assert_array_equal(call(A, A), want)) for _ in range(5))
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("side", [60, 1500])
def test_python_ends_cleanly_while_a_daemon_thread_is_in_a_call(side):
    script = f"""
import threading, time, numpy, kernelc
a = numpy.ones(({side}, {side}))
kernelc.matmul(a, a)
def work():
    while True:
        kernelc.matmul(a, a)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120, check=False).returncode == 0
