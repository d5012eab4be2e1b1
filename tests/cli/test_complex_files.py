"""Complex values in files, on the command line and in summaries."""

import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

WIDE, NARROW = "tensor<?x?xcomplex<f64>>", "tensor<?x?xcomplex<f32>>"
SPARSE = "!kc.sparse<?x?xcomplex<f64>>"
SAMPLE = np.array([[1 + 2j, 0, -3j], [0, 5, 0.5 - 1j], [0, 0, 7j]])


@pytest.mark.parametrize("dtype", ["c16", ">c16", ">c8"])
def test_npy_in_any_order_converts_between_the_widths(kernelc, dtype):
    np.save("x.npy", np.asfortranarray(SAMPLE.astype(dtype)))
    assert_array_equal(kernelc.read("x.npy", WIDE), SAMPLE, strict=True)
    assert_array_equal(kernelc.read("x.npy", NARROW), SAMPLE.astype("c8"), strict=True)


def test_real_data_becomes_complex_but_not_the_reverse(kernelc):
    np.savez("x.npz", whole=np.eye(2, dtype=int), both=SAMPLE)
    assert_array_equal(kernelc.read("x.npz:whole", NARROW), np.eye(2, dtype="c8"), strict=True)
    assert "would lose their imaginary parts" in kernelc.refusal("run", kernelc.identity(), "x.npz:both")


def test_safetensors_holds_only_the_narrow_type(kernelc):
    safetensors.numpy.save_file({"x": SAMPLE.astype("c8")}, "x.safetensors")
    kernelc("run", kernelc.identity(NARROW), "x.safetensors", "-o", "y.safetensors")
    assert_array_equal(*safetensors.numpy.load_file("y.safetensors").values(), SAMPLE.astype("c8"), strict=True)
    message = kernelc.refusal("run", kernelc.identity(WIDE), "x.safetensors", "-o", "z.safetensors")
    assert "complex<f64>, which a .safetensors can't hold" in message


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    "symmetry,matrix",
    [
        ("general", SAMPLE),
        ("symmetric", SAMPLE + SAMPLE.T),
        ("hermitian", SAMPLE + SAMPLE.conj().T),
        ("skew-symmetric", SAMPLE - SAMPLE.T),
    ],
)
def test_matrix_market(kernelc, form, symmetry, matrix):
    scipy.io.mmwrite("x.mtx", form(matrix), symmetry=symmetry)
    assert_array_equal(kernelc.read("x.mtx", WIDE), matrix)


def test_matrix_market_files_of_other_programs(kernelc):
    paths = list(Path(os.environ.get("KERNELC_SHARED_DIR", "absent")).glob("data/mtx_forms/*complex*.mtx"))
    if not paths:
        pytest.skip("KERNELC_SHARED_DIR does not name a folder with data/mtx_forms")
    for path in paths:
        assert_array_equal(kernelc.read(path, WIDE), scipy.sparse.coo_array(scipy.io.mmread(path)).toarray())


@pytest.mark.parametrize("layout,value_type", [("csr", SPARSE), ("dia", SPARSE), ("coo", WIDE)])
def test_sparse_files_are_read_and_written(kernelc, layout, value_type):
    scipy.sparse.save_npz("x.npz", scipy.sparse.coo_array(SAMPLE).asformat(layout))
    kernelc("run", kernelc.identity(value_type), "x.npz", "-o", "y.mtx")
    assert_array_equal(scipy.sparse.coo_array(scipy.io.mmread("y.mtx")).toarray(), SAMPLE)


@pytest.mark.parametrize("word", ["2j", "1-2.5e-3j", "(-1e+2+3j)", "7", "0.5", "inf-0j"])
def test_numbers(kernelc, word):
    assert kernelc.read(word, "tensor<complex<f64>>") == complex(word)


def test_random_values_have_two_independent_parts(kernelc):
    z = kernelc.read("random:50x80", NARROW).ravel()
    np.testing.assert_allclose(np.cov(z.real, z.imag), np.eye(2), atol=0.1)


def test_summaries(kernelc):
    np.save("x.npy", np.array([[3 + 4j, -1j, complex(1, np.nan)]]))
    text = kernelc("run", kernelc.identity(WIDE), "x.npy").stdout
    assert "1x3xcomplex<f64>, min abs 1, max abs 5, mean 1.5+1.5j, norm 5.09902, 1 NaN" in text and "3+4j" in text
    assert "sparse 1x3xcomplex<f64>, 3 entries" in kernelc("run", kernelc.identity(SPARSE), "x.npy").stdout
