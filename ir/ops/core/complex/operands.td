// What the ops on complex numbers take.
#ifndef KERNELC_IR_COMPLEX_OPERANDS_TD
#define KERNELC_IR_COMPLEX_OPERANDS_TD

include "ir/dialect/op.td"

defvar KC_PartElements = [F64, F32];
defvar KC_RealOrComplexElements = !listconcat(KC_PartElements, KC_ComplexElements);

class KC_NumberOrTensorOf<list<Type> elements, string names>
    : AnyTypeOf<!listconcat(elements, [RankedTensorOf<elements>]), "a number or a tensor of " # names>;

def KC_Reals : KC_NumberOrTensorOf<KC_PartElements, "f64 or f32">;
def KC_Complexes : KC_NumberOrTensorOf<KC_ComplexElements, "complex<f64> or complex<f32>">;
def KC_RealsOrComplexes : KC_NumberOrTensorOf<KC_RealOrComplexElements, "f64, f32, complex<f64> or complex<f32>">;

#endif // KERNELC_IR_COMPLEX_OPERANDS_TD
