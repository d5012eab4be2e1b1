"""Bundles of an older kernelc."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import kernelc

STORED = Path(__file__).parents[1] / "cli/stored/format-1-cuda.kcb"


def test_an_older_bundle_is_compiled_again_once_and_saved_as_it_is(tmp_path, capfd):
    square_plus = kernelc.load(STORED, backend="cpu")
    for _ in range(2):
        assert_array_equal(square_plus(np.array([1.0, 2]), np.array([10.0, 20])), [11, 24])
    told = capfd.readouterr().err
    assert told.count("kernelc upgrade") == 1
    assert "its source is compiled for cpu" in told
    square_plus.save(tmp_path / "same.kcb")
    assert (tmp_path / "same.kcb").read_bytes() == STORED.read_bytes()
