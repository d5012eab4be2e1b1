// The two dialects.
#ifndef KERNELC_IR_DIALECT_TD
#define KERNELC_IR_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def KC_Dialect : Dialect {
  let name = "kc";
  let summary = "The ops that programs write, and all types";
  let cppNamespace = "::kernelc::ir";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def KCL_Dialect : Dialect {
  let name = "kcl";
  let summary = "The ops that only passes write";
  let cppNamespace = "::kernelc::ir";
}

def KC_ComplexF64 : Complex<F64> { let summary = "complex<f64>"; }
def KC_ComplexF32 : Complex<F32> { let summary = "complex<f32>"; }
defvar KC_ComplexElements = [KC_ComplexF64, KC_ComplexF32];

#endif // KERNELC_IR_DIALECT_TD
