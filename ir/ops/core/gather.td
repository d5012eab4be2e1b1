include "ir/dialect/op.td"

def KC_GatherOp : KC_Op<"gather", [KC_Lower]> {
  let summary = "The rows of x that the indices name";
  let description = [{
    The result has the shape of `indices`, followed by that of x without its first axis, and x's element type. The
    indices may have any rank. An index that is negative, or not less than the number of rows, fails the call.

        %rows = kc.gather %table, %tokens : (tensor<?x64xf32>, tensor<?xi32>) -> tensor<?x64xf32>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<RankedTensorOf<[I32, I64]>, "The rows to take">:$indices);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
