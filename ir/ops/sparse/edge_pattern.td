include "ir/dialect/op.td"
include "ir/ops/sparse/types.td"

def KC_EdgePatternOp : KC_Op<"edge_pattern", [KC_Lower, KC_BindsResults]> {
  let summary = "The pattern whose entry e lies at (rows[e], columns[e])";
  let description = [{
    The entries keep this order, which may be any, and parallel ones count separately. For a graph, the rows are the edges'
    targets and the columns their sources. An index that is negative, or not less than its count, fails the call
    if an op walks the pattern. A matrix of this pattern can't be a function's result, but its `kc.values` can.

        %graph = kc.edge_pattern %targets, %sources, %n, %n
            : (tensor<?xi64>, tensor<?xi64>, index, index) -> !kc.sparse<?x?xi1>
  }];
  let since = 1;
  let arguments = (ins Arg<RankedTensorOf<[I32, I64]>, "Each entry's row: [entries]">:$rows,
                       Arg<RankedTensorOf<[I32, I64]>, "Each entry's column: [entries]">:$columns,
                       Arg<Index, "How many rows the pattern has">:$row_count,
                       Arg<Index, "How many columns it has">:$column_count);
  let results = (outs Res<KC_Sparse, "", [KC_Element<"i1">]>:$result);
  let hasVerifier = 1;
}
