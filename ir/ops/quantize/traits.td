#ifndef KERNELC_IR_QUANTIZE_TRAITS_TD
#define KERNELC_IR_QUANTIZE_TRAITS_TD

include "ir/dialect/op.td"

// Its kernel only reads what a quantiser gives it, so the data and scales of bound weights can be kept between calls.
def KC_ReadsQuantized : KC_Trait<"ReadsQuantized">, KC_DeclaredIn<"ir/ops/quantize/traits.hpp">;

#endif // KERNELC_IR_QUANTIZE_TRAITS_TD
