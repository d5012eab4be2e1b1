"""Ctrl-C in a long call from Python. tests/cli has the command's."""

import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import kernelc


def test_it_ends_the_call_and_the_function_still_works():
    heat, grid = kernelc.compile(Path(__file__).parents[2] / "examples/heat.ir"), np.ones((8, 8, 8))
    expected = heat(grid, grid, 3)
    # A shell ignores SIGINT in its background jobs, and Python then has no handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        heat(grid, grid, 10**12)
    np.testing.assert_array_equal(heat(grid, grid, 3), expected)
