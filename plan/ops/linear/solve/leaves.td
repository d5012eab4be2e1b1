include "plan/ops/plan_op.td"

defvar SolveTypes = ["f64", "f32", "complex<f64>", "complex<f32>"];

def SolveStatus : Tensor<"status", "[batch]",
    "0, or the place of the first pivot that failed, counted from 1. If `first` is not 0 it is read, and kept unless it is 0",
    I32>;
def FirstPivot : Parameter<"first", "The place of the first pivot in the whole matrix, counted from 0">;

def LuPanel : PlanOp<"lu_panel", 1> {
  let summary = "Factors a panel as P·L·U, with partial pivoting";
  let description = [{
    This op and the next three are the leaves of a blocked factorisation or solve. Each reads its outputs and
    overwrites them, and is right at any size, but is meant for an n of up to about 128. A transposed view gives the
    other side or triangle. [`dense_solves.hpp`](../../numerics/functions/dense_solves.hpp) fixes every bit.

    A pivot is the first entry of the largest |re| + |im| in what is left of its column, where NaN is the largest of
    all. One that is 0 fails, and the entries below it are not divided. If the launch has counters, a failure
    here or in `cholesky_block` also sets `BAD_INDEX` to the status.
  }];
  let sources = ["kc.lu"];
  let outputs = [
    Tensor<"a", "[batch, m, n]", "It becomes U, and L without its diagonal of ones", SolveTypes>,
    Tensor<"pivots", "[batch, ?]", "For each of the first min(m, n) rows, `first` plus the row that it was swapped with", I32>,
    SolveStatus,
  ];
  let parameters = [FirstPivot];
}

def CholeskyBlock : PlanOp<"cholesky_block", 1> {
  let summary = "Factors a Hermitian block as L·Lᴴ";
  let description = [{
    Only the lower triangle is read, and the diagonal's imaginary parts become 0. A pivot that is not
    positive fails. It is stored in place of its root, and the work goes on.
  }];
  let sources = ["kc.cholesky"];
  let outputs = [Tensor<"a", "[batch, n, n]", "", SolveTypes>, SolveStatus];
  let parameters = [FirstPivot];
  let attributes = [Bool<"zero_upper", "If set, the entries above the diagonal become 0. Otherwise they are not written", default = "0">];
}

def TriangularBlock : PlanOp<"triangular_block", 1> {
  let summary = "Replaces x by a⁻¹·x or a·x, for a triangular block a";
  let sources = ["kc.triangular_solve", "kc.triangular_multiply", "kc.lu_solve", "kc.cholesky_solve"];
  let inputs = [Tensor<"a", "[batch, n, n]", "Its other triangle is not read", SolveTypes>];
  let outputs = [Tensor<"x", "[batch, n, columns]", "Of a's type. It shares no element with a's triangle", SolveTypes>];
  let attributes = [
    Bool<"solve", "Whether it solves, or multiplies">,
    Bool<"lower", "">,
    Bool<"conj", "Whether a is conjugated">,
    Bool<"unit_diagonal", "If set, a's diagonal is taken to be ones, and is not read">,
  ];
}

def SwapRows : PlanOp<"swap_rows", 1> {
  let summary = "Swaps row `first` + i with row `pivots[i]`, for each i in turn";
  let description = [{
    A pivot that is no row of x is skipped, and sets the counter `BAD_INDEX` to its row-major place in `pivots`.
  }];
  let sources = ["kc.lu", "kc.lu_solve"];
  let inputs = [Tensor<"pivots", "[batch, swaps]", "`first` + swaps is at most m", I32>];
  let outputs = [Tensor<"x", "[batch, m, columns]", "", SolveTypes>];
  let parameters = [FirstPivot];
  let attributes = [Bool<"backward", "If set, i counts down, which undoes the swaps">];
}
