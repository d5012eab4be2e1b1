// The ops of a product by residues.
include "ir/dialect/op.td"
include "ir/ops/ozaki/types.td"

def KC_SameScheme : KC_Trait<"SameScheme">, KC_DeclaredIn<"ir/ops/ozaki/same_scheme.hpp">;

class KCL_ResidueOp<string step, dag inputs, dag outputs> : KCL_Op<"residue_" # step, [KC_Lower, KC_SameScheme, KC_TakesComplex]> {
  let arguments = !con(inputs, (ins KC_SchemeAttr:$scheme));
  let results = outputs;
}

def KCL_ResidueSummarizeOp : KCL_ResidueOp<"summarize", (ins KC_Tile:$operand_tile), (outs KC_Summary:$summary)> {
  let summary = "Measures each row of an operand";
}

def KCL_ResidueScaleOp : KCL_ResidueOp<"scale", (ins KC_Summary:$summary_a, KC_Summary:$summary_b, Variadic<KC_Tile>:$sampled,
         KC_Side:$prepared, OptionalAttr<DenseF64ArrayAttr>:$costs),
    (outs KC_Choice:$choice, KC_Scales:$scales_a, KC_Scales:$scales_b)> {
  let summary = "Picks a prefix of the moduli, and a power of two for each row of both operands";
  let description = [{
    If a sample may skip the residues, it also takes a and b, and the costs of splitting, multiplying and rebuilding.
  }];
  let hasVerifier = 1;
}

def KCL_ResidueSplitOp : KCL_ResidueOp<"split", (ins KC_Tile:$terms, KC_Scales:$scales, KC_Choice:$choice, I64Attr:$side,
         UnitAttr:$conj),
    (outs KC_Digits:$digits)> {
  let summary = "Scales a run of terms to integers, and reduces them by each modulus; side is 0 for a and 1 for b";
  let hasVerifier = 1;
}

def KCL_ResiduePrepareOp : KCL_ResidueOp<"prepare", (ins KC_Tile:$operand_tile, I64Attr:$side, UnitAttr:$conj),
    (outs KC_Summary:$summary, KC_Digits:$digits)> {
  let summary = "Summarises a bound operand and splits it for every modulus, once for each binding";
}

def KCL_ResidueProductOp : KCL_ResidueOp<"product", (ins KC_Digits:$digits_a, KC_Digits:$digits_b, KC_Choice:$choice),
    (outs KC_Residues:$residues)> {
  let summary = "Multiplies the digits exactly, for each modulus";
  let hasVerifier = 1;
}

def KCL_ResidueReconstructOp : KCL_ResidueOp<"reconstruct",
    (ins KC_Residues:$residues, KC_Scales:$scales_a, KC_Scales:$scales_b, KC_Choice:$choice, Optional<KC_Tile>:$c,
         KC_Multiplier:$alpha, KC_Multiplier:$beta),
    (outs KC_Tile:$accepted, KC_Rejected:$rejected)> {
  let summary = "Rebuilds the entries that the guard accepts, and marks the others";
  let hasVerifier = 1;
}

def KCL_ResidueFallbackOp : KCL_ResidueOp<"fallback",
    (ins KC_Tile:$accepted, KC_Tile:$a, KC_Tile:$b, KC_Scales:$scales_a, KC_Scales:$scales_b, KC_Rejected:$rejected,
         Optional<KC_Tile>:$c, KC_Multiplier:$alpha, KC_Multiplier:$beta, UnitAttr:$conj_a, UnitAttr:$conj_b),
    (outs KC_Tile:$result)> {
  let summary = "Completes the accepted entries, in place, by computing the rejected ones from the operands";
  let hasVerifier = 1;
}
