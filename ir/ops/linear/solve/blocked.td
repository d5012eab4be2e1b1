// What the pass kc-block-solves makes of the dense solves. docs/internals/dense-solves.md has the algorithms.
include "ir/dialect/op.td"

// The op copies an operand to its first result, and works there in place, on leaves and with updates. Its region is
// the update: it takes the blocks a [batch, m, k], b [batch, n, k] and c [batch, m, n], of which c overlaps neither of
// the others, and yields the new c. So later passes treat the product in it as they do any other.
class KCL_BlockedOp<string mnemonic> : KCL_RegionOp<mnemonic, [KC_Sizes, KC_Lower, KC_TakesComplex]>;

def KCL_BlockedTriangularOp : KCL_BlockedOp<"blocked_triangular"> {
  let summary = "Solves with a triangular matrix, or multiplies by it";
  let description = [{
    The matrix stands on the left, after `trans_a` and `trans_b` have transposed the operands. `lower` is said of it then.
  }];
  let arguments = (ins AnyRankedTensor:$a, AnyRankedTensor:$b, KC_Flag:$solve, KC_Flag:$lower, KC_Flag:$conj,
                       KC_Flag:$unit_diagonal, KC_Flag:$trans_a, KC_Flag:$trans_b);
  let results = (outs AnyRankedTensor:$result);
}

def KCL_BlockedCholeskyOp : KCL_BlockedOp<"blocked_cholesky"> {
  let summary = "A kc.cholesky. If it is `checked`, a pivot that fails ends the call";
  let arguments = (ins AnyRankedTensor:$a, KC_Flag:$lower, KC_Flag:$zero_other, KC_Flag:$checked);
  let results = (outs AnyRankedTensor:$factor, AnyRankedTensor:$status);
}

def KCL_BlockedLuOp : KCL_BlockedOp<"blocked_lu"> {
  let summary = "A kc.lu. If it is `checked`, a pivot that fails ends the call";
  let arguments = (ins AnyRankedTensor:$a, KC_Flag:$checked);
  let results = (outs AnyRankedTensor:$lu, AnyRankedTensor:$pivots, AnyRankedTensor:$status);
}

def KCL_SwapRowsOp : KCL_Op<"swap_rows", [KC_Sizes, KC_Lower, KC_TakesComplex]> {
  let writtenAs = "kc.lu_solve";
  let summary = "Applies the swaps of a kc.lu to the rows of x, or with `backward` undoes them";
  let arguments = (ins AnyRankedTensor:$x, AnyRankedTensor:$pivots, KC_Flag:$backward);
  let results = (outs AnyRankedTensor:$result);
}
