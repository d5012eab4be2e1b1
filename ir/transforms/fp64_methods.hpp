// For passes that rewrite a bandwidth-bound op into one with an epilogue and a list of methods.
#pragma once

#include <vector>

#include "ir/cost/bandwidth_bound.hpp"
#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// The methods that `asked` allows. "auto" leaves native, and the best emulation if its
// arithmetic is faster at the typical sizes, which are constants. Which of those two runs then depends on whether
// memory hides the difference.
std::vector<Method> worth_compiling(const BandwidthBoundModel& model, Fp64 asked,
                                    const BandwidthBoundSizes& typical, const plan::Target& target);

// The `methods` attribute. An extent in `sizes` names an operand by its number.
mlir::ArrayAttr listed_with_costs(mlir::Builder& builder, const std::vector<Method>& methods,
                                  const BandwidthBoundModel& model, const BandwidthBoundSizes& sizes);

// Both of the above, where the op runs. `asked` is nothing for narrow types, which are native. It is null, after an
// error, if the target lacks the method.
mlir::ArrayAttr methods_attribute(mlir::Operation* op, const BandwidthBoundModel& model, std::optional<Fp64> asked,
                                  const BandwidthBoundSizes& sizes, const BandwidthBoundSizes& typical,
                                  const plan::Target& target);

// The product of an operand's sizes, from one axis on.
plan::Expression count_of_elements(mlir::Operation* op, int operand, int first_axis);

// An epilogue that only stores sums of that type as the op's result.
mlir::StringAttr storing_epilogue(mlir::Operation* op, kc_element sums);

}  // namespace kernelc::ir
