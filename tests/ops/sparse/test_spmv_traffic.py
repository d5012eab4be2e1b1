"""Every byte and sector that SpMV asks for, beside the cost model's. See docs/internals/solvers.md."""

import json

import numpy as np
import pytest
import scipy.sparse
from sparse.test_spmv import spmv

pytestmark = pytest.mark.only("sm_90")
ROWS = 8192
SECTOR_BYTES = 32
BLOCK_THREADS = 128
HEADER_BYTES = 24  # the fields that a thread of either kernel reads
PIECE_BYTES = 16


def square(rng, pattern, length):
    """Each row has `length` entries: in a band, or one at random in each of that many ranges of columns."""
    if pattern == "banded":
        columns = np.minimum(np.arange(ROWS), ROWS - length)[:, None] + np.arange(length)
    else:
        columns = rng.integers(0, ROWS // length, (ROWS, length)) + np.arange(length) * (ROWS // length)
    starts = np.arange(ROWS + 1) * length
    return scipy.sparse.csr_array((rng.standard_normal(columns.size), columns.ravel(), starts), shape=(ROWS, ROWS))


@pytest.mark.parametrize(
    "pattern,length,sectors_over_model",
    [("banded", 7, 2.9), ("banded", 27, 1.9), ("random", 7, 4.4), ("random", 27, 4.0)],
)
def test_all_traffic_is_accounted_for(kc, rng, pattern, length, sectors_over_model):
    a, x = square(rng, pattern, length), rng.standard_normal(ROWS)
    counters = kc.counted(spmv(), a, x, flags=["--fp64=native"])
    product, hubs = (
        next(each for name, each in counters.items() if word in name) for word in ("4spmv", "hub_pieces")
    )
    files = [kc.saved("model", spmv()), kc.saved("a", a), kc.saved("x", x)]
    [op] = json.loads(kc.command("explain", *files, "--arch", "sm_90", "--fp64=native", "--json").stdout)["ops"]

    def both(what):
        return sum(kernel[f"global_{way}_{what}"] for kernel in (product, hubs) for way in ("load", "store"))

    # The model has each entry's value and column, and each row's piece, result and number of x.
    assert op["bytes"] == 12 * a.nnz + (PIECE_BYTES + 16) * ROWS
    x_again = 8 * (a.nnz - ROWS)
    pieces_again = PIECE_BYTES * (BLOCK_THREADS * product["blocks"] - ROWS)
    headers = HEADER_BYTES * BLOCK_THREADS * (product["blocks"] + hubs["blocks"])
    assert both("bytes") == op["bytes"] + x_again + pieces_again + headers
    assert SECTOR_BYTES * both("sectors") / op["bytes"] == pytest.approx(sectors_over_model, abs=0.1)
