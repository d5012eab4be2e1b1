// The pattern of a sparse argument: two arrays of indices, as CSR or COO.
#pragma once

#include <kernelc/kernelc.h>
#include <kernelc/plugin.h>

#include <array>
#include <functional>

namespace kernelc::runtime {

// Checks a host's tensor of known rank and type, and describes it.
using TensorReader = std::function<kc_operand(const DLTensor& tensor, kc_element element)>;

// An operand of kind KC_OPERAND_SPARSE. Throws a std::runtime_error that completes "argument 'a' ...".
kc_operand read_pattern(const kc_pattern& given, const TensorReader& read_tensor);

// Its `rows` and its `data`, as vectors.
std::array<kc_operand, 2> index_arrays(const kc_operand& pattern);

}  // namespace kernelc::runtime
