include "ir/dialect/op.td"

def KCL_MatmulOp : KCL_FusedOp<"matmul",
    !con((ins StrAttr:$epilogue, KC_Scaling:$scaling, OptionalAttr<KC_Block>:$a_block, OptionalAttr<KC_Block>:$b_block,
              UnitAttr:$tensor_scaled),
         KC_ScaledOutput),
    [KC_ReadsScaledOperands]> {
  let writtenAs = "kc.gemm";
  let summary = "Multiplies [m, k] by [n, k], or batches of them, and hands each sum to its epilogue";
  let description = [{
    Each operand that has a block, of rows and of K, has its scales after the two operands, and b's tensor scales
    follow if it has any. Either operand may be one matrix that the other's batch shares.
  }];
}
