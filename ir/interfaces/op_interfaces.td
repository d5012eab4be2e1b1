// All that passes ask of an op. An op lists the traits named KC_..., and defines their methods in its .cpp; a method
// that it leaves out is a link error. ir/interfaces/external_models.hpp gives the same to the ops of other dialects.
#ifndef KERNELC_IR_OP_INTERFACES_TD
#define KERNELC_IR_OP_INTERFACES_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class KC_Interface<string name, list<InterfaceMethod> declared> : OpInterface<name> {
  let cppNamespace = "::kernelc::ir";
  let methods = declared;
}

class KC_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::kernelc::ir";
}

// ---- Every op ----

def KC_DeclaredOp : KC_Interface<"DeclaredOp", [
  StaticInterfaceMethod<"What the op's .td file declares. It is generated", "const ::kernelc::ir::OpSchema&",
                        "schema">]>;

def KC_CheckedAttributes : KC_Trait<"CheckedAttributes">, StructuralOpTrait;

// ---- Sizes ----

def KC_SizedOp : KC_Interface<"SizedOp", [
  InterfaceMethod<[{
    States what the operands' sizes must satisfy, and gives the results' shapes. The verifier checks the rules whose
    sizes are static, after the op's own `verify` has checked ranks and attributes. The plan checks the others.
  }], "void", "sizes", (ins "::kernelc::ir::SizeRules&":$rules)>]>;
def KC_Sizes : DeclareOpInterfaceMethods<KC_SizedOp>;

def KC_CheckedSizes : KC_Trait<"CheckedSizes">;
// A pass always calls require_size_rules on the op, so lowering doesn't repeat the checks.
def KC_SizesRequiredByPass : KC_Trait<"SizesRequiredByPass">;

// `lower` binds the results to memory that exists, as a view's does. Any other op's results have been given theirs.
def KC_BindsResults : KC_Trait<"BindsResults">;

// ---- What becomes of an op. It needs one of these at least ----

class KC_Fate;

def KC_LowerableOp : KC_Interface<"LowerableOp", [
  InterfaceMethod<"Adds the op's steps to the plan. Its size rules have been checked, unless it has regions",
                  "void", "lower", (ins "::kernelc::ir::Lowerer&":$lowerer)>]>;
def KC_Lower : DeclareOpInterfaceMethods<KC_LowerableOp>, KC_Fate;

def KC_DecomposableOp : KC_Interface<"DecomposableOp", [
  InterfaceMethod<"Builds the op's results from other ops that programs may write, and returns them",
                  "::llvm::SmallVector<::mlir::Value>", "decompose", (ins "::mlir::OpBuilder&":$builder)>]>;
def KC_Decompose : DeclareOpInterfaceMethods<KC_DecomposableOp>, KC_Fate;

def KC_FusibleOp : KC_Interface<"FusibleOp", [
  InterfaceMethod<"Replaces the op by ops with fused expressions, or by views that have their sizes as operands",
                  "void", "to_fused", (ins "::kernelc::ir::FusedRewriter&":$rewriter)>]>;
def KC_ToFused : DeclareOpInterfaceMethods<KC_FusibleOp>, KC_Fate;

// The named pass replaces the op, or the named op around it lowers it.
class KC_HandledBy<string name> : KC_Trait<"HasHandler">, KC_Fate {
  string handler = name;
}

// ---- Optional ----

def KC_DescribedOp : KC_Interface<"DescribedOp", [
  InterfaceMethod<"The attributes that a plugin is asked about, where declared_attributes(op) doesn't give them",
                  "::kernelc::plan::Attributes", "describe">]>;
def KC_Describe : DeclareOpInterfaceMethods<KC_DescribedOp>;

def KC_WidenedOp : KC_Interface<"WidenedOp", [
  InterfaceMethod<"Extends the operands, if the result's type would show that they are narrow",
                  "void", "widen", (ins "const ::kernelc::ir::Defaults&":$defaults)>]>;
def KC_Widen : DeclareOpInterfaceMethods<KC_WidenedOp>;

