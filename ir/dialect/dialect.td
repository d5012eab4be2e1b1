// The kc dialect, with the types and attributes that its ops are made of.
#ifndef KERNELC_IR_DIALECT_TD
#define KERNELC_IR_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def KC_Dialect : Dialect {
  let name = "kc";
  let summary = "Tensor ops with accuracy contracts, and what passes rewrite them into";
  let cppNamespace = "::kernelc::ir";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

// ---- Attributes that programs write ----
// These store whatever was written. KC_CheckedAttributes judges it by the attribute's name, because its message can
// show the value and what is allowed, and a TableGen constraint's can't.

class KC_WrittenAttr<string summary, string type, string reader> : Attr<CPred<"true">, summary> {
  let storageType = "::mlir::Attribute";
  let returnType = type;
  let convertFromStorage = "::kernelc::ir::" # reader # "($_self)";
}
def KC_FlagAttr : KC_WrittenAttr<"flag", "bool", "flag_of"> {
  let constBuilderCall = "$_builder.getBoolAttr($0)";
}
def KC_RealAttr : KC_WrittenAttr<"number", "double", "real_of"> {
  let constBuilderCall = "$_builder.getF64FloatAttr($0)";
}
def KC_CountAttr : KC_WrittenAttr<"whole number", "int64_t", "count_of">;
def KC_WordAttr : KC_WrittenAttr<"word", "::llvm::StringRef", "word_of">;
def KC_CountsAttr : KC_WrittenAttr<"list of whole numbers", "::std::vector<int64_t>", "counts_of">;

defvar KC_Flag = DefaultValuedOptionalAttr<KC_FlagAttr, "false">;
defvar KC_Factor = DefaultValuedOptionalAttr<KC_RealAttr, "1.0">;
defvar KC_Count = OptionalAttr<KC_CountAttr>;
defvar KC_Word = OptionalAttr<KC_WordAttr>;

def KC_CheckedAttributes : NativeOpTrait<"CheckedAttributes"> {
  let cppNamespace = "::kernelc::ir";
}

// ---- Tensors ----

def KC_Matrices : RankedTensorOf<[F64, F32, F16, BF16, F8E4M3FN, F8E5M2, F8E8M0FNU], [HasAnyRankOfPred<[2, 3]>],
                                 "a matrix, or a batch of them,">;
// [batch, rows, K] for an operand, and [batch, m, n] for a product.
def KC_Tile : 3DTensorOf<[F64]>;

def KC_Sparse : TypeDef<KC_Dialect, "Sparse"> {
  let mnemonic = "sparse";
  let summary = "a sparse matrix";
  // The tensor that it stands for: [rows, columns] or [rows, columns, heads].
  let parameters = (ins "::mlir::RankedTensorType":$dense);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

// ---- Residues ----

def KC_SchemeAttr : AttrDef<KC_Dialect, "Scheme"> {
  let mnemonic = "scheme";
  let summary = "The moduli of an emulated product, their digits, and the contract that they serve";
  let parameters = (ins StringRefParameter<>:$units, "::mlir::DenseI64ArrayAttr":$moduli,
                        "::mlir::DenseI64ArrayAttr":$radices, "int64_t":$digit_limit, StringRefParameter<>:$accuracy,
                        "int64_t":$bits);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

// An intermediate whose layout is the plugin's own.
class KC_Opaque<string name, string keyword, string about> : TypeDef<KC_Dialect, name> {
  let mnemonic = keyword;
  let summary = about;
}
def KC_Summary : KC_Opaque<"Summary", "summary", "a summary of each row's magnitudes">;
def KC_Choice : KC_Opaque<"Choice", "choice", "the choice of how many moduli to use">;
def KC_Scales : KC_Opaque<"Scales", "scales", "each row's scale">;
def KC_Digits : KC_Opaque<"Digits", "digits", "a factor's digits for each modulus">;
def KC_Residues : KC_Opaque<"Residues", "residues", "a product's residues">;
def KC_Rejected : KC_Opaque<"Rejected", "rejected", "the entries that the guard rejected">;

// ---- Ops ----

class KC_Op<string mnemonic, list<Trait> traits = []>
    : Op<KC_Dialect, mnemonic, !listconcat([KC_CheckedAttributes, Pure], traits)> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def KC_HasFusedExprs : NativeOpTrait<"HasFusedExprs"> {
  let cppNamespace = "::kernelc::ir";
}

// An op that the fusion pass can grow. ir/interfaces/fused_op.hpp has the rules.
class KC_FusedOp<string mnemonic, dag attributes> : KC_Op<mnemonic, [KC_HasFusedExprs]> {
  let arguments = !con((ins Variadic<AnyType>:$inputs), attributes);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}
// Pairs of a way to run an f64 op, as the fp64 attribute names it, and its seconds as in a kc.alternative. The
// cheapest runs.
defvar KC_Methods = ArrayAttr;
// What the fusion pass sets on an op with an epilogue, to have it end by quantising.
defvar KC_Tail = (ins OptionalAttr<StrAttr>:$quantize, OptionalAttr<StrAttr>:$rounding);

#endif // KERNELC_IR_DIALECT_TD
