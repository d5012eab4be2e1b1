// The cost of an f64 op that one kernel does in a pass over its largest operand. Such a kernel emulates f64 in
// registers, so every method moves the same bytes.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ir/cost/kernel_cost.hpp"

namespace kernelc::ir {

struct BandwidthBoundSizes {
  plan::Expression rows;                         // the results for one vector
  plan::Expression terms;                        // of all those together
  plan::Expression vectors = plan::constant(1);  // that each term meets
};

// A family's cost model of such an op.
struct BandwidthBoundModel {
  KernelCost (*kernel)(const Method& method, const BandwidthBoundSizes& sizes);
  std::string_view native_unit = "fp64";
  std::string_view int64_unit{};  // what a target must list to be given wide integers, if anything

  // Those of "native", "int64" (which has no unit), "int8" and "fp8" that the target offers.
  std::vector<Method> methods_on(const plan::Target& target) const;
  plan::Expression seconds(const Method& method, const BandwidthBoundSizes& sizes) const;
  Fp64Work work(const plan::Target& target, std::string chosen, double rows, double terms, double vectors) const;
};

// The hardware that does the multiplications. Slices on "fp8" are nibbles on FP8 units, and whole bytes on f16
// units.
enum class Multiplier { kFp64, kInt64, kInt8Slices, kF16Slices, kFp8Slices };

Multiplier multiplier_of(const Method& method);

struct InstructionCounts {
  double multiply_adds;  // on the unit, for each term and vector
  double splitting;      // for each term that is split
  double multiplying;    // for each term and vector
  double rebuilding;     // for each result
  double storing;        // for each result

  // A kernel that splits and multiplies `terms`, and rebuilds and stores `results`.
  KernelCost kernel(std::string name, const plan::Expression& terms, const plan::Expression& results,
                    plan::Expression bytes) const;
};

// A row for each Multiplier, in their order.
struct InstructionTable {
  std::array<InstructionCounts, 5> rows;

  const InstructionCounts& of(const Method& method) const {
    return rows.at(static_cast<size_t>(multiplier_of(method)));
  }
};

}  // namespace kernelc::ir
