// A product of complex<f32>, which has no kernel of its own.
#pragma once

#include "ir/ops/linear/gemm.td.hpp"

namespace kernelc::ir {

// Launches four real products on views of the parts. Each part of the result is written by one and added to by
// another, so nothing else is stored, and c may be updated in place.
void lower_complex_f32(Lowerer& lowerer, GemmOp op);

}  // namespace kernelc::ir
