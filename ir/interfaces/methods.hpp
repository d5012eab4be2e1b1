// The ways in which a target can sum products of f64, and what the passes ask about their cost.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "numerics/ozaki/scheme.hpp"
#include "plan/plan.hpp"

namespace kernelc::ir {

struct Method {
  std::string name;  // as the fp64 attribute spells it
  plan::Target::Unit unit;
  std::optional<numerics::Scheme> scheme;  // only for residues
};

// Those that can meet a contract ("standard", "exact" or "bits"), in the order of the target's units.
std::vector<Method> methods_of(const plan::Target& target, std::string_view contract, int bits);

// A product is thin if its result has no more rows, or no more columns, than this.
inline constexpr int64_t kMostThinVectors = 8;

// A batch of products of [m, k] by [k, n].
struct GemmSizes {
  plan::Expression batch, m, n, k;
  bool reads_c = false;
  std::optional<int> prepared;  // the side, 0 or 1, whose operand has been split beforehand
};

// An op that one kernel does in a pass over its largest operand.
struct BandwidthBoundOp {
  enum class Kind { kStencil, kSpmv, kThinProduct };

  Kind kind = Kind::kStencil;
  plan::Expression rows;                         // points of the grid, or rows of all matrices
  plan::Expression terms;                        // of all those together
  plan::Expression vectors = plan::constant(1);  // that each term meets
};

// Those that need no memory for what they derive, under the standard contract: "native", "int64", which has no
// unit, and slices on "int8" and "fp8". A thin product has no "int64".
std::vector<Method> fused_methods_of(const plan::Target& target, BandwidthBoundOp::Kind kind);

// Each gives seconds, over the sizes and the device's specs.
struct CostModel {
  plan::Expression (*gemm)(const Method& method, const GemmSizes& sizes) = nullptr;
  plan::Expression (*bandwidth_bound)(const Method& method, const BandwidthBoundOp& bandwidth_bound) = nullptr;
  // The same, if memory and launches were free.
  plan::Expression (*arithmetic)(const Method& method, const BandwidthBoundOp& bandwidth_bound) = nullptr;
};

// The value of a cost on the target's specs. The sizes must be constants.
double seconds_on(const plan::Target& target, const plan::Expression& seconds);

// The value of a cost on the target's named device, or nothing if none is named or a size is not yet known.
// A spec that the device lacks counts as 0, which makes a unit that needs it infinitely slow.
std::optional<double> known_seconds(const plan::Expression& seconds, const plan::Target& target);

}  // namespace kernelc::ir
