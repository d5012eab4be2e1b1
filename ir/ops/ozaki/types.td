#ifndef KERNELC_IR_OZAKI_TYPES_TD
#define KERNELC_IR_OZAKI_TYPES_TD

include "ir/dialect/dialect.td"

def KC_SchemeAttr : AttrDef<KC_Dialect, "Scheme"> {
  let mnemonic = "scheme";
  let summary = "The moduli of an emulated product, their digits, and the contract that they serve";
  let parameters = (ins StringRefParameter<>:$units, "::mlir::DenseI64ArrayAttr":$moduli,
                        "::mlir::DenseI64ArrayAttr":$radices, "int64_t":$digit_limit, StringRefParameter<>:$accuracy,
                        "int64_t":$bits, DefaultValuedParameter<"bool", "false">:$complex);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

// [batch, rows, K] for an operand, and [batch, m, n] for a product.
def KC_Tile : 3DTensorOf<[F64, KC_ComplexF64]>;

// An intermediate whose layout is the plugin's own.
class KC_Opaque<string name, string keyword, string about> : TypeDef<KC_Dialect, name> {
  let mnemonic = keyword;
  let summary = about;
}
def KC_Summary : KC_Opaque<"Summary", "summary", "a summary of each row's magnitudes">;
def KC_Choice : KC_Opaque<"Choice", "choice", "the choice of how many moduli to use">;
def KC_Scales : KC_Opaque<"Scales", "scales", "each row's scale">;
def KC_Digits : KC_Opaque<"Digits", "digits", "an operand's digits for each modulus">;
def KC_Residues : KC_Opaque<"Residues", "residues", "a product's residues">;
def KC_Rejected : KC_Opaque<"Rejected", "rejected", "the entries that the guard rejected">;

#endif // KERNELC_IR_OZAKI_TYPES_TD
