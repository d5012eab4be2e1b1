#ifndef KERNELC_IR_LINEAR_TYPES_TD
#define KERNELC_IR_LINEAR_TYPES_TD

include "ir/dialect/dialect.td"

defvar KC_ProductElements = [F64, F32, F16, BF16, F8E4M3FN, F8E5M2, F8E8M0FNU];

def KC_ProductTensor : RankedTensorOf<KC_ProductElements>;
def KC_GemmTensor : RankedTensorOf<!listconcat(KC_ProductElements, KC_ComplexElements)>;
def KC_Matrices : RankedTensorOf<!listconcat(KC_ProductElements, [KC_ComplexF64]), [HasAnyRankOfPred<[2, 3]>],
                                 "a matrix, or a batch of them,">;

#endif // KERNELC_IR_LINEAR_TYPES_TD
