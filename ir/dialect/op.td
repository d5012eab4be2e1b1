// The base classes of all ops. Every file of ops includes this one.
#ifndef KERNELC_IR_OP_TD
#define KERNELC_IR_OP_TD

include "ir/dialect/dialect.td"
include "ir/dialect/options.td"
include "ir/interfaces/op_interfaces.td"

// An op has no effects on memory unless one of its traits is a KC_Effects. It is never speculatable, since the
// check of a size or of an index may end the call.
class KC_BaseOp<Dialect dialect, string mnemonic, list<Trait> traits>
    : Op<dialect, mnemonic, !listconcat([KC_CheckedAttributes, DeclareOpInterfaceMethods<KC_DeclaredOp>], traits,
                                        !if(!empty(!filter(each, traits, !isa<KC_Effects>(each))),
                                            [NoMemoryEffect]<Trait>, []<Trait>))> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  // The minor version of the plugin ABI that introduced the op.
  int since = 0;
  // For an op of kcl: what messages call it, if a pass always makes it of one op that programs write.
  string writtenAs = "";
}

// An op that programs write. Its summary and description are its entry in the op reference. It must define `sizes`.
class KC_Op<string mnemonic, list<Trait> traits>
    : KC_BaseOp<KC_Dialect, mnemonic, !listconcat([KC_Sizes, KC_CheckedSizes], traits)>;

// An op that only passes write.
class KCL_Op<string mnemonic, list<Trait> traits> : KC_BaseOp<KCL_Dialect, mnemonic, traits>;

// An op that the fusion pass can grow. ir/interfaces/fused_op.hpp has the rules.
class KCL_FusedOp<string mnemonic, dag attributes, list<Trait> traits = []>
    : KCL_Op<mnemonic, !listconcat([KC_HasFusedExprs, KC_Sizes, KC_Lower], traits)> {
  let arguments = !con((ins Variadic<AnyType>:$inputs), attributes);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}

class KCL_RegionOp<string mnemonic, list<Trait> traits> : KCL_Op<mnemonic, !listconcat([SingleBlock], traits)> {
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
}

// Pairs of a way to run an f64 op, as the fp64 attribute names it, and its seconds as in a kcl.alternative. The
// cheapest runs.
defvar KC_Methods = ArrayAttr;
// What the fusion pass sets on an op with an epilogue, to have it write FP8 data and scales.
defvar KC_ScaledOutput = (ins OptionalAttr<KC_Scaling>:$scaled_output, OptionalAttr<KC_Rounding>:$rounding);
// An operand of a product: 0 for a, and 1 for b.
defvar KC_Side = OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<1>]>>;
// The size along each axis of the blocks that share a scale.
def KC_Block : KC_IntsThat<"a list of sizes, with 0 for a whole axis", "0, INT32_MAX">;

#endif // KERNELC_IR_OP_TD
