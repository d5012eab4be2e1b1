// Scatters that add floats and can't do so in place, because the sums are wider than the elements or are taken in
// groups (numerics/functions/scatter_updates.hpp).
#pragma once

#include "backends/cpu/ops/core/scatter_row.hpp"

namespace kernelc::cpu {

// `length` is that of a row of indices.
size_t scatter_sums_scratch(const Machine& machine, const backends::ScatterIntoOp::Launch& launch, int64_t length);

void scatter_sums(const Machine& machine, const backends::ScatterIntoOp::Launch& launch,
                  const ScatterTensors& tensors);

}  // namespace kernelc::cpu
