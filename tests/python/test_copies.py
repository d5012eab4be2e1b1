"""Copies and pickles of functions, and their files."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import kernelc
from kernelc import _files

EXAMPLES = Path(__file__).parents[2] / "examples"
CANCELLING, ONES = np.array([[1e300, 1, -1e300]]), np.ones((3, 1))


@pytest.fixture(params=[copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def again(request):
    return request.param


def test_a_copy_has_the_options_and_bound_arguments_and_needs_no_file(again, tmp_path):
    (tmp_path / "gemm.ir").write_bytes((EXAMPLES / "gemm.ir").read_bytes())
    gemm = kernelc.compile(tmp_path / "gemm.ir", accuracy="exact", backend="cpu")
    gemm.save(tmp_path / "gemm.kcb")
    loaded = kernelc.load(tmp_path / "gemm.kcb")
    for file in tmp_path.iterdir():
        file.unlink()
    for function in (gemm, loaded):
        assert function(CANCELLING, ONES) == again(function)(CANCELLING, ONES) == 1
        bound = function.bind(b=kernelc.to_device(ONES, "cpu"))
        assert again(bound)(CANCELLING) == again(bound.prepare(CANCELLING))(CANCELLING) == 1


def test_a_copy_keeps_its_bits(again):
    coarse = kernelc.compile(EXAMPLES / "gemm.ir", bits=8)
    assert coarse(np.array([[1, 0.001, 0.5]]), ONES) == again(coarse)(np.array([[1, 0.001, 0.5]]), ONES) == 1.5
    with pytest.raises(kernelc.Error, match="two contracts"):
        kernelc.compile(EXAMPLES / "gemm.ir", bits=8, accuracy="exact")
    with pytest.raises(kernelc.ArgumentError, match="from 8 to 64"):
        kernelc.compile(EXAMPLES / "gemm.ir", bits=0)


def test_a_function_prepared_for_a_sparse_matrix(again):
    a = scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(9, 9))
    arguments = a, np.ones(9), np.array(1e-20), np.array(100)
    prepared = kernelc.compile(EXAMPLES / "conjugate_gradients.ir").prepare(*arguments)
    assert_allclose(a @ again(prepared)(*arguments)[0], 1)


@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_copy_has_histories_of_its_own(again, is_prepared):
    x, weight, bias = (np.ones(shape, ml_dtypes.bfloat16) for shape in [(4, 32), (8, 32), (8,)])
    first = kernelc.compile(EXAMPLES / "linear.ir", scaling="delayed")
    first = first.prepare(x, weight, bias) if is_prepared else first
    first(x * 7, weight, bias)
    before, second = first.read_state(), again(first)
    assert_equal(second.read_state(), before)
    got = second(x * 9, weight, bias)
    assert_equal(first.read_state(), before)
    assert_array_equal(first(x * 9, weight, bias), got)
    assert_equal(second.read_state(), first.read_state())


def test_a_spawned_process_keeps_the_contract_under_another_configuration(monkeypatch):
    bound = kernelc.compile(EXAMPLES / "gemm.ir", fp64="native").bind(b=ONES)
    monkeypatch.setenv("KERNELC_ACCURACY", "exact")  # which "native" would contradict
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(bound, [ONES.T]).get(60) == 3


def test_a_bundle_never_replaces_its_source(tmp_path, monkeypatch):
    text = (EXAMPLES / "gemm.ir").read_bytes()
    (tmp_path / "gemm.ir").write_bytes(text)
    (tmp_path / "link").symlink_to("gemm.ir")
    monkeypatch.chdir(tmp_path)
    gemm = kernelc.compile("gemm.ir")
    monkeypatch.chdir(EXAMPLES)
    for name in ("gemm.ir", "link"):
        with pytest.raises(kernelc.ArgumentError, match="came from this file"):
            gemm.save(tmp_path / name)
    assert (tmp_path / "gemm.ir").read_bytes() == text


def test_saving_follows_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real").write_text("earlier")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    kernelc.compile(EXAMPLES / "gemm.ir").save(tmp_path / "link")
    assert kernelc.load(tmp_path / "real")(ONES.T, ONES) == 3
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640
    assert sorted(each.name for each in tmp_path.iterdir()) == ["link", "real"]


def test_a_killed_writer_leaves_the_earlier_file_and_no_other(tmp_path):
    """The system kills it in the middle of its write, for passing the limit on a file's size."""
    (tmp_path / "gemm.kcb").write_text("earlier")
    script = """import resource, signal, sys, kernelc
function = kernelc.compile(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
function.save(sys.argv[2])"""
    done = subprocess.run([sys.executable, "-c", script, EXAMPLES / "gemm.ir", tmp_path / "gemm.kcb"])
    assert done.returncode == -signal.SIGXFSZ
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"gemm.kcb": "earlier"}


def test_without_unnamed_files_the_next_writer_takes_over_the_litter(tmp_path):
    (tmp_path / ".a.kcb.kernelc-partial").write_text("what a killed writer left")
    _files._write_under_a_name(tmp_path / "a.kcb", b"new", None)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a.kcb": "new"}
