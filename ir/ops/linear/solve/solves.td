// The dense solves that programs write. The pass kc-block-solves replaces each by ops of blocked.td.
include "ir/dialect/op.td"

def KC_SolveTensor : RankedTensorOf<!listconcat([F64, F32], KC_ComplexElements)>;

def KC_SolveSide : KC_Enum<"SolveSide", [
  KC_Case<"left", "The matrix stands to the left of the unknowns, or of b">,
  KC_Case<"right", "It stands to their right">]>;

def KC_OtherTriangle : KC_Enum<"OtherTriangle", [
  KC_Case<"zero", "It is 0">,
  KC_Case<"keep", "It is a's, bit for bit">]>;

class KC_SolveOp<string mnemonic, dag own>
    : KC_Op<mnemonic, [KC_HandledBy<"kc-block-solves">, KC_ApplyDefaults, KC_TakesComplex]> {
  let arguments = !con(own, (ins KC_AccuracyOption:$accuracy, KC_BitsOption:$bits, KC_Fp64Option:$fp64));
  let hasVerifier = 1;
  let since = 1;
}

defvar KC_RightHandSides = Arg<KC_SolveTensor, "The right-hand sides">;
defvar KC_TransA = Arg<KC_Flag, "Whether the matrix is transposed">;
defvar KC_ConjA = Arg<KC_Flag, "Whether the matrix is conjugated">;
defvar KC_SolveStatus = Res<RankedTensorOf<[I32]>, "For each matrix, 0 or the first pivot that failed, counted from 1",
                            [KC_Element<"i32">]>;

class KC_TriangularOp<string mnemonic> : KC_SolveOp<mnemonic, (ins
    Arg<KC_SolveTensor, "A triangular matrix, or a batch of them">:$a,
    Arg<KC_SolveTensor, "A vector, a matrix, or a batch of matrices">:$b,
    Arg<KC_Default<KC_SolveSide, "left">, "Where the matrix stands">:$side,
    Arg<KC_Flag, "Whether the lower triangle of a, as it is given, holds the matrix, or else the upper">:$lower,
    KC_TransA:$trans_a,
    KC_ConjA:$conj_a,
    Arg<KC_Flag, "Whether the diagonal is taken to be ones, and is not read">:$unit_diagonal)> {
  let results = (outs KC_SolveTensor:$result);
}

def KC_TriangularSolveOp : KC_TriangularOp<"triangular_solve"> {
  let summary = "Solves a·x = b or x·a = b, for a triangular a";
  let description = [{
    a is [n, n]. b is [n, columns], or on the right side [rows, n], or a vector [n]. For a batch, both have one more
    leading axis. The result has b's shape, and may be written over b. The other triangle of a is never read. As in BLAS,
    a 0 on the diagonal is no error, and gives infinities or NaN.

    All tensors have one element type. `accuracy`, `bits` and `fp64` apply only to `f64` and `complex<f64>`, and
    [bound the backward error](../guide/dense-solves.md#accuracy). That holds for all the dense solves.

        %x = kc.triangular_solve %a, %b {lower = true} : (tensor<?x?xf64>, tensor<?x?xf64>) -> tensor<?x?xf64>
  }];
}

def KC_TriangularMultiplyOp : KC_TriangularOp<"triangular_multiply"> {
  let summary = "a·b or b·a, for a triangular a";
  let description = [{
    The shapes are as for `kc.triangular_solve`, which this op undoes. It does half the work of a `kc.gemm`, and its
    result may be written over b. Under `exact` its bits are the same everywhere, but an entry is rounded more than once.

        %y = kc.triangular_multiply %a, %b {side = "right"} : (tensor<?x?xf64>, tensor<?x?xf64>) -> tensor<?x?xf64>
  }];
}

def KC_CholeskyOp : KC_SolveOp<"cholesky", (ins
    Arg<KC_SolveTensor, "A Hermitian positive definite matrix, or a batch of them">:$a,
    Arg<KC_Default<KC_Bool, "true">, "Whether the lower triangle is used, or else the upper">:$lower,
    Arg<KC_Default<KC_OtherTriangle, "zero">, "What the result's other triangle holds">:$other)> {
  let summary = "Factors a as L·Lᴴ, or as Uᴴ·U";
  let description = [{
    a is [n, n] or [batch, n, n]. Only one of its triangles counts, without the diagonal's imaginary parts. The factor
    may be written over a.

    `status` has rank 0, or is [batch]. It is LAPACK's `info`: if it is i > 0, the leading minor of order i is not
    positive, and only the factor's first i - 1 rows and columns mean anything. If the program doesn't use `status`, such
    a matrix fails the call.

        %l, %status = kc.cholesky %a : (tensor<?x?xf64>) -> (tensor<?x?xf64>, tensor<i32>)
  }];
  let results = (outs Res<KC_SolveTensor, "L, or U">:$factor, KC_SolveStatus:$status);
}

def KC_LuOp : KC_SolveOp<"lu", (ins Arg<KC_SolveTensor, "A matrix, or a batch of them">:$a)> {
  let summary = "Factors a as P·L·U, with partial pivoting";
  let description = [{
    a is [m, n] or [batch, m, n], and `lu` may be written over it. `pivots` is [min(m, n)], after the batch. Row i was
    swapped with row `pivots[i]`, for i = 0, 1 and so on: LAPACK's swaps, counted from 0 as SciPy's are.

    `status` has rank 0, or is [batch]. It is LAPACK's `info`: if it is i > 0, entry i of U's diagonal, counted from 1, is
    the first that is 0. The factors are complete all the same. If the program doesn't use `status`, such a matrix fails
    the call.

        %lu, %pivots, %status = kc.lu %a : (tensor<?x?xf64>) -> (tensor<?x?xf64>, tensor<?xi32>, tensor<i32>)
  }];
  let results = (outs Res<KC_SolveTensor, "U, and below it L without its diagonal of ones">:$lu,
                      Res<RankedTensorOf<[I32]>, "The swaps", [KC_Element<"i32">]>:$pivots,
                      KC_SolveStatus:$status);
}

def KC_CholeskySolveOp : KC_SolveOp<"cholesky_solve", (ins
    Arg<KC_SolveTensor, "What `kc.cholesky` gave">:$factor,
    KC_RightHandSides:$b,
    Arg<KC_Default<KC_Bool, "true">, "Whether the factor is L, or else U">:$lower)> {
  let summary = "Solves a·x = b, given the Cholesky factor of a";
  let description = [{
    The shapes are as for `kc.triangular_solve` on the left side. The factor's other triangle is never read.

        %x = kc.cholesky_solve %l, %b : (tensor<?x?xf64>, tensor<?xf64>) -> tensor<?xf64>
  }];
  let results = (outs KC_SolveTensor:$result);
}

def KC_LuSolveOp : KC_SolveOp<"lu_solve", (ins
    Arg<KC_SolveTensor, "The factors that `kc.lu` gave, of a square matrix">:$lu,
    Arg<RankedTensorOf<[I32]>, "Its swaps">:$pivots,
    KC_RightHandSides:$b,
    KC_TransA:$trans_a,
    KC_ConjA:$conj_a)> {
  let summary = "Solves a·x = b, given the LU factors of a";
  let description = [{
    The shapes are as for `kc.triangular_solve` on the left side. A pivot that is no row of the matrix fails the call.

        %x = kc.lu_solve %lu, %pivots, %b : (tensor<?x?xf64>, tensor<?xi32>, tensor<?x?xf64>) -> tensor<?x?xf64>
  }];
  let results = (outs KC_SolveTensor:$result);
}
