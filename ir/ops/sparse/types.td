#ifndef KERNELC_IR_SPARSE_TYPES_TD
#define KERNELC_IR_SPARSE_TYPES_TD

include "ir/dialect/dialect.td"

def KC_Sparse : TypeDef<KC_Dialect, "Sparse"> {
  let mnemonic = "sparse";
  let summary = "a sparse matrix";
  // The tensor that it stands for: [rows, columns] or [rows, columns, heads].
  let parameters = (ins "::mlir::RankedTensorType":$dense);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

#endif // KERNELC_IR_SPARSE_TYPES_TD
