include "ir/ops/sparse/traits.td"

def KCL_SparseSoftmaxOp : KCL_Op<"sparse_softmax", [KC_Sizes, KC_CheckedSizes, KC_Lower, KC_ReadsFormat]> {
  let writtenAs = "kc.softmax";
  let summary = "A kc.softmax of a sparse matrix";
  let arguments = (ins KC_Sparse:$matrix);
  let results = (outs KC_Sparse:$result);
  let hasVerifier = 1;
}
