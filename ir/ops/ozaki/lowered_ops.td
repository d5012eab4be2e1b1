// The ops that only passes write: choices, tiles and the steps of a product by residues.
#ifndef KERNELC_IR_LOWERED_OPS_TD
#define KERNELC_IR_LOWERED_OPS_TD

include "ir/dialect/dialect.td"

// 0 for a, and 1 for b.
defvar KC_Side = OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>>;

class KC_RegionOp<string mnemonic, list<Trait> traits = []> : KC_Op<mnemonic, !listconcat([SingleBlock], traits)> {
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

def KC_YieldOp : KC_Op<"yield", [Terminator, ParentOneOf<["AlternativeOp", "TileProductOp", "TileKOp"]>]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

// ---- Choices ----

def KC_SelectOp : KC_RegionOp<"select", [NoTerminator]> {
  let summary = "Runs the cheapest of its alternatives, whose costs follow the sizes of its operands";
  let arguments = (ins Variadic<AnyRankedTensor>:$sized);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}

def KC_AlternativeOp : KC_RegionOp<"alternative", [HasParent<"SelectOp">]> {
  let summary = "Ops that give a kc.select's results, and their time as a formula";
  let description = [{
    With `prepared`, it is open only while the host has bound that operand of the kc.select, and may keep what it
    derives from the operand. With `when`, it is open only where that formula is positive, and there goes first.
  }];
  let arguments = (ins StrAttr:$label, StrAttr:$seconds, KC_Side:$prepared, OptionalAttr<StrAttr>:$when);
  let assemblyFormat = "$label `seconds` $seconds attr-dict-with-keyword $region";
}

// ---- Tiles ----

def KC_TileProductOp : KC_RegionOp<"tile_product"> {
  let summary = "Computes a matrix product a tile at a time, so that its intermediates fit in the workspace";
  let description = [{
    The operands are those of a kc.gemm. The region gets the rows of a, the columns of b and the entries of c that one
    tile of the result needs, each with a batch axis and with the summed axis last, and yields that tile. With `whole`,
    that factor is never cut.
  }];
  let arguments = (ins KC_Matrices:$a, KC_Matrices:$b, Optional<KC_Matrices>:$c, KC_Flag:$trans_a, KC_Flag:$trans_b,
                       KC_Side:$whole);
  let results = (outs KC_Matrices:$result);
}

def KC_TileKOp : KC_RegionOp<"tile_terms"> {
  let summary = "Adds up the residues that its region yields for each run of terms of a and b";
  let arguments = (ins KC_Tile:$a, KC_Tile:$b);
  let results = (outs KC_Residues:$residues);
}

// ---- Residues ----

def KC_SameScheme : NativeOpTrait<"SameScheme"> {
  let cppNamespace = "::kernelc::ir";
}

class KC_ResidueOp<string step, dag inputs, dag outputs> : KC_Op<"residue_" # step, [KC_SameScheme]> {
  let arguments = !con(inputs, (ins KC_SchemeAttr:$scheme));
  let results = outputs;
}

def KC_SummarizeOp : KC_ResidueOp<"summarize", (ins KC_Tile:$factor), (outs KC_Summary:$summary)> {
  let summary = "Measures each row of a factor";
}

def KC_ScaleOp : KC_ResidueOp<"scale", (ins KC_Summary:$summary_a, KC_Summary:$summary_b, KC_Side:$prepared),
                              (outs KC_Choice:$choice, KC_Scales:$scales_a, KC_Scales:$scales_b)> {
  let summary = "Picks a prefix of the moduli, and a power of two for each row of both factors";
}

def KC_SplitOp : KC_ResidueOp<"split", (ins KC_Tile:$terms, KC_Scales:$scales, KC_Choice:$choice, I64Attr:$side),
                              (outs KC_Digits:$digits)> {
  let summary = "Scales a run of terms to integers, and reduces them by each modulus; side is 0 for a and 1 for b";
  let hasVerifier = 1;
}

def KC_PrepareOp : KC_ResidueOp<"prepare", (ins KC_Tile:$factor, I64Attr:$side),
                                (outs KC_Summary:$summary, KC_Digits:$digits)> {
  let summary = "Summarises a bound factor and splits it for every modulus, once for each binding";
}

def KC_ProductOp : KC_ResidueOp<"product", (ins KC_Digits:$digits_a, KC_Digits:$digits_b, KC_Choice:$choice),
                                (outs KC_Residues:$residues)> {
  let summary = "Multiplies the digits exactly, for each modulus";
  let hasVerifier = 1;
}

def KC_ReconstructOp : KC_ResidueOp<"reconstruct",
    (ins KC_Residues:$residues, KC_Scales:$scales_a, KC_Scales:$scales_b, KC_Choice:$choice, Optional<KC_Tile>:$c,
         KC_Factor:$alpha, KC_Factor:$beta),
    (outs KC_Tile:$accepted, KC_Rejected:$rejected)> {
  let summary = "Rebuilds the entries that the guard accepts, and marks the others";
  let hasVerifier = 1;
}

def KC_FallbackOp : KC_ResidueOp<"fallback",
    (ins KC_Tile:$accepted, KC_Tile:$a, KC_Tile:$b, KC_Scales:$scales_a, KC_Scales:$scales_b, KC_Rejected:$rejected,
         Optional<KC_Tile>:$c, KC_Factor:$alpha, KC_Factor:$beta),
    (outs KC_Tile:$result)> {
  let summary = "Completes the accepted entries, in place, by computing the rejected ones from the factors";
  let hasVerifier = 1;
}

#endif // KERNELC_IR_LOWERED_OPS_TD
