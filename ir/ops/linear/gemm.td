include "ir/dialect/op.td"
include "ir/ops/linear/triangle.td"
include "ir/ops/linear/types.td"

def KC_GemmOp : KC_Op<"gemm", [KC_Lower, KC_InPlace, KC_Describe, KC_Widen, KC_ApplyDefaults, KC_Scale,
                               KC_MatrixProduct, KC_KeepsHistory, KC_TakesComplex]> {
  let summary = "alpha * a * b + beta * c, for vectors, matrices or batches of matrices";
  let description = [{
    The shapes pair as in NumPy's `matmul`. a is [..., m, k] and b is [..., k, n], and the result is [..., m, n]. An
    operand may also be a vector [k], which has no m or n to give the result, and which `trans_a` or `trans_b` leaves
    as it is. c has the result's shape. With beta 0, c is not read, but its shape is still checked.

    The leading axes are batches, matched from the last. An operand is repeated along one that it lacks, or whose size
    its type gives as 1. A `?` is never repeated: it must equal the other operand's size. A matrix that the whole batch
    shares is not copied, nor is a b that is shared along the last batch axes of an a without `trans_a`. Any other
    operand that is repeated is copied.

    With a `triangle`, a and b must be matrices, and m may differ from n. Outside the triangle the result is c, bit for
    bit and whatever beta is, or 0 if there is no c. An `f64` product then does about half the work, as BLAS's `syrk`
    does, unless it is thin. Narrower ones compute every entry.

    a and b have one float type, though the two FP8 formats mix. The result and c have that type or a wider one.
    Narrow products sum in f32, apply alpha and beta to that sum, and round once.

    If a or b is complex, so are c and the result, and the parts of all have one type. The other operand may be real.
    Each part of a complex product meets the contract as a real product of 2k terms, or of k if an operand is
    real. alpha and beta are real.

    `accuracy`, `bits` and `fp64` apply only to `f64` and `complex<f64>` operands, and a recipe only to narrower real
    ones. `fp64 = "native"` with
    `accuracy = "exact"` or with `bits` is an error, even if one of them is a default. `fp64 = "int64"` is only for
    products whose declared m or n is at most 8.

        %y = kc.gemm %a, %b {trans_b = true} : (tensor<?x64xf32>, tensor<32x64xf32>) -> tensor<?x32xf32>
  }];
  let arguments = (ins
    Arg<KC_GemmTensor, "The left operand">:$a,
    Arg<KC_GemmTensor, "The right operand">:$b,
    Arg<Optional<KC_GemmTensor>, "What is added to the product">:$c,
    Arg<KC_Flag, "Whether a is given as [k, m]">:$trans_a,
    Arg<KC_Flag, "Whether b is given as [n, k]">:$trans_b,
    Arg<KC_Flag, "Whether a is conjugated. It changes no real operand", [KC_Since<1>]>:$conj_a,
    Arg<KC_Flag, "Whether b is conjugated", [KC_Since<1>]>:$conj_b,
    Arg<KC_Multiplier, "Multiplies the product">:$alpha,
    Arg<KC_Multiplier, "Multiplies c">:$beta,
    KC_AccuracyOption:$accuracy,
    KC_BitsOption:$bits,
    KC_Fp64Option:$fp64,
    KC_ScalingOption:$scaling,
    Arg<KC_Default<KC_Triangle, "full">, "The entries that are computed", [KC_Since<1>]>:$triangle);
  let results = (outs Res<KC_GemmTensor, "",
                          [KC_Element<"c">, KC_Element<"f32", "a", ["f8E4M3FN", "f8E5M2"]>,
                           KC_Element<"b", "b", ["complex<f64>", "complex<f32>"]>]>:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::LogicalResult verify_elements();
    // Whether the FP64 contracts apply.
    bool is_fp64();
    bool is_complex() { return ::mlir::isa<::mlir::ComplexType>(getType().getElementType()); }
    bool is_scaled() { return !is_fp64() && !is_complex(); }
    // "standard", "normwise", "exact" or "bits".
    ::llvm::StringRef contract() { return getBits() ? "bits" : spelling(getAccuracy().value_or(Accuracy::kStandard)); }
    // What multiplies c. It is 0 whenever c is not read.
    double effective_beta() { return getC() ? getBeta() : 0.0; }
  }];
}
