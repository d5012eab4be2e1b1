#ifndef KERNELC_IR_SPARSE_TRAITS_TD
#define KERNELC_IR_SPARSE_TRAITS_TD

include "ir/dialect/op.td"
include "ir/ops/sparse/types.td"

// The op walks its first operand's pattern, and so needs the plugin's format of it.
def KC_ReadsFormat : KC_Trait<"ReadsFormat">, KC_DeclaredIn<"ir/ops/sparse/traits.hpp">;

#endif // KERNELC_IR_SPARSE_TRAITS_TD
