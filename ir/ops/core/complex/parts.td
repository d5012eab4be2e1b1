include "ir/ops/core/complex/operands.td"

class KC_PartOp<string name> : KC_Op<name, [KC_TakesComplex, KC_ToFused, KC_Lower, KC_View]> {
  let since = 1;
  let arguments = (ins Arg<KC_Complexes, "The complex numbers">:$x);
  let results = (outs Res<KC_Reals, "", [KC_Element<"part of x">]>:$result);
  let hasVerifier = 1;
}

def KC_RealOp : KC_PartOp<"real"> {
  let summary = "the real parts of x";
  let description = [{
    It is a view, so nothing is copied.

        %re = kc.real %z : (tensor<?xcomplex<f64>>) -> tensor<?xf64>
  }];
}

def KC_ImagOp : KC_PartOp<"imag"> {
  let summary = "the imaginary parts of x";
  let description = [{
    It is a view, so nothing is copied.

        %im = kc.imag %z : (tensor<?xcomplex<f64>>) -> tensor<?xf64>
  }];
}

def KC_ComplexOp : KC_Op<"complex", [KC_TakesComplex, KC_ToFused, KC_Lower]> {
  let summary = "complex numbers from their parts";
  let description = [{
    Both parts have one shape and one element type. The ops that compute them write straight into the result.

        %z = kc.complex %re, %im : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xcomplex<f64>>
  }];
  let since = 1;
  let arguments = (ins Arg<KC_Reals, "The real parts">:$real, Arg<KC_Reals, "The imaginary parts">:$imag);
  let results = (outs Res<KC_Complexes, "", [KC_Element<"complex<f64>", "real", ["f64"]>,
                                             KC_Element<"complex<f32>", "real", ["f32"]>]>:$result);
  let hasVerifier = 1;
}

def KC_ConjOp : KC_Op<"conj", [KC_TakesComplex, KC_Decompose]> {
  let summary = "the complex conjugate of x";
  let description = [{
    A real x is returned as it is. A matrix product conjugates its operand as it reads it, so nothing is stored for that.

        %y = kc.conj %z : (tensor<?xcomplex<f64>>) -> tensor<?xcomplex<f64>>
  }];
  let since = 1;
  let arguments = (ins Arg<KC_RealsOrComplexes, "The numbers to conjugate">:$x);
  let results = (outs KC_RealsOrComplexes:$result);
  let hasVerifier = 1;
}