def KC_DefaultedOp : KC_Interface<"DefaultedOp", [
  InterfaceMethod<"Sets the attributes of ir/dialect/options.td that the program left out",
                  "::mlir::LogicalResult", "apply_defaults", (ins "const ::kernelc::ir::Defaults&":$defaults)>]>;
def KC_ApplyDefaults : DeclareOpInterfaceMethods<KC_DefaultedOp>;

def KC_InPlaceOp : KC_Interface<"InPlaceOp", [
  InterfaceMethod<"Whether the result may be written over this operand. Fused expressions answer for what they load",
                  "bool", "may_overwrite", (ins "::mlir::Value":$operand)>]>;
def KC_InPlace : DeclareOpInterfaceMethods<KC_InPlaceOp>;

def KC_ViewOp : KC_Interface<"ViewOp", [
  InterfaceMethod<"The first operand, whose memory the result shows", "::mlir::Value", "viewed">]>;
def KC_View : DeclareOpInterfaceMethods<KC_ViewOp>;

def KC_UpdateOp : KC_Interface<"UpdateOp", [
  InterfaceMethod<"The operand that the result is, but for a part that may be replaced in place",
                  "::mlir::Value", "updated">]>;
def KC_Update : DeclareOpInterfaceMethods<KC_UpdateOp>;

def KC_ScaledOp : KC_Interface<"ScaledOp", [
  InterfaceMethod<"Replaces the op by one that plugins run, with what its `scaling` needs before it",
                  "::mlir::LogicalResult", "apply_scaling", (ins "::kernelc::ir::ScalingRewriter&":$rewriter)>,
  InterfaceMethod<"Whether apply_scaling is called", "bool", "is_scaled", (ins), "", "return true;">]>;
def KC_Scale : DeclareOpInterfaceMethods<KC_ScaledOp>;

def KC_MatrixProductOp : KC_Interface<"MatrixProductOp", [
  InterfaceMethod<"The axes of operand 0 or 1, with the summed one last", "::std::vector<int64_t>", "operand_axes",
                  (ins "int":$side)>,
  InterfaceMethod<"Where each group of operand 0's rows starts, or null if all rows meet one matrix", "::mlir::Value",
                  "group_offsets">]>;
def KC_MatrixProduct : DeclareOpInterfaceMethods<KC_MatrixProductOp>;

// Its kernel reads FP8 data and scales as they are, so those of bound weights can be kept between calls.
def KC_ReadsScaledOperands : KC_Trait<"ReadsScaledOperands">;

// The op takes or gives complex numbers. The verifier refuses them for any other op of kc.
def KC_TakesComplex : KC_Trait<"TakesComplex">;
// Each part of a complex result is the same op of that part of each complex operand, as for an op that moves data or
// is linear with real coefficients. The pass kc-split-complex rewrites it so.
def KC_ActsOnParts : TraitList<[KC_TakesComplex, KC_Trait<"ActsOnParts">]>;

def KC_HasFusedExprs : KC_Trait<"HasFusedExprs">;
// The own operands of this op with fused expressions are a size for each `?` of its first result.
def KC_TakesItsSizes : KC_Trait<"TakesItsSizes">;

// ---- Effects ----

class KC_Effects<list<Trait> traits> : TraitList<traits>;

// The op exists to end a call whose condition fails, so it stays although it has no result.
def KC_EndsCall : KC_Effects<[MemoryEffects<[MemWrite<Resource<"::kernelc::ir::CallStatus">>]>]>;
// With scaling = "delayed", the op keeps a history from call to call.
def KC_KeepsHistory : KC_Effects<[KC_Trait<"KeepsHistory">, MemoryEffectsOpInterface]>;
def KC_EffectsOfRegions : KC_Effects<[RecursiveMemoryEffects]>;
// The op is a part of the op around it, and goes only with that.
def KC_PartOfParent : KC_Effects<[]>;

#endif // KERNELC_IR_OP_INTERFACES_TD
