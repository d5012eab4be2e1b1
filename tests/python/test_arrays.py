"""Dense arrays that kernels can't take as they lie."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelc

EXAMPLES = Path(__file__).parents[2] / "examples"
A, B = np.arange(12.0).reshape(3, 4), np.arange(8.0).reshape(4, 2) - 3


def filled(place, array):
    place[...] = array
    return place


AWKWARD = {
    "unaligned": lambda x: filled(np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1), x),
    "packed": lambda x: filled(np.zeros(x.shape, [("x", x.dtype), ("flag", "u1")])["x"], x),
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.fixture(params=AWKWARD)
def awkward(request):
    return AWKWARD[request.param]


def test_it_is_read_and_written(awkward):
    out = awkward(np.zeros((3, 2)))
    assert kernelc.matmul(awkward(A), awkward(B), out=out) is out
    assert_array_equal(out, A @ B)


@pytest.mark.parametrize("layout", ["unaligned", "packed"])
def test_bf16_too(layout):
    a, b = (AWKWARD[layout](each.astype(ml_dtypes.bfloat16)) for each in (A, B))
    assert_array_equal(kernelc.matmul(a, b).astype(float), A @ B)


def test_an_argument_that_is_written_over(awkward):
    b = awkward(np.ones((3, 2)))
    residual = kernelc.compile(EXAMPLES / "residual.ir")
    assert residual(A, B, b) is b and residual(A, B, b, out=b) is b
    assert_array_equal(b, 1 - 2 * A @ B)


def test_bound_and_prepared_functions_read_the_present_data(awkward):
    a, out = awkward(A), awkward(np.zeros((3, 2)))
    prepared = kernelc.compile(EXAMPLES / "gemm.ir").bind(b=awkward(B)).prepare(a)
    for turn in range(2):
        a[...] = A + turn
        assert_array_equal(prepared(a), (A + turn) @ B)
        prepared(A + turn, out=out)
        assert_array_equal(out, (A + turn) @ B)


def test_a_read_only_memory_map(tmp_path):
    (tmp_path / "weights").write_bytes(b"abc" + A.tobytes())
    a = np.memmap(tmp_path / "weights", float, "r", 3, A.shape)
    assert_array_equal(kernelc.matmul(a, B), A @ B)
    with pytest.raises(kernelc.ArgumentError, match="result 'out' would be written to a read-only"):
        kernelc.matmul(A, np.eye(4), out=a)


def test_results_that_overlap_are_refused_although_they_are_copied():
    both = kernelc.compile("""!v = tensor<?xf64>
    func.func @both(%x: !v) -> (!v, !v) {
      %y = arith.negf %x : !v
      return %x, %y : !v, !v
    }""")
    out = AWKWARD["unaligned"](np.zeros(4))
    both(np.ones(2), out=(out[::2], out[1::2]))
    assert out.tolist() == [1, -1, 1, -1]
    with pytest.raises(kernelc.ArgumentError, match="overlap"):
        both(np.ones(2), out=(out[:2], out[1:3]))


def test_indices_of_another_width():
    rows = kernelc.compile("""func.func @rows(%x: tensor<?x?xf64>, %at: tensor<?xi32>) -> tensor<?x?xf64> {
      %y = kc.gather %x, %at : (tensor<?x?xf64>, tensor<?xi32>) -> tensor<?x?xf64>
      return %y : tensor<?x?xf64>
    }""")
    for dtype in ("i8", "u1", ">i4"):
        assert_array_equal(rows(A, np.array([2, 0], dtype)), A[[2, 0]])
    with pytest.raises(kernelc.ArgumentError, match="'at' has a value that i32 can't hold"):
        rows(A, np.array([2**32]))


def test_bytes_are_the_bits_of_an_8_bit_float():
    widen = kernelc.compile("""!data = tensor<?x?xf8E4M3FN>
    !scales = tensor<?x?xf8E8M0FNU>
    func.func @widen(%data: !data, %scales: !scales) -> (tensor<?x?xf32>, !data) {
      %x = kc.dequantize %data, %scales : (!data, !scales) -> tensor<?x?xf32>
      return %x, %data : tensor<?x?xf32>, !data
    }""")
    data, out = np.full((1, 32), 1.5, ml_dtypes.float8_e4m3fn).view("u1"), np.zeros((1, 32), "u1")
    wide, _ = widen(data, kernelc.to_device(np.array([[128]], "u1"), "cpu"), out=(None, out))
    assert_array_equal(wide, 3)
    assert_array_equal(out, data)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u4", "u8"])
def test_attention_takes_lengths_of_any_width(dtype):
    q, v = np.zeros((1, 1, 4, 4), "f4"), np.arange(16, dtype="f4").reshape(1, 1, 4, 4)
    assert_array_equal(kernelc.attention(q, q, v, lengths=np.array([2], dtype))[0, 0, 0], [2, 3, 4, 5])


@pytest.mark.parametrize(("element", "dtype"), [("i8", np.int8), ("i16", np.int16), ("ui8", np.uint8)])
@pytest.mark.parametrize("backend", ["cpu", pytest.param("sim:sm_90", marks=pytest.mark.simulator)])
def test_narrow_integers(element, dtype, backend):
    matrix = f"tensor<?x?x{element}>"
    transpose = kernelc.compile(
        f"""func.func @main(%x: {matrix}) -> {matrix} {{
          %t = kc.transpose %x : ({matrix}) -> {matrix}
          return %t : {matrix}
        }}""",
        backend=backend,
    )
    x = np.arange(-6, 18).astype(dtype).reshape(4, 6)[::-1, ::2]
    assert_array_equal(transpose(kernelc.to_device(x, backend)).numpy(), x.T, strict=True)
    if backend == "cpu":
        assert_array_equal(transpose(x), x.T, strict=True)
