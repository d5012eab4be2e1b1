// The ops that programs write.
include "ir/dialect/dialect.td"
include "ir/ops/ozaki/lowered_ops.td"

def KC_GemmOp : KC_Op<"gemm"> {
  let summary = "alpha * a * b + beta * c, for matrices or batches of them";
  let arguments = (ins KC_Matrices:$a, KC_Matrices:$b, Optional<KC_Matrices>:$c,
                       KC_Flag:$trans_a, KC_Flag:$trans_b, KC_Factor:$alpha, KC_Factor:$beta,
                       KC_Word:$accuracy, KC_Count:$bits, KC_Word:$fp64, KC_Word:$scaling);
  let results = (outs KC_Matrices:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // Whether the FP64 contracts apply.
    bool is_fp64() { return getA().getType().getElementType().isF64(); }
    bool is_on_residues() { return getFp64() == "int8" || getFp64() == "fp8"; }
    // "standard", "exact" or "bits".
    ::llvm::StringRef contract() { return getBits() ? "bits" : getAccuracy().value_or("standard"); }
    // What multiplies c. It is 0 whenever c is not read.
    double effective_beta() { return getC() ? getBeta() : 0.0; }
  }];
}
